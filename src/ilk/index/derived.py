"""Derived files: a collection's index and fitted models, as plain arrays and JSON.

A file is the large arrays of floats, raw, so that they open by memory map, and then a zip of all
the rest. Nothing in one is ever run, and the zip has checksums, so a file that is missing, cut
short, damaged there or from another release is simply fitted again from the database.
"""

import json
import os
import zipfile
from collections import ChainMap
from collections.abc import Collection
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from ilk.index.packing import pack, unpack

FOLDER = "derived"
SMALLEST_MAPPED = 50_000_000  # bytes; checking a smaller array takes no time to speak of


def path_of(store: Path, fit: str) -> Path:
    return store / FOLDER / f"{Path(fit).name}.npz"


def write(path: Path, value: Any, version: int) -> None:
    """Store nested dataclasses, atomically. Call it while holding the database's write lock."""
    arrays: dict[str, Any] = {}
    mapped: dict[str, Any] = {}
    layout = {"file": path.name, "version": version, "value": pack(value, arrays), "mapped": mapped}
    path.parent.mkdir(exist_ok=True)
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            for name, array in list(arrays.items()):
                if array.dtype == "<f4" and array.nbytes >= SMALLEST_MAPPED:
                    mapped[name] = file.tell(), array.shape
                    file.write(np.ascontiguousarray(arrays.pop(name)).data)
            np.savez(file, layout=np.frombuffer(json.dumps(layout).encode(), np.uint8), **arrays)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def open_file(path: Path) -> BinaryIO | None:
    """Open it inside a transaction and `read` it after: then no refit can delete it in between."""
    try:
        return path.open("rb")
    except OSError:
        return None


def read(file: BinaryIO, version: int, classes: Collection[type]) -> Any:
    """What `write` stored, built from these dataclasses alone; None if the file is of no use."""
    try:
        with file, np.lib.npyio.NpzFile(file) as zipped:
            layout = json.loads(zipped["layout"].tobytes())
            if (layout["file"], layout["version"]) != (Path(file.name).name, version):
                return None
            mapped: dict[str, Any] = {
                name: np.asarray(np.memmap(file, "<f4", "r", offset, tuple(shape)))
                for name, (offset, shape) in layout["mapped"].items()
            }
            return unpack(layout["value"], ChainMap(mapped, cast(Any, zipped)), classes)
    except (OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile):
        return None


def sweep(store: Path, fits: Collection[str]) -> None:
    """Delete the files of all other fits. Call it while holding the database's write lock."""
    keep = {path_of(store, fit) for fit in fits}
    for pattern in ("*.npz", "*.partial"):
        for path in set((store / FOLDER).glob(pattern)) - keep:
            path.unlink(missing_ok=True)
