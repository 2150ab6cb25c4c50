"""Classification metrics. Every figure that `evaluate` and `compare` report is computed here."""

from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints, Mask

CALIBRATION_BINS = 15


@dataclass(frozen=True)
class LabelTotals:
    """Counts of shape (..., labels); leading axes hold bootstrap resamples, say. 0 / 0 is 0."""

    true_positives: Floats
    support: Floats
    predicted: Floats

    @property
    def precision(self) -> Floats:
        return self.true_positives / np.maximum(self.predicted, 1)

    @property
    def recall(self) -> Floats:
        return self.true_positives / np.maximum(self.support, 1)

    @property
    def f1(self) -> Floats:
        return 2 * self.true_positives / np.maximum(self.support + self.predicted, 1)

    @property
    def micro_f1(self) -> Floats:
        pooled = (each.sum(axis=-1) for each in (self.true_positives, self.support, self.predicted))
        return LabelTotals(*pooled).f1

    @property
    def balanced_accuracy(self) -> Floats:
        return _mean_over(self.recall, self.support)

    def macro_averages(self) -> dict[str, Floats]:
        """Over the labels that are true or predicted at least once, as in scikit-learn."""
        occurrences = self.support + self.predicted
        return {
            "macro_precision": _mean_over(self.precision, occurrences),
            "macro_recall": _mean_over(self.recall, occurrences),
            "macro_f1": _mean_over(self.f1, occurrences),
        }


def _mean_over(values: Floats, counts: Floats) -> Floats:
    mean: Floats = values.sum(axis=-1) / np.maximum(np.count_nonzero(counts, axis=-1), 1)
    return mean


def mean_or_none(values: Floats | Mask) -> float | None:
    return float(values.mean()) if len(values) else None


def probability_bins(probability: Floats, n_bins: int) -> Ints:
    return np.minimum(probability * n_bins, n_bins - 1).astype(int)


def calibration_error(probability: Floats, correct: Mask) -> float:
    """The expected gap between stated probability and accuracy, over bins of equal width."""
    bins = probability_bins(probability, CALIBRATION_BINS)
    return float(np.abs(np.bincount(bins, probability - correct)).sum() / len(correct))


def auroc(positives: Floats, negatives: Floats) -> float:
    """The chance that a positive scores higher than a negative; a tie counts half."""
    negatives = np.sort(negatives)
    below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(below.mean() / (2 * len(negatives)))
