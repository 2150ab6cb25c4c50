"""One method's answers to the test rows, and the figures that they come to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Mask, Sparse
from ilk.pipelines.evaluate import auroc

DRAWS, DRAWS_AT_ONCE = 1_000, 100
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Predictions:
    labels: tuple[str, ...]
    rows: Ints
    """The places of the test rows among the examples."""
    truth: Mask
    """(rows, labels), like `probabilities` and `chosen`."""
    probabilities: Floats
    predicted: Mask
    right: Floats
    """From 0 to 1. With several labels a text, it is right if its best label is a true one."""
    kept: Mask | None = None
    """None for a method that cannot reject."""

    @classmethod
    def of(
        cls,
        labels: tuple[str, ...],
        rows: Ints,
        truth: Mask,
        probabilities: Floats,
        chosen: Mask | None = None,
        kept: Mask | None = None,
    ) -> "Predictions":
        """Without `chosen`, each row's answer is its likeliest label."""
        best = probabilities.argmax(axis=1)[:, None] == np.arange(len(labels))
        chosen = best if chosen is None else chosen
        right = np.where(truth.any(axis=1), (best & truth).any(axis=1), ~chosen.any(axis=1))
        return cls(labels, rows, truth, probabilities, chosen, right.astype(np.float32), kept)

    def _columns(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @classmethod
    def join(cls, parts: "Sequence[Predictions]") -> "Predictions":
        joined: dict[str, Any] = {
            n: np.concatenate([getattr(p, n) for p in parts]) for n in parts[0]._columns()
        }
        return replace(parts[0], **joined)

    def take(self, rows: Ints | Mask) -> "Predictions":
        return replace(self, **{name: value[rows] for name, value in self._columns().items()})

    def tallies(self) -> Sparse:
        """What `figures` needs the sum of, per row."""
        columns = (self.truth & self.predicted, self.truth, self.predicted)
        rest = np.column_stack([self.right, np.ones_like(self.right)])
        return sp.hstack([sp.csr_array(part, dtype=np.float64) for part in (*columns, rest)], "csr")

    def metrics(self) -> dict[str, float]:
        totals = self.tallies().sum(axis=0)[None]
        return {name: float(values[0]) for name, values in _figures(totals).items()}

    def recalls(self) -> dict[str, float]:
        hits, sizes = (self.truth & self.predicted).sum(axis=0), self.truth.sum(axis=0)
        return {self.labels[at]: float(hits[at] / sizes[at]) for at in np.flatnonzero(sizes)}

    def confidence(self) -> tuple[Floats, Mask]:
        """Each row's highest probability, and whether that label is a true one."""
        best = np.arange(len(self.rows)), self.probabilities.argmax(axis=1)
        return self.probabilities[best], self.truth[best]

    def roc_auc(self) -> float | None:
        """The mean over labels, each against the rest."""
        each = [
            auroc(probabilities[true], probabilities[~true])
            for probabilities, true in zip(self.probabilities.T, self.truth.T, strict=True)
            if true.any() and not true.all()
        ]
        return float(np.mean(each)) if each else None


def _figures(totals: Floats) -> dict[str, Floats]:
    """Per row of summed `tallies`. A macro mean is over the labels that are true or chosen."""
    hits, true, said = np.split(totals[:, :-2], 3, axis=1)
    used = np.maximum(np.count_nonzero(true + said, axis=1), 1)
    recalls = (hits / np.maximum(true, 1)).sum(axis=1)
    return {
        "accuracy": totals[:, -2] / totals[:, -1],
        "macro_precision": (hits / np.maximum(said, 1)).sum(axis=1) / used,
        "macro_recall": recalls / used,
        "macro_f1": (2 * hits / np.maximum(true + said, 1)).sum(axis=1) / used,
        "balanced_accuracy": recalls / np.maximum(np.count_nonzero(true, axis=1), 1),
    }


def bootstrap(all_predictions: Sequence[Predictions], keys: Ints) -> list[Mapping[str, Floats]]:
    """Each predictions's figures in the same `DRAWS` resamplings of the same rows.

    Rows that share a key are drawn together: one artist's thousand works are not a thousand
    independent pieces of evidence.
    """
    distinct, unit_of = np.unique(keys, return_inverse=True)
    count, rng = len(distinct), np.random.default_rng(0)
    gather = sp.csr_array((np.ones(len(keys)), (unit_of, np.arange(len(keys)))))
    tallies = sp.hstack(
        [gather @ predictions.tallies() for predictions in all_predictions]
    ).T.tocsr()
    totals = []
    for _ in range(DRAWS // DRAWS_AT_ONCE):
        drawn = [
            np.bincount(rng.integers(count, size=count), None, count) for _ in range(DRAWS_AT_ONCE)
        ]
        totals.append((tallies @ np.column_stack(drawn)).T)
    return [_figures(part) for part in np.split(np.vstack(totals), len(all_predictions), axis=1)]


def interval(draws: Floats) -> tuple[float, float]:
    low, high = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return low, high
