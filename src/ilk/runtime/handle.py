"""An open collection. It follows its store, so any process's edit counts from the next query."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ilk.blocking import may_block
from ilk.config import CalibrationSample, Entry
from ilk.encoders import Encoder, is_fitted, open_fitted, reopen_encoder
from ilk.encoders.embeddings import Embeddings
from ilk.errors import InputError, NotFoundError, StoreError, quote
from ilk.model.fit import fit_model
from ilk.model.fitted import CLASSES, VERSION, Model
from ilk.model.overlay import Edits
from ilk.model.snapshot import Snapshot
from ilk.parallel import ProcessLock
from ilk.records import Example, no_progress
from ilk.storage import ExampleTable, Storage, Transaction
from ilk.storage.embedding_cache import embed

MAX_QUICK_ROWS = 200  # catching up with more edited rows than this is slow work


class FitReplacedError(StoreError):
    """Another thread or process has committed a new fit, so work on the old one must start over."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{quote(name)} was fitted anew during this call; try again")


class Handle:
    def __init__(self, storage: Storage, name: str, encoder: Encoder | None = None) -> None:
        """`encoder` is the collection's, for a machine that could not find it by its name."""
        self.storage, self.name, self._given = storage, name, encoder
        self.memo: dict[str, Any] = {}
        """Room for what callers derive from the collection, and keep across its fits."""
        self._snapshot: Snapshot | None = None
        self._lock = ProcessLock()

    def entry(self, transaction: Transaction) -> Entry:
        if entry := transaction.find(self.name):
            return entry
        names = ", ".join(quote(other.name) for other in transaction.entries()[:20])
        remedy = f"it has {names}" if names else "make one with `ilk build`"
        raise NotFoundError(
            f"{self.storage.location} has no collection {quote(self.name)}; {remedy}"
        )

    @contextlib.contextmanager
    def reading(self) -> Iterator[tuple[Entry, ExampleTable]]:
        with self.storage.reading() as transaction:
            entry = self.entry(transaction)
            yield entry, transaction.table(entry)

    @contextlib.contextmanager
    def as_of(self, entry: Entry) -> Iterator[ExampleTable]:
        """The examples that a snapshot was made from, whatever has been edited since."""
        with self.storage.reading() as transaction:
            if not self.entry(transaction).is_same_collection(entry):
                raise StoreError(f"{quote(self.name)} was built anew during this call; try again")
            yield transaction.table(entry)

    def check_fit(self, entry: Entry) -> None:
        with self.reading() as (now, _):
            if not now.has_same_fit(entry):
                raise FitReplacedError(self.name)

    def encoder(self, entry: Entry) -> Encoder:
        loaded = self._snapshot.encoder if self._snapshot else self._given
        if loaded and loaded.spec == entry.encoder:
            return loaded
        if not is_fitted(entry.encoder):
            return reopen_encoder(entry.encoder, self.storage.bundled_encoders)
        with self.storage.reading() as transaction:
            archive = transaction.encoder_archive(entry.encoder)
        return open_fitted(entry.encoder, archive)

    def embed(
        self, entry: Entry, encoder: Encoder, texts: Sequence[str], **options: Any
    ) -> Embeddings:
        """`embedding_cache.embed`, for texts that were read at `entry`."""
        try:
            return embed(self.storage, encoder, texts, **options)
        except InputError:
            self.check_fit(entry)  # a purge may have taken one of the user's own vectors since
            raise

    def snapshot(self) -> Snapshot:
        """The collection as it is now."""
        known = self._snapshot
        if known and self.storage.is_current(known.entry):
            return known
        with self.reading() as (entry, table):
            base = self._base(entry)
            if base is None or table.rows_changed_after(base.entry.revision) > MAX_QUICK_ROWS:
                may_block()  # before the lock, which another thread may hold for just that work
        with self._lock:
            while True:
                with contextlib.suppress(FitReplacedError):
                    self._snapshot = self._catch_up()
                    return self._snapshot

    def save_fit(self, entry: Entry, model: Model) -> None:
        """Call it inside the transaction that saves the entry."""
        self.storage.write_artifact(entry.fit, VERSION, model)

    def cache_artifact(self, entry: Entry, name: str, version: str, model: Model) -> None:
        """Keep what a query has fitted, without waiting for the write lock."""
        with contextlib.suppress(StoreError):  # a read-only or full store fits at each start
            self.storage.write_artifact(name, version, model)
            try:
                self.check_fit(entry)  # a purge may have swept meanwhile
            except BaseException:
                self.storage.delete_artifact(name)
                raise

    def adopt(self, entry: Entry, encoder: Encoder, model: Model) -> None:
        """Start from a fit that this process has just committed, and delete the one before."""
        with self._lock:
            as_fitted = replace(entry, revision=entry.fitted_revision)
            self._snapshot = Snapshot(as_fitted, encoder, model)
        self.storage.sweep()

    def edits(self, base: Snapshot, texts: Mapping[int, str], examples: Sequence[Example]) -> Edits:
        """`Edits.of` with the stored vectors."""
        needed = [example.text for example in examples]
        found = self.embed(base.entry, base.encoder, needed, skip_damaged=True)
        return Edits.of(texts, found.covered(examples), found, base.model, base.encoder)

    def fit(
        self,
        entry: Entry,
        encoder: Encoder,
        examples: Sequence[Example],
        sample: CalibrationSample,
        traffic: Sequence[str] = (),
        mistakes: Collection[int] = (),
    ) -> Model:
        """`fit_model` with the stored vectors."""
        texts = [*(example.text for example in examples), *sample.texts, *traffic]
        found = self.embed(entry, encoder, texts, skip_damaged=True)
        examples = found.covered(examples)
        return fit_model(
            examples, sample, found, encoder, entry.settings, no_progress, traffic, mistakes
        )

    def _base(self, entry: Entry) -> Snapshot | None:
        """The snapshot in memory, if later edits are all that it lacks."""
        known = self._snapshot
        if known and known.entry.has_same_fit(entry) and known.entry.revision <= entry.revision:
            return known
        return None

    def _catch_up(self) -> Snapshot:
        """Read the edits since the snapshot in memory, or since the fit, and overlay them."""
        with self.reading() as (entry, table):
            base = self._base(entry)
            since = base.entry.revision if base else entry.fitted_revision
            unchecked = table.on_damage("keep")
            touched = [*unchecked.born_after(since), *unchecked.died_after(since)]
            texts = {version.key: version.example.text for version in touched}
            table = table.on_damage("skip")
            examples = [example for key in texts for example in table.with_key(key)]
            # A later transaction could find that a refit has deleted an encoder kept in the store.
            stored_encoder = self.encoder(entry) if is_fitted(entry.encoder) else None
        if base is None:
            model = self.storage.read_artifact(entry.fit, VERSION, CLASSES)
            encoder = stored_encoder or self.encoder(entry)
            base = Snapshot(entry, encoder, model or self._fit_again(entry, encoder))
        if texts:
            return base.edited(entry, self.edits(base, texts, examples), len(touched))
        return base if base.entry == entry else replace(base, entry=entry)

    def _fit_again(self, entry: Entry, encoder: Encoder) -> Model:
        """Remake a lost artifact, from the very revision that it was fitted on."""
        with self.reading() as (_, table):
            self.check_fit(entry)
            table = table.at_revision(entry.fitted_revision).on_damage("skip")
            examples, sample, traffic = table.all(), table.sample(), table.traffic()
            mistakes = table.learned_mistakes()
        model = self.fit(entry, encoder, examples, sample, traffic, mistakes)
        self.cache_artifact(entry, entry.fit, VERSION, model)
        return model
