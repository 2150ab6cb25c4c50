"""Other libraries' errors as one line that the user can act on."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from ilk.blocking import WouldBlock
from ilk.errors import EncoderError, IlkError, InputError

MAX_CAUSE_LENGTH = 200


@contextmanager
def explained(problem: str, remedy: str) -> Iterator[None]:
    """Raise any failure inside as "problem (cause); remedy"."""
    try:
        yield
    except (IlkError, WouldBlock):
        raise
    except Exception as error:  # the hub, tokenizers and ONNX Runtime share no narrower base
        line = str(error).strip().partition("\n")[0]
        cause = textwrap.shorten(line, MAX_CAUSE_LENGTH, placeholder=" ...")
        raise InputError(f"{problem} ({type(error).__name__}: {cause}); {remedy}") from error


@contextmanager
def as_encoder_error(problem: str, remedy: str) -> Iterator[None]:
    """`explained` for a collection's own encoder: a failure is not the caller's mistake."""
    try:
        with explained(problem, remedy):
            yield
    except EncoderError:
        raise
    except IlkError as error:
        raise EncoderError(str(error)) from error
