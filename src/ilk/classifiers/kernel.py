"""Kernel regression over each query's nearest examples: a small Gaussian process."""

from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats
from ilk.index.vectors import Neighbors, VectorIndex

NEIGHBORS = 32
KERNEL_GAMMA = 1.5
RIDGE = 0.1


@dataclass(frozen=True)
class Neighborhood:
    gram: Floats
    """(queries, k, k): the kernel between the neighbors."""
    query_kernel: Floats
    """(queries, k): the kernel between the query and each."""

    @classmethod
    def of(
        cls, index: VectorIndex, found: Neighbors, mean_cosine_distance: float
    ) -> "Neighborhood":
        near, rate = (
            index.unit_vectors(found.points),
            np.float32(KERNEL_GAMMA / mean_cosine_distance),
        )
        gram = np.exp(rate * (near @ near.transpose(0, 2, 1) - 1))
        return cls(gram, np.exp(rate * (found.similarity - 1)))

    def weights(self, ridge: Floats | float = RIDGE) -> Floats:
        """Each neighbor's weight in the prediction at the query. A larger ridge shrinks them."""
        system = self.gram.copy()
        np.einsum("qkk->qk", system)[:] = 1 + ridge
        return np.linalg.solve(system, self.query_kernel[..., None])[..., 0]

    def support(self, weights: Floats) -> Floats:
        """From 0 to 1, how much of the query its neighbors account for together.

        It tells out-of-scope text better than the nearest cosine does: a text that mixes the
        themes of several examples is well supported, though it is close to none.
        """
        support: Floats = np.sqrt(np.einsum("qk,qk->q", weights, self.query_kernel).clip(0, 1))
        return support
