"""Sending a call that is too large for one request in parts."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from ilk.client.session import TooLargeError
from ilk.errors import IlkError, InputError, ServiceError, warn

Result = TypeVar("Result")
Rows = Mapping[str, Sequence[Any] | None]
"""The fields of a body that have one value per row, such as `texts` and `vectors`."""
Reply = dict[str, Any]


def count_rows(rows: Rows) -> int:
    return max((len(values) for values in rows.values() if values is not None), default=0)


def in_parts(send: Callable[[Rows], Result], rows: Rows, most: int) -> Iterator[Result]:
    """`send` up to `most` rows at a time, in order. A part that is still too large is halved."""

    def between(start: int, stop: int) -> Iterator[Result]:
        try:
            yield send({name: values and values[start:stop] for name, values in rows.items()})
            return
        except InputError as error:
            if stop - start < 2 or not isinstance(error, TooLargeError):
                if start:  # the server counts positions within the part
                    error.args = (f"counting from row {start:,}: {error}",)
                raise
        middle = (start + stop) // 2
        yield from between(start, middle)
        yield from between(middle, stop)

    count = count_rows(rows)
    for start in range(0, count or 1, most):
        yield from between(start, min(start + most, count))


def edit_in_parts(
    send: Callable[[Rows, bool], Reply], rows: Rows, most: int, dry_run: bool
) -> list[Reply]:
    """`send(part, dry_run)`. Of several parts, none is made until each has passed a dry run."""
    if (count := count_rows(rows)) <= most:
        try:
            return [send(rows, dry_run)]
        except TooLargeError:
            if count < 2:
                raise
    rehearsed = list(in_parts(lambda part: (part, send(part, True)), rows, most))
    if dry_run:
        return [reply for _, reply in rehearsed]
    replies: list[Reply] = []
    stored = 0
    for part, _ in rehearsed:
        try:
            replies.append(send(part, False))
        except IlkError as error:
            if not replies:
                raise
            raise ServiceError(
                f"the first {stored:,} of {count:,} rows are stored, up to revision "
                f"{replies[-1]['revision']}, but the next part failed: {error}"
            ) from error
        stored += count_rows(part)
    warn(f"this edit was too large for one request, so it is {len(replies)} edits for `undo`")
    return replies
