"""From probabilities to a label: weights for rare labels, "none of these", and a precision."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from ilk.arrays import TINY, Floats, Ints, Mask
from ilk.classifiers.metrics import LabelTotals

BALANCED_ENTROPY = 0.85  # labels are skewed if their perplexity is under this share of their number
WEIGHT_POWERS = (0.25, 0.4, 0.55, 0.7)  # of a label's rarity
ACCURACY_PRICE = 0.5  # of macro F1: the decision serves both
# "None" wins with a little less probability than a label. Much more would swallow in-scope texts.
NONE_WEIGHT = 1.25
CONFIDENCE, STANDARD_ERRORS = 0.9, 1.2816
MIN_ANSWERED = 0.05  # a cut that fewer of the texts pass would rest on a lucky few
SCARCE_TEXTS = 10
RARE_SHARE, MIN_BONUS_TEXTS = 0.25, 15  # of the usual label's size; held-out texts


@dataclass(frozen=True)
class LabelRule:
    """The answer is the label with the largest probability times weight. Arrays are by label."""

    weights: Floats
    always_kept: Mask
    """An answer of such a label is never rejected."""
    none: int
    """The column of the examples of "none of these", or -1."""

    @classmethod
    def plain(cls, labels: int, none: int) -> "LabelRule":
        return cls(np.ones(labels, np.float32), np.zeros(labels, bool), none)

    @functools.cached_property
    def is_plain(self) -> bool:
        return self.none < 0 and not self.always_kept.any() and bool((self.weights == 1).all())

    def decide(self, probabilities: Floats, multi_label: bool = False) -> tuple[Floats, Ints, Mask]:
        """The probabilities given that a label applies, each text's label, and where none does."""
        if self.none < 0:
            best = (probabilities if self.is_plain else probabilities * self.weights).argmax(axis=1)
            return probabilities, best, np.zeros(len(best), bool)
        of_none, given = probabilities[:, self.none], probabilities + np.float32(TINY)
        given[:, self.none] = 0
        best = (given * self.weights).argmax(axis=1)
        is_none = NONE_WEIGHT * of_none > given[np.arange(len(best)), best]
        if not multi_label:  # or each label's probability stands by itself
            given /= np.maximum(1 - of_none, given.sum(axis=1) + TINY)[:, None]
        return given, best, is_none


@dataclass(frozen=True)
class Bonus:
    """Familiarity for the texts that may have a rare label, which would be rejected too often."""

    amounts: Floats
    shares: Floats
    """A text may have a label if that is more probable than the label's share of the examples."""

    @classmethod
    def fit(cls, familiarity: Floats, targets: Floats, keep: float) -> "Bonus | None":
        threshold, counts = np.quantile(familiarity, 1 - keep), targets.sum(axis=0)
        excess = (familiarity < threshold) @ targets - (1 - keep) * counts
        is_rare = counts < RARE_SHARE * np.average(counts, weights=counts)
        is_short = excess > 2 * np.sqrt(keep * (1 - keep) * counts)
        amounts = np.zeros(len(counts), np.float32)
        for label in np.flatnonzero(is_rare & is_short & (counts >= MIN_BONUS_TEXTS)):
            amounts[label] = threshold - np.quantile(familiarity[targets[:, label] > 0], 1 - keep)
        return cls(amounts, counts / counts.sum()) if amounts.any() else None

    def of(self, probabilities: Floats) -> Floats:
        amounts: Floats = (self.amounts * (probabilities > self.shares)).max(axis=1)
        return amounts


def is_skewed(sizes: Floats) -> bool:
    shares = sizes[sizes > 0] / sizes.sum()
    return bool(np.exp(-shares @ np.log(shares)) < BALANCED_ENTROPY * len(shares))


def macro_f1(best: Ints, targets: Floats) -> float:
    said = np.bincount(best, minlength=targets.shape[1]).astype(float)
    hits = np.bincount(best, targets[np.arange(len(best)), best], targets.shape[1])
    return float(
        LabelTotals(hits.astype(float), targets.sum(axis=0), said).macro_averages()["macro_f1"]
    )


def skew_weights(probabilities: Floats, targets: Floats, sizes: Floats) -> Floats:
    """Weights that favor the rare labels, as far as that raises macro F1 on held-out texts."""
    if not len(targets) or not is_skewed(sizes):
        return np.ones(len(sizes), np.float32)

    def worth(weights: Floats) -> float:
        best = (probabilities * weights).argmax(axis=1)
        accuracy = float(targets[np.arange(len(best)), best].mean())
        return macro_f1(best, targets) + ACCURACY_PRICE * accuracy

    rarity = (sizes.max() / np.maximum(sizes, SCARCE_TEXTS).clip(max=sizes.max())).astype("f4")
    plain, *weighted = (rarity**power for power in (0, *WEIGHT_POWERS))
    best = max(weighted, key=worth)
    # About what one more right answer in a rare label is worth.
    by_chance = 1 / len(sizes) / max(float(np.median(targets.sum(axis=0))), 1)
    weights: Floats = best if worth(best) > worth(plain) + by_chance else plain
    return weights


def factor_for_recall(needed: Floats, recall: float) -> float:
    """The factor that catches this share of new texts, from those that held-out ones `needed`."""
    rank = min(math.ceil(recall * (len(needed) + 1)), len(needed))
    return float(np.sort(needed)[rank - 1]) * 1.001


def lower_bound(right: Floats, count: Ints) -> Floats:
    """Wilson's, of a share of right answers, at the `CONFIDENCE`."""
    z, share = STANDARD_ERRORS, right / count
    spread = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2))
    bound: Floats = (share + z**2 / (2 * count) - spread) / (1 + z**2 / count)
    return bound


def precision_cut(probability: Floats, right: Floats, precision: float) -> tuple[float, float]:
    """The least probability of an answer, and the precision that the texts certify above it.

    It answers as much as it can certify. If that is nothing, as much as is likely to be precise
    enough; and if that is nothing too, what it can certify the most of.
    """
    if not len(probability):
        return precision, 0.0
    order = np.argsort(-probability, kind="stable")
    probability, counts = probability[order], 1 + np.arange(len(order))
    hits = np.minimum(np.cumsum(right[order], dtype=float), counts)
    can_cut = np.append(probability[:-1] > probability[1:], True)
    can_cut &= counts >= MIN_ANSWERED * len(order)
    bounds = lower_bound(hits, counts)
    for reached in (bounds >= precision, hits / (counts + 1) >= precision):
        if len(places := np.flatnonzero(reached & can_cut)):
            return float(probability[places[-1]]), float(bounds[places[-1]])
    place = int(np.argmax(bounds * can_cut))
    return float(probability[place]), float(bounds[place])


def probability_ceilings(sizes: Floats, scarcity: Floats) -> Floats | None:
    """Per label, the most that its few examples can support, or None if no label is so scarce."""
    ceilings = np.where(sizes < SCARCE_TEXTS, 1 - scarcity / 2, 1).astype(np.float32)
    return ceilings if (ceilings < 1).any() else None


def capped(probabilities: Floats, ceilings: Floats) -> Floats:
    """What a label loses to its ceiling is spread evenly over all."""
    within = np.minimum(probabilities, ceilings)
    lost = (probabilities - within).sum(axis=1, keepdims=True)
    spread: Floats = within + lost / len(ceilings)
    return spread
