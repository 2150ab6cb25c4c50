"""What a comparison finds. Figures are fractions from 0 to 1, and ignore rejection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ilk.errors import parameter

MEASURES = {
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "balanced_accuracy": "balanced accuracy",
}


@dataclass(frozen=True)
class MethodResult:
    name: str
    encoder: str | None
    """None if the method reads no vectors."""
    title: str
    """The name, and the encoder too where several are compared."""
    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    balanced_accuracy: float
    roc_auc: float | None
    calibration_error: float
    recalls: Mapping[str, float]
    """By label, for those that some test row has."""
    intervals: Mapping[str, tuple[float, float]]
    """95% bootstrap intervals, by the figure's name."""
    behind_leader: tuple[float, float]
    """The interval of the leader's advantage, from the same resampled rows."""
    significantly_behind: bool
    kept: float | None
    """This and the next two are None for a baseline, which cannot reject."""
    accuracy_when_kept: float | None
    out_of_scope_recall: float | None
    fit_seconds: float
    texts_per_second: float | None
    detail: str | None
    """The epochs and length that a network was trained with, or a tree's size."""


@dataclass(frozen=True)
class Comparison:
    methods: Sequence[MethodResult]
    """Best first, by the figure that `measure` names."""
    measure: str
    leader: str
    runner_up: str | None
    """The best method whose answers are not all the leader's."""
    lead_is_significant: bool
    texts: int
    split: str
    notes: Sequence[str] = ()
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The methods that a default run did not try, each with the reason."""
    saved: Sequence[str] = ()

    @property
    def remarks(self) -> list[str]:
        """The notes, what was left out, and what was saved, as sentences."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            by_reason.setdefault(reason, []).append(name)
        left_out = [f"Left out {', '.join(names)}: {why}." for why, names in by_reason.items()]
        saved = [f"Saved {name}; classify with {parameter('method', name)}." for name in self.saved]
        return [*self.notes, *left_out, *saved]

    @property
    def verdict(self) -> str:
        said = f"{self.leader} has the best {MEASURES[self.measure]}"
        if self.runner_up is None:
            return f"{said}."
        low, high = next(m.behind_leader for m in self.methods if m.title == self.runner_up)
        lead = "significant" if self.lead_is_significant else "not significant"
        return (
            f"{said}. Its lead over {self.runner_up} is {lead} "
            f"(95% interval: {100 * low:+.1f} to {100 * high:+.1f} points)."
        )
