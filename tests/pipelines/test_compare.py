"""`compare`, the models that it saves, and the reports."""

import base64
import csv
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest

import ilk
from ilk.classifiers.heads import label_phrase
from ilk.pipelines.compare.options import DEFAULT_METHODS
from ilk.pipelines.compare.split_runner import TIMED_TEXTS

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning", "ignore::DeprecationWarning")
QUICK = ["blend", "knn", "centroid-euclidean", "logistic", "hybrid"]


def by_title(result):
    return {method.title: method for method in result.methods}


def write_csv(path, texts, labels):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *zip(texts, labels, strict=True)])
    return path


def test_a_default_run_names_what_it_leaves_out(run, full_store, sample, nltk_data):
    test = write_csv(full_store.path / "test.csv", ["I was billed two times"], ["billing"])
    result = run("compare", "support", "--test", test, "--epochs", 1, "--json").json
    assert set(result["left_out"]) == {"deep", "lstm"}
    assert {method["name"] for method in result["methods"]} == set(DEFAULT_METHODS) - {
        "deep",
        "lstm",
    }
    assert all(method["texts_per_second"] > 0 for method in result["methods"])


@pytest.mark.pretrained
def test_held_out_figures_come_from_the_cache(support, sample, encoded):
    result = support.compare(methods=["knn", "knn-euclidean", "tfidf"], folds=2)
    methods = by_title(result)
    assert result.texts == len(sample[0])
    assert methods["majority"].accuracy == pytest.approx(0.1, abs=0.01)
    assert methods["majority"].significantly_behind
    assert 0.7 < methods["knn"].accuracy == methods["knn-euclidean"].accuracy < 0.99
    assert (result.leader, result.runner_up) == ("knn", "tfidf")
    assert "must agree" in result.notes[0]
    # All but the few that time the encoder, once for each fold.
    assert len(set(encoded) - set(map(label_phrase, sample[1]))) <= 2 * TIMED_TEXTS + 1


@pytest.mark.parametrize("method", ["blend", "knn"])
def test_a_test_file_gives_the_figures_of_evaluate(store, sample, method):
    texts, labels = sample
    collection = store.build("half", texts[::4], labels[::4])
    compared = by_title(collection.compare(texts[1::4], labels[1::4], methods=[method]))[method]
    evaluated = collection.evaluate(texts[1::4], labels[1::4], method=method)
    for figure in ("accuracy", "macro_f1", "macro_precision", "kept", "calibration_error"):
        assert getattr(compared, figure) == pytest.approx(getattr(evaluated, figure), abs=1e-5)


@pytest.mark.slow
def test_word2vec_is_fitted_on_the_training_part_only(store, topical, monkeypatch):
    import ilk.encoders

    texts, labels = (column[:100] for column in topical[0])
    collection, seen = store.build("words", texts, labels, encoder="word2vec"), []
    fit = ilk.encoders.fit_word2vec

    def recording(texts):
        seen.append(set(texts))
        return fit(seen[-1])

    monkeypatch.setattr(ilk.encoders, "fit_word2vec", recording)
    result = collection.compare(methods=["centroid", "knn-euclidean"], folds=2)
    assert (seen[0] | seen[1], seen[0] & seen[1]) == (set(texts), set())
    assert "need not agree" in " ".join(result.notes)


def test_several_labels_a_text(store, topical):
    texts, labels = (column[:120] for column in topical[0])
    tags = [
        [label, "asks"] if "question" in t else [label]
        for t, label in zip(*(texts, labels), strict=True)
    ]
    collection = store.build("tags", texts, tags)
    result = collection.compare(
        methods=["blend", "hybrid", "logistic-balanced"], save=["hybrid"], folds=2
    )
    assert result.measure == "macro_f1"
    assert by_title(result)["hybrid"].macro_f1 > 0.8 > by_title(result)["majority"].macro_f1
    (answer,) = collection.classify(
        ["I have a question about the oven and the pan"], method="hybrid"
    )
    assert sorted(answer.label) == ["asks", "kitchen"]
    with pytest.raises(ilk.InputError, match="one label a text"):
        collection.compare(methods=["tree"])


def test_your_own_vectors(store, tmp_path):
    labels = np.arange(90) % 3
    vectors = np.random.default_rng(0).normal(size=(90, 6)) + 5 * np.eye(6)[labels]
    names = [f"doc {number}" for number in range(90)]
    collection = store.build("own", names[:60], labels[:60], vectors=vectors[:60])
    held_out = collection.compare(methods=["logistic"], save=["logistic"])
    given = collection.compare(names[60:], labels[60:], vectors=vectors[60:], methods=["knn"])
    assert (held_out.texts, given.texts) == (60, 30)
    assert min(held_out.methods[0].accuracy, given.methods[0].accuracy) > 0.9
    assert collection.classify(["new"], vectors=vectors[61:62], method="logistic")[0].best == "1"


@pytest.mark.parametrize("labels", ["ab", "aabbc"])
def test_a_tiny_collection(store, sample, labels, nltk_data):
    collection = store.build("tiny", sample[0][: len(labels)], list(labels))
    result = collection.compare(methods=[*QUICK, "tree-ensemble-pruned", "tree-under75", "deep"])
    assert (result.texts, result.lead_is_significant) == (len(labels), False)
    assert "No training row had the label" in result.notes[0]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--methods", "svm"], "unknown method 'svm'"),
        (["--methods", "knn,"], "is empty"),
        (["--methods", "tfidf-axes"], "labels like INFP"),
        (["--save", "knn"], "needs no saving"),
        (["--folds", "1"], "from 2 to 100"),
        (["--epochs", "0"], "epochs is 0"),
        (["--report", "nowhere/page.html"], "cannot write"),
        (["--test", "absent.csv"], "absent.csv"),
    ],
)
def test_mistakes(run, full_store, arguments, said):
    assert said in run("compare", "support", *arguments).error


def test_one_label_is_nothing_to_compare(store):
    with pytest.raises(ilk.InputError, match="fewer than two labels"):
        store.build("one", ["a cat", "a dog"], ["pet", "pet"]).compare()


def test_missing_nltk_data_is_named_and_not_downloaded(support, monkeypatch):
    import nltk

    from ilk.classifiers.baselines import english

    def absent(*arguments, **options):
        raise LookupError

    english._tag_counts.cache_clear()
    monkeypatch.setattr(nltk, "pos_tag", absent)
    with pytest.raises(ilk.IlkError, match=r"python -m nltk\.downloader"):
        support.compare(methods=["tree"])


@pytest.mark.slow
def test_a_saved_network_answers_without_keras(support, full_store):
    support.compare(["my card was charged"], ["billing"], methods=[], save=["shallow"], epochs=20)
    code = (
        "import sys, ilk\n"
        "texts = ['I was charged twice', 'who painted the Mona Lisa', ' ']\n"
        "answers = ilk.Store(sys.argv[1])['support'].classify(texts, method='shallow')\n"
        "print([a.label or a.reason for a in answers], {'keras', 'sklearn'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, full_store.path], capture_output=True, text=True
    )
    assert done.stdout == "['billing', 'unfamiliar', 'empty'] set()\n", done.stderr


def test_the_network_on_lemmas_learns(store, topical, nltk_data):
    (texts, labels), (new, truth) = ((t[:300], y[:300]) for t, y in topical)
    collection = store.build("topics", texts, labels)
    result = collection.compare(new, truth, methods=["deep-rmsprop-placeholders"], epochs=4)
    assert result.methods[0].accuracy > 0.4 > by_title(result)["majority"].accuracy
    assert result.methods[0].detail.startswith("4 epochs")


def test_a_model_is_not_saved_over_a_purge(support):
    def purge(stage, done, total):
        if (stage, done) == ("Comparing", 0):
            support.remove(["1"], purge=True)

    with pytest.raises(ilk.StoreError, match="purged"):
        support.compare(["a charge"], ["billing"], methods=[], save=["majority"], progress=purge)


@pytest.mark.slow
def test_a_saved_model_through_edits(support, full_store, run, assert_same):
    texts = ["I was charged twice", "the app crashes at start"]
    with pytest.raises(ilk.NotFoundError, match=r"save=\['tfidf'\]"):
        support.classify(texts, method="tfidf")
    support.compare(texts, ["billing", "bug_report"], methods=[], save=["tfidf", "logistic"])
    answers = support.classify(texts, method="tfidf")
    assert [answer.label for answer in answers] == ["billing", "bug_report"]
    assert_same(answers[1:], support.classify(texts[1:], method="tfidf"))
    assert support.classify(texts, method="tfidf", allowed=["bug_report"])[0].best == "bug_report"
    with pytest.raises(ilk.InputError, match="leave out where="):
        support.classify(texts, method="tfidf", where={"label": "billing"})
    assert not run("classify", "support", texts[0], "--method", "tfidf").err

    support.remove(labels=["billing"])
    ran = run("classify", "support", texts[0], "--method", "tfidf", "--json")
    assert "outdated by 1 edit;" in ran.err
    assert "billing" not in ran.json["probabilities"]

    support.reembed("word2vec")
    assert support.classify(texts, method="tfidf")[1].best == "bug_report"
    with pytest.raises(ilk.InputError, match="another encoder"):
        support.classify(texts, method="logistic")
    with closing(sqlite3.connect(full_store.path / "ilk.sqlite")) as connection, connection:
        connection.execute("UPDATE models SET content = substr(content, 1, 999), token = 'cut'")
    with pytest.raises(ilk.StoreError, match="damaged"):
        support.classify(texts, method="tfidf")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["compare", "evaluate"])
def test_a_report_stands_alone_and_labels_stay_text(run, store, topical, tmp_path, command):
    odd = {"billing": "<script>x</script>", "garden": r"$\frac$ \x", "music": "_分類\x07"}
    (texts, labels), (new, truth) = ((t[:60], [odd.get(x, x) for x in y[:60]]) for t, y in topical)
    store.build("odd", texts, labels)
    test = write_csv(tmp_path / "test.csv", new, truth)
    arguments = ["--methods", "centroid", "--test", test] if command == "compare" else [test]
    ran = run(command, "odd", *arguments, "--report", "page.html")
    assert (ran.status, ran.err) == (0, "")
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)', page))
    captions = " ".join(re.findall("<figcaption>(.*?)<", page))
    for chart in ("ROC", "Reliability", "Precision", "Learning", "Confusions", "t-SNE"):
        assert chart in captions
    images = (base64.b64decode(data) for data in re.findall(r'base64,([^"]*)', page))
    drawn = {text for image in images for text in ElementTree.fromstring(image).itertext()}
    assert {"<script>x</script>", r"$\frac$ \x"} <= drawn


def test_a_report_of_an_evaluation_classifies_each_text_once(store, monkeypatch, tmp_path):
    from ilk.runtime.query import Query

    labels = np.arange(12) % 2
    vectors = np.random.default_rng(0).normal(size=(12, 4)) + 5 * np.eye(4)[labels]
    names = [f"doc {number}" for number in range(12)]
    collection = store.build("own", names[:6], labels[:6], vectors=vectors[:6])
    test = {"texts": names[6:10], "labels": labels[6:10], "out_of_scope": names[10:]}
    plain = collection.evaluate(**test, vectors=vectors[6:])
    asked, answers = [], Query.answers

    def recording(query, texts, *rest):
        asked.extend(texts)
        return answers(query, texts, *rest)

    monkeypatch.setattr(Query, "answers", recording)
    assert collection.evaluate(**test, vectors=vectors[6:], report=tmp_path / "page.html") == plain
    assert asked == names[6:]


def test_a_saved_model_is_outdated_only_by_the_edits_that_differ(support, run):
    def warning():
        return run("classify", "support", "I was charged twice", "--method", "tfidf").err

    support.add(["before saving"], ["billing"])
    support.compare(["charged twice"], ["billing"], methods=[], save=["tfidf"])
    support.add(["after saving"], ["billing"])
    support.undo()
    assert warning() == ""
    support.undo()
    assert "outdated by 1 edit;" in warning()
