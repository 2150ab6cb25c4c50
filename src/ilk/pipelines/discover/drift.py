"""Whether traffic is less familiar than the texts that the threshold was set on."""

from ilk.arrays import Floats, Ints
from ilk.classifiers.calibration import Calibration
from ilk.errors import plural
from ilk.pipelines.discover.findings import Drift

DRIFT_KEEP = 0.95
MIN_TEXTS = 20
MAX_P_VALUE = 0.001
MIN_RISE = 0.05  # a smaller rise is no drift, however surely a large file shows it


def threshold_keeping(rule: Calibration, keep: float) -> tuple[float, float] | None:
    """The measured threshold that keeps closest to this share, and the share that it does keep."""
    measured = (
        (cost.threshold, cost.kept)
        for cost in (rule.cost, *rule.trade_off)
        if cost and cost.kept is not None and cost.threshold is not None
        if (cost.min_probability or 0) == rule.min_probability
    )
    return min(measured, key=lambda pair: abs(pair[1] - keep), default=None)


def drift(rule: Calibration, familiarity: Floats, probability: Floats, repeats: Ints) -> Drift:
    """Fisher's one-sided test of the share of new texts that fail a threshold that kept about 95%.

    By default that is the threshold in use. One that keeps everything, or little, tells nothing.
    A repeated text counts each time toward the share, but as evidence only once.
    """
    from scipy.stats import hypergeom

    measured, count = threshold_keeping(rule, DRIFT_KEEP), len(repeats)
    if not measured or rule.texts < MIN_TEXTS:
        return Drift(None, "there were too few examples to set the threshold on; add more")
    if count < MIN_TEXTS:
        new = plural(count, "distinct new text")
        return Drift(None, f"the traffic has {new} and the test needs {MIN_TEXTS}; give more")
    threshold, kept = measured
    fails = (familiarity < threshold) | (probability < rule.min_probability)
    expected, observed = 1 - kept, float(repeats[fails].sum() / repeats.sum())
    failed, failed_before = int(fails.sum()), round(expected * rule.texts)
    p_value = float(hypergeom.sf(failed - 1, count + rule.texts, failed + failed_before, count))
    drifted = p_value < MAX_P_VALUE and observed - expected >= MIN_RISE
    outcome = (
        "are rejected" if threshold == rule.threshold else f"fail a threshold of {threshold:.3f}"
    )
    explanation = (
        f"{observed:.1%} of the new texts {outcome}, against {expected:.1%} of the "
        f"{rule.texts:,} that the threshold was set on"
    )
    if drifted:
        explanation += "; add the missing labels or, if they are in scope, `calibrate` on a sample"
    return Drift(drifted, explanation, expected, observed, p_value)
