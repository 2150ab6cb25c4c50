"""Encoding and classifying on a Dask cluster, whose workers share no disk with the store."""

from ilk.pipelines.dask.jobs import Question, classify_on, encoding_on
from ilk.pipelines.dask.parts import discard

__all__ = ["Question", "classify_on", "discard", "encoding_on"]
