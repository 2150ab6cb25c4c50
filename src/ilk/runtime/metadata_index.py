"""Which rows of a collection match a `where`, without reading them all at each call."""

from array import array
from collections import defaultdict
from collections.abc import Set as AbstractSet

import numpy as np
from numpy.typing import NDArray

from ilk.arrays import Mask
from ilk.blocking import may_block
from ilk.config import Entry
from ilk.errors import NotFoundError, quote
from ilk.model.snapshot import Snapshot
from ilk.parallel import ProcessLock
from ilk.runtime.filters import Conditions, values_of
from ilk.runtime.handle import MAX_QUICK_ROWS, Handle
from ilk.storage import ExampleTable
from ilk.text.keys import checksum

STILL_ALIVE = np.iinfo(np.int64).max
FIELDS = np.dtype([(name, np.int64) for name in ("row", "key", "born", "died", "labels")])
Versions = NDArray[np.void]
"""An array of `FIELDS`, in the order of `row`. `labels` is a hash of them, and 0 for none."""


def _hash(labels: tuple[str, ...]) -> int:
    return checksum(repr(labels).encode()) + 1 if labels else 0


def alive_at(versions: Versions, revision: int) -> Mask:
    alive: Mask = (versions["born"] <= revision) & (versions["died"] > revision)
    return alive


def matching(handle: Handle, snapshot: Snapshot, where: Conditions) -> Versions:
    """Every matching version that has lived between the snapshot's fit and its revision."""
    indexes: dict[str, _Index] = snapshot.fit_memo.setdefault("metadata indexes", {})
    found = None
    for key, values in where:
        index = indexes.get(key) or indexes.setdefault(key, _Index(key))
        try:
            versions = index.matching(handle, snapshot.entry, values)
        except NotFoundError:
            indexes.pop(key, None)  # or made-up keys would fill the memory
            raise
        found = versions if found is None else found[np.isin(found["row"], versions["row"])]
    assert found is not None
    return found[found["born"] <= snapshot.entry.revision]


class _Index:
    """For one metadata key, the versions of examples that have each value.

    It is built on first use and lasts as long as a fit. After an edit, it reads only the rows that
    the edit has changed.
    """

    def __init__(self, key: str) -> None:
        self._key, self._lock = key, ProcessLock()
        self._revision = 0
        self._keys_met = {"label"}
        self._versions: dict[str, array[int]] = {}

    def matching(self, handle: Handle, entry: Entry, values: AbstractSet[str]) -> Versions:
        if self._revision < entry.revision:
            with handle.as_of(entry) as table:
                if not self._revision or table.rows_changed_after(self._revision) > MAX_QUICK_ROWS:
                    may_block()
                with self._lock:
                    self._catch_up(table.on_damage("skip"))
        with self._lock:
            if self._key not in self._keys_met:
                known = ", ".join(map(quote, sorted(self._keys_met)[:20]))
                problem = f"no example has the metadata {quote(self._key)}"
                raise NotFoundError(f"{problem}; there is {known}")
            joined = b"".join(self._versions.get(value, b"") for value in values)
        # A version that has died is listed twice, and the later listing says when.
        found = np.frombuffer(joined, FIELDS)
        found = found[np.lexsort((found["died"], found["row"]))]
        return found[np.diff(found["row"], prepend=-1) > 0]

    def _catch_up(self, table: ExampleTable) -> None:
        """It reads everything first, so an interruption leaves the index as it was."""
        entry, since = table.entry, self._revision
        if since >= entry.revision:
            return
        new: dict[str, array[int]] = defaultdict(lambda: array("q"))
        for versions in (table.born_after(since), table.died_after(since) if since else ()):
            for row, key, born, died, example in versions:
                if died is None or died > entry.fitted_revision:
                    self._keys_met.update(example.metadata)
                    fields = row, key, born, died or STILL_ALIVE, _hash(example.labels)
                    for value in values_of(example, self._key):
                        new[value].extend(fields)
        for value, listed in new.items():
            self._versions.setdefault(value, array("q")).extend(listed)
        self._revision = entry.revision
