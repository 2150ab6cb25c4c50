"""Guards against losing accuracy or rejection, on the bundled sample and with no data folder."""

import numpy as np
import pytest

import ilk
from ilk.data import off_topic_texts

pytestmark = pytest.mark.pretrained
N_FOLDS = 5


@pytest.fixture(scope="module")
def folds(sample, tmp_path_factory):
    """For each fold: a collection of the other folds, and its own texts and labels."""
    store = ilk.Store(tmp_path_factory.mktemp("folds"))
    texts, labels = map(np.array, sample)
    masks = [np.arange(len(texts)) % N_FOLDS == fold for fold in range(N_FOLDS)]
    return [
        (store.build(f"fold {fold}", texts[~held], labels[~held]), texts[held], labels[held])
        for fold, held in enumerate(masks)
    ]


@pytest.mark.parametrize(
    ("method", "accuracy", "kept", "rejected"),
    [
        ("blend", 0.95, 0.945, 0.89),
        ("fast", 0.91, 0.955, 0.68),
        ("knn", 0.89, 0.935, 0.88),
        ("centroid", 0.90, 0.935, 0.85),
    ],
)
def test_held_out_texts_are_labelled_and_off_topic_ones_rejected(
    folds, method, accuracy, kept, rejected
):
    """Each floor is about one or two points under what was measured."""
    off_topic = off_topic_texts()
    results = [
        collection.evaluate(texts, labels, out_of_scope=off_topic[fold::N_FOLDS], method=method)
        for fold, (collection, texts, labels) in enumerate(folds)
    ]
    assert np.mean([result.accuracy for result in results]) >= accuracy
    assert np.mean([result.kept for result in results]) >= kept
    assert np.mean([result.out_of_scope_recall for result in results]) >= rejected
