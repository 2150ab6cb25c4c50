"""An open file or pipe, and the `Records` that every format's reader returns."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ilk import limits
from ilk.errors import IlkError, IlkWarning, InputError, parameter
from ilk.io.batch import Batch
from ilk.io.options import codec_name, is_gzipped

BLOCK_BYTES = 2**18  # a few thousand short texts: enough to keep every core busy
BLOCK_LINES = 4_096


@dataclass(frozen=True)
class Records:
    columns: tuple[str, ...]
    batches: Iterator[Batch]
    fraction_read: Callable[[], float | None]
    label_column: str | None = None
    """The column that holds the labels, where the format itself says so."""
    repeated: frozenset[str] = frozenset()
    """The names that several columns share. A cell is then the list of their filled cells."""
    header_is_guess: bool = False
    """No name in the header was recognized, so it may be a row of data."""
    by_position: bool = False
    """There is no header."""
    prefix: str = ""
    """The dotted path at which a JSON document holds the records, with a dot at its end."""


@dataclass(frozen=True)
class Block:
    """Lines that arrived together, with their line ends."""

    first: int
    """The number of the first line."""
    lines: list[str]

    def numbered(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.lines, self.first)


def mistake(name: str, line: int, problem: str) -> InputError:
    return InputError(f"{name}, line {line}: {problem}")


def unreadable(name: str | Path, error: OSError) -> InputError:
    return InputError(f"cannot read {name}: {error.strerror}; check the path and its permissions")


@contextmanager
def reading_binary(name: str, format: str) -> Iterator[None]:
    """The libraries for xlsx and Parquet raise errors of many types at a damaged file."""
    try:
        yield
    except (IlkError, IlkWarning, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{name} is damaged or is not {format} ({cause}); "
            f"save it again, or name its {parameter('format')}"
        ) from error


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
        self._chunk_start = 0
        self._share_of_chunk = 1.0
        """How many of the latest chunk's lines have been handed out."""

    def fraction_read(self) -> float | None:
        if self.size is None:
            return None
        if self._file.closed or not self.size:
            return 1.0
        end = self._file.tell()
        return min((end - (end - self._chunk_start) * (1 - self._share_of_chunk)) / self.size, 1)

    def seekable(self) -> IO[bytes]:
        """For the formats that keep their index at the end. A pipe is read whole."""
        return io.BytesIO(self._file.read()) if self.size is None else self._file

    def chunks(self, encoding: str) -> Iterator[str]:
        """The decoded text. From a pipe, a chunk is what has arrived: it never waits for more."""
        raw: Any = gzip.GzipFile(fileobj=self._file) if is_gzipped(self.path) else self._file
        read = raw.read1 if self.size is None else raw.read
        codec = codec_name(encoding, "encoding")
        decoder = io.IncrementalNewlineDecoder(  # it keeps "\r\n" in one chunk
            codecs.getincrementaldecoder("utf-8-sig" if codec == "utf-8" else codec)(), False
        )
        line = 1
        try:
            while data := read(BLOCK_BYTES):
                yield (chunk := decoder.decode(data))
                line += chunk.count("\n") or chunk.count("\r")
                self._chunk_start = self._file.tell() if self.size else 0
            yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise mistake(
                self.name,
                line + len((before + b".").splitlines()) - 1,
                f"this is not {encoding} text; save the file as UTF-8, or name its encoding, "
                f"as in {parameter('encoding', 'cp1252')} or {parameter('encoding', 'utf-16')}",
            ) from error
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            problem = f"the gzip data is damaged ({error}); get a fresh copy of the file"
            raise mistake(self.name, line, problem) from error
        except OSError as error:
            raise unreadable(self.name, error) from error

    def blocks(self, chunks: Iterable[str]) -> Iterator[Block]:
        """The lines that each chunk completes."""
        first, unfinished, length = 1, list[str](), 0
        for chunk in chunks:
            lines = io.StringIO(chunk, newline="").readlines()
            length += len(lines[0]) if lines else 0
            if length > limits.LINE_CHARACTERS:
                limit = f"the limit of {limits.LINE_CHARACTERS:,} characters"
                raise mistake(self.name, first, f"the line is longer than {limit}; split it")
            rest = lines.pop() if lines and lines[-1][-1] not in "\r\n" else ""
            if lines:
                lines[0] = "".join([*unfinished, lines[0]])
                unfinished, length = [], len(rest)
            unfinished.append(rest)
            for start in range(0, len(lines), BLOCK_LINES):
                self._share_of_chunk = min((start + BLOCK_LINES) / len(lines), 1)
                yield Block(first + start, lines[start : start + BLOCK_LINES])
            first += len(lines)
        if length:
            yield Block(first, ["".join(unfinished)])

    def whole(self, chunks: Iterable[str]) -> str:
        """All the text. Gzip data or a pipe could hold more than any memory, so it has a limit."""
        parts, room = [], max(limits.DOCUMENT_CHARACTERS, self.size or 0)
        for chunk in chunks:
            parts.append(chunk)
            if (room := room - len(chunk)) < 0:
                raise InputError(
                    f"{self.name} must be loaded whole, and is longer than the limit of "
                    f"{limits.DOCUMENT_CHARACTERS:,} characters; save it as a plain file, "
                    "or as JSON Lines"
                )
        return "".join(parts)
