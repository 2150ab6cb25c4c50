"""An audit and a discovery as blocks: for a page and, cut shorter, for the terminal."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ilk.errors import plural
from ilk.pipelines.audit.findings import Audit, Duplicates, Finding, Suspect
from ilk.pipelines.discover.findings import Discovery
from ilk.reports.numbers import decimal
from ilk.reports.page import Block, Facts, Heading, Paragraph, Table

Item = TypeVar("Item")

PAGE_ROWS = 500
CHARACTERS = 300  # of a text
GROUP_ROWS = 4
YES_NO = {True: "yes", False: "no", None: "unknown"}


def _text(text: str) -> str:
    return text if len(text) <= CHARACTERS else f"{text[:CHARACTERS]}..."


def _label(label: str | list[str] | None) -> str:
    return (", ".join(label) if isinstance(label, list) else label) or "-"


def _example(example: Finding) -> tuple[str, str, str]:
    return example.id, _label(example.label), _text(example.text)


def _section(
    title: str,
    header: Sequence[str],
    items: Sequence[Item],
    rows: Callable[[Item], Sequence[Sequence[str]]],
    limit: int,
) -> Iterator[Block]:
    """An item's first row stands out if others follow it."""
    if not items:
        return
    yield Heading(title)
    lines, marked = list[Sequence[str]](), set[int]()
    for own in map(rows, items[:limit]):
        marked |= {len(lines)} if len(own) > 1 else set()
        lines += own
    yield Table(header, lines, marked)
    if len(items) > limit:
        yield Paragraph(f"... and {len(items) - limit:,} more; the JSON result lists them.")


def audit_blocks(
    audit: Audit, limit: int = PAGE_ROWS, only_likely: bool = False
) -> Iterator[Block]:
    """Up to `limit` findings of each kind."""

    def suspect(s: Suspect) -> Sequence[Sequence[str]]:
        first = (f"{s.score:.3f}", s.id, _label(s.label), _label(s.suggested), _text(s.text))
        return [first] + [
            ("", n.id, "", _label(n.label), f"  similarity {n.similarity:.2f}: {_text(n.text)}")
            for n in s.neighbors
        ]

    def group(found: Duplicates) -> Sequence[Sequence[str]]:
        # Each wording and label once, so that a few rows show how the copies differ.
        kinds = {(e.text, _label(e.label)): e for e in reversed(found.examples)}
        first, *rest = map(_example, list(reversed(kinds.values()))[:GROUP_ROWS])
        size = f"{len(found.examples):,} {'exact' if found.exact else 'near'}"
        return [(size, *first), *(("", *row) for row in rest)]

    counts = {
        "examples": audit.examples,
        "likely label errors": audit.likely_errors,
        "groups of conflicting duplicates": len(audit.conflicts),
        "groups of other duplicates": len(audit.duplicates),
        "outliers": len(audit.outliers),
        "pairs of overlapping labels": len(audit.overlaps),
        "labels with few examples": len(audit.small_labels),
    }
    yield Facts([(name, f"{count:,}") for name, count in counts.items()])
    likely = [each for each in audit.suspect_labels if each.likely]
    header: Sequence[str] = ("score", "id", "label", "suggested", "text")
    yield from _section("Likely label errors", header, likely, suspect, limit)
    if not only_likely and len(likely) < limit:
        others = audit.suspect_labels[len(likely) :]
        yield from _section("Less likely errors", header, others, suspect, limit - len(likely))
    header = ("copies", "id", "label", "text")
    yield from _section("Conflicting duplicates", header, audit.conflicts, group, limit)
    yield from _section("Other duplicates", header, audit.duplicates, group, limit)
    yield from _section(
        "Outliers",
        ("nearest similarity", "id", "label", "text"),
        audit.outliers,
        lambda each: [(f"{each.nearest.similarity:.2f}", *_example(each))],
        limit,
    )
    yield from _section(
        "Overlapping labels",
        ("confused", "of their examples", "label", "other label"),
        audit.overlaps,
        lambda each: [(f"{each.confused:,}", f"{each.share:.1%}", each.label, each.other)],
        limit,
    )
    yield from _section(
        "Labels with few examples",
        ("texts", "label", "nearest label"),
        audit.small_labels,
        lambda each: [(str(each.texts), each.label, _label(each.nearest))],
        limit,
    )


def discovery_blocks(found: Discovery, limit: int = PAGE_ROWS) -> Iterator[Block]:
    sampled = f", of which a random {found.sampled:,} are counted"
    yield Facts(
        [
            ("texts", f"{found.texts:,}{sampled if found.sampled < found.texts else ''}"),
            ("rejected", f"{found.rejected:,} ({found.rejected / found.sampled:.1%})"),
            ("proposed labels", f"{len(found.clusters):,}"),
            ("drift", YES_NO[found.drift.drifted]),
        ]
    )
    explanation = found.drift.explanation
    yield Paragraph(f"{explanation[0].upper()}{explanation[1:]}.")
    yield from _section(
        "Proposed labels",
        ("texts", "rejected", "name", "nearest label", "key words, and typical texts"),
        found.clusters,
        lambda c: [
            (f"{c.size:,}", f"{c.rejected:,}", c.name, _label(c.nearest), ", ".join(c.keywords)),
            *(("", "", "", "", f"  {_text(text)}") for text in c.typical),
        ],
        limit,
    )
    yield from _section(
        f"{plural(len(found.label_next), 'text')} to label next",
        ("best label", "probability", "text"),
        found.label_next,
        lambda c: [
            (_label(c.best), "rejected" if c.rejected else decimal(c.probability), _text(c.text))
        ],
        limit,
    )
