"""`ilk compare`."""

from typing import Any

import click

from ilk import Collection
from ilk.commands.common import flags, views
from ilk.commands.common.inputs import for_collection, read_examples
from ilk.commands.common.terminal import progress_bar, reporting_change, show_json
from ilk.io import ReadOptions


def _split_commas(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> list[str]:
    return [name for each in given for name in each.split(",")]


def _names(flag: str, help: str) -> flags.Decorator:
    return click.option(flag, metavar="A,B", multiple=True, callback=_split_commas, help=help)


@flags.collection_command
@click.option("--test", metavar="FILE", help="Test on this file, not on held-out examples.")
@_names("--methods", "Methods, or 'all'. Default: those that take minutes at most.")
@_names("--encoders", "Other encoders to compare with the collection's own, such as word2vec.")
@_names("--save", "Fit these baselines on all the examples, and keep them for classify.")
@click.option("--folds", type=int, help="Cross-validate over this many. Default: up to 5.")
@click.option("--epochs", type=int, help="Train networks this long. Default: as their studies did.")
@click.option("--length", type=int, metavar="WORDS", help="How much of a text lstm reads.")
@flags.report
@flags.reading("label", "multi_label")
def compare(
    collection: Collection,
    test: str | None,
    methods: list[str],
    read: ReadOptions,
    as_json: bool,
    **choices: Any,
) -> None:
    """Fit several methods on the same examples, and say which is best.

    The methods are blend, fast, knn, centroid and threshold (with -euclidean for that metric);
    logistic, tfidf and hybrid; the networks mlp, shallow, deep and lstm; and tree.

    \b
    ilk compare tickets --report compare.html
    ilk compare tickets --test test.csv --methods blend,knn,mlp --encoders word2vec
    ilk compare tickets --methods tfidf --save tfidf
    """
    rows = None
    if test is not None:
        rows = read_examples([test], for_collection(read, collection), need_labels=True).rows
    with progress_bar() as progress:
        result = collection.compare(rows, methods=methods or None, progress=progress, **choices)
    with reporting_change(stored=bool(choices["save"])):
        (show_json if as_json else views.show_comparison)(result)
