"""Splits, figures and intervals."""

import random

import numpy as np
import pytest
from sklearn import metrics

from ilk import Example
from ilk.arrays import softmax
from ilk.model.fold_groups import group_examples
from ilk.pipelines.compare.predictions import Predictions, bootstrap, interval
from ilk.pipelines.compare.splits import stratified_folds


def predictions_of(truth, probabilities):
    labels = tuple("abcdef"[: probabilities.shape[1]])
    return Predictions.of(
        labels, np.arange(len(truth)), np.eye(len(labels), dtype=bool)[truth], probabilities
    )


def test_figures_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 500, p=[0.6, 0.25, 0.1, 0.05])
    probabilities = softmax(rng.normal(size=(500, 4)) + np.eye(4)[truth])
    predictions, said = predictions_of(truth, probabilities), probabilities.argmax(axis=1)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truth, said, average="macro")
    assert predictions.metrics() == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, said),
            "macro_precision": precision,
            "macro_recall": recall,
            "macro_f1": f1,
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, said),
        }
    )
    assert predictions.roc_auc() == pytest.approx(
        metrics.roc_auc_score(truth, probabilities, multi_class="ovr")
    )


def test_an_interval_is_binomial_and_copies_of_a_row_do_not_narrow_it():
    said = np.eye(2)[1 * (np.arange(400) >= 320)]
    once = predictions_of(np.zeros(400, int), said)
    tenfold = once.take(np.arange(400).repeat(10))
    for predictions in (once, tenfold):
        (draws,) = bootstrap([predictions], predictions.rows)
        assert interval(draws["accuracy"]) == pytest.approx((0.8 - 0.039, 0.8 + 0.039), abs=0.006)


def rows():
    words = [a + b + c for a in "abcdefgh" for b in "abcde" for c in "abcde"]
    return [
        Example(word, ("rare" if at % 20 == 0 else "usual",), None, {"author": word[:2]})
        for at, word in enumerate(words)
    ]


def folds_by_text(examples, group):
    folds = stratified_folds(examples, group_examples(examples, group), 5)
    return {example.text: fold for example, fold in zip(examples, folds.tolist(), strict=True)}


def test_folds_are_stratified_whatever_the_order_and_keep_duplicates_together():
    examples = rows() + [Example(f"{e.text.upper()}!", e.labels) for e in rows()]
    folds = folds_by_text(examples, None)
    assert folds == folds_by_text(random.Random(0).sample(examples, len(examples)), None)
    assert all(folds[e.text] == folds[f"{e.text.upper()}!"] for e in rows())
    for label, each in (("rare", 4), ("usual", 76)):
        assert set(np.bincount([folds[e.text] for e in examples if label in e.labels])) == {each}


@pytest.mark.parametrize("all_share_a_text", [False, True])
def test_a_group_stays_in_one_fold(all_share_a_text):
    shared = [Example("Untitled", e.labels, None, e.metadata) for e in rows()[::5]]
    examples = rows() + shared * all_share_a_text
    folds = stratified_folds(examples, group_examples(examples, "author"), 5)
    assert (
        len({(e.metadata["author"], fold) for e, fold in zip(examples, folds, strict=True)}) == 40
    )
    assert np.bincount(folds).tolist() == [len(examples) // 5] * 5
