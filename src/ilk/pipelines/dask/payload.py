"""What a worker needs, as one zip: a prepared encoder, and a store of one collection."""

import io
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from ilk.encoders import Encoder, EncoderSpec, FittedEncoder, is_fitted, open_fitted
from ilk.encoders.prepared import PreparedEncoder
from ilk.errors import InputError
from ilk.runtime.handle import Handle
from ilk.storage import derived
from ilk.storage.catalog import Entry
from ilk.storage.database import Database

ENCODER, STORE = "encoder", "store"
_ROWS = {
    "collections": "id = :id",
    "examples": "collection = :id AND (died IS NULL OR died > :fitted)",
    "samples": "collection = :id",
    "models": "collection = :id",
}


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
            else PreparedEncoder(self.spec, folder / ENCODER)
        )
        return Opened(encoder, Handle(Database(folder / STORE), self.collection, encoder))


def pack_encoder(encoder: Encoder) -> WorkerPayload:
    with tempfile.TemporaryDirectory(prefix="ilk-") as scratch:
        return _pack(encoder, "", Path(scratch))


def pack_collection(handle: Handle) -> tuple[Entry, WorkerPayload]:
    """The collection as it stands, with no history and no embedding cache."""
    handle.snapshot()  # so that a lost derived file is made here, once
    with tempfile.TemporaryDirectory(prefix="ilk-") as scratch:
        copy = Database(Path(scratch, STORE))
        copy.create()
        with handle.database.reading() as source, copy.writing() as target:
            entry = handle.entry(source)
            for table, wanted in _ROWS.items():
                values = {"id": entry.id, "fitted": entry.fitted_revision}
                rows = source.execute(f"SELECT * FROM {table} WHERE {wanted}", values)
                marks = ", ".join("?" * len(rows.description))
                target.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
            encoder, file = handle.encoder(entry), derived.path_of(copy.folder, entry.fit)
            if (fit := derived.path_of(handle.database.folder, entry.fit)).exists():
                file.parent.mkdir()
                shutil.copyfile(fit, file)
        copy.close()
        return entry, _pack(encoder, entry.name, Path(scratch))


def _pack(encoder: Encoder, collection: str, folder: Path) -> WorkerPayload:
    if isinstance(encoder, FittedEncoder):
        (folder / ENCODER).write_bytes(encoder.archive)
    elif isinstance(encoder, PreparedEncoder):
        shutil.copytree(encoder.verified_folder(), folder / ENCODER)
    else:
        raise InputError("with your own vectors a cluster has nothing to encode; leave it out")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder))
    return WorkerPayload(encoder.spec, collection, file.getvalue())
