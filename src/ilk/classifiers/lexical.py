"""A text's wording as features: TF-IDF over word pieces and their pairs, and a static vector."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from ilk.arrays import TINY, Floats, Ints, Sparse, unit
from ilk.encoders import Pieces

PAIR_BITS = 21
PAIR_WEIGHT = 0.7
UNSEEN_PAIR, UNSEEN_PIECE = 0, 1  # the two columns that stand for everything else
MOST_COEFFICIENTS = 4_000_000  # features x labels; past it the rarest features are left out
FEWEST_FEATURES = 20_000
CENTER_SAMPLE = 2_000


@dataclass(frozen=True)
class Wording:
    tfidf: Sparse
    static: Floats
    """The weighted mean of the pieces' context-free vectors, centered, at length 1."""
    coverage: Floats
    """(texts, 3): the weight of all features seen in the examples, that of pieces, and brevity."""


def _count(pieces: Pieces, vocabulary: int) -> Sparse:
    """Damped counts of each piece, and of each piece with the one before it or the text's start."""
    ids = pieces.ids.astype(np.uint64)
    before = np.empty_like(ids)
    before[1:] = ids[:-1]
    before[pieces.starts[:-1][pieces.starts[:-1] < len(ids)]] = vocabulary
    # Fibonacci hashing: the top bits of a product with 2**64 over the golden ratio.
    pairs = ((before << 20 | ids) * np.uint64(0x9E3779B97F4A7C15)) >> 64 - PAIR_BITS
    keys = np.empty(2 * len(ids), np.int32)
    keys[::2], keys[1::2] = ids, pairs + vocabulary
    counts = sp.csr_array(
        (np.ones(len(keys), np.float32), keys, 2 * pieces.starts.astype(np.int32)),
        (len(pieces), vocabulary + 2**PAIR_BITS),
    )
    counts.sum_duplicates()
    counts.data = 1 + np.log(counts.data)
    return counts


@dataclass(frozen=True)
class Vocabulary:
    """The features that occur in the examples. Column c + 2 is feature `keys[c]`."""

    pieces: int
    keys: Ints
    idf: Floats
    center: Floats
    """The examples' mean static vector: what they all share, and so what tells none apart."""

    @classmethod
    def fit(cls, texts: Pieces, piece_vectors: Floats, labels: int) -> "Vocabulary":
        pieces, width = piece_vectors.shape
        frequency = np.bincount(_count(texts, pieces).indices)
        keys = np.flatnonzero(frequency)
        room = max(FEWEST_FEATURES, MOST_COEFFICIENTS // labels)
        keys = np.sort(keys[np.argsort(-frequency[keys], kind="stable")[:room]])
        idf = 1 + np.log((1 + len(texts)) / (1 + np.concatenate([[0, 0], frequency[keys]])))
        idf[np.concatenate([[True, False], keys >= pieces])] *= PAIR_WEIGHT
        plain = cls(pieces, keys.astype(np.int32), idf.astype(np.float32), np.zeros(width, "f4"))
        sample = plain.read(texts.take(slice(CENTER_SAMPLE)), piece_vectors).static
        return replace(plain, center=sample.sum(axis=0) / (len(sample) + 1))

    @functools.cached_property
    def _columns(self) -> Ints:
        columns = np.zeros(self.pieces + 2**PAIR_BITS, np.int32)
        columns[: self.pieces] = UNSEEN_PIECE
        columns[self.keys] = 2 + np.arange(len(self.keys))
        return columns

    def read(self, texts: Pieces, piece_vectors: Floats) -> Wording:
        counts = _count(texts, self.pieces)
        columns = self._columns.take(counts.indices)
        idf = self.idf.take(columns)
        values = counts.data * idf
        rows = np.repeat(np.arange(len(texts)), np.diff(counts.indptr))
        is_piece, seen = counts.indices < self.pieces, columns > UNSEEN_PIECE
        # Per text, the squared weight of unseen pairs, seen pairs, unseen pieces and seen pieces.
        energy = np.bincount(4 * rows + 2 * is_piece + seen, values**2, 4 * len(texts))
        energy = energy.reshape(-1, 4)
        total = energy.sum(axis=1) + TINY
        values *= seen * (total**-0.5).astype(np.float32).take(rows)
        tfidf = sp.csr_array((values, columns, counts.indptr), (len(texts), len(self.idf)))

        only = np.flatnonzero(is_piece)
        starts = only.searchsorted(counts.indptr).astype(np.int32)
        emphasis = counts.data.take(only) * np.sqrt(idf.take(only))
        bag = sp.csr_array((emphasis, counts.indices.take(only), starts), (len(texts), self.pieces))

        coverage = np.empty((len(texts), 3), np.float32)
        coverage[:, 0] = (energy[:, 1] + energy[:, 3]) / total
        coverage[:, 1] = energy[:, 3] / (energy[:, 2] + energy[:, 3] + TINY)
        coverage[:, 2] = (1 + np.diff(texts.starts)) ** -0.5
        return Wording(tfidf, unit(unit(bag @ piece_vectors) - self.center), coverage)
