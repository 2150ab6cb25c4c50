"""How well a collection answers labelled texts that it has not seen."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from ilk.arrays import Floats, Mask
from ilk.classifiers.base import UNLABELLED
from ilk.classifiers.calibration import KEPT
from ilk.classifiers.methods import Method
from ilk.classifiers.metrics import LabelTotals, auroc, calibration_error, mean_or_none
from ilk.errors import InputError, parameter, plural, quote, warn
from ilk.model.label_counts import label_matrix
from ilk.model.predict import Answers
from ilk.records import NONE, Example, Progress
from ilk.runtime.query import Query

MAX_CONFUSIONS = 10


@dataclass(frozen=True)
class LabelMetrics:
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
class Requirement:
    """A condition that was required of a figure. One with no `value` to judge is not met."""

    condition: str
    value: float | None
    met: bool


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
    accuracy_with_none: float
    """Of all texts: the in-scope ones that are kept and right, and the others that are rejected."""
    fast_lane_share: float
    also_stored: int
    """Test texts that are examples too, and so flatter every figure."""
    revision: int
    labels: Sequence[LabelMetrics]
    confusions: Sequence[Confusion]
    requirements: Sequence[Requirement]

    @property
    def passed(self) -> bool:
        return all(each.met for each in self.requirements)


@dataclass(frozen=True)
class EvaluationSet:
    """The test rows that can be scored."""

    examples: Sequence[Example]
    texts: Sequence[str]
    """Those of the examples, then the out-of-scope ones."""
    vectors: Floats | None

    @classmethod
    def of(
        cls, query: Query, examples: list[Example], out_of_scope: list[str], vectors: Floats | None
    ) -> Self:
        points = query.snapshot.points
        texts = [example.text for example in examples] + out_of_scope
        is_outside = [NONE in example.labels for example in examples] + [True] * len(out_of_scope)
        if points.is_unlabelled:
            examples = [replace(example, labels=(UNLABELLED,)) for example in examples]
        inside = [row for row in scorable_rows(examples, points.multi_label) if not is_outside[row]]
        if not inside:
            raise InputError("every test row is out of scope; give some that have a label")
        rows = inside + [row for row, text in enumerate(texts) if is_outside[row] and text.strip()]
        vectors = None if vectors is None else vectors[rows]
        return cls([examples[row] for row in inside], [texts[row] for row in rows], vectors)

    def answers(self, query: Query, method: Method, progress: Progress) -> Iterator[Answers]:
        done = 0
        progress("Classifying", done, len(self.texts))
        for batch in query.answers(self.texts, method, self.vectors):
            yield batch
            done += len(batch.reasons)
            progress("Classifying", done, len(self.texts))


def scorable_rows(examples: Sequence[Example], multi_label: bool) -> list[int]:
    rows = [row for row, e in enumerate(examples) if e.text.strip() and (e.labels or multi_label)]
    if not any(examples[row].labels for row in rows):
        raise InputError(
            f"no test row has both a text and a label; check the columns ({parameter('labels')})"
        )
    if left_out := len(examples) - len(rows):
        warn(f"left out {plural(left_out, 'test row')} with no text or no label")
    return rows


def score_answers(query: Query, test: EvaluationSet, answers: Iterable[Answers]) -> Evaluation:
    """`answers` may be a stream: no batch's matrix of probabilities is kept."""
    labels = query.snapshot.points.labels
    best: list[str | None] = []
    predicted: list[list[str]] = []
    columns = []
    for batch in answers:
        blank = np.isnan(batch.familiarity)
        top = np.where(blank, -1, batch.best).tolist()
        best += [labels[column] if column >= 0 else None for column in top]
        if batch.applies.shape[1]:
            predicted += [list(compress(labels, row)) for row in batch.applies]
        else:
            predicted += [[labels[column]] if column >= 0 else [] for column in top]
        familiarity = np.where(blank, -np.inf, batch.familiarity)
        probability = batch.probability
        columns.append((probability, familiarity, batch.reasons == KEPT, batch.on_lane))
    probability, familiarity, kept, on_lane = map(np.concatenate, zip(*columns, strict=True))

    truths = [example.labels for example in test.examples]
    count = len(truths)
    inside, outside = slice(count), slice(count, None)
    if also_stored := query.stored(test.texts[inside]):
        warn(f"{also_stored:,} of the {count:,} test texts are also in the collection")
    if unknown := sorted(set().union(*truths) - set(query.snapshot.live.points.labels)):
        warn(f"no example has {plural(len(unknown), 'test label')}, such as {quote(unknown[0])}")
    best_is_true = np.array([best[row] in truths[row] for row in range(count)])
    # Where no label applies, the correct answer is the empty set, whichever label is the best.
    correct = best_is_true | [not truths[row] and not predicted[row] for row in range(count)]
    totals, by_label = _label_metrics(truths, predicted[inside], kept[inside])
    has_outside = len(test.texts) > count
    return Evaluation(
        texts=count,
        accuracy=float(correct.mean()),
        **{name: float(value) for name, value in totals.macro_averages().items()},
        micro_f1=float(totals.micro_f1),
        kept=float(kept[inside].mean()),
        accuracy_when_kept=mean_or_none(correct[kept[inside]]),
        calibration_error=calibration_error(probability[inside], best_is_true),
        out_of_scope_recall=mean_or_none(~kept[outside]),
        auroc=auroc(familiarity[inside], familiarity[outside]) if has_outside else None,
        accuracy_with_none=float(np.mean([*(correct & kept[inside]), *~kept[outside]])),
        fast_lane_share=float(on_lane[inside].mean()),
        also_stored=also_stored,
        revision=query.snapshot.entry.revision,
        labels=by_label,
        confusions=_confusions(truths, best[inside]),
        requirements=(),
    )


def _label_metrics(
    truths: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]], kept: Mask
) -> tuple[LabelTotals, list[LabelMetrics]]:
    """For every label that is true or predicted somewhere."""
    labels, rows = sorted(set().union(*truths, *predicted)), np.arange(len(truths))
    true = label_matrix(truths, labels, rows, len(rows)).astype(float)
    said = label_matrix(predicted, labels, rows, len(rows)).astype(float)
    totals = LabelTotals((true * said).sum(axis=0), true.sum(axis=0), said.sum(axis=0))
    table = np.column_stack(
        [totals.precision, totals.recall, totals.f1, totals.support, kept @ true]
    )
    return totals, [
        LabelMetrics(label, precision, recall, f1, int(size), n_kept / size if size else None)
        for label, (precision, recall, f1, size, n_kept) in zip(labels, table.tolist(), strict=True)
    ]


def _confusions(truths: Sequence[Sequence[str]], best: Sequence[str | None]) -> list[Confusion]:
    counts = Counter(
        (label, said)
        for truth, said in zip(truths, best, strict=True)
        for label in truth
        if said and said not in truth
    )
    commonest = sorted(counts, key=lambda pair: (-counts[pair], pair))[:MAX_CONFUSIONS]
    return [Confusion(*pair, counts[pair]) for pair in commonest]
