"""What a worker needs, as one zip: a prepared encoder, and a store of one collection."""

import io
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from ilk.config import Entry
from ilk.encoders import (
    Encoder,
    EncoderSpec,
    FittedEncoder,
    bare,
    is_fitted,
    open_fitted,
    preprocessed,
)
from ilk.encoders.prepared import PreparedEncoder
from ilk.errors import InputError
from ilk.runtime.handle import Handle
from ilk.storage import open_storage

ENCODER, STORE = "encoder", "store"


@dataclass(frozen=True)
class Opened:
    encoder: Encoder
    handle: Handle


@dataclass(frozen=True)
class WorkerPayload:
    spec: EncoderSpec
    collection: str
    content: bytes

    def open(self, folder: Path) -> Opened:
        with zipfile.ZipFile(io.BytesIO(self.content)) as archive:
            archive.extractall(folder)
        encoder = (
            open_fitted(self.spec, (folder / ENCODER).read_bytes())
            if is_fitted(self.spec)
            else preprocessed(
                PreparedEncoder(self.spec.bare, folder / ENCODER), self.spec.preprocessing
            )
        )
        return Opened(encoder, Handle(open_storage(folder / STORE), self.collection, encoder))


def pack_encoder(encoder: Encoder) -> WorkerPayload:
    with tempfile.TemporaryDirectory(prefix="ilk-") as scratch:
        return _pack(encoder, "", Path(scratch))


def pack_collection(handle: Handle) -> tuple[Entry, WorkerPayload]:
    """The collection as it stands, with no history and no embedding cache."""
    handle.snapshot()  # so that a lost derived file is made here, once
    with tempfile.TemporaryDirectory(prefix="ilk-") as scratch:
        with handle.storage.reading():  # or a refit could delete an encoder kept in the store
            entry = handle.storage.copy_collection(handle.name, Path(scratch, STORE))
            encoder = handle.encoder(entry)
        return entry, _pack(encoder, entry.name, Path(scratch))


def _pack(encoder: Encoder, collection: str, folder: Path) -> WorkerPayload:
    if isinstance(plain := bare(encoder), FittedEncoder):
        (folder / ENCODER).write_bytes(plain.archive)
    elif isinstance(plain, PreparedEncoder):
        shutil.copytree(plain.verified_folder(), folder / ENCODER)
    else:
        raise InputError("with your own vectors a cluster has nothing to encode; leave it out")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    return WorkerPayload(encoder.spec, collection, file.getvalue())
