"""An open collection: it follows the database, so any process's edit counts from the next query."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ilk.blocking import may_block
from ilk.encoders import Encoder, is_fitted, open_fitted, reopen_encoder
from ilk.errors import InputError, NotFoundError, StoreError, quote
from ilk.model.fit import fit_model
from ilk.model.fitted import PARTS, VERSION, Model
from ilk.model.overlay import Edits
from ilk.model.snapshot import Snapshot
from ilk.parallel import ProcessLock
from ilk.records import Example, Progress, no_progress
from ilk.storage import catalog, derived, embedding_cache, encoders
from ilk.storage.catalog import Entry
from ilk.storage.connections import Connection
from ilk.storage.database import Database
from ilk.storage.examples import CalibrationSample, ExampleTable

MAX_QUICK_ROWS = 200  # catching up with more edited rows than this is slow work


class Handle:
    def __init__(self, database: Database, name: str, encoder: Encoder | None = None) -> None:
        """`encoder` is the collection's, for a machine that could not find it by its name."""
        self.database, self.name, self._given = database, name, encoder
        self.memo: dict[str, Any] = {}
        """Room for what callers derive from the collection, and keep across its fits."""
        self._snapshot: Snapshot | None = None
        self._lock = ProcessLock()

    @contextlib.contextmanager
    def reading(self) -> Iterator[tuple[Entry, ExampleTable]]:
        with self.database.reading() as connection:
            entry = self.entry(connection)
            yield entry, ExampleTable(connection, entry)

    @contextlib.contextmanager
    def as_of(self, entry: Entry) -> Iterator[ExampleTable]:
        """The examples that a snapshot was made from, whatever has been edited since."""
        with self.database.reading() as connection:
            if not self.entry(connection).is_same_collection(entry):
                raise StoreError(f"{quote(self.name)} was built anew during this call; try again")
            yield ExampleTable(connection, entry)

    def vectors(
        self,
        entry: Entry,
        encoder: Encoder,
        texts: Sequence[str],
        given: embedding_cache.Embeddings | None = None,
        save: bool = False,
        skip_damaged: bool = False,
        progress: Progress = no_progress,
    ) -> embedding_cache.Embeddings | None:
        """`cache.embed`, or None if a purge has since taken a vector that cannot be made again."""
        try:
            return embedding_cache.embed(
                self.database,
                encoder,
                texts,
                given=given,
                save=save,
                skip_damaged=skip_damaged,
                progress=progress,
            )
        except InputError:
            if self.has_fit_of(entry):
                raise
            return None

    def has_fit_of(self, entry: Entry) -> bool:
        with self.reading() as (now, _):
            return now.has_same_fit(entry)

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
        if not is_fitted(entry.encoder):
            return reopen_encoder(entry.encoder)
        with self.database.reading() as connection:
            archive = encoders.load(connection, entry.encoder)
        return open_fitted(entry.encoder, archive)

    def snapshot(self) -> Snapshot:
        known = self._snapshot
        if known and catalog.is_current(self.database, known.entry):
            return known
        with self.reading() as (entry, table):
            base = self._base(entry)
            if base is None or table.rows_changed_after(base.entry.revision) > MAX_QUICK_ROWS:
                may_block()  # before the lock, which another thread may hold for just that work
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

    def _base(self, entry: Entry) -> Snapshot | None:
        """The snapshot in memory, if later edits are all that it lacks."""
        known = self._snapshot
        if known and known.entry.has_same_fit(entry) and known.entry.revision <= entry.revision:
            return known
        return None

    def _catch_up(self) -> Snapshot | None:
        """None if the collection was fitted anew in the meantime."""
        with self.reading() as (entry, table):
            base = self._base(entry)
            since = base.entry.revision if base else entry.fitted_revision
            lenient = table.on_damage("keep")
            touched = [*lenient.born_after(since), *lenient.died_after(since)]
            texts = {version.key: version.example.text for version in touched}
            examples = [e for key in texts for e in table.on_damage("skip").with_key(key)]
            # A later transaction could find that a refit has deleted an encoder kept in the store.
            kept = self.encoder(entry) if is_fitted(entry.encoder) else None
        if base is None:
            model = derived.read(derived.path_of(self.database.folder, entry.fit), VERSION, PARTS)
            encoder = kept or self.encoder(entry)
            if (model := model or self._fit_again(entry, encoder)) is None:
                return None
            base = Snapshot(entry, encoder, model)
        if not texts:
            return base if base.entry == entry else replace(base, entry=entry)
        edits = self.edits(base, texts, examples)
        return base.edited(entry, edits, len(touched)) if edits else None

    def edits(
        self, base: Snapshot, texts: Mapping[int, str], examples: Sequence[Example]
    ) -> Edits | None:
        """`Edits.of` with the stored vectors, or None as for `vectors`."""
        needed = [example.text for example in examples]
        if (found := self.vectors(base.entry, base.encoder, needed, skip_damaged=True)) is None:
            return None
        return Edits.of(texts, found.covered(examples), found, base.model, base.encoder)

    def fit(
        self, entry: Entry, encoder: Encoder, examples: Sequence[Example], sample: CalibrationSample
    ) -> Model | None:
        """`fit_model` with the stored vectors, or None as for `vectors`."""
        texts = [example.text for example in examples] + sample.texts
        if (found := self.vectors(entry, encoder, texts, skip_damaged=True)) is None:
            return None
        return fit_model(found.covered(examples), sample, found, encoder, entry.settings)

    def _fit_again(self, entry: Entry, encoder: Encoder) -> Model | None:
        """Remake a lost derived file, from the very revision that it was fitted on."""
        with self.reading() as (now, table):
            if not now.has_same_fit(entry):
                return None
            table = table.at_revision(entry.fitted_revision).on_damage("skip")
            examples, sample = table.all(), table.sample()
        if (model := self.fit(entry, encoder, examples, sample)) is None:
            return None
        # A read-only or full store still answers; it just fits again at each start.
        with contextlib.suppress(StoreError), self.database.writing() as connection:
            if self.entry(connection).has_same_fit(entry):
                write_model(self.database, entry, model)
        return model


def write_model(database: Database, entry: Entry, model: Model) -> None:
    """Call it inside the transaction that records the fit."""
    derived.write(derived.path_of(database.folder, entry.fit), model, VERSION, database.file)


def sweep(database: Database, stale: Entry | None = None) -> list[Path]:
    """Delete the derived files that no collection names any more, and the subsets of `stale`.

    It returns those that another process keeps from being deleted.
    """
    folder = database.folder
    with database.writing() as connection:
        keep = [derived.path_of(folder, entry.fit) for entry in catalog.all_entries(connection)]
        for entry in catalog.entries(connection):
            if stale is None or entry.id != stale.id:
                keep += derived.subset_paths(folder, entry.id)
        return derived.sweep(folder, keep)
