"""Keeping a collection healthy: find wrong labels, and discover missing ones."""

from ilk.pipelines.health.findings import (
    Audit,
    Candidate,
    Cluster,
    Decision,
    Discovery,
    Drift,
    Duplicates,
    Finding,
    Nearby,
    Outlier,
    Overlap,
    SmallLabel,
    Suspect,
)
from ilk.pipelines.health.reviewing import review_plan

__all__ = [
    "Audit",
    "Candidate",
    "Cluster",
    "Decision",
    "Discovery",
    "Drift",
    "Duplicates",
    "Finding",
    "Nearby",
    "Outlier",
    "Overlap",
    "SmallLabel",
    "Suspect",
    "review_plan",
]
