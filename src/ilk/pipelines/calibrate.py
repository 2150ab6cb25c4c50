"""What a call to `calibrate` changes: the user's target, and the sample that it is measured on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ilk import validation
from ilk.classifiers.calibration import min_texts_for
from ilk.classifiers.methods import check_threshold
from ilk.config import CalibrationSample, RejectionPolicy
from ilk.encoders.embeddings import Embeddings
from ilk.errors import InputError, plural, warn
from ilk.pipelines import describe
from ilk.pipelines.refit import FitInputs, fit_and_commit
from ilk.records import Example, Progress
from ilk.runtime.handle import Handle
from ilk.runtime.query import Query


@dataclass(frozen=True)
class RejectionTarget:
    keep: float | None
    precision: float | None
    threshold: float | None

    def __post_init__(self) -> None:
        if sum(target is not None for target in (self.keep, self.precision, self.threshold)) > 1:
            raise InputError("keep, precision and threshold are three aims; give one of them")
        check_threshold(self.threshold)

    def replacing(self, old: RejectionPolicy, balance: bool) -> RejectionPolicy:
        if self.keep is not None:
            return RejectionPolicy(validation.as_share(self.keep, "keep"))
        if self.precision is not None:
            return RejectionPolicy(
                old.keep, precision=validation.as_share(self.precision, "precision")
            )
        if self.threshold is not None:
            return RejectionPolicy(old.keep, threshold=float(self.threshold))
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
    if in_scope is not None:
        validation.check_label_counts(in_scope, snapshot.entry.settings.multi_label)
        _check_sample(Query(handle, snapshot), in_scope, policy)
    fit_and_commit(handle, adjust, progress)
    result = describe.rejection(handle.snapshot())
    if result.source == "encoder":
        warn(result.explanation)
    elif policy.precision is not None and (result.accuracy_when_kept or 0) < policy.precision:
        warn(f"a precision of {policy.precision:g} is out of reach; this is the closest")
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
