"""Tuning a collection's encoder, and moving to the result only if it is better."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Mask, Sparse, ranks_within, unit
from ilk.classifiers.base import Classifier, Points, Queries, scale_rows
from ilk.classifiers.fast_lane import MIN_HELD_OUT_FOR_LANE
from ilk.classifiers.folds import without
from ilk.classifiers.heads import label_phrase
from ilk.classifiers.methods import Method
from ilk.encoders import (
    PRECOMPUTED,
    WORD2VEC,
    Encoder,
    base_name,
    encode,
    load_encoder,
    tokenize_all,
)
from ilk.encoders.fine_tune import TuningSet, train
from ilk.encoders.prepared import PreparedEncoder
from ilk.encoders.torch.model import require_extra
from ilk.errors import InputError, StoreError, quote
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.fit import fit_alone
from ilk.model.fitted import as_points
from ilk.model.fold_groups import FoldGroups
from ilk.model.label_counts import distinct, label_matrix, tally
from ilk.parallel import serial_blas
from ilk.pipelines import build
from ilk.records import Progress, Revision
from ilk.runtime.handle import Handle
from ilk.storage import catalog, embedding_cache
from ilk.storage.catalog import Entry
from ilk.storage.connections import Connection
from ilk.storage.examples import ExampleTable

# Held-out examples judge the tuning, and calibrate for as long as the tuned encoder is used.
HELD_OUT_SHARE, MAX_HELD_OUT_SHARE = 0.1, 0.2
ENOUGH_HELD_OUT = 150  # the share kept then has a standard error under 2 points
MAX_HELD_OUT = 6_000
MIN_TO_JUDGE = 20
MAX_TRAINING_TEXTS = 100_000


@dataclass(frozen=True)
class Tuning:
    """`before` and `after` are `blend`'s accuracy on the examples held out from tuning."""

    adopted: bool
    before: float
    after: float
    knn_before: float
    knn_after: float
    held_out: int
    trained_on: int
    epochs: float
    seconds: float
    """Of training alone."""
    device: str
    encoder: str
    """The one that the collection has now."""
    revision: int


def tune(handle: Handle, minutes: float | None, progress: Progress) -> Tuning:
    """Nothing is written before the end, so an interrupted tuning leaves no trace."""
    if minutes is not None and not (isinstance(minutes, Real) and minutes > 0):
        raise InputError(f"minutes is {quote(minutes)}; give a number above 0")
    snapshot = handle.snapshot()
    entry, old = snapshot.entry, snapshot.encoder
    if entry.encoder.name in (PRECOMPUTED, WORD2VEC):
        raise InputError(
            f"only a transformer can be tuned, and {quote(entry.name)} has {entry.encoder.name} "
            "vectors; move it to one with `ilk reembed`"
        )
    require_extra("tuning")
    with handle.database.writing():  # fail now, not after the training, if it is read-only
        pass
    with handle.as_of(entry) as table:
        examples = table.all()
    keys, texts = distinct([example.text for example in examples])
    counted = tally(examples, keys)

    def points_of(vectors: Floats) -> Points:
        return as_points(VectorIndex(Segment.of(keys, vectors)), counted, entry.multi_label)

    points = points_of(snapshot.points.index.vectors(snapshot.locate(keys)))
    fold_groups = FoldGroups.of(examples, keys, texts, old, entry.settings["group"])
    held = _hold_out(
        points, fold_groups, ~fold_groups.seen_by(old), snapshot.model.lane.gate is not None
    )

    # Always from the untuned model: its weights are exact, and it has seen no example.
    base = load_encoder(base_name(entry.encoder), entry.encoder.revision)
    assert isinstance(base, PreparedEncoder)
    taught = points.labelled & ~held
    rows = np.flatnonzero(taught)[:MAX_TRAINING_TEXTS]
    lessons = [texts[row] for row in rows]
    untuned = embedding_cache.embed(handle.database, base, lessons, progress=progress).of(lessons)
    seen = fold_groups.marks_of(taught)  # all of them, so that those left are a fair sample
    tuning_set = _tuning_set(base, lessons, untuned, _classes(points)[rows], points.labels, seen)
    trained = train(base, tuning_set, math.inf if minutes is None else 60 * minutes, progress)

    new = trained.encoder
    embeddings = embedding_cache.embed(handle.database, new, texts, progress=progress)
    progress("Measuring", 0, 1)
    before = _judge(points, old, texts, held)
    after = _judge(points_of(embeddings.vectors), new, texts, held)
    (blend_before, knn_before), (blend_after, knn_after) = np.mean([before, after], axis=2).tolist()
    result = Tuning(
        *(_is_better(before, after), blend_before, blend_after, knn_before, knn_after),
        *(int(held.sum()), len(rows), trained.epochs, trained.seconds, trained.device),
        *(entry.encoder.name, entry.revision),
    )
    if not result.adopted:
        return result

    def record(connection: Connection, now: Entry) -> Entry:
        table = ExampleTable(connection, now)
        since = (line.action for line in table.log() if line.revision > entry.revision)
        if not now.is_same_collection(entry) or now.encoder != entry.encoder or "purge" in since:
            raise StoreError(
                f"{quote(entry.name)} was rebuilt, re-embedded or purged during the tuning; "
                "tune it again"
            )
        note = f"held-out accuracy {100 * result.before:.1f}% to {100 * result.after:.1f}%"
        logged = Revision(now.revision + 1, catalog.now(), "tune", 0, 0, 0, note)
        table.add_to_log(logged)
        tunings = now.before_tunings | {logged.revision: (now.encoder, snapshot.policy.threshold)}
        return replace(now, revision=logged.revision).with_tunings(tunings)

    build.refit(handle, encoder=new, given=embeddings, record=record, progress=progress)
    return replace(result, encoder=new.spec.name, revision=handle.snapshot().entry.revision)


def _classes(points: Points) -> Sparse:
    """The labels' counts; and where examples teach that no label applies, a column for that."""
    bare = points.labelled & (np.diff(points.counts.indptr) == 0)
    return sp.hstack([points.counts, bare[:, None]], "csr", "f4") if bare.any() else points.counts


def _hold_out(points: Points, fold_groups: FoldGroups, unseen: Mask, has_lane: bool) -> Mask:
    """Whole families, evenly from each label, and never so that a label has no example left."""
    classes, labelled = _classes(points), np.flatnonzero(points.labelled)
    if classes.shape[1] < 2:
        raise InputError("tuning needs at least two labels to tell apart; add examples of another")
    label = classes.indices[classes.indptr[labelled]]
    enough = 1.2 * MIN_HELD_OUT_FOR_LANE if has_lane else ENOUGH_HELD_OUT
    wanted = np.clip(enough, HELD_OUT_SHARE * len(labelled), MAX_HELD_OUT_SHARE * len(labelled))
    wanted = min(wanted, MAX_HELD_OUT)

    # A text's turn is its place within its label, as a share; a family's is its last text's.
    order = np.lexsort((fold_groups.families[labelled], ~unseen[labelled], label))
    labelled, label = labelled[order], label[order]
    ranks, sizes = ranks_within(label), np.bincount(label)[label]
    turns = np.where(unseen[labelled] & (ranks < sizes - 1), (ranks + 0.5) / sizes, 2)
    families, member, counts = np.unique(
        fold_groups.families[labelled], return_inverse=True, return_counts=True
    )
    last = np.zeros(len(families))
    np.maximum.at(last, member, turns)
    queue = np.argsort(last, kind="stable")[: (last < 1).sum()]
    taken = queue[counts[queue].cumsum() - counts[queue] / 2 <= wanted]
    held = np.isin(fold_groups.families, families[taken]) & points.labelled
    if held.sum() < MIN_TO_JUDGE:
        raise InputError(
            f"only {held.sum()} examples can be held out to judge a tuning, which needs "
            f"{MIN_TO_JUDGE}; give {MIN_TO_JUDGE / MAX_HELD_OUT_SHARE:.0f} or more, several for "
            "each label and not all in a few groups"
        )
    return held


def _tuning_set(
    base: Encoder,
    texts: Sequence[str],
    vectors: Floats,
    counts: Sparse,
    labels: Sequence[str],
    seen: Ints,
) -> TuningSet:
    """The examples and the labels' names."""
    named = [(label,) for label in labels if label_phrase(label)]
    phrases = [label_phrase(label) for (label,) in named]
    names = label_matrix(named, labels, np.arange(len(named)), len(named))
    names.resize(len(named), counts.shape[1])
    counts, tokens = sp.vstack([counts, names], "csr"), tokenize_all(base, [*texts, *phrases])
    return TuningSet(
        [tokens.of(row) for row in range(len(tokens))],
        scale_rows(counts, 1 / counts.sum(axis=1)),
        unit(np.concatenate([vectors, encode(base, phrases)])),
        seen,
    )


def _judge(points: Points, encoder: Encoder, texts: Sequence[str], held: Mask) -> Floats:
    """(2, held-out points): 1 where `blend`, and where `knn`, is right."""
    rows, tokens, rest = np.flatnonzero(held), tokenize_all(encoder, texts), without(points, held)
    queries = Queries(points.index.unit_vectors(rows), tokens.take(rows))
    truth = _classes(points)[rows]
    # The column for "no label", if there is one, wins where no label's score reaches a half.
    spare = ((0, 0), (0, truth.shape[1] - len(points.labels)))
    with serial_blas():
        both: list[Classifier] = [fit_alone(rest, tokens, encoder), Method("knn").plain(rest)]
        scores = [np.pad(each.score(queries).by_label, spare, constant_values=0.5) for each in both]
    return np.array([truth[np.arange(len(rows)), s.argmax(axis=1)] > 0 for s in scores], float)


def _is_better(before: Floats, after: Floats) -> bool:
    """`blend` decides, unless it differs by no more than chance and `knn` gains by more.

    Where the examples paraphrase each other, `blend` gets nearly all held-out ones right with any
    encoder, and only the plain neighbors show which will do better on new wording.
    """
    gains, errors = (after - before).sum(axis=1), np.sqrt(((after - before) ** 2).sum(axis=1))
    return bool(gains[0] > 0 or (gains[0] >= -errors[0] and gains[1] > errors[1]))
