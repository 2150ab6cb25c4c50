import numpy as np
import pytest

from ilk.arrays import sigmoid
from ilk.classifiers.fast_lane import LaneEvidence, fit_gate
from ilk.classifiers.folds import FOLDS, fold_group_keys, letters_only
from ilk.classifiers.probability import fit_label_thresholds, fit_scaler
from ilk.classifiers.thresholds import conformal_threshold, min_texts_for


@pytest.mark.parametrize(("keep", "fewest"), [(0.95, 19), (0.9, 9), (0.99, 99), (0.7, 3)])
def test_a_conformal_quantile_needs_enough_texts(keep, fewest):
    assert min_texts_for(keep) == fewest
    assert conformal_threshold(np.arange(fewest - 1.0), keep) is None
    assert conformal_threshold(np.arange(float(fewest)), keep) == 0


@pytest.mark.parametrize("size", [19, 30, 100])
def test_the_conformal_threshold_keeps_its_promise_on_small_samples(size):
    samples = np.random.default_rng(0).random((4000, size))
    kept = 1 - np.mean([conformal_threshold(sample, 0.95) for sample in samples])
    assert 0.947 <= kept <= 0.953 + 1 / (size + 1)


@pytest.mark.parametrize("labels", [2, 5, 150])
def test_scaling_recovers_the_true_chance_that_the_best_label_is_right(labels):
    random = np.random.default_rng(0)
    scores = np.zeros((5000, labels))
    scores[:, 0], scores[:, 1] = random.uniform(0.3, 1.3, 5000), 0.3
    probability = sigmoid(3 * (scores[:, 0] - 0.3))
    targets = np.eye(labels)[(random.random(5000) > probability).astype(int)]
    probabilities = fit_scaler(scores, targets, 6.0, False)(scores)
    no_tie = scores[:, 0] > 0.6
    np.testing.assert_allclose(probabilities[no_tie, 0], probability[no_tie], atol=0.03)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities.argmax(axis=1) == 0).all()


def test_each_label_gets_the_cut_that_separates_it():
    truth = np.arange(200)[:, None] % [2, 4] == 0
    _, label_thresholds = fit_label_thresholds(np.where(truth, [0.9, 0.2], [0.5, 0.1]), truth)
    assert 0.5 < label_thresholds[0] < 0.9
    assert 0.1 < label_thresholds[1] <= 0.2


def assign_folds(texts, groups):
    return fold_group_keys(texts, groups) % FOLDS


def test_a_text_that_every_group_has_does_not_chain_them_into_one():
    texts = [*map(str, range(40)), *["Untitled"] * 20]
    keys = fold_group_keys(texts, [(row, str(row % 20)) for row in range(60)])
    assert keys[:20].tolist() == keys[20:40].tolist()
    assert len(set(keys)) == 20


def test_near_copies_and_chains_of_groups_share_a_fold():
    texts = [f"{'abcdefghij'[n % 10] * (1 + n // 10)} word" for n in range(60)]
    assert len(set(assign_folds(texts, []))) == 5
    assert (
        letters_only("Order 12 is late!")
        == letters_only("order 977 is LATE")
        != letters_only("order is lost")
    )
    chain = [(row, f"g{(row + step) // 2}") for row in range(20) for step in (0, 1)]
    folds = assign_folds(texts, chain)
    assert len(set(folds[:20])) == 1
    backwards = assign_folds(texts[::-1], [(59 - row, name) for row, name in chain])
    assert list(backwards[::-1]) == list(folds)


def comparison(count, loss=lambda rank: 0 * rank, rejected=lambda rank: rank < 0):
    """Texts whose margin and familiarity both fall with their rank from 0 to 1."""
    rank = np.linspace(0, 1, count)
    return LaneEvidence(9 - 7 * rank, 1 - rank, rejected(rank), loss(rank).astype(float))


FAR_OFF = LaneEvidence(np.zeros(800), np.zeros(800), np.ones(800, bool), np.zeros(800))


def test_the_gate_stops_where_the_lookup_model_starts_to_lose():
    gate = fit_gate(comparison(5000, loss=lambda rank: rank > 0.7), FAR_OFF)
    assert gate.share == pytest.approx(0.7, abs=0.005)


def test_the_gate_stops_where_blend_starts_to_reject():
    gate = fit_gate(comparison(5000, rejected=lambda rank: rank > 0.6), FAR_OFF)
    assert gate.share == pytest.approx(0.6, abs=0.005)


def test_the_gate_stays_shut_on_little_evidence_or_when_off_topic_text_looks_familiar():
    assert fit_gate(comparison(150), FAR_OFF) is None
    lookalikes = LaneEvidence(np.full(800, 9.0), np.ones(800), np.ones(800, bool), np.zeros(800))
    assert fit_gate(comparison(5000), lookalikes) is None
