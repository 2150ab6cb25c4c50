"""The `Storage` interface over a folder."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ilk.config import Entry
from ilk.errors import NotFoundError, StoreError, quote
from ilk.storage.base import Storage, subset_artifact
from ilk.storage.sqlite import artifacts
from ilk.storage.sqlite.backup import ENCODERS, back_up
from ilk.storage.sqlite.database import Database
from ilk.storage.sqlite.transaction import SqliteTransaction

_ROWS_FOR_ANSWERING = {
    "collections": "id = :id",
    "examples": "collection = :id AND (died IS NULL OR died > :fitted)",
    "samples": "collection = :id",
    "traffic": "collection = :id",
    "models": "collection = :id",
}


class SqliteStorage(Storage):
    def __init__(self, folder: Path) -> None:
        self.location, self.database = str(folder), Database(folder)
        self.bundled_encoders = folder / ENCODERS

    def exists(self) -> bool:
        return self.database.exists()

    def create(self) -> None:
        self.database.create()
        self.check_writable()

    @contextmanager
    def reading(self) -> Iterator[SqliteTransaction]:
        with self.database.reading() as connection:
            yield SqliteTransaction(connection)

    @contextmanager
    def writing(self) -> Iterator[SqliteTransaction]:
        with self.database.writing() as connection:
            yield SqliteTransaction(connection)

    def is_current(self, entry: Entry) -> bool:
        query = "SELECT fit, revision FROM collections WHERE name = ?"
        found = self.database.peek(query, entry.name)
        return found == (entry.store_id, [(entry.fit, entry.revision)])

    def read_artifact(self, name: str, version: str, classes: Collection[type]) -> Any:
        return artifacts.read(self._path(name), version, classes)

    def write_artifact(self, name: str, version: str, value: Any) -> None:
        with self.database.reading() as connection:
            self.database.require_writable(connection)
            artifacts.write(self._path(name), value, version, like=self.database.file)

    def delete_artifact(self, name: str) -> None:
        with self.database.explained():
            self._path(name).unlink(missing_ok=True)

    def sweep(self) -> None:
        with suppress(StoreError):
            self._sweep(None)

    def scrub(self, purged: Entry) -> list[str]:
        places = [f"the file {path.name}, which a process has open" for path in self._sweep(purged)]
        if not self.database.scrub():
            places.append("the database's log, which another program is reading; purge again later")
        return places

    def _sweep(self, purged: Entry | None) -> list[Path]:
        with self.writing() as transaction:  # so that no fit is between its file and its commit
            keep = [self._path(entry.fit) for entry in transaction.entries(with_replaced=True)]
            for entry in transaction.entries():
                if purged is None or entry.id != purged.id:
                    pattern = self._path(subset_artifact(entry, "*"))
                    keep += pattern.parent.glob(pattern.name)
            return artifacts.sweep(self.database.folder, keep)

    def back_up(self, folder: Path, with_encoders: bool = False) -> None:
        back_up(self.database, folder, with_encoders)

    def copy_collection(self, name: str, folder: Path) -> Entry:
        with closing(SqliteStorage(folder)) as copy:
            copy.create()
            with self.reading() as source, copy.database.writing() as target:
                if (entry := source.find(name)) is None:
                    raise NotFoundError(f"{quote(name)} was dropped during this call")
                values = {"id": entry.id, "fitted": entry.fitted_revision}
                for table, wanted in _ROWS_FOR_ANSWERING.items():
                    rows = source.connection.execute(
                        f"SELECT * FROM {table} WHERE {wanted}", values
                    )
                    marks = ", ".join("?" * len(rows.description))
                    target.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
                copy._path(entry.fit).parent.mkdir()
                with suppress(FileNotFoundError):  # whoever opens the copy fits it again
                    shutil.copyfile(self._path(entry.fit), copy._path(entry.fit))
        return entry

    def close(self) -> None:
        self.database.close()

    def _path(self, artifact: str) -> Path:
        return artifacts.path_of(self.database.folder, artifact)
