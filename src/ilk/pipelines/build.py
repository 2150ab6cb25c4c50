"""Building, refitting and dropping a collection. Each commits once, after all the slow work."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from ilk.classifiers.calibration import RejectionPolicy
from ilk.encoders import Encoder, language_warning
from ilk.errors import InputError, parameter, plural, quote, warn
from ilk.model.fit import fit_model
from ilk.model.snapshot import Snapshot
from ilk.pipelines.changes import standing
from ilk.pipelines.describe import rejection
from ilk.records import Example, Progress, Revision, no_progress
from ilk.runtime.handle import Handle, sweep, write_model
from ilk.storage import catalog, embedding_cache, encoders, models
from ilk.storage.catalog import Entry
from ilk.storage.connections import Connection
from ilk.storage.embedding_cache import Embeddings
from ilk.storage.examples import CalibrationSample, ExampleTable, text_identity
from ilk.text.keys import text_keys
from ilk.validation import DESCRIPTION, with_ids

MAX_REPLACED = 2  # earlier collections of one name that `undo` can bring back


def check_name_is_free(handle: Handle) -> None:
    if handle.database.exists():
        with handle.database.reading() as connection:
            if catalog.find(connection, handle.name):
                raise InputError(
                    f"the collection {quote(handle.name)} exists; overwrite it with "
                    f"{parameter('replace', True)}, or change it with add or sync"
                )


def build(
    handle: Handle,
    examples: Sequence[Example],
    encoder: Encoder,
    settings: dict[str, Any],
    given: Embeddings | None,
    overwrite: bool,
    progress: Progress,
    encode_batches: embedding_cache.BatchEncoder | None = None,
) -> None:
    database, texts = handle.database, [example.text for example in examples]
    if given is None and (message := language_warning(encoder, texts)):
        warn(message)
    database.create()  # fail now, not after the encoding, if the store cannot be written
    embeddings = embedding_cache.embed(
        database,
        encoder,
        texts,
        given=given,
        save=True,
        progress=progress,
        encode_batches=encode_batches,
    )
    model = fit_model(examples, CalibrationSample(), embeddings, encoder, settings, progress)
    progress("Saving", 0, 1)
    if given is not None:
        embedding_cache.save_gradually(database, embeddings, encoder.spec.fingerprint)
    with database.writing() as connection:
        if not overwrite:
            check_name_is_free(handle)
        old = catalog.find(connection, handle.name)
        settings = settings | {"id_prefix": catalog.new_id_prefix()}
        if old is None:
            examples = _numbered(examples)
        examples, next_id = with_ids(examples, settings["id_prefix"], 1)
        revision = old.revision + 1 if old else 1
        entry = Entry(0, handle.name, encoder.spec, settings, revision, next_id, "", 0, "")
        dropped = _dropped_by(ExampleTable(connection, old), entry, connection) if old else []
        entry = catalog.save(connection, entry.refitted())  # it takes the old one's row
        if old:
            catalog.set_aside(connection, old, entry)
        logged = Revision(revision, catalog.now(), "build", len(examples), 0, 0)
        ExampleTable(connection, entry).write(logged, [], examples)
        embeddings.save(connection, encoder.spec.fingerprint)
        encoders.save(connection, encoder)
        discard(connection, catalog.replaced(connection, entry)[MAX_REPLACED:])
        write_model(database, entry, model)
    handle.adopt(entry, encoder, model)
    sweep(database)
    if dropped:
        warn(
            f"the new {quote(entry.name)} lacks the old one's {', '.join(dropped)}; "
            "`undo` brings the old one back"
        )
    warn_of_conflicts(conflicts(examples, entry))
    if (rule := rejection(Snapshot(entry, encoder, model))).source == "encoder":
        warn(f"{rule.explanation}: {rule.threshold:g}")


def _numbered(examples: Sequence[Example]) -> Sequence[Example]:
    """Where a source has no ids at all, its rows' numbers are its ids."""
    if any(example.id for example in examples):
        return examples
    return [
        example if example.metadata.get(DESCRIPTION) else replace(example, id=str(number))
        for number, example in enumerate(examples, 1)
    ]


def _dropped_by(old: ExampleTable, new: Entry, connection: Connection) -> list[str]:
    """What a collection has that a build from a file does not bring along."""
    entry, dropped = old.entry, []
    edits = itertools.takewhile(lambda line: line.action != "build", standing(old.log()))
    if count := sum(line.action != "tune" for line in edits):
        dropped.append(plural(count, "edit"))
    if entry.settings["policy"] != new.settings["policy"] or old.on_damage("keep").sample().texts:
        dropped.append("calibration")
    if entry.multi_label and not new.multi_label:
        dropped.append(parameter("multi_label", True))
    if entry.settings["group"] not in (None, new.settings["group"]):
        dropped.append(parameter("groups", entry.settings["group"]))
    if entry.encoder.name != new.encoder.name:
        dropped.append(f"encoder {entry.encoder.name}")
    if saved := models.names(connection, entry.id):
        dropped.append(plural(len(saved), "saved model"))
    return dropped


def discard(connection: Connection, entries: Sequence[Entry]) -> None:
    """Delete collections, and the vectors and encoders that only they used."""
    for entry in entries:
        keys = ExampleTable(connection, entry).keys()
        catalog.delete(connection, entry)
        embedding_cache.release(connection, keys, entry.encoder.fingerprint)
        encoders.release(connection)


def refit(
    handle: Handle,
    *,
    amend: Callable[[RejectionPolicy, CalibrationSample], tuple[RejectionPolicy, CalibrationSample]]
    | None = None,
    encoder: Encoder | None = None,
    given: Embeddings | None = None,
    only_from: str | None = None,
    record: Callable[[Connection, Entry], Entry] | None = None,
    progress: Progress = no_progress,
) -> bool:
    """Fit the current examples, with another encoder or an amended calibration if given.

    Edits go on meanwhile, and are laid over the new fit. With `only_from`, give up unless that
    is still the collection's fit: someone else has then done the work. `record` runs in the same
    transaction. A change of encoder without it means that earlier tunings cannot be undone.
    """
    database = handle.database
    while True:
        with handle.reading() as (entry, table):
            if only_from not in (None, entry.fit):
                return False
            examples, old_sample = table.all(), table.on_damage("skip").sample()
        used, policy = encoder or handle.encoder(entry), RejectionPolicy(**entry.settings["policy"])
        policy, traffic = amend(policy, old_sample) if amend else (policy, old_sample)
        unsuited = encoder is not None and not amend and policy.threshold is not None
        policy = replace(policy, threshold=None) if unsuited else policy
        settings = entry.settings | {"policy": dataclasses.asdict(policy)}
        texts = [example.text for example in examples] + traffic.texts
        embeddings = handle.vectors(
            entry, used, texts, given, save=encoder is not None, progress=progress
        )
        if embeddings is None:
            continue
        model = fit_model(examples, traffic, embeddings, used, settings, progress)
        with database.writing() as connection:
            now = handle.entry(connection)
            if not now.has_same_fit(entry):
                continue
            entry = replace(entry.refitted(), revision=now.revision, next_id=now.next_id)
            entry = replace(entry, settings=settings)
            if record:
                entry = record(connection, entry)
            elif encoder:
                entry = entry.with_tunings({})
            entry = catalog.save(connection, replace(entry, encoder=used.spec))
            table = ExampleTable(connection, entry)
            if encoder:  # the texts that were added meanwhile have only the old encoder's vectors
                added = [v.example.text for v in table.born_after(entry.fitted_revision)]
                embedding_cache.embed(database, used, added).save(connection, used.spec.fingerprint)
            if amend or encoder:
                table.set_sample(traffic)
                embeddings.save(connection, used.spec.fingerprint)
                keys = table.keys() if encoder else text_keys(old_sample.texts).tolist()
                embedding_cache.release(connection, keys, now.encoder.fingerprint)
                encoders.save(connection, used)
                encoders.release(connection)
            write_model(database, entry, model)
        handle.adopt(entry, used, model)
        sweep(database)
        if unsuited:
            warn("the threshold set by hand fit the old encoder; it is now calibrated")
        return True


def refit_if_due(handle: Handle, progress: Progress) -> bool:
    snapshot = handle.snapshot()
    due = snapshot.changes_until_refit == 0
    return due and refit(handle, only_from=snapshot.entry.fit, progress=progress)


def drop(handle: Handle) -> None:
    with handle.database.writing() as connection:
        entry = handle.entry(connection)
        catalog.delete(connection, entry, *catalog.replaced(connection, entry))
        embedding_cache.release(connection)
        encoders.release(connection)
    sweep(handle.database)


def conflicts(examples: Iterable[Example], entry: Entry) -> dict[str, list[str]]:
    """The texts whose copies disagree, each as it first comes, with all its labels."""
    same, first = text_identity(entry), dict[str, str]()
    seen: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for example in examples:
        if example.labels:
            seen[first.setdefault(same(example.text), example.text)].add(example.labels)
    return {text: sorted(set().union(*sets)) for text, sets in seen.items() if len(sets) > 1}


def warn_of_conflicts(found: dict[str, list[str]]) -> None:
    if found:
        text, labels = min(found.items())
        warn(
            f"conflicting labels on {plural(len(found), 'text')}, such as {quote(text)} under "
            f"{quote(labels)}; every copy is kept, and `correct` or `relabel` settles it"
        )
