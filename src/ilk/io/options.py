"""What the user says about a file: its format, and the names of its columns."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

TABLE_FORMATS = ("csv", "tsv", "jsonl", "json", "xlsx", "parquet")
READ_FORMATS = (*TABLE_FORMATS, "lines", "fasttext")
_FORMAT_OF_SUFFIX = {f".{format}": format for format in TABLE_FORMATS} | {".ndjson": "jsonl"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Column names match ignoring case and surrounding spaces."""

    text: tuple[str, ...] = ()
    """Columns to join with line breaks. Default: `text`, or the only column."""
    label: str | None = None
    """Default: `label`, if there is such a column."""
    id: str | None = None
    group: str | None = None
    multi_label: str | None = None
    """The separator that splits a label cell."""
    encoding: str = "utf-8"
    format: str | None = None
    """One of `READ_FORMATS`. Default: by the file's name, else by its first line."""

    @property
    def named_columns(self) -> list[str]:
        """The columns that the user asked for, which therefore must exist."""
        return [name for name in (*self.text, self.label, self.id, self.group) if name]

    @property
    def known_keys(self) -> set[str]:
        """The `column_key` of each name by which a header can be recognized."""
        names = [*(self.text or ["text"]), self.label or "label", *self.named_columns]
        return set(map(column_key, names))


def column_key(name: str) -> str:
    """What two spellings of one column name have in common."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_by_name(path: Path) -> str | None:
    suffix = Path(path.stem).suffix if is_gzipped(path) else path.suffix
    return _FORMAT_OF_SUFFIX.get(suffix.lower())
