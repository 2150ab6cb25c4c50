"""Several methods, fitted on the same rows and scored on the same texts."""

from ilk.pipelines.comparing.choosing import CompareOptions
from ilk.pipelines.comparing.collection import compare
from ilk.pipelines.comparing.evaluating import evaluate_with_report
from ilk.pipelines.comparing.results import Comparison, MethodResult

__all__ = ["CompareOptions", "Comparison", "MethodResult", "compare", "evaluate_with_report"]
