"""The two trained models behind `blend`: one reads a text's vector, the other its tokens."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ilk.arrays import Floats, Ints, Sparse, lengths, ranks_within, sigmoid, softmax, unit
from ilk.classifiers.base import Points, Queries
from ilk.classifiers.kernel import NEIGHBORS, Neighborhood
from ilk.classifiers.logistic import Linear, WeightedTargets, fit_logistic
from ilk.classifiers.token_classifier import TokenClassifier
from ilk.encoders import TokenBatch
from ilk.index.vectors import Neighbors
from ilk.parallel import map_threads, slices
from ilk.records import NONE

PENALTY = 1 / 15
NAME_WEIGHT = 2.0  # a label's name counts as this many examples
GUESS_WEIGHT = 1 / 3  # and a guessed text as this many
BALANCE = 0.5  # 0 leaves label sizes as they are; 1 makes all labels weigh the same
SOFT_TARGET_SHARE, SOFT_TARGET_TEMPERATURE = 0.4, 1.75
SOFT_TARGET_LABELS = 50  # with fewer labels a second choice says less, and counts for less
SHARPEN = 1.25  # per unit of soft share: it undoes the softness of distillation
NEGLIGIBLE = 0.005  # smaller probabilities at a point are dropped, which keeps them sparse
# They bound a fit's time and memory. Every example is a neighbor all the same.
MAX_TRAINING_ROWS, MAX_CELLS = 200_000, 30_000_000  # rows; rows x labels
SUPPORT_SAMPLE = 256
ROWS_PER_TASK = 2048


def label_phrase(label: str) -> str:
    """A label as words, `cardArrival` and `CARD_ARRIVAL` alike; empty for a code such as `A7`."""
    if label == NONE:
        return ""
    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)).strip().lower()
    return words if re.search(r"[^\W\d]{3}|[^\x00-\x7f]", words) else ""


@dataclass(frozen=True)
class TrainingTexts:
    """Texts that the heads train on but the index lacks: the labels' names, or guessed traffic."""

    queries: Queries
    targets: Sparse


@dataclass(frozen=True)
class Heads:
    labels: tuple[str, ...]
    multi_label: bool
    semantic: Linear
    token_classifier: TokenClassifier
    mean_cosine_distance: float
    """The encoder's `OffTopicVectors.mean_cosine_distance`."""
    usual_support: float
    """The median example's support from the others."""
    penalty_factor: float = 1.0
    """Of both heads' usual penalties."""
    self_trained: "Heads | None" = None
    """Heads that have also learned from traffic. They help choose the label, but what is familiar
    stays for the examples to say. Their probabilities follow these heads' as further columns."""

    @property
    def lane_classifier(self) -> TokenClassifier:
        """The token classifier that answers on the fast lane."""
        return (self.self_trained or self).token_classifier

    def predict_proba(
        self, queries: Queries, token_embeddings: Floats, token_shares: Sequence[float]
    ) -> list[Floats]:
        """(queries, labels): the weighted mean of the two heads, for each share of the tokens'."""
        if self.self_trained is None:
            return self._proba(queries, token_embeddings, token_shares)
        own = self._proba(replace(queries, token_logits=None), token_embeddings, token_shares)
        others = self.self_trained._proba(queries, token_embeddings, token_shares)
        return [np.hstack(pair) for pair in zip(own, others, strict=True)]

    def _proba(
        self, queries: Queries, token_embeddings: Floats, token_shares: Sequence[float]
    ) -> list[Floats]:
        by_tokens = queries.token_logits
        if by_tokens is None:
            by_tokens = self.token_classifier.logits(queries.tokens, token_embeddings)
        by_vector = self.semantic.logits(unit(queries.vectors))
        if not len(self.token_classifier.vocabulary.keys):  # the encoder has no tokens
            by_tokens = by_vector
        elif not self.multi_label:
            by_tokens = by_tokens * (1 + SHARPEN * _soft_target_share(len(self.labels), False))
        if self.multi_label:  # most labels are unlikely, and the mean logit ranks those better
            return [sigmoid(by_vector + share * (by_tokens - by_vector)) for share in token_shares]
        by_tokens, by_vector = softmax(by_tokens), softmax(by_vector)
        return [by_vector + share * (by_tokens - by_vector) for share in token_shares]

    def predict_proba_sparse(
        self, queries: Queries, token_embeddings: Floats, token_shares: Sequence[float]
    ) -> list[Sparse]:
        def part(rows: slice) -> list[Sparse]:
            by_share = self.predict_proba(queries.take(rows), token_embeddings, token_shares)
            return [sp.csr_array(each * (each >= NEGLIGIBLE)) for each in by_share]

        parts = map_threads(part, slices(len(queries), ROWS_PER_TASK, ROWS_PER_TASK) or [slice(0)])
        return [sp.vstack(each, "csr") for each in zip(*parts, strict=True)]


def fit_heads(
    points: Points,
    tokens: TokenBatch,
    names: TrainingTexts,
    token_embeddings: Floats,
    mean_cosine_distance: float,
    max_tokens: int | None = None,
    guessed: TrainingTexts | None = None,
    penalty_factor: float = 1.0,
) -> Heads:
    rows, sample_weights = _sample(points)
    examples = Queries(points.index.unit_vectors(rows), tokens.take(rows))
    parts = [TrainingTexts(examples, points.targets[rows]), names, *filter(None, [guessed])]
    targets = sp.vstack([part.targets for part in parts], "csr")
    weights = np.concatenate([sample_weights, np.full(len(names.queries), NAME_WEIGHT)])
    known = slice(len(weights))  # the rows whose labels are no guesses
    if guessed:
        weights = np.concatenate([weights, np.full(len(guessed.queries), GUESS_WEIGHT)])
    if not points.multi_label:
        # The traffic's skew is no evidence: its guesses follow whichever label had a head start.
        mass, balance = targets.T @ weights, 1 if guessed else BALANCE
        weights = weights * (targets @ np.maximum(mass, 1) ** -balance)
        weights *= mass.sum() / weights.sum()
    training = WeightedTargets(targets.toarray(), weights, points.multi_label)

    features = np.concatenate([unit(part.queries.vectors) for part in parts])
    texts = TokenBatch.join([part.queries.tokens for part in parts])
    del examples, parts
    sizes = np.maximum(targets[known].sum(axis=0), 1)
    class_cohesion = lengths(targets[known].T @ features[known]) / sizes
    center, scale = features.mean(axis=0), mean_cosine_distance**-0.5
    features -= center
    features *= scale
    fitted = fit_logistic(features, None, training, penalty_factor * PENALTY)
    bias = fitted.bias - scale * center @ fitted.dense
    semantic = Linear(scale * fitted.dense, fitted.sparse, bias)

    if soft_target_share := _soft_target_share(len(points.labels), points.multi_label):
        # Distillation: the semantic head's probabilities show which labels are alike. That
        # removes most of the confident mistakes, which are what keeps the fast lane narrow.
        soft_targets = softmax(fitted.logits(features) / SOFT_TARGET_TEMPERATURE)
        training.targets[:] += soft_target_share * (soft_targets - training.targets)
    del features
    token_classifier = TokenClassifier.fit(
        texts,
        targets,
        known,
        training,
        class_cohesion,
        token_embeddings,
        max_tokens,
        penalty_factor,
    )

    # Points are in the order of their hashes, so the first ones are a fair sample.
    probes = points.index.unit_vectors(rows[:SUPPORT_SAMPLE])
    found = points.index.search(probes, 1 + NEIGHBORS, "cosine", points.labelled)
    others = Neighbors(found.points[:, 1:], found.similarity[:, 1:])
    neighborhood = Neighborhood.of(points.index, others, mean_cosine_distance)
    usual_support = float(np.median(neighborhood.support(neighborhood.weights())))
    return Heads(
        points.labels,
        points.multi_label,
        semantic,
        token_classifier,
        mean_cosine_distance,
        usual_support,
        penalty_factor,
    )


def _sample(points: Points) -> tuple[Ints, Floats]:
    """The points to learn from, and their weights. Too many are thinned, in the largest labels.

    A weight says how many points one stands for; their mean is 1.
    """
    rows, counts = np.flatnonzero(points.labelled), points.counts
    room = min(MAX_TRAINING_ROWS, MAX_CELLS // len(points.labels))
    if len(rows) <= room:
        return rows, np.ones(len(rows))
    # A point goes with its rarest label, and those with none go together.
    rarity = counts[rows].sign() @ sp.diags_array(1 / np.maximum(points.sizes, 1))
    label = np.where(np.diff(rarity.indptr), rarity.argmax(axis=1) + 1, 0)
    taken = np.sort(np.argsort(ranks_within(label), kind="stable")[:room])
    weights = np.bincount(label)[label[taken]] / np.bincount(label[taken])[label[taken]]
    return rows[taken], weights / weights.mean()


def _soft_target_share(labels: int, multi_label: bool) -> float:
    return (
        0.0
        if multi_label
        else SOFT_TARGET_SHARE * min(1.0, max(labels - 2, 0) / SOFT_TARGET_LABELS)
    )
