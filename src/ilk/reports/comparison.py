"""The pages of `compare` and `evaluate`, and the parts of them that the studies use."""

from collections.abc import Iterator, Sequence

from ilk.classifiers.baselines.networks import History, Network
from ilk.pipelines.compare.diagnostics import Diagnostics, EmbeddingSample
from ilk.pipelines.compare.experiment import Experiment
from ilk.pipelines.compare.ranking import MethodRun
from ilk.pipelines.compare.results import MEASURES, Comparison
from ilk.pipelines.evaluate import Evaluation
from ilk.reports import FilePath, charts
from ilk.reports.numbers import percent
from ilk.reports.page import Block, Facts, Heading, Paragraph, Table, write_page
from ilk.reports.tables import evaluation_facts, method_table

CONFUSION_MATRICES = 2


def write_comparison(
    path: FilePath, name: str, result: Comparison, diagnostics: Diagnostics
) -> None:
    best = result.methods[0]
    facts = [
        ("leader", best.title),
        (MEASURES[result.measure], percent(getattr(best, result.measure))),
        ("test texts", f"{result.texts:,}"),
        ("labels", f"{len(diagnostics.experiment.labels):,}"),
        ("tested on", result.split),
    ]
    blocks = [Facts(facts), Heading("Methods"), *summary(result), charts.ranking(result)]
    write_page(path, f"Methods compared on {name}", [*blocks, *_diagnostics(diagnostics)])


def write_evaluation(
    path: FilePath, name: str, result: Evaluation, diagnostics: Diagnostics | None
) -> None:
    rows = [
        (e.label, *map(percent, (e.precision, e.recall, e.f1, e.kept)), f"{e.support:,}")
        for e in sorted(result.labels, key=lambda each: each.f1)
    ]
    labels = Table(("label", "precision", "recall", "F1", "kept", "texts"), rows)
    drawn = _diagnostics(diagnostics) if diagnostics else ()
    blocks = [Facts(evaluation_facts(result)), *drawn, Heading("Labels, weakest first"), labels]
    write_page(path, f"Evaluation of {name}", blocks)


def summary(result: Comparison) -> Iterator[Block]:
    yield Paragraph(result.verdict)
    yield Table(*method_table(result, full=True), marked={0})
    yield from map(Paragraph, result.remarks)


def _diagnostics(found: Diagnostics) -> Iterator[Block]:
    yield Heading("Curves")
    yield from curves(found.experiment, found.charted)
    if found.learning_curves:
        yield charts.learning(found.learning_curves, found.experiment.measure)
    yield Heading("Confusions")
    yield from confusions(found.experiment, found.charted)
    yield from embedding_map(found.embedding_sample)
    yield from training(found.method_runs)


def curves(experiment: Experiment, method_runs: Sequence[MethodRun]) -> list[Block]:
    methods = {run.title: experiment.in_scope(run.predictions) for run in method_runs}
    return [draw(methods) for draw in (charts.roc, charts.reliability, charts.precision_by_share)]


def confusions(experiment: Experiment, method_runs: Sequence[MethodRun]) -> Iterator[Block]:
    for run in method_runs[:CONFUSION_MATRICES]:
        yield charts.confusion(run.title, experiment.in_scope(run.predictions))


def embedding_map(sample: EmbeddingSample | None, level: int = 2) -> Iterator[Block]:
    if sample:
        yield Heading("Map", level)
        yield charts.embedding_map(sample.vectors, sample.labels, sample.encoder)


def training(method_runs: Sequence[MethodRun], level: int = 2) -> Iterator[Block]:
    """One chart for each architecture, because its variants' losses are on one scale."""
    by_model: dict[str, dict[str, History]] = {}
    for run in method_runs:
        if run.baseline and isinstance(network := run.baseline.model, Network):
            by_model.setdefault(run.spec.model, {})[run.title] = network.history
    if by_model:
        yield Heading("Training", level)
    yield from map(charts.losses, by_model.values())
