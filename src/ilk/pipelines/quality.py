"""The running precision and share answered, from the answers that people have checked."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from ilk.config import Check

WINDOW = 500  # checks: at a precision of 0.95 the interval is then about 2 points each way
Z_95 = 1.959964


@dataclass(frozen=True)
class Share:
    """`count` of `total`, with its 95% Wilson interval."""

    value: float
    low: float
    high: float
    count: int
    total: int

    @classmethod
    def of(cls, count: int, total: int) -> "Share | None":
        if not total:
            return None
        middle = (count + Z_95**2 / 2) / (total + Z_95**2)
        margin = Z_95 * math.sqrt(count * (total - count) / total + Z_95**2 / 4) / (total + Z_95**2)
        return cls(count / total, max(middle - margin, 0), min(middle + margin, 1), count, total)


@dataclass(frozen=True)
class Quality:
    """How the latest checked texts were answered. A figure is None while no text bears on it."""

    checked: int
    since: str | None
    """When the oldest of them was reported."""
    precision: Share | None
    answered: Share | None


def quality(checks: Iterable[Check]) -> Quality:
    """`checks` come newest first."""
    recent = list(islice(checks, WINDOW))
    answered = sum(each.outcome != "rejected" for each in recent)
    return Quality(
        checked=len(recent),
        since=recent[-1].time if recent else None,
        precision=Share.of(sum(each.outcome == "right" for each in recent), answered),
        answered=Share.of(answered, len(recent)),
    )
