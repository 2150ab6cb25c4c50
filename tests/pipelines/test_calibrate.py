import numpy as np
import pytest
from sklearn import metrics

import ilk
from ilk.data import off_topic_texts

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
OUTSIDE = off_topic_texts()[:80]


@pytest.fixture
def halves(store, sample):
    """A collection of half the sample, and the other half's texts and labels."""
    texts, labels = sample
    return store.build("c", texts[::2], labels[::2]), texts[1::2], labels[1::2]


@pytest.mark.parametrize("method", ["blend", "fast", "knn", "centroid", "threshold"])
def test_a_sample_sets_every_methods_threshold(halves, method):
    collection, texts, labels = halves
    rule = collection.calibrate(keep=0.7, sample=texts)
    assert (rule.source, rule.texts) == ("sample", len(texts))
    assert collection.evaluate(texts, labels, method=method).kept == pytest.approx(0.7, abs=0.015)


@pytest.mark.pretrained
def test_a_precision_rejects_the_uncertain(halves):
    collection, texts, labels = halves
    before = collection.evaluate(texts, labels)
    rule = collection.calibrate(precision=0.98, sample=texts, labels=labels)
    after = collection.evaluate(texts, labels)
    assert before.accuracy_when_kept < 0.98 <= after.accuracy_when_kept
    assert rule.kept == pytest.approx(after.kept, abs=0.01)
    assert "uncertain" in {p.reason for p in collection.classify(texts)}
    with pytest.warns(ilk.IlkWarning, match="out of reach"):
        collection.calibrate(precision=1, sample=texts, labels=labels[::-1])


def test_out_of_scope_texts_move_the_threshold_to_where_it_tells_them_best(halves):
    collection, texts, labels = halves
    strict = collection.calibrate(keep=0.5, sample=texts, out_of_scope=OUTSIDE)
    assert strict.out_of_scope_recall > 0.95
    rule = collection.calibrate(out_of_scope=OUTSIDE)
    result = collection.evaluate(texts, labels, out_of_scope=OUTSIDE)
    assert result.out_of_scope_recall == 1 >= rule.out_of_scope_recall > 0.9  # when held out
    best = max(cost.kept + cost.out_of_scope_recall for cost in rule.trade_off)
    assert rule.kept + rule.out_of_scope_recall >= best


def test_the_choices_and_the_sample_outlive_refits_until_reset(store, halves):
    collection, texts, _ = halves
    collection.calibrate(keep=0.8, sample=texts)
    assert collection.add([f"recipe number {n}" for n in range(60)], ["food"] * 60).refitted
    rule = ilk.Store(store.path)["c"].info().rejection
    assert (rule.keep, rule.source, rule.texts) == (0.8, "sample", len(texts))
    collection.calibrate(threshold=0.123)
    collection.refit()
    assert collection.info().rejection.threshold == 0.123
    rule = collection.calibrate(reset=True)
    assert (rule.keep, rule.source) == (0.95, "folds")


def test_keeping_everything_rejects_nothing(support):
    assert support.calibrate(keep=1).threshold is None
    assert not any(p.rejected for p in support.classify(OUTSIDE))


def test_a_bad_calibration_changes_nothing(full_store, sample, files_of):
    before = files_of(full_store)
    for options, message in (
        ({"sample": ["one", "two"]}, "2 usable texts"),
        ({"sample": sample[0]}, "0 usable texts"),
        ({"keep": 95}, "fraction"),
        ({"keep": 0.9, "precision": 0.9}, "one of them"),
        ({"out_of_scope": []}, "no out-of-scope"),
    ):
        with pytest.raises(ilk.InputError, match=message):
            full_store["support"].calibrate(**options)
    assert files_of(full_store) == before


@pytest.mark.pretrained
def test_groups_are_held_out_whole(store, sample):
    texts = [
        f"{lead} {text}"
        for text in sample[0][:80]
        for lead in ("Good morning team, I need help:", "Urgent problem here!")
    ]
    labels, groups = np.repeat(sample[1][:80], 2), np.arange(160) // 2
    leaky = store.build("leaky", texts, labels).info().rejection
    honest = store.build("honest", texts, labels, groups=groups).info().rejection
    assert honest.accuracy_when_kept < leaky.accuracy_when_kept - 0.1


def test_evaluation_agrees_with_scikit_learn(halves):
    collection, texts, labels = halves
    result = collection.evaluate(texts, labels, out_of_scope=OUTSIDE, fast_lane=False)
    inside, outside = (collection.classify(each, fast_lane=False) for each in (texts, OUTSIDE))
    best = [p.best for p in inside]
    assert result.accuracy == pytest.approx(metrics.accuracy_score(labels, best))
    macro = metrics.precision_recall_fscore_support(labels, best, average="macro")[:3]
    assert (result.macro_precision, result.macro_recall, result.macro_f1) == pytest.approx(macro)
    assert [each.f1 for each in result.labels] == pytest.approx(
        metrics.f1_score(labels, best, average=None)
    )
    truth = [1] * len(inside) + [0] * len(outside)
    assert result.auroc == pytest.approx(
        metrics.roc_auc_score(truth, [p.familiarity for p in inside + outside])
    )
    assert result.kept == pytest.approx(np.mean([not p.rejected for p in inside]))
    assert result.out_of_scope_recall == pytest.approx(np.mean([p.rejected for p in outside]))
    confusion = metrics.confusion_matrix(labels, best)
    assert result.confusions[0].count == (confusion - np.diag(confusion.diagonal())).max()
    assert result.calibration_error < 0.1


def test_evaluation_says_when_test_texts_are_examples(support, sample):
    with pytest.warns(ilk.IlkWarning, match="3 of the 4 test texts are also in the collection"):
        result = support.evaluate([*sample[0][:3], "new text"], sample[1][:4])
    assert result.also_stored == 3


def test_the_sample_follows_renames_and_their_undoing(halves):
    collection, texts, labels = halves
    given = collection.calibrate(sample=texts, labels=labels)
    collection.relabel(labels=["billing"], to="money", refit=False)
    collection.relabel(labels=["money"], to="payments", refit=False)
    renamed = collection.calibrate()  # it also stores the sample under the new name
    collection.undo(refit=False)
    collection.undo(refit=False)
    collection.refit()
    for rule in (renamed, collection.info().rejection):
        assert (rule.texts, rule.accuracy_when_kept) == (given.texts, given.accuracy_when_kept)
    collection.remove(labels=["billing"], refit=False)
    assert collection.calibrate().texts == given.texts - labels.count("billing")
