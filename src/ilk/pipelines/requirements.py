"""Conditions on an evaluation's figures, such as `macro_f1>=0.8` and `recall:hate>=0.6`."""

import math
import operator
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields, replace
from typing import Self

from ilk.errors import InputError, NotFoundError, quote
from ilk.pipelines.evaluate import Evaluation, LabelMetrics, Requirement
from ilk.validation import as_name, as_texts

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
# The last comparison counts, since a label may hold such a sign too.
_FORM = re.compile(r"\s*(\w+)\s*(?::(.+))?(>=|<=|>|<)([^<>=]+)", re.DOTALL)


def _figures(record: type[Evaluation | LabelMetrics]) -> dict[str, bool]:
    """Each number of the record, and whether it is a fraction."""
    numbers = (int, float, float | None)
    return {each.name: each.type is not int for each in fields(record) if each.type in numbers}


@dataclass(frozen=True)
class Condition:
    written: str
    figure: str
    label: str | None
    comparison: str
    bound: float

    @classmethod
    def parse(cls, written: str) -> Self:
        found = _FORM.fullmatch(written)
        try:
            bound = float(found[4]) if found else math.nan
        except ValueError:
            bound = math.nan
        if not found or not math.isfinite(bound):
            raise InputError(
                f"{quote(written)} is not a requirement; "
                "write it like 'macro_f1>=0.8' or 'recall:LABEL>=0.6'"
            )
        figure, label = found[1].lower(), as_name(found[2], "a required label")
        overall, by_label = _figures(Evaluation), _figures(LabelMetrics)
        if figure not in (known := overall if label is None else by_label):
            raise InputError(
                f"{quote(written)} names no figure; choose among {', '.join(overall)}, "
                f"or among {', '.join(by_label)} as in 'recall:LABEL>=0.6'"
            )
        if known[figure] and not 0 <= bound <= 1:
            raise InputError(f"{quote(written)} is out of range; give a fraction from 0 to 1")
        return cls(written.strip(), figure, label, found[3], bound)

    def judge(self, result: Evaluation) -> Requirement:
        rows = (
            [result] if self.label is None else [r for r in result.labels if r.label == self.label]
        )
        value = getattr(rows[0], self.figure) if rows else None
        met = value is not None and _COMPARISONS[self.comparison](value, self.bound)
        return Requirement(self.written, value, met)


def parse_conditions(written: Iterable[str], labels: Collection[str]) -> list[Condition]:
    """`labels` are those of the collection and of the test texts."""
    conditions = list(map(Condition.parse, as_texts(written, "require")))
    for each in conditions:
        if each.label is not None and each.label not in labels:
            raise NotFoundError(
                f"no example or test text has the label {quote(each.label)} of "
                f"{quote(each.written)}; `labels` lists them"
            )
    return conditions


def judged(result: Evaluation, conditions: Iterable[Condition]) -> Evaluation:
    return replace(result, requirements=tuple(each.judge(result) for each in conditions))
