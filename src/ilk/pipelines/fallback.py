"""Handing rejected texts to the caller's function, for a local or a remote collection."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ilk.errors import IlkError, InputError, parameter, plural, quote, warn
from ilk.pipelines.describe import Summary
from ilk.pipelines.feedback import Feedback
from ilk.records import NONE, Prediction
from ilk.runtime.filters import Filter, Where
from ilk.validation import as_labels, as_vectors
from ilk.verdicts import Labels

FallbackFunction = Callable[[str], Any]
"""From a text to its label or list of labels, or to None for "none of these"."""


class Learner(Protocol):
    def summary(self) -> Summary: ...

    def feedback(
        self, texts: Any, labels: Any, *, answers: Any, checked: Any, where: Any, vectors: Any
    ) -> Feedback: ...


@dataclass(frozen=True)
class Fallback:
    """The options of `classify` that concern a fallback."""

    function: FallbackFunction | None
    learn: bool
    check: bool

    def __post_init__(self) -> None:
        if self.function is None and (self.learn or self.check):
            raise InputError(f"there is no fallback to learn from; give {parameter('fallback')}")
        if self.function is not None and not callable(self.function):
            raise InputError(f"fallback is {quote(self.function)}; pass a function of one text")
        if self.check and not self.learn:
            raise InputError(f"checks are stored as feedback; add {parameter('learn', True)}")

    def complete(
        self,
        predictions: Sequence[Prediction],
        collection: Learner,
        where: Where | None,
        allowed: Iterable[Any] | None,
        vectors: Any,
    ) -> None:
        """Put the function's answers in place of the rejections. No failure is raised."""
        if self.function is None:
            return
        rows = {each.text: row for row, each in enumerate(predictions) if self._asks_about(each)}
        decided = _ask(self.function, rows, collection, Filter.of(None, allowed).labels)
        if self.learn and decided.labels:
            asked = [rows[text] for text in decided.labels]
            given = None if vectors is None else as_vectors(vectors, len(predictions))[asked]
            self._teach(collection, [predictions[row] for row in asked], decided, where, given)
        for each in predictions:
            each.from_fallback = each.rejected and each.text in decided.labels
            if each.from_fallback and (labels := decided.labels[each.text]) is not None:
                each.label, each.reason = list(labels) if decided.multi_label else labels[0], None

    def _asks_about(self, prediction: Prediction) -> bool:
        wanted = prediction.rejected or (self.check and prediction.due_for_check)
        return wanted and prediction.reason != "empty"

    def _teach(
        self,
        collection: Learner,
        predictions: Sequence[Prediction],
        decided: "_Decided",
        where: Where | None,
        vectors: Any,
    ) -> None:
        try:
            done = collection.feedback(
                list(decided.labels),
                list(decided.labels.values()),
                answers=[each.label for each in predictions],
                checked=[self.check and each.due_for_check for each in predictions],
                where=where,
                vectors=vectors,
            )
        except IlkError as error:
            warn(f"the fallback's answers are returned, but learning them failed: {error}")
            return
        if done.new_labels:
            warn(f"the fallback has created the labels {', '.join(map(str, done.new_labels))}")


@dataclass(frozen=True)
class _Decided:
    labels: dict[str, Labels]
    """By text, for those on which the function did not fail."""
    multi_label: bool = False


def _ask(
    function: FallbackFunction,
    texts: Iterable[str],
    collection: Learner,
    allowed: frozenset[str] | None,
) -> _Decided:
    if not (texts := list(texts)):
        return _Decided({})
    summary = collection.summary()
    if allowed is None and summary.labels_closed:
        allowed = frozenset(summary.labels)
    decided, failures = dict[str, Labels](), []
    for text in texts:
        try:
            decided[text] = _as_decision(function(text), summary.multi_label, allowed)
        except Exception as error:  # whatever the caller's code raises
            failures.append(f"{type(error).__name__}: {quote(str(error), 200)}")
    if failures:
        warn(
            f"the fallback failed on {len(failures):,} of {plural(len(texts), 'text')}, which keep "
            f"ilk's own answer; the first failure was {failures[0]}"
        )
    return _Decided(decided, summary.multi_label)


def _as_decision(answer: Any, multi_label: bool, allowed: frozenset[str] | None) -> Labels:
    if answer is None:
        return None
    if (labels := as_labels(answer, "its label")) == (NONE,):
        return None
    if len(labels) != 1 and not (multi_label and (labels or answer == [])):
        raise InputError(f"it gave {quote(answer)}; return one label, or None")
    if allowed is not None and not allowed.issuperset(labels):
        raise InputError(f"it gave {quote(answer)}, which is not among the labels to choose from")
    return labels
