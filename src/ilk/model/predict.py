"""From texts to answers. Each of `STAGES` answers the texts that it may, and leaves the rest."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ilk.arrays import TINY, Floats, Ints, Mask, same_vectors
from ilk.classifiers.base import Queries
from ilk.classifiers.calibration import EMPTY, KEPT, OUT_OF_SCOPE, UNFAMILIAR, Calibration
from ilk.classifiers.fast_lane import decision_margin
from ilk.classifiers.methods import Method
from ilk.encoders import TokenBatch
from ilk.model.snapshot import Snapshot
from ilk.parallel import map_threads, serial_blas, slices
from ilk.records import Label, Passage, Prediction, Reason
from ilk.text.cleaning import clean
from ilk.text.keys import text_keys

REASONS: tuple[Reason | None, ...] = (None, "unfamiliar", "uncertain", "out_of_scope", "empty")
MODEL_VOTE = 0.25  # beside a stored text's own labels, the model counts as this much of a copy
TEXTS_PER_TASK = 2_048
MAX_RECOGNIZED_CHARACTERS = 1_000  # a longer text seldom comes twice


@dataclass(frozen=True)
class Answers:
    """One row per text. `familiarity` is NaN where there is no label to be near."""

    probabilities: Floats
    """(texts, labels). The column of "none of these", if there is one, is 0."""
    best: Ints
    familiarity: Floats
    reasons: Ints
    on_lane: Mask
    """Answered by the fast lane, whose familiarity is only an estimate."""
    applies: Mask
    """(texts, labels), in a multi-label collection."""

    @property
    def probability(self) -> Floats:
        """That of each text's best label."""
        if not self.probabilities.size:
            return np.zeros(len(self.best), np.float32)
        return self.probabilities[np.arange(len(self.best)), self.best]


@dataclass(slots=True)
class _Batch:
    """One call's texts, and the answers that the stages fill in."""

    snapshot: Snapshot
    method: Method
    texts: Sequence[str]
    read: Sequence[str]
    """The texts as the model reads them: preprocessed, and with their typos corrected."""
    corrected: Mask
    tokens: TokenBatch
    vectors: Floats | None
    stored: Ints
    """Per text, the point of a labelled example with the same text, or -1."""
    waiting: Mask
    answers: Answers


def answer(
    snapshot: Snapshot, texts: Sequence[str], method: Method, vectors: Floats | None = None
) -> Answers:
    """Each text's answer depends on that text alone. `vectors` spare the encoder."""
    points = snapshot.points
    shape = (len(texts), len(points.labels))
    empty = np.array([not text.strip() for text in texts], bool)
    answers = Answers(
        probabilities=np.zeros(shape, np.float32),
        best=np.zeros(len(texts), int),
        familiarity=np.full(len(texts), np.nan, np.float32),
        reasons=np.where(empty, EMPTY, UNFAMILIAR),
        on_lane=np.zeros(len(texts), bool),
        applies=np.zeros(shape if points.multi_label else (len(texts), 0), bool),
    )
    if not points.can_answer:
        return answers
    read, corrected, stored = _read(snapshot, texts, method.trained)
    tokens = snapshot.reader.tokenize(read)
    if vectors is not None and snapshot.entry.encoder.is_precomputed:
        # Beside the user's own vectors a text may be a mere name, which another vector can reuse.
        stored[~same_vectors(vectors, points.index.vectors(stored))] = -1
    batch = _Batch(
        snapshot, method, texts, read, corrected, tokens, vectors, stored, ~empty, answers
    )
    for stage in STAGES:
        stage(batch)
    return answers


def _read(
    snapshot: Snapshot, texts: Sequence[str], correct: bool
) -> tuple[Sequence[str], Mask, Ints]:
    """The fields `read`, `corrected` and `stored` of a `_Batch`."""
    stored, plain = snapshot.recognize(texts), snapshot.entry.encoder.preprocessing(texts)
    read = snapshot.reader.correct(plain) if correct else plain
    corrected = np.array(list(map(operator.ne, read, plain)), bool) & (stored < 0)
    # A stored text is also recognized under a signature, or with a typo.
    if changed := [
        row
        for row, (text, typed) in enumerate(zip(read, texts, strict=True))
        if text != typed and len(text) <= MAX_RECOGNIZED_CHARACTERS and stored[row] < 0
    ]:
        stored[changed] = snapshot.recognize([read[row] for row in changed])
    return read, corrected, stored


def _answer_by_tokens(batch: _Batch) -> None:
    """The fast lane and the method `fast`: the token classifier, which needs no encoder."""
    snapshot, method, lane = batch.snapshot, batch.method, batch.snapshot.model.lane
    if not method.trained or snapshot.narrowed is not None:
        return
    if method.method == "fast" and lane.trusted:
        rows = batch.waiting.nonzero()[0]
    elif method.method == "blend" and lane.gate and method.fast_lane and method.threshold is None:
        rows = (batch.waiting & (batch.stored < 0)).nonzero()[0]
    else:
        return
    if len(rows) == 1:  # BLAS starts no thread for it, and limiting them would take longer
        _answer_part_by_tokens(batch, rows)
        return
    with serial_blas():
        parts = slices(len(rows), TEXTS_PER_TASK, fewest=TEXTS_PER_TASK)
        map_threads(lambda part: _answer_part_by_tokens(batch, rows[part]), parts)


def _answer_part_by_tokens(batch: _Batch, rows: Ints) -> None:
    snapshot, model, lane = batch.snapshot, batch.snapshot.model, batch.snapshot.model.lane
    gate = lane.gate if batch.method.method == "blend" else None
    tokens = batch.tokens if len(rows) == len(batch.tokens) else batch.tokens.take(rows)
    predicted = model.heads.lane_classifier.predict(tokens, snapshot.encoder.token_embeddings)
    scores = lane.estimator.scores(predicted)
    # The token classifier knows nothing of edits, so it leaves any text that one could affect.
    take = snapshot.surviving[predicted.best]
    if len(edited := snapshot.live.changed):
        take &= (predicted.static @ edited.T).max(axis=1) < lane.edit_radius
    if gate:
        take &= gate.admits(decision_margin(predicted, lane.calibration), scores.familiarity)
        take &= ~tokens.all_unknown
        if model.passage_rule:
            take &= tokens.sizes <= model.passage_rule.max_tokens
    if not len(rows := rows.compress(take)):
        return

    probabilities = lane.calibration.scaler(scores.by_label[take])
    if snapshot.relabelled:
        probabilities = probabilities @ snapshot.to_live
        total = 1 if model.multi_label else probabilities.sum(axis=1, keepdims=True) + TINY
        probabilities = np.minimum(probabilities / total, 1)
    if gate:
        calibration = snapshot.lane_calibration
        familiarity = np.maximum(scores.familiarity[take], model.calibration.threshold)
        batch.answers.on_lane[rows] = True
    else:
        calibration, familiarity = snapshot.calibration(batch.method), scores.familiarity[take]
    _decide(batch, rows, probabilities, familiarity, calibration)


def _answer_by_vectors(batch: _Batch) -> None:
    """Every text that is left: the encoder, then the method's classifier."""
    if len(rows := batch.waiting.nonzero()[0]):
        _answer_rows_by_vectors(batch, rows)


@serial_blas()  # or BLAS's idle threads spin against the encoder's, and halve a small batch's rate
def _answer_rows_by_vectors(batch: _Batch, rows: Ints) -> None:
    snapshot, method, tokens = batch.snapshot, batch.method, batch.tokens.take(rows)
    if method.trained:
        calibration = snapshot.calibration(replace(method, method="blend"))
        texts, is_new = [batch.read[row] for row in rows.tolist()], batch.stored[rows] < 0
        scores = snapshot.reader.score(
            snapshot.blend, texts, tokens, lambda some: _vectors(batch, rows[some]), is_new
        )
    else:
        calibration = snapshot.calibration(method)
        classifier = snapshot.plain(method, calibration.threshold if method.reject else -math.inf)
        scores = classifier.score(Queries(_vectors(batch, rows), tokens))
    probabilities = calibration.scaler(scores.by_label)
    _decide(batch, rows, probabilities, calibration.familiarity(scores), calibration)


def _vectors(batch: _Batch, rows: Ints) -> Floats:
    def embed(rows: Ints) -> Floats:
        texts = [batch.texts[row] for row in rows.tolist()]
        return _embed(batch.snapshot, texts, batch.tokens.take(rows), batch.stored[rows])

    if batch.vectors is None:
        return embed(rows)
    vectors = batch.vectors[rows]
    if (corrected := batch.corrected[rows]).any():  # those given are of the texts with their typos
        vectors[corrected] = embed(rows[corrected])
    return vectors


def _trust_stored_texts(batch: _Batch) -> None:
    """A labelled example is not rejected, and under a trained method it gets its own label."""
    if not len(rows := (batch.stored >= 0).nonzero()[0]):
        return
    method, answers, points = batch.method, batch.answers, batch.snapshot.points
    if method.threshold is None and batch.snapshot.calibration(method).source != "hand":
        answers.reasons[rows] = KEPT
    counts = points.counts[batch.stored[rows]].toarray()
    n_votes = points.n_votes[batch.stored[rows], None]
    if points.none >= 0:
        if method.reject:
            answers.reasons[rows[counts.argmax(axis=1) == points.none]] = OUT_OF_SCOPE
        n_votes = n_votes - counts[:, [points.none]]
        counts[:, points.none] = 0
    if method.trained:
        votes = counts + MODEL_VOTE * answers.probabilities[rows]
        answers.probabilities[rows] = votes / (n_votes + MODEL_VOTE)
        answers.best[rows] = votes.argmax(axis=1)
        if points.multi_label:
            answers.applies[rows] = np.where(n_votes, 2 * counts >= n_votes, answers.applies[rows])


def _reject_unknown_words(batch: _Batch) -> None:
    """Texts of which the encoder knows no word all get one vector, which says nothing."""
    unknown, reasons = batch.tokens.all_unknown, batch.answers.reasons
    if batch.method.reject and unknown.any():
        reasons[unknown & (batch.stored < 0) & (reasons != EMPTY)] = UNFAMILIAR


STAGES: tuple[Callable[[_Batch], None], ...] = (
    _answer_by_tokens,
    _answer_by_vectors,
    _trust_stored_texts,
    _reject_unknown_words,
)


def _decide(
    batch: _Batch, rows: Ints, probabilities: Floats, familiarity: Floats, calibration: Calibration
) -> None:
    """Record these rows' answers, and whether each is rejected."""
    snapshot, answers = batch.snapshot, batch.answers
    ceilings = snapshot.ceilings if batch.method.trained else None
    decided = calibration.decide(probabilities, familiarity, ceilings)
    batch.waiting[rows] = False
    answers.probabilities[rows], answers.best[rows] = decided.probabilities, decided.best
    answers.familiarity[rows] = decided.familiarity
    answers.reasons[rows] = decided.reasons if batch.method.reject else KEPT
    if snapshot.points.multi_label:
        cuts = calibration.cuts if calibration.label_thresholds else 0.5
        answers.applies[rows] = applying(decided.probabilities, cuts, snapshot.always_labelled)


def applying(probabilities: Floats, thresholds: Floats | float, at_least_one: bool) -> Mask:
    """The labels that apply to each text of a multi-label collection."""
    applies: Mask = probabilities >= thresholds
    if at_least_one:
        without = np.flatnonzero(~applies.any(axis=1))
        applies[without, probabilities[without].argmax(axis=1)] = True
    return applies


def embed_queries(
    snapshot: Snapshot, texts: Sequence[str], vectors: Floats | None, correct: bool = False
) -> Floats:
    if vectors is not None:
        return vectors
    read, _, stored = _read(snapshot, texts, correct)
    return _embed(snapshot, texts, snapshot.reader.tokenize(read), stored)


def explain_passages(
    snapshot: Snapshot, texts: Sequence[str], method: Method
) -> list[tuple[Passage, ...]]:
    """Per text of several passages, the answer that each would get alone."""
    if snapshot.entry.encoder.is_precomputed or not snapshot.points.can_answer:
        return [()] * len(texts)
    is_clean = snapshot.entry.encoder.preprocessing.clean
    split = (snapshot.reader.passages(clean(text) if is_clean else text) for text in texts)
    by_text = [found if len(found) > 1 else [] for found in split]
    passages = [passage for found in by_text for passage in found]
    answers = answer(snapshot, passages, replace(method, fast_lane=False))
    results = (
        Passage(each.text, each.label, each.best, each.probability, each.familiarity)
        for each in predictions(snapshot, passages, answers, "")
    )
    return [tuple(islice(results, len(found))) for found in by_text]


def _embed(snapshot: Snapshot, texts: Sequence[str], tokens: TokenBatch, same: Ints) -> Floats:
    """A stored text's vector comes from the index, so it is never encoded again."""
    exact = snapshot.locate(text_keys(texts))  # an example without a label is not among `same`
    stored = np.where(exact < 0, same, exact)
    vectors = snapshot.points.index.vectors(stored)
    if len(new := np.flatnonzero(stored < 0)):
        unseen = [texts[row] for row in new.tolist()]
        vectors[new] = snapshot.encoder.embed(unseen, tokens.take(new))
    return vectors


def _unless(hidden: Mask, values: NDArray[Any]) -> list[Any]:
    """The values as Python objects, with None for the hidden ones."""
    shown: list[Any] = np.where(hidden, np.array(None), values).tolist()
    return shown


def predictions(
    snapshot: Snapshot,
    texts: Sequence[str],
    answers: Answers,
    fit: str,
) -> list[Prediction]:
    names, shares = snapshot.points.labels, answers.probabilities
    blank = np.isnan(answers.familiarity)
    choices = np.array([*names, None], object)
    best = choices[np.where(blank, -1, answers.best)]
    labels: list[Label] = _unless(answers.reasons != KEPT, best)
    if snapshot.points.multi_label:
        for row in np.flatnonzero(answers.reasons == KEPT).tolist():
            chosen = np.flatnonzero(answers.applies[row])
            labels[row] = choices[chosen[np.argsort(-shares[row, chosen], kind="stable")]].tolist()
    if (none := snapshot.points.none) >= 0:
        names, shares = names[:none] + names[none + 1 :], np.delete(shares, none, axis=1)
    return list(
        map(
            Prediction,
            texts,
            labels,
            best.tolist(),
            _unless(blank, answers.probability),
            _unless(blank | answers.on_lane, answers.familiarity),
            [REASONS[reason] for reason in answers.reasons.tolist()],
            repeat(snapshot.entry.revision),
            repeat(fit),
            repeat(names),
            shares,
            answers.on_lane.tolist(),
        )
    )
