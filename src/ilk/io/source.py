"""An open file or pipe, and the `Records` that every format's reader returns."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ilk.errors import InputError, parameter
from ilk.io.options import is_gzipped

Record = tuple[int, dict[str, Any]]
"""The line on which a record starts, and its values by column."""


@dataclass(frozen=True)
class Records:
    columns: tuple[str, ...]
    records: Iterator[Record]
    fraction_read: Callable[[], float | None]
    header_is_guess: bool = False
    """No name in the header was recognized, so it may be a row of data."""


def mistake(name: str, line: int, problem: str) -> InputError:
    return InputError(f"{name}, line {line}: {problem}")


def unreadable(name: str | Path, error: OSError) -> InputError:
    return InputError(f"cannot read {name}: {error.strerror}; check the path and its permissions")


class Source:
    """A file, a pipe, or standard input for the path `-`. Closing `stack` releases it."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path, self.stack = path, stack
        is_stdin = str(path) == "-"
        self.name = "standard input" if is_stdin else str(path)
        try:
            self._file: IO[bytes] = (
                sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
            )
        except OSError as error:
            raise unreadable(path, error) from error
        self.size = path.stat().st_size if not is_stdin and path.is_file() else None

    def fraction_read(self) -> float | None:
        if self.size is None:
            return None
        return 1.0 if self._file.closed or not self.size else min(self._file.tell() / self.size, 1)

    def seekable(self) -> IO[bytes]:
        """For the formats that keep their index at the end. A pipe is read whole."""
        return io.BytesIO(self._file.read()) if self.size is None else self._file

    def lines(self, encoding: str) -> Iterator[str]:
        """The decoded lines, with their line ends."""
        raw: Any = gzip.GzipFile(fileobj=self._file) if is_gzipped(self.path) else self._file
        try:
            codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            text = io.TextIOWrapper(raw, codec, newline="")
        except LookupError:
            raise InputError(
                f"unknown encoding {encoding!r}; "
                f"give {parameter('encoding')} a name such as cp1252 or utf-16"
            ) from None
        self.stack.callback(text.detach)  # or it would close standard input
        count = 0
        try:
            for line in text:
                count += 1
                yield line
        except UnicodeError as error:
            # Decoding runs a block ahead of the lines handed out.
            ahead = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise mistake(
                self.name,
                count + len((ahead + b".").splitlines()),
                f"this is not {encoding} text; save the file as UTF-8, or name its encoding, "
                f"as in {parameter('encoding', 'cp1252')} or {parameter('encoding', 'utf-16')}",
            ) from error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            problem = f"the gzip data is damaged ({error}); get a fresh copy of the file"
            raise mistake(self.name, count + 1, problem) from error
        except OSError as error:
            raise unreadable(self.name, error) from error
