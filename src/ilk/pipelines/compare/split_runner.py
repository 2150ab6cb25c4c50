"""One split with one encoder: each method is fitted on the same rows, and asked the same texts."""

import functools
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import Ints, Mask, lengths
from ilk.classifiers.base import Queries
from ilk.classifiers.baselines.fitted import FittedBaseline, fit_baseline
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.baselines.training_set import N_PARTS, TrainingSet
from ilk.classifiers.blend import projection
from ilk.classifiers.calibration import KEPT
from ilk.classifiers.methods import Method
from ilk.config import CalibrationSample, Entry, Settings
from ilk.encoders import Encoder, encode, encoder_for
from ilk.encoders.embeddings import Embeddings
from ilk.model.fit import fit_model
from ilk.model.fold_groups import group_members
from ilk.model.label_counts import label_matrix
from ilk.model.predict import Answers, answer, applying
from ilk.model.snapshot import Snapshot
from ilk.parallel import batches, slices
from ilk.pipelines.compare.axes import axes_code
from ilk.pipelines.compare.experiment import EncoderChoice, Experiment, RunContext
from ilk.pipelines.compare.predictions import Predictions
from ilk.pipelines.compare.splits import TrainTestSplit, stratified_folds
from ilk.records import Example, Metric
from ilk.runtime.query import BATCH
from ilk.runtime.saved_models import LABEL_THRESHOLD
from ilk.text.keys import text_keys

TIMED_TEXTS = 128  # or fewer long ones


@dataclass(frozen=True)
class SplitResult:
    predictions: Predictions
    fit_seconds: float
    predict_seconds: float
    baseline: FittedBaseline | None = None


class SplitRunner:
    """The encoder, the vectors and the fitted model are each made when a method first needs it."""

    def __init__(
        self,
        context: RunContext,
        experiment: Experiment,
        split: TrainTestSplit,
        source: EncoderChoice,
    ) -> None:
        self._context, self._experiment, self._source = context, experiment, source
        examples, self._rows = experiment.examples, split.test
        # In the order of their hashes, so that the order of the rows cannot matter.
        keys = text_keys(f"{examples[row].text}{examples[row].labels}" for row in split.train)
        self._train = split.train[np.lexsort((experiment.fold_groups[split.train], keys))]
        self._examples = [examples[row] for row in self._train]
        self._texts = [examples[row].text for row in split.test]
        self._labels = experiment.labels
        self._truth = _indicators([examples[row] for row in split.test], self._labels)

    @functools.cached_property
    def encoder(self) -> Encoder:
        if isinstance(self._source, str):
            return encoder_for(self._source, (example.text for example in self._examples))
        return self._source

    @functools.cached_property
    def embeddings(self) -> Embeddings:
        return self._context.embed(self.encoder, [e.text for e in self._examples] + self._texts)

    @functools.cached_property
    def has_unit_vectors(self) -> bool:
        return bool(np.allclose(lengths(self.embeddings.of(self._texts)), 1, atol=1e-3))

    def run(self, spec: MethodSpec) -> SplitResult:
        return self._run_built_in(spec) if spec.family == "likeness" else self._run_baseline(spec)

    def predictions(self, answers: Sequence[Answers], labels: tuple[str, ...]) -> Predictions:
        """From a collection's answers in its `labels`. Answers past the test rows are ignored."""
        count, widen = len(self._rows), projection(labels, self._labels, {})
        chosen = [
            part.applies
            if self._experiment.multi_label
            else part.best[:, None] == range(len(labels))
            for part in answers
        ]
        predicted = np.vstack(chosen)[:count] @ widen > 0
        probabilities = np.vstack([part.probabilities for part in answers])[:count] @ widen
        kept = np.concatenate([part.reasons == KEPT for part in answers])[:count]
        return Predictions.of(self._labels, self._rows, self._truth, probabilities, predicted, kept)

    def fit(self, spec: MethodSpec) -> tuple[FittedBaseline, float]:
        """A baseline, and the seconds that it took."""
        training_set, texts = self._training_set, self._training_set.queries.texts
        if spec.reads_vectors:
            queries = Queries.of(texts, self.embeddings.of(texts))
            training_set = replace(training_set, queries=queries)
        output_code = axes_code(training_set.labels) if "axes" in spec else None
        start = training_set.cache.clock()
        baseline = fit_baseline(spec, training_set, output_code, self._context.progress)
        return baseline, training_set.cache.clock() - start

    def _run_baseline(self, spec: MethodSpec) -> SplitResult:
        baseline, fit_seconds = self.fit(spec)
        vectors = self.embeddings.of(self._texts) if spec.reads_vectors else None
        seconds = self._encoding_seconds if spec.reads_vectors else 0.0
        queries = Queries.of(self._texts, vectors)
        start = time.perf_counter()
        parts = [
            baseline.predict_proba(queries.take(s)) for s in slices(len(queries), BATCH, BATCH)
        ]
        seconds += time.perf_counter() - start
        probabilities = np.vstack(parts) @ projection(baseline.labels, self._labels, {})
        predicted = None
        if self._experiment.multi_label:
            always_labelled = all(example.labels for example in self._examples)
            predicted = applying(probabilities, LABEL_THRESHOLD, always_labelled)
        result = Predictions.of(self._labels, self._rows, self._truth, probabilities, predicted)
        return SplitResult(result, fit_seconds, seconds, baseline)

    def _run_built_in(self, spec: MethodSpec) -> SplitResult:
        """The answers of `classify`, in a collection of the training rows."""
        metric: Metric = "euclidean" if "euclidean" in spec else "cosine"
        method = Method(spec.model, spec.k, metric, spec.weighted, spec.threshold)
        snapshot, fit_seconds = self._snapshot
        vectors = self.embeddings.of(self._texts)
        start = time.perf_counter()
        snapshot.calibration(method)  # all the fitting that a method without training has
        ready = time.perf_counter()
        answers = [
            answer(snapshot, self._texts[rows], method, vectors[rows])
            for rows in slices(len(vectors), BATCH, BATCH)
        ]
        seconds = time.perf_counter() - ready
        if not (spec.model == "fast" and snapshot.model.lane.trusted):
            on_lane = np.concatenate([part.on_lane for part in answers])
            seconds += float(1 - on_lane.mean()) * self._encoding_seconds
        predictions = self.predictions(answers, snapshot.points.labels)
        return SplitResult(predictions, fit_seconds if method.trained else ready - start, seconds)

    @functools.cached_property
    def _snapshot(self) -> tuple[Snapshot, float]:
        """With the seconds that it took to fit."""
        experiment, embeddings = self._experiment, self.embeddings
        settings = Settings(experiment.multi_label, experiment.group, experiment.policy)
        start = time.perf_counter()
        model = fit_model(self._examples, CalibrationSample(), embeddings, self.encoder, settings)
        snapshot = Snapshot(Entry(self.encoder.spec, settings), self.encoder, model)
        return snapshot, time.perf_counter() - start

    @functools.cached_property
    def _training_set(self) -> TrainingSet:
        examples, experiment = self._examples, self._experiment
        labels = tuple(sorted({label for example in examples for label in example.labels}))
        members = group_members(examples, experiment.group)
        sizes = Counter(name for _, name in members)
        group_sizes = np.ones(len(examples), int)
        group_sizes[[row for row, _ in members]] = [sizes[name] for _, name in members]
        return TrainingSet(
            Queries.of([example.text for example in examples], None),
            labels,
            _indicators(examples, labels).astype(np.float32),
            experiment.multi_label,
            stratified_folds(examples, experiment.fold_groups[self._train], N_PARTS),
            group_sizes,
        )

    @functools.cached_property
    def _encoding_seconds(self) -> float:
        """The time to encode the test rows, extrapolated from a few of them."""
        if not self._context.times_encoders or self.encoder.spec.is_precomputed:
            return 0.0
        step = max(len(self._texts) // TIMED_TEXTS, 1)
        sample = next(batches(self._texts[::step], TIMED_TEXTS))
        encode(self.encoder, ["load the model"])
        start = time.perf_counter()
        encode(self.encoder, sample)
        return (time.perf_counter() - start) * sum(map(len, self._texts)) / sum(map(len, sample))


def _indicators(examples: Sequence[Example], labels: Sequence[str]) -> Mask:
    rows: Ints = np.arange(len(examples))
    counts = label_matrix([example.labels for example in examples], labels, rows, len(rows))
    indicators: Mask = counts.astype(bool).toarray()
    return indicators
