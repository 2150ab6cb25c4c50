"""Whether traffic is less familiar than the texts that the threshold was set on."""

from dataclasses import dataclass
from typing import NamedTuple

from ilk.arrays import Floats, Ints
from ilk.classifiers.calibration import Calibration
from ilk.errors import plural
from ilk.pipelines.discover.findings import Drift

DRIFT_KEEP = 0.95
MIN_TEXTS = 20
SIGNIFICANT = 0.001
TOLERANCE = 0.05  # a smaller rise is no drift, however surely a large file shows it


@dataclass(frozen=True)
class Seen:
    """Distinct texts that are not examples, as `blend` sees them."""

    familiarity: Floats
    probability: Floats
    repeats: Ints


class Cut(NamedTuple):
    kept: float
    threshold: float


def nearest_operating_point(rule: Calibration, keep: float) -> Cut | None:
    """Of the thresholds whose effect was measured, the one that keeps most nearly this share."""
    cuts = (
        Cut(cost.kept, cost.threshold)
        for cost in (rule.cost, *rule.trade_off)
        if cost and cost.kept is not None and cost.threshold is not None
    )
    return min(cuts, key=lambda cut: abs(cut.kept - keep), default=None)


def drift(rule: Calibration, seen: Seen) -> Drift:
    """Fisher's one-sided test of the share that fails, at the known cut that keeps about 95%.

    By default that cut is the threshold. One that keeps everything, or little, would tell nothing.
    A repeated text counts each time toward the share, but as evidence only once.
    """
    from scipy.stats import hypergeom

    cut, count = nearest_operating_point(rule, DRIFT_KEEP), len(seen.repeats)
    if not cut or rule.texts < MIN_TEXTS:
        return Drift(None, "there were too few examples to set the threshold on; add more")
    if count < MIN_TEXTS:
        new = plural(count, "distinct new text")
        return Drift(None, f"the traffic has {new} and the test needs {MIN_TEXTS}; give more")
    kept, threshold = cut
    fails = (seen.familiarity < threshold) | (seen.probability < rule.min_probability)
    expected, observed = 1 - kept, float(seen.repeats[fails].sum() / seen.repeats.sum())
    failed, failed_before = int(fails.sum()), round(expected * rule.texts)
    p_value = float(hypergeom.sf(failed - 1, count + rule.texts, failed + failed_before, count))
    drifted = p_value < SIGNIFICANT and observed - expected >= TOLERANCE
    fate = "are rejected" if threshold == rule.threshold else f"fail a threshold of {threshold:.3f}"
    explanation = (
        f"{observed:.1%} of the new texts {fate}, against {expected:.1%} of the "
        f"{rule.texts:,} that the threshold was set on"
    )
    if drifted:
        explanation += "; add the missing labels or, if they are in scope, `calibrate --sample`"
    return Drift(drifted, explanation, expected, observed, p_value)
