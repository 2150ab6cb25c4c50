"""`ilk build`."""

from typing import Any

import click

from ilk import Store, options
from ilk.commands.common import flags, views
from ilk.commands.common.flags import ENCODER_HELP
from ilk.commands.common.inputs import read_descriptions, read_examples, texts_of_files
from ilk.commands.common.terminal import progress_bar, reporting_change
from ilk.io import ReadOptions


@flags.store_command
@click.argument("name")
@click.argument("files", metavar="FILE...", nargs=-1)
@flags.reading("label", "id", "group", "multi_label")
@click.option(
    "--describe", metavar="LABEL[=TEXT]", multiple=True, help="A label with no examples yet."
)
@click.option(
    "--descriptions", metavar="FILE", help="The same, from columns label and description."
)
@click.option(
    "--traffic", metavar="FILE", multiple=True, help="Unlabelled texts, as for `ilk learn`."
)
@click.option("--encoder", metavar="MODEL", help=ENCODER_HELP)
@flags.flag(options.KEEP)
@flags.flag(options.MAX_TOKENS, type=str, metavar="N|all")
@flags.flag(options.RAW)
@click.option(
    "--replace", is_flag=True, help="Take the place of a collection of this name; undo reverses it."
)
@flags.scheduler
def build(
    store: Store,
    name: str,
    files: tuple[str, ...],
    read: ReadOptions,
    describe: tuple[str, ...],
    descriptions: str | None,
    traffic: tuple[str, ...],
    as_json: bool,
    **choices: Any,
) -> None:
    """Make a collection from files of labelled texts, or from label names alone.

    \b
    ilk build tickets tickets.csv --text subject --text body --label team
    ilk build triage --describe "billing=charges and invoices" --describe delivery
    """
    if not (files or describe or descriptions):
        raise click.UsageError("Give a FILE of examples, or labels with --describe.")
    examples = read_examples(files, read)
    described = read_descriptions(descriptions, read.encoding) if descriptions else {}
    for pair in describe:
        label, _, description = pair.partition("=")
        described[label] = description
    with progress_bar() as progress:
        collection = store.build(
            name,
            examples.rows,
            groups=examples.group,
            descriptions=described,
            traffic=texts_of_files(traffic, ReadOptions(text=read.text, encoding=read.encoding)),
            multi_label=read.multi_label,
            progress=progress,
            **choices,
        )
    with reporting_change():
        views.show_info(collection.info(), as_json)
