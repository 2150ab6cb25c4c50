"""Choosing a classifier, and the options that go with it."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypedDict

from ilk import limits
from ilk.classifiers.base import Classifier, Points
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.centroid import Centroid
from ilk.classifiers.knn import Knn, Threshold
from ilk.errors import InputError, quote
from ilk.records import METHODS, METRICS, Metric

MAX_THRESHOLD = 1e30  # far past any distance, and still a float32


def check_search(k: int, metric: str) -> None:
    if not isinstance(k, int | Integral) or not 1 <= k <= limits.NEIGHBORS:
        raise InputError(f"k is {quote(k)}; give a whole number from 1 to {limits.NEIGHBORS}")
    if metric not in METRICS:
        raise InputError(f"unknown metric {metric!r}; choose {' or '.join(METRICS)}")


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not (
        isinstance(threshold, Real) and abs(threshold) <= MAX_THRESHOLD
    ):
        raise InputError(f"the threshold is {quote(threshold)}; give a finite number")


class MethodOptions(TypedDict, total=False):
    """The fields of `Method`, as keyword arguments."""

    method: str
    k: int
    metric: Metric
    weighted: bool
    threshold: float | None
    reject: bool
    fast_lane: bool


@dataclass(frozen=True)
class Method:
    """How to classify; see `Collection.classify`."""

    method: str = "blend"
    k: int = 5
    metric: Metric = "cosine"
    weighted: bool = False
    threshold: float | None = None
    reject: bool = True
    fast_lane: bool = True

    def __post_init__(self) -> None:
        if self.saved and MethodSpec.named(self.method).family == "likeness":
            raise InputError(
                f"{self.method} is a name for `compare` only; "
                f"choose from {', '.join(METHODS)}, and set the metric apart"
            )
        check_search(self.k, self.metric)
        check_threshold(self.threshold)
        if (self.trained or self.saved) and self.metric != "cosine":
            raise InputError(
                f"{self.method} works in cosine only; for {self.metric}, "
                "choose the method knn, centroid or threshold"
            )
        if self.weighted and self.method != "knn":
            raise InputError(f"only knn has a weighted vote, not {self.method}; choose knn")
        if self.threshold is not None and not self.reject:
            raise InputError("a threshold has no effect without rejection; give one or the other")

    @property
    def saved(self) -> bool:
        """It names a model that `compare` may have saved."""
        return self.method not in METHODS

    @property
    def trained(self) -> bool:
        return self.method in ("blend", "fast")

    @property
    def min_familiarity(self) -> float | None:
        """A Euclidean threshold is a distance, and familiarity is minus the distance."""
        if self.threshold is not None and self.metric == "euclidean":
            return -abs(self.threshold)
        return self.threshold

    def plain(self, points: Points, min_similarity: float = -math.inf) -> Classifier:
        """The classifier, for a method that needs no training."""
        if self.method == "knn":
            return Knn(points, self.k, self.metric, self.weighted, min_similarity)
        if self.method == "centroid":
            return Centroid(points, self.metric)
        return Threshold(points, self.metric)
