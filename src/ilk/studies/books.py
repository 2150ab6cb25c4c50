"""Books as sentences: from Project Gutenberg's plain text, or from the Freud study's JSON."""

import json
import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from ilk.classifiers.baselines.english import sentences
from ilk.errors import InputError, quote
from ilk.validation import text_at

FRONT_SHARE = 0.15  # of a book's length: the first chapter starts within it
MIN_WORDS = 3  # a shorter "sentence" is a heading, a citation or a broken abbreviation

_START = re.compile(r"^\W*START OF TH\w+ PROJECT GUTENBERG.*", re.M)
_END = re.compile(r"^\W*END OF (TH\w+ )?PROJECT GUTENBERG", re.M | re.I)
_CHAPTER = re.compile(r"(CHAPTER|LECTURES?) [IVXL\d]+\b.*|[IVXL]+\.?|[A-Z-]+ LECTURE")
_FIRST_CHAPTER = re.compile(r"(CHAPTER|LECTURE) [I1]\b.*|I\.?|FIRST LECTURE")
_INDEX = re.compile(r"([A-Z]+ )?INDEX\.?|BIBLIOGRAPHY\.?|THE END\.?")
_NOTES = re.compile(r"FOOTNOTES\W?")
_ASIDE = re.compile(r"\[|Footnote \w+:")
_MARKUP = re.compile(r"\[\w{1,4}\]|_")
_WORD = re.compile(r"[^\W\d_]{2,}")
# Each edition has its own quotes and dashes, which would give the book away.
_PLAIN = str.maketrans(
    dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | {"\u2014": "--", "\u2010": "-"}
)


@dataclass(frozen=True, slots=True)
class Passage:
    text: str
    book: str
    chapter: str


def read_book(path: Path) -> list[Passage]:
    """The chapters' sentences, without the license, front matter, notes and index.

    The book's title is the file's name, less a Gutenberg number at its end.
    """
    text = _START.split(_read(path), maxsplit=1)[-1]
    text = text[: end.start()] if (end := _END.search(text)) else text
    paragraphs = [part.strip() for part in re.split(r"\n\s*\n", text) if part.strip()]
    book = re.sub(r"[\s_]+", " ", re.sub(r"[_-]\d+$", "", path.stem)).title()
    return [
        Passage(sentence, book, str(chapter))
        for chapter, paragraph in _body(paragraphs)
        for sentence in sentences(" ".join(_MARKUP.sub("", paragraph).translate(_PLAIN).split()))
        if len(_WORD.findall(sentence)) >= MIN_WORDS
    ]


def _body(paragraphs: list[str]) -> Iterator[tuple[int, str]]:
    heads = [paragraph.partition("\n")[0].strip() for paragraph in paragraphs]
    ends = list(accumulate(map(len, paragraphs), initial=0))
    front, middle = heads[: bisect(ends, FRONT_SHARE * ends[-1])], bisect(ends, ends[-1] / 2)
    # A table of contents names the first chapter too, so the last mention is the real one.
    start = max((at for at, head in enumerate(front) if _FIRST_CHAPTER.fullmatch(head)), default=0)
    chapter, in_notes = 0, False
    for at, (head, paragraph) in enumerate(zip(heads, paragraphs, strict=True)):
        if at >= middle and any(map(_INDEX.fullmatch, _first_lines(paragraph))):
            return
        if at >= start and _CHAPTER.fullmatch(head):
            chapter, in_notes = chapter + 1, False
        elif _NOTES.fullmatch(head):
            in_notes = True
        elif at >= start and not (in_notes or paragraph.isupper() or _ASIDE.match(head)):
            yield max(chapter, 1), paragraph


def _first_lines(paragraph: str) -> list[str]:
    return [line.strip() for line in paragraph.split("\n", 2)[:2]]


def read_library(path: Path) -> list[Passage]:
    """From `{book: {chapter: [sentence, ...]}}`, without the sentences that are only a number."""
    try:
        books = json.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}); mend it") from None
    shape = "write it as {book: {chapter: [sentence, ...]}}"
    if not isinstance(books, dict):
        raise InputError(f"{path} does not hold an object of books; {shape}")
    passages = []
    for book, chapters in books.items():
        where = f"{path}, book {quote(book)}"
        if not isinstance(chapters, dict) or any(type(c) is not list for c in chapters.values()):
            raise InputError(f"{where} does not hold lists of sentences by chapter; {shape}")
        for chapter, lines in chapters.items():
            texts = (text_at(line, f"{where}: a sentence") for line in lines if not _number(line))
            passages += [Passage(" ".join(t.split()), book, chapter) for t in texts]
    return passages


def _number(line: object) -> bool:
    return isinstance(line, int | float) or (isinstance(line, str) and not _WORD.search(line))


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 at byte {error.start}; save it as UTF-8") from None
