"""The folder that holds prepared encoders, one subfolder for each fingerprint."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

SIZES = "sizes.json"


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


def mark_prepared(folder: Path) -> None:
    files = filter(Path.is_file, folder.rglob("*"))
    sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
    (folder / SIZES).write_text(json.dumps(sizes))


def noted_revision(name: str) -> str | None:
    """The commit that a hub name stood for when it was prepared, so the hub need not be asked."""
    try:
        return _note(name).read_text(encoding="ascii")
    except (OSError, ValueError):
        return None


def note_revision(name: str, revision: str) -> None:
    with suppress(OSError):  # a read-only cache still works, by asking the hub
        _note(name).write_text(revision, encoding="ascii")


def _note(name: str) -> Path:
    return cache_folder() / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.revision"
