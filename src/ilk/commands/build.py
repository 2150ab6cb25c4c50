"""`ilk build`."""

import click

from ilk import Store
from ilk.commands.common import flags, views
from ilk.commands.common.flags import ENCODER_HELP
from ilk.commands.common.inputs import read_descriptions, read_examples
from ilk.commands.common.terminal import progress_bar, reporting_change
from ilk.io import ReadOptions


@click.command()
@flags.name
@click.argument("files", metavar="FILE...", nargs=-1)
@flags.reading("label", "id", "group", "multi_label")
@click.option(
    "--describe", metavar="LABEL[=TEXT]", multiple=True, help="A label with no examples yet."
)
@click.option(
    "--descriptions", metavar="FILE", help="The same, from columns label and description."
)
@click.option("--encoder", metavar="MODEL", help=ENCODER_HELP)
@click.option(
    "--keep", default=0.95, show_default=True, help="The share of in-scope texts to answer."
)
@click.option(
    "--replace", is_flag=True, help="Take the place of a collection of this name; undo reverses it."
)
@flags.scheduler
@flags.store
@flags.as_json
def build(
    store: Store,
    name: str,
    files: tuple[str, ...],
    read: ReadOptions,
    describe: tuple[str, ...],
    descriptions: str | None,
    encoder: str | None,
    keep: float,
    replace: bool,
    scheduler: str | None,
    as_json: bool,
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
    described |= dict(pair.partition("=")[::2] for pair in describe)
    with progress_bar() as progress:
        collection = store.build(
            name,
            examples.rows,
            groups=examples.group,
            descriptions=described,
            encoder=encoder,
            multi_label=read.multi_label,
            keep=keep,
            replace=replace,
            scheduler=scheduler,
            progress=progress,
        )
    with reporting_change():
        views.show_info(collection.info(), as_json)
