"""A store of format 2, kept as ilk 0.1.0 wrote it. Every later release must open it whole.

The kept archive is never made again, and these tests use only the public API. The archive holds:

- `store`: `tickets` has the default encoder, a history, a calibration sample and its derived file;
  `words` has Word2Vec and each kind of saved model; `tags` has its own vectors and several labels
  a text; `tuned` has a tuned encoder.
- `tiny-encoder`: the random one-layer BERT that `tuned` started from, and goes back to on `undo`.
- `answers.json`: the examples, logs and answers, as that release gave them.
- `generate.py`: the script that wrote it all, at commit 3fce7d3. It narrowed the networks and
  Word2Vec to keep the archive small, and left the encoder's folder as a relative path.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import ilk

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

KEPT = Path(__file__).with_name("format-2.tar.xz")
NAMES = ["tags", "tickets", "tuned", "words"]
SAME_WEIGHTS = 1e-4
INT8 = 0.02  # a transformer's rounding differs between processors
REFITTED = 0.1  # `blend` is fitted again from the store, and a later release may do that better


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Unpacks the archive as the folder of `store`, and gives the release's record of it."""
    with tarfile.open(KEPT) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads((tmp_path / "answers.json").read_text())


def assert_answers(collection, asked, answers, method, tolerance):
    predictions = collection.classify(**asked, method=method, reject=False)
    for prediction, expected in zip(predictions, answers["methods"][method], strict=True):
        assert prediction.label == expected["label"]
        assert prediction.probabilities == pytest.approx(expected["probabilities"], abs=tolerance)


def assert_encodes(collection, asked, answers, tolerance):
    """Today's encoder must still give the stored vectors, or old and new ones would mix."""
    results = collection.search(**asked, k=3)
    similarities = [[each.similarity for each in result.neighbors] for result in results]
    np.testing.assert_allclose(similarities, answers["similarities"], atol=tolerance)
    assert_answers(collection, asked, answers, "blend", REFITTED)


def test_the_examples_and_logs_are_whole(store, released):
    assert store.names() == NAMES
    for name in NAMES:
        assert store[name].export() == [
            ilk.Example(each["text"], tuple(each["labels"]), each["id"], each["metadata"])
            for each in released[name]["examples"]
        ]
        for entry, expected in zip(store[name].log(), released[name]["log"], strict=True):
            assert {field: getattr(entry, field) for field in expected} == expected


@pytest.mark.parametrize("refit", [False, True])
def test_the_settings_and_calibration_are_whole(store, released, refit):
    for name in ("tickets", "words") if refit else ():
        store[name].refit()
    tickets, tags = store["tickets"].info(), store["tags"].info()
    rejection = tickets.rejection
    # Half of the sample has a label that was renamed later, and that release left it out.
    assert (rejection.source, rejection.texts, rejection.out_of_scope_recall) == ("sample", 40, 1)
    assert (rejection.keep, rejection.precision, tickets.group) == (0.8, 0.9, "group")
    assert store["words"].info().rejection.threshold == 0.25
    assert (tags.multi_label, tags.separator) == (True, ";")


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [("tickets", INT8), ("tuned", INT8), ("words", SAME_WEIGHTS), ("tags", SAME_WEIGHTS)],
)
def test_each_encoder_answers_as_it_did(store, released, name, tolerance):
    shutil.rmtree("tiny-encoder")  # a tuned encoder is whole without it
    assert_encodes(store[name], released[name]["asked"], released[name]["answers"], tolerance)


@pytest.mark.parametrize(
    ("name", "methods", "tolerance"),
    [
        ("words", "majority logistic tfidf hybrid logistic-axes mlp shallow-axes", SAME_WEIGHTS),
        ("tags", "logistic shallow", SAME_WEIGHTS),
        ("tuned", "shallow", INT8),
    ],
)
def test_saved_models_answer_as_they_did(store, released, name, methods, tolerance):
    asked, answers = released[name]["asked"], released[name]["answers"]
    for method in methods.split():
        assert_answers(store[name], asked, answers, method, tolerance)


def test_saved_models_that_read_english_answer_as_they_did(store, released, nltk_data):
    asked, answers = released["words"]["asked"], released["words"]["answers"]
    networks = "deep", "deep-adam-placeholders", "lstm", "lstm-adam"
    for method in (*networks, "tree", "tree-ensemble-pruned"):
        assert_answers(store["words"], asked, answers, method, SAME_WEIGHTS)


def test_a_collection_reads_as_it_did_until_it_is_embedded_again(store, released):
    collection = store["words"]
    before = collection.info()
    assert (before.reading.clean, before.max_tokens) == (False, None)
    assert "reembed" in before.reading.explanation
    examples = collection.export()
    collection.reembed()
    assert collection.summary().encoder == "word2vec"
    assert (collection.info().reading.clean, collection.export()) == (True, examples)


def test_undo_goes_back_to_the_build(store, released):
    tickets = store["tickets"]
    assert tickets.undo().added[0].text == "charged twice"
    assert tickets.undo().changed[0][1].labels == ("delivery",)
    assert len(tickets.undo().changed) == 4  # the rename; a later removal was undone already
    assert tickets.undo().removed[0].id == "pw"
    assert tickets.undo().removed[0].id == "9"
    assert sorted(example.id for example in tickets.export()) == list("12345678")
    assert tickets.summary().labels == {"billing": 4, "007": 4}
    tickets.refit()
    assert tickets.info().rejection.texts == 40  # half of the sample has the label 007


def test_a_new_example_takes_no_id_that_was_used(store, released):
    (new,) = store["tickets"].add(["my account is closed"], ["login"]).added
    assert new.id not in {*"123456789", "pw"}


def test_undo_goes_back_to_the_encoder_before_the_tuning(store, released, tmp_path, monkeypatch):
    monkeypatch.setenv("ILK_CACHE", str(tmp_path / "cache"))
    tuned = store["tuned"]
    assert tuned.summary().encoder == "tuned:./tiny-encoder"
    tuned.undo()
    assert Path(tuned.summary().encoder).resolve() == tmp_path / "tiny-encoder"
    assert tuned.info().rejection.threshold == 0.3
    assert_encodes(tuned, released["tuned"]["asked"], released["before_tuning"], INT8)
