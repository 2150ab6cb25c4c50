"""Choosing a classifier, and the options that go with it."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TypedDict

from ilk import options
from ilk.classifiers.base import Classifier, Points
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.registry import METHODS, parameters_of
from ilk.errors import InputError, quote
from ilk.records import METRICS, Metric

MAX_THRESHOLD = 1e30  # far past any distance, and still a float32


def check_search(k: int, metric: str) -> None:
    options.K.check_bounds(k)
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

    method: str = options.METHOD.default
    k: int = options.K.default
    metric: Metric = options.METRIC.default
    weighted: bool = options.WEIGHTED.default
    threshold: float | None = options.THRESHOLD.default
    reject: bool = options.REJECT.default
    fast_lane: bool = options.FAST_LANE.default

    def __post_init__(self) -> None:
        if self.saved and MethodSpec.named(self.method).family == "likeness":
            raise InputError(
                f"{self.method} is a name for `compare` only; "
                f"choose from {', '.join(METHODS)}, and set the metric apart"
            )
        check_search(self.k, self.metric)
        check_threshold(self.threshold)
        if self.metric != "cosine" and not self.takes("metric"):
            raise InputError(
                f"{self.method} works in cosine only; for {self.metric}, "
                f"choose the method {_methods_with('metric')}"
            )
        if self.weighted and not self.takes("weighted"):
            choices = _methods_with("weighted")
            raise InputError(
                f"only {choices} has a weighted vote, not {self.method}; choose {choices}"
            )
        if self.threshold is not None and not self.reject:
            raise InputError("a threshold has no effect without rejection; give one or the other")

    @property
    def saved(self) -> bool:
        """It names a model that `compare` may have saved."""
        return self.method not in METHODS

    @property
    def trained(self) -> bool:
        """It is trained when the collection is fitted."""
        return not self.saved and METHODS[self.method] is None

    @property
    def min_familiarity(self) -> float | None:
        """A Euclidean threshold is a distance, and familiarity is minus the distance."""
        if self.threshold is not None and self.metric == "euclidean":
            return -abs(self.threshold)
        return self.threshold

    def takes(self, option: str) -> bool:
        """Whether the option, such as "k", changes this method's scores."""
        return option in parameters_of(self.method)

    def plain(self, points: Points, min_similarity: float = -math.inf) -> Classifier:
        """The classifier, for a method that needs no training."""
        classifier = METHODS[self.method]
        assert classifier is not None
        offered = vars(self) | {"points": points, "min_similarity": min_similarity}
        return classifier(**{name: offered[name] for name in parameters_of(self.method)})


def _methods_with(option: str) -> str:
    *others, last = (method for method in METHODS if option in parameters_of(method))
    return f"{', '.join(others)} or {last}" if others else last
