"""Building, refitting and dropping a collection. Each commits once, after all the slow work."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from sqlite3 import Connection
from typing import Any

from ilk.classifiers.calibration import Policy
from ilk.encoders import Encoder, language_warning
from ilk.errors import InputError, plural, quote, warn
from ilk.index import cache, catalog, fitted
from ilk.index.cache import Embeddings
from ilk.index.catalog import Entry
from ilk.index.examples import ExampleTable, Sample
from ilk.index.keys import text_keys
from ilk.pipelines.describing import rejection
from ilk.pipelines.fitting import fit_model
from ilk.pipelines.handle import Handle, sweep, write_model
from ilk.pipelines.inputs import with_ids
from ilk.pipelines.snapshot import Snapshot
from ilk.records import Example, Progress, Revision, no_progress


def check_name_is_free(handle: Handle) -> None:
    if handle.database.exists():
        with handle.database.reading() as connection:
            if catalog.find(connection, handle.name):
                raise InputError(
                    f"the collection {quote(handle.name)} exists; overwrite it with --replace "
                    "(replace=True), or change it with add or sync"
                )


def build(
    handle: Handle,
    examples: Sequence[Example],
    encoder: Encoder,
    settings: dict[str, Any],
    given: Embeddings | None,
    overwrite: bool,
    progress: Progress,
    encode_batches: cache.BatchEncoder | None = None,
) -> None:
    database, texts = handle.database, [example.text for example in examples]
    if given is None and (message := language_warning(encoder, texts)):
        warn(message)
    with database.writing():  # fail now, not after the encoding, if the store cannot be written
        pass
    embeddings = cache.embed(
        database,
        encoder,
        texts,
        given=given,
        save=True,
        progress=progress,
        encode_batches=encode_batches,
    )
    model = fit_model(examples, Sample(), embeddings, encoder, settings, progress)
    progress("Saving", 0, 1)
    if given is not None:
        cache.save_gradually(database, embeddings, encoder.spec.fingerprint)
    with database.writing() as connection:
        if not overwrite:
            check_name_is_free(handle)
        old = catalog.find(connection, handle.name)
        old_keys = ExampleTable(connection, old.id, old.revision).keys() if old else []
        if old:
            catalog.delete(connection, old)
        revision = old.revision + 1 if old else 1
        examples, next_id = with_ids(examples, old.next_id if old else 1)
        entry = Entry(0, handle.name, encoder.spec, settings, revision, next_id, "", 0, "")
        entry = catalog.save(connection, entry.refitted())
        logged = Revision(revision, catalog.now(), "build", len(examples), 0, 0)
        ExampleTable(connection, entry.id, revision).write(logged, [], examples)
        embeddings.save(connection, encoder.spec.fingerprint)
        fitted.save(connection, encoder)
        if old:
            cache.release(connection, old_keys, old.encoder.fingerprint)
            fitted.release(connection)
        write_model(database, entry, model)
    handle.adopt(entry, encoder, model)
    sweep(database)
    warn_of_conflicts(conflicts(examples))
    if (rule := rejection(Snapshot(entry, encoder, model))).source == "encoder":
        warn(f"{rule.explanation}: {rule.threshold:g}")


def refit(
    handle: Handle,
    *,
    amend: Callable[[Policy, Sample], tuple[Policy, Sample]] | None = None,
    encoder: Encoder | None = None,
    given: Embeddings | None = None,
    only_from: str | None = None,
    record: Callable[[Connection, Entry], Entry] | None = None,
    progress: Progress = no_progress,
) -> bool:
    """Fit the current examples, with another encoder or an amended calibration if given.

    Edits go on meanwhile, and are laid over the new fit. With `only_from`, give up unless that
    is still the collection's fit: someone else has then done the work. `record` logs a change of
    encoder in the same transaction; without it, earlier tunings can no longer be undone.
    """
    database = handle.database
    while True:
        with handle.reading() as (entry, table):
            if only_from not in (None, entry.fit):
                return False
            examples, old_sample = table.all(), table.sample()
        used, policy = encoder or handle.encoder(entry), Policy(**entry.settings["policy"])
        policy, traffic = amend(policy, old_sample) if amend else (policy, old_sample)
        unsuited = encoder is not None and not amend and policy.threshold is not None
        policy = replace(policy, threshold=None) if unsuited else policy
        settings = entry.settings | {"policy": dataclasses.asdict(policy)}
        texts = [example.text for example in examples] + traffic.texts
        embeddings = handle.vectors(entry, used, texts, given, encoder is not None, progress)
        if embeddings is None:
            continue
        model = fit_model(examples, traffic, embeddings, used, settings, progress)
        with database.writing() as connection:
            now = handle.entry(connection)
            if now.fit != entry.fit:
                continue
            entry = replace(entry.refitted(), revision=now.revision, next_id=now.next_id)
            entry = replace(entry, settings=settings)
            if encoder:
                entry = record(connection, entry) if record else entry.with_tunings({})
            entry = catalog.save(connection, replace(entry, encoder=used.spec))
            table = ExampleTable(connection, entry.id, entry.revision)
            if amend or encoder:
                table.set_sample(traffic)
                embeddings.save(connection, used.spec.fingerprint)
                keys = table.keys() if encoder else text_keys(old_sample.texts).tolist()
                cache.release(connection, keys, now.encoder.fingerprint)
                fitted.save(connection, used)
                fitted.release(connection)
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
    with handle.reading():  # a store that does not exist is not made just to say so
        pass
    with handle.database.writing() as connection:
        catalog.delete(connection, handle.entry(connection))
        cache.release(connection)
        fitted.release(connection)
    sweep(handle.database)


def conflicts(examples: Iterable[Example]) -> dict[str, list[str]]:
    """The texts whose copies disagree, each with all its labels."""
    seen: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for example in examples:
        if example.labels:
            seen[example.text].add(example.labels)
    return {text: sorted(set().union(*sets)) for text, sets in seen.items() if len(sets) > 1}


def warn_of_conflicts(found: dict[str, list[str]]) -> None:
    if found:
        text, labels = min(found.items())
        warn(
            f"conflicting labels on {plural(len(found), 'text')}, such as {quote(text)} under "
            f"{quote(labels)}; every copy is kept, and `relabel` gives a text one label"
        )
