"""Learning from what people decided about answers, and counting the checked ones."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Unpack

from ilk.config import Check, now
from ilk.encoders.embeddings import Embeddings
from ilk.errors import IlkError, parameter, warn
from ilk.model.snapshot import Snapshot
from ilk.pipelines import changes, checks
from ilk.pipelines.edit import Edit, EditOptions, edit
from ilk.pipelines.quality import Quality, quality
from ilk.records import NONE, Example, fields_of, is_due_for_check, no_progress, sampling_hash
from ilk.runtime.filters import Filter
from ilk.runtime.handle import Handle
from ilk.storage import ExampleTable
from ilk.storage.base import identity_key
from ilk.validation import check_label_counts
from ilk.verdicts import Verdict, decided

FEWEST_ALL_WRONG = 10  # this many mistakes and no right answer are a list of corrections


@dataclass(frozen=True, kw_only=True)
class Feedback(Edit):
    """The edit that learned the mistakes, and what else came of the decisions."""

    decisions: int
    mistakes: int
    checked: int
    """The decisions that count for `quality`."""
    held_out: int
    """Mistakes that are not learned, since their texts go to the calibration sample."""
    quality: Quality

    def to_dict(self, multi_label: bool = False, dry_run: bool = False) -> dict[str, Any]:
        return super().to_dict(multi_label, dry_run) | {
            "decisions": self.decisions,
            "mistakes": self.mistakes,
            "checked": self.checked,
            "held_out": self.held_out,
            "quality": asdict(self.quality),
        }


def feedback(
    handle: Handle,
    rows: Sequence[Verdict | None],
    where: Filter | None,
    given: Embeddings | None,
    **options: Unpack[EditOptions],
) -> Feedback:
    snapshot, is_tenant = handle.snapshot(), bool(where and where.where)
    entry, key = snapshot.entry, identity_key(snapshot.entry)
    latest = {key(each.text): each for each in decided(rows).values()}
    verdicts = _with_checked(list(latest.values()))
    check_label_counts(
        (Example(v.text, v.labels or ()) for v in verdicts), entry.settings.multi_label
    )
    # A tenant's model is calibrated on its own examples alone, so the sample is of no use to it.
    held = set() if is_tenant else _held_out(snapshot, verdicts)
    mistakes = [each for each in verdicts if each.is_mistake]
    learned = [
        Example(v.text, (NONE,) if v.labels is None else v.labels)
        for v in mistakes
        if v not in held
    ]

    time = now()
    new = [
        Check(
            key(each.text),
            time,
            each.outcome,
            Example(each.text, each.labels or ()) if each in held else None,
            in_scope=each.labels is not None,
        )
        for each in reversed(verdicts)
        if each.checked
    ]
    new = new[: checks.MAX_CHECKS]
    embeddings = checks.embed_waiting(handle, entry, new, given)
    with handle.reading() as (_, table):
        after = checks.combined(new, table.checks())
        due = checks.is_recalibration_due(table, after)
    may_refit = options.get("refit", True)

    def plan(table: ExampleTable) -> changes.Change:
        return replace(changes.correct(table, learned, where), action="feedback")

    options["refit"] = may_refit and not due  # recalibrating refits too
    done = edit(handle, plan, given, **options)
    if new and not options.get("dry_run"):
        checks.add_checks(handle, new, embeddings, entry)
    if due:
        refitted = may_refit and (options.get("dry_run") or _recalibrate(handle, options))
        done = replace(done, refitted=refitted, refit_due=not may_refit)
    return Feedback(
        **fields_of(done),
        decisions=len(verdicts),
        mistakes=len(mistakes),
        checked=sum(bool(each.checked) for each in verdicts),
        held_out=len(mistakes) - len(learned),
        quality=quality(after),
    )


def _with_checked(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Where the caller did not say, a decision is a check if its text was due for one."""
    unsaid = [each for each in verdicts if each.checked is None]
    due = {each for each in unsaid if is_due_for_check(each.text)}
    if len(unsaid) >= max(FEWEST_ALL_WRONG, len(due) + 1) and all(v.is_mistake for v in unsaid):
        if due:
            warn(
                "every answer here was a mistake, so these look like corrections, and none counts "
                f"as a check; if they are a random sample, pass {parameter('checked', True)}"
            )
        due = set()
    return [replace(v, checked=v in due) if v.checked is None else v for v in verdicts]


def _held_out(snapshot: Snapshot, verdicts: Sequence[Verdict]) -> set[Verdict]:
    """The checked texts that calibrate, right or wrong, and so must not become examples.

    An example does not count in the sample, so learning the mistakes among them would leave only
    right answers there. They are those with an even hash: half of any random sample, and every
    text that is due for a check.
    """
    known = set(snapshot.points.labels)
    chosen = [
        each
        for each in verdicts
        if each.checked
        and sampling_hash(each.text) % 2 == 0
        and known.issuperset(each.labels or ())
    ]
    stored = snapshot.recognize([each.text for each in chosen]) >= 0
    return {each for each, is_example in zip(chosen, stored, strict=True) if not is_example}


def _recalibrate(handle: Handle, options: EditOptions) -> bool:
    try:
        return checks.recalibrate_if_due(handle, options.get("progress", no_progress))
    except IlkError as error:
        warn(f"the feedback is stored and counts, but the refit did not finish: {error}")
        return False
