"""The errors and warnings that ilk raises on purpose."""


class IlkError(Exception):
    """A problem that the user can mend. The message is one line: the cause, then the remedy."""


class InputError(IlkError, ValueError):
    """A text, label, file or option that ilk cannot use. Nothing was changed."""


class NotFoundError(IlkError, LookupError):
    """No such collection, example or label."""


class StoreError(IlkError):
    """The store cannot be read or written: damaged, full, locked or read-only."""


class IlkWarning(UserWarning):
    """The work was done, but its result may not be what the user expects."""


def missing_extra(need: str, extra: str) -> IlkError:
    """The error for a feature whose optional dependency is not installed."""
    return IlkError(f"{need} needs ilk's '{extra}' extra: pip install '.[{extra}]' in a checkout")
