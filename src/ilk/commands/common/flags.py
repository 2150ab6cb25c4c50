"""The flags that several commands share. A bundle of them reaches its command as one argument."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args, get_origin

import click

from ilk import Store, options
from ilk.classifiers.registry import METHODS
from ilk.io import ReadOptions
from ilk.io.options import READ_FORMATS, TABLE_FORMATS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Where = dict[str, list[str]] | None

STORE_HELP = "The store. Default: $ILK_STORE, else ./ilk-store."
ENCODER_HELP = "A sentence-transformers model by hub name or folder, 'multilingual' or 'word2vec'."
_RENAMED = {
    "allowed": "allow",
    "force": "yes",
    "groups": "group",
    "labels": "label",
    "path": "store",
}


def as_flag(name: str, value: object = ...) -> str:
    """A parameter of the library, as the command line spells it."""
    if (name, value) == ("where", {}):
        return "--all-copies"
    word = _RENAMED.get(name, name).replace("_", "-")
    if value is False:
        return f"--no-{word}"
    if isinstance(value, dict):
        value = [f"{key}={each}" for key, each in value.items()]
    if isinstance(value, list):
        value = ",".join(value)
    spelled = f"-{word}" if len(word) == 1 else f"--{word}"
    return spelled if value is True or value is ... else f"{spelled} {value}"


def flag(option: options.Option[Any], more_help: str = "", **overrides: Any) -> Decorator:
    """The flag for an option of the library. `overrides` are arguments of `click.option`."""
    settings: dict[str, Any] = {"help": f"{option.help} {more_help}".strip()}
    if option.type is bool:
        settings |= {"flag_value": not option.default, "default": option.default}
    elif option.default is not None:
        settings |= {"default": option.default, "show_default": True}
    if get_origin(option.type) is Literal:
        settings["type"] = click.Choice(get_args(option.type))
    elif option.minimum is not None:
        settings["type"] = click.IntRange(option.minimum, option.maximum)
    elif option.type is float:
        settings["type"] = float
    spelled = as_flag(option.name, False if option.default is True else ...)
    return click.option(spelled, option.name, **settings | overrides)


def bundle(name: str, make: Callable[..., Any], **flags: Decorator) -> Decorator:
    """Add `flags`, and pass `make` of their values to the command as the argument `name`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def bundled(**values: Any) -> Any:
            made = make(**{key: values.pop(key) for key in flags})
            return command(**values, **{name: made})

        decorated: Callable[..., Any] = bundled
        for add_flag in reversed(flags.values()):
            decorated = add_flag(decorated)
        return decorated

    return decorate


class _Command(click.Command):
    """Refuses to repeat an option that takes one value, where click would keep the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            takes_one = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if count > 1 and takes_one and not ctx.resilient_parsing:
                raise click.UsageError(f"Give {option.opts[0]} once; it takes one value.", ctx)
        return super().parse_args(ctx, args)


def store_command(function: Callable[..., None], json: bool = True) -> click.Command:
    """Make a command that takes --store and --json. The function gets `store` and `as_json`."""

    @functools.wraps(function)
    def run(store: str | None, **values: Any) -> None:
        function(store=Store(store or click.get_current_context().obj), **values)

    command = click.command(cls=_Command)(run)
    command.params.append(click.Option(["--store"], metavar="DIR", help=STORE_HELP))
    if json:
        command.params.append(click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."))
    return command


def collection_command(function: Callable[..., None]) -> click.Command:
    """A `store_command` whose first argument is NAME. The function gets that `collection`."""

    @functools.wraps(function)
    def run(store: Store, name: str, **values: Any) -> None:
        function(collection=store[name], **values)

    return store_command(click.argument("name")(run))


def _parse_where(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Where:
    where: dict[str, list[str]] = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        where.setdefault(key.strip(), []).append(value)
    return where or None


yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
where = flag(
    options.WHERE,
    "Repeat a key for any of several values.",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_parse_where,
)
k = flag(options.K, type=int)  # the library checks the bounds
metric = flag(options.METRIC)
out_of_scope = click.option("--out-of-scope", metavar="FILE", help="Texts that should be rejected.")
report = click.option("--report", metavar="FILE", help="Write one HTML page, with charts.")
output = click.option(
    "--output",
    "-o",
    metavar="FILE",
    help="Write a .csv, .tsv, .jsonl, .json, .xlsx or .parquet file.",
)
output_format = click.option(
    "--output-format", type=click.Choice(TABLE_FORMATS), help="Default: by the output's name."
)
output_encoding = click.option(
    "--output-encoding", metavar="NAME", help="Default: UTF-8. For Excel, write CSV in utf-8-sig."
)


def _parse_names(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    """One value is split at commas. Of several, each is a name, and may hold commas."""
    names = tuple(name.strip() for name in (given[0].split(",") if len(given) == 1 else given))
    if not all(names):
        raise click.BadParameter("a name is empty.")
    return names


_READING = {
    "text": click.option(
        "--text", metavar="COL", multiple=True, help="The text column; repeat to join several."
    ),
    "label": click.option(
        "--label", metavar="COL", multiple=True, help="The label column; repeat it for several."
    ),
    "label_names": click.option(
        "--label-names",
        metavar="A,B,...",
        multiple=True,
        callback=_parse_names,
        help="The labels that class numbers, or the positions of 0/1 vectors, stand for.",
    ),
    "none_label": click.option(
        "--none-label", metavar="LABEL", help='The label that means "none of these".'
    ),
    "header": click.option(
        "--no-header",
        "header",
        flag_value=False,
        default=True,
        help="The first row is data. Name columns by position, from 1.",
    ),
    "id": click.option("--id", metavar="COL", help="The id column. Default: ids are generated."),
    "group": click.option(
        "--group", metavar="COL", help="Rows that share this column's value stay in one fold."
    ),
    "multi_label": click.option(
        "--multi-label", metavar="SEP", help="A text has several labels, joined by SEP."
    ),
    "encoding": click.option("--encoding", default=ReadOptions.encoding, show_default=True),
    "format": click.option(
        "--format", type=click.Choice(READ_FORMATS), help="Default: by the file's name."
    ),
}


def reading(*columns: str) -> Decorator:
    """The options of every file and the named column options, as the argument `read`."""
    with_label = ["label_names", "none_label"] if "label" in columns else []
    wanted = ("text", *columns, *with_label, "header", "encoding", "format")
    return bundle("read", ReadOptions, **{key: _READING[key] for key in wanted})


_METHOD_FLAGS = {option.name: flag(option) for option in options.METHOD_OPTIONS} | {
    "method": flag(
        options.METHOD,
        f"One of {', '.join(METHODS)}, or a model that `compare --save` kept.",
        metavar="METHOD",
    ),
    "k": k,
    "threshold": flag(options.THRESHOLD, metavar="X"),
    "where": where,
    "allowed": flag(
        options.ALLOWED, metavar="LABEL", multiple=True, callback=lambda _, __, given: given or None
    ),
}
method = bundle("method", dict, **_METHOD_FLAGS)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on a Dask cluster; 'local' starts one here."
)
