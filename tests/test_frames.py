"""pandas in and out, a collection's vectors, and worker processes."""

import copy
import dataclasses
import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import ilk
from ilk.arrays import unit

pytestmark = pytest.mark.filterwarnings("ignore:too few examples")

REFUND, PARCEL = "I want my money back", "where is my parcel?"
PUBLIC = ["text", "label", "best", "probability", "familiarity", "reason", "revision", "fit"]


@pytest.fixture
def shared(built):
    return built["support"]


@pytest.mark.parametrize("dtype", [object, "str", "string", "category", "string[pyarrow]"])
def test_a_missing_text_keeps_its_row_on_the_inputs_index(shared, dtype):
    column = pd.Series([REFUND, None, np.nan, pd.NA, PARCEL], [9, 9, 2, 0, 7]).astype(dtype)
    frame = shared.classify(column).to_frame()
    assert (list(frame.columns), list(frame.index)) == (
        [*PUBLIC, "on_fast_lane", "due_for_check"],
        [9, 9, 2, 0, 7],
    )
    assert list(frame.reason == "empty") == [False, True, True, True, False]
    assert list(frame.best.dropna()) == [p.best for p in shared.classify([REFUND, PARCEL])]
    assert [p.reason for p in shared.stream(column)][1:4] == ["empty"] * 3
    assert [bool(r.neighbors) for r in shared.search(column.to_numpy())] == list(column.notna())


@pytest.mark.parametrize("texts", [[], [np.nan]])
def test_a_column_with_no_text_has_the_same_columns(shared, texts):
    frame = shared.classify(pd.Series(texts, dtype=float)).to_frame(probabilities=True)
    assert (len(frame), list(frame.columns)[:8]) == (len(texts), PUBLIC)
    assert frame.probability.dtype == frame.familiarity.dtype == float


def test_probabilities_and_neighbors_are_columns_on_request(shared):
    answers = shared.classify(pd.Series([REFUND, ""], ["a", "b"]), explain=True)
    first = answers[0]
    answers.reverse()
    frame = pickle.loads(pickle.dumps(answers)).to_frame(probabilities=True)
    shares = frame.filter(like="probability:").rename(columns=lambda name: name.partition(":")[2])
    assert shares.loc["a"].to_dict() == first.probabilities
    assert shares.loc["b"].isna().all()
    assert frame.loc["a", "neighbors"] == first.neighbors


def test_a_predictions_private_fields_are_no_columns_yet_are_copied(shared):
    (answer,) = shared.classify([REFUND])
    assert not [name for name in pd.DataFrame([answer]) if name.startswith("_")]
    for other in (dataclasses.replace(answer, label="x"), copy.deepcopy(answer)):
        assert other.probabilities == answer.probabilities


def test_only_a_frame_needs_pandas(shared, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    answers = shared.classify([REFUND])
    with pytest.raises(ilk.IlkError, match="pip install pandas"):
        answers.to_frame()


def test_build_takes_a_frame_and_its_other_columns_are_metadata(store):
    frame = pd.DataFrame(
        {
            " Text": [REFUND, None, PARCEL],
            "team": pd.array([1, 1, 2], "Int64"),
            "key": [10, 11, 12],
            "on": pd.to_datetime(["2020-01-02", None, None]),
            3: [Decimal("1.5"), None, pd.NA],
        },
        index=[5, 3, 1],
    )
    with pytest.warns(ilk.IlkWarning, match="left out 1 row with no text"):
        made = store.build("made", frame, "team", ids="key", groups="on")
    assert made.export() == [
        ilk.Example(REFUND, ("1",), "10", {"on": "2020-01-02T00:00:00", "3": "1.5"}),
        ilk.Example(PARCEL, ("2",), "12", {"on": None, "3": None}),
    ]
    assert store.build("again", pd.DataFrame(made.export()), ids="id").export() == made.export()


def test_evaluate_takes_a_frame(shared):
    texts, labels = [REFUND, PARCEL], ["refund", "privacy"]
    frame = pd.DataFrame({"text": texts, "label": labels})
    assert shared.evaluate(frame) == shared.evaluate(texts, labels)
    assert shared.evaluate(frame[["text"]], frame.label) == shared.evaluate(texts, labels)


@pytest.mark.parametrize(
    ("columns", "labels", "cause"),
    [
        (["body", "label"], None, r"no column 'text', only \['body', 'label'\]"),
        (["text", "label"], "team", "no column 'team'"),
        (["text", "TEXT"], None, "have one name"),
    ],
)
def test_a_frame_without_its_columns_is_refused(store, columns, labels, cause):
    with pytest.raises(ilk.InputError, match=cause):
        store.build("made", pd.DataFrame([["a", "b"]], columns=columns), labels)


def test_labels_under_another_name_are_not_silently_metadata(store):
    with pytest.warns(ilk.IlkWarning, match="is called 'label'"):
        store.build("made", pd.DataFrame({"text": [REFUND], "team": ["billing"]}))


def test_the_vectors_are_those_that_search_compares(shared):
    stored, asked = shared.embed(), shared.embed(pd.Series([None, REFUND]))
    assert (stored.shape, stored.dtype) == ((len(shared), shared.info().dimension), np.float32)
    assert np.isnan(asked[0]).all()
    cosines = unit(stored) @ unit(asked[1:])[0]
    (nearest,) = shared.search([REFUND], 1)[0].neighbors
    assert shared.export()[cosines.argmax()].id == nearest.id
    assert cosines.max() == pytest.approx(nearest.similarity, abs=1e-4)


def test_own_vectors_come_back(store):
    mine = store.build("mine", ["x", "y"], ["a", "b"], vectors=[[3, 4], [0, -2]])
    assert mine.embed(["y", "x"]) == pytest.approx(np.array([[0, -2], [3, 4]]))


def test_a_spawned_worker_answers_and_sees_edits(support):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(support.classify, [REFUND]).result() == support.classify([REFUND])
        support.correct([REFUND], ["new"])
        answers = pool.submit(support.classify, pd.Series([REFUND], ["row"])).result()
    assert answers.to_frame().loc["row", "label"] == "new"


def test_a_worker_loads_a_collection_once(built):
    first, second = (pickle.loads(pickle.dumps(built["support"])) for _ in range(2))
    assert first is second
    assert pickle.loads(pickle.dumps(built)).names() == built.names()
