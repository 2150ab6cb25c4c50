"""Running an experiment, and ranking its methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import Floats, Mask
from ilk.classifiers.baselines.fitted import Trained, prepare
from ilk.classifiers.baselines.networks import Network
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.baselines.trees import Forest
from ilk.errors import plural
from ilk.pipelines.compare.experiment import Experiment, RunContext, name_of
from ilk.pipelines.compare.predictions import Predictions, bootstrap, interval
from ilk.pipelines.compare.results import Comparison, MethodResult
from ilk.pipelines.compare.split_runner import SplitResult, SplitRunner
from ilk.pipelines.compare.splits import TrainTestSplit, stratified_folds
from ilk.pipelines.evaluate import calibration_error

LEARNING_CURVE_TENTHS = (1, 2, 5)


@dataclass(frozen=True)
class MethodRun:
    """A method's answers over all the splits."""

    spec: MethodSpec
    encoder: str | None
    """None if it reads no vectors."""
    unit_vectors: bool
    title: str
    predictions: Predictions
    fit_seconds: float
    """Per split."""
    texts_per_second: float | None
    baseline: Trained | None
    """A baseline as it was fitted on the first split."""


def run(context: RunContext, experiment: Experiment) -> list[MethodRun]:
    for spec in experiment.specs:
        prepare(spec, experiment.labels, experiment.multi_label)
    method_runs: list[MethodRun] = []
    first, *others = experiment.encoders
    on_vectors = [spec for spec in experiment.specs if spec.reads_vectors]
    turns = [(first, experiment.specs), *((other, on_vectors) for other in others)]
    done, total = 0, len(experiment.splits) * sum(len(specs) for _, specs in turns)
    for source, specs in turns:
        attempts: dict[MethodSpec, list[SplitResult]] = {spec: [] for spec in specs}
        for split in experiment.splits:
            this = SplitRunner(context, experiment, split, source)
            for spec, earlier in attempts.items():
                context.progress("Comparing", done, total)
                attempt, done = this.run(spec), done + 1
                earlier.append(replace(attempt, baseline=None) if earlier else attempt)
        unit = bool(on_vectors) and this.has_unit_vectors
        method_runs += [_entrant(*a, name_of(source), unit, bool(others)) for a in attempts.items()]
    return method_runs


def _entrant(
    spec: MethodSpec, attempts: Sequence[SplitResult], encoder: str, unit: bool, titled: bool
) -> MethodRun:
    predictions = Predictions.join([attempt.predictions for attempt in attempts])
    short = encoder.rstrip("/").rpartition("/")[2]
    return MethodRun(
        spec,
        encoder if spec.reads_vectors else None,
        unit,
        f"{spec.name} ({short})" if titled and spec.reads_vectors else spec.name,
        predictions,
        float(np.mean([attempt.fit_seconds for attempt in attempts])),
        len(predictions.rows) / sum(attempt.seconds for attempt in attempts),
        attempts[0].baseline,
    )


def in_scope(experiment: Experiment, predictions: Predictions) -> Predictions:
    return (
        predictions
        if experiment.multi_label
        else predictions.take(np.flatnonzero(predictions.truth.any(axis=1)))
    )


def rank(experiment: Experiment, method_runs: Sequence[MethodRun]) -> Comparison:
    """Best first; among equals, in the order given."""
    measure = experiment.measure
    judged = [in_scope(experiment, method_run.predictions) for method_run in method_runs]
    figures = [predictions.metrics() for predictions in judged]
    draws = bootstrap(judged, experiment.fold_groups[judged[0].rows])
    order = sorted(range(len(method_runs)), key=lambda at: -figures[at][measure])
    results = []
    for at in order:
        method_run, predictions = method_runs[at], judged[at]
        gap = interval(draws[order[0]][measure] - draws[at][measure])
        kept, all_kept = predictions.kept, method_run.predictions.kept
        outside = ~np.isin(method_run.predictions.rows, predictions.rows)
        results.append(
            MethodResult(
                method_run.spec.name,
                method_run.encoder,
                method_run.title,
                **figures[at],
                roc_auc=predictions.roc_auc(),
                calibration_error=calibration_error(*predictions.confidence()),
                recalls=predictions.recalls(),
                intervals={name: interval(values) for name, values in draws[at].items()},
                behind_leader=gap,
                significantly_behind=gap[0] > 0,
                kept=None if kept is None else _mean(kept),
                accuracy_when_kept=None if kept is None else _mean(predictions.right[kept]),
                out_of_scope_recall=None if all_kept is None else _mean(~all_kept[outside]),
                fit_seconds=method_run.fit_seconds,
                texts_per_second=method_run.texts_per_second,
                detail=_detail(method_run.baseline),
            )
        )
    # A method that gives the leader's very answers, as knn's two metrics may, is no rival.
    leading = judged[order[0]].predicted
    rivals = (
        r for r, at in zip(results, order, strict=True) if (judged[at].predicted != leading).any()
    )
    rival = next(rivals, None)
    return Comparison(
        results,
        measure,
        results[0].title,
        rival.title if rival else None,
        bool(rival and rival.significantly_behind),
        len(judged[0].rows),
        experiment.split_description,
        [*experiment.notes, *_agreement(method_runs)],
    )


def _agreement(method_runs: Sequence[MethodRun]) -> list[str]:
    euclidean = (e for e in method_runs if "euclidean" in e.spec and e.spec.model != "centroid")
    return [
        f"The vectors of {encoder} have length 1, so cosine and Euclidean distance find the same "
        "neighbors: knn and threshold must agree in both. Centroids are shorter, and may differ."
        if unit
        else f"The vectors of {encoder} differ in length, so the two metrics need not agree."
        for encoder, unit in {e.encoder: e.unit_vectors for e in euclidean}.items()
    ]


def _mean(values: Floats | Mask) -> float | None:
    return float(values.mean()) if len(values) else None


def _detail(trained: Trained | None) -> str | None:
    model = trained and trained.model
    if isinstance(model, Forest):
        leaves = round(float(np.mean([tree.size() for tree in model.trees])))
        return f"{leaves:,} {'leaf' if leaves == 1 else 'leaves'}"
    if not isinstance(model, Network):
        return None
    detail = plural(len(model.history.training), "epoch")
    if losses := model.history.validation:
        detail += f" (best: {1 + int(np.argmin(losses))})"
    return f"{detail}, {plural(model.lstm.length, 'word')}" if model.lstm else detail


def learning_curves(
    context: RunContext, experiment: Experiment, method_runs: Sequence[MethodRun]
) -> dict[str, dict[int, float]]:
    """By title, then by the number of training rows: the measure on the first split's test rows."""
    split = experiment.splits[0]
    examples = [experiment.examples[row] for row in split.train]
    tenths = stratified_folds(examples, experiment.fold_groups[split.train], 10)
    curves: dict[str, dict[int, float]] = {method_run.title: {} for method_run in method_runs}
    sources = {name_of(source): source for source in experiment.encoders}

    def record(title: str, rows: int, predictions: Predictions) -> None:
        curves[title][rows] = in_scope(experiment, predictions).metrics()[experiment.measure]

    for done, count in enumerate(LEARNING_CURVE_TENTHS):
        context.progress("Learning curves", done, len(LEARNING_CURVE_TENTHS))
        part = TrainTestSplit(split.train[tenths < count], split.test)
        if not any(experiment.examples[row].labels for row in part.train):
            continue
        rounds = {
            name: SplitRunner(context, experiment, part, each) for name, each in sources.items()
        }
        for method_run in method_runs:
            attempt = rounds[method_run.encoder or next(iter(rounds))].run(method_run.spec)
            record(method_run.title, len(part.train), attempt.predictions)
    for method_run in method_runs:
        record(
            method_run.title,
            len(split.train),
            method_run.predictions.take(np.arange(len(split.test))),
        )
    return curves
