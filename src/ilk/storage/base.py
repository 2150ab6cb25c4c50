"""The interface that a storage backend implements. tests/storage/test_interface.py checks one.

A `Storage` opens transactions, and holds artifacts: fitted models, which can be made again.
A `Transaction` reads and writes everything else. An `ExampleTable` is one collection within it.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from ilk.arrays import Ints
from ilk.config import CalibrationSample, Check, Entry, RejectionPolicy, now
from ilk.encoders import Encoder, EncoderSpec
from ilk.encoders.embeddings import Embeddings
from ilk.records import Example, Page, Revision
from ilk.text.keys import canonical, canonical_key, text_key


class ExampleVersion(NamedTuple):
    """One row: an example as it was from revision `born` until revision `died`."""

    row: int
    key: int
    born: int
    died: int | None
    example: Example


@dataclass(frozen=True)
class SavedModelInfo:
    token: str
    """New with each save."""
    revision: int
    fingerprint: str
    """Like `revision`, as it was when the model was fitted."""


OnDamage = Literal["raise", "skip", "keep"]
"""Answers skip a damaged example with a warning, and only its removal may read it as it is."""


def text_identity(entry: Entry) -> Callable[[str], str]:
    """What equal texts share. Beside the user's own vectors a text is a name, so case counts."""
    return str if entry.encoder.is_precomputed else canonical


def identity_key(entry: Entry) -> Callable[[str], int]:
    """A hash of the `text_identity`."""
    return text_key if entry.encoder.is_precomputed else canonical_key


def subset_artifact(entry: Entry, name: str) -> str:
    """The name for a fit of some of a collection's examples."""
    return f"subset-{entry.id}-{name}"


@dataclass(frozen=True)
class ExampleTable(ABC):
    """One collection as it stood at its entry's revision."""

    transaction: "Transaction"
    entry: Entry
    damage: OnDamage = "raise"

    def at_revision(self, revision: int) -> Self:
        return replace(self, entry=replace(self.entry, revision=revision))

    def on_damage(self, action: OnDamage) -> Self:
        return replace(self, damage=action)

    def replaced(self) -> list[Self]:
        """The collections that `build --replace` has set aside under this name, latest first."""
        return [replace(self, entry=entry) for entry in self.transaction.replaced(self.entry)]

    def history(self) -> Iterator[ExampleVersion]:
        return self.born_after(0)

    def sample(self) -> CalibrationSample:
        """The calibration sample, in which a renamed or merged label has its present name.

        That follows from the history, so it is right at any revision, and after an undo.
        """
        return self.with_present_labels(self.stored_sample())

    def with_present_labels(self, stored: CalibrationSample) -> CalibrationSample:
        used = {label for example in stored.in_scope for label in example.labels}
        if not used or not (gone := used.difference(*(labels for labels, _ in self.label_sets()))):
            return stored
        successors = self.on_damage("keep")._successors(gone)
        renamed = [
            replace(old, labels=tuple(sorted({successors.get(name, name) for name in old.labels})))
            for old in stored.in_scope
        ]
        return replace(stored, in_scope=renamed)

    def policy(self) -> RejectionPolicy:
        """The entry's, in which a label to catch has its present name. See `sample`."""
        policy = self.entry.settings.policy
        wanted = {label for label, _ in policy.recalls}
        if not wanted or not (gone := wanted.difference(*(ls for ls, _ in self.label_sets()))):
            return policy
        names = self.on_damage("keep")._successors(gone)
        recalls = {names.get(label, label): share for label, share in policy.recalls}
        return replace(policy, recalls=tuple(sorted(recalls.items())))

    def learned_mistakes(self) -> set[int]:
        """The keys of the texts that came in through feedback, and so are harder than most."""
        revisions = {line.revision for line in self.log() if line.action == "feedback"}
        later = self.on_damage("keep").born_after(min(revisions) - 1) if revisions else ()
        return {version.key for version in later if version.born in revisions}

    def traffic(self) -> list[str]:
        """The sample of unlabelled traffic that every fit learns from."""
        samples = self.traffic_samples()
        return samples[max(samples)] if samples else []

    def _successors(self, gone: set[str]) -> dict[str, str]:
        """For each label, the one that most of its last examples have now gained, if any."""
        by_death: dict[str, dict[int, list[Example]]] = defaultdict(lambda: defaultdict(list))
        for version in self.died_after(0):
            for label in gone.intersection(version.example.labels):
                by_death[label][version.died or 0].append(version.example)
        successors = {}
        for label, examples in by_death.items():
            last, gained = examples[max(examples)], Counter[str]()
            for old in last:
                if new := self.with_id(old.id or ""):
                    gained.update({*new.labels} - {*old.labels})
            for successor, count in gained.most_common(1):
                if 2 * count > len(last):
                    successors[label] = successor
        return successors

    @abstractmethod
    def all(self) -> list[Example]:
        """In the order in which their ids were first stored."""

    @abstractmethod
    def page(self, label: str | None, containing: str, offset: int, limit: int) -> Page:
        """The latest edited first."""

    @abstractmethod
    def has_more_than(self, count: int) -> bool: ...

    @abstractmethod
    def with_id(self, identity: str) -> Example | None: ...

    @abstractmethod
    def with_key(self, key: int) -> Iterator[Example]:
        """The examples whose text has this `text_key`, sorted by their labels, then oldest first.

        Unlike `copies`, it leaves out a text that differs in case or spacing.
        """

    @abstractmethod
    def copies(self, text: str) -> list[Example]:
        """The examples with the same text, by `text_identity`."""

    @abstractmethod
    def at(self, rows: Sequence[int]) -> list[Example]: ...

    @abstractmethod
    def versions(self, identity: str) -> list[ExampleVersion]:
        """Everything that this id has ever been, oldest first."""

    @abstractmethod
    def versions_of_text(self, text: str) -> list[ExampleVersion]:
        """Like `copies`, at any revision."""

    @abstractmethod
    def born_after(self, revision: int) -> Iterator[ExampleVersion]: ...

    @abstractmethod
    def died_after(self, revision: int) -> Iterator[ExampleVersion]: ...

    @abstractmethod
    def rows_changed_after(self, revision: int) -> int:
        """How many versions were born or died since, without reading them."""

    @abstractmethod
    def label_sets(self) -> list[tuple[tuple[str, ...], int]]:
        """Each combination of labels, with its number of examples."""

    @abstractmethod
    def keys(self) -> list[int]:
        """Of every text that the collection holds, in its history, sample and traffic too."""

    @abstractmethod
    def log(self) -> list[Revision]:
        """Newest first."""

    @abstractmethod
    def stored_sample(self) -> CalibrationSample:
        """With its labels as `set_sample` wrote them."""

    @abstractmethod
    def set_sample(self, sample: CalibrationSample) -> None: ...

    @abstractmethod
    def traffic_samples(self) -> dict[int, list[str]]:
        """By the revision that stored it, each sample, in the order of its texts' keys."""

    @abstractmethod
    def set_traffic_samples(self, samples: Mapping[int, Sequence[str]]) -> None: ...

    @abstractmethod
    def checks(self) -> list[Check]:
        """In the order in which `set_checks` got them. A damaged one is left out."""

    @abstractmethod
    def set_checks(self, checks: Sequence[Check]) -> None: ...

    @abstractmethod
    def write(self, before: Sequence[Example], after: Sequence[Example]) -> None:
        """At this revision the `before` examples die, and the `after` ones are born."""

    @abstractmethod
    def add_to_log(self, *lines: Revision) -> None: ...

    @abstractmethod
    def erase(self, rows: Iterable[int]) -> None:
        """Delete these versions, if they had died by this revision."""


class Transaction(ABC):
    def add_revision(
        self,
        entry: Entry,
        action: str,
        before: Sequence[Example] = (),
        after: Sequence[Example] = (),
        note: str = "",
        undoes: int | None = None,
    ) -> Entry:
        """Log and save the next revision. An id both `before` and `after` is a changed example."""
        entry = replace(entry, revision=entry.revision + 1)
        changed = len({example.id for example in before} & {example.id for example in after})
        added, removed = len(after) - changed, len(before) - changed
        table = self.table(entry)
        table.write(before, after)
        table.add_to_log(
            Revision(entry.revision, now(), action, added, changed, removed, note, undoes)
        )
        return self.save(entry)

    def discard(self, entries: Iterable[Entry]) -> None:
        """Delete collections, and the vectors and encoders that only they used."""
        for entry in entries:
            keys = self.table(entry).keys()
            self.delete(entry)
            self.release_vectors(keys, entry.encoder.fingerprint)
            self.release_encoders()

    @abstractmethod
    def table(self, entry: Entry) -> ExampleTable: ...

    @abstractmethod
    def entries(self, with_replaced: bool = False) -> list[Entry]:
        """By name."""

    @abstractmethod
    def find(self, name: str) -> Entry | None: ...

    @abstractmethod
    def replaced(self, entry: Entry) -> list[Entry]:
        """The collections that had this name before, the latest first."""

    @abstractmethod
    def save(self, entry: Entry) -> Entry:
        """Insert or update an entry. One with id 0 is new, and comes back with its id.

        Another entry of that name is deleted, but not its examples: `set_aside` or `discard` that
        collection in the same transaction. An entry that was set aside is current again.
        """

    @abstractmethod
    def set_aside(self, entry: Entry, successor: Entry) -> None:
        """Keep a replaced collection whole, under a name that no user can give."""

    @abstractmethod
    def delete(self, entry: Entry) -> None:
        """With its examples, log, sample, traffic and saved models."""

    @abstractmethod
    def vectors(self, fingerprint: str, keys: Ints) -> dict[int, bytes]:
        """The stored ones among these, as little-endian float32. A damaged one is empty."""

    @abstractmethod
    def save_vectors(self, fingerprint: str, embeddings: Embeddings) -> None:
        """Store those that are missing."""

    @abstractmethod
    def repair_vectors(self, fingerprint: str, embeddings: Embeddings) -> None:
        """It only overwrites, so it cannot bring back what a purge has erased meanwhile."""

    @abstractmethod
    def release_vectors(
        self, keys: Iterable[int] | None = None, fingerprint: str | None = None
    ) -> None:
        """Delete those that no collection uses: all, or only of these texts and this encoder."""

    @abstractmethod
    def encoder_archive(self, spec: EncoderSpec) -> bytes: ...

    @abstractmethod
    def save_encoder(self, encoder: Encoder) -> None:
        """Store it if it was fitted on a collection's examples, and so exists nowhere else."""

    @abstractmethod
    def release_encoders(self) -> None:
        """Delete those that no collection uses, or could go back to."""

    @abstractmethod
    def saved_models(self, entry: Entry) -> dict[str, SavedModelInfo]:
        """By name, in order."""

    @abstractmethod
    def model_content(self, entry: Entry, name: str) -> bytes:
        """Empty if it is damaged."""

    @abstractmethod
    def save_model(self, entry: Entry, name: str, content: bytes) -> None:
        """`entry` is the collection as the model saw it."""

    @abstractmethod
    def delete_models(self, entry: Entry) -> None: ...


class Storage(ABC):
    """Safe to share between threads, and to use after a fork. Its failures are `StoreError`s."""

    location: str
    """For messages."""
    bundled_encoders: Path | None = None
    """Where the store keeps prepared encoders, if it has any."""

    def check_writable(self) -> None:
        """So that a long job fails now, and not at its end."""
        with self.writing():
            pass

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def create(self) -> None:
        """Make the store if there is none, and check that it can be written."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Transaction]:
        """A consistent view that waits for nobody. Inside another transaction, it is that one."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Transaction]:
        """All or nothing, and durable when the block ends. Writers take turns.

        Inside another `writing`, it is that one. Inside `reading`, it raises `RuntimeError`.
        """

    @abstractmethod
    def is_current(self, entry: Entry) -> bool:
        """Quickly: True only if the entry has not changed. Every query asks this first."""

    @abstractmethod
    def read_artifact(self, name: str, version: str, classes: Collection[type]) -> Any:
        """Built from these dataclasses alone. None if missing, damaged or of another version."""

    @abstractmethod
    def write_artifact(self, name: str, version: str, value: Any) -> None: ...

    @abstractmethod
    def delete_artifact(self, name: str) -> None: ...

    @abstractmethod
    def sweep(self) -> None:
        """Delete the artifacts that belong to no collection any more.

        It follows a commit, so it never fails: what it cannot delete is left to the next sweep.
        """

    @abstractmethod
    def scrub(self, purged: Entry) -> list[str]:
        """Leave no trace of what a purge has deleted. It names the places that it cannot reach."""

    @abstractmethod
    def back_up(self, folder: Path, with_encoders: bool = False) -> None:
        """A consistent, checked copy in a new or empty folder, which is then a store too.

        `with_encoders`, it gets the collections' encoders as its `bundled_encoders`.
        """

    @abstractmethod
    def copy_collection(self, name: str, folder: Path) -> Entry:
        """A new store with just what answering needs: no earlier history, vectors or encoders."""

    @abstractmethod
    def close(self) -> None:
        """The next use opens it again."""
