"""Read JSON Lines and JSON."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

from ilk.errors import parameter
from ilk.io.batch import RECORDS_PER_BATCH, Batch, Record
from ilk.io.cells import JSON_DECODER, to_json
from ilk.io.header import refuse_duplicates
from ilk.io.json_layouts import is_wrapper, unwrap
from ilk.io.label_studio import Tasks, is_task
from ilk.io.options import ReadOptions, column_key
from ilk.io.rasa import RASA_JSON_PREFIX, RASA_LABEL
from ilk.io.source import Block, Records, Source, mistake

Values = list[tuple[int, Any]]
"""JSON values that were read together, each with its line."""

_COLUMN_SEARCH_RECORDS = 1000  # keys may be left out of a record, so one is not enough
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_GAP = re.compile(r"\s*,?\s*")


def read_json_lines(source: Source, blocks: Iterator[Block], options: ReadOptions) -> Records:
    def values(block: Block) -> Values:
        lines = ((number, line.rstrip()) for number, line in block.numbered())
        return [(number, _parse(source.name, number, line)) for number, line in lines if line]

    # To look ahead in a pipe would hold back the first answer.
    ahead = 1 if source.size is None else _COLUMN_SEARCH_RECORDS
    groups = filter(None, map(values, blocks))
    return _tabulate(source.name, groups, ahead, options, source.fraction_read)


def read_json(source: Source, text: str, options: ReadOptions) -> Records:
    """Read an array of records, records that follow one another, or an object that holds them."""
    text = text.rstrip()
    start, end = len(text) - len(text.lstrip()), len(text)
    if is_array := text.startswith("[", start):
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

    def fraction_read() -> float:
        return position / len(text) if text else 1.0

    groups = _in_groups(values())
    return _tabulate(source.name, groups, _COLUMN_SEARCH_RECORDS, options, fraction_read, is_array)


def _in_groups(values: Iterator[tuple[int, Any]]) -> Iterator[Values]:
    while group := list(islice(values, RECORDS_PER_BATCH)):
        yield group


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
    name: str,
    groups: Iterator[Values],
    ahead: int,
    options: ReadOptions,
    fraction_read: Callable[[], float | None],
    is_array: bool = False,
) -> Records:
    """The columns are the keys of the first `ahead` records. Keys are spelled as first seen."""
    first, prefix = next(groups, []), ""
    if not is_array and len(first) == 1 and is_wrapper(document := first[0][1], options):
        first += next(groups, [])
        if len(first) == 1:
            prefix, inner = unwrap(name, document, options)
            groups, ahead = _in_groups(enumerate(inner, 1)), _COLUMN_SEARCH_RECORDS
            first = next(groups, [])
    groups = chain([first], groups)
    tasks = Tasks(name, options) if first and is_task(first[0][1]) else None
    if tasks:  # the first annotation, which names the label column, may come late
        groups, ahead = tasks.flatten(groups), sys.maxsize if is_array else ahead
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

    head: list[Values] = []
    while sum(map(len, head)) < ahead and (group := next(groups, None)):
        head.append(group)
    for line, value in islice(chain.from_iterable(head), ahead):
        as_record(line, value)
    # Of no records, none lacks the columns that the user expects.
    expected = dict.fromkeys([*(options.text or ["text"]), *options.named_columns])
    found = tuple(columns.values() if head else expected)
    columns.setdefault("label", "label")  # `Table` looks for this spelling in later records
    batches = (Batch.of(as_record(*each) for each in group) for group in chain(head, groups))
    label = tasks.label_column() if tasks else RASA_LABEL if prefix == RASA_JSON_PREFIX else None
    return Records(found, batches, fraction_read, label_column=label, prefix=prefix)
