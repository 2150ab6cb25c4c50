"""A page made of blocks. Every string in a block is text, never markup."""

import base64
import re
from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path

from ilk.io.writer import explained, replacement
from ilk.reports import FilePath

CSP = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
MAX_UNBROKEN = 32  # characters of a cell
_NUMERIC = re.compile(r"[-+\u2212\u2013]?|[-+\u2212<]?\d[\d,.%x s()\[\]to\u2013\u00b1]*")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2
    """Those of level 2 make up the table of contents."""


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Facts:
    """A row of named figures."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    marked: AbstractSet[int] = frozenset()
    """The rows that stand out."""


@dataclass(frozen=True)
class Figure:
    """Figures in a row sit side by side, unless `wide`."""

    image: bytes
    caption: str
    kind: str = "png"
    """Or "svg+xml"."""
    wide: bool = False


Block = Heading | Paragraph | Facts | Table | Figure


def write_page(path: FilePath, title: str, blocks: Iterable[Block]) -> None:
    """If it fails, an existing file stays as it was."""
    content = render(title, list(blocks)).encode(errors="replace")
    with explained(str(path)), replacement(Path(path)) as file:
        file.write(content)


def render(title: str, blocks: Sequence[Block]) -> str:
    links = [
        f'<a href="#part{place}">{escape(block.text)}</a>'
        for place, block in enumerate(blocks)
        if isinstance(block, Heading) and block.level == 2
    ]
    body = "\n".join(_block(place, block) for place, block in enumerate(blocks))
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{CSP}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{style}</style></head>\n"
        f"<body><h1>{escape(title)}</h1><nav>{''.join(links) if len(links) > 2 else ''}</nav>\n"
        f"<main>\n{body}\n</main></body></html>\n"
    )


def _block(place: int, block: Block) -> str:
    match block:
        case Heading(text, level):
            return f'<h{level} id="part{place}">{escape(text)}</h{level}>'
        case Paragraph(text):
            return f"<p>{escape(text)}</p>"
        case Facts(pairs):
            items = (f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in pairs)
            return f"<dl>{''.join(items)}</dl>"
        case Table():
            return _table(block)
        case Figure(image, caption, kind, wide):
            source = f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
            return (
                f'<figure class="{"wide" if wide else ""}">'
                f'<img src="{source}" alt="{escape(caption)}">'
                f"<figcaption>{escape(caption)}</figcaption></figure>"
            )


def _kind(cells: Sequence[str]) -> str:
    if all(map(_NUMERIC.fullmatch, cells)):
        return "number"
    return "short" if max(map(len, cells)) <= MAX_UNBROKEN else "long"


def _table(table: Table) -> str:
    columns = zip(table.header, *table.rows, strict=True)
    kinds = [f' class="{_kind(cells[1:])}"' for cells in columns]

    def line(cells: Sequence[str], tag: str, marked: bool = False) -> str:
        inner = (f"<{tag}{k}>{escape(cell)}</{tag}>" for cell, k in zip(cells, kinds, strict=True))
        return ('<tr class="marked">' if marked else "<tr>") + "".join(inner) + "</tr>"

    rows = "\n".join(line(row, "td", at in table.marked) for at, row in enumerate(table.rows))
    head = line(table.header, "th")
    return f'<div class="table"><table><thead>{head}</thead><tbody>{rows}</tbody></table></div>'
