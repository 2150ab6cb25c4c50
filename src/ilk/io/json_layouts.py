"""Find the records of a JSON document that is one object: under a key, or column by column."""

from collections.abc import Iterator
from typing import Any

from ilk.errors import InputError, parameter, quote
from ilk.io.label_studio import is_task
from ilk.io.options import ReadOptions, column_key

_MAX_DEPTH = 8  # of the key that holds the records; deeper than any known export


def is_wrapper(value: Any, options: ReadOptions) -> bool:
    """Whether a JSON value would hold records, if it were the whole document."""
    if not isinstance(value, dict) or is_task(value):
        return False
    if _as_columns(value, options) is not None:
        return True
    lists = dict(_record_lists(value))
    if _holding_texts(lists, options, by_path=True):
        return True
    return bool(lists) and not _has_column(value, _text_name(options))


def unwrap(name: str, document: dict[str, Any], options: ReadOptions) -> tuple[str, list[Any]]:
    """The records of a wrapper, after their dotted path with a dot at its end."""
    if (records := _as_columns(document, options)) is not None:
        return "", records
    lists = dict(_record_lists(document))
    paths = (
        _holding_texts(lists, options, by_path=True)
        or _holding_texts(lists, options, by_path=False)
        or list(lists)
    )
    if len(paths) > 1:
        listed = ", ".join(quote(path.removesuffix(".")) for path in paths[:20])
        raise InputError(
            f"{name} has records under several keys ({listed}); choose one in the text's "
            f"path, as in {parameter('text', paths[0] + _text_name(options))}"
        )
    return paths[0], lists[paths[0]]


def _text_name(options: ReadOptions) -> str:
    return options.text[0] if options.text else "text"


def _has_column(record: dict[str, Any], name: str) -> bool:
    """Whether it has the key `name`, or the one with which that dotted path starts."""
    return not {column_key(name), column_key(name.partition(".")[0])}.isdisjoint(
        map(column_key, record)
    )


def _holding_texts(lists: dict[str, list[Any]], options: ReadOptions, by_path: bool) -> list[str]:
    """The paths of the lists that have the text column; `by_path`, if its name starts with them."""
    name = column_key(_text_name(options))
    return [
        path
        for path, records in lists.items()
        if (not by_path or (path and name.startswith(column_key(path))))
        and (_has_column(records[0], name.removeprefix(column_key(path))) or is_task(records[0]))
    ]


def _record_lists(value: dict[str, Any], path: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, item in value.items():
        if isinstance(item, list) and item and isinstance(item[0], dict):
            yield f"{path}{key}.", item
        elif isinstance(item, dict) and path.count(".") < _MAX_DEPTH:
            yield from _record_lists(item, f"{path}{key}.")


def _as_columns(document: dict[str, Any], options: ReadOptions) -> list[Any] | None:
    """The records, if each key holds a column: a list, or an object by row as pandas writes."""
    columns = list(document.values())
    if column_key(_text_name(options)) not in map(column_key, document):
        return None
    if all(isinstance(each, dict) and each.keys() == columns[0].keys() for each in columns):
        if len(columns) == 1 and not all(map(str.isdecimal, columns[0])):
            return None  # one record, whose text is an object
        columns = [[column[row] for row in columns[0]] for column in columns]
    if not all(isinstance(each, list) and len(each) == len(columns[0]) for each in columns):
        return None
    return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]
