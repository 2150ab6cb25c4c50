"""How well a collection answers labelled texts that it has not seen."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from ilk.arrays import Floats, Ints, Mask, Sparse
from ilk.classifiers.methods import Method
from ilk.errors import InputError, plural, quote, warn
from ilk.model.label_counts import label_matrix
from ilk.model.predict import KEPT, Answers
from ilk.records import Example, Progress
from ilk.runtime.query import Query

CALIBRATION_BINS = 15
CONFUSIONS = 10


@dataclass(frozen=True)
class LabelFigures:
    label: str
    precision: float
    recall: float
    f1: float
    support: int
    kept: float | None


@dataclass(frozen=True)
class Confusion:
    label: str
    predicted: str
    count: int


@dataclass(frozen=True)
class Evaluation:
    """Fractions from 0 to 1. Accuracy, precision, recall and F1 ignore rejection.

    In a multi-label collection, accuracy is how often `best` is among the true labels, and
    precision, recall and F1 judge the predicted sets.
    """

    texts: int
    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    micro_f1: float
    kept: float
    accuracy_when_kept: float | None
    calibration_error: float
    out_of_scope_recall: float | None
    auroc: float | None
    fast_lane_share: float
    also_stored: int
    """Test texts that are examples too, and so flatter every figure."""
    revision: int
    labels: Sequence[LabelFigures]
    confusions: Sequence[Confusion]


@dataclass(frozen=True)
class _Outcomes:
    best: Ints
    """-1 where there is none."""
    probability: Floats
    familiarity: Floats
    kept: Mask
    on_lane: Mask
    chosen: list[list[str]]


def _outcomes(
    parts: Iterable[Answers], labels: Sequence[str], total: int, progress: Progress
) -> _Outcomes:
    columns, chosen = [], list[list[str]]()
    progress("Classifying", 0, total)
    for part in parts:
        blank = np.isnan(part.familiarity)
        best = np.where(blank, -1, part.probabilities.argmax(axis=1) if labels else -1)
        if part.applies.shape[1]:
            chosen += [list(compress(labels, row)) for row in part.applies]
        else:
            chosen += [[labels[column]] if column >= 0 else [] for column in best.tolist()]
        familiarity = np.where(blank, -np.inf, part.familiarity)
        probability = part.probabilities.max(axis=1, initial=0)
        columns.append((best, probability, familiarity, part.reasons == KEPT, part.on_lane))
        progress("Classifying", len(chosen), total)
    best, probability, familiarity, kept, on_lane = map(np.concatenate, zip(*columns, strict=True))
    return _Outcomes(best, probability, familiarity, kept, on_lane, chosen)


def evaluate(
    query: Query,
    examples: Sequence[Example],
    out_of_scope: Sequence[str],
    method: Method,
    vectors: Floats | None,
    progress: Progress,
) -> Evaluation:
    """`vectors`, if any, are the examples' and then the out-of-scope texts'."""
    points = query.snapshot.points
    texts = [example.text for example in examples] + list(out_of_scope)
    truths = [points.labels if points.is_unlabelled else example.labels for example in examples]
    rows = judged_rows(examples, truths, points.multi_label)
    truths = [truths[row] for row in rows]
    outside = [row for row in range(len(examples), len(texts)) if texts[row].strip()]
    texts = [texts[row] for row in rows + outside]
    vectors = None if vectors is None else vectors[rows + outside]
    got = _outcomes(query.answers(texts, method, vectors), points.labels, len(texts), progress)

    count = len(rows)
    if also_stored := query.stored(texts[:count]):
        warn(f"{also_stored:,} of the {count:,} test texts are also in the collection")
    if unknown := sorted(set().union(*truths) - set(query.snapshot.live.points.labels)):
        warn(f"no example has {plural(len(unknown), 'test label')}, such as {quote(unknown[0])}")
    bests = [points.labels[column] if column >= 0 else None for column in got.best[:count].tolist()]
    right = np.array([best in truth for best, truth in zip(bests, truths, strict=True)])
    # Where no label applies, the right answer is the empty set, whichever label is the best.
    bare = np.array([not truth for truth in truths])
    right[bare] = [not got.chosen[row] for row in np.flatnonzero(bare)]
    kept, inside = got.kept[:count], np.arange(len(texts)) < count
    figures, micro_f1 = _label_figures(truths, got.chosen[:count], kept)
    confusions = Counter(
        (label, best)
        for best, truth in zip(bests, truths, strict=True)
        for label in truth
        if best and best not in truth
    )
    commonest = sorted(confusions.items(), key=lambda item: (-item[1], item[0]))[:CONFUSIONS]
    return Evaluation(
        texts=count,
        accuracy=float(right.mean()),
        macro_precision=float(np.mean([each.precision for each in figures] or [1])),
        macro_recall=float(np.mean([each.recall for each in figures] or [1])),
        macro_f1=float(np.mean([each.f1 for each in figures] or [1])),
        micro_f1=micro_f1,
        kept=float(kept.mean()),
        accuracy_when_kept=float(right[kept].mean()) if kept.any() else None,
        calibration_error=calibration_error(got.probability[:count], right & ~bare),
        out_of_scope_recall=float((~got.kept[count:]).mean()) if outside else None,
        auroc=auroc(got.familiarity[inside], got.familiarity[~inside]) if outside else None,
        fast_lane_share=float(got.on_lane[:count].mean()),
        also_stored=also_stored,
        revision=query.snapshot.entry.revision,
        labels=figures,
        confusions=[Confusion(*pair, times) for pair, times in commonest],
    )


def judged_rows(
    examples: Sequence[Example], truths: Sequence[tuple[str, ...]], multi_label: bool
) -> list[int]:
    rows = [
        row for row, e in enumerate(examples) if e.text.strip() and (truths[row] or multi_label)
    ]
    if not any(truths[row] for row in rows):
        raise InputError("no test row has both a text and a label; check the columns (--label)")
    if left_out := len(examples) - len(rows):
        warn(f"left out {plural(left_out, 'test row')} with no text or no label")
    return rows


def _label_figures(
    truths: Sequence[Sequence[str]], chosen: Sequence[Sequence[str]], kept: Mask
) -> tuple[list[LabelFigures], float]:
    """For every label that is true or predicted somewhere, and the micro F1."""
    labels = sorted(set().union(*truths, *chosen))
    rows = np.arange(len(truths))
    true: Sparse = label_matrix(truths, labels, rows, len(rows))
    said: Sparse = label_matrix(chosen, labels, rows, len(rows))
    columns = ((true * said).sum(axis=0), true.sum(axis=0), said.sum(axis=0), true.T @ kept)
    hits, support, answers, answered = (column.astype(int).tolist() for column in columns)
    figures = [
        LabelFigures(
            label,
            precision=hit / max(answer, 1),
            recall=hit / max(size, 1),
            f1=2 * hit / (size + answer),
            support=size,
            kept=passed / size if size else None,
        )
        for label, hit, size, answer, passed in zip(
            labels, hits, support, answers, answered, strict=True
        )
    ]
    return figures, 2 * sum(hits) / (sum(support) + sum(answers))


def calibration_error(probability: Floats, right: Mask) -> float:
    """The expected gap between stated probability and accuracy, over bins of equal width."""
    bins = np.minimum(probability * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probability - right)).sum() / len(right))


def auroc(inside: Floats, outside: Floats) -> float:
    """The chance that an in-scope text is the more familiar of a pair; a tie counts half."""
    outside = np.sort(outside)
    below = outside.searchsorted(inside, "left") + outside.searchsorted(inside, "right")
    return float(below.mean() / (2 * len(outside)))
