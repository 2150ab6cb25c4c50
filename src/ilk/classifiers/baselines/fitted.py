"""Fitting any baseline, and predicting with it."""

from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import Floats, Mask, softmax
from ilk.classifiers.base import Queries
from ilk.classifiers.baselines.linear import Regression, fit_regression
from ilk.classifiers.baselines.networks import Network
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.baselines.training_set import TrainingSet
from ilk.classifiers.baselines.trees import Forest, fit_forest
from ilk.records import Progress, no_progress


@dataclass(frozen=True)
class Prior:
    """The labels' shares of the examples, whatever the text."""

    class_prior: Floats

    def predict_proba(self, queries: Queries) -> Floats:
        return np.tile(self.class_prior, (len(queries), 1))


@dataclass(frozen=True)
class FittedBaseline:
    """It gives no familiarity, so `blend` decides rejection for it."""

    labels: tuple[str, ...]
    model: Prior | Regression | Network | Forest
    output_code: Mask | None
    """(labels, bits). With one, `model` predicts the bits, which are taken to be independent."""

    def predict_proba(self, queries: Queries) -> Floats:
        probabilities = self.model.predict_proba(queries)
        if self.output_code is not None:
            bits = probabilities.clip(1e-6, 1 - 1e-6)
            probabilities = softmax(np.log(bits / (1 - bits)) @ self.output_code.T.astype("f4"))
        return probabilities.astype(np.float32, copy=False)

    def describe(self) -> str | None:
        return self.model.describe() if isinstance(self.model, Network | Forest) else None


def fit_baseline(
    spec: MethodSpec,
    training_set: TrainingSet,
    output_code: Mask | None = None,
    progress: Progress = no_progress,
) -> FittedBaseline:
    if output_code is not None:
        bits = training_set.targets @ output_code
        training_set = replace(training_set, targets=bits, multi_label=True)
    model = _fit(spec, training_set, progress) or Prior(training_set.targets.mean(axis=0))
    return FittedBaseline(training_set.labels, model, output_code)


def _fit(
    spec: MethodSpec, training_set: TrainingSet, progress: Progress
) -> Regression | Network | Forest | None:
    """None where there is nothing to learn."""
    if spec.family == "majority" or (training_set.n_outputs == 1 and not training_set.multi_label):
        return None
    if spec.family == "linear":
        return fit_regression(spec, training_set)
    if spec.family == "tree":
        return fit_forest(spec, training_set)
    from ilk.classifiers.baselines.keras_training import fit_network

    return fit_network(spec, training_set, progress)
