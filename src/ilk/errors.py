"""The errors and warnings that ilk raises on purpose."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

Spelling = Callable[[str, object], str]
"""How an interface writes a parameter's name and value. The value `...` stands for any."""

ERROR_HEADER = "ilk-error"
"""The HTTP header in which the service names the class of an error."""

_spellings: list[Spelling] = [lambda name, value: name + ("=" if value is ... else f"={value!r}")]


class IlkError(Exception):
    """A problem that the user can mend. The message is one line: the cause, then the remedy."""


class InputError(IlkError, ValueError):
    """A text, label, file or option that ilk cannot use. Nothing was changed."""


class NeedsForceError(InputError):
    """An edit that removes so much that it is probably a mistake. Nothing was changed."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}; if that is meant, pass {parameter('force', True)}"


class NeedsRefitError(InputError):
    """An edit that cannot be made without a refit, which the call forbade. Nothing was changed."""


class OutdatedError(InputError):
    """Another edit came between reading a collection and editing it. Nothing was changed."""


class NotFoundError(IlkError, LookupError):
    """No such collection, example or label."""


class StoreError(IlkError):
    """The store cannot be read or written: damaged, full, locked or read-only."""


class ServiceError(StoreError):
    """A server gave no answer: it is away, busy or at fault, or it refuses the key."""


class EncoderError(IlkError):
    """A collection's encoder cannot be loaded or run. The call itself was right."""


class IlkWarning(UserWarning):
    """The work was done, but its result may not be what the user expects."""


def warn(message: str) -> None:
    """An `IlkWarning` that points at the caller's line, not at ilk's."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] == "ilk":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, IlkWarning, stacklevel=level)


def parameter(name: str, value: object = ...) -> str:
    """A parameter for a message, as its reader writes it: `dry_run=True`, or `--dry-run`."""
    return _spellings[-1](name, value)


@contextmanager
def spelling_parameters(spelling: Spelling) -> Iterator[None]:
    """Within this block, the messages of every thread name parameters in this way."""
    _spellings.append(spelling)
    try:
        yield
    finally:
        _spellings.remove(spelling)


def quote(value: object, width: int = 60) -> str:
    """A user's value for a one-line message: escaped, and shortened if long."""
    too_long = isinstance(value, int) and value.bit_length() > 4_000  # `repr` refuses it
    shown = "a huge number" if too_long else repr(value)
    return shown if len(shown) <= width else f"{shown[: width - 4]}...{shown[-1]}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def no_such_label(labels: Iterable[str]) -> NotFoundError:
    return NotFoundError(f"no example has the label {quote(min(labels))}; `info` lists them")


def missing_extra(need: str, extra: str) -> IlkError:
    """The error for a feature whose optional dependency is not installed."""
    return IlkError(f"{need} needs ilk's '{extra}' extra: pip install '.[{extra}]' in a checkout")
