"""Building and dropping a collection. A build commits once, after all the slow work."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ilk.config import CalibrationSample, Entry, Settings
from ilk.encoders import Encoder, language_warning
from ilk.encoders.embeddings import Embeddings
from ilk.errors import InputError, parameter, plural, quote, warn
from ilk.model.fit import fit_model
from ilk.model.snapshot import Snapshot
from ilk.pipelines.changes import NOT_EDITS, standing
from ilk.pipelines.describe import rejection
from ilk.records import Example, Progress
from ilk.runtime.handle import Handle
from ilk.storage import ExampleTable, embedding_cache
from ilk.storage.base import text_identity
from ilk.validation import DESCRIPTION, with_ids

MAX_REPLACED = 2  # earlier collections of one name that `undo` can bring back


def check_name_is_free(handle: Handle) -> None:
    if handle.storage.exists():
        with handle.storage.reading() as transaction:
            if transaction.find(handle.name):
                raise InputError(
                    f"the collection {quote(handle.name)} exists; overwrite it with "
                    f"{parameter('replace', True)}, or change it with add or sync"
                )


def build(
    handle: Handle,
    examples: Sequence[Example],
    encoder: Encoder,
    settings: Settings,
    given: Embeddings | None,
    overwrite: bool,
    progress: Progress,
    encode_batches: embedding_cache.BatchEncoder | None = None,
    traffic: Sequence[str] = (),
) -> None:
    storage, texts = handle.storage, [example.text for example in examples]
    if given is None and (message := language_warning(encoder, texts)):
        warn(message)
    storage.create()  # fail now, not after the encoding, if the store cannot be written
    embeddings = embedding_cache.embed(
        storage,
        encoder,
        [*texts, *traffic],
        given=given,
        resumable=True,
        progress=progress,
        encode_batches=encode_batches,
    )
    no_sample = CalibrationSample()
    model = fit_model(examples, no_sample, embeddings, encoder, settings, progress, traffic)
    progress("Saving", 0, 1)
    if len(embeddings.keys) > embedding_cache.MAX_VECTORS_PER_SAVE:
        embedding_cache.save(storage, encoder.spec.fingerprint, embeddings)
    with storage.writing() as transaction:
        if not overwrite:
            check_name_is_free(handle)
        old = transaction.find(handle.name)
        revision = old.revision if old else 0
        entry = transaction.save(Entry(encoder.spec, settings, handle.name, revision=revision))
        dropped = _dropped_by(entry, transaction.table(old), bool(traffic)) if old else []
        if old:
            transaction.set_aside(old, entry)
        examples, entry = with_ids(examples if old else _numbered(examples), entry)
        entry = transaction.add_revision(entry.with_new_fit(revision + 1), "build", after=examples)
        transaction.table(entry).set_traffic_samples({entry.revision: traffic})
        transaction.save_vectors(encoder.spec.fingerprint, embeddings)
        transaction.save_encoder(encoder)
        transaction.discard(transaction.replaced(entry)[MAX_REPLACED:])
        handle.save_fit(entry, model)
    handle.adopt(entry, encoder, model)
    if dropped:
        warn(
            f"the new {quote(entry.name)} lacks the old one's {', '.join(dropped)}; "
            "`undo` brings the old one back"
        )
    warn_of_conflicts(conflicts(examples, entry))
    if (rule := rejection(Snapshot(entry, encoder, model))).source == "encoder":
        warn(f"{rule.explanation}: {rule.threshold:g}")


def _numbered(examples: Sequence[Example]) -> Sequence[Example]:
    """In a first build from a source with no ids at all, its rows' numbers are its ids."""
    if any(example.id for example in examples):
        return examples
    return [
        example if example.metadata.get(DESCRIPTION) else replace(example, id=str(number))
        for number, example in enumerate(examples, 1)
    ]


def _dropped_by(new: Entry, old: ExampleTable, has_traffic: bool) -> list[str]:
    """What a collection has that a build from a file does not bring along."""
    entry, dropped = old.entry, []
    edits = itertools.takewhile(lambda line: line.action != "build", standing(old.log()))
    if count := sum(line.action not in NOT_EDITS for line in edits):
        dropped.append(plural(count, "edit"))
    if entry.settings.policy != new.settings.policy or old.on_damage("keep").sample().texts:
        dropped.append("calibration")
    if entry.labels_closed:
        dropped.append("closed labels")
    if old.traffic() and not has_traffic:
        dropped.append("traffic")
    if entry.settings.multi_label and not new.settings.multi_label:
        dropped.append(parameter("multi_label", True))
    if entry.settings.group not in (None, new.settings.group):
        dropped.append(parameter("groups", entry.settings.group))
    if entry.settings.raw and not new.settings.raw:
        dropped.append(parameter("raw", True))
    if entry.settings.max_tokens not in ("auto", new.settings.max_tokens):
        dropped.append(parameter("max_tokens", entry.settings.max_tokens))
    if entry.encoder.name != new.encoder.name:
        dropped.append(f"encoder {entry.encoder.name}")
    if saved := old.transaction.saved_models(entry):
        dropped.append(plural(len(saved), "saved model"))
    return dropped


def drop(handle: Handle) -> None:
    with handle.storage.writing() as transaction:
        entry = handle.entry(transaction)
        for each in (entry, *transaction.replaced(entry)):
            transaction.delete(each)
        transaction.release_vectors()
        transaction.release_encoders()
    handle.storage.sweep()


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
