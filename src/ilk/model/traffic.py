"""Learning from unlabelled traffic: self-training, kept only if held-out examples show no loss."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Mask, unit
from ilk.classifiers.base import Points, Queries, is_right
from ilk.classifiers.blend import Blend, Mix
from ilk.classifiers.calibration import Calibration
from ilk.classifiers.heads import NEGLIGIBLE, Heads, TrainingTexts, fit_heads
from ilk.classifiers.metrics import mean_or_none
from ilk.classifiers.probability import PlattScaler, fit_scaler
from ilk.classifiers.self_training import Graph, guess_labels
from ilk.classifiers.thresholds import MIN_LABELLED, conformal_threshold
from ilk.classifiers.token_features import LONG_TEXT, plain_tfidf
from ilk.data import off_topic_texts
from ilk.encoders import Encoder, TokenBatch, bare, tokenize_all
from ilk.encoders.embeddings import Embeddings
from ilk.model.cross_validation import CrossValidated, FittedHeads, FoldScores
from ilk.model.fitted import TrafficReport
from ilk.model.reading import correct_typos
from ilk.options import KEEP
from ilk.parallel import map_threads
from ilk.records import Progress
from ilk.text.keys import text_keys
from ilk.text.spelling import Speller

HELD_OUT_ONE_IN = 4  # these texts teach nothing, so that they can judge the fast lane
MAX_LABELLED_NODES = 5_000
MAX_FOLD_TEXTS = 1_500  # a fold only has to show whether the traffic does harm
MIN_TEXTS, MIN_TEXTS_PER_LABEL = 50, 2
# A text is guessed only if it is more familiar than this share of the bundled off-topic texts, and
# none is unless so much of the traffic is. Of traffic that is all off-topic, a fifth would be.
OFF_TOPIC_QUANTILE, MIN_ON_TOPIC_SHARE = 0.8, 0.4


@dataclass(frozen=True)
class Traffic:
    queries: Queries
    is_held_out: Mask

    @classmethod
    def of(
        cls, texts: Sequence[str], embeddings: Embeddings, encoder: Encoder, speller: Speller | None
    ) -> "Traffic":
        """A text is held out or not for good, so a tuned encoder has not seen those that are."""
        read = correct_typos(encoder.spec.preprocessing(texts), encoder, speller)
        keys = text_keys(f"held out {text}" for text in texts)
        queries = Queries(embeddings.of(texts), tokenize_all(bare(encoder), read))
        return cls(queries, keys % HELD_OUT_ONE_IN == 0)


@dataclass(frozen=True)
class Guesser:
    """The graph of the examples and the traffic that is on topic, and what `blend` says of it."""

    traffic: Traffic
    scores: FoldScores
    """Of all the traffic, by heads that know only the examples."""
    points: Ints
    rows: Ints
    """The graph's nodes are these `points`, then these rows of the traffic."""
    graph: Graph

    @classmethod
    def of(
        cls,
        fitted: FittedHeads,
        mix: Mix,
        traffic: Traffic,
        encoder: Encoder,
        threshold: float | None,
    ) -> "Guesser":
        """A text that reaches the `threshold` of familiarity is on topic in any case."""
        (scores,) = fitted.score(traffic.queries, [mix])
        thresholds = [] if threshold is None else [threshold]
        if len(vectors := encoder.off_topic.vectors):
            off_topic = Queries(vectors, encoder.tokenize(off_topic_texts()))
            familiarity = fitted.blend(mix).score(off_topic).familiarity
            thresholds.append(float(np.quantile(familiarity, OFF_TOPIC_QUANTILE)))
        readable = ~traffic.queries.tokens.all_unknown
        rows = np.flatnonzero((scores.blend.familiarity >= min(thresholds, default=0)) & readable)
        points = np.flatnonzero(fitted.points.labelled)[:MAX_LABELLED_NODES]
        nodes = np.vstack(
            [fitted.points.index.unit_vectors(points), unit(traffic.queries.vectors[rows])]
        )
        texts = TokenBatch.join([fitted.tokens.take(points), traffic.queries.tokens.take(rows)])
        tfidf = plain_tfidf(texts.head(LONG_TEXT), fitted.token_embeddings)[0]
        return cls(traffic, scores, points, rows, Graph.of(nodes, tfidf))

    def why_not(self, points: Points) -> str | None:
        """What rules self-training out, before held-out examples are asked."""
        if len(points.labels) < 2:
            return "guessing needs at least two labels"
        if len(self.rows) < MIN_ON_TOPIC_SHARE * len(self.traffic.queries):
            return "most of it is off topic"
        if len(self.rows) < (needed := max(MIN_TEXTS, MIN_TEXTS_PER_LABEL * len(points.labels))):
            return f"guessing needs {needed:,} different texts that are on topic"
        return None

    def guess(self, points: Points, probabilities: Floats) -> tuple[Ints, Floats]:
        """Some rows of the traffic and their guesses, from the `probabilities` of the first `rows`.

        Only the examples that `points` still has take part.
        """
        shown, rows = np.flatnonzero(points.labelled[self.points]), self.rows[: len(probabilities)]
        graph = self.graph.take(np.concatenate([shown, len(self.points) + np.arange(len(rows))]))
        targets = points.targets[self.points[shown]].toarray()
        places, guesses = guess_labels(graph, targets, probabilities)
        teaches = ~self.traffic.is_held_out[rows[places]]
        return rows[places[teaches]], guesses[teaches]


@dataclass(frozen=True)
class Learned:
    """The heads to answer with, and how they score the held-out examples and traffic."""

    whole: FittedHeads
    held_out: FoldScores
    on_traffic: FoldScores
    report: TrafficReport | None = None
    guesser: Guesser | None = None

    def settle(self, calibration: Calibration) -> tuple[Calibration, TrafficReport | None]:
        """`blend`'s calibration as it should stay, and the report with what that rejects."""
        if not (self.report and (guesser := self.guesser)):
            return calibration, None
        rejected = float(1 - calibration.passes(guesser.scores.blend).mean())
        if self.report.guessed and len(self.held_out) < MIN_LABELLED:
            # Heads are sure of their own guesses. With no examples to tell how sure they may be,
            # their probabilities are made as modest as those from before.
            before = guesser.scores.blend.by_label[guesser.traffic.is_held_out]
            targets, points = calibration.scaler(before), self.whole.points
            if not points.multi_label:
                best = self.on_traffic.blend.by_label.argmax(axis=1)
                targets[np.arange(len(best)), best] = targets.max(axis=1)
            scaler = _scaler(self.on_traffic, targets, points)
            calibration = replace(calibration, scaler=scaler)
        return calibration, replace(self.report, rejected=rejected)


def learn(
    fit: CrossValidated,
    texts: Sequence[str],
    embeddings: Embeddings,
    encoder: Encoder,
    speller: Speller | None,
    progress: Progress,
) -> Learned:
    """With no `texts` of traffic, the heads stay as they are."""
    if not texts:
        return Learned(fit.whole, fit.held_out, fit.held_out.take(slice(0)))
    threshold = conformal_threshold(fit.held_out.blend.familiarity, KEEP.default)
    traffic = Traffic.of(texts, embeddings, encoder, speller)
    guesser = Guesser.of(fit.whole, fit.mix, traffic, encoder, threshold)
    return replace(_self_train(fit, guesser, progress), guesser=guesser)


def _self_train(fit: CrossValidated, guesser: Guesser, progress: Progress) -> Learned:
    """For all the examples, and to judge that, for each fold without its own."""
    whole, held_out, targets, mix = fit.whole, fit.held_out, fit.targets, fit.mix
    fitted, traffic = [whole, *fit.by_split], guesser.traffic
    before = is_right(held_out.blend, targets)
    report = TrafficReport(len(traffic.queries), 0, len(before), mean_or_none(before), None)
    if why_not := guesser.why_not(whole.points):
        return Learned(whole, held_out, guesser.scores, replace(report, unused_because=why_not))
    scaler = _scaler(held_out, targets, whole.points)
    steps = itertools.count(1)

    def train(place: int) -> tuple[FittedHeads | None, FoldScores, int]:
        base = fitted[place]
        if place == 0:
            probabilities = scaler(guesser.scores.blend.by_label[guesser.rows])
            unseen = traffic.queries.take(np.flatnonzero(traffic.is_held_out))
        else:  # the whole's scores would give the held-out examples' labels away
            some = traffic.queries.take(guesser.rows[:MAX_FOLD_TEXTS])
            probabilities = scaler(base.blend(mix).score(some).by_label)
            rows = fit.splits[place - 1].held_out
            unseen = Queries(base.points.index.unit_vectors(rows), base.tokens.take(rows))
        rows, guesses = guesser.guess(base.points, probabilities)
        guessed = TrainingTexts(
            traffic.queries.take(rows), sp.csr_array(guesses * (guesses >= NEGLIGIBLE))
        )
        heads = replace(base.heads, self_trained=_fit(base, fit.names, guessed))
        result = FittedHeads.of(base.points, base.tokens, heads, base.token_embeddings)
        (scores,) = result.score(unseen, [mix])
        progress("Learning", next(steps), len(fitted))
        return result if place == 0 else None, scores, len(rows)

    progress("Learning", 0, len(fitted))
    (self_trained, on_traffic, count), *folds = map_threads(train, range(len(fitted)))
    assert self_trained
    on_folds = FoldScores.join([on_traffic.take(slice(0)), *(scores for _, scores, _ in folds)])
    after = is_right(on_folds.blend, targets)
    report = replace(report, accuracy_after=mean_or_none(after))
    if (after - before).sum() < -np.sqrt(((after - before) ** 2).sum()):
        why_not = "held-out examples showed a loss"
        return Learned(whole, held_out, guesser.scores, replace(report, unused_because=why_not))
    return Learned(self_trained, on_folds, on_traffic, replace(report, guessed=count))


def _scaler(held_out: FoldScores, targets: Floats, points: Points) -> PlattScaler:
    return fit_scaler(held_out.blend.by_label, targets, Blend.sharpness, points.multi_label)


def _fit(base: FittedHeads, names: TrainingTexts, guessed: TrainingTexts) -> Heads:
    table, distance = base.token_embeddings, base.heads.mean_cosine_distance
    budget = base.heads.token_classifier.vocabulary.opening
    factor = base.heads.penalty_factor
    return fit_heads(base.points, base.tokens, names, table, distance, budget, guessed, factor)
