import itertools

import numpy as np
import pandas as pd
import pytest

import ilk
from ilk.classifiers.blend import Mix
from ilk.classifiers.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

QUERIES = {
    "I was charged twice this month": "billing",
    "my parcel still hasn't shown up": "delivery",
    "I forgot my password and can't log in": "login",
    "the vase arrived in pieces": "damaged_item",
}
FAR_OFF = ["qzx vvk", "The mitochondria is the powerhouse of the cell", "Who won the World Cup?"]
EVERY_METHOD = pytest.mark.parametrize("method", METHODS)


@EVERY_METHOD
@pytest.mark.pretrained
def test_new_texts_get_their_label_and_far_off_ones_none(support, method):
    answers = support.classify([*list(QUERIES)[:3], *FAR_OFF[:2]], method=method)
    assert [p.label for p in answers] == [*list(QUERIES.values())[:3], None, None]
    assert [p.reason for p in answers[3:]] == ["unfamiliar"] * 2
    for answer in answers:
        probabilities = answer.probabilities
        assert sum(probabilities.values()) == pytest.approx(1, abs=1e-4)
        assert min(probabilities.values()) >= 0
        assert (answer.best, answer.probability) == next(iter(probabilities.items()))


@EVERY_METHOD
def test_about_the_promised_share_of_unseen_texts_is_kept(store, sample, method):
    texts, labels = map(np.array, sample)
    unseen = np.arange(len(texts)) % 3 == 0
    collection = store.build("c", texts[~unseen], labels[~unseen], keep=0.8)
    assert 0.68 <= collection.evaluate(texts[unseen], labels[unseen], method=method).kept <= 0.93


@pytest.mark.pretrained
def test_rejection_holds_for_an_encoder_whose_cosines_are_all_high(store, sample):
    texts, labels = map(np.array, sample)
    unseen = np.arange(len(texts)) % 3 == 0
    collection = store.build("c", texts[~unseen], labels[~unseen], encoder="intfloat/e5-small-v2")
    assert collection.search(FAR_OFF[1:2])[0].neighbors[0].similarity > 0.7
    result = collection.evaluate(texts[unseen], labels[unseen], out_of_scope=FAR_OFF[1:])
    assert result.kept >= 0.9
    assert result.accuracy >= 0.75
    assert result.out_of_scope_recall == 1


@pytest.mark.pretrained
@pytest.mark.parametrize("sizes", [(2, 2), (1, 1, 1), (5, 5, 1), (6,), (1,)])
def test_tiny_collections_answer_and_say_that_they_are_not_calibrated(store, sample, sizes):
    rows = [
        row
        for label, size in zip(("billing", "login", "delivery"), sizes, strict=False)
        for row in itertools.islice((r for r in zip(*sample, strict=True) if r[1] == label), size)
    ]
    with pytest.warns(ilk.IlkWarning, match="too few examples to calibrate on"):
        collection = store.build("c", *zip(*rows, strict=True))
    rule = collection.info().rejection
    assert (rule.calibrated, rule.source, rule.threshold) == (False, "encoder", 0.35)
    for method in METHODS:
        near, far = collection.classify([f"hello, {rows[0][0]}", FAR_OFF[1]], method=method, k=1)
        assert (near.label, far.label) == ("billing", None)


@pytest.mark.parametrize("alike", [False, True])
def test_one_example_holds_its_own_against_fifty(store, sample, alike):
    money = [t for t, label in zip(*sample, strict=True) if label in ("billing", "refund")][:50]
    if alike:
        money = [f"I was charged {n} dollars too much on my invoice" for n in range(50)]
    legal = "I will have my lawyer sue you for breach of contract"
    collection = store.build("c", [*money, legal], ["billing"] * 50 + ["legal"])
    asked = [
        legal,
        "My attorney is going to take you to court",
        "my bill is wrong, you overcharged me",
    ]
    assert [p.label for p in collection.classify(asked)] == ["legal", "legal", "billing"]


@EVERY_METHOD
def test_row_order_reopening_and_batch_mates_change_nothing(store, sample, assert_same, method):
    texts = [*sample[0], *["is this a mistake"] * 60]
    labels = [*sample[1], *["billing", "refund"] * 30]
    asked = [*QUERIES, *FAR_OFF, "is this a mistake", "is that a mistake", "word " * 400]
    expected = store.build("a", texts, labels).classify(asked, method=method)
    assert_same(
        store.build("b", texts[::-1], labels[::-1]).classify(asked, method=method), expected
    )
    reopened = ilk.Store(store.path)["a"]
    assert_same([reopened.classify([text], method=method)[0] for text in asked], expected)


def test_labels_come_back_as_typed(store):
    labels = ["007", "7", "NA", "None", "null", "zebra", "apple"]
    texts = ["spy film", "lucky number", "not applicable", "nothing", "null", "stripes", "fruit"]
    collection = store.build("c", pd.Series(texts), np.array(labels))
    answers = collection.classify(texts)
    assert [p.label for p in answers] == labels
    assert all(set(p.probabilities) == set(labels) for p in answers)


@EVERY_METHOD
def test_empty_texts_keep_their_place(support, method):
    answers = support.classify(["", "   ", "my parcel\nis\r\nlate"], method=method, explain=True)
    assert [(p.label, p.best, p.reason) for p in answers[:2]] == [(None, None, "empty")] * 2
    assert answers[2].label == "delivery"
    assert [len(p.neighbors) for p in answers] == [0, 0, 5]
    assert support.classify([], method=method) == []


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["refund", float("nan")], r"texts\[1\] is nan"),
        (["a", "b", "\ud800"], r"texts\[2\] holds the lone surrogate"),
        (["x" * 1_000_001], "limit is 1,000,000"),
        ("refund", "one string"),
        (pd.DataFrame({"body": ["a"], "n": [1]}), "one column|no column 'text'"),
    ],
)
def test_a_bad_text_is_named_and_nothing_is_written(full_store, files_of, texts, message):
    before, collection = files_of(full_store), full_store["support"]
    for call in (
        collection.classify,
        collection.search,
        collection.add,
        lambda t: full_store.build("n", t),
    ):
        with pytest.raises(ilk.InputError, match=message):
            call(texts)
    assert files_of(full_store) == before


@pytest.mark.parametrize(
    "options",
    [{"method": "svm"}, {"k": 0}, {"k": 1001}, {"metric": "euclidean"}, {"threshold": np.nan}],
)
def test_bad_options_are_refused(support, options):
    with pytest.raises(ilk.InputError):
        support.classify(["refund"], **options)


@EVERY_METHOD
def test_unknown_tokens_match_only_themselves(support, method):
    support.add(["ᚠ", "ᚠ!!"], ["praise", "praise"])
    same, other, shouted = support.classify(["ᚠ", "ᚦ", "ᚦ!!"], method=method, k=1)
    assert (same.label, other.reason, shouted.reason) == ("praise", "unfamiliar", "unfamiliar")
    assert support.search(["ᚦ"])[0].neighbors[0].similarity < 0.3


@pytest.mark.pretrained
def test_asking_for_more_neighbors_than_there_are(store):
    collection = store.build("c", ["cat", "dog", "bus"], ["pet", "pet", "car"])
    assert [n.text for n in collection.search(["kitten"], k=10)[0].neighbors] == [
        "cat",
        "dog",
        "bus",
    ]
    assert collection.classify(["kitten"], method="knn", k=10)[0].label == "pet"


def test_conflicting_copies_are_both_kept_and_reported(store):
    with pytest.warns(ilk.IlkWarning, match="conflicting labels on 1 text.*relabel"):
        collection = store.build("c", ["close it", "close it", "hello"], ["a", "b", "c"])
    assert [n.label for n in collection.search(["close it"], k=2)[0].neighbors] == ["a", "b"]
    assert collection.classify(["close it"])[0].probability < 0.6


def test_a_collection_without_labels_tells_familiar_from_not(store, sample):
    collection = store.build("c", sample[0])
    for method in ("threshold", "blend"):
        answers = collection.classify(["where is my parcel", FAR_OFF[1]], method=method)
        assert [p.label for p in answers] == ["match", None]


def test_rejected_texts_are_explained_and_rejection_can_be_overruled(support):
    (explained,) = support.classify(FAR_OFF[1:2], explain=True, k=3)
    assert (explained.rejected, len(explained.neighbors)) == (True, 3)
    assert support.classify(FAR_OFF[1:2], reject=False)[0].label == explained.best
    assert not support.classify(FAR_OFF[1:2], threshold=explained.familiarity - 0.01)[0].rejected
    assert support.classify(list(QUERIES), threshold=1.5)[0].rejected


def test_noisy_labels_are_doubted_but_a_correction_is_not(store, topical):
    (texts, labels), (asked, truth) = topical
    random = np.random.default_rng(0)
    noisy = np.where(random.random(600) < 0.4, random.choice(labels, 600), labels[:600])
    collection = store.build("c", texts[:600], noisy)
    assert collection._handle.snapshot().model.mix.ridge > Mix().ridge
    assert collection.evaluate(asked, truth).accuracy >= 0.88
    collection.add(["my invoice shows a guitar"], ["garden"])
    assert collection.classify(["My invoice shows a guitar"])[0].best == "garden"


@pytest.mark.pretrained
def test_a_stream_is_lazy_and_computes_a_repeated_text_once(support, encoded):
    endless = itertools.cycle(QUERIES)
    answers = list(itertools.islice(support.stream(endless, fast_lane=False), 10_000))
    assert [p.label for p in answers[-4:]] == list(QUERIES.values())
    assert sorted(encoded) == sorted(QUERIES)
