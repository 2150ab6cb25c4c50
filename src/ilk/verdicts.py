"""What people decided about answers, checked as a caller passes it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ilk.errors import InputError, plural, quote, warn
from ilk.frames import with_empty_texts
from ilk.records import NONE, Outcome, Prediction
from ilk.validation import as_column, as_labels, as_texts, one_each

Labels = tuple[str, ...] | None
"""None is "none of these". In a multi-label collection, no label may apply to an in-scope text."""


@dataclass(frozen=True)
class Verdict:
    """The right `labels` of a text, beside ilk's `answer`, whose likeliest label is first."""

    text: str
    labels: Labels
    answer: Labels
    checked: bool | None
    """Whether it was picked at random. If None, it was if the text is due for a check."""

    @property
    def is_mistake(self) -> bool:
        """A rejection of a text that has a label is one too."""
        return self.labels != (self.answer and tuple(sorted(self.answer)))

    @property
    def outcome(self) -> Outcome:
        if self.answer is None:
            return "rejected"
        is_right = self.answer[0] in (self.labels or ()) if self.answer else self.labels == ()
        return "right" if is_right else "wrong"


def with_answers(
    texts: Any, answers: Any, classify: Callable[[list[str]], Iterable[Prediction]]
) -> tuple[list[str], Any]:
    """The texts, and ilk's own answers: those given, else the predictions', else `classify`'s."""
    rows = list(with_empty_texts(one_each(texts, "texts")))
    plain = as_texts([row.text if isinstance(row, Prediction) else row for row in rows])
    if answers is not None:
        return plain, answers
    given = rows if all(isinstance(row, Prediction) for row in rows) else classify(plain)
    return plain, [None if each.from_fallback else each.label for each in given]


def as_verdicts(rows: list[str], labels: Any, answers: Any, checked: Any) -> list[Verdict | None]:
    """One per text; None for an empty one, or one with a blank in place of a decision."""
    if isinstance(checked, bool | np.bool_):
        checked = [checked] * len(rows)
    named = {"labels": one_each(labels, "labels"), "answers": answers, "checked": checked}
    columns = [as_column(values, name, len(rows)) for name, values in named.items()]
    return [_verdict(place, *row) for place, row in enumerate(zip(rows, *columns, strict=True))]


def decided(rows: Sequence[Verdict | None]) -> dict[int, Verdict]:
    """The verdicts by their row. It warns of the rows that have none."""
    if blank := rows.count(None):
        warn(f"left out {plural(blank, 'row')} with no text or no decision")
    return {place: each for place, each in enumerate(rows) if each}


def _verdict(place: int, text: str, label: Any, answer: Any, checked: Any) -> Verdict | None:
    if not isinstance(checked, bool | np.bool_ | None):
        raise InputError(f"checked[{place}] is {quote(checked)}; give True, False or None")
    labels = None if label is None else as_labels(label, f"labels[{place}]")
    labels = None if labels == (NONE,) else labels
    if not text.strip() or (labels == () and not isinstance(label, list | tuple)):
        return None
    is_list, where = isinstance(answer, list | tuple), f"answers[{place}]"
    said = tuple(
        name for each in (answer if is_list else [answer]) for name in as_labels(each, where)
    )
    return Verdict(
        text, labels, said if said or is_list else None, None if checked is None else bool(checked)
    )
