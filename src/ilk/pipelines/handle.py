"""An open collection: it follows the database, so any process's edit counts from the next query."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from sqlite3 import Connection

from ilk.encoders import Encoder, EncoderChangedError, is_fitted, open_fitted, reopen_encoder
from ilk.errors import InputError, NotFoundError, StoreError, quote
from ilk.index import cache, catalog, derived, fitted
from ilk.index.catalog import Entry
from ilk.index.database import Database
from ilk.index.examples import ExampleTable
from ilk.index.keys import text_keys
from ilk.parallel import ProcessLock
from ilk.pipelines.fitting import fit_model
from ilk.pipelines.model import PARTS, VERSION, Model
from ilk.pipelines.overlay import Edits
from ilk.pipelines.snapshot import Snapshot
from ilk.records import Example, Progress, no_progress


class Handle:
    def __init__(self, database: Database, name: str, encoder: Encoder | None = None) -> None:
        """`encoder` is the collection's, for a machine that could not find it by its name."""
        self.database, self.name, self._given = database, name, encoder
        self._snapshot: Snapshot | None = None
        self._lock = ProcessLock()

    @contextlib.contextmanager
    def reading(self) -> Iterator[tuple[Entry, ExampleTable]]:
        if not self.database.exists():
            raise NotFoundError(
                f"there is no store at {self.database.folder}; "
                "make one with `ilk build`, or name another with --store"
            )
        with self.database.reading() as connection:
            entry = self.entry(connection)
            yield entry, ExampleTable(connection, entry.id, entry.revision)

    @contextlib.contextmanager
    def as_of(self, entry: Entry) -> Iterator[ExampleTable]:
        """The examples that a snapshot was made from, whatever has been edited since."""
        with self.database.reading() as connection:
            if self.entry(connection).id != entry.id:
                raise StoreError(f"{quote(self.name)} was built anew during this call; try again")
            yield ExampleTable(connection, entry.id, entry.revision)

    def vectors(
        self,
        entry: Entry,
        encoder: Encoder,
        texts: Sequence[str],
        given: cache.Embeddings | None = None,
        save: bool = False,
        progress: Progress = no_progress,
    ) -> cache.Embeddings | None:
        """`cache.embed`, or None if a purge has since taken a vector that cannot be made again."""
        try:
            return cache.embed(
                self.database, encoder, texts, given=given, save=save, progress=progress
            )
        except InputError:
            with self.reading() as (now, _):
                if now.fit == entry.fit:
                    raise
            return None

    def entry(self, connection: Connection) -> Entry:
        if entry := catalog.find(connection, self.name):
            return entry
        names = ", ".join(quote(other.name) for other in catalog.entries(connection)[:20])
        remedy = f"it has {names}" if names else "make one with `ilk build`"
        raise NotFoundError(
            f"{self.database.folder} has no collection {quote(self.name)}; {remedy}"
        )

    def encoder(self, entry: Entry) -> Encoder:
        loaded = self._snapshot.encoder if self._snapshot else self._given
        if loaded and loaded.spec == entry.encoder:
            return loaded
        try:
            if not is_fitted(entry.encoder):
                return reopen_encoder(entry.encoder)
            with self.database.reading() as connection:
                archive = fitted.load(connection, entry.encoder)
            return open_fitted(entry.encoder, archive)
        except EncoderChangedError as error:
            raise EncoderChangedError(str(error).replace(" NAME ", f" {self.name} ")) from None

    def snapshot(self) -> Snapshot:
        known = self._snapshot
        if known and catalog.is_current(self.database, known.entry):
            return known
        with self._lock:
            while (snapshot := self._catch_up()) is None:
                pass
            self._snapshot = snapshot
            return snapshot

    def adopt(self, entry: Entry, encoder: Encoder, model: Model) -> None:
        """Start from a model that this process has just fitted, instead of reading it back."""
        with self._lock:
            self._snapshot = Snapshot(
                replace(entry, revision=entry.fitted_revision), encoder, model
            )

    def _catch_up(self) -> Snapshot | None:
        """None if the collection was fitted anew in the meantime."""
        with self.reading() as (entry, table):
            base = self._snapshot
            if base and (base.entry.fit != entry.fit or base.entry.revision > entry.revision):
                base = None
            span = (base.entry.revision if base else entry.fitted_revision, entry.revision)
            texts = list({example.text for example in table.born(*span) + table.died(*span)})
            examples = copies_of(table, texts)
            path = derived.path_of(self.database.folder, entry.fit)
            file = None if base else derived.open_file(path)
            # A later transaction could find that a refit has deleted an encoder kept in the store.
            kept = self.encoder(entry) if is_fitted(entry.encoder) else None
        if base is None:
            model = derived.read(file, VERSION, PARTS) if file else None
            encoder = kept or self.encoder(entry)
            if (model := model or self._fit_again(entry, encoder)) is None:
                return None
            base = Snapshot(entry, encoder, model)
        if not texts:
            return base if base.entry == entry else replace(base, entry=entry)
        if (embeddings := self.vectors(entry, base.encoder, texts)) is None:
            return None
        return base.edited(entry, Edits.of(texts, examples, embeddings, base.model, base.encoder))

    def _fit_again(self, entry: Entry, encoder: Encoder) -> Model | None:
        """Remake a lost derived file, from the very revision that it was fitted on."""
        with self.database.reading() as connection:
            if self.entry(connection).fit != entry.fit:
                return None
            table = ExampleTable(connection, entry.id, entry.fitted_revision)
            examples, sample = table.all(), table.sample()
        texts = [example.text for example in examples] + sample.texts
        if (embeddings := self.vectors(entry, encoder, texts)) is None:
            return None
        model = fit_model(examples, sample, embeddings, encoder, entry.settings)
        # A read-only or full store still answers; it just fits again at each start.
        with contextlib.suppress(StoreError), self.database.writing() as connection:
            if self.entry(connection).fit == entry.fit:
                write_model(self.database, entry, model)
        return model


def copies_of(table: ExampleTable, texts: Sequence[str]) -> list[Example]:
    return [example for key in text_keys(texts).tolist() for example in table.with_key(key)]


def write_model(database: Database, entry: Entry, model: Model) -> None:
    """Call it inside the transaction that records the fit."""
    derived.write(derived.path_of(database.folder, entry.fit), model, VERSION)


def sweep(database: Database) -> None:
    """Delete the derived files that no collection names any more."""
    with database.writing() as connection:
        derived.sweep(database.folder, [entry.fit for entry in catalog.entries(connection)])
