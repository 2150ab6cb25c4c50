"""Fitting a `Calibration`, on texts that the classifier has not seen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import TINY, Floats, Ints
from ilk.classifiers.base import Points, Scores
from ilk.classifiers.calibration import (
    OUT_OF_SCOPE,
    Calibration,
    HeldOutScores,
    OperatingPoint,
    RecallCost,
    ThresholdSource,
)
from ilk.classifiers.decision import (
    Bonus,
    LabelRule,
    factor_for_recall,
    is_skewed,
    precision_cut,
    skew_weights,
)
from ilk.classifiers.metrics import mean_or_none
from ilk.classifiers.probability import fit_label_thresholds, fit_scaler
from ilk.config import RejectionPolicy

MIN_LABELLED = 100  # from this many labels, a sample also calibrates the probabilities
TRADE_OFF_KEEPS = (0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99)
TRADE_OFF_ANSWERED = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
MAX_WEIGHT = 1e6


def min_texts_for(keep: float) -> int:
    """The fewest texts that have a conformal quantile for `keep`: 19 for 0.95."""
    return 0 if keep == 1 else math.ceil(1 / (1 - keep) - 1e-9) - 1


def conformal_threshold(familiarity: Floats, keep: float) -> float | None:
    """The highest threshold that a new text like these passes with a chance of at least `keep`."""
    if keep == 1:
        return -math.inf
    rank = math.floor((len(familiarity) + 1) * (1 - keep) + 1e-9)
    return float(np.sort(familiarity)[rank - 1]) if rank else None


def calibrate(
    folds: HeldOutScores,
    sample: HeldOutScores,
    policy: RejectionPolicy,
    points: Points,
    sharpness: float,
    floor: float,
    ceiling: float = math.inf,
    for_skew: bool = False,
) -> Calibration:
    """The user's sample of traffic decides where it can, else the folds, else the `floor`."""
    labelled = sample if sample.has_label.sum() >= MIN_LABELLED else folds
    has_enough = sample.in_scope.sum() >= max(min_texts_for(policy.keep), 1)
    texts = _Texts(sample if has_enough else folds, labelled, (folds, sample))

    # 1. Probabilities, and from them the label.
    scores, targets = (
        each[labelled.has_label] for each in (labelled.scores.by_label, labelled.targets)
    )
    scaler = fit_scaler(scores, targets, sharpness, points.multi_label)
    rule = LabelRule.plain(len(points.labels), points.none)
    source: ThresholdSource = "sample" if has_enough else "folds"
    result = Calibration(scaler, -math.inf, source, int(texts.usual.in_scope.sum()), rule)
    if points.multi_label:
        shared, own = fit_label_thresholds(scaler(scores), targets >= 0.5)
        cuts = dict(zip(points.labels, own.tolist(), strict=True))
        result = replace(result, shared_label_threshold=shared, label_thresholds=cuts)
    elif for_skew:
        result = _for_skew(result, labelled, points, policy)

    # 2. The threshold of familiarity.
    familiarity = result.decisions(texts.usual.scores).familiarity[texts.usual.in_scope]
    threshold = conformal_threshold(familiarity, policy.keep)
    if policy.balance and all(map(len, sides := texts.inside_and_outside(result))):
        threshold = _balanced_threshold(*sides)
    if policy.threshold is not None:
        result = replace(result, threshold=policy.threshold, source="hand")
    elif threshold is None:
        result = replace(result, threshold=floor, source="encoder", bonus=None)
    else:
        result = replace(result, threshold=threshold if has_enough else min(threshold, ceiling))

    # 3. The least probability, and the labels that must be caught.
    wanted = [(label, recall) for label, recall in policy.recalls if label in points.labels]
    result = replace(result, min_probability=policy.min_probability or 0.0)
    for label, recall in wanted:
        result = _for_recall(result, labelled, points.labels.index(label), recall, policy)
    if policy.precision is not None:
        least, certified = precision_cut(*texts.answers(result), policy.precision)
        result = replace(result, min_probability=least, certified_precision=certified)

    # 4. What all that costs.
    recalls = tuple(_recall_cost(result, labelled, points, *each) for each in wanted)
    if result.source == "encoder":
        return replace(result, recalls=recalls)
    if result.min_probability:
        probability, _ = texts.answers(replace(result, min_probability=0))
        levels = (
            np.quantile(probability, 1 - np.array(TRADE_OFF_ANSWERED)) if len(probability) else ()
        )
        others = [replace(result, min_probability=float(least)) for least in levels]
    else:
        thresholds = (conformal_threshold(familiarity, keep) for keep in TRADE_OFF_KEEPS)
        others = [replace(result, threshold=at) for at in thresholds if at is not None]
    cost, *trade_off = texts.costs([result, *others])
    return replace(result, cost=cost, trade_off=tuple(trade_off), recalls=recalls)


@dataclass(frozen=True)
class _Texts:
    usual: HeldOutScores
    """Those that stand for the traffic."""
    labelled: HeldOutScores
    """Those whose labels judge the answers."""
    both: tuple[HeldOutScores, HeldOutScores]

    def inside_and_outside(self, calibration: Calibration) -> tuple[Floats, Floats]:
        """Their familiarity. A text that is taken for "none" counts as the least familiar."""
        inside = self.usual.scores.take(self.usual.in_scope)
        outside = (texts.scores.take(texts.out_of_scope) for texts in self.both)
        decided = calibration.decisions(Scores.join([inside, *outside]))
        least = decided.familiarity.min(initial=1) - 1e-3
        familiarity = np.where(decided.reasons == OUT_OF_SCOPE, least, decided.familiarity)
        return familiarity[: len(inside.familiarity)], familiarity[len(inside.familiarity) :]

    def answers(self, calibration: Calibration) -> tuple[Floats, Floats]:
        """Each answer's probability, and 1 if it is right. One to an out-of-scope text is wrong."""
        probability, right = [], []
        for texts in self.both:
            decided = calibration.decisions(texts.scores)
            rows = texts.out_of_scope | (texts.has_label & (texts is self.labelled))
            rows &= decided.kept & ~calibration.rule.always_kept[decided.best]
            probability.append(decided.of_best(decided.probabilities)[rows])
            right.append(decided.of_best(texts.targets)[rows])
        return np.concatenate(probability), np.concatenate(right)

    def costs(self, calibrations: Sequence[Calibration]) -> Iterator[OperatingPoint]:
        """They differ only in their cuts."""
        probabilities = [calibrations[0].scaler(each.scores.by_label) for each in self.both]
        for calibration in calibrations:
            kept = accuracy = None
            outside = []
            for texts, own in zip(self.both, probabilities, strict=True):
                decided = calibration.decide(own, calibration.familiarity(texts.scores))
                outside.append(~decided.kept[texts.out_of_scope])
                if texts is self.usual:
                    kept = mean_or_none(decided.kept[texts.in_scope])
                if texts is self.labelled:
                    judged = texts.has_label & ~texts.out_of_scope & decided.kept
                    accuracy = mean_or_none(decided.of_best(texts.targets)[judged])
            yield OperatingPoint(
                threshold=calibration.threshold if math.isfinite(calibration.threshold) else None,
                kept=kept,
                accuracy_when_kept=accuracy,
                out_of_scope_recall=mean_or_none(np.concatenate(outside)),
                min_probability=calibration.min_probability or None,
            )


def _for_skew(
    calibration: Calibration, texts: HeldOutScores, points: Points, policy: RejectionPolicy
) -> Calibration:
    """So that a rare label is answered for the best macro F1, and kept as often as the others."""
    rows, sizes = texts.has_label & ~texts.out_of_scope, points.sizes.copy()
    sizes[np.arange(len(sizes)) == points.none] = 0
    if not rows.any() or not is_skewed(sizes):
        return calibration
    decided, targets = calibration.decisions(texts.scores.take(rows)), texts.targets[rows]
    bonus = None
    if policy.threshold is None:  # one that was set by hand is meant for all labels
        bonus = Bonus.fit(decided.familiarity, targets, policy.keep)
    rule = calibration.rule
    if policy.precision is None:  # or accuracy is what the user has asked for
        rule = replace(rule, weights=skew_weights(decided.probabilities, targets, sizes))
    return replace(calibration, rule=rule, bonus=bonus)


def _for_recall(
    calibration: Calibration,
    texts: HeldOutScores,
    label: int,
    recall: float,
    policy: RejectionPolicy,
) -> Calibration:
    """If the label falls short, first none of its answers is rejected, and then it weighs more."""
    if not (rows := texts.has_label & (texts.targets[:, label] >= 0.5)).any():
        return calibration
    decided, rule = calibration.decisions(texts.scores.take(rows)), calibration.rule
    cuts, name = calibration.label_thresholds, None
    if cuts:
        name = [*cuts][label]
        needed = cuts[name] / (decided.probabilities[:, label] + TINY)
    else:
        weighted = decided.probabilities * rule.weights
        needed = np.delete(weighted, label, axis=1).max(axis=1, initial=0) / (
            weighted[:, label] + TINY
        )
    is_familiar = decided.familiarity >= calibration.threshold
    factor = factor_for_recall(np.where(is_familiar, needed, np.inf), recall)
    if factor > 1 or policy.precision or policy.min_probability:
        rule = replace(rule, always_kept=rule.always_kept | (np.arange(len(rule.weights)) == label))
        factor = factor_for_recall(needed, recall)
    factor = float(np.clip(factor, 1, MAX_WEIGHT))
    if name is not None:
        return replace(calibration, rule=rule, label_thresholds=cuts | {name: cuts[name] / factor})
    weights = rule.weights.copy()
    weights[label] *= factor
    return replace(calibration, rule=replace(rule, weights=weights))


def _recall_cost(
    calibration: Calibration, texts: HeldOutScores, points: Points, label: str, target: float
) -> RecallCost:
    column, decided = points.labels.index(label), calibration.decisions(texts.scores)
    said = decided.best == column
    if points.multi_label:
        said = decided.probabilities[:, column] >= calibration.label_thresholds[label]
    said, true = (
        (said & decided.kept)[texts.has_label],
        texts.targets[texts.has_label, column] >= 0.5,
    )
    shares = (mean_or_none(said[true]), mean_or_none(true[said]), mean_or_none(said))
    return RecallCost(label, target, int(true.sum()), *shares)


def _balanced_threshold(in_scope_familiarity: Floats, out_of_scope: Floats) -> float:
    in_scope_familiarity, out_of_scope = np.sort(in_scope_familiarity), np.sort(out_of_scope)
    below: Ints = out_of_scope.searchsorted(in_scope_familiarity)
    best = int(
        np.argmax(
            below / len(out_of_scope)
            - in_scope_familiarity.searchsorted(in_scope_familiarity) / len(in_scope_familiarity)
        )
    )
    # Halfway down to the next out-of-scope text, so that a clean gap is split evenly.
    return (
        float(in_scope_familiarity[best] + out_of_scope[below[best] - 1]) / 2
        if below[best]
        else float(in_scope_familiarity[best])
    )
