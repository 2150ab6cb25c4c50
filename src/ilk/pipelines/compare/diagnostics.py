"""What a report draws beyond a result's own figures. All the fitting for it is done here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import Floats
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.methods import Method
from ilk.encoders.embeddings import Embeddings
from ilk.pipelines.compare.design import design_experiment
from ilk.pipelines.compare.experiment import Experiment, RunContext, name_of
from ilk.pipelines.compare.options import why_skipped
from ilk.pipelines.compare.predictions import Predictions
from ilk.pipelines.compare.ranking import MethodRun
from ilk.pipelines.compare.split_runner import SplitRunner
from ilk.pipelines.compare.splits import TrainTestSplit, stratified_folds
from ilk.pipelines.evaluate import Evaluation, EvaluationSet, score_answers
from ilk.records import NONE, Progress
from ilk.runtime.handle import Handle
from ilk.runtime.query import Query
from ilk.text.keys import text_keys

LEARNING_CURVE_TENTHS = (1, 2, 5)
MIN_ON_MAP, MAX_ON_MAP = 10, 1_200


@dataclass(frozen=True)
class EmbeddingSample:
    vectors: Floats
    labels: Sequence[str]
    encoder: str


@dataclass(frozen=True)
class Diagnostics:
    experiment: Experiment
    method_runs: Sequence[MethodRun]
    charted: Sequence[MethodRun]
    """The few of them that get a line in each chart."""
    learning_curves: Mapping[str, Mapping[int, float]]
    embedding_sample: EmbeddingSample | None


def diagnose(
    context: RunContext,
    experiment: Experiment,
    method_runs: Sequence[MethodRun],
    charted: Sequence[MethodRun],
) -> Diagnostics:
    quick = [run for run in charted if not why_skipped(run.spec, experiment, skip_slow=True)]
    curves = _learning_curves(context, experiment, quick) if quick else {}
    sample = embedding_sample(context, experiment)
    return Diagnostics(experiment, method_runs, charted, curves, sample)


def evaluate_and_diagnose(
    handle: Handle, query: Query, test: EvaluationSet, method: Method, progress: Progress
) -> tuple[Evaluation, Diagnostics | None]:
    """`evaluate`, as a comparison of one method. With under two labels there is nothing to draw."""
    snapshot, encoder = query.snapshot, query.snapshot.encoder
    context = RunContext(handle.storage, progress, uncached_encoder=encoder.spec.name)
    vectors = test.vectors
    if vectors is None:
        vectors = context.embed(encoder, test.texts).of(test.texts)
    else:
        keys, first = np.unique(text_keys(test.texts), return_index=True)
        context.known[encoder.spec.fingerprint] = Embeddings(keys, vectors[first])
    answers = list(replace(test, vectors=vectors).answers(query, method, progress))
    result = score_answers(query, test, answers)
    if len({*snapshot.points.labels} - {NONE}) < 2:
        return result, None

    with handle.as_of(snapshot.entry) as table:
        stored = list(filter(query.filter.passes, table.all()))
    name = f"{method.method}-euclidean" if method.metric == "euclidean" else method.method
    spec = replace(MethodSpec.named(name), k=method.k, weighted=method.weighted)
    experiment = design_experiment(snapshot.entry, stored, test.examples, folds=None)
    experiment = replace(experiment, specs=[spec], encoders=[encoder])
    runner = SplitRunner(context, experiment, experiment.splits[0], encoder)
    predictions = runner.predictions(answers, snapshot.points.labels)
    runs = [MethodRun(spec, encoder.spec.name, spec.name, predictions)]
    return result, diagnose(context, experiment, runs, charted=runs)


def _learning_curves(
    context: RunContext, experiment: Experiment, method_runs: Sequence[MethodRun]
) -> dict[str, dict[int, float]]:
    """By title, then by the number of training rows: the measure on the first split's test rows."""
    split = experiment.splits[0]
    examples = [experiment.examples[row] for row in split.train]
    tenths = stratified_folds(examples, experiment.fold_groups[split.train], 10)
    curves: dict[str, dict[int, float]] = {run.title: {} for run in method_runs}

    def measure(predictions: Predictions) -> float:
        return experiment.in_scope(predictions).metrics()[experiment.measure]

    for done, count in enumerate(LEARNING_CURVE_TENTHS):
        context.progress("Learning curves", done, len(LEARNING_CURVE_TENTHS))
        part = TrainTestSplit(split.train[tenths < count], split.test)
        if not any(experiment.examples[row].labels for row in part.train):
            continue
        runners = {
            name_of(e): SplitRunner(context, experiment, part, e) for e in experiment.encoders
        }
        for run in method_runs:
            runner = runners[run.encoder or name_of(experiment.encoders[0])]
            curves[run.title][len(part.train)] = measure(runner.run(run.spec).predictions)
    for run in method_runs:
        first_split = run.predictions.take(np.arange(len(split.test)))
        curves[run.title][len(split.train)] = measure(first_split)
    return curves


def embedding_sample(context: RunContext, experiment: Experiment) -> EmbeddingSample | None:
    """Distinct training rows, in the first encoder's space. None if there are too few to map."""
    split, encoder = experiment.splits[0], experiment.encoders[0]
    examples = [experiment.examples[row] for row in split.train]
    rows = np.unique(text_keys(example.text for example in examples), return_index=True)[1]
    sample = [examples[row] for row in rows[:MAX_ON_MAP]]
    embeddings = SplitRunner(context, experiment, split, encoder).embeddings
    vectors = embeddings.of([example.text for example in sample])
    if len(np.unique(vectors, axis=0)) < MIN_ON_MAP or vectors.shape[1] < 2:
        return None
    labels = [example.labels[0] if example.labels else "no label" for example in sample]
    return EmbeddingSample(vectors, labels, name_of(encoder))
