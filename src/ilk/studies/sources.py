"""The studies' public files, read as they are published."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ilk.classifiers.baselines.english import LINK, TYPE_CODE
from ilk.errors import InputError, quote
from ilk.io import ReadOptions, open_table
from ilk.io.options import column_key
from ilk.records import Example

MASK = "type"
GENDERS = ("female", "male")
_TYPE_WORD = re.compile(rf"[^\W\d_]*?{TYPE_CODE.pattern}[^\W\d_]*", re.IGNORECASE)


@dataclass(frozen=True)
class Folder:
    """Where a study's files are: in `path`, or in its subfolder that is named after the study."""

    path: Path
    study: str

    def find(self, *patterns: str) -> list[Path]:
        """The files that match the first pattern that any file does."""
        found = (
            sorted(filter(Path.is_file, folder.glob(pattern)))
            for folder in (self.path / self.study, self.path)
            for pattern in patterns
        )
        return next(filter(None, found), [])

    def need(self, *patterns: str, source: str) -> list[Path]:
        if found := self.find(*patterns):
            return found
        raise InputError(f"{self.path} has no {' or '.join(patterns)}; get it from {source}")


def _cells(path: Path, *columns: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's line, and its cells in these columns."""
    try:
        table = open_table(str(path), ReadOptions(text=columns[:1]))
    except InputError as error:  # its remedy would name options that a study does not have
        problem = f"{path} is unreadable or has no column {columns[0]!r}"
        raise InputError(f"{problem}; use the file as published") from error
    with table:
        names = {column_key(name): name for name in table.columns}
        if missing := [name for name in columns if column_key(name) not in names]:
            raise InputError(f"{path} has no column {missing[0]!r}; use the file as published")
        for row in table:
            cells = (row.fields.get(names[column_key(column)]) for column in columns)
            yield row.line, [str(cell or "").strip() for cell in cells]


def read_tweets(path: Path) -> list[str]:
    return [text for _, (text,) in _cells(path, "content") if text]


@dataclass(frozen=True)
class Person:
    type: str
    posts: list[str]


def read_people(path: Path) -> list[Person]:
    people = []
    for line, (posts, kind) in _cells(path, "posts", "type"):
        if not TYPE_CODE.fullmatch(kind):
            raise InputError(f"{path}, line {line}: {quote(kind)} is not a type like INFP; mend it")
        if written := [post for post in posts.strip("'").split("|||") if post.strip()]:
            people.append(Person(kind.upper(), written))
    return people


def pooled(posts: list[str], masked: bool) -> str:
    """A person's posts as one text. A link keeps its site only: the rest is noise to an encoder."""
    text = LINK.sub(lambda link: "/".join(link[0].split("/")[:3]), "\n".join(posts))
    return _TYPE_WORD.sub(MASK, text) if masked else text


def read_artworks(path: Path) -> list[Example]:
    """The titled works of one artist whose gender is given as female or male."""
    works = []
    for _, (title, artist, gender) in _cells(path, "Title", "Artist", "Gender"):
        gender = gender.removeprefix("(").removesuffix(")").lower()
        if title and artist and gender in GENDERS:
            works.append(Example(title, (gender,), None, {"artist": artist}))
    return works


def read_titles(path: Path) -> list[Example]:
    """The MoMA study's own rows: `title,nationality,gender`, with no header and no quoting."""
    works = []
    with open_table(str(path), ReadOptions(format="lines")) as table:
        for row in filter(lambda row: row.text.strip(), table):
            title, *rest = row.text.rsplit(",", 2)
            if len(rest) != 2 or (gender := rest[1].strip().lower()) not in GENDERS:
                raise InputError(
                    f"{path}, line {row.line} is not title,nationality,gender; mend or remove it"
                )
            works.append(Example(title.strip(), (gender,)))
    return works
