"""What describes a collection: the user's settings, and its entry in a store."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from ilk.encoders import EncoderSpec
from ilk.options import KEEP, MAX_TOKENS, RAW, MaxTokens
from ilk.records import Example, Outcome


@dataclass(frozen=True)
class RejectionPolicy:
    """What the user asked of rejection. It outlives refits."""

    keep: float = KEEP.default
    precision: float | None = None
    threshold: float | None = None
    """Set by hand, for `blend`."""
    balance: bool = False
    """Ignore `keep`, and maximize the share kept plus the share of out-of-scope texts rejected."""
    min_probability: float | None = None
    recalls: tuple[tuple[str, float], ...] = ()
    """Labels, each with the share of its texts to catch."""


@dataclass(frozen=True)
class CalibrationSample:
    """Texts that the user gave to calibrate on. They are never anyone's neighbor."""

    in_scope: Sequence[Example] = ()
    out_of_scope: Sequence[str] = ()

    @property
    def texts(self) -> list[str]:
        return [*(example.text for example in self.in_scope), *self.out_of_scope]


@dataclass(frozen=True)
class Check:
    """A decision on an answer that was picked at random."""

    key: int
    """The text's `identity_key`."""
    time: str
    outcome: Outcome
    example: Example | None
    """The text and its right labels, only while they wait to join the calibration sample."""
    in_scope: bool


@dataclass(frozen=True)
class Settings:
    multi_label: bool = False
    group: str | None = None
    """The metadata key whose values stay together in a fold."""
    policy: RejectionPolicy = RejectionPolicy()
    separator: str | None = None
    """What joins several labels in this collection's files."""
    raw: bool = RAW.default
    max_tokens: MaxTokens = MAX_TOKENS.default
    """As the user asked. The budget that came of it is in the encoder's `Preprocessing`."""


@dataclass(frozen=True)
class BeforeTuning:
    """What undoing a tuning goes back to."""

    encoder: EncoderSpec
    threshold: float | None
    """The one that was set by hand for that encoder."""


def _new_id_prefix() -> str:
    return f"ilk-{secrets.token_hex(3)}-"


@dataclass(frozen=True)
class Entry:
    """A collection's entry in its store. Whenever an answer could change, so does this.

    The defaults are those of a collection that is not stored yet.
    """

    encoder: EncoderSpec
    settings: Settings
    name: str = ""
    id: int = 0
    """Never reused, so it tells a collection from a later one of the same name."""
    store_id: int = 0
    """It changes when a store is restored from a backup, which can repeat all the other fields."""
    revision: int = 0
    fit: str = ""
    """The random name of the artifact that holds the index and the fitted models."""
    fitted_revision: int = 0
    fitted_at: str = ""
    id_prefix: str = field(default_factory=_new_id_prefix)
    """Generated ids start with it, so that no file's id equals one, nor another collection's."""
    next_id: int = 1
    numbered_until: int = 0
    """Up to this revision, generated ids were plain numbers."""
    tunings: Mapping[int, BeforeTuning] = field(default_factory=dict)
    """By the revision of each tuning that can be undone."""
    labels_closed: bool = field(default=False, compare=False)
    """It changes no answer, so a snapshot's entry may lag behind in it."""

    def is_same_collection(self, other: "Entry") -> bool:
        return (self.store_id, self.id) == (other.store_id, other.id)

    def has_same_fit(self, other: "Entry") -> bool:
        return (self.store_id, self.fit) == (other.store_id, other.fit)

    def with_new_fit(self, revision: int) -> "Entry":
        return replace(self, fit=secrets.token_hex(12), fitted_revision=revision, fitted_at=now())


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
