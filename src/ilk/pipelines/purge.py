"""Erasing texts for good, and saying where the store holds them all the same."""

import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ilk.config import CalibrationSample, Entry
from ilk.encoders import is_fitted
from ilk.errors import StoreError, quote
from ilk.pipelines.changes import Erasure, traffic_texts
from ilk.pipelines.checks import erase_checks
from ilk.pipelines.learn import store_traffic
from ilk.pipelines.refit import FitInputs, fit_and_commit
from ilk.records import Progress
from ilk.runtime.handle import Handle
from ilk.storage import ExampleTable, Storage, Transaction
from ilk.storage.base import text_identity
from ilk.text.keys import canonical

FEW_TEXTS = 300  # up to about here, one search for each text is quicker than one for them all


def erase(handle: Handle, purged: Entry, erasure: Erasure, progress: Progress) -> list[str]:
    """Finish a purge, whose removal is `purged`'s revision, and name what still holds its texts.

    The erasure commits with a fit of what is left, so no reader is ever without a model.
    """
    same = text_identity(purged)
    unwanted = {same(text) for text in erasure.texts if erasure.from_sample}

    holds_one = _search_for(set(map(canonical, erasure.texts)) - {""})

    def without_them(traffic: Sequence[str]) -> list[str]:
        return [text for text in traffic if not holds_one(canonical(text))]

    def adjust(inputs: FitInputs) -> FitInputs:
        in_scope = [e for e in inputs.sample.in_scope if same(e.text) not in unwanted]
        out_of_scope = [text for text in inputs.sample.out_of_scope if same(text) not in unwanted]
        sample = CalibrationSample(in_scope, out_of_scope)
        return replace(inputs, sample=sample, traffic=without_them(inputs.traffic))

    def record(transaction: Transaction, entry: Entry) -> Entry:
        if not entry.is_same_collection(purged):
            raise StoreError(f"{quote(entry.name)} was built anew meanwhile")
        transaction.table(purged).erase(erasure.rows)
        table = transaction.table(entry)
        samples = table.traffic_samples()
        store_traffic(table, {at: without_them(texts) for at, texts in samples.items()})
        transaction.release_vectors(erasure.keys)
        erase_checks(table, erasure.texts)
        # Replaced collections, saved models and past encoders may all hold the texts.
        transaction.discard(transaction.replaced(entry))
        transaction.delete_models(entry)
        return replace(entry, tunings={})

    fit_and_commit(handle, adjust, progress, record)
    out_of_reach = handle.storage.scrub(purged)
    return [*_holders(handle.storage, purged, holds_one), *out_of_reach]


def _holders(storage: Storage, purged: Entry, holds_one: Callable[[str], bool]) -> list[str]:
    """Whatever holds one of the texts, in any case and spacing, even inside a longer one."""
    with storage.reading() as transaction:
        found = {
            f"{place} of {entry.name.strip()}"
            for entry in transaction.entries(with_replaced=True)
            for place, content in _contents(transaction.table(entry).on_damage("keep"))
            if holds_one(canonical(content))
        }
    if is_fitted(purged.encoder):
        found.add(f"the encoder of {purged.name}, which has learned from its texts (`reembed` it)")
    return sorted(found)


def _search_for(texts: Collection[str]) -> Callable[[str], bool]:
    """A test of whether a string contains any of the texts. Its time hardly grows with them."""
    if len(texts) <= FEW_TEXTS:
        return lambda content: any(text in content for text in texts)
    # Where no text starts with another, a string can start only with the one sorted just before it.
    ordered: list[str] = []
    for text in sorted(texts):
        if not (ordered and text.startswith(ordered[-1])):
            ordered.append(text)
    longest = max(map(len, ordered))

    def contains_one(content: str) -> bool:
        tails = (content[start : start + longest] for start in range(len(content)))
        return any(tail.startswith(ordered[bisect.bisect(ordered, tail) - 1]) for tail in tails)

    return contains_one


def _contents(table: ExampleTable) -> Iterator[tuple[str, str]]:
    """Each place that holds a user's words, and those words."""
    for version in table.history():
        example = version.example
        place = "example" if version.died is None else "the history of example"
        words = [example.text, *example.labels, *_strings(example.metadata)]
        yield f"{place} {example.id}", "\0".join(words)
    for text in table.sample().texts:
        yield "the calibration sample", text
    for text in traffic_texts(table):
        yield "the traffic", text
    for check in table.checks():
        if check.example:
            yield "the feedback", check.example.text
    for line in table.log():
        yield "the log", line.note


def _strings(metadata: Any) -> Iterator[str]:
    """Every key and value in it, at any depth."""
    waiting = [metadata]
    while waiting:
        match value := waiting.pop():
            case dict():
                waiting += [*value, *value.values()]
            case list():
                waiting += value
            case _:
                yield str(value)
