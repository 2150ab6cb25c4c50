import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from ilk.sklearn import IlkClassifier

TEXTS = ["I was charged twice", "my invoice is wrong", "the parcel is late", "where is my order"]
ASKED = ["billed two times", "my package has not come"]


@pytest.mark.parametrize("pair", [(10, 9), ("zebra", "apple"), (True, False), (2.0, -1.0)])
def test_labels_come_back_as_they_were_given(pair):
    model = IlkClassifier().fit(TEXTS, np.repeat(pair, 2))
    predicted, probabilities = model.predict(ASKED), model.predict_proba(ASKED)
    assert (predicted.tolist(), predicted.dtype) == (list(pair), np.array(pair).dtype)
    assert model.classes_.tolist() == sorted(pair)
    assert model.classes_[probabilities.argmax(axis=1)].tolist() == list(pair)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_it_answers_as_a_collection_does_and_survives_pickling(sample, support):
    model = IlkClassifier().fit(pd.DataFrame({"text": sample[0]}), pd.Series(sample[1]))
    expected = [
        [p.probabilities[label] for label in model.classes_] for p in support.classify(ASKED)
    ]
    for each in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(each.predict_proba(ASKED), expected, atol=1e-5)
    assert model.predict([]).shape == (0,)


def test_it_works_in_a_pipeline_a_grid_search_and_cross_validation(sample, encoded):
    texts, labels = (column[:200] for column in sample)
    lower = FunctionTransformer(lambda rows: [row.lower() for row in rows])
    assert cross_val_score(make_pipeline(lower, IlkClassifier()), texts, labels, cv=2).min() > 0.6
    grid = [{"method": ["blend"]}, {"method": ["knn"], "k": [99]}]
    encoded.clear()
    search = GridSearchCV(clone(IlkClassifier()), grid, cv=2).fit(texts, labels)
    assert search.best_params_ == {"method": "blend"}
    assert encoded.count(texts[0]) <= 3  # once to fit on, and once for each setting to test


def test_it_rejects_only_when_given_a_label_for_that():
    asked = [ASKED[0], "who won the cup?", ""]
    model = IlkClassifier().fit(TEXTS, np.array([1, 1, 2, 2], np.uint8))
    assert set(model.predict(asked)) <= {1, 2}
    assert model.predict_proba(asked)[2].tolist() == [0.5, 0.5]
    assert model.set_params(reject_label=-1).predict(asked).tolist() == [1, -1, -1]
    assert model.score(asked, [1, -1, 2]) == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="all strings or all numbers"):
        model.set_params(reject_label="none").predict(asked)


def test_an_indicator_matrix_is_several_labels_a_text():
    wanted = [[1, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0]]
    assert IlkClassifier().fit(TEXTS, wanted).predict(TEXTS).tolist() == wanted


@pytest.mark.parametrize("columns", [2, 3])
def test_scorers_get_every_column_of_an_indicator_matrix(columns):
    wanted = np.array([[1, 0, 1], [1, 0, 0], [0, 1, 1], [0, 1, 0]])[:, :columns]
    model = IlkClassifier().fit(TEXTS, wanted)
    for scoring in ("roc_auc", "average_precision", "f1_macro"):
        assert get_scorer(scoring)(model, TEXTS, wanted) == 1
    folds = [([0, 2], [1, 3]), ([1, 3], [0, 2])]
    held_out = cross_val_predict(model, TEXTS, wanted, cv=folds, method="predict_proba")
    assert held_out.shape == wanted.shape


def test_mistakes_are_the_usual_errors():
    with pytest.raises(NotFittedError):
        IlkClassifier().predict(TEXTS)
    with pytest.raises(ValueError, match=r"X\[1\]"):
        IlkClassifier().fit(["refund", float("nan")], [0, 1])
    with pytest.raises(ValueError, match="inconsistent"):
        IlkClassifier().fit(TEXTS, [0, 1])
    with pytest.raises(ValueError, match="unknown method"):
        IlkClassifier(method="forest").fit(TEXTS, [0, 0, 1, 1])


@pytest.mark.slow
@pytest.mark.parametrize("order", ["torch tensorflow ilk", "ilk tensorflow torch"])
def test_torch_and_tensorflow_load_in_any_order(order):
    uses = {
        "torch": "import torch; assert (torch.ones(300, 300) @ torch.ones(300, 300)).max() == 300",
        "tensorflow": "import tensorflow as tf; assert tf.reduce_sum(tf.ones((300, 9))) == 2700",
        "ilk": "from ilk.sklearn import IlkClassifier as C; "
        f"assert C().fit({TEXTS}, [1, 1, 2, 2]).predict({ASKED}).tolist() == [1, 2]",
    }
    script = "\n".join(uses[name] for name in order.split() * 2)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
