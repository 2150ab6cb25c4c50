"""The methods of `classify`. Python, the command line, HTTP and `compare` all read this table.

To add a method, write a `Classifier` and give it an entry. Its constructor takes `points`, and
whichever of `k`, `metric`, `weighted` and `min_similarity` it has a use for.
"""

import functools
import inspect
from collections.abc import Callable

from ilk.classifiers.base import Classifier
from ilk.classifiers.centroid import Centroid
from ilk.classifiers.knn import Knn, Threshold

METHODS: dict[str, Callable[..., Classifier] | None] = {
    "blend": None,  # None: it is trained when the collection is fitted
    "fast": None,
    "knn": Knn,
    "centroid": Centroid,
    "threshold": Threshold,
}


@functools.lru_cache(maxsize=64)
def parameters_of(method: str) -> frozenset[str]:
    """The names that a method's constructor takes; none if it is trained or a saved model."""
    classifier = METHODS.get(method)
    return frozenset(inspect.signature(classifier).parameters if classifier else ())
