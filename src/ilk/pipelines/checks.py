"""The checks that a collection keeps, and how their texts become its calibration sample.

A text waits beside its check until enough have come. It then moves to the sample in the commit of
a new fit, since a fit that is lost must come out the same when it is made again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ilk.config import CalibrationSample, Check, Entry
from ilk.encoders.embeddings import Embeddings
from ilk.pipelines.refit import FitInputs, fit_and_commit
from ilk.records import Example, Progress
from ilk.runtime.handle import Handle
from ilk.storage import ExampleTable, Transaction
from ilk.storage.base import identity_key
from ilk.storage.embedding_cache import embed
from ilk.text.keys import text_keys

MAX_SAMPLE = 1_000
MAX_CHECKS = 2 * MAX_SAMPLE  # at least half of the checks go to the sample, which needs their order
RECALIBRATE_EVERY = 100  # texts; a sample of fewer would not calibrate the probabilities
FEWEST_ALLOWED_ERRORS = 10  # with fewer, two or three confident mistakes decide the whole cut


def waiting(checks: Iterable[Check]) -> list[Check]:
    return [each for each in checks if each.example]


def _texts(checks: Iterable[Check]) -> list[str]:
    return [each.example.text for each in checks if each.example]


def combined(new: Iterable[Check], old: Iterable[Check]) -> list[Check]:
    """Both come newest first. A text counts once, with its latest decision."""
    latest: dict[int, Check] = {}
    for check in (*new, *old):
        latest.setdefault(check.key, check)
    return list(latest.values())[:MAX_CHECKS]


def add_checks(handle: Handle, new: Sequence[Check], embeddings: Embeddings, seen: Entry) -> None:
    """`embeddings` are those of the waiting texts, by the encoder of `seen`."""
    with handle.storage.writing() as transaction:
        entry = handle.entry(transaction)
        table, fingerprint = transaction.table(entry), entry.encoder.fingerprint
        old = table.checks()
        table.set_checks(combined(new, old))
        if entry.encoder == seen.encoder:
            transaction.save_vectors(fingerprint, embeddings)
        transaction.release_vectors(text_keys(_texts([*new, *old])).tolist(), fingerprint)


def erase_checks(table: ExampleTable, texts: Iterable[str]) -> None:
    old, keys = table.checks(), set(map(identity_key(table.entry), texts))
    table.set_checks([each for each in old if each.key not in keys])
    table.transaction.release_vectors(text_keys(_texts(old)).tolist())


def embed_waiting(
    handle: Handle, entry: Entry, checks: Iterable[Check], given: Embeddings | None
) -> Embeddings:
    return embed(handle.storage, handle.encoder(entry), _texts(checks), given=given)


def is_recalibration_due(table: ExampleTable, checks: Iterable[Check]) -> bool:
    """A first sample takes the folds' place, so it must be large enough to show the precision."""
    count, precision = len(waiting(checks)), table.entry.settings.policy.precision
    if count < RECALIBRATE_EVERY:
        return False
    if precision is None or count >= MAX_SAMPLE or table.on_damage("skip").stored_sample().in_scope:
        return True
    return round(count * (1 - precision), 6) >= FEWEST_ALLOWED_ERRORS


def recalibrate_if_due(handle: Handle, progress: Progress) -> bool:
    """Refit with the waiting texts in the sample, if there are enough. True if it did."""
    with handle.reading() as (_, table):
        if not is_recalibration_due(table, table.checks()):
            return False
    moved: set[tuple[int, str, tuple[str, ...] | None]] = set()

    def adjust(inputs: FitInputs) -> FitInputs:
        with handle.reading() as (_, table):
            checks = table.checks()
            moved.clear()
            moved.update(map(_decision, waiting(checks)))
            return replace(inputs, sample=_extended(table, inputs.sample, checks))

    def record(transaction: Transaction, entry: Entry) -> Entry:
        table = transaction.table(entry)
        table.set_checks(
            [replace(c, example=None) if _decision(c) in moved else c for c in table.checks()]
        )
        return entry

    fit_and_commit(handle, adjust, progress, record)
    return True


def _decision(check: Check) -> tuple[int, str, tuple[str, ...] | None]:
    return check.key, check.time, check.example.labels if check.example and check.in_scope else None


def _extended(
    table: ExampleTable, old: CalibrationSample, checks: Sequence[Check]
) -> CalibrationSample:
    """The latest checked texts, then the rest of the old sample. A large one keeps its size."""
    key = identity_key(table.entry)
    rows = {key(each.text): (each, True) for each in old.in_scope}
    rows |= {key(text): (Example(text), False) for text in old.out_of_scope}
    rows |= {each.key: (each.example, each.in_scope) for each in checks if each.example}
    age = {each.key: place for place, each in enumerate(checks)}
    # Ties go by the hash, so that neither kind of old text is dropped before the other.
    latest = sorted(rows, key=lambda each: (age.get(each, len(age)), each))
    kept = [rows[each] for each in latest[: max(MAX_SAMPLE, len(old.texts))]]
    inside = [example for example, in_scope in kept if in_scope]
    outside = [example.text for example, in_scope in kept if not in_scope]
    return table.with_present_labels(CalibrationSample(inside, outside))
