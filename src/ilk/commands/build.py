"""Commands that fit a collection: demo, build, calibrate, refit, reembed."""

import shlex

import click

from ilk import Store
from ilk.commands import options, views
from ilk.commands.inputs import for_collection, read_descriptions, read_examples, read_texts
from ilk.commands.terminal import progress_bar, reporting_change, show, show_json
from ilk.data import SUPPORT_MESSAGES
from ilk.encoders import DEFAULT_MODEL
from ilk.errors import plural
from ilk.io import ReadOptions

DEMO = "demo"
DEMO_TEXTS = (
    "I was charged twice this month",
    "my parcel still hasn't shown up",
    "can't get into my account",
    "Who won the World Cup?",
)
ENCODER_HELP = "A sentence-transformers model by hub name or folder, 'multilingual' or 'word2vec'."


@click.command()
@options.store
@options.as_json
def demo(store: Store, as_json: bool) -> None:
    """Build the bundled sample of support messages, classify, and search.

    The sample is model-written. It stays in the store as the collection `demo`.

    \b
    ilk demo
    """
    if DEMO not in store:
        examples = read_examples([str(SUPPORT_MESSAGES)], ReadOptions()).rows
        with progress_bar() as progress:
            store.build(DEMO, examples, progress=progress)
    collection = store[DEMO]
    predictions = collection.classify(DEMO_TEXTS, explain=as_json)
    if as_json:
        for prediction in predictions:
            show_json(prediction.to_dict())
        return
    summary = collection.summary()
    sizes = f"{plural(summary.examples, 'example')}, {plural(len(summary.labels), 'label')}"
    show(f"The collection {DEMO!r}: {sizes}.")
    show()
    show(f"$ ilk classify {DEMO} TEXT...")
    views.show_predictions(predictions)
    show()
    show(f"$ ilk search {DEMO} {shlex.quote(DEMO_TEXTS[0])} -k 3")
    views.show_search(collection.search(DEMO_TEXTS[:1], k=3), "cosine")
    show()
    show("Next, with the columns text and label: ilk build NAME FILE.csv")


@click.command()
@options.name
@click.argument("files", metavar="FILE...", nargs=-1)
@options.reading("label", "id", "group", "multi_label")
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
@options.scheduler
@options.store
@options.as_json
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


@click.command()
@options.name
@click.option("--keep", type=float, metavar="P", help="Answer this share of in-scope texts.")
@click.option("--precision", type=float, metavar="P", help="Be right on this share of answers.")
@click.option("--threshold", type=float, metavar="X", help="Fix blend's threshold by hand.")
@click.option("--sample", metavar="FILE", help="Real in-scope traffic; labels are optional.")
@options.out_of_scope
@click.option(
    "--reset", is_flag=True, help="First forget the stored aim, sample and out-of-scope texts."
)
@options.reading("label", "multi_label")
@options.store
@options.as_json
def calibrate(
    store: Store,
    name: str,
    keep: float | None,
    precision: float | None,
    threshold: float | None,
    sample: str | None,
    out_of_scope: str | None,
    reset: bool,
    read: ReadOptions,
    as_json: bool,
) -> None:
    """Set when to answer "none of these", and show what it costs.

    \b
    ilk calibrate tickets --sample last-week.csv --keep 0.9
    """
    collection = store[name]
    read = for_collection(read, collection.summary())
    with progress_bar() as progress:
        rejection = collection.calibrate(
            keep=keep,
            precision=precision,
            threshold=threshold,
            sample=None if sample is None else read_examples([sample], read).rows,
            out_of_scope=None if out_of_scope is None else read_texts(out_of_scope, read),
            reset=reset,
            progress=progress,
        )
    with reporting_change():
        views.show_rejection(rejection, as_json)


@click.command()
@options.name
@options.store
@options.as_json
def refit(store: Store, name: str, as_json: bool) -> None:
    """Fit the models and thresholds to the current examples now.

    \b
    ilk refit tickets
    """
    with progress_bar() as progress:
        store[name].refit(progress=progress)
    with reporting_change():
        views.show_info(store[name].info(), as_json)


@click.command()
@options.name
@click.option(
    "--encoder", metavar="MODEL", default=DEFAULT_MODEL, show_default=True, help=ENCODER_HELP
)
@options.store
@options.as_json
def reembed(store: Store, name: str, encoder: str, as_json: bool) -> None:
    """Move a collection to another encoder. The old one answers until that is complete.

    \b
    ilk reembed tickets --encoder multilingual
    """
    with progress_bar() as progress:
        store[name].reembed(encoder, progress=progress)
    with reporting_change():
        views.show_info(store[name].info(), as_json)
