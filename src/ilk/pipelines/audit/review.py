"""A reviewer's decisions as one edit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from ilk import validation
from ilk.errors import InputError, plural, quote
from ilk.pipelines.audit.findings import Decision
from ilk.pipelines.changes import Change
from ilk.pipelines.edit import Plan
from ilk.records import Example
from ilk.storage import ExampleTable
from ilk.text.keys import canonical

IDS_SHOWN = 5


@dataclass(frozen=True)
class _CheckedDecision:
    text: str
    """As it was seen, in canonical form: a spreadsheet may change the white space."""
    seen: tuple[str, ...]
    wanted: tuple[str, ...] | None
    """None removes."""

    def matches(self, example: Example) -> bool:
        return canonical(example.text) == self.text and example.labels in (self.seen, self.wanted)


def as_decisions(decisions: Iterable[Decision]) -> list[Decision]:
    """The decisions, checked, with their ids and labels as strings."""
    return [
        Decision(id, each.text, [*each.seen], None, remove=True)
        if each.wanted is None
        else Decision(id, each.text, [*each.seen], [*each.wanted])
        for id, each in _by_id(decisions).items()
    ]


def _by_id(decisions: Iterable[Decision]) -> dict[str, _CheckedDecision]:
    checked: dict[str, _CheckedDecision] = {}
    for place, decision in enumerate(validation.one_each(decisions, "decisions")):
        identity, decided = _checked(decision, f"decisions[{place}]")
        if checked.setdefault(identity, decided) != decided:
            raise InputError(f"example {quote(identity)} has two different decisions; keep one")
    return checked


def review_plan(decisions: Iterable[Decision]) -> Plan:
    """All of the decisions or none. One that has been carried out already changes nothing."""
    checked = _by_id(decisions)

    def plan(table: ExampleTable) -> Change:
        before, after, stale = [], [], []
        for identity, decided in checked.items():
            if (example := table.with_id(identity)) is None:
                if decided.wanted is not None or not table.versions(identity):
                    stale.append(identity)
            elif not decided.matches(example):
                stale.append(identity)
            elif example.labels != decided.wanted:
                before.append(example)
                if decided.wanted is not None:
                    after.append(replace(example, labels=decided.wanted))
        if stale:
            ids = ", ".join(map(quote, stale[:IDS_SHOWN]))
            if len(stale) > IDS_SHOWN:
                ids += ", ..."
            raise InputError(
                f"for {plural(len(stale), 'decision')} (id {ids}) the example is gone or has "
                "another text or label, so nothing was applied; leave those out, or audit again"
            )
        return Change("review", before, after)

    return plan


def _checked(decision: Decision, where: str) -> tuple[str, _CheckedDecision]:
    if not isinstance(decision, Decision):
        raise InputError(f"{where} is {quote(decision)}; pass a Decision, such as suspect.accept()")
    identity = validation.required_name(decision.id, f"the id of {where}")
    wanted = validation.as_labels(decision.to, f"the new label of example {quote(identity)}")
    if bool(decision.remove) == bool(wanted or decision.to == []):
        raise InputError(f"give example {quote(identity)} a new label or remove it: one of the two")
    text = canonical(validation.text_at(decision.text, f"the text of {where}"))
    seen = validation.as_labels(decision.label, f"the label of {where}")
    return identity, _CheckedDecision(text, seen, None if decision.remove else wanted)
