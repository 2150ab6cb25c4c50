"""The metrics, against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from ilk.classifiers.metrics import LabelTotals, auroc, calibration_error


def test_a_label_that_never_occurs_is_left_out_of_macro_averages():
    rng = np.random.default_rng(0)
    truth, predicted = rng.random((2, 200, 5)) < [[[0.3, 0.1, 0, 0.2, 0]], [[0.3, 0, 0.1, 0.4, 0]]]
    totals = LabelTotals((truth & predicted).sum(0), truth.sum(0), predicted.sum(0))
    each = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0)[:3]
    np.testing.assert_allclose([totals.precision, totals.recall, totals.f1], each)
    assert list(totals.macro_averages().values()) == pytest.approx(np.mean(each, 1) * 5 / 4)
    assert totals.micro_f1 == pytest.approx(metrics.f1_score(truth, predicted, average="micro"))


def test_auroc_counts_a_tie_as_half():
    scores, positive = np.random.default_rng(0).integers(5, size=100), np.arange(100) < 30
    expected = metrics.roc_auc_score(positive, scores)
    assert auroc(scores[positive], scores[~positive]) == pytest.approx(expected)


def test_calibration_error_weighs_each_bin_by_its_rows():
    probability, correct = np.array([1, 1, 1, 0.5]), np.array([True, True, False, True])
    assert calibration_error(probability, correct) == pytest.approx(3 / 4 * 1 / 3 + 1 / 4 * 0.5)
