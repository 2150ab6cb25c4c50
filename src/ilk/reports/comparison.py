"""The pages of `compare` and `evaluate`, and the parts of them that the studies use."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ilk.classifiers.baselines.networks import Network
from ilk.pipelines.compare import ranking
from ilk.pipelines.compare.experiment import Experiment, RunContext, name_of
from ilk.pipelines.compare.options import FilePath, why_not
from ilk.pipelines.compare.ranking import MethodRun
from ilk.pipelines.compare.results import MEASURES, Comparison
from ilk.pipelines.compare.split_runner import SplitRunner
from ilk.pipelines.evaluate import Evaluation
from ilk.reports import charts
from ilk.reports.numbers import percent
from ilk.reports.page import Block, Facts, Heading, Paragraph, Table, write_page
from ilk.reports.tables import evaluation_facts, method_table
from ilk.text.keys import text_keys

CHARTED, MATRICES = 5, 2
MIN_ON_MAP, MAX_ON_MAP = 10, 1_200


def write_comparison(
    path: FilePath,
    name: str,
    context: RunContext,
    experiment: Experiment,
    method_runs: Sequence[MethodRun],
    result: Comparison,
) -> None:
    best = result.methods[0]
    facts = [
        ("leader", best.title),
        (MEASURES[result.measure], percent(getattr(best, result.measure))),
        ("test texts", f"{result.texts:,}"),
        ("labels", f"{len(experiment.labels):,}"),
        ("tested on", result.split),
    ]
    blocks = [Facts(facts), Heading("Methods"), *summary(result), charts.ranking(result)]
    blocks += all_charts(context, experiment, leaders(method_runs, result))
    write_page(path, f"Methods compared on {name}", [*blocks, *training(method_runs)])


def write_evaluation(
    path: FilePath, name: str, result: Evaluation, drawn: Iterable[Block] = ()
) -> None:
    rows = [
        (e.label, *map(percent, (e.precision, e.recall, e.f1, e.kept)), f"{e.support:,}")
        for e in sorted(result.labels, key=lambda each: each.f1)
    ]
    labels = Table(("label", "precision", "recall", "F1", "kept", "texts"), rows)
    blocks = [Facts(evaluation_facts(result)), *drawn, Heading("Labels, weakest first"), labels]
    write_page(path, f"Evaluation of {name}", blocks)


def summary(result: Comparison) -> Iterator[Block]:
    yield Paragraph(result.verdict)
    yield Table(*method_table(result, full=True), marked={0})
    yield from map(Paragraph, result.remarks)


def leaders(method_runs: Sequence[MethodRun], result: Comparison) -> list[MethodRun]:
    """The few methods that are worth a line in a chart: the best, none like another, and blend."""
    by_title = {method_run.title: method_run for method_run in method_runs}
    chosen: list[MethodRun] = []
    for method_run in (by_title[method.title] for method in result.methods):
        repeats = any(
            (method_run.predictions.predicted == each.predictions.predicted).all()
            for each in chosen
        )
        if not repeats and (not chosen or method_run.spec.model != "majority"):
            chosen.append(method_run)
    blend = [each for each in chosen if each.spec.model == "blend"][:1]
    return chosen[:CHARTED] + [each for each in chosen[CHARTED:] if blend and each is blend[0]]


def all_charts(
    context: RunContext, experiment: Experiment, method_runs: Sequence[MethodRun]
) -> list[Block]:
    return [
        Heading("Curves"),
        *curves(experiment, method_runs),
        *learning(context, experiment, method_runs),
        Heading("Confusions"),
        *confusions(experiment, method_runs),
        *embedding_map(context, experiment, Heading("Map")),
    ]


def curves(experiment: Experiment, method_runs: Sequence[MethodRun]) -> list[Block]:
    all_predictions = {e.title: ranking.in_scope(experiment, e.predictions) for e in method_runs}
    return [
        draw(all_predictions)
        for draw in (charts.roc, charts.reliability, charts.precision_by_share)
    ]


def learning(
    context: RunContext, experiment: Experiment, method_runs: Sequence[MethodRun]
) -> Iterator[Block]:
    if quick := [e for e in method_runs if not why_not(e.spec, experiment, in_a_hurry=True)]:
        yield charts.learning(
            ranking.learning_curves(context, experiment, quick), experiment.measure
        )


def confusions(experiment: Experiment, method_runs: Sequence[MethodRun]) -> Iterator[Block]:
    for method_run in method_runs[:MATRICES]:
        yield charts.confusion(
            method_run.title, ranking.in_scope(experiment, method_run.predictions)
        )


def embedding_map(context: RunContext, experiment: Experiment, heading: Heading) -> Iterator[Block]:
    split, source = experiment.splits[0], experiment.encoders[0]
    trained_on = [experiment.examples[row] for row in split.train]
    rows = np.unique(text_keys(example.text for example in trained_on), return_index=True)[1]
    sample = [trained_on[row] for row in rows[:MAX_ON_MAP]]
    vectors = SplitRunner(context, experiment, split, source).embeddings.of(
        [e.text for e in sample]
    )
    if len(np.unique(vectors, axis=0)) >= MIN_ON_MAP and vectors.shape[1] > 1:
        yield heading
        labels = [example.labels[0] if example.labels else "no label" for example in sample]
        yield charts.embedding_map(vectors, labels, name_of(source))


def training(method_runs: Sequence[MethodRun], level: int = 2) -> Iterator[Block]:
    """One chart for each model, whose variants' losses have one scale."""
    by_model: dict[str, dict[str, Network]] = {}
    for method_run in method_runs:
        if method_run.baseline and isinstance(network := method_run.baseline.model, Network):
            by_model.setdefault(method_run.spec.model, {})[method_run.title] = network
    if by_model:
        yield Heading("Training", level)
    for networks in by_model.values():
        yield charts.losses({title: network.history for title, network in networks.items()})
