"""What a call to `calibrate` changes: the user's target, and the sample that it is measured on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ilk import validation
from ilk.classifiers.methods import check_threshold
from ilk.classifiers.thresholds import min_texts_for
from ilk.config import CalibrationSample, RejectionPolicy
from ilk.encoders.embeddings import Embeddings
from ilk.errors import InputError, no_such_label, parameter, plural, quote, warn
from ilk.pipelines import describe
from ilk.pipelines.refit import FitInputs, fit_and_commit
from ilk.records import NONE, Example, Progress
from ilk.runtime.handle import Handle
from ilk.runtime.query import Query

FEW_ANSWERS, FEW_TEXTS = 0.2, 30


@dataclass(frozen=True)
class RejectionTarget:
    keep: float | None
    precision: float | None
    threshold: float | None
    min_probability: float | None = None
    recall: Mapping[Any, float] | None = None

    def __post_init__(self) -> None:
        aims = (self.keep, self.precision, self.threshold, self.min_probability)
        if sum(aim is not None for aim in aims) > 1:
            names = ", ".join(map(parameter, ("keep", "precision", "threshold", "min_probability")))
            raise InputError(f"{names} are four aims; give one of them")
        if not isinstance(self.recall, Mapping | None):
            raise InputError(f"recall is {quote(self.recall)}; pass a dict such as {{'spam': 0.9}}")
        check_threshold(self.threshold)

    def replacing(self, old: RejectionPolicy, balance: bool) -> RejectionPolicy:
        """The labels to catch stay until others are given."""
        if self.recall is not None:
            recalls = {
                validation.required_name(label, "a label"): validation.as_share(share, "recall")
                for label, share in self.recall.items()
            }
            old = replace(old, recalls=tuple(sorted(recalls.items())))
        plain = RejectionPolicy(old.keep, recalls=old.recalls)
        if self.keep is not None:
            return replace(plain, keep=validation.as_share(self.keep, "keep"))
        if self.precision is not None:
            return replace(plain, precision=validation.as_share(self.precision, "precision"))
        if self.min_probability is not None:
            least = validation.as_share(self.min_probability, "min_probability")
            return replace(plain, min_probability=least)
        if self.threshold is not None:
            return replace(plain, threshold=float(self.threshold))
        return replace(old, threshold=None, balance=True) if balance else old


def recalibrate(
    handle: Handle,
    target: RejectionTarget,
    in_scope: Sequence[Example] | None,
    out_of_scope: Sequence[str] | None,
    given: Embeddings | None,
    reset: bool,
    progress: Progress,
) -> describe.Rejection:
    """What is not given stays as it was, unless `reset`."""
    snapshot = handle.snapshot()
    if none := [example.text for example in in_scope or () if NONE in example.labels]:
        in_scope = [example for example in in_scope or () if NONE not in example.labels]
        out_of_scope = [*(out_of_scope or ()), *none]
    in_scope = (
        None if in_scope is None else [example for example in in_scope if example.text.strip()]
    )
    out_of_scope = None if out_of_scope is None else [text for text in out_of_scope if text.strip()]
    if out_of_scope == []:
        raise InputError("there are no out-of-scope texts; give some, or leave the option out")

    def adjust(stored: FitInputs) -> FitInputs:
        old = FitInputs(RejectionPolicy(), CalibrationSample()) if reset else stored
        sample = CalibrationSample(
            in_scope or old.sample.in_scope, out_of_scope or old.sample.out_of_scope
        )
        policy = target.replacing(old.policy, balance=bool(out_of_scope))
        return replace(stored, policy=policy, sample=sample, vectors=given)

    policy = adjust(FitInputs(snapshot.entry.settings.policy, CalibrationSample())).policy
    known = {*snapshot.points.labels} - {NONE}
    if target.recall and (missing := {label for label, _ in policy.recalls} - known):
        raise no_such_label(missing)
    if in_scope is not None:
        validation.check_label_counts(in_scope, snapshot.entry.settings.multi_label)
        _check_sample(Query(handle, snapshot), in_scope, policy)
    fit_and_commit(handle, adjust, progress)
    result = describe.rejection(handle.snapshot())
    if result.source == "encoder":
        warn(result.explanation)
    if (
        policy.precision is not None
        and (certified := result.certified_precision or 0) < policy.precision
    ):
        warn(
            f"a precision of {policy.precision:g} is out of reach of the evidence. It certifies "
            f"{certified:.3f} at this cut; more examples, or a labelled sample, may mend that"
        )
    elif policy.precision is not None and (result.kept or 0) < FEW_ANSWERS:
        warn(
            f"a precision of {policy.precision:g} is certified for only {result.kept:.0%} of texts"
        )
    for cost in result.recalls:
        if cost.texts < FEW_TEXTS:
            warn(
                f"the recall of {quote(cost.label)} rests on {plural(cost.texts, 'held-out text')}"
            )
    return result


def _check_sample(query: Query, examples: Sequence[Example], policy: RejectionPolicy) -> None:
    known = set(query.snapshot.points.labels)
    usable = [e.text for e in examples if not e.labels or known.intersection(e.labels)]
    count, needed = len(usable) - query.stored(usable), max(min_texts_for(policy.keep), 1)
    rule = "a sample text must not be an example, nor have a label that the collection lacks"
    if count < needed:
        raise InputError(
            f"the sample has {plural(count, 'usable text')} and keeping {policy.keep:g} needs "
            f"{needed}; give more ({rule})"
        )
    if unused := len(examples) - count:
        warn(f"left out {plural(unused, 'sample text')}: {rule}")
