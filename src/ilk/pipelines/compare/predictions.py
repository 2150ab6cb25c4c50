"""One method's predictions for the test rows, their metrics, and bootstrap intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Mask, Sparse
from ilk.classifiers.metrics import LabelTotals, auroc

RESAMPLES, RESAMPLES_AT_ONCE = 1_000, 100
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Predictions:
    labels: tuple[str, ...]
    rows: Ints
    """The positions of the test rows among the experiment's examples."""
    truth: Mask
    """(rows, labels), like `probabilities` and `predicted`."""
    probabilities: Floats
    predicted: Mask
    correct: Floats
    """From 0 to 1. A multi-label row is correct if its most probable label is a true one."""
    kept: Mask | None = None
    """None for a method that cannot reject."""

    @classmethod
    def of(
        cls,
        labels: tuple[str, ...],
        rows: Ints,
        truth: Mask,
        probabilities: Floats,
        predicted: Mask | None = None,
        kept: Mask | None = None,
    ) -> Self:
        """`predicted` defaults to each row's most probable label."""
        best = probabilities.argmax(axis=1)[:, None] == np.arange(len(labels))
        predicted = best if predicted is None else predicted
        best = np.where(predicted.sum(axis=1, keepdims=True) == 1, predicted, best)
        correct = np.where(truth.any(axis=1), (best & truth).any(axis=1), ~predicted.any(axis=1))
        return cls(labels, rows, truth, probabilities, predicted, correct.astype(np.float32), kept)

    def _arrays(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in parts[0]._arrays()
        }
        return replace(parts[0], **joined)

    def take(self, rows: Ints | Mask) -> Self:
        return replace(self, **{name: value[rows] for name, value in self._arrays().items()})

    def counts(self) -> Sparse:
        """Per row: true positives, true labels, predicted labels, `correct`, and a 1."""
        last = np.column_stack([self.correct, np.ones_like(self.correct)])
        blocks = (self.truth & self.predicted, self.truth, self.predicted, last)
        return sp.hstack([sp.csr_array(block, dtype=np.float64) for block in blocks], "csr")

    def metrics(self) -> dict[str, float]:
        return {name: float(value) for name, value in _metrics(self.counts().sum(axis=0)).items()}

    def recalls(self) -> dict[str, float]:
        totals = _label_totals(self.counts().sum(axis=0))
        recalls = totals.recall.tolist()
        return {self.labels[column]: recalls[column] for column in np.flatnonzero(totals.support)}

    def confidence(self) -> tuple[Floats, Mask]:
        """Each row's highest probability, and whether that label is a true one."""
        best = np.arange(len(self.rows)), self.probabilities.argmax(axis=1)
        return self.probabilities[best], self.truth[best]

    def one_vs_rest(self) -> Iterator[tuple[Mask, Floats]]:
        """The truth and the probabilities of each label that some rows have and others lack."""
        for truth, probabilities in zip(self.truth.T, self.probabilities.T, strict=True):
            if truth.any() and not truth.all():
                yield truth, probabilities

    def roc_auc(self) -> float | None:
        each = [auroc(scores[truth], scores[~truth]) for truth, scores in self.one_vs_rest()]
        return float(np.mean(each)) if each else None


def _label_totals(sums: Floats) -> LabelTotals:
    return LabelTotals(*np.split(sums[..., :-2], 3, axis=-1))


def _metrics(sums: Floats) -> dict[str, Floats]:
    """From `Predictions.counts`, summed over the rows of one sample or of each resample."""
    totals = _label_totals(sums)
    return {
        "accuracy": sums[..., -2] / sums[..., -1],
        **totals.macro_averages(),
        "balanced_accuracy": totals.balanced_accuracy,
    }


def bootstrap(methods: Sequence[Predictions], groups: Ints) -> list[Mapping[str, Floats]]:
    """Each method's metrics in the same `RESAMPLES` resamples of the same rows.

    The rows of a group are drawn together: one artist's thousand works are not a thousand
    independent observations.
    """
    distinct, group_of = np.unique(groups, return_inverse=True)
    size, rng = len(distinct), np.random.default_rng(0)
    members = sp.csr_array((np.ones(len(groups)), (group_of, np.arange(len(groups)))))
    counts = sp.hstack([members @ method.counts() for method in methods]).T.tocsr()
    sums = []
    for _ in range(RESAMPLES // RESAMPLES_AT_ONCE):
        draws = (rng.integers(size, size=size) for _ in range(RESAMPLES_AT_ONCE))
        times_drawn = np.column_stack([np.bincount(draw, minlength=size) for draw in draws])
        sums.append((counts @ times_drawn).T)
    return [_metrics(part) for part in np.split(np.vstack(sums), len(methods), axis=1)]


def interval(resampled: Floats) -> tuple[float, float]:
    low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return low, high
