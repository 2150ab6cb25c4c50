"""The shapes of requests and responses. Requests are checked; responses are only described."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from ilk import Flip, Revision, Summary, limits
from ilk.classifiers.registry import METHODS
from ilk.records import Label, Metric, Reason
from ilk.server.settings import Limits

Name = str | int
"""A label or an id. A number is stored as its digits."""
K = Annotated[int, Field(ge=1, le=limits.NEIGHBORS, description="How many neighbors.")]
Fit = Annotated[str, Field(description="Names the fit that answered; a refit changes it.")]
Vectors = Annotated[
    list[list[float]] | None,
    Field(description="One per text, in a collection that was built from your own."),
]


def _not_blank(label: Name | list[Name]) -> Name | list[Name]:
    if not all(str(name).strip() for name in (label if isinstance(label, list) else [label])):
        raise ValueError("the label is empty; give one, or [] for none")
    return label


NewLabel = Annotated[Name | list[Name], AfterValidator(_not_blank)]
"""One that replaces a stored label, which a form's empty field must not erase."""


class Body(BaseModel):
    """A misspelt field is an error, never silently the default."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Texts(Body):
    texts: list[str] = Field(fail_fast=True, examples=[["I was charged twice"]])
    vectors: Vectors = None

    @model_validator(mode="after")
    def _one_vector_each(self) -> Self:
        if self.vectors is not None and len(self.vectors) != len(self.texts):
            raise ValueError("give one vector for each text")
        return self


class Search(Texts):
    k: K = 5
    metric: Metric = "cosine"
    where: dict[str, Any] | None = Field(None, description="Only examples with this metadata.")


class Classify(Search):
    explain: bool = Field(False, description="Add the `k` nearest examples.")
    top: int = Field(0, ge=0, le=limits.LABELS, description="Add this many probabilities.")
    method: Literal[*METHODS] = "blend"  # type: ignore[valid-type]
    weighted: bool = Field(False, description="knn: weigh votes by similarity.")
    threshold: float | None = Field(None, description="In place of the calibrated one.")
    reject: bool = Field(True, description="False answers every text that is not empty.")
    fast_lane: bool = Field(True, description="False sends every text through the encoder.")
    allowed: list[Name] | None = Field(
        None, max_length=limits.LABELS, description="Choose among these labels only."
    )


class QueryString(BaseModel):
    model_config = ConfigDict(extra="forbid")


class DryRun(QueryString):
    dry_run: bool = False


class Range(QueryString):
    offset: int = Field(0, ge=0, lt=2**53)
    limit: int = Field(50, ge=1, le=1_000)


class Page(Range):
    label: str | None = None
    containing: str = Field("", description="A part of the text, in any case.")


class Change(Body):
    dry_run: bool = Field(False, description="Change nothing, and show what would change.")


class Correction(Body):
    text: str
    label: NewLabel = Field(description="A list in a multi-label collection.")
    id: Name | None = None
    metadata: dict[str, Any] | None = None


class NewExample(Body):
    text: str
    label: Name | list[Name] | None = None
    id: Name | None = Field(None, description="A stored example with this id is replaced.")
    metadata: dict[str, Any] | None = None


class Add(Change):
    examples: list[NewExample] = Field(fail_fast=True)
    vectors: Vectors = None


class FilteredChange(Change):
    where: dict[str, Any] | None = Field(
        None, description="Only examples with this metadata. `{}` is every copy of a text."
    )


class Correct(FilteredChange):
    examples: list[Correction] = Field(fail_fast=True)
    vectors: Vectors = None


class Selection(FilteredChange):
    ids: list[Name] = Field([], fail_fast=True)
    texts: list[str] = Field([], fail_fast=True, description="Every copy of each.")
    labels: list[Name] = Field([], fail_fast=True, description="Every example of each.")


class Relabel(Selection):
    to: Name | list[Name]


class Undo(Change):
    revision: int | None = Field(None, description="Refuse if the collection is at another.")


class Patch(Change):
    text: str | None = None
    label: NewLabel | None = None
    vector: list[float] | None = Field(None, description="The new text's, if they are your own.")


class AuditRequest(Body):
    top: int = Field(100, ge=1, le=10_000, description="How many suspect labels.")


class Discover(Texts):
    count: int = Field(100, ge=1, le=1_000, description="How many texts to suggest.")


class Decision(Body):
    id: str
    text: str = Field(description="As it was seen.")
    label: Label = Field(description="As it was seen.")
    to: Label = None
    remove: bool = False


class Review(Change):
    decisions: list[Decision] = Field(fail_fast=True)


class Problem(BaseModel):
    detail: str = Field(description="One line: the cause, then the remedy.")


class Status(BaseModel):
    status: str


class Server(BaseModel):
    version: str
    may_edit: bool = Field(description="With this request's key.")
    limits: Limits


class Collections(BaseModel):
    collections: list[Summary]


class Neighbor(BaseModel):
    id: str
    text: str
    label: Label
    similarity: float | None = Field(None, description="Under the cosine metric.")
    distance: float | None = Field(None, description="Under the Euclidean metric.")
    metadata: dict[str, Any] = {}


class Prediction(BaseModel):
    text: str
    label: Label = Field(description="Null when rejected; a list in a multi-label collection.")
    best: str | None = Field(description="The likeliest label, rejected or not.")
    probability: float | None = Field(description="That `best` is right, if some label applies.")
    familiarity: float | None = Field(description="What is thresholded; null on the fast lane.")
    reason: Reason | None
    revision: int
    fit: Fit
    probabilities: dict[str, float] = Field({}, description="With `top`.")
    neighbors: list[Neighbor] = Field([], description="With `explain`.")


class Predictions(BaseModel):
    results: list[Prediction]


class SearchResult(BaseModel):
    text: str
    neighbors: list[Neighbor]
    revision: int
    fit: Fit


class SearchResults(BaseModel):
    results: list[SearchResult]


class Example(BaseModel):
    id: str
    text: str
    label: Label
    metadata: dict[str, Any]


class Examples(BaseModel):
    total: int = Field(description="How many match, on all pages.")
    examples: list[Example]
    revision: int


class Difference(BaseModel):
    before: Example | None
    after: Example | None


class Conflict(BaseModel):
    text: str
    labels: list[str]


class Edit(BaseModel):
    revision: int
    dry_run: bool
    added: int
    replaced: int
    removed: int
    refitted: bool
    refit_due: bool = Field(description="A refit follows in the background.")
    difference: list[Difference] = Field(description="At most as many as a request may hold.")
    reverted: list[Difference] = Field(description="Earlier corrections that this edit reverses.")
    conflicts: list[Conflict]
    flips: list[Flip] | None
    still_held_by: list[str]
    warnings: list[str]


class Log(BaseModel):
    revisions: list[Revision]
