"""Models that `compare` saved. One chooses the label, and `blend` says whether any applies."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import TINY, Floats
from ilk.classifiers.base import Queries
from ilk.classifiers.baselines.fitted import FittedBaseline
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.blend import projection
from ilk.classifiers.methods import Method
from ilk.config import Entry
from ilk.errors import InputError, NotFoundError, StoreError, parameter, plural, quote, warn
from ilk.model.predict import Answers, answer, applying, embed_queries
from ilk.model.snapshot import Snapshot
from ilk.records import Revision
from ilk.runtime.handle import Handle
from ilk.runtime.model_format import dump_model, load_model

LABEL_THRESHOLD = 0.5  # the probability from which a multi-label baseline predicts a label

KEEP_EXAMPLES = ("tune", "learn", "forget")  # the revisions that change none


def save(handle: Handle, entry: Entry, spec: MethodSpec, baseline: FittedBaseline) -> None:
    """`entry` is the collection as the model saw it."""
    packed = dump_model(baseline)
    with handle.storage.writing() as transaction:
        now = handle.entry(transaction)
        log = transaction.table(now).log()
        # A model holds words of its examples, so it must not outlive a purge that came meanwhile.
        purged = any(line.action == "purge" and line.revision > entry.revision for line in log)
        if purged or not now.is_same_collection(entry):
            raise StoreError(f"{quote(handle.name)} was purged or built anew meanwhile; try again")
        transaction.save_model(entry, spec.name, packed)


def _edits_between(log: Sequence[Revision], earlier: int, later: int) -> int:
    """How many edits stand at one revision and not at the other. A tuning changes no example."""
    between = [line for line in log if earlier < line.revision <= later]
    made = {line.revision for line in between if line.undoes is None}
    undone = {line.undoes for line in between if line.undoes is not None}
    return len((made ^ undone) - {line.revision for line in log if line.action in KEEP_EXAMPLES})


@dataclass(frozen=True)
class SavedModel:
    spec: MethodSpec
    baseline: FittedBaseline
    token: str

    @classmethod
    def open(cls, handle: Handle, snapshot: Snapshot, name: str) -> "SavedModel":
        """It is read once for each save and snapshot, and warns at each call if it is outdated."""
        spec, entry = MethodSpec.named(name), snapshot.entry
        name = spec.name
        remedy = (
            f"run `compare` with {parameter('methods', [name])} and {parameter('save', [name])}"
        )
        with handle.storage.reading() as transaction:
            models = transaction.saved_models(entry)
            if (saved := models.get(name)) is None:
                others = ", ".join(models)
                raise NotFoundError(
                    f"{quote(handle.name)} has no saved model {name}"
                    f"{others and f', only {others}'}; {remedy}"
                )
            token, baseline, edits = snapshot.memo.get(f"saved {name}", (None, None, 0))
            packed = None if token == saved.token else transaction.model_content(entry, name)
            if packed is not None:
                edits = _edits_between(
                    transaction.table(entry).log(), saved.revision, entry.revision
                )
        if spec.reads_vectors and saved.fingerprint != entry.encoder.fingerprint:
            raise InputError(f"the saved model {name} reads another encoder's vectors; {remedy}")
        if packed is not None:
            try:
                baseline = load_model(packed)
            except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
                raise StoreError(f"the saved model {name} is damaged; {remedy}") from None
            snapshot.memo[f"saved {name}"] = saved.token, baseline, edits
        if edits:
            warn(f"the saved model {name} is outdated by {plural(edits, 'edit')}; {remedy}")
        return cls(spec, baseline, saved.token)

    def answer(
        self, snapshot: Snapshot, texts: Sequence[str], method: Method, vectors: Floats | None
    ) -> Answers:
        """It answers in those of its labels that the collection still has and the call allows."""
        points = snapshot.points
        to_live = projection(self.baseline.labels, points.labels, {})
        if not to_live.nnz:
            raise InputError(
                f"the saved model {self.spec.name} knows none of these labels; save it again"
            )
        if self.spec.reads_vectors:
            vectors = embed_queries(snapshot, texts, vectors)
        answers = answer(snapshot, texts, replace(method, method="blend"), vectors)
        if len(rows := np.flatnonzero(~np.isnan(answers.familiarity))):
            probabilities = self.baseline.predict_proba(Queries.of(texts, vectors).take(rows))
            probabilities = (probabilities + TINY) @ to_live
            if points.none >= 0:
                probabilities[:, points.none] = 0
            if points.multi_label:
                answers.applies[rows] = applying(
                    probabilities, LABEL_THRESHOLD, snapshot.always_labelled
                )
            else:
                probabilities /= probabilities.sum(axis=1, keepdims=True)
            answers.probabilities[rows], answers.best[rows] = probabilities, probabilities.argmax(1)
        return answers
