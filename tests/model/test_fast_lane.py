import numpy as np
import pytest

from ilk.data import SUPPORT_MESSAGES


@pytest.fixture
def asked(topical):
    return topical[1][0]


def on_lane(collection, texts, **options):
    return np.array([p.on_fast_lane for p in collection.classify(texts, **options)])


def test_the_lane_takes_about_the_expected_share_and_skips_the_encoder(topics, topical, encoded):
    asked, truth = topical[1]
    answers = topics.classify(asked)
    assert [p.best for p in answers] == truth
    slow = [p.text for p in answers if p.familiarity is not None]
    assert sorted(encoded) == sorted(slow)
    assert 1 - len(slow) / len(asked) == pytest.approx(topics.info().fast_lane.share, abs=0.2)


def test_it_is_shut_with_little_evidence(store, sample):
    few = store.build("few", sample[0][::4], sample[1][::4])
    assert "200 examples" in few.info().fast_lane.explanation
    assert not on_lane(few, ["I was charged twice"]).any()


@pytest.mark.pretrained
def test_it_opens_for_a_small_collection_at_little_cost(store, sample):
    (texts, labels), asked = sample, np.arange(len(sample[0])) % 3 == 0
    small = store.build("small", np.array(texts)[~asked], np.array(labels)[~asked])
    questions = np.array(texts)[asked].tolist()
    quick, exact = (small.classify(questions, fast_lane=lane) for lane in (True, False))
    assert np.mean([p.on_fast_lane for p in quick]) > 0.3
    assert sum(one.label != other.label for one, other in zip(quick, exact, strict=True)) <= 2


def test_batch_size_and_explaining_never_change_an_answer(topics, asked, assert_same):
    head_proba = topics.classify(asked[:60])
    assert_same([topics.classify([text])[0] for text in asked[:60]], head_proba)
    explained = topics.classify(asked[:60], explain=True)
    assert_same(explained, head_proba)
    assert all(len(p.neighbors) == 5 for p in explained)


def test_stored_and_unfamiliar_texts_never_take_it(topics, topical, read_csv):
    assert not on_lane(topics, topical[0][0][:100]).any()
    strangers = [*read_csv(SUPPORT_MESSAGES)[0], "😡", "invoice " * 30]
    rejected = [p.text for p in topics.classify(strangers, fast_lane=False) if p.rejected]
    assert len(rejected) > 250
    assert on_lane(topics, rejected).mean() <= 0.01


def test_exact_limits_and_filters_shut_it(topics, asked):
    assert on_lane(topics, asked).any()
    for options in ({"fast_lane": False}, {"threshold": 0.1}, {"allowed": ["music", "login"]}):
        assert not on_lane(topics, asked[:40], **options).any()
    topics.calibrate(threshold=0.5)
    assert not on_lane(topics, asked[:40]).any()
    for aim in ({"precision": 0.99}, {"min_probability": 0.9}):
        topics.calibrate(**aim)
        assert on_lane(topics, asked).mean() > 0.5


def test_a_correction_diverts_the_texts_near_it_and_few_others(topics, asked):
    before = on_lane(topics, asked)
    text = asked[before.argmax()]
    topics.add([text], ["fraud"])
    for method in ("blend", "fast"):
        assert [p.label for p in topics.classify([text, text.upper()], method=method)] == [
            "fraud"
        ] * 2
    assert on_lane(topics, asked).sum() >= 0.85 * before.sum()
    topics.undo()
    assert (on_lane(topics, asked) == before).all()


def test_a_relabelled_example_keeps_its_label_after_a_refit(topics, topical):
    texts = [text for text, label in zip(*topical[0], strict=True) if label == "music"][:3]
    topics.relabel(texts=texts, to="garden")
    topics.refit()
    for method in ("blend", "fast"):
        assert [p.label for p in topics.classify(texts, method=method)] == ["garden"] * 3


@pytest.mark.parametrize("method", ["blend", "fast"])
def test_it_follows_renamed_merged_and_removed_labels(topics, topical, method):
    asked, truth = topical[1]
    before = on_lane(topics, asked)
    topics.relabel(labels=["music"], to="art")
    topics.relabel(labels=["kitchen"], to="garden")
    moved = {"music": "art", "kitchen": "garden"}
    assert [p.best for p in topics.classify(asked, method=method)] == [
        moved.get(t, t) for t in truth
    ]
    assert (on_lane(topics, asked) == before).all()
    topics.remove(labels=["login"], refit=False)
    assert all("login" not in p.probabilities for p in topics.classify(asked, method=method))


@pytest.mark.pretrained
def test_the_method_fast_never_runs_the_encoder(topics, topical, encoded):
    asked, truth = topical[1]
    result = topics.evaluate(
        asked, truth, method="fast", out_of_scope=["the treaty was signed in 1648"]
    )
    assert (result.accuracy, result.out_of_scope_recall, encoded) == (1, 1, [])
    assert result.kept >= 0.9
    shouted = [text.upper() for text in topical[0][0][:5]]
    for method in ("fast", "blend"):
        assert [p.label for p in topics.classify(shouted, method=method)] == topical[0][1][:5]
    assert encoded == []
