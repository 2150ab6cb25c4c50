"""Other libraries' errors as one line that the user can act on."""

from collections.abc import Iterator
from contextlib import contextmanager

from ilk.errors import IlkError, InputError

LONGEST_CAUSE = 200


@contextmanager
def explained(problem: str, remedy: str) -> Iterator[None]:
    """Raise any failure inside as "problem (cause); remedy"."""
    try:
        yield
    except IlkError:
        raise
    except Exception as error:  # the hub, tokenizers and ONNX Runtime share no narrower base
        cause = str(error).strip().partition("\n")[0][:LONGEST_CAUSE]
        raise InputError(f"{problem} ({type(error).__name__}: {cause}); {remedy}") from error
