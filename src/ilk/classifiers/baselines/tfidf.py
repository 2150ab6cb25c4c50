"""The baselines' TF-IDF. It is fitted on training texts alone, and is plain data.

scikit-learn's `TfidfVectorizer` gives the same values, but takes three times as long for character
n-grams (on banking77 and BBC News), and a saved model would wait a second to import it.
"""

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
from ilk.classifiers.baselines.english import LINK, lemmas

_WORD = re.compile(r"\w+|[^\w\s]")
_WORD_OR_PLACEHOLDER = re.compile(rf"(?P<link>{LINK.pattern})|(?P<number>\d+\b)|{_WORD.pattern}")
GRAM_SIZES = (2, 3, 4)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _words_and_placeholders(text: str) -> list[str]:
    tokens = _WORD_OR_PLACEHOLDER.finditer(text.casefold())
    return [f"<{token.lastgroup}>" if token.lastgroup else token[0] for token in tokens]


def _pairs(text: str) -> list[str]:
    return list(map(" ".join, pairwise(_words(text))))


def _grams(word: str) -> list[str]:
    word = f" {word} "
    return [word[at : at + size] for size in GRAM_SIZES for at in range(len(word) - size + 1)]


_ANALYZERS: dict[str, Callable[[str], list[str]]] = {
    "words": _words,
    "words and placeholders": _words_and_placeholders,
    "pairs": _pairs,
    "lemmas": lemmas,
    "placeholders": functools.partial(lemmas, placeholders=True),
}


def _count_terms(documents: Iterable[Iterable[str]]) -> tuple[Sparse, list[str]]:
    """How often each document holds each term, and the terms."""
    terms: dict[str, int] = {}
    counts = list(map(Counter, documents))
    columns = [terms.setdefault(term, len(terms)) for term in chain.from_iterable(counts)]
    values = np.fromiter(chain.from_iterable(map(Counter.values, counts)), np.float32)
    cells = (values, np.array(columns, np.int32), np.cumsum([0, *map(len, counts)], dtype=np.int32))
    return sp.csr_array(cells, (len(counts), len(terms))), list(terms)


def _count(analyzer: str, texts: Sequence[str]) -> tuple[Sparse, list[str]]:
    if analyzer != "characters":
        return _count_terms(map(_ANALYZERS[analyzer], texts))
    by_text, words = _count_terms(map(_words, texts))  # so that each distinct word is cut up once
    by_word, grams = _count_terms(map(_grams, words))
    return by_text @ by_word, grams


@dataclass(frozen=True)
class Tfidf:
    """L2-normalized TF-IDF of "words", word "pairs", n-grams of "characters", or "lemmas".

    "placeholders" are lemmas with a token for each link and number, and "words and placeholders"
    are words with the same. Lemmas have raw term frequencies, and the others sublinear ones.
    """

    analyzer: str
    vocabulary: tuple[str, ...]
    idf: Floats

    @classmethod
    def fit(
        cls, analyzer: str, texts: Sequence[str], min_count: int, max_features: int
    ) -> tuple["Tfidf", Sparse]:
        """Keep the commonest terms of those seen `min_count` times. Also gives the texts' rows."""
        counts, terms = _count(analyzer, texts)
        seen = counts.sum(axis=0)
        size = min(max_features, np.count_nonzero(seen >= min_count))
        kept = np.argsort(-seen, kind="stable")[:size]
        counts = counts[:, kept]
        idf = 1 + np.log((1 + len(texts)) / (1 + np.bincount(counts.indices, minlength=len(kept))))
        fitted = cls(analyzer, tuple(terms[column] for column in kept.tolist()), idf.astype("f4"))
        return fitted, fitted._weigh(counts)

    @functools.cached_property
    def _columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.vocabulary)}

    def __call__(self, texts: Sequence[str]) -> Sparse:
        counts, terms = _count(self.analyzer, texts)
        columns = np.array([self._columns.get(term, -1) for term in terms], np.int32)
        counts = counts[:, known := np.flatnonzero(columns >= 0)]
        cells = (counts.data, columns[known][counts.indices], counts.indptr)
        return self._weigh(sp.csr_array(cells, (len(texts), len(self.vocabulary))))

    def _weigh(self, counts: Sparse) -> Sparse:
        counts.sort_indices()
        if self.analyzer not in ("lemmas", "placeholders"):
            counts.data = 1 + np.log(counts.data)
        counts.data *= self.idf[counts.indices]
        return scale_rows(counts, 1 / np.sqrt((counts * counts).sum(axis=1) + TINY))

    def sequences(self, texts: Sequence[str], length: int) -> Ints:
        """Each text's first `length` known terms, numbered from 1, with zeros before them."""
        ids = np.zeros((len(texts), length), np.int32)
        for row, terms in zip(ids, map(_ANALYZERS[self.analyzer], texts), strict=True):
            known = [self._columns[term] + 1 for term in terms if term in self._columns][:length]
            row[length - len(known) :] = known
        return ids
