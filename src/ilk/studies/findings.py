"""What a study finds."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ilk.pipelines.compare import Comparison


@dataclass(frozen=True)
class Headline:
    value: float
    meaning: str


@dataclass(frozen=True)
class Study:
    name: str
    headline: Headline
    experiments: "Mapping[str, Comparison]"
    collections: Mapping[str, Sequence[str]]
    """Those that it left in the store, each with its saved models."""
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        results = [
            {"experiment": name, "method": method.name, "texts": result.texts, **asdict(method)}
            for name, result in self.experiments.items()
            for method in result.methods
        ]
        return {
            "study": self.name,
            "headline": self.headline.value,
            "headline_is": self.headline.meaning,
            "results": results,
            "collections": self.collections,
            "notes": self.notes,
        }
