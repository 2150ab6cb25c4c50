"""Results as files for a person to fill in, and an audit's file read back as decisions."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ilk.errors import InputError, quote
from ilk.io import ReadOptions, Row, Table, open_table
from ilk.io.cells import to_text
from ilk.io.options import column_key
from ilk.io.source import mistake
from ilk.pipelines.audit.findings import Audit, Decision, Finding, Nearby
from ilk.pipelines.discover.findings import Discovery
from ilk.validation import required_name

AUDIT_COLUMNS = ("decision", "id", "text", "label", "suggested", "finding", "score", "why", "was")
NEEDED_COLUMNS = ("decision", "id", "text", "label", "suggested", "was")
DISCOVERY_COLUMNS = ("text", "label", "suggested", "source")
ACCEPT, REMOVE, SKIP = "accept", "remove", "skip"
QUOTED_CHARACTERS = 200  # of a neighbor


def audit_rows(audit: Audit) -> Iterator[dict[str, Any]]:
    """No row has a decision, so the file changes nothing until it is edited."""

    def row(example: Finding, finding: str, **more: Any) -> dict[str, Any]:
        cells = {"id": example.id, "text": example.text, "finding": finding, **more}
        return dict.fromkeys(AUDIT_COLUMNS) | cells | {"label": example.label, "was": example.label}

    def suspects(likely: bool, finding: str) -> Iterator[dict[str, Any]]:
        for s in (s for s in audit.suspect_labels if s.likely == likely):
            why = _quoted(s.neighbors)
            yield row(s, finding, suggested=s.suggested, score=round(s.score, 4), why=why)

    yield from suspects(True, "likely error")
    yield from suspects(False, "less likely")
    for kind, groups in (("conflict", audit.conflicts), ("duplicate", audit.duplicates)):
        for number, group in enumerate(groups, 1):
            yield from (row(example, f"{kind} {number}") for example in group.examples)
    yield from (row(each, "outlier", why=_quoted([each.nearest])) for each in audit.outliers)


def _quoted(neighbors: Sequence[Nearby]) -> str:
    return " | ".join(f"{n.text[:QUOTED_CHARACTERS]} ({n.similarity:.2f})" for n in neighbors)


def read_decisions(source: str | Path, options: ReadOptions) -> list[Decision]:
    """From the rows that have a `decision`, or a `label` other than it `was`."""
    with open_table(source, options) as table:
        spelled = {column_key(column): column for column in table.columns}
        if missing := [name for name in NEEDED_COLUMNS if name not in spelled]:
            raise InputError(
                f"{table.name} has no column {missing[0]!r}; give a file from `audit --output`, "
                f"with the columns {', '.join(NEEDED_COLUMNS)}"
            )
        found = (
            _decision(table, row, {name: row.fields.get(spelled[name]) for name in NEEDED_COLUMNS})
            for row in table
        )
        return [decision for decision in found if decision]


def _decision(table: Table, row: Row, cells: dict[str, Any]) -> Decision | None:
    word = to_text(cells["decision"]).strip().casefold()
    was, suggested = (table.labels_in(row.line, cells[name]) for name in ("was", "suggested"))
    edited = {*row.labels} != {*was}
    if word == SKIP or not (word or edited):
        return None

    def wrong(problem: str) -> InputError:
        return mistake(table.name, row.line, problem)

    if word not in ("", ACCEPT, REMOVE):
        raise wrong(
            f"the decision is {quote(cells['decision'])}; write {ACCEPT}, {REMOVE} or {SKIP}, "
            "or leave it empty and change the label"
        )
    if word == ACCEPT and edited and {*row.labels} != {*suggested}:
        raise wrong("the suggestion is accepted and the label changed too; do one of the two")
    column, to = ("suggested", suggested) if word else ("label", row.labels)
    if word != REMOVE and not to and to_text(cells[column]).strip() != "[]":
        raise wrong(f"{column!r} is empty; give the row a label, or the decision {REMOVE}")
    identity = required_name(cells["id"], f"{table.name}, line {row.line}: the id")
    if word == REMOVE:
        return Decision(identity, row.text, list(was), remove=True)
    return Decision(identity, row.text, list(was), list(to))


def discovery_rows(discovery: Discovery) -> Iterator[dict[str, Any]]:
    """Each text once, with an empty `label`: the clusters' texts, then the others to label next."""
    rows = {
        text: (cluster.name, f"cluster {number}")
        for number, cluster in enumerate(discovery.clusters, 1)
        for text in cluster.texts
    }
    for each in discovery.label_next:
        rows.setdefault(each.text, (each.best or "", "label next"))
    for text, rest in rows.items():
        yield dict(zip(DISCOVERY_COLUMNS, (text, None, *rest), strict=True))
