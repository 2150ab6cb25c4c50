"""Finding a sentence-transformers model's files, by hub name or folder."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ilk.encoders import hub
from ilk.errors import InputError

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PINNED = {DEFAULT_MODEL: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"}
SHORTHANDS = {
    "default": DEFAULT_MODEL,
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}


class PartialCacheError(InputError):
    """Offline, a file is not in the hub's cache, and nothing says whether the model has one."""

    def __init__(self, message: str, file: str = "") -> None:
        super().__init__(message)
        self.file = file


@dataclass(frozen=True)
class ModelFiles:
    """A model's files. `revision` is None for a user's own folder."""

    name: str
    revision: str | None
    folder: Path
    files: frozenset[str]
    """Relative to `folder`. A hub model's are downloaded only when `path` asks for them."""
    partial: bool = False
    """`files` are those in the hub's cache, and the model may have more."""

    def has(self, file: str) -> bool:
        """Whether the model has `file`. Raises `PartialCacheError` when that cannot be known."""
        if file in self.files:
            return True
        if self.revision and not (mark := hub.absence_mark(self.folder, file)).exists():
            if self.partial:
                raise PartialCacheError(
                    f"the hub's cache holds only part of the encoder {self.name}, without {file}; "
                    "use it once with a connection, or give the path of a model folder",
                    file,
                )
            with suppress(OSError):  # for a later start with no connection
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
        return False

    def path(self, file: str) -> Path:
        if self.revision and not (self.folder / file).exists():
            hub.download(self.name, self.revision, file)
        return self.folder / file

    def read(self, file: str) -> Any:
        """A JSON file of the model's, or {} when it has none."""
        if not self.has(file):
            return {}
        path = self.path(file)
        content = path.read_bytes()
        try:
            return json.loads(content)
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON ({error}); restore the file") from error

    def digest(self, files: Iterable[str]) -> str:
        """A hash of the files' names and contents."""
        total = hashlib.sha256()
        for name in sorted(files):
            with self.path(name).open("rb") as file:
                total.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()

    def lacks(self, what: str) -> InputError:
        remedy = "save the model there again"
        if self.revision:
            remedy = "check the connection, or choose another"
        return InputError(f"the encoder {self.name} has no {what}; {remedy}")


def hub_name(name: str, revision: str | None) -> str | None:
    """The model's full name on the hub; None when `name` stands for a folder."""
    if name in SHORTHANDS:
        return SHORTHANDS[name]
    if name in PINNED:
        return name
    if not name.strip():
        raise InputError("the encoder's name is empty; give a hub name or a model folder")
    looks_like_path = name.startswith((".", "~")) or Path(name).is_absolute()
    if looks_like_path or (revision is None and os.path.isdir(name)):  # noqa: PTH112
        return None
    return name if "/" in name else f"sentence-transformers/{name}"


def folder_source(name: str) -> ModelFiles:
    folder = Path(name).expanduser().resolve()
    if not folder.is_dir():
        raise InputError(f"there is no encoder folder at {folder}; restore it, or choose another")
    return ModelFiles(str(folder), None, folder, frozenset(_files_in(folder)))


def hub_source(name: str, revision: str | None) -> ModelFiles:
    folder = hub.snapshot(name, revision)
    listed = hub.listing(name, folder.name)
    files = frozenset(listed or _files_in(folder))
    return ModelFiles(name, folder.name, folder, files, partial=not listed)


def _files_in(folder: Path) -> list[str]:
    """A model keeps its files at the top and one level down."""
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
