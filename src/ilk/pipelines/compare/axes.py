"""The `-axes` variant: an output code that turns 16 Myers-Briggs types into four binary targets."""

from collections.abc import Sequence

import numpy as np

from ilk.arrays import Mask

AXES = ("EI", "SN", "FT", "PJ")  # the first letter of each is 1


def axes_code(types: Sequence[str]) -> Mask:
    """(types, axes)."""
    return np.array([[axis[0] in name.upper() for axis in AXES] for name in types])
