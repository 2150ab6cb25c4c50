"""What `audit` returns, and what `review` takes. Every field is a JSON value."""

from collections.abc import Sequence
from dataclasses import dataclass

from ilk.records import Label


@dataclass(frozen=True, slots=True)
class Decision:
    """What to do with one example: give it the label `to`, or `remove` it.

    `text` and `label` are the example as the reviewer saw it. If it has changed since, the
    review is refused.
    """

    id: str
    text: str
    label: Label
    to: Label = None
    remove: bool = False


@dataclass(frozen=True, slots=True)
class Finding:
    """An example that an audit points at."""

    id: str
    text: str
    label: Label

    def relabel(self, to: Label) -> Decision:
        return Decision(self.id, self.text, self.label, to)

    def remove(self) -> Decision:
        return Decision(self.id, self.text, self.label, remove=True)


@dataclass(frozen=True, slots=True)
class Nearby(Finding):
    similarity: float


@dataclass(frozen=True, slots=True)
class Suspect(Finding):
    suggested: Label
    score: float
    """From 0 to 1, how strongly the other examples contradict `label`."""
    likely: bool
    """The score is above a half: a likely error."""
    neighbors: Sequence[Nearby]
    """The nearest examples that support `suggested`."""

    def accept(self) -> Decision:
        return self.relabel(self.suggested)


@dataclass(frozen=True, slots=True)
class Duplicates:
    """Examples that are copies, or near copies, of each other."""

    exact: bool
    examples: Sequence[Finding]


@dataclass(frozen=True, slots=True)
class Outlier(Finding):
    nearest: Nearby


@dataclass(frozen=True, slots=True)
class Overlap:
    """Two labels whose held-out examples are taken for each other."""

    label: str
    other: str
    confused: int
    share: float
    """Of the two labels' examples. Near a half, they are one label under two names."""


@dataclass(frozen=True, slots=True)
class SmallLabel:
    label: str
    texts: int
    """Distinct ones."""
    nearest: str | None
    """The other label that its examples lie nearest to."""


@dataclass(frozen=True, slots=True)
class Audit:
    """In every list the worst comes first."""

    name: str
    revision: int
    examples: int
    likely_errors: int
    """How many suspects are `likely`, listed or not."""
    suspect_labels: Sequence[Suspect]
    conflicts: Sequence[Duplicates]
    """Duplicates whose labels disagree."""
    duplicates: Sequence[Duplicates]
    outliers: Sequence[Outlier]
    overlaps: Sequence[Overlap]
    small_labels: Sequence[SmallLabel]
