"""The folder that holds prepared encoders, one subfolder for each fingerprint."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import xxhash

from ilk.errors import IlkError

SIZES = "sizes.json"
CHECKSUMS = "checksums.json"

LookupKind = Literal["revision", "fingerprint"]


def cache_folder() -> Path:
    if chosen := os.environ.get("ILK_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ilk"


def is_prepared(folder: Path) -> bool:
    """Whether every file is there at its full size."""
    try:
        sizes = json.loads((folder / SIZES).read_bytes())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def is_intact(folder: Path, wanted: Callable[[str], bool] = lambda name: True) -> bool:
    """Whether the `wanted` files match their checksums."""
    try:
        checksums = json.loads((folder / CHECKSUMS).read_bytes())
        return all(
            _checksum(folder / name) == checksums[name] for name in filter(wanted, checksums)
        )
    except (OSError, ValueError):
        return False


def is_unchecked(folder: Path) -> bool:
    """Whether the folder is complete, but has no checksums."""
    return is_prepared(folder) and not (folder / CHECKSUMS).exists()


def write_checksums(folder: Path) -> None:
    checksums = {name: _checksum(folder / name) for name in _files(folder)}
    (folder / CHECKSUMS).write_text(json.dumps(checksums))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other processes from preparing `folder`."""
    from filelock import FileLock

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock")).acquire()
    except OSError as error:
        raise _unwritable(folder, error) from error
    with lock:
        yield


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder, which takes the place of the `locked` one once it is filled."""
    new = folder.with_suffix(".new")
    shutil.rmtree(new, ignore_errors=True)
    try:
        new.mkdir()
        yield new
        sizes = {name: (new / name).stat().st_size for name in _files(new)}
        (new / SIZES).write_text(json.dumps(sizes))
        write_checksums(new)
        shutil.rmtree(folder, ignore_errors=True)
        new.rename(folder)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        if full or error.filename == str(new):
            raise _unwritable(folder, error) from error
        raise
    finally:
        shutil.rmtree(new, ignore_errors=True)


def read_lookup(name: str, kind: LookupKind) -> str | None:
    """The revision or fingerprint that a hub name last resolved to. It saves asking the hub."""
    try:
        return _lookup_file(name, kind).read_text(encoding="ascii")
    except (OSError, ValueError):
        return None


def write_lookup(name: str, kind: LookupKind, value: str) -> None:
    with suppress(OSError):  # a read-only cache still works, by asking the hub
        _lookup_file(name, kind).write_text(value, encoding="ascii")


def _lookup_file(name: str, kind: LookupKind) -> Path:
    return cache_folder() / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.{kind}"


def _files(folder: Path) -> list[str]:
    files = filter(Path.is_file, folder.rglob("*"))
    return [file.relative_to(folder).as_posix() for file in files]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()


def _unwritable(folder: Path, error: OSError) -> IlkError:
    return IlkError(
        f"cannot prepare the encoder in {folder} ({error.strerror}); "
        "set ILK_CACHE to a writable folder with free space"
    )
