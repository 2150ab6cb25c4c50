"""Texts' vectors, found by the texts' keys."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints
from ilk.records import Example
from ilk.text.keys import text_keys


@dataclass(frozen=True)
class Embeddings:
    """The vectors of some distinct texts, sorted by key."""

    keys: Ints
    vectors: Floats

    def of(self, texts: Sequence[str]) -> Floats:
        return self.at(text_keys(texts))

    def at(self, keys: Ints) -> Floats:
        """It may return its own array, so leave the result unchanged."""
        whole = np.array_equal(keys, self.keys)
        return self.vectors if whole else self.vectors[self.keys.searchsorted(keys)]

    def take(self, rows: Ints | slice) -> "Embeddings":
        return Embeddings(self.keys[rows], self.vectors[rows])

    def covered(self, examples: Sequence[Example]) -> list[Example]:
        """The examples whose vectors are here."""
        here = np.isin(text_keys(example.text for example in examples), self.keys)
        return list(itertools.compress(examples, here))
