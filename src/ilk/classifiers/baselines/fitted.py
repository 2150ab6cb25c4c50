"""Every baseline behind the one `Classifier` protocol."""

from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from ilk.arrays import Floats
from ilk.classifiers.base import Queries, Scores
from ilk.classifiers.baselines import axes, english
from ilk.classifiers.baselines.linear import Regression, fit_regression
from ilk.classifiers.baselines.networks import History, Layer, Lstm, Network
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.baselines.tfidf import Terms
from ilk.classifiers.baselines.training_set import TrainingSet
from ilk.classifiers.baselines.trees import Forest, Tree, fit_forest
from ilk.classifiers.logistic import Linear
from ilk.errors import InputError, missing_extra
from ilk.records import Progress, no_progress


@dataclass(frozen=True)
class Prior:
    """The labels' shares of the examples, whatever the text."""

    shares: Floats

    def probabilities(self, queries: Queries) -> Floats:
        return np.tile(self.shares, (len(queries), 1))


@dataclass(frozen=True)
class Trained:
    """Its scores are probabilities as they stand.

    It has no sense of how familiar a text is, so whoever must reject asks `blend`.
    """

    labels: tuple[str, ...]
    model: Prior | Regression | Network | Forest
    on_axes: bool
    sharpness = 1.0

    def score(self, queries: Queries) -> Scores:
        probabilities = self.model.probabilities(queries)
        if self.on_axes:
            probabilities = axes.type_probabilities(probabilities, self.labels)
        unknown = np.zeros(len(queries), np.float32)
        return Scores(probabilities.astype(np.float32, copy=False), unknown, unknown)


PARTS = (Forest, History, Layer, Linear, Lstm, Network, Prior, Regression, Terms, Trained, Tree)


def prepare(spec: MethodSpec, labels: tuple[str, ...], multi_label: bool) -> None:
    """Load what the method needs, or say why it cannot run on such labels or on this machine."""
    if spec.family == "tree" and multi_label:
        raise InputError(f"{spec.name} gives one label a text; choose another method")
    if "axes" in spec and (multi_label or not axes.are_types(labels)):
        raise InputError(f"{spec.name} needs labels like INFP, one a text; leave out -axes")
    if spec.family == "tree":
        english.count_parts_of_speech(["a text"])
    elif spec.needs_nltk:
        english.lemmas("a text")
    if spec.family == "network":
        if not (find_spec("keras") and find_spec("tensorflow")):
            raise missing_extra(spec.name, "neural")
        import_module("ilk.classifiers.baselines.keras_training")


def train(spec: MethodSpec, training_set: TrainingSet, progress: Progress = no_progress) -> Trained:
    labels, on_axes = training_set.labels, "axes" in spec
    if on_axes:
        targets = training_set.targets @ axes.bits(labels)
        training_set = replace(training_set, labels=axes.AXES, targets=targets, multi_label=True)
    return Trained(
        labels,
        _fit(spec, training_set, progress) or Prior(training_set.targets.mean(axis=0)),
        on_axes,
    )


def _fit(
    spec: MethodSpec, training_set: TrainingSet, progress: Progress
) -> Regression | Network | Forest | None:
    """None where there is nothing to learn."""
    if spec.family == "majority" or (
        len(training_set.labels) == 1 and not training_set.multi_label
    ):
        return None
    if spec.family == "linear":
        return fit_regression(spec, training_set)
    if spec.family == "tree":
        return fit_forest(spec, training_set)
    from ilk.classifiers.baselines.keras_training import fit_network

    return fit_network(spec, training_set, progress)
