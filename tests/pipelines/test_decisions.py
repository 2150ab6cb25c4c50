"""Skewed labels, a precision that holds, examples of "none of these", and modest probabilities."""

import numpy as np
import pytest

import ilk
from ilk.classifiers.decision import lower_bound, precision_cut
from ilk.classifiers.probability import PlattScaler

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

CENTERS = np.eye(4, 16)


def around(labels, seed, noise):
    """Names, their labels, and vectors around each label's center."""
    spread = np.random.default_rng(seed).normal(0, noise, (len(labels), CENTERS.shape[1]))
    names = [f"doc {seed}-{row}" for row in range(len(labels))]
    return names, [f"l{label}" for label in labels], 0.5 + CENTERS[labels] + spread


def build(store, labels, noise):
    *rows, vectors = around(labels, 1, noise)
    return store.build("c", *rows, vectors=vectors)


def ask(collection, labels, noise):
    texts, truth, vectors = around(labels, 2, noise)
    return collection.classify(texts, vectors=vectors), truth


def recall_of(label, answers, truth):
    return np.mean(
        [p.label == label for p, own in zip(answers, truth, strict=True) if own == label]
    )


SKEWED = (np.arange(1600) % 16 == 0).astype(int)


def test_a_rare_label_is_answered_even_where_it_is_not_the_likeliest(store):
    collection = build(store, SKEWED, 0.8)
    answers, truth = ask(collection, SKEWED, 0.8)
    likeliest = np.array([next(iter(p.probabilities)) == "l1" for p in answers])
    assert recall_of("l1", answers, truth) > likeliest[SKEWED == 1].mean() + 0.1
    assert all(p.probability == pytest.approx(p.probabilities[p.best]) for p in answers)
    assert collection.compare(methods=["knn"], folds=2).measure == "macro_f1"


@pytest.mark.parametrize("target", [0.8, 0.97])
def test_a_recall_holds_with_rejection_and_follows_a_rename(store, target):
    collection = build(store, SKEWED, 0.8)
    (cost,) = collection.calibrate(recall={"l1": target}).recalls
    assert cost.recall >= target
    assert 0 < cost.precision < 0.5
    answers, truth = ask(collection, SKEWED, 0.8)
    assert recall_of("l1", answers, truth) == pytest.approx(target, abs=0.1)
    collection.relabel(labels=["l1"], to="rare", refit=False)
    renamed = [p.label and p.label.replace("l1", "rare") for p in answers]
    assert [p.label for p in ask(collection, SKEWED, 0.8)[0]] == renamed
    assert [cost.label for cost in collection.calibrate(keep=0.9).recalls] == ["rare"]
    assert not collection.calibrate(recall={}).recalls


def test_a_precision_is_certified_and_its_table_sweeps_the_probability(store):
    labels = np.arange(1200) % 3
    collection = build(store, labels, 0.55)
    rule = collection.calibrate(precision=0.95)
    assert 0.95 <= rule.certified_precision < rule.accuracy_when_kept
    assert len({point.min_probability for point in rule.trade_off}) == len(rule.trade_off) > 5
    answers, truth = ask(collection, np.arange(3000) % 3, 0.55)
    right = [p.label == own for p, own in zip(answers, truth, strict=True) if p.label]
    assert np.mean(right) >= 0.945
    assert len(right) > 1000
    with pytest.warns(ilk.IlkWarning, match="out of reach"):
        assert collection.calibrate(precision=0.9999).kept > 0.05
    assert collection.calibrate(min_probability=0.8).precision is None
    assert min(p.probability for p in ask(collection, labels, 0.55)[0] if p.label) >= 0.8


def test_wrong_labels_at_the_top_do_not_collapse_the_cut():
    probability, right = np.linspace(1, 0.5, 2000), np.ones(2000)
    right[20:30], right[1000::2] = 0, 0
    least, certified = precision_cut(probability, right, 0.97)
    assert (probability >= least).sum() > 1000
    assert certified >= 0.97


def test_a_lucky_few_at_the_top_certify_nothing():
    probability, right = np.linspace(1, 0.5, 2000), np.ones(2000)
    right[40::8] = 0
    least, certified = precision_cut(probability, right, 0.95)
    assert (probability >= least).sum() >= 100
    assert certified < 0.95


def test_the_bound_is_wilsons():
    from scipy.stats import binomtest

    expected = binomtest(95, 100, alternative="greater").proportion_ci(0.9, "wilson").low
    assert lower_bound(np.array([95.0]), np.array([100])) == pytest.approx(expected, abs=1e-4)


def test_a_tie_is_never_confident():
    probabilities = PlattScaler(6.0, 2.0, 6.0)(np.array([[0.9, 0.9, 0, 0], [0.1] * 4], np.float32))
    assert probabilities.max(axis=1) == pytest.approx([0.5, 0.25], abs=0.01)


def test_one_mistyped_correction_gives_no_certain_label(support):
    support.correct(["my card was billed two times"], ["biling"])
    (answer,) = support.classify(["my card was billed two times!!"])
    assert answer.probabilities["biling"] < 0.7
    assert sum(answer.probabilities.values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("method", ["blend", "fast", "knn"])
def test_none_counts_at_once_is_never_a_label_and_can_be_undone(topics, topical, method):
    text = next(p.text for p in topics.classify(topical[1][0]) if p.label == "music")
    asked, options = [text, text.upper()], {"method": method, "k": 1}
    assert [p.label for p in topics.classify(asked, **options)] == ["music"] * 2
    assert not topics.correct([text], [ilk.NONE]).new_labels
    for answer in topics.classify(asked, **options):
        assert (answer.label, answer.reason) == (None, "out_of_scope")
        assert ilk.NONE not in (answer.best, *answer.probabilities)
    assert topics.classify(asked[:1], reject=False)[0].label in topics.summary().labels
    assert topics.classify(asked[:1], allowed=["music"])[0].rejected
    assert (topics.summary().none_of_these, ilk.NONE in topics.summary().labels) == (1, False)
    topics.undo()
    assert [p.label for p in topics.classify(asked, **options)] == ["music"] * 2


@pytest.mark.pretrained
def test_none_also_counts_for_a_paraphrase(support):
    support.correct(["Do you offer jobs for students?"], [ilk.NONE])
    assert support.classify(["do you have student jobs"])[0].reason == "out_of_scope"
    picks = support.discover(["do you have student jobs", "what is the weather"]).label_next
    assert [each.text for each in picks] == ["what is the weather"]


@pytest.mark.parametrize("source", ["examples", "sample"])
def test_a_topic_taught_as_none_is_rejected(store, source):
    texts, labels, vectors = around(np.arange(300) % 3, 1, 0.25)
    inside = np.array(labels) != "l2"
    if source == "examples":
        collection = store.build("c", texts, labels, vectors=vectors, none_label="l2")
    else:
        rows = (np.array(column)[inside] for column in (texts, labels))
        collection = store.build("c", *rows, vectors=vectors[inside])
        collection.calibrate(
            keep=1, out_of_scope=np.array(texts)[~inside], vectors=vectors[~inside]
        )
        found = collection.search(texts[2:3], 300, vectors=vectors[2:3])[0].neighbors
        assert {each.label for each in found} == {"l0", "l1"}
    *rows, vectors = around(np.arange(150) % 3, 2, 0.25)
    result = collection.evaluate(*rows, vectors=vectors, none_label="l2")
    assert (result.texts, result.out_of_scope_recall > 0.9) == (100, True)
    assert result.accuracy_with_none > 0.9
    assert collection.audit().examples == len(collection)


def test_none_in_a_multi_label_collection(store):
    texts, labels, vectors = around(np.arange(90) % 3, 1, 0.1)
    tags = [{"l0": ["a", "b"], "l1": ["b"], "l2": [ilk.NONE]}[label] for label in labels]
    collection = store.build("c", texts, tags, vectors=vectors)
    answers, _ = ask(collection, np.arange(3), 0.05)
    assert [p.label and sorted(p.label) for p in answers] == [["a", "b"], ["b"], None]
    with pytest.raises(ilk.InputError, match="both"):
        collection.add(["x"], [["a", ilk.NONE]], vectors=vectors[:1])
    with pytest.raises(ilk.InputError, match="both"):
        store.build("d", ["x"], [["a", "other"]], vectors=vectors[:1], none_label="other")


def test_none_leaves_each_of_several_labels_its_own_probability(store):
    texts, labels, vectors = around(np.arange(90) % 2, 1, 0.1)
    tags = [{"l0": ["a", "b", "c"], "l1": ["d"]}[label] for label in labels]
    collection = store.build("c", texts, tags, vectors=vectors)
    collection.correct(["other"], [ilk.NONE], vectors=-CENTERS[:1])
    for _ in range(2):
        (answer,), _ = ask(collection, np.arange(1), 0.05)
        assert sorted(answer.label) == ["a", "b", "c"]
        assert answer.probability > 0.8
        collection.refit()


def test_none_leaves_a_collection_without_labels_its_matches(store, tmp_path):
    texts, _, vectors = around(np.zeros(40, int), 1, 0.1)
    collection = store.build("c", texts, vectors=vectors)
    asked, given = ["near", "other"], 0.5 + CENTERS[:2]
    collection.correct(asked[1:], [ilk.NONE], vectors=given[1:])
    for _ in range(2):
        answers = collection.classify(asked, vectors=given)
        assert [(p.label, p.reason) for p in answers] == [("match", None), (None, "out_of_scope")]
        collection.refit()
    result = collection.evaluate(
        asked[:1], out_of_scope=asked[1:], vectors=given, report=tmp_path / "report.html"
    )
    assert result.accuracy_with_none == 1


def test_a_tenant_with_no_label_but_none_answers_nothing(support):
    rows = [ilk.Example("my parcel is late"), ilk.Example("what is my horoscope", (ilk.NONE,))]
    support.add(rows, metadata=[{"tenant": "new"}] * 2)
    assert support.classify([rows[0].text], where={"tenant": "new"})[0].best is None


def test_an_explanation_under_allowed_shows_none_but_no_out_of_scope_text(store):
    collection = build(store, np.arange(60) % 2, 0.1)
    texts, _, vectors = around(np.full(11, 2), 3, 0.1)
    collection.calibrate(out_of_scope=texts[1:], vectors=vectors[1:])
    collection.correct(texts[:1], [ilk.NONE], vectors=vectors[:1])
    (answer,) = collection.classify(
        ["asked"], vectors=0.5 + CENTERS[2:3], allowed=["l0"], explain=True, k=3
    )
    assert [each.label for each in answer.neighbors] == [ilk.NONE, "l0", "l0"]


def test_the_command_line(support, run, tmp_path):
    assert run("correct", "support", "what is my horoscope", "--none").status == 0
    assert run("classify", "support", "what is my horoscope", "--json").json["label"] is None
    assert "--none" in run("correct", "support", "a text").error
    (tmp_path / "t.csv").write_text("text,label\nwhat is my horoscope,oos\nmy invoice,billing\n")
    result = run("evaluate", "support", "t.csv", "--none-label", "oos", "--json").json
    assert (result["texts"], result["out_of_scope_recall"]) == (1, 1)
    assert run("build", "n", "t.csv", "--none-label", "oos", "--json").json["none_of_these"] == 1
    assert "recall of billing" in run("calibrate", "support", "--recall", "billing=0.9").out
    assert "least probability" in run("calibrate", "support", "--min-probability", "0.7").out
    assert "LABEL=P" in run("calibrate", "support", "--recall", "billing").error
    assert "biling" in run("calibrate", "support", "--recall", "biling=0.9").error
