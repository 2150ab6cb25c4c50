"""Write rows to a file that appears only once it is complete, or straight to a pipe."""

import codecs
import errno
import functools
import gzip
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from ilk.errors import InputError, parameter
from ilk.io.batch import Batch, in_batches
from ilk.io.cells import CONTROL_CODES, to_json
from ilk.io.header import refuse_duplicates
from ilk.io.options import TABLE_FORMATS, codec_name, format_by_name, is_gzipped
from ilk.io.sinks import BINARY_SINKS, TEXT_SINKS, DoesNotFitError, Write

_DEVICE_FOLDERS = ("/dev", "/dev/fd", "/proc/self/fd")
_WRITE_ERRORS = (OSError, UnicodeEncodeError, DoesNotFitError)
_GZIP_LEVEL = 6  # the gzip program's default; Python's 9 is much slower for little gain


@contextmanager
def open_writer(
    target: str | Path,
    columns: Sequence[str],
    format: str | None = None,
    scratch: Path | None = None,
    encoding: str | None = None,
) -> Iterator[Callable[[Batch | Iterable[Mapping[str, Any]]], None]]:
    """Yield a function that writes some rows to `target`, or to standard output for `-`.

    JSON formats write each mapping whole; the others write `columns`. If anything fails,
    in here or in the caller's block, an existing file stays as it was. The unfinished file is
    beside it, or in the folder `scratch`. Text is UTF-8 unless `encoding` says otherwise.
    """
    path, written = Path(target), 0
    name = "standard output" if str(path) == "-" else str(path)
    refuse_duplicates(f"cannot write {name}", columns)

    codec = codec_name(encoding or "utf-8", "output_encoding")

    def write(rows: Batch | Iterable[Mapping[str, Any]]) -> None:
        nonlocal written
        for batch in filter(
            None, [rows] if isinstance(rows, Batch) else in_batches(enumerate(rows))
        ):
            try:
                put(batch)
            except _WRITE_ERRORS as error:
                row = _failed_row(error, batch, written)
                with explained(f"{name}, row {row}" if row else name):
                    raise
            written += len(batch)
        with explained(name):
            destination.flush()

    with ExitStack() as stack:
        with explained(name):
            direct = is_stream(path)
            format = _choose_format(path, format, direct)
            if format in BINARY_SINKS and codec != "utf-8":
                option = parameter("output_encoding")
                raise InputError(f"cannot write {name}: {format} is not text; leave out {option}")
            destination = stack.enter_context(
                _stream(path) if direct else replacement(path, scratch)
            )
            file: Any = destination
            if destination.isatty():
                if format in BINARY_SINKS or is_gzipped(path):
                    raise InputError(f"{name} is a terminal, and this is not text; name a file")
            elif is_gzipped(path):
                file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
            put = stack.enter_context(
                BINARY_SINKS[format](file, columns)
                if format in BINARY_SINKS
                else TEXT_SINKS[format](_text_writer(file, codec), columns)
            )
        yield write
        with explained(name):
            stack.close()


def _text_writer(file: IO[bytes], codec: str) -> Write:
    encode = codecs.getincrementalencoder(codec)().encode
    if file.isatty():
        return lambda text: file.write(encode(_for_terminal(text)))
    return lambda text: file.write(encode(text))


def _for_terminal(text: str) -> str:
    """Escapes control codes as JSON does, but for the tabs and line ends that lay out rows."""

    def escape(code: re.Match[str]) -> str:
        return code[0] if code[0] in "\t\n" else f"\\u{ord(code[0]):04x}"

    return CONTROL_CODES.sub(escape, text.replace("\r\n", "\n"))


def _failed_row(error: Exception, batch: Batch, written: int) -> int | None:
    """The number of the row that could not be written, if one row is the cause."""
    if isinstance(error, UnicodeEncodeError):
        rows = enumerate(map(to_json, batch.rows()), written + 1)
        return next((number for number, row in rows if error.object[error.start] in row), None)
    return error.row if isinstance(error, DoesNotFitError) else None


@contextmanager
def explained(where: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # the reader left, as `head` does: not a mistake
        raise
    except _WRITE_ERRORS as error:
        if isinstance(error, OSError):
            problem = f"{error.strerror or error}; choose another path, or mend this one"
        elif isinstance(error, UnicodeEncodeError):
            character = error.object[error.start]
            problem = (
                f"{character!a} is a lone surrogate; remove it from the text"
                if "\ud800" <= character <= "\udfff"
                else f"the encoding has no {character!r}; "
                f"use {parameter('output_encoding', 'utf-8-sig')}"
            )
        else:
            problem = f"{error}; write .csv, .jsonl or .parquet instead"
        raise InputError(f"cannot write {where}: {problem}") from error


def is_stream(path: Path) -> bool:
    # /dev/stdout may lead to a regular file that the shell holds open, so its folder decides.
    special = path.exists() and (str(path.parent) in _DEVICE_FOLDERS or not path.is_file())
    return str(path) == "-" or special


def _choose_format(path: Path, format: str | None, direct: bool) -> str:
    format = format or format_by_name(path) or ("jsonl" if direct else None)
    if format is None or format not in TABLE_FORMATS:
        cause = f"unknown format {format!r}" if format else "its name does not give a format"
        raise InputError(f"cannot write {path}: {cause}; use one of .{', .'.join(TABLE_FORMATS)}")
    if format in BINARY_SINKS and is_gzipped(path):
        raise InputError(f"cannot write {path}: {format} is compressed already; leave out .gz")
    return format


@contextmanager
def _closing(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Close `file`, without letting a second failure to flush hide the first."""
    try:
        yield file
        file.flush()
    finally:
        with suppress(OSError):
            file.close()


@contextmanager
def _stream(path: Path) -> Iterator[IO[bytes]]:
    if str(path) == "-":
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        # Appending keeps what `>> log` already holds when the path is /dev/stdout.
        with _closing(os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "wb")) as file:
            yield file


@contextmanager
def replacement(path: Path, scratch: Path | None = None) -> Iterator[IO[bytes]]:
    path = Path(os.path.realpath(path))  # replace what a link points to, not the link
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    if scratch:
        scratch.mkdir(0o700, exist_ok=True)
    temporary = (scratch or path.parent) / f".ilk-{os.urandom(8).hex()}.tmp"
    # Whoever opens a file while they may can read on after a chmod, so it starts out private.
    opener = functools.partial(os.open, mode=0o600 if path.exists() else 0o666)
    try:
        with _closing(open(temporary, "xb", opener=opener)) as file:
            with suppress(OSError):  # a new file, or a file system without permissions
                _copy_permissions(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _copy_permissions(source: Path, target: Path) -> None:
    """The group comes first: under another group, the same mode would let others in."""
    old, new = source.stat(), target.stat()
    if old.st_gid != new.st_gid:
        try:
            os.chown(target, -1, old.st_gid)
        except PermissionError:  # so our own group gets only what everyone had
            everyone = old.st_mode & stat.S_IRWXO
            target.chmod(old.st_mode & ~stat.S_IRWXG | everyone << 3)
            return
    if old.st_uid != new.st_uid:
        with suppress(PermissionError):  # only root can give a file away
            os.chown(target, old.st_uid, -1)
    shutil.copystat(source, target)  # with its access control list
    os.utime(target)
