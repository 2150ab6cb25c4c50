"""Finding a sentence-transformers model's files, by hub name or folder."""

import hashlib
import json
import os
from collections.abc import Iterable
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


@dataclass(frozen=True)
class Source:
    """A model's files. `revision` is None for a user's own folder."""

    name: str
    revision: str | None
    folder: Path
    files: frozenset[str]
    """Relative to `folder`. A hub model's are downloaded only when `path` asks for them."""

    def path(self, file: str) -> Path:
        if self.revision and not (self.folder / file).exists():
            hub.download(self.name, self.revision, file)
        return self.folder / file

    def read(self, file: str) -> Any:
        """A JSON file of the model's, or {} when it has none."""
        if file not in self.files:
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
        remedy = "choose another" if self.revision else "save the model there again"
        if self.revision:
            remedy = f"check the connection, or {remedy}"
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


def folder_source(name: str) -> Source:
    folder = Path(name).expanduser().resolve()
    if not folder.is_dir():
        raise InputError(f"there is no encoder folder at {folder}; restore it, or choose another")
    return Source(str(folder), None, folder, frozenset(_files_in(folder)))


def hub_source(name: str, revision: str | None) -> Source:
    folder = hub.snapshot(name, revision)
    files = hub.listing(name, folder.name) or _files_in(folder)
    return Source(name, folder.name, folder, frozenset(files))


def _files_in(folder: Path) -> list[str]:
    """A model keeps its files at the top and one level down."""
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
