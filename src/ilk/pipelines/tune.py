"""Tuning a collection's encoder, and moving to the result only if it is better."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Mask, Sparse, ranks_within, unit
from ilk.classifiers.base import Classifier, Points, Queries, scale_rows
from ilk.classifiers.blend import mixes
from ilk.classifiers.folds import letters_only, without
from ilk.classifiers.heads import label_phrase
from ilk.classifiers.methods import Method
from ilk.config import BeforeTuning, Entry
from ilk.encoders import (
    WORD2VEC,
    Encoder,
    base_name,
    encode,
    load_encoder,
    preprocessed,
    tokenize_all,
)
from ilk.encoders.fine_tune import TuningSet, train
from ilk.encoders.prepared import PreparedEncoder
from ilk.encoders.torch.model import require_extra
from ilk.errors import InputError, StoreError, quote
from ilk.index.vectors import Segment, VectorIndex
from ilk.model.cross_validation import FittedHeads, label_names
from ilk.model.fitted import as_points
from ilk.model.fold_groups import FoldGroups
from ilk.model.label_counts import count_labels, distinct, label_matrix
from ilk.model.snapshot import Snapshot
from ilk.model.traffic import Guesser, Traffic
from ilk.parallel import serial_blas
from ilk.pipelines.refit import change_encoder
from ilk.records import Progress
from ilk.runtime.handle import Handle
from ilk.storage import Transaction, embedding_cache
from ilk.text.keys import text_keys

# Held-out examples judge the tuning, and calibrate for as long as the tuned encoder is used.
HELD_OUT_SHARE, MAX_HELD_OUT_SHARE = 0.1, 0.2
ENOUGH_HELD_OUT = 150  # the share kept then has a standard error under 2 points
HELD_OUT_FOR_LANE = 1_200  # they are the only evidence for its gate
MAX_HELD_OUT = 6_000
MIN_HELD_OUT = 20
MAX_TRAINING_TEXTS, MAX_GUESSED_TEXTS = 100_000, 6_000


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
    if entry.encoder.is_precomputed or entry.encoder.name == WORD2VEC:
        raise InputError(
            f"only a transformer can be tuned, and {quote(entry.name)} has {entry.encoder.name} "
            "vectors; move it to one with `ilk reembed`"
        )
    require_extra("tuning")
    handle.storage.check_writable()
    with handle.as_of(entry) as table:
        examples, traffic = table.all(), table.traffic()
    keys, texts = distinct([example.text for example in examples])
    counted = count_labels(examples, keys)

    def points_of(vectors: Floats) -> Points:
        return as_points(
            VectorIndex(Segment.of(keys, vectors)), counted, entry.settings.multi_label
        )

    points = points_of(snapshot.points.index.vectors(snapshot.locate(keys)))
    fold_groups = FoldGroups.of(examples, keys, texts, old, entry.settings.group)
    held = _hold_out(
        points,
        fold_groups,
        ~fold_groups.seen_by(old),
        snapshot.model.lane.gate is not None and not traffic,
    )

    # Always from the untuned model: its weights are exact, and it has seen no example.
    model = load_encoder(base_name(entry.encoder), entry.encoder.revision)
    assert isinstance(model, PreparedEncoder)
    base = preprocessed(model, entry.encoder.preprocessing)
    training = points.labelled & ~held
    rows = np.flatnonzero(training)[:MAX_TRAINING_TEXTS]
    training_texts = [texts[row] for row in rows]
    seen = fold_groups.keys_of(training)  # all of them, so that those left are a fair sample
    classes = _classes(points)[rows]
    guessed, guesses = _guess(handle, snapshot, without(points, held), texts, traffic)
    if guessed:
        training_texts += guessed
        guesses.resize(len(guessed), classes.shape[1])
        classes = sp.vstack([classes, guesses], "csr")
        seen = np.union1d(seen, text_keys(map(letters_only, guessed)))
    untuned = embedding_cache.embed(handle.storage, base, training_texts, progress=progress).of(
        training_texts
    )
    tuning_set = _tuning_set(base, training_texts, untuned, classes, points.labels, seen)
    run = train(model, tuning_set, math.inf if minutes is None else 60 * minutes, progress)

    new = preprocessed(run.encoder, entry.encoder.preprocessing)
    embeddings = embedding_cache.embed(handle.storage, new, texts, progress=progress)
    progress("Measuring", 0, 2)
    before = _held_out_accuracy(points, old, texts, held)
    progress("Measuring", 1, 2)
    after = _held_out_accuracy(points_of(embeddings.vectors), new, texts, held)
    (blend_before, knn_before), (blend_after, knn_after) = np.mean([before, after], axis=2).tolist()
    result = Tuning(
        adopted=_is_better(before, after),
        before=blend_before,
        after=blend_after,
        knn_before=knn_before,
        knn_after=knn_after,
        held_out=int(held.sum()),
        trained_on=len(training_texts),
        epochs=run.epochs,
        seconds=run.seconds,
        device=run.device,
        encoder=entry.encoder.name,
        revision=entry.revision,
    )
    if not result.adopted:
        return result

    def record(transaction: Transaction, now: Entry) -> Entry:
        log = transaction.table(now).log()
        erased = {"purge", "forget"} & {e.action for e in log if e.revision > entry.revision}
        if not now.is_same_collection(entry) or now.encoder != entry.encoder or erased:
            raise StoreError(
                f"{quote(entry.name)} was rebuilt, re-embedded or purged during the tuning; "
                "tune it again"
            )
        note = f"held-out accuracy {100 * result.before:.1f}% to {100 * result.after:.1f}%"
        now = transaction.add_revision(now, "tune", note=note)
        replaced = BeforeTuning(now.encoder, now.settings.policy.threshold)
        return replace(now, tunings={**now.tunings, now.revision: replaced})

    change_encoder(handle, new, record, progress, embeddings)
    return replace(result, encoder=new.spec.name, revision=handle.snapshot().entry.revision)


@serial_blas()
def _guess(
    handle: Handle, snapshot: Snapshot, points: Points, texts: Sequence[str], traffic: Sequence[str]
) -> tuple[list[str], Sparse]:
    """Some of the traffic, with labels guessed from `points` alone: none that judge the tuning."""
    model, encoder = snapshot.model, snapshot.encoder
    if not (traffic and model.traffic and model.traffic.guessed):
        return [], points.counts[:0]
    tokens, names = tokenize_all(encoder, texts), label_names(points, encoder)
    embeddings = embedding_cache.embed(handle.storage, encoder, traffic)
    guesser = Guesser.of(
        FittedHeads.fit(points, tokens, names, encoder),
        model.mix,
        Traffic.of(traffic, embeddings, encoder, model.speller),
        encoder,
        model.calibration.threshold,
    )
    scores = guesser.scores.blend.by_label[guesser.rows]
    rows, guesses = guesser.guess(points, model.calibration.scaler(scores))
    labelled = guesses.max(axis=1) > 0.5
    return [traffic[row] for row in rows[labelled]], sp.csr_array(
        guesses[labelled] > 0.5, dtype="f4"
    )


def _classes(points: Points) -> Sparse:
    """The labels' counts; and where examples teach that no label applies, a column for that."""
    unlabelled = points.labelled & (np.diff(points.counts.indptr) == 0)
    return (
        sp.hstack([points.counts, unlabelled[:, None]], "csr", "f4")
        if unlabelled.any()
        else points.counts
    )


def _hold_out(points: Points, fold_groups: FoldGroups, unseen: Mask, has_lane: bool) -> Mask:
    """Whole groups, evenly from each label, and never so that a label has no example left."""
    classes, labelled = _classes(points), np.flatnonzero(points.labelled)
    if classes.shape[1] < 2:
        raise InputError("tuning needs at least two labels to tell apart; add examples of another")
    label = classes.indices[classes.indptr[labelled]]
    enough = HELD_OUT_FOR_LANE if has_lane else ENOUGH_HELD_OUT
    wanted = np.clip(enough, HELD_OUT_SHARE * len(labelled), MAX_HELD_OUT_SHARE * len(labelled))
    wanted = min(wanted, MAX_HELD_OUT)

    # A text's priority is its place within its label, as a share. A group takes its last text's.
    order = np.lexsort((fold_groups.groups[labelled], ~unseen[labelled], label))
    labelled, label = labelled[order], label[order]
    ranks, sizes = ranks_within(label), np.bincount(label)[label]
    priorities = np.where(unseen[labelled] & (ranks < sizes - 1), (ranks + 0.5) / sizes, 2)
    groups, member, counts = np.unique(
        fold_groups.groups[labelled], return_inverse=True, return_counts=True
    )
    last = np.zeros(len(groups))
    np.maximum.at(last, member, priorities)
    queue = np.argsort(last, kind="stable")[: (last < 1).sum()]
    taken = queue[counts[queue].cumsum() - counts[queue] / 2 <= wanted]
    held = np.isin(fold_groups.groups, groups[taken]) & points.labelled
    if held.sum() < MIN_HELD_OUT:
        raise InputError(
            f"only {held.sum()} examples can be held out to judge a tuning, which needs "
            f"{MIN_HELD_OUT}; give {MIN_HELD_OUT / MAX_HELD_OUT_SHARE:.0f} or more, several for "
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
    tokens = tokens.head(base.spec.preprocessing.max_tokens)
    return TuningSet(
        [tokens.of(row) for row in range(len(tokens))],
        scale_rows(counts, 1 / counts.sum(axis=1)),
        unit(np.concatenate([vectors, encode(base, phrases)])),
        seen,
    )


def _held_out_accuracy(
    points: Points, encoder: Encoder, texts: Sequence[str], held: Mask
) -> Floats:
    """(2, held-out points): 1 where `blend`, and where `knn`, is right."""
    rows, tokens, rest = np.flatnonzero(held), tokenize_all(encoder, texts), without(points, held)
    queries = Queries(points.index.unit_vectors(rows), tokens.take(rows))
    truth = _classes(points)[rows]
    # The column for "no label", if there is one, wins where no label's score reaches a half.
    spare = ((0, 0), (0, truth.shape[1] - len(points.labels)))
    mix = mixes(points.multi_label)[0]
    with serial_blas():
        blend = FittedHeads.fit(rest, tokens, label_names(rest, encoder), encoder).blend(mix)
        both: list[Classifier] = [blend, Method("knn").plain(rest)]
        scores = [np.pad(each.score(queries).by_label, spare, constant_values=0.5) for each in both]
    return np.array([truth[np.arange(len(rows)), s.argmax(axis=1)] > 0 for s in scores], float)


def _is_better(before: Floats, after: Floats) -> bool:
    """`blend` decides, unless it differs by no more than chance and `knn` gains by more.

    Where the examples paraphrase each other, `blend` gets nearly all held-out ones right with any
    encoder, and only the plain neighbors show which will do better on new wording.
    """
    gains, errors = (after - before).sum(axis=1), np.sqrt(((after - before) ** 2).sum(axis=1))
    return bool(gains[0] > 0 or (gains[0] >= -errors[0] and gains[1] > errors[1]))
