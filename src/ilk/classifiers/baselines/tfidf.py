"""What a baseline reads of a text. It is fitted on training texts alone, and is plain data."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import scipy.sparse as sp

from ilk.arrays import TINY, Floats, Ints, Sparse
from ilk.classifiers.base import scale_rows
from ilk.classifiers.baselines.english import lemmas

_WORD = re.compile(r"\w+|[^\w\s]")
GRAM_SIZES = (2, 3, 4)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _pairs(text: str) -> list[str]:
    return list(map(" ".join, pairwise(_words(text))))


def _grams(word: str) -> list[str]:
    word = f" {word} "
    return [word[at : at + size] for size in GRAM_SIZES for at in range(len(word) - size + 1)]


_SPLITTERS: dict[str, Callable[[str], list[str]]] = {
    "words": _words,
    "pairs": _pairs,
    "lemmas": lemmas,
    "placeholders": functools.partial(lemmas, placeholders=True),
}


def _tally(bags: Iterable[Iterable[str]]) -> tuple[Sparse, list[str]]:
    """How often each bag holds each term, and the terms."""
    terms: dict[str, int] = {}
    counts = list(map(Counter, bags))
    columns = [terms.setdefault(term, len(terms)) for term in chain.from_iterable(counts)]
    values = np.fromiter(chain.from_iterable(map(Counter.values, counts)), np.float32)
    cells = (values, np.array(columns, np.int32), np.cumsum([0, *map(len, counts)], dtype=np.int32))
    return sp.csr_array(cells, (len(counts), len(terms))), list(terms)


def _count(kind: str, texts: Sequence[str]) -> tuple[Sparse, list[str]]:
    if kind != "characters":
        return _tally(map(_SPLITTERS[kind], texts))
    by_text, words = _tally(map(_words, texts))  # so that each distinct word is cut up once
    by_word, grams = _tally(map(_grams, words))
    return by_text @ by_word, grams


@dataclass(frozen=True)
class Terms:
    """TF-IDF at length 1, over "words", "pairs" of them, "characters" in them, or "lemmas".

    "placeholders" are lemmas with a token for each link and number. Counts of lemmas are taken as
    they are, and the others damped.
    """

    kind: str
    vocabulary: tuple[str, ...]
    idf: Floats

    @classmethod
    def fit(cls, kind: str, texts: Sequence[str], fewest: int, most: int) -> tuple["Terms", Sparse]:
        """The `most` commonest of the terms seen `fewest` times, and the texts' own TF-IDF."""
        counts, terms = _count(kind, texts)
        seen = counts.sum(axis=0)
        kept = np.argsort(-seen, kind="stable")[: min(most, np.count_nonzero(seen >= fewest))]
        counts = counts[:, kept]
        idf = 1 + np.log((1 + len(texts)) / (1 + np.bincount(counts.indices, minlength=len(kept))))
        fitted = cls(kind, tuple(terms[column] for column in kept.tolist()), idf.astype("f4"))
        return fitted, fitted._weigh(counts)

    @functools.cached_property
    def _columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.vocabulary)}

    def __call__(self, texts: Sequence[str]) -> Sparse:
        counts, terms = _count(self.kind, texts)
        columns = np.array([self._columns.get(term, -1) for term in terms], np.int32)
        counts = counts[:, known := np.flatnonzero(columns >= 0)]
        cells = (counts.data, columns[known][counts.indices], counts.indptr)
        return self._weigh(sp.csr_array(cells, (len(texts), len(self.vocabulary))))

    def _weigh(self, counts: Sparse) -> Sparse:
        counts.sort_indices()
        if self.kind not in ("lemmas", "placeholders"):
            counts.data = 1 + np.log(counts.data)
        counts.data *= self.idf[counts.indices]
        return scale_rows(counts, 1 / np.sqrt((counts * counts).sum(axis=1) + TINY))

    def sequences(self, texts: Sequence[str], length: int) -> Ints:
        """Each text's first `length` known terms, numbered from 1, with zeros before them."""
        ids = np.zeros((len(texts), length), np.int32)
        for row, terms in zip(ids, map(_SPLITTERS[self.kind], texts), strict=True):
            known = [self._columns[term] + 1 for term in terms if term in self._columns][:length]
            row[length - len(known) :] = known
        return ids
