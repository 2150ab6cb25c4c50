"""What a filtered call sees of a collection.

With `where`, the matching examples answer as a collection of their own: the whole one's models
would leak other examples' labels, and its threshold would reject far too much where examples are
this much sparser. A subset's fit is kept, in memory and on disk, for as long as its rows stay.
"""

import json
import weakref
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from cachetools import LRUCache
from xxhash import xxh3_128_hexdigest

from ilk.blocking import may_block
from ilk.classifiers.base import Points
from ilk.classifiers.blend import projection
from ilk.config import CalibrationSample, Entry
from ilk.model.fitted import CLASSES, VERSION, Model
from ilk.model.snapshot import Snapshot, changes_allowed
from ilk.parallel import ProcessLock
from ilk.records import NONE
from ilk.runtime.filters import Conditions, Filter
from ilk.runtime.handle import FitReplacedError, Handle
from ilk.runtime.metadata_index import Versions, alive_at, matching
from ilk.serialization import pack
from ilk.storage.base import subset_artifact
from ilk.text.keys import text_keys

CACHE_BYTES = 400_000_000  # for the fits of one collection's subsets, in each process
OBJECT_BYTES = 50_000  # what a fit takes beside its arrays
CACHED_SEARCHES = 16  # these need no fit, so one that was dropped is soon made again
MAX_ROWS_ALWAYS_REFITTED = 200  # so few are fitted about as quickly as edits are laid over them


def subset(handle: Handle, snapshot: Snapshot, where: Conditions, fit: bool) -> Snapshot:
    """The examples that match; with `fit`, as a collection of their own if they have labels."""
    fits: _Fits = handle.memo.get("subsets") or handle.memo.setdefault("subsets", _Fits())
    found = fits.get(handle, snapshot, where) if fit else None
    # Examples of "none of these" give a subset a fit, but no label to answer with.
    if found and (snapshot.points.is_unlabelled or not found.points.is_unlabelled):
        return found
    return _for_search(handle, snapshot, where)


def only_labels(points: Points, allowed: AbstractSet[str]) -> Points:
    labels = tuple(label for label in points.labels if label in allowed or label == NONE)
    counts = points.counts @ projection(points.labels, labels, {})
    # With several labels a text, the other examples still teach where these labels do not apply.
    copies = points.copies
    if not points.multi_label:
        copies = np.minimum(copies, counts.sum(axis=1)).astype(np.int32)
    return replace(points, labels=labels, counts=counts, copies=copies)


def _for_search(handle: Handle, snapshot: Snapshot, where: Conditions) -> Snapshot:
    """The whole index with the other examples hidden, and no labels."""
    known: dict[Conditions, Snapshot] = snapshot.memo.get("searches", {})
    if found := known.get(where):
        return found
    points, versions = snapshot.points, matching(handle, snapshot, where)
    places = points.index.locate(versions["key"][alive_at(versions, snapshot.entry.revision)])
    copies = np.bincount(places[places >= 0], minlength=len(points.index))
    found = snapshot.narrow(replace(points, labels=(), counts=points.counts[:, :0], copies=copies))
    snapshot.memo["searches"] = dict([*known.items(), (where, found)][-CACHED_SEARCHES:])
    return found


@dataclass(frozen=True)
class _Fit:
    snapshot: Snapshot
    fitted_rows: str
    """A digest of the rows that it was fitted on."""
    rows: str
    """Likewise of those that it answers from."""
    size: int


class _Fits:
    """The latest used fits of one collection's subsets."""

    def __init__(self) -> None:
        self._cache: LRUCache[Conditions, _Fit] = LRUCache(CACHE_BYTES, lambda fit: fit.size)
        self._lock = ProcessLock()
        self._fitting = weakref.WeakValueDictionary[Conditions, ProcessLock]()

    def get(self, handle: Handle, snapshot: Snapshot, where: Conditions) -> Snapshot | None:
        """None if the examples teach no label."""
        entry, known = snapshot.entry, self._known(where)
        if known and known.snapshot.entry is entry:
            return known.snapshot
        versions = matching(handle, snapshot, where)
        if snapshot.points.is_unlabelled:
            # Such a collection answers with one implicit label, so every row counts as labelled.
            versions["labels"] = 1
        live = versions[alive_at(versions, entry.revision)]
        if not live["labels"].any():
            return None
        fitted = versions[alive_at(versions, _fitted_revision(versions, entry))]
        fitted = fitted if fitted["labels"].any() else live
        digests = _digest(fitted, entry), _digest(live, entry)

        def is_current(fit: _Fit) -> bool:
            same_store = fit.snapshot.entry.store_id == entry.store_id
            return same_store and (fit.fitted_rows, fit.rows) == digests

        if not (known and is_current(known)):
            may_block()
            with self._lock:
                turn = self._fitting.setdefault(where, ProcessLock())
            with turn:  # requests that arrive together share one fit
                known = self._known(where)
                if not (known and is_current(known)):
                    known = _fit(handle, snapshot, where, fitted, live, known)
                    self._keep(where, known)
        return self._keep(where, replace(known, snapshot=known.snapshot.at(entry)))

    def _known(self, where: Conditions) -> _Fit | None:
        with self._lock:
            return self._cache.get(where)

    def _keep(self, where: Conditions, fit: _Fit) -> Snapshot:
        with self._lock:
            self._cache[where] = fit
        return fit.snapshot


def _fitted_revision(versions: Versions, entry: Entry) -> int:
    """When the subset was last due for a refit. It follows from the history, so processes agree."""
    start, now = entry.fitted_revision, entry.revision
    if alive_at(versions, now).sum() <= MAX_ROWS_ALWAYS_REFITTED:
        return now
    events = np.concatenate([versions["born"], versions["died"]])
    events = np.sort(events[(events > start) & (events <= now)])
    while len(events) >= (due := max(changes_allowed(int(alive_at(versions, start).sum())), 1)):
        start = int(events[due - 1])
        events = events[events > start]
    return start


def _digest(versions: Versions, entry: Entry) -> str:
    """Of all that a fit of these rows depends on. A row never changes, but for its death."""
    context = repr((VERSION, entry.id, entry.encoder.fingerprint, entry.settings)).encode()
    rows = (versions[field].tobytes() for field in ("row", "key", "born", "labels"))
    return xxh3_128_hexdigest(b"".join([context, *rows]))


def _fit(
    handle: Handle,
    whole: Snapshot,
    where: Conditions,
    fitted: Versions,
    live: Versions,
    known: _Fit | None,
) -> _Fit:
    """The model of the `fitted` rows, with the edits that lead to the `live` ones laid over it."""
    entry, digest = whole.entry, _digest(fitted, whole.entry)
    if known and known.fitted_rows == digest and known.snapshot.entry.store_id == entry.store_id:
        model = known.snapshot.model
    else:
        model = _model(handle, whole, where, fitted, digest)
    snapshot = Snapshot(entry, whole.encoder, model)
    both = np.concatenate([fitted, live])
    changed = both[np.isin(both["row"], np.setxor1d(fitted["row"], live["row"]))]
    if len(changed):
        with handle.as_of(entry) as table:
            table = table.on_damage("skip")
            texts = [example.text for example in table.at(changed["row"].tolist())]
            examples = table.at(live["row"][np.isin(live["key"], changed["key"])].tolist())
        by_key = dict(zip(text_keys(texts).tolist(), texts, strict=True))
        edits = handle.edits(snapshot, by_key, examples)
        snapshot = snapshot.edited(entry, edits, len(changed))
    return _Fit(snapshot, digest, _digest(live, entry), min(_size(model), CACHE_BYTES))


def _model(
    handle: Handle, whole: Snapshot, where: Conditions, fitted: Versions, digest: str
) -> Model:
    entry, storage = whole.entry, handle.storage
    (key, values), *others = where
    # Single values divide a collection, so their artifacts stay in proportion to it. Combinations
    # of values have no such bound, and are kept in memory only.
    persistent = not others and len(values) == 1
    name = subset_artifact(entry, xxh3_128_hexdigest(json.dumps([key, *values]).encode()))
    stored: Model | None = storage.read_artifact(name, digest, CLASSES) if persistent else None
    if stored:
        return stored
    with handle.as_of(entry) as table:
        examples = table.on_damage("skip").at(fitted["row"].tolist())
    examples = list(filter(Filter(where).passes, examples))  # a purged row's number can be reused
    if not examples:
        raise FitReplacedError(entry.name)  # by a purge
    model = handle.fit(entry, whole.encoder, examples, CalibrationSample())
    if persistent:
        handle.cache_artifact(entry, name, digest, model)
    return model


def _size(model: Model) -> int:
    arrays: dict[str, Any] = {}
    pack(model, arrays)
    table = model.heads.token_classifier.vocabulary.table_bytes
    return OBJECT_BYTES + table + sum(int(array.nbytes) for array in arrays.values())
