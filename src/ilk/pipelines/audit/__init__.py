"""Finding wrong labels in a collection, and carrying out the decisions on them."""

from ilk.pipelines.audit.findings import (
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
from ilk.pipelines.audit.review import review_plan
from ilk.pipelines.audit.run import AuditOptions, audit

__all__ = [
    "Audit",
    "AuditOptions",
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
    "audit",
    "review_plan",
]
