"""A fitted calibration: from scores to probabilities, a label, and whether to reject it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Points, Scores
from ilk.classifiers.decision import Bonus, LabelRule, capped
from ilk.classifiers.probability import PlattScaler

KEPT, UNFAMILIAR, UNCERTAIN, OUT_OF_SCOPE, EMPTY = range(5)
ThresholdSource = Literal["folds", "sample", "hand", "encoder"]


@dataclass(frozen=True)
class HeldOutScores:
    """Scores of unseen texts, with what is known about each."""

    scores: Scores
    targets: Floats
    has_label: Mask
    """Its label is known, even if that is "none of these"."""
    in_scope: Mask
    """It stands for in-scope traffic."""
    out_of_scope: Mask
    """It is known to be out of scope."""


@dataclass(frozen=True)
class Decisions:
    probabilities: Floats
    best: Ints
    familiarity: Floats
    reasons: Ints

    @property
    def kept(self) -> Mask:
        kept: Mask = self.reasons == KEPT
        return kept

    def of_best(self, by_label: Floats) -> Floats:
        return by_label[np.arange(len(self.best)), self.best]


@dataclass(frozen=True)
class OperatingPoint:
    """What two cuts do to the texts that they were set on. None where those cannot tell."""

    threshold: float | None
    kept: float | None
    accuracy_when_kept: float | None
    out_of_scope_recall: float | None
    min_probability: float | None = None


@dataclass(frozen=True)
class RecallCost:
    """What catching a share of a label comes to, on the texts that it was set on."""

    label: str
    target: float
    texts: int
    """Of that label."""
    recall: float | None
    precision: float | None
    share: float | None
    """Of all texts, those that get the label."""


@dataclass(frozen=True)
class Calibration:
    scaler: PlattScaler
    threshold: float
    source: ThresholdSource
    texts: int
    """How many in-scope texts the threshold was set on."""
    rule: LabelRule
    bonus: Bonus | None = None
    min_probability: float = 0.0
    certified_precision: float | None = None
    shared_label_threshold: float = 0.5
    label_thresholds: dict[str, float] = field(default_factory=dict)
    """In a multi-label collection, the probability from which each label applies."""
    cost: OperatingPoint | None = None
    trade_off: tuple[OperatingPoint, ...] = ()
    recalls: tuple[RecallCost, ...] = ()

    @property
    def cuts(self) -> Floats:
        """The `label_thresholds`, in the order of the labels."""
        return np.array([*self.label_thresholds.values()], np.float32)

    def familiarity(self, scores: Scores) -> Floats:
        return scores.similarity if self.source == "encoder" else scores.familiarity

    def decide(
        self, probabilities: Floats, familiarity: Floats, ceilings: Floats | None = None
    ) -> Decisions:
        """`ceilings` bound each label's probability, and change no label."""
        probabilities, best, is_none = self.rule.decide(probabilities, bool(self.label_thresholds))
        if ceilings is not None:
            probabilities = capped(probabilities, ceilings)
        if self.bonus:
            familiarity = familiarity + self.bonus.of(probabilities)
        reasons = np.zeros(len(best), int)
        if self.min_probability:
            reasons[probabilities[np.arange(len(best)), best] < self.min_probability] = UNCERTAIN
        reasons[familiarity < self.threshold] = UNFAMILIAR
        reasons[self.rule.always_kept[best]] = KEPT
        reasons[is_none] = OUT_OF_SCOPE
        return Decisions(probabilities, best, familiarity, reasons)

    def decisions(self, scores: Scores) -> Decisions:
        return self.decide(self.scaler(scores.by_label), self.familiarity(scores))

    def passes(self, scores: Scores) -> Mask:
        """The texts that are not rejected."""
        return self.decisions(scores).kept

    def over(self, fitted: Sequence[str], points: Points, renamed: Mapping[str, str]) -> Self:
        """For the labels of `points`, in place of the `fitted` ones.

        A renamed label keeps its settings, unless it was merged into one that has its own.
        """
        origin = {renamed[label]: place for place, label in enumerate(fitted) if label in renamed}
        origin |= {label: place for place, label in enumerate(fitted) if label not in renamed}
        places = np.array([origin.get(label, -1) for label in points.labels], int)

        def carried(values: NDArray[Any], default: float) -> NDArray[Any]:
            return np.where(places < 0, default, values[places]).astype(values.dtype)

        rule = LabelRule(
            carried(self.rule.weights, 1), carried(self.rule.always_kept, 0), points.none
        )
        cuts = {}
        if self.label_thresholds:
            own = carried(self.cuts, self.shared_label_threshold).tolist()
            cuts = dict(zip(points.labels, own, strict=True))
        bonus = self.bonus and Bonus(carried(self.bonus.amounts, 0), carried(self.bonus.shares, 1))
        return replace(self, rule=rule, bonus=bonus, label_thresholds=cuts)
