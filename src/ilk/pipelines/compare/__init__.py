"""Several methods, fitted on the same rows and scored on the same texts."""

from ilk.pipelines.compare.options import CompareOptions
from ilk.pipelines.compare.results import Comparison
from ilk.pipelines.compare.run import compare

__all__ = ["CompareOptions", "Comparison", "compare"]
