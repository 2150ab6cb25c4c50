"""What `discover` returns. Every field is a JSON value."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Cluster:
    """Like texts that the collection rejects or barely keeps: a label that may be missing."""

    name: str
    """A proposed label, made of key words."""
    size: int
    """Texts, with their repeats."""
    rejected: int
    keywords: Sequence[str]
    nearest: str | None
    """The existing label that its texts come closest to."""
    typical: Sequence[str]
    texts: Sequence[str]
    """All the distinct ones, the most typical first."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """A text that is worth labelling, with the collection's present answer."""

    text: str
    best: str | None
    probability: float | None
    rejected: bool


@dataclass(frozen=True, slots=True)
class Drift:
    """Whether more of the traffic is unfamiliar than of the texts that the threshold was set on."""

    drifted: bool | None
    """None when there is too little to tell by."""
    explanation: str
    expected: float | None = None
    observed: float | None = None
    p_value: float | None = None


@dataclass(frozen=True, slots=True)
class Discovery:
    name: str
    revision: int
    texts: int
    """How many were given, without the empty ones."""
    sampled: int
    """How many of them were looked at. All other counts are of these."""
    rejected: int
    drift: Drift
    clusters: Sequence[Cluster]
    """Those with the most rejected texts first."""
    label_next: Sequence[Candidate]
    """The most useful first."""
