"""Options that several commands share. Each group reaches its command as one argument."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from ilk import Store
from ilk.classifiers.registry import METHODS
from ilk.io import ReadOptions
from ilk.io.options import READ_FORMATS, TABLE_FORMATS
from ilk.records import METRICS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def bundle(name: str, make: Callable[..., Any], **options: Decorator) -> Decorator:
    """Add `options`, and pass `make` of their values to the command as the argument `name`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def bundled(**values: Any) -> Any:
            bundled_values = make(**{key: values.pop(key) for key in options})
            return command(**values, **{name: bundled_values})

        decorated: Callable[..., Any] = bundled
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def _pairs(context: click.Context, option: click.Parameter, given: Sequence[str]) -> Any:
    where: dict[str, list[str]] = {}
    for pair in given:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE.")
        where.setdefault(key.strip(), []).append(value)
    return where or None


store = bundle(
    "store",
    lambda store: Store(store or click.get_current_context().obj),
    store=click.option(
        "--store", metavar="DIR", help="The store. Default: $ILK_STORE, else ./ilk-store."
    ),
)
name = click.argument("name")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
where = click.option(
    "--where",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_pairs,
    help="Only the examples with this metadata. Repeat a key for any of several values.",
)
k = click.option("-k", default=5, show_default=True, help="How many neighbors.")
metric = click.option("--metric", type=click.Choice(METRICS), default="cosine", show_default=True)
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

_READING = {
    "text": click.option(
        "--text", metavar="COL", multiple=True, help="The text column; repeat to join several."
    ),
    "label": click.option("--label", metavar="COL", help="The label column."),
    "id": click.option("--id", metavar="COL", help="The id column. Default: ids are generated."),
    "group": click.option(
        "--group", metavar="COL", help="Rows that share this column's value stay in one fold."
    ),
    "multi_label": click.option(
        "--multi-label", metavar="SEP", help="A text has several labels, joined by SEP."
    ),
    "encoding": click.option("--encoding", default="utf-8", show_default=True),
    "format": click.option(
        "--format", type=click.Choice(READ_FORMATS), help="Default: by the file's name."
    ),
}


def reading(*columns: str) -> Decorator:
    """--text, --encoding, --format and the named column options, as the argument `read`."""
    wanted = ("text", *columns, "encoding", "format")
    return bundle("read", ReadOptions, **{key: _READING[key] for key in wanted})


method = bundle(
    "method",
    lambda allowed, **values: {"allowed": allowed or None, **values},
    method=click.option(
        "--method",
        metavar="METHOD",
        default="blend",
        show_default=True,
        help=f"{', '.join(METHODS)}, or a model that `compare --save` kept.",
    ),
    k=k,
    metric=metric,
    weighted=click.option("--weighted", is_flag=True, help="knn: weigh votes by similarity."),
    threshold=click.option(
        "--threshold",
        type=float,
        metavar="X",
        help="Reject below this familiarity (or past this distance).",
    ),
    reject=click.option(
        "--no-reject", "reject", flag_value=False, default=True, help="Always give a label."
    ),
    fast_lane=click.option(
        "--no-fast-lane",
        "fast_lane",
        flag_value=False,
        default=True,
        help="Send every text through the encoder.",
    ),
    where=where,
    allowed=click.option(
        "--allow", "allowed", metavar="LABEL", multiple=True, help="Choose among these labels only."
    ),
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Work on a Dask cluster; 'local' starts one here."
)
ENCODER_HELP = "A sentence-transformers model by hub name or folder, 'multilingual' or 'word2vec'."
