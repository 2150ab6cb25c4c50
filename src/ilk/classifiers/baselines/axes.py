"""The sixteen Myers-Briggs types as four questions of yes or no."""

from collections.abc import Sequence

import numpy as np

from ilk.arrays import Floats, Mask, softmax
from ilk.classifiers.baselines.english import TYPE_CODE

AXES = ("EI", "SN", "FT", "PJ")  # the first letter of each is 1


def are_types(labels: Sequence[str]) -> bool:
    return all(map(TYPE_CODE.fullmatch, labels))


def bits(types: Sequence[str]) -> Mask:
    """(types, axes)."""
    return np.array([[axis[0] in kind.upper() for axis in AXES] for kind in types])


def type_probabilities(probabilities: Floats, types: Sequence[str]) -> Floats:
    """From each axis's chance of a 1 to the types' chances, taking the axes as independent."""
    probabilities = probabilities.clip(1e-6, 1 - 1e-6)
    return softmax(np.log(probabilities / (1 - probabilities)) @ bits(types).T.astype(np.float32))
