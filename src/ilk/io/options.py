"""What the user says about a file: its format, and the names of its columns."""

import codecs
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from ilk.errors import InputError, parameter

TABLE_FORMATS = ("csv", "tsv", "jsonl", "json", "xlsx", "parquet")
READ_FORMATS = (*TABLE_FORMATS, "lines", "fasttext", "rasa")
_FORMAT_OF_SUFFIX = {f".{format}": format for format in TABLE_FORMATS} | {
    ".ndjson": "jsonl",
    ".yml": "rasa",
    ".yaml": "rasa",
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Column names match ignoring case and surrounding spaces.

    A name may also be a dotted path into a column, or without a header a position from 1.
    """

    text: tuple[str, ...] = ()
    """Columns to join with line breaks. Default: `text`, or the only column."""
    label: str | tuple[str, ...] = ()
    """One column or several. Default: `label`, if there is such a column."""
    id: str | None = None
    group: str | None = None
    multi_label: str | None = None
    """The separator that splits a label cell."""
    encoding: str = "utf-8"
    format: str | None = None
    """One of `READ_FORMATS`. Default: by the file's name, else by its first line."""
    header: bool = True
    """Whether a CSV, TSV or xlsx file has a row of column names."""
    label_names: tuple[str, ...] = ()
    """The labels that class numbers from 0, or the positions of a 0/1 vector, stand for."""
    none_label: str | None = None
    """The label that means "none of these"."""

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label

    @property
    def named_columns(self) -> list[str]:
        """The columns that the user asked for, which therefore must exist."""
        return [name for name in (*self.text, *self.labels, self.id, self.group) if name]

    @property
    def known_keys(self) -> set[str]:
        """The `column_key` of each name by which a header can be recognized."""
        names = [*(self.text or ["text"]), *(self.labels or ["label"]), *self.named_columns]
        return {column_key(part) for name in names for part in (name, name.partition(".")[0])}


def column_key(name: str) -> str:
    """What two spellings of one column name have in common."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """In lower case, and without `.gz`."""
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


def format_by_name(path: Path) -> str | None:
    return _FORMAT_OF_SUFFIX.get(suffix_of(path))


def codec_name(encoding: str, option: str) -> str:
    """Python's name for the text encoding that was given as `option`."""
    try:
        "".encode(encoding)  # unlike `lookup`, it refuses codecs such as "hex"
    except (LookupError, ValueError):
        raise InputError(
            f"unknown encoding {encoding!r}; "
            f"give {parameter(option)} a name such as utf-8-sig, cp1252 or utf-16"
        ) from None
    return codecs.lookup(encoding).name
