"""The shapes of requests and responses. Requests are checked; responses are only described."""

# mypy cannot follow a class that `with_options` or `json_form` makes.
# mypy: disable-error-code="misc, valid-type"

from dataclasses import replace
from typing import Annotated, Any, Literal, Self, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator

import ilk
from ilk import Revision, Summary, limits, options
from ilk.classifiers.registry import METHODS
from ilk.records import Label
from ilk.server.json_forms import json_form
from ilk.server.settings import Limits

Name = str | int
"""A label or an id. A number is stored as its digits."""


def _not_blank(label: Name | list[Name]) -> Name | list[Name]:
    if not all(str(name).strip() for name in (label if isinstance(label, list) else [label])):
        raise ValueError("the label is empty; give one, or [] for none")
    return label


NewLabel = Annotated[Name | list[Name], AfterValidator(_not_blank)]
"""A label that replaces a stored one. It may not be blank, so an empty form erases nothing."""


class Body(BaseModel):
    """A misspelt field is an error, never silently the default."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


def with_options(base: type[BaseModel], *shared: options.Option[Any]) -> Any:
    """`base`, with a field for each of the library's options."""
    fields: dict[str, Any] = {}
    for option in shared:
        kind = option.type | None if option.default is None else option.type
        upper = "max_length" if get_origin(option.type) is list else "le"
        bounds: dict[str, Any] = {"ge": option.minimum, upper: option.maximum}
        fields[option.name] = kind, Field(option.default, description=option.description, **bounds)
    return create_model(base.__name__, __base__=base, **fields)


class Texts(with_options(Body, options.VECTORS)):
    texts: list[str] = Field(fail_fast=True, examples=[["I was charged twice"]])

    @model_validator(mode="after")
    def _one_vector_each(self) -> Self:
        if self.vectors is not None and len(self.vectors) != len(self.texts):
            raise ValueError("give one vector for each text")
        return self


class Search(with_options(Texts, options.K, options.METRIC, options.WHERE)):
    pass


# A request gets no saved model, and bounds on whatever makes its reply or its work larger.
_CLASSIFY_OPTIONS = (
    *options.METHOD_OPTIONS,
    options.EXPLAIN,
    replace(options.METHOD, type=Literal[*METHODS]),
    replace(options.ALLOWED, maximum=limits.LABELS),
)


class Question(with_options(Texts, *_CLASSIFY_OPTIONS)):
    pass


class Classify(with_options(Question, replace(options.TOP, default=0, maximum=limits.LABELS))):
    pass


class QueryString(BaseModel):
    model_config = ConfigDict(extra="forbid")


class DryRun(with_options(QueryString, options.DRY_RUN)):
    pass


class Range(QueryString):
    offset: int = Field(0, ge=0, lt=2**53)
    limit: int = Field(50, ge=1, le=1_000)


class Page(Range):
    label: str | None = None
    containing: str = Field("", description="A part of the text, in any case.")


class Change(with_options(Body, options.DRY_RUN)):
    pass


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


class Add(with_options(Change, options.VECTORS)):
    examples: list[NewExample] = Field(fail_fast=True)


class FilteredChange(Change):
    where: dict[str, Any] | None = Field(
        None, description="Only examples with this metadata. `{}` is every copy of a text."
    )


class Correct(with_options(FilteredChange, options.VECTORS)):
    examples: list[Correction] = Field(fail_fast=True)


class Verdict(Body):
    text: str
    label: NewLabel | None = Field(description='The right one. Null is "none of these".')
    answer: Name | list[Name] | None = Field(description="The `label` that ilk gave, or null.")
    checked: bool | None = Field(
        None, description="It was picked at random. By default: if it was `due_for_check`."
    )


class Verdicts(with_options(FilteredChange, options.VECTORS)):
    decisions: list[Verdict] = Field(fail_fast=True)


class Selection(FilteredChange):
    ids: list[Name] = Field([], fail_fast=True)
    texts: list[str] = Field([], fail_fast=True, description="Every copy of each.")
    labels: list[Name] = Field([], fail_fast=True, description="Every example of each.")


class Relabel(Selection):
    to: Name | list[Name]


class Undo(with_options(Change, replace(options.ONLY_AT, name="revision"))):
    pass


class Labels(Body):
    closed: bool = Field(description="Refuse every edit that would create a label.")


class Patch(Change):
    text: str | None = None
    label: NewLabel | None = None
    vector: list[float] | None = Field(None, description="The new text's, if they are your own.")


class AuditRequest(Body):
    top: Annotated[int, Field(ge=0, le=10_000)] | Literal["auto"] = Field(
        100, description=f"{options.SUSPECTS.help} With auto, as many as `ilk audit` lists."
    )


class Discover(with_options(Texts, replace(options.COUNT, maximum=1_000))):
    pass


class Learn(Texts):
    pass


class Forget(Body):
    pass


_SEEN = Field(description="As it was seen.")
Decision = json_form(ilk.Decision, base=Body, text=_SEEN, label=_SEEN)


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


_FIT = Field(description="Names the fit that answered; a refit changes it.")
Neighbor = json_form(
    ilk.Neighbor,
    similarity=Field(None, description="Under the cosine metric."),
    distance=Field(None, description="Under the Euclidean metric."),
    metadata=Field({}),
)
Prediction = json_form(
    ilk.Prediction,
    label=Field(description="Null when rejected; a list in a multi-label collection."),
    best=Field(description="The likeliest label, rejected or not."),
    probability=Field(description="That `best` is right, if some label applies."),
    familiarity=Field(description="What is thresholded; null on the fast lane."),
    fit=_FIT,
    on_fast_lane=None,
    from_fallback=None,
    due_for_check=(bool, Field(description="True of a random twentieth of all texts.")),
    probabilities=(dict[str, float], Field({}, description="With `top`.")),
    neighbors=Field(None, description="With `explain`."),
    passages=Field(None, description="With `explain`, if the text has several."),
)
SearchResult = json_form(ilk.SearchResult, fit=_FIT)
Example = json_form(ilk.Example, id=(str, ...), labels=None, label=(Label, ...))
Examples = json_form(
    ilk.Page, name="Examples", total=Field(description="How many match, on all pages.")
)


class Predictions(BaseModel):
    results: list[Prediction]


class SearchResults(BaseModel):
    results: list[SearchResult]


class Difference(BaseModel):
    before: Example | None
    after: Example | None


class Conflict(BaseModel):
    text: str
    labels: list[str]


Edit = json_form(
    ilk.Edit,
    dry_run=(bool, ...),
    added=(int, ...),
    changed=None,
    replaced=(int, ...),
    removed=(int, ...),
    refit_due=Field(description="A refit follows in the background."),
    difference=(list[Difference], Field(description="At most as many as a request may hold.")),
    reverted=(list[Difference], Field(description="Earlier corrections that this edit reverses.")),
    conflicts=(list[Conflict], ...),
    warnings=(list[str], ...),
)


class Feedback(Edit):
    decisions: int
    mistakes: int
    checked: int = Field(description="The decisions that count for `quality`.")
    held_out: int = Field(description="Mistakes that go to the calibration sample, unlearned.")
    quality: ilk.Quality


class Log(BaseModel):
    revisions: list[Revision]
