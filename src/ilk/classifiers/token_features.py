"""A text's tokens as features: TF-IDF over tokens and their pairs, and a static vector.

This is the fast lane's inner loop. For one text its cost is the number of NumPy calls, not their
size, so it makes few, and builds no SciPy matrix.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ilk.arrays import TINY, Floats, Ints, Mask, Sparse, unit
from ilk.encoders import TokenBatch

PAIR_BITS = 21
KEY_BITS = 22  # a feature's key is a token's id, or the vocabulary's size plus a pair's hash
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, for Fibonacci hashing
UNSEEN_PAIR, UNSEEN_TOKEN = 0, 1  # the two columns that stand for everything else
MAX_COEFFICIENTS = 4_000_000  # features x labels; past it the rarest features are left out
MIN_FEATURES = 5_000
CENTER_SAMPLE = 2_000
MAX_SEARCHED_KEYS = 2_500  # some 200 short examples: a tenant, of which there may be thousands
TABLE_BYTES = 4 << PAIR_BITS
POSITION_BITS = 14  # later positions count as this one
# The longer the texts, the more of their words say nothing of the label. So features are weighed
# by their relevance to it: not at all in texts of a few tokens, and fully from this many.
RELEVANCE_FROM, RELEVANCE_FULL = 12, 20
RELEVANCE_POWER, MIN_RELEVANCE, PRIOR_TEXTS = 0.5, 0.02, 4
LONG_TEXT = 64  # tokens


@dataclass(frozen=True)
class CooRows:
    """A sparse matrix, a row per text, as its cells in row order."""

    texts: int
    rows: Ints
    columns: Ints
    values: Floats

    def matrix(self, width: int) -> Sparse:
        starts = self.rows.searchsorted(np.arange(self.texts + 1)).astype(np.int32)
        cells = (self.values, self.columns.astype(np.int32, copy=False), starts)
        return sp.csr_array(cells, (self.texts, width))

    def __matmul__(self, table: Floats) -> Floats:
        if self.texts == 1:
            return self.values[None] @ table.take(self.columns, axis=0)
        product: Floats = self.matrix(len(table)) @ table
        return product


@dataclass(frozen=True)
class TokenFeatures:
    tfidf: CooRows
    static: Floats
    """The weighted mean of the tokens' context-free vectors, centered, at length 1."""
    norm_shares: Floats
    """(texts, 4): the share of TF-IDF's squared length in unseen and seen pairs, then tokens."""


def _count(tokens: TokenBatch, vocabulary: int, opening: int | None = None) -> CooRows:
    """Damped counts of each token, and of each token with the one before it or the text's start.

    With an `opening` of so many tokens, a feature counts less the later it first comes.
    """
    ids = tokens.ids.astype(np.int64)
    before = np.empty(len(ids) + 1, np.int64)
    before[1:] = ids
    before[tokens.starts] = vocabulary
    pairs = ((before[:-1] << 20 | ids).view(np.uint64) * GOLDEN >> 64 - PAIR_BITS).view(np.int64)
    rows = (np.arange(len(tokens)) << KEY_BITS).repeat(tokens.sizes)
    # The -1 sorts first, so that every run of equal cells, the first too, follows a change.
    cells = np.concatenate(
        [[-1], rows + ids, rows + (pairs + vocabulary), [len(tokens) << KEY_BITS]]
    )
    if opening:
        positions = np.arange(len(ids)) - tokens.starts[:-1].repeat(tokens.sizes)
        cells <<= POSITION_BITS
        cells[1:-1] |= np.tile(np.minimum(positions, (1 << POSITION_BITS) - 1), 2)
    cells.sort()
    if opening:
        cells, positions = cells >> POSITION_BITS, cells & (1 << POSITION_BITS) - 1
    edges = (cells[1:] != cells[:-1]).nonzero()[0] + 1
    cells, counts = cells.take(edges[:-1]), (edges[1:] - edges[:-1]).astype(np.float32)
    values = 1 + np.log(counts)
    if opening:
        values /= np.sqrt(1 + positions.take(edges[:-1]).astype(np.float32) / opening)
    return CooRows(len(tokens), cells >> KEY_BITS, cells & (1 << KEY_BITS) - 1, values)


def is_long(texts: TokenBatch) -> bool:
    return len(texts) > 0 and bool(np.median(texts.sizes) >= LONG_TEXT)


def _relevance(presence: Sparse, targets: Sparse) -> Floats:
    """Per feature, how far the labels of its texts are from those of all: their KL divergence."""
    prior = (targets.sum(axis=0) + TINY) / targets.shape[0]
    frequency = presence.sum(axis=0)[:, None]
    shares = ((presence.T @ targets).toarray() + PRIOR_TEXTS * prior) / (frequency + PRIOR_TEXTS)
    divergence: Floats = (shares * np.log(shares / prior) - shares + prior).sum(axis=1)
    return np.maximum(divergence, 0) + MIN_RELEVANCE


@dataclass(frozen=True)
class Vocabulary:
    """The features that occur in the examples. Column c + 2 is feature `keys[c]`."""

    n_tokens: int
    keys: Ints
    idf: Floats
    center: Floats
    """The examples' mean static vector: what they all share, and so what tells none apart."""
    opening: int | None = None
    """The token budget, past which features count less and less."""
    relevance: Floats | None = None
    """A further weight for each column of TF-IDF."""
    in_examples: Mask | None = None
    """If it was fitted on traffic too: per column, whether an example has the feature."""

    @classmethod
    def fit(
        cls, texts: TokenBatch, token_embeddings: Floats, labels: int, opening: int | None = None
    ) -> "Vocabulary":
        tokens, width = token_embeddings.shape
        keys, frequency = np.unique(_count(texts, tokens).columns, return_counts=True)
        room = max(MIN_FEATURES, MAX_COEFFICIENTS // labels)
        if is_long(texts):  # most of their features occur once, and only cost time
            room = min(room, max(MIN_FEATURES, int((frequency > 1).sum())))
        kept = np.sort(np.argsort(-frequency, kind="stable")[:room])
        keys, frequency = keys[kept], frequency[kept]
        idf = 1 + np.log((1 + len(texts)) / (1 + np.concatenate([[0, 0], frequency])))
        idf = np.sqrt(idf)  # a milder one than usual: common words such as "who" tell labels apart
        no_center = np.zeros(width, np.float32)
        plain = cls(tokens, keys.astype(np.int32), idf.astype(np.float32), no_center, opening)
        sample = plain.transform(texts.take(slice(CENTER_SAMPLE)), token_embeddings).static
        return replace(plain, center=sample.sum(axis=0) / (len(sample) + 1))

    def supervised(self, texts: TokenBatch, targets: Sparse) -> "Vocabulary":
        """With the features weighed by their relevance to the texts' labels."""
        size = np.median(texts.sizes)
        power = np.interp(size, [RELEVANCE_FROM, RELEVANCE_FULL], [0, RELEVANCE_POWER])
        if not power or not len(self.keys):
            return self
        counts = _count(texts, self.n_tokens)
        columns = self._find(counts.columns)
        seen = (columns > UNSEEN_TOKEN).astype(np.float32)
        presence = CooRows(counts.texts, counts.rows, columns, seen).matrix(len(self.idf))
        return replace(self, relevance=(_relevance(presence, targets) ** power).astype(np.float32))

    def with_examples(self, examples: TokenBatch) -> "Vocabulary":
        """In `norm_shares`, only the features of these texts count as seen."""
        in_examples = np.zeros(len(self.idf), bool)
        in_examples[self._find(_count(examples, self.n_tokens).columns)] = True
        in_examples[[UNSEEN_PAIR, UNSEEN_TOKEN]] = False
        return replace(self, in_examples=in_examples)

    @functools.cached_property
    def _columns(self) -> Ints:
        columns = np.zeros(self.n_tokens + 2**PAIR_BITS, np.int32)
        columns[: self.n_tokens] = UNSEEN_TOKEN
        columns[self.keys] = 2 + np.arange(len(self.keys))
        return columns

    @property
    def table_bytes(self) -> int:
        return TABLE_BYTES if len(self.keys) > MAX_SEARCHED_KEYS else 0

    def _find(self, keys: Ints) -> Ints:
        """Each feature's column. The table of all keys is quicker, but takes 8 MB."""
        if self.table_bytes:
            return self._columns.take(keys)
        unseen = np.where(keys < self.n_tokens, UNSEEN_TOKEN, UNSEEN_PAIR)
        if not len(self.keys):
            return unseen
        places = self.keys.searchsorted(keys.astype(self.keys.dtype))
        return np.where(self.keys.take(places, mode="clip") == keys, 2 + places, unseen)

    def transform(self, texts: TokenBatch, token_embeddings: Floats) -> TokenFeatures:
        counts = _count(texts, self.n_tokens, self.opening)
        rows, columns = counts.rows, self._find(counts.columns)
        idf = self.idf.take(columns)
        values = counts.values * idf
        is_token, seen = counts.columns < self.n_tokens, columns > UNSEEN_TOKEN
        familiar = seen if self.in_examples is None else self.in_examples.take(columns)
        sums = np.bincount(4 * rows + 2 * is_token + familiar, values * values, 4 * counts.texts)
        squared_norms = sums.astype(np.float32).reshape(-1, 4)
        total = squared_norms.sum(axis=1) + TINY
        weighed, norms = values, total
        if self.relevance is not None:
            weighed = values * self.relevance.take(columns)
            norms = np.bincount(rows, weighed * weighed, counts.texts).astype(np.float32) + TINY
        tfidf = CooRows(counts.texts, rows, columns, weighed * seen / np.sqrt(norms).take(rows))

        only = is_token.nonzero()[0]
        emphasis = (values / np.sqrt(idf)).take(only)
        pooled = CooRows(counts.texts, rows.take(only), counts.columns.take(only), emphasis)
        static = unit(unit(pooled @ token_embeddings) - self.center)
        return TokenFeatures(tfidf, static, squared_norms / total[:, None])


def plain_tfidf(texts: TokenBatch, token_embeddings: Floats) -> tuple[Sparse, Floats]:
    """The texts' TF-IDF and static vectors, by a vocabulary of their own and with no labels."""
    vocabulary = Vocabulary.fit(texts, token_embeddings, labels=1)
    features = vocabulary.transform(texts, token_embeddings)
    tfidf = features.tfidf.matrix(len(vocabulary.idf))
    tfidf.eliminate_zeros()
    tfidf.sort_indices()
    return tfidf, features.static
