"""From texts to answers: the fast lane or the encoder, a classifier, then rejection."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ilk.arrays import TINY, Floats, Ints, Mask, same_vectors
from ilk.classifiers.base import Queries, Scores
from ilk.classifiers.calibration import Calibration
from ilk.classifiers.methods import Method
from ilk.encoders import TokenBatch
from ilk.model.snapshot import Snapshot
from ilk.parallel import map_threads, serial_blas, slices
from ilk.records import Label, Neighbor, Prediction, Reason
from ilk.text.keys import text_keys

KEPT, UNFAMILIAR, UNCERTAIN, EMPTY = range(4)
REASONS: tuple[Reason | None, ...] = (None, "unfamiliar", "uncertain", "empty")
MODEL_VOTE = 0.25  # beside a stored text's own labels, the model counts as this much of a copy
GLANCES_PER_TASK = 2_048


@dataclass(frozen=True)
class Answers:
    """One row per text. `familiarity` is NaN where there is no label to be near."""

    probabilities: Floats
    familiarity: Floats
    reasons: Ints
    on_lane: Mask
    """Answered by the fast lane, whose familiarity is only an estimate."""
    applies: Mask
    """(texts, labels), in a multi-label collection."""


@serial_blas()  # or BLAS's idle threads spin against the encoder's, and halve a small batch's rate
def answer(
    snapshot: Snapshot, texts: Sequence[str], method: Method, vectors: Floats | None = None
) -> Answers:
    """Each text's answer depends on that text alone. `vectors` spare the encoder."""
    points = snapshot.points
    shape = (len(texts), len(points.labels))
    empty = np.array([not text.strip() for text in texts], bool)
    answers = Answers(
        probabilities=np.zeros(shape, np.float32),
        familiarity=np.full(len(texts), np.nan, np.float32),
        reasons=np.where(empty, EMPTY, UNFAMILIAR),
        on_lane=np.zeros(len(texts), bool),
        applies=np.zeros(shape if points.multi_label else (len(texts), 0), bool),
    )
    if not points.can_answer:
        return answers
    tokens = snapshot.encoder.tokenize(texts)
    stored = snapshot.recognize(texts)
    if vectors is not None and snapshot.entry.has_own_vectors:
        # Beside the user's own vectors a text may be a mere name, which another vector can reuse.
        stored[~same_vectors(vectors, points.index.vectors(stored))] = -1
    waiting, new = ~empty, stored < 0

    if _may_glance(snapshot, method):
        rows = (waiting if method.method == "fast" else waiting & new).nonzero()[0]
        for taken in map_threads(
            lambda part: _glance(snapshot, tokens, rows[part], method, answers),
            slices(len(rows), GLANCES_PER_TASK, fewest=GLANCES_PER_TASK),
        ):
            waiting[taken] = False

    if len(rows := waiting.nonzero()[0]):
        rest = tokens.take(rows)
        if vectors is None:
            vectors = _embed(snapshot, [texts[row] for row in rows.tolist()], rest, stored[rows])
        else:
            vectors = vectors[rows]
        _score(snapshot, Queries(vectors, rest), rows, method, answers)
    if not new.all():
        _trust_stored(snapshot, stored, method, answers)
    if method.reject and tokens.all_unknown.any():
        answers.reasons[tokens.all_unknown & new & ~empty] = UNFAMILIAR
    return answers


def _may_glance(snapshot: Snapshot, method: Method) -> bool:
    lane = snapshot.model.lane
    if not method.trained or snapshot.narrowed is not None:
        return False
    if method.method == "fast":
        return lane.trusted
    return method.fast_lane and method.threshold is None and lane.gate is not None


def embed_queries(snapshot: Snapshot, texts: Sequence[str], vectors: Floats | None) -> Floats:
    if vectors is not None:
        return vectors
    return _embed(snapshot, texts, snapshot.encoder.tokenize(texts), snapshot.recognize(texts))


def _embed(snapshot: Snapshot, texts: Sequence[str], tokens: TokenBatch, same: Ints) -> Floats:
    """A stored text's vector comes from the index, so its pieces are never encoded again."""
    exact = snapshot.locate(text_keys(texts))  # an example without a label is not among `same`
    stored = np.where(exact < 0, same, exact)
    vectors = snapshot.points.index.vectors(stored)
    if len(new := np.flatnonzero(stored < 0)):
        unseen = [texts[row] for row in new.tolist()]
        vectors[new] = snapshot.encoder.embed(unseen, tokens.take(new))
    return vectors


def _glance(
    snapshot: Snapshot, tokens: TokenBatch, rows: Ints, method: Method, answers: Answers
) -> Ints:
    """Answer those of `rows` that the lookup model may, and return them."""
    model, lane = snapshot.model, snapshot.model.lane
    part = tokens if len(rows) == len(tokens) else tokens.take(rows)
    token_prediction = model.heads.token_classifier.token_prediction(
        part, snapshot.encoder.token_embeddings
    )
    scores = lane.estimate.scores(token_prediction)
    # The lookup model knows nothing of edits, so a text that one could affect goes to `blend`.
    take = snapshot.surviving[token_prediction.best]
    if len(changed := snapshot.live.changed):
        take &= (token_prediction.static @ changed.T).max(axis=1) < lane.edit_radius
    if method.method == "blend" and lane.gate:
        take &= lane.gate.admits(token_prediction, scores) & ~part.all_unknown

    if not len(rows := rows.compress(take)):
        return rows
    probabilities = lane.calibration.scaler(scores.by_label[take])
    if snapshot.relabelled:
        probabilities = probabilities @ snapshot.to_live
        whole = 1 if model.multi_label else probabilities.sum(axis=1, keepdims=True) + TINY
        probabilities = np.minimum(probabilities / whole, 1)
    if method.method == "fast":
        rule, familiarity = snapshot.calibration(method), scores.familiarity[take]
    else:
        rule = model.calibration
        familiarity = np.maximum(scores.familiarity[take], rule.threshold)
        answers.on_lane[rows] = True
    _decide(snapshot, probabilities, familiarity, rule, method, rows, answers)
    return rows


def _score(
    snapshot: Snapshot, queries: Queries, rows: Ints, method: Method, answers: Answers
) -> None:
    if method.trained:
        rule = snapshot.calibration(replace(method, method="blend"))
        scores: Scores = snapshot.blend.score(queries)
    else:
        rule = snapshot.calibration(method)
        scores = snapshot.plain(method, rule.threshold if method.reject else -math.inf).score(
            queries
        )
    probabilities = rule.scaler(scores.by_label)
    _decide(snapshot, probabilities, rule.familiarity(scores), rule, method, rows, answers)


def _trust_stored(snapshot: Snapshot, stored: Ints, method: Method, answers: Answers) -> None:
    """A labelled example is not rejected, and under a trained method it gets its own label."""
    points = snapshot.points
    rows = np.flatnonzero((stored >= 0) & (answers.reasons != EMPTY))
    if method.threshold is None and snapshot.calibration(method).source != "hand":
        answers.reasons[rows] = KEPT
    if method.trained and len(rows):
        counts, n_votes = points.counts[stored[rows]].toarray(), points.n_votes[stored[rows], None]
        votes = counts + MODEL_VOTE * answers.probabilities[rows]
        answers.probabilities[rows] = votes / (n_votes + MODEL_VOTE)
        if points.multi_label:
            answers.applies[rows] = 2 * counts >= n_votes


def _decide(
    snapshot: Snapshot,
    probabilities: Floats,
    familiarity: Floats,
    rule: Calibration,
    method: Method,
    rows: Ints,
    answers: Answers,
) -> None:
    answers.probabilities[rows], answers.familiarity[rows] = probabilities, familiarity
    answers.reasons[rows] = KEPT
    if method.reject:
        if rule.min_probability:
            answers.reasons[rows[probabilities.max(axis=1) < rule.min_probability]] = UNCERTAIN
        answers.reasons[rows[familiarity < rule.threshold]] = UNFAMILIAR
    points = snapshot.points
    if points.multi_label:
        moved = snapshot.live.moved
        label_thresholds = {
            moved[label]: cut for label, cut in rule.label_thresholds.items() if label in moved
        }
        label_thresholds |= {
            label: cut for label, cut in rule.label_thresholds.items() if label not in moved
        }
        own = [label_thresholds.get(label, rule.shared_label_threshold) for label in points.labels]
        answers.applies[rows] = applying(probabilities, own, snapshot.always_labelled)


def applying(
    probabilities: Floats, label_thresholds: Sequence[float] | float, at_least_one: bool
) -> Mask:
    """The labels that apply to each text, where several may."""
    applies: Mask = probabilities >= label_thresholds
    if at_least_one:
        bare = np.flatnonzero(~applies.any(axis=1))
        applies[bare, probabilities[bare].argmax(axis=1)] = True
    return applies


def _unless(hidden: Mask, values: NDArray[Any]) -> list[Any]:
    """The values as Python objects, with None for the hidden ones."""
    shown: list[Any] = np.where(hidden, np.array(None), values).tolist()
    return shown


def predictions(
    snapshot: Snapshot,
    texts: Sequence[str],
    answers: Answers,
    neighbors: Sequence[tuple[Neighbor, ...]] | None,
    fit: str,
) -> list[Prediction]:
    names, shares = snapshot.points.labels, answers.probabilities
    blank = np.isnan(answers.familiarity)
    columns = shares.argmax(axis=1) if names else np.zeros(len(texts), int)
    choices = np.array([*names, None], object)
    best = choices[np.where(blank, -1, columns)]
    labels: list[Label] = _unless(answers.reasons != KEPT, best)
    if snapshot.points.multi_label:
        for row in np.flatnonzero(answers.reasons == KEPT).tolist():
            chosen = np.flatnonzero(answers.applies[row])
            labels[row] = choices[chosen[np.argsort(-shares[row, chosen], kind="stable")]].tolist()
    return list(
        map(
            Prediction,
            texts,
            labels,
            best.tolist(),
            _unless(blank, shares.max(axis=1, initial=0)),
            _unless(blank | answers.on_lane, answers.familiarity),
            [REASONS[reason] for reason in answers.reasons.tolist()],
            repeat(snapshot.entry.revision),
            repeat(fit),
            repeat(None) if neighbors is None else neighbors,
            repeat(names),
            shares,
            answers.on_lane.tolist(),
        )
    )
