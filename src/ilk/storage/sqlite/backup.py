"""A consistent, checked copy of a store that is in use."""

import os
import shutil
import stat
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from ilk.config import Entry
from ilk.encoders import EncoderSpec, PreparedEncoder, is_fitted, reopen_encoder
from ilk.errors import InputError, StoreError, plural, quote, warn
from ilk.records import Example
from ilk.storage.base import Transaction
from ilk.storage.sqlite import artifacts
from ilk.storage.sqlite.database import DAMAGED, FILE_NAME, Database
from ilk.storage.sqlite.transaction import SqliteTransaction

CHECK_BATCH = 2_048  # vectors
UNFINISHED = "unfinished-backup"
LOCK_NAME = "backup.lock"
ENCODERS = "encoders"
FOLDERS = (artifacts.FOLDER, ENCODERS)


def back_up(database: Database, target: Path, with_encoders: bool) -> None:
    """Copy to a new or empty folder. The copy's database appears last, and only when whole."""
    from filelock import FileLock, Timeout

    with database.reading():  # with no store, make no folder
        pass
    with Database(target).explained():
        if target.exists() and (not target.is_dir() or _contents(target)):
            raise InputError(f"{target} exists and is not an empty folder; name a new one")
        target.mkdir(0o700, parents=True, exist_ok=True)
        try:
            with FileLock(target / LOCK_NAME, timeout=0):
                _copy(database, target, with_encoders)
        except Timeout:
            raise InputError(f"another backup is being written to {target}; name another") from None
        finally:
            if not (target / UNFINISHED).exists():
                (target / LOCK_NAME).unlink(missing_ok=True)
        _copy_permissions(database.folder, target, stat.S_IRWXU)
        if os.name == "posix":  # the renames are durable once the folder is
            folder = os.open(target, os.O_RDONLY)
            os.fsync(folder)
            os.close(folder)


def _contents(target: Path) -> set[str]:
    """But for what a killed backup has left."""
    names = {path.name for path in target.iterdir()} - {LOCK_NAME}
    return names - {UNFINISHED, *FOLDERS} if UNFINISHED in names else names


def _copy(database: Database, target: Path, with_encoders: bool) -> None:
    partial = target / UNFINISHED
    for leftover in (*FOLDERS, UNFINISHED):
        shutil.rmtree(target / leftover, ignore_errors=True)
    partial.mkdir(0o700)
    try:
        (partial / artifacts.FOLDER).mkdir()
        with ExitStack() as stack:
            files = []
            with database.reading() as connection:
                for entry in (entries := SqliteTransaction(connection).entries()):
                    with suppress(OSError):  # once it is open, a refit cannot take it away
                        path = artifacts.path_of(database.folder, entry.fit)
                        files.append(stack.enter_context(path.open("rb")))
                database.copy_to(partial / FILE_NAME)
            for file in filter(artifacts.is_whole, files):  # the others are made again when needed
                file.seek(0)
                with (partial / artifacts.FOLDER / Path(file.name).name).open("wb") as copy:
                    shutil.copyfileobj(file, copy)
        with (
            closing(Database(partial)) as copied,
            copied.reading() as connection,
            database.explained(),  # damage that is found in the copy came from the source
        ):
            _check(SqliteTransaction(connection), database.folder)
        if with_encoders:
            for spec in {entry.encoder.bare for entry in entries}:
                _copy_encoder(spec, database.folder, partial)
        for path in partial.rglob("*"):
            if path.is_dir():
                _copy_permissions(database.folder, path, stat.S_IRWXU)
            else:
                _copy_permissions(database.file, path, stat.S_IRUSR | stat.S_IWUSR)
        for part in (*FOLDERS, FILE_NAME):
            if (partial / part).exists():
                (partial / part).rename(target / part)
    finally:
        shutil.rmtree(partial)


def _copy_encoder(spec: EncoderSpec, store: Path, target: Path) -> None:
    """A fitted encoder is in the database already, and the user's own vectors have none."""
    encoder = None if is_fitted(spec) else reopen_encoder(spec, store / ENCODERS)
    if isinstance(encoder, PreparedEncoder):
        # `copytree` would give a read-only folder's mode to the copy, and bury a full disk's error.
        source = encoder.verified_folder()
        for file in filter(Path.is_file, source.rglob("*")):
            copy = target / ENCODERS / spec.fingerprint / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _copy_permissions(source: Path, target: Path, for_owner: int) -> None:
    """The group's rights go along only if the group does."""
    found = source.stat()
    if target.stat().st_gid != found.st_gid:
        with suppress(PermissionError):
            os.chown(target, -1, found.st_gid)
    foreign = 0 if target.stat().st_gid == found.st_gid else stat.S_IRWXG
    with suppress(PermissionError):  # someone else's folder, or a disk that has no modes
        target.chmod(stat.S_IMODE(found.st_mode) & ~foreign | for_owner)


def _check(transaction: SqliteTransaction, store: Path) -> None:
    """Refuse whatever is damaged and cannot be made again."""
    if transaction.connection.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
        raise StoreError(f"the store {store} {DAMAGED}")
    out_of_time = transaction.connection.execute(
        "SELECT 1 FROM examples JOIN collections ON collections.id = collection "
        "WHERE born > revision OR died > revision OR died <= born"
    )
    if out_of_time.fetchall():
        raise StoreError(f"the store {store} {DAMAGED}")
    for entry in transaction.entries():
        _check_collection(transaction, entry)
        _check_undo(transaction, entry)


def _check_undo(transaction: Transaction, entry: Entry) -> None:
    """Damage in what only `undo` needs is a warning: it must not keep the rest from being saved."""
    try:
        replaced = transaction.replaced(entry)
        for earlier in replaced:
            _check_collection(transaction, earlier)
        for before in (old for each in (entry, *replaced) for old in each.tunings.values()):
            if is_fitted(before.encoder):
                transaction.encoder_archive(before.encoder)
    except StoreError:
        warn(
            f"an earlier build or encoder of {quote(entry.name)} is damaged, in the store and in "
            "this backup; `undo` cannot bring it back whole, so keep an older backup"
        )


def _check_collection(transaction: Transaction, entry: Entry) -> None:
    table, name = transaction.table(entry), quote(entry.name.strip())
    keys = np.unique([version.key for version in table.history()])  # reading checks each row
    table.sample()
    if is_fitted(entry.encoder):
        transaction.encoder_archive(entry.encoder)
    for model in transaction.saved_models(entry):
        if not transaction.model_content(entry, model):
            raise StoreError(f"the saved model {model} of {name} is damaged; save it again")
    damaged: list[Example] = []
    for start in range(0, len(keys), CHECK_BATCH):
        vectors = transaction.vectors(entry.encoder.fingerprint, keys[start : start + CHECK_BATCH])
        damaged += (e for key, vector in vectors.items() if not vector for e in table.with_key(key))
    if damaged:
        count, first = plural(len(damaged), "damaged vector"), quote(damaged[0].id)
        problem = f"{name} has {count}, such as that of example {first}"
        if entry.encoder.is_precomputed:
            raise StoreError(f"{problem}; remove it, and add it again with its vector")
        warn(f"{problem}; the next refit encodes it again, in either store")
