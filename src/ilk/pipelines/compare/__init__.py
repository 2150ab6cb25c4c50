"""Several methods, fitted on the same rows and scored on the same texts."""

from ilk.pipelines.compare.collection import compare
from ilk.pipelines.compare.evaluation_report import evaluate_with_report
from ilk.pipelines.compare.options import CompareOptions
from ilk.pipelines.compare.results import Comparison, MethodResult

__all__ = ["CompareOptions", "Comparison", "MethodResult", "compare", "evaluate_with_report"]
