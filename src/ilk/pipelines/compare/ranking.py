"""Running an experiment, and ranking its methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.classifiers.baselines.fitted import FittedBaseline
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.metrics import calibration_error, mean_or_none
from ilk.pipelines.compare.experiment import Experiment, RunContext, name_of
from ilk.pipelines.compare.options import prepare
from ilk.pipelines.compare.predictions import Predictions, bootstrap, interval
from ilk.pipelines.compare.results import Comparison, MethodResult
from ilk.pipelines.compare.split_runner import SplitResult, SplitRunner

MAX_CHARTED = 5


@dataclass(frozen=True)
class MethodRun:
    """A method's predictions over all the splits."""

    spec: MethodSpec
    encoder: str | None
    """None if it reads no vectors."""
    title: str
    predictions: Predictions
    unit_vectors: bool = False
    fit_seconds: float = 0
    """Per split."""
    texts_per_second: float | None = None
    baseline: FittedBaseline | None = None
    """As it was fitted on the first split."""


def run_experiment(context: RunContext, experiment: Experiment) -> list[MethodRun]:
    """The first encoder runs every method, and the others only those that read vectors."""
    for spec in experiment.specs:
        prepare(spec, experiment)
    first, *others = experiment.encoders
    on_vectors = [spec for spec in experiment.specs if spec.reads_vectors]
    jobs = [(first, experiment.specs), *((other, on_vectors) for other in others)]
    done, total = 0, len(experiment.splits) * sum(len(specs) for _, specs in jobs)
    method_runs = []
    for encoder, specs in jobs:
        results: dict[MethodSpec, list[SplitResult]] = {spec: [] for spec in specs}
        for split in experiment.splits:
            runner = SplitRunner(context, experiment, split, encoder)
            for spec, earlier in results.items():
                context.progress("Comparing", done, total)
                result = runner.run(spec)
                earlier.append(replace(result, baseline=None) if earlier else result)
                done += 1
        short_name = name_of(encoder).rstrip("/").rpartition("/")[2]
        for spec, parts in results.items():
            predictions = Predictions.join([part.predictions for part in parts])
            run = MethodRun(
                spec,
                encoder=name_of(encoder) if spec.reads_vectors else None,
                title=f"{spec.name} ({short_name})" if others and spec.reads_vectors else spec.name,
                predictions=predictions,
                unit_vectors=spec.reads_vectors and runner.has_unit_vectors,
                fit_seconds=float(np.mean([part.fit_seconds for part in parts])),
                texts_per_second=len(predictions.rows) / sum(p.predict_seconds for p in parts),
                baseline=parts[0].baseline,
            )
            method_runs.append(run)
    return method_runs


def rank(experiment: Experiment, method_runs: Sequence[MethodRun]) -> Comparison:
    """Best first; among equals, in the order given."""
    measure = experiment.measure
    in_scope = [experiment.in_scope(run.predictions) for run in method_runs]
    metrics = [predictions.metrics() for predictions in in_scope]
    resampled = bootstrap(in_scope, experiment.fold_groups[in_scope[0].rows])
    order = sorted(range(len(method_runs)), key=lambda at: -metrics[at][measure])
    leader = order[0]

    def summarize(at: int) -> MethodResult:
        run, predictions = method_runs[at], in_scope[at]
        gap = interval(resampled[leader][measure] - resampled[at][measure])
        kept, all_kept = predictions.kept, run.predictions.kept
        outside = ~np.isin(run.predictions.rows, predictions.rows)
        return MethodResult(
            run.spec.name,
            run.encoder,
            run.title,
            **metrics[at],
            roc_auc=predictions.roc_auc(),
            calibration_error=calibration_error(*predictions.confidence()),
            recalls=predictions.recalls(),
            intervals={name: interval(values) for name, values in resampled[at].items()},
            behind_leader=gap,
            significantly_behind=gap[0] > 0,
            kept=None if kept is None else mean_or_none(kept),
            accuracy_when_kept=None if kept is None else mean_or_none(predictions.correct[kept]),
            out_of_scope_recall=None if all_kept is None else mean_or_none(~all_kept[outside]),
            fit_seconds=run.fit_seconds,
            texts_per_second=run.texts_per_second,
            detail=run.baseline.describe() if run.baseline else None,
        )

    results = {at: summarize(at) for at in order}
    # A method that repeats the leader's predictions, as knn's two metrics may, is no runner-up.
    others = (at for at in order if (in_scope[at].predicted != in_scope[leader].predicted).any())
    runner_up = next((results[at] for at in others), None)
    return Comparison(
        methods=list(results.values()),
        measure=measure,
        leader=results[leader].title,
        runner_up=runner_up.title if runner_up else None,
        lead_is_significant=bool(runner_up and runner_up.significantly_behind),
        texts=len(in_scope[0].rows),
        split=experiment.description,
        notes=[*experiment.notes, *_notes_on_distance(method_runs)],
    )


def leaders(method_runs: Sequence[MethodRun], result: Comparison) -> list[MethodRun]:
    """The methods worth charting: the best few whose predictions differ, and always blend."""
    by_title = {run.title: run for run in method_runs}
    distinct: list[MethodRun] = []
    for run in (by_title[method.title] for method in result.methods):
        repeats = any(
            (run.predictions.predicted == e.predictions.predicted).all() for e in distinct
        )
        if not distinct or not (repeats or run.spec.model == "majority"):
            distinct.append(run)
    blend = next((run for run in distinct if run.spec.model == "blend"), None)
    return [run for place, run in enumerate(distinct) if place < MAX_CHARTED or run is blend]


def _notes_on_distance(method_runs: Sequence[MethodRun]) -> list[str]:
    euclidean = (e for e in method_runs if "euclidean" in e.spec and e.spec.model != "centroid")
    return [
        f"The vectors of {encoder} have length 1, so cosine and Euclidean distance find the same "
        "neighbors: knn and threshold must agree in both. Centroids are shorter, and may differ."
        if unit
        else f"The vectors of {encoder} differ in length, so the two metrics need not agree."
        for encoder, unit in {run.encoder: run.unit_vectors for run in euclidean}.items()
    ]
