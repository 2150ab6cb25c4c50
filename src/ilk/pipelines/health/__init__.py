"""Keeping a collection healthy: find wrong labels, and discover missing ones."""

from ilk.pipelines.health.auditing import AuditOptions, audit
from ilk.pipelines.health.discovering import DiscoverOptions, discover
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
    "AuditOptions",
    "Candidate",
    "Cluster",
    "Decision",
    "DiscoverOptions",
    "Discovery",
    "Drift",
    "Duplicates",
    "Finding",
    "Nearby",
    "Outlier",
    "Overlap",
    "SmallLabel",
    "Suspect",
    "audit",
    "discover",
    "review_plan",
]
