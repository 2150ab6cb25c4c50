"""A consistent copy of a store that is in use."""

import os
import shutil
import tempfile
from pathlib import Path

from ilk.errors import InputError, NotFoundError
from ilk.index import catalog, derived
from ilk.index.database import FILE_NAME, Database


def back_up(database: Database, target: Path) -> None:
    """Copy to a new or empty folder. The copy's database appears last, and only when whole."""
    if not database.exists():
        raise NotFoundError(f"there is no store at {database.folder}; name one with --store")
    with Database(target).explained():
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{target} exists and is not an empty folder; name a new one")
        target.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="unfinished-", dir=target) as name:
            partial = Path(name)
            (partial / derived.FOLDER).mkdir()
            with database.reading() as connection:
                for entry in catalog.entries(connection):
                    if (source := derived.path_of(database.folder, entry.fit)).exists():
                        shutil.copy(source, derived.path_of(partial, entry.fit))
                database.copy_to(partial / FILE_NAME)
            shutil.copymode(database.file, partial / FILE_NAME)
            for part in (derived.FOLDER, FILE_NAME):
                (partial / part).rename(target / part)
        if os.name == "posix":  # the renames are durable once the folder is
            folder = os.open(target, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)
