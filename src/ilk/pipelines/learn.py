"""Storing a sample of unlabelled traffic for every fit to learn from, and forgetting it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xxhash import xxh3_64_intdigest

from ilk.classifiers.folds import letters_only
from ilk.config import Entry
from ilk.encoders import TUNED
from ilk.encoders.embeddings import Embeddings
from ilk.errors import InputError, StoreError, quote, warn
from ilk.model.fitted import TrafficReport
from ilk.model.snapshot import Snapshot
from ilk.pipelines import changes
from ilk.pipelines.refit import FitInputs, fit_and_commit
from ilk.records import Progress, Revision
from ilk.runtime.handle import Handle
from ilk.storage import ExampleTable, Transaction
from ilk.text.keys import text_keys

MAX_TEXTS = 10_000
MAX_CHARACTERS = 20_000  # a longer text is left out
MAX_SAMPLES = 3  # the latest, and those that `undo` can go back to


@dataclass(frozen=True)
class Learning:
    """What `learn` changed."""

    revision: int
    read: int
    """The texts that were given, and not empty."""
    traffic: TrafficReport | None
    """None after forgetting."""
    fast_lane_before: float
    fast_lane_after: float
    """The share of texts that the lane expects to take."""


def sample_traffic(
    texts: Iterable[str], size: int = MAX_TEXTS, are_names: bool = False
) -> tuple[list[str], int]:
    """At most `size` texts, in one pass and in any order the same, and how many there were.

    Texts that differ only in case, digits and punctuation count as one, unless they `are_names`.
    """
    chosen: dict[int, str] = {}
    count, limit = 0, 2**64
    for text in filter(str.strip, texts):
        count += 1
        if len(text) > MAX_CHARACTERS:
            continue
        key = xxh3_64_intdigest((text if are_names else letters_only(text)).encode())
        if key < limit:
            chosen[key] = min(chosen.get(key, text), text)
            if len(chosen) > 2 * size:
                limit = sorted(chosen)[size]
                chosen = {key: text for key, text in chosen.items() if key < limit}
    return _by_key([chosen[key] for key in sorted(chosen)[:size]]), count


def _by_key(texts: Sequence[str]) -> list[str]:
    """As the store gives them back, so that a refit repeats the fit."""
    return [texts[row] for row in np.argsort(text_keys(texts)).tolist()]


def learn(
    handle: Handle, texts: Iterable[str], given: Embeddings | None, progress: Progress
) -> Learning:
    """New texts join those that are stored, and get at least half of the room."""
    before = handle.snapshot()
    if before.points.is_unlabelled:
        raise InputError(
            f"{quote(handle.name)} has no labels to guess; add examples or names first"
        )
    handle.storage.check_writable()
    are_names = before.entry.encoder.is_precomputed
    new, count = sample_traffic(texts, are_names=are_names)
    if not new:
        raise InputError(
            f"there are no texts of up to {MAX_CHARACTERS:,} characters; give some traffic"
        )
    merged: list[str] = []

    def adjust(inputs: FitInputs) -> FitInputs:
        room = max(MAX_TEXTS - len(new), MAX_TEXTS // 2)
        old, _ = sample_traffic({*inputs.traffic} - {*new}, room, are_names)
        latest, _ = sample_traffic(new, MAX_TEXTS - len(old), are_names)
        merged[:], _ = sample_traffic([*old, *latest], MAX_TEXTS, are_names)
        return replace(inputs, traffic=merged, vectors=given)

    def record(transaction: Transaction, entry: Entry) -> Entry:
        entry = transaction.add_revision(entry, "learn", note=f"{len(merged):,} texts of traffic")
        table = transaction.table(entry)
        samples = [*table.traffic_samples().items(), (entry.revision, merged)]
        store_traffic(table, dict(samples[-MAX_SAMPLES:]))
        return entry

    fit_and_commit(handle, adjust, progress, record)
    return _result(before, handle.snapshot(), count)


def forget(handle: Handle, progress: Progress) -> Learning:
    """Erase the traffic for good, also that of the collections which this one has replaced."""
    before = handle.snapshot()

    def record(transaction: Transaction, entry: Entry) -> Entry:
        table = transaction.table(entry)
        for earlier in table.replaced():
            if earlier.traffic_samples():
                handle.storage.delete_artifact(earlier.entry.fit)
            store_traffic(earlier, {})
        store_traffic(table, {})
        return transaction.add_revision(entry, "forget")

    fit_and_commit(handle, lambda inputs: replace(inputs, traffic=()), progress, record)
    holders = handle.storage.scrub(before.entry)
    if before.model.traffic and before.entry.encoder.name.startswith(TUNED):
        holders.append("the tuned encoder, if it was tuned after `learn` (`reembed` it)")
    for holder in holders:
        warn(f"something of the traffic may remain in {holder}")
    return _result(before, handle.snapshot(), 0)


def undo(handle: Handle, seen: Entry, learning: Revision, progress: Progress) -> None:
    with handle.reading() as (_, table):
        samples = table.traffic_samples()
    samples.pop(learning.revision, None)
    earlier = samples[max(samples)] if samples else []

    def record(transaction: Transaction, entry: Entry) -> Entry:
        if not entry.is_same_collection(seen) or entry.revision != seen.revision:
            raise StoreError(f"{quote(seen.name)} changed during the undo; see `ilk log`")
        store_traffic(transaction.table(entry), samples)
        note = changes.undo_note(learning)
        return transaction.add_revision(entry, "undo", note=note, undoes=learning.revision)

    fit_and_commit(handle, lambda inputs: replace(inputs, traffic=earlier), progress, record)


def store_traffic(table: ExampleTable, samples: Mapping[int, Sequence[str]]) -> None:
    """Replace the stored samples, and delete the vectors that only they used."""
    old = changes.traffic_texts(table)
    table.set_traffic_samples(samples)
    table.transaction.release_vectors(set(text_keys(old).tolist()))


def _result(before: Snapshot, after: Snapshot, read: int) -> Learning:
    old, new = (gate.share if (gate := each.model.lane.gate) else 0.0 for each in (before, after))
    return Learning(after.entry.revision, read, after.model.traffic, old, new)
