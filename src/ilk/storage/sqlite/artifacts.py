"""Artifacts, or derived files: indexes and fitted models, as plain arrays and JSON.

A file is the large arrays of floats, raw, so that they open by memory map; then a zip of all the
rest; then a checksum of both. Nothing in one is ever run, and a file that is missing, damaged or
from another release is simply fitted again from the database.
"""

import json
import os
import secrets
import stat
from collections import ChainMap
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from xxhash import xxh3_64

from ilk.serialization import pack, unpack

FOLDER = "derived"
MIN_MAPPED_BYTES = 50_000_000  # bytes; reading a smaller array takes no time to speak of
MAP_FILES = os.name != "nt"  # Windows cannot delete a mapped file, and a purge must
CHECKSUM_BYTES = 8
READ_BYTES = 1 << 20


def path_of(store: Path, name: str) -> Path:
    return store / FOLDER / f"{Path(name).name}.npz"


def write(path: Path, value: Any, version: str, like: Path) -> None:
    """Store nested dataclasses, atomically, with the permissions of the file `like`."""
    arrays: dict[str, Any] = {}
    mapped: dict[str, Any] = {}
    layout = {"file": path.name, "version": version, "value": pack(value, arrays), "mapped": mapped}
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
    try:
        partial.touch(0o600)
        with partial.open("r+b") as file:
            for name, array in list(arrays.items()):
                if array.dtype == "<f4" and array.nbytes >= MIN_MAPPED_BYTES:
                    mapped[name] = file.tell(), array.shape
                    file.write(np.ascontiguousarray(arrays.pop(name)).data)
            np.savez(file, layout=np.frombuffer(json.dumps(layout).encode(), np.uint8), **arrays)
            file.write(_checksum(file, file.tell()))
        partial.chmod(stat.S_IMODE(like.stat().st_mode))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path, version: str, classes: Collection[type]) -> Any:
    """What `write` stored, built from these dataclasses alone; None if the file is of no use."""
    try:
        with path.open("rb") as file:
            if not is_whole(file):
                return None
            with np.lib.npyio.NpzFile(file) as zipped:
                layout = json.loads(zipped["layout"].tobytes())
                if (layout["file"], layout["version"]) != (path.name, version):
                    return None
                mapped: dict[str, Any] = {
                    name: np.array(
                        np.memmap(file, "<f4", "r", offset, tuple(shape)), copy=not MAP_FILES
                    )
                    for name, (offset, shape) in layout["mapped"].items()
                }
                return unpack(layout["value"], ChainMap(mapped, cast(Any, zipped)), classes)
    except OSError:
        return None


def is_whole(file: BinaryIO) -> bool:
    size = file.seek(0, os.SEEK_END) - CHECKSUM_BYTES
    return size > 0 and _checksum(file, size) == file.read()


def _checksum(file: BinaryIO, size: int) -> bytes:
    """Of the first `size` bytes, at whose end it leaves the file."""
    digest = xxh3_64()
    file.seek(0)
    for start in range(0, size, READ_BYTES):
        digest.update(file.read(min(READ_BYTES, size - start)))
    return digest.digest()


def sweep(store: Path, keep: Collection[Path]) -> list[Path]:
    """Delete all other files, holding the write lock. It returns those that are still in use."""
    files = {*(store / FOLDER).glob("*.npz"), *(store / FOLDER).glob("*.partial")}.difference(keep)
    for path in files:
        with suppress(PermissionError):  # open in another process, on Windows: a later sweep will
            path.unlink(missing_ok=True)
    return [path for path in files if path.exists()]
