"""Finding wrong labels in a collection, and carrying out the decisions on them."""

from ilk.pipelines.audit.findings import Audit, Decision
from ilk.pipelines.audit.review import as_decisions, review_plan
from ilk.pipelines.audit.run import AuditOptions, audit

__all__ = ["Audit", "AuditOptions", "Decision", "as_decisions", "audit", "review_plan"]
