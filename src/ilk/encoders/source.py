"""Finding a sentence-transformers model, and reading what its files say about it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ilk.errors import InputError

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PINNED = {DEFAULT_MODEL: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"}
SHORTHANDS = {
    "default": DEFAULT_MODEL,
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
WEIGHTS = "model.safetensors"
FILES = (
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer.json",
    "1_Pooling/config.json",
    WEIGHTS,
)


@dataclass(frozen=True)
class Recipe:
    """What a model does around its transformer."""

    pooling: str
    normalize: bool
    max_pieces: int
    prompt: str
    lower_case: bool


@dataclass(frozen=True)
class Source:
    """A model's files on this machine. `revision` is None for a user's own folder."""

    name: str
    revision: str | None
    folder: Path

    def read(self, file: str) -> Any:
        """A JSON file of the model's, or {} when it has none."""
        path = self.folder / file
        try:
            return json.loads(path.read_bytes()) if path.exists() else {}
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON ({error}); restore the file") from error

    def digest(self) -> str:
        """A hash of every file that shapes the vectors."""
        total = hashlib.sha256()
        for name in FILES:
            if (self.folder / name).exists():
                with (self.folder / name).open("rb") as file:
                    total.update(name.encode() + hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()

    def recipe(self) -> Recipe:
        modes = self.read("1_Pooling/config.json")
        limits = self.read("sentence_bert_config.json")
        return Recipe(
            pooling="cls" if modes.get("pooling_mode_cls_token") else "mean",
            normalize=any(part["type"].endswith("Normalize") for part in self.read("modules.json")),
            max_pieces=limits.get("max_seq_length")
            or self.read("config.json")["max_position_embeddings"],
            prompt="query: " if "e5-" in self.name else "",
            lower_case=bool(limits.get("do_lower_case")),
        )


def find_source(name: str, revision: str | None = None) -> Source:
    """A folder as it is, or a hub model from the local cache, downloaded if it is not there."""
    name = SHORTHANDS.get(name, name)
    if revision is None and Path(name).is_dir():
        folder = Path(name).resolve()
        return Source(str(folder), None, folder)
    if Path(name).is_absolute():
        raise InputError(f"there is no encoder folder at {name}; restore it, or choose another")
    if "/" not in name:
        name = f"sentence-transformers/{name}"
    folder = _download(name, revision or PINNED.get(name))
    return Source(name, folder.name, folder)


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(FILES)))
    except Exception as error:  # the hub client's errors share no narrower base
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"cannot get the encoder {name!r} ({cause}); check the name and the connection, "
            "or give the path of a model folder"
        ) from error
