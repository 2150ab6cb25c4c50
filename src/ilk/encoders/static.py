"""Static models, such as model2vec's: a text's vector is the mean of its pieces' rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints
from ilk.encoders.pooling import Head


def static_table(weights: Mapping[str, Floats]) -> Floats:
    """One row for each piece. model2vec may share rows between pieces, and weigh each piece."""
    if "embedding.weight" in weights:
        return weights["embedding.weight"]
    table = weights["embeddings"]
    if "mapping" in weights:
        table = table[weights["mapping"].astype(int)]
    return table * weights["weights"][:, None] if "weights" in weights else table


@dataclass(frozen=True)
class StaticModel:
    """A `Runner`."""

    table: Floats
    head: Head

    def __call__(self, chunks: Sequence[Ints]) -> Floats:
        return np.stack([self.head(self.table[chunk]) for chunk in chunks])
