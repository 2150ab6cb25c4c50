"""Read JSON Lines and JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from ilk.errors import parameter
from ilk.io.cells import JSON_DECODER, to_json
from ilk.io.header import refuse_duplicates
from ilk.io.options import ReadOptions, column_key
from ilk.io.source import Record, Records, Source, mistake

_COLUMN_SEARCH_RECORDS = 1000  # keys may be left out of a record, so one is not enough
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_GAP = re.compile(r"\s*,?\s*")


def read_json_lines(source: Source, lines: Iterator[str], options: ReadOptions) -> Records:
    values = (
        (number, _parse(source.name, number, line.rstrip()))
        for number, line in enumerate(lines, 1)
        if line.strip()
    )
    # To look ahead in a pipe would hold back the first answer.
    ahead = 1 if source.size is None else _COLUMN_SEARCH_RECORDS
    columns, records = _tabulate(source.name, values, ahead, options)
    return Records(columns, records, source.fraction_read)


def read_json(source: Source, lines: Iterator[str], options: ReadOptions) -> Records:
    """Read an array of records, or records that follow one another."""
    text = "".join(lines).rstrip()
    start, end = len(text) - len(text.lstrip()), len(text)
    if text.startswith("[", start):
        _parse(source.name, 1, text, check_strings=False)
        start, end = start + 1, end - 1
    position = 0

    def values() -> Iterator[tuple[int, Any]]:
        nonlocal position
        line, stop = 1, start
        while (gap := _GAP.match(text, stop)) and gap.end() < end:
            line += text.count("\n", position, gap.end())
            position = gap.end()
            try:
                value, stop = JSON_DECODER.raw_decode(text, position)
            except (ValueError, RecursionError) as error:
                raise _bad_json(source.name, 1, error) from error
            _refuse_surrogates(source.name, line, text[position:stop], value)
            yield line, value
        position = len(text)

    columns, records = _tabulate(source.name, values(), _COLUMN_SEARCH_RECORDS, options)
    return Records(columns, records, lambda: position / len(text) if text else 1.0)


def _parse(name: str, line: int, text: str, check_strings: bool = True) -> Any:
    try:
        value = JSON_DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise _bad_json(name, line, error) from error
    if check_strings:
        _refuse_surrogates(name, line, text, value)
    return value


def _bad_json(name: str, first_line: int, error: Exception) -> Exception:
    line, cause = first_line, "a number is too long or the nesting too deep"
    if isinstance(error, json.JSONDecodeError):
        line += error.lineno - 1
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
    return mistake(
        name, line, f"bad JSON ({cause}); mend it, or name another {parameter('format')}"
    )


def _refuse_surrogates(name: str, line: int, text: str, value: Any) -> None:
    if _SURROGATE_ESCAPE.search(text):
        try:
            to_json(value).encode()
        except UnicodeEncodeError as error:
            half = ascii(error.object[error.start])
            problem = f"{half} is a lone surrogate, half of a character; remove or complete it"
            raise mistake(name, line, problem) from error


def _tabulate(
    name: str, values: Iterable[tuple[int, Any]], ahead: int, options: ReadOptions
) -> tuple[tuple[str, ...], Iterator[Record]]:
    """The keys of the first `ahead` records, and all records with keys spelled as first seen."""
    spellings: dict[str, str] = {}
    columns: dict[str, str] = {}

    def as_record(line: int, value: Any) -> Record:
        if isinstance(value, str):
            value = {"text": value}
        if not isinstance(value, dict):
            raise mistake(name, line, 'this record is not an object; write it as {"text": "..."}')
        for key in value:
            if key not in spellings:
                spellings[key] = columns.setdefault(column_key(key), key.strip())
        fields = {spellings[key]: item for key, item in value.items()}
        if len(fields) < len(value):
            refuse_duplicates(f"{name}, line {line}", value)
        return line, fields

    records = (as_record(line, value) for line, value in values)
    head = list(islice(records, ahead))
    if not head:  # no record lacks the columns that the user expects
        return tuple(dict.fromkeys([*(options.text or ["text"]), *options.named_columns])), records
    found = tuple(columns.values())
    columns.setdefault("label", "label")  # `Table` looks for this spelling in later records
    return found, chain(head, records)
