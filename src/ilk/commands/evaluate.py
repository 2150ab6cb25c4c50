"""`ilk evaluate`."""

from typing import Any

import click

from ilk import Collection, Evaluation, IlkError
from ilk.commands.common import flags
from ilk.commands.common.inputs import read_labelled, read_texts
from ilk.commands.common.terminal import progress_bar, show, show_facts, show_json, show_table
from ilk.io import ReadOptions
from ilk.pipelines.evaluate import Requirement
from ilk.reports.numbers import percent

WEAKEST_LABELS = 15


@flags.collection_command
@click.argument("file")
@flags.out_of_scope
@click.option(
    "--fail-under",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Exit with an error if the accuracy is below P.",
)
@click.option(
    "--require",
    metavar="CONDITION",
    multiple=True,
    help="Exit with an error unless it holds, as in 'macro_f1>=0.8' or 'recall:LABEL>=0.6'.",
)
@flags.report
@flags.method
@flags.reading("label", "multi_label")
def evaluate(
    collection: Collection,
    file: str,
    out_of_scope: str | None,
    fail_under: float | None,
    require: tuple[str, ...],
    report: str | None,
    method: dict[str, Any],
    read: ReadOptions,
    as_json: bool,
) -> None:
    """Measure a collection on labelled texts that are not its examples.

    \b
    ilk evaluate tickets test.csv --out-of-scope other.csv --fail-under 0.9
    ilk evaluate tickets test.csv --report test.html
    ilk evaluate tickets test.csv --require 'macro_f1>=0.8' --require 'recall:refund>=0.6'
    """
    examples = read_labelled(file, read, collection)
    outside = [] if out_of_scope is None else read_texts(out_of_scope, read)
    with progress_bar() as progress:
        result = collection.evaluate(
            examples,
            out_of_scope=outside,
            require=require,
            report=report,
            progress=progress,
            **method,
        )
    (show_json if as_json else _show)(result)
    if unmet := [each for each in result.requirements if not each.met]:
        raise IlkError("; ".join(map(_failure, unmet)))
    if fail_under is not None and not result.accuracy >= fail_under:
        raise IlkError(f"the accuracy is {result.accuracy:.4f}, under the required {fail_under:g}")


def _failure(unmet: Requirement) -> str:
    found = "these texts give no such figure" if unmet.value is None else f"it is {unmet.value:g}"
    return f"{unmet.condition} does not hold: {found}"


def _show(result: Evaluation) -> None:
    from ilk.reports.tables import evaluation_facts

    show_facts(evaluation_facts(result))
    show()
    show_table(
        ("precision", "recall", "F1", "kept", "texts", "label"),
        (
            (*map(percent, (e.precision, e.recall, e.f1, e.kept)), f"{e.support:,}", e.label)
            for e in sorted(result.labels, key=lambda each: each.f1)[:WEAKEST_LABELS]
        ),
    )
    if len(result.labels) > WEAKEST_LABELS:
        show(f"These are the weakest of {len(result.labels)} labels; --json has them all.")
    if result.confusions:
        show()
        rows = ((str(each.count), each.label, each.predicted) for each in result.confusions)
        show_table(("times", "label", "taken for"), rows)
