"""The values that the public API takes and returns."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field, fields, make_dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from xxhash import xxh3_64_intdigest

if TYPE_CHECKING:
    from ilk.arrays import Floats

Record = TypeVar("Record")
Metric: TypeAlias = Literal["cosine", "euclidean"]
Outcome: TypeAlias = Literal["right", "wrong", "rejected"]
Reason: TypeAlias = Literal["unfamiliar", "uncertain", "out_of_scope", "empty"]
Label: TypeAlias = str | list[str] | None
"""One label or None; in a multi-label collection, a list."""
Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""

NONE = "(none of these)"
"""The label of an example that is out of scope. It is never an answer."""
METRICS: tuple[Metric, ...] = ("cosine", "euclidean")
PREDICTION_FIELDS = (
    "text",
    "label",
    "best",
    "probability",
    "familiarity",
    "reason",
    "revision",
    "fit",
    "due_for_check",
)
"""What the JSON of every prediction has."""
CHECK_ONE_IN = 20  # it must be even: see `pipelines/feedback.py`


def sampling_hash(text: str) -> int:
    """It picks texts at random, whatever their answers, and alike in every process."""
    return xxh3_64_intdigest(text.encode())


def is_due_for_check(text: str) -> bool:
    return sampling_hash(text) % CHECK_ONE_IN == 0


def fields_of(record: Any) -> dict[str, Any]:
    """A dataclass's fields by name. Unlike `dataclasses.asdict`, it copies nothing."""
    return {each.name: getattr(record, each.name) for each in fields(record)}


def no_progress(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True, slots=True)
class Example:
    """A text with zero or more labels. `id` is None until the collection has given it one."""

    text: str
    labels: tuple[str, ...] = ()
    id: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)

    def label(self, multi_label: bool = False) -> Label:
        """The labels as results show them."""
        if multi_label:
            return list(self.labels)
        return self.labels[0] if self.labels else None

    def to_dict(self, multi_label: bool = False) -> dict[str, Any]:
        label = self.label(multi_label)
        return {"id": self.id, "text": self.text, "label": label, "metadata": self.metadata}


@dataclass(frozen=True)
class Page:
    """Some of the examples that match, and how many do."""

    total: int
    examples: Sequence[Example]
    revision: int


@dataclass(frozen=True, slots=True)
class Neighbor:
    """A stored example near a query: `similarity` under cosine, `distance` under Euclidean."""

    id: str
    text: str
    label: Label
    metadata: Mapping[str, Any]
    similarity: float | None = None
    distance: float | None = None

    def to_dict(self) -> dict[str, Any]:
        result: dict[str, Any] = {"id": self.id, "text": self.text, "label": self.label}
        if self.distance is None:
            result["similarity"] = self.similarity
        else:
            result["distance"] = self.distance
        if self.metadata:
            result["metadata"] = self.metadata
        return result


@dataclass(frozen=True, slots=True)
class SearchResult:
    """A query's neighbors, nearest first."""

    text: str
    neighbors: tuple[Neighbor, ...]
    revision: int
    fit: str = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "text": self.text,
            "neighbors": [neighbor.to_dict() for neighbor in self.neighbors],
            "revision": self.revision,
            "fit": self.fit,
        }


@dataclass(frozen=True, slots=True)
class Passage:
    """A sentence of a text, with the answer that it would get alone."""

    text: str
    label: Label
    best: str | None
    probability: float | None
    familiarity: float | None


def _hiding_private_fields(record: type[Record]) -> type[Record]:
    """Keep them out of `dataclasses.fields`, and so out of `asdict` and `pandas.DataFrame`.

    They are marked as `InitVar`s afterwards, since a real one costs a call for every instance.
    """
    known = vars(record)["__dataclass_fields__"]
    private = [(name, InitVar[Any], None) for name in known if name.startswith("_")]
    known.update(vars(make_dataclass("Private", private))["__dataclass_fields__"])
    return record


@_hiding_private_fields
@dataclass(slots=True)  # freezing it would add a sixth to the time of the method `fast`
class Prediction:
    """The answer for one text.

    `label` is None when the text is rejected, and `reason` then says why. `best` is the likeliest
    label either way, and `probability` the chance that it is right, given that some label
    applies. A text is rejected when its `familiarity` is below the threshold. The fast lane does
    not compute that, so it is None if `on_fast_lane`. A refit changes `fit`, and an edit changes
    `revision`. The same text gets the same answer until one of them changes.
    """

    text: str
    label: Label
    best: str | None
    probability: float | None
    familiarity: float | None
    reason: Reason | None
    revision: int
    fit: str = field(compare=False)
    _labels: Sequence[str] = field(repr=False, compare=False)
    _probabilities: "Floats" = field(repr=False, compare=False)
    on_fast_lane: bool = field(repr=False, compare=False)
    neighbors: tuple[Neighbor, ...] | None = None
    passages: tuple[Passage, ...] | None = None
    """Like `neighbors`, only with `explain`. A text of one passage has none."""
    from_fallback: bool | None = None
    """Only with a `fallback`: `label` is its answer, while `best` and the scores are ilk's."""

    @property
    def due_for_check(self) -> bool:
        """True of a random twentieth of all texts. Have a person check these, for `feedback`."""
        return is_due_for_check(self.text)

    @property
    def rejected(self) -> bool:
        return self.reason is not None

    @property
    def probabilities(self) -> dict[str, float]:
        """Every label's probability, largest first."""
        return self.top(len(self._labels))

    def copy(self) -> "Prediction":
        """A copy that shares no mutable field with this prediction."""
        return Prediction(
            self.text,
            self.label.copy() if isinstance(self.label, list) else self.label,
            self.best,
            self.probability,
            self.familiarity,
            self.reason,
            self.revision,
            self.fit,
            self._labels,
            self._probabilities,
            self.on_fast_lane,
            self.neighbors and copy.deepcopy(self.neighbors),
            self.passages and copy.deepcopy(self.passages),
            self.from_fallback,
        )

    def top(self, count: int) -> dict[str, float]:
        """The probabilities of the `count` likeliest labels, largest first."""
        if self.best is None:
            return {}
        order = (-self._probabilities).argsort(kind="stable")[:count]
        labels = [self._labels[column] for column in order.tolist()]
        return dict(zip(labels, self._probabilities[order].tolist(), strict=True))

    @classmethod
    def from_dict(cls, result: Mapping[str, Any]) -> "Prediction":
        """The reverse of `to_dict`. It has the probabilities that were kept there."""
        import numpy as np

        probabilities = result.get("probabilities", {})
        neighbors, passages = result.get("neighbors"), result.get("passages")
        if neighbors is not None:
            neighbors = tuple(Neighbor(**{"metadata": {}} | each) for each in neighbors)
        return cls(
            **{name: result[name] for name in PREDICTION_FIELDS if name != "due_for_check"},
            from_fallback=result.get("from_fallback"),
            neighbors=neighbors,
            passages=None if passages is None else tuple(Passage(**each) for each in passages),
            _labels=list(probabilities),
            _probabilities=np.array(list(probabilities.values())),
            on_fast_lane=result.get("on_fast_lane", False),
        )

    def to_dict(self, top: int = 0) -> dict[str, Any]:
        """The JSON form, with the `top` largest probabilities if asked."""
        result: dict[str, Any] = {
            "text": self.text,
            "label": self.label,
            "best": self.best,
            "probability": self.probability,
            "familiarity": self.familiarity,
            "reason": self.reason,
            "revision": self.revision,
            "fit": self.fit,
            "due_for_check": self.due_for_check,
        }
        if self.from_fallback is not None:
            result["from_fallback"] = self.from_fallback
        if top:
            result["probabilities"] = self.top(top)
        if self.neighbors is not None:
            result["neighbors"] = [neighbor.to_dict() for neighbor in self.neighbors]
        if self.passages is not None:
            result["passages"] = [fields_of(passage) for passage in self.passages]
        return result


@dataclass(frozen=True)
class Revision:
    """One line of a collection's log. It names labels, never texts."""

    revision: int
    time: str
    action: str
    added: int
    changed: int
    removed: int
    note: str = ""
    undoes: int | None = None
