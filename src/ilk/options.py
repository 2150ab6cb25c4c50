"""The options that Python, the command line and HTTP share, each defined once.

`commands.flags.flag` makes a command-line flag of an option, `server.schemas.with_options` a
field of a request, and `documented` a line of a docstring.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from ilk import limits
from ilk.errors import InputError, quote
from ilk.records import Metric

MaxTokens: TypeAlias = int | Literal["auto", "all"]
Value = TypeVar("Value")
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Option(Generic[Value]):
    name: str
    type: Any
    default: Value
    help: str
    """Of a switch that is on by default, it says what turning it off does."""
    minimum: int | None = None
    maximum: int | None = None

    @property
    def description(self) -> str:
        """`help`, for an interface in which the option is given a value."""
        return (
            f"If false, {self.help[0].lower()}{self.help[1:]}"
            if self.default is True
            else self.help
        )

    def check_bounds(self, value: Any) -> None:
        """For a whole number that has both bounds."""
        if not isinstance(value, int | Integral) or not self.minimum <= value <= self.maximum:  # type: ignore[operator]
            bounds = f"from {self.minimum} to {self.maximum}"
            raise InputError(f"{self.name} is {quote(value)}; give a whole number {bounds}")


# Classify, search and evaluate
METHOD = Option("method", str, "blend", "The classifier.")
K = Option("k", int, 5, "How many neighbors.", minimum=1, maximum=limits.NEIGHBORS)
METRIC: Option[Metric] = Option("metric", Metric, "cosine", "How nearness is measured.")
WEIGHTED = Option("weighted", bool, False, "knn: weigh votes by similarity.")
THRESHOLD = Option(
    "threshold",
    float,
    None,
    "Reject below this familiarity (or past this distance), in place of the calibrated one.",
)
REJECT = Option("reject", bool, True, "Label every text that is not empty.")
FAST_LANE = Option("fast_lane", bool, True, "Send every text through the encoder.")
WHERE = Option("where", dict[str, Any], None, "Only the examples with this metadata.")
ALLOWED = Option("allowed", list[str | int], None, "Choose among these labels only.")
EXPLAIN = Option("explain", bool, False, "Add the k nearest examples, and each passage's label.")
TOP = Option("top", int, 5, "Add this many of the largest probabilities.", minimum=0)
LEARN = Option("learn", bool, False, "Store the fallback's answers as examples.")
CHECK = Option("check", bool, False, "Also have the fallback check the answers that are due.")
VECTORS = Option(
    "vectors", list[list[float]], None, "One per text, in a collection built from your own."
)

# Edits
DRY_RUN = Option("dry_run", bool, False, "Show what would change; change nothing.")
AGAINST = Option("against", list[str], None, "In a dry run: show whose answers would flip.")
REFIT = Option("refit", bool, True, "Put off a refit that is due.")
ONLY_AT = Option("only_at", int, None, "Refuse unless this is still the collection's revision.")
PURGE = Option("purge", bool, False, "Erase the text, its vector and its history for good.")

# Build, audit and discover
KEEP = Option("keep", float, 0.95, "The share of in-scope texts to answer.")
MAX_TOKENS: Option[MaxTokens] = Option(
    "max_tokens",
    MaxTokens,
    "auto",
    "How many tokens of a text the encoder reads: a number, all, or auto to go by the examples.",
)
RAW = Option("raw", bool, False, "Read texts as typed: no cleaning, typo correction or passages.")
SUSPECTS = Option("top", int, None, "How many suspect labels to list.", minimum=0)
COUNT = Option("count", int, 100, "How many texts to suggest for labelling.", minimum=0)
SAMPLE = Option("sample", int, 20_000, "Of more texts, look at this many random ones.", minimum=1)

WITH_ENCODERS = Option(
    "with_encoders", bool, False, "Add the encoders, so that the copy needs no cache or network."
)
PROGRESS = Option(
    "progress", Callable, None, "Called with a stage, the steps done and their total."
)

METHOD_OPTIONS = (METHOD, K, METRIC, WEIGHTED, THRESHOLD, REJECT, FAST_LANE, WHERE, ALLOWED)
EDIT_OPTIONS = (DRY_RUN, AGAINST, REFIT, ONLY_AT, PROGRESS)


def documented(*options: Option[Any]) -> Callable[[Function], Function]:
    """Append a line for each option to the function's docstring."""

    def decorate(function: Function) -> Function:
        lines = [inspect.cleandoc(function.__doc__ or ""), ""]
        for option in options:
            default = "" if option.default is None else f" Default: {option.default!r}."
            lines.append(f"{option.name}: {option.description}{default}")
        function.__doc__ = "\n".join(lines)
        return function

    return decorate
