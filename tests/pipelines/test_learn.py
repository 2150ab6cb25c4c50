"""Learning from unlabelled traffic."""

import random

import numpy as np
import pytest
from conftest import TOPICS

import ilk
from ilk.data import off_topic_texts
from ilk.pipelines import learn
from ilk.pipelines.learn import sample_traffic

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

SECRET = "my invoice number is zebra quokka"
CENTERS = np.random.default_rng(0).normal(size=(6, 32))


@pytest.fixture
def traffic(topical):
    return topical[0][0][300:]


@pytest.fixture
def few(store, topical):
    return store.build("few", topical[0][0][:30], topical[0][1][:30])


def around(labels, seed, noise=1.6):
    """Names, and vectors around each label's center."""
    spread = np.random.default_rng(seed).normal(size=(len(labels), CENTERS.shape[1]))
    return [f"doc {seed}-{row}" for row in range(len(labels))], CENTERS[labels] + noise * spread


def test_it_gains_accuracy_and_changes_no_rejection(store):
    (texts, vectors), (asked, own) = around(np.arange(12) % 4, 1), around(np.arange(300) % 6, 2)
    collection = store.build("c", texts, np.arange(12) % 4, vectors=vectors)
    before = collection.classify(asked, vectors=own)
    texts, vectors = around(np.arange(600) % 5, 3)
    assert collection.learn(texts, vectors=vectors).traffic.guessed > 200
    after = collection.classify(asked, vectors=own)
    right = [sum(p.best == str(row % 6) for row, p in enumerate(each)) for each in (before, after)]
    assert right[1] >= right[0] + 5
    assert [p.rejected for p in after] == [p.rejected for p in before]


@pytest.mark.pretrained
def test_label_names_and_traffic_make_a_classifier_with_a_lane(store, topical, traffic):
    names = store.build("names", descriptions=list(TOPICS))
    learned = store.build("learned", descriptions=list(TOPICS), traffic=iter(traffic))
    before, after = (each.evaluate(*topical[1]) for each in (names, learned))
    assert after.accuracy >= max(before.accuracy, 0.95)
    assert learned.info().traffic.texts == len(traffic)


def test_traffic_opens_the_lane_and_is_never_shown(few, topical, traffic):
    result = few.learn(traffic)
    assert (result.fast_lane_before, result.read) == (0, len(traffic))
    quick, exact = (few.classify(topical[1][0], fast_lane=lane) for lane in (True, False))
    assert np.mean([p.on_fast_lane for p in quick]) > 0.3
    assert sum(one.label != other.label for one, other in zip(quick, exact, strict=True)) <= 2
    shown = {e.text for e in few.export()} | {n.text for n in few.search(traffic[:1])[0].neighbors}
    assert shown.isdisjoint(traffic)


def test_a_correction_outranks_the_guesses_also_after_a_refit(few, traffic):
    few.learn(traffic)
    text = next(p.text for p in few.classify(traffic) if p.label == "music")
    few.correct([text], ["garden"])
    for _ in range(2):
        assert few.classify([text])[0].label == "garden"
        few.refit()
    assert few.info().traffic.guessed


def test_a_lost_fit_is_made_again_with_the_traffic(few, store, topical, traffic, assert_same):
    few.learn(traffic[:400])
    for file in store.path.rglob(f"*{few._handle.snapshot().entry.fit}*"):
        file.unlink()
    assert_same(ilk.Store(store.path)["few"].classify(topical[1][0]), few.classify(topical[1][0]))


def test_off_topic_traffic_teaches_nothing(few, topical, assert_same):
    before = few.classify(topical[1][0], fast_lane=False)
    report = few.learn(off_topic_texts()).traffic
    assert (report.guessed, report.unused_because) == (0, "most of it is off topic")
    assert_same(few.classify(topical[1][0], fast_lane=False), before)


def test_guesses_that_cost_accuracy_are_not_kept(store, monkeypatch):
    from ilk.model import traffic

    def wrong(graph, targets, probabilities):
        return np.arange(len(probabilities)), np.eye(4)[(probabilities.argmax(axis=1) + 1) % 4]

    monkeypatch.setattr(traffic, "guess_labels", wrong)
    texts, vectors = around(np.arange(60) % 4, 1)
    collection = store.build("c", texts, np.arange(60) % 4, vectors=vectors)
    texts, vectors = around(np.arange(1500) % 4, 2)
    report = collection.learn(texts, vectors=vectors).traffic
    assert report.accuracy_after < report.accuracy_before
    assert (report.guessed, report.unused_because) == (0, "held-out examples showed a loss")


def test_a_multi_label_collection_learns_and_has_a_lane(store, topical, traffic):
    def tags(text, label):
        return [label, "help"] if text.startswith("please") else [label]

    texts, labels = (column[:120] for column in topical[0])
    collection = store.build("c", texts, list(map(tags, texts, labels)), traffic=traffic)
    quick, exact = (collection.classify(topical[1][0], fast_lane=lane) for lane in (True, False))
    assert collection.info().traffic.guessed
    assert np.mean([p.on_fast_lane for p in quick]) > 0.2
    same = [{*(a.label or ())} == {*(b.label or ())} for a, b in zip(quick, exact, strict=True)]
    assert np.mean(same) >= 0.98


def test_undo_goes_back_one_sample_at_a_time(few, topical, traffic, assert_same):
    answers = [few.classify(topical[1][0])]
    for part in (traffic[:100], traffic[100:200]):
        few.learn(part)
        answers.append(few.classify(topical[1][0]))
    assert few.info().traffic.texts == 200
    for expected in answers[1::-1]:
        few.undo()
        assert_same(few.classify(topical[1][0]), expected)
    assert few.info().traffic is None


@pytest.mark.parametrize("way", ["forget", "purge", "purge a part", "drop", "replace and forget"])
def test_it_is_erased_with_its_vectors(few, store, traffic, files_of, way):
    def stored():
        with store._storage.reading() as transaction:
            return transaction.connection.execute("SELECT count(*) FROM vectors").fetchone()[0]

    few.learn([SECRET])
    few.learn(traffic[:9])
    assert stored() == 40
    if way == "drop":
        store.drop("few")
    elif way == "purge":
        assert not few.remove(texts=[SECRET.upper()], purge=True).still_held_by
    elif way == "purge a part":
        few.remove([few.add(["zebra quokka"], ["billing"]).added[0].id], purge=True)
    else:
        few = store.build("few", few.export(), replace=True) if "replace" in way else few
        few.forget()
    assert stored() == {"drop": 0, "purge": 39, "purge a part": 39}.get(way, 30)
    store.close()
    assert not any(b"quokka" in content for content in files_of(store).values())


def test_undo_passes_over_forgotten_traffic(few, traffic):
    few.add(["a new text"], ["billing"])
    few.learn(traffic[:5])
    few.forget()
    assert [example.text for example in few.undo().removed] == ["a new text"]


def test_the_sample_is_bounded_whatever_the_order_and_new_texts_get_half(few, monkeypatch):
    draw = random.Random(0)
    texts = ["".join(draw.choices("abcdefgh ", k=20)) for _ in range(500)]
    noisy = [*texts, *(f"{text} {number}!" for number, text in enumerate(texts)), " ", "x" * 30_000]
    sample, count = sample_traffic(noisy, 40)
    assert (len(sample), count) == (40, 1001)
    assert sample_traffic(reversed(noisy), 40)[0] == sample
    monkeypatch.setattr(learn, "MAX_TEXTS", 40)
    few.learn(texts[:400])
    few.learn(texts[400:])
    with few._handle.reading() as (_, table):
        assert [len({*table.traffic()} & {*part}) for part in (texts[:400], texts[400:])] == [
            20,
            20,
        ]


def test_mistakes_are_refused(few, store):
    with pytest.raises(ilk.InputError, match="no texts"):
        few.learn(["", " "])
    with pytest.raises(ilk.InputError, match="no labels"):
        store.build("unlabelled", ["a text"]).learn(["another"])
    assert few.revision == 1


def test_the_command_line(few, traffic, topical, run, tmp_path):
    (tmp_path / "traffic.txt").write_text("\n".join(traffic * 2))
    hint = run("classify", "few", "--input", "traffic.txt", "--output", "out.csv").err
    assert hint.count("ilk learn") == 1
    shown = run("learn", "few", "traffic.txt").out
    assert "guessed labels teach" in shown
    assert "fast lane" in shown
    assert "ilk learn" not in run("classify", "few", "--input", "traffic.txt", "--json").err
    assert run("learn", "few", "--forget", "--json").json["traffic"] is None
    assert "--forget" in run("learn", "few").error
    info = run("build", "n", "--describe", "music", "--traffic", "traffic.txt", "--json").json
    assert info["traffic"]["texts"] == len(traffic)
