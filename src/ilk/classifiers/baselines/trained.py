"""Every baseline behind the one `Classifier` protocol."""

from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from ilk.arrays import Floats
from ilk.classifiers.base import Queries, Scores
from ilk.classifiers.baselines import axes, english
from ilk.classifiers.baselines.features import Terms
from ilk.classifiers.baselines.linear import Regression, fit_regression
from ilk.classifiers.baselines.networks import History, Layer, Lstm, Network
from ilk.classifiers.baselines.specs import Recipe
from ilk.classifiers.baselines.training_set import Course
from ilk.classifiers.baselines.trees import Forest, Tree, fit_forest
from ilk.classifiers.logistic import Linear
from ilk.errors import InputError, missing_extra
from ilk.records import Progress, no_progress


@dataclass(frozen=True)
class Prior:
    """The labels' shares of the examples, whatever the text."""

    shares: Floats

    def chances(self, queries: Queries) -> Floats:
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
        chances = self.model.chances(queries)
        if self.on_axes:
            chances = axes.type_chances(chances, self.labels)
        unknown = np.zeros(len(queries), np.float32)
        return Scores(chances.astype(np.float32, copy=False), unknown, unknown)


PARTS = (Forest, History, Layer, Linear, Lstm, Network, Prior, Regression, Terms, Trained, Tree)


def prepare(recipe: Recipe, labels: tuple[str, ...], multi_label: bool) -> None:
    """Load what the method needs, or say why it cannot run on such labels or on this machine."""
    if recipe.family == "tree" and multi_label:
        raise InputError(f"{recipe.name} gives one label a text; choose another method")
    if "axes" in recipe and (multi_label or not axes.are_types(labels)):
        raise InputError(f"{recipe.name} needs labels like INFP, one a text; leave out -axes")
    if recipe.family == "tree":
        english.count_parts_of_speech(["a text"])
    elif recipe.needs_nltk:
        english.lemmas("a text")
    if recipe.family == "network":
        if not (find_spec("keras") and find_spec("tensorflow")):
            raise missing_extra(recipe.name, "neural")
        import_module("ilk.classifiers.baselines.keras_training")


def train(recipe: Recipe, course: Course, progress: Progress = no_progress) -> Trained:
    labels, on_axes = course.labels, "axes" in recipe
    if on_axes:
        targets = course.targets @ axes.bits(labels)
        course = replace(course, labels=axes.AXES, targets=targets, multi_label=True)
    return Trained(
        labels, _fit(recipe, course, progress) or Prior(course.targets.mean(axis=0)), on_axes
    )


def _fit(
    recipe: Recipe, course: Course, progress: Progress
) -> Regression | Network | Forest | None:
    """None where there is nothing to learn."""
    if recipe.family == "majority" or (len(course.labels) == 1 and not course.multi_label):
        return None
    if recipe.family == "linear":
        return fit_regression(recipe, course)
    if recipe.family == "tree":
        return fit_forest(recipe, course)
    from ilk.classifiers.baselines.keras_training import fit_network

    return fit_network(recipe, course, progress)
