"""Missing labels, the texts to label next, and drift."""

import csv
import dataclasses
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import ilk
from ilk.classifiers import clustering
from ilk.pipelines.discover.run import sample_of

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

WEATHER = [
    f"{start} the weather forecast {when}"
    for start in ("what is", "tell me", "I need")
    for when in ("today", "for tomorrow", "this weekend")
]
CENTERS = np.random.default_rng(0).normal(size=(8, 32))


def around(labels, seed):
    """Texts named after their labels, and their vectors."""
    noise = np.random.default_rng(seed).normal(size=(len(labels), CENTERS.shape[1]))
    texts = [f"{label} doc {seed}-{row}" for row, label in enumerate(labels)]
    return texts, CENTERS[labels] + 0.5 * noise


@pytest.fixture(scope="module")
def five(tmp_path_factory):
    """It has five of the eight labels."""
    texts, vectors = around(labels := np.arange(1_000) % 5, seed=1)
    return ilk.Store(tmp_path_factory.mktemp("five")).build("five", texts, labels, vectors=vectors)


def discover(collection, labels, **options):
    texts, vectors = around(labels, seed=2)
    return collection.discover(texts, vectors=vectors, **options)


def test_a_missing_topic_is_proposed_and_named(built, sample):
    found = built["support"].discover([*WEATHER, *WEATHER[:2], *sample[0][:40], "", "ᚠᚢᚦ"])
    (cluster,) = found.clusters
    assert (cluster.name, cluster.size) == ("weather_forecast", 11)
    answers = built["support"].classify([*WEATHER, *WEATHER[:2]], fast_lane=False)
    assert cluster.rejected == sum(answer.rejected for answer in answers) == found.rejected - 1
    assert sorted(cluster.texts) == sorted(WEATHER)
    assert "the" not in cluster.keywords
    assert (found.texts, found.drift.drifted) == (52, None)
    assert {each.text for each in found.label_next} == {*WEATHER}
    json.dumps(dataclasses.asdict(found), allow_nan=False)


@pytest.mark.parametrize("most_paired", [clustering.MAX_PAIRED, 60])
def test_each_missing_label_is_a_pure_cluster(five, monkeypatch, most_paired):
    monkeypatch.setattr(clustering, "MAX_PAIRED", most_paired)
    found = discover(five, np.arange(400) % 8, count=3)
    members = [Counter(text[0] for text in cluster.texts) for cluster in found.clusters[:3]]
    assert sorted(map(list, members)) == [["5"], ["6"], ["7"]]
    assert all(counts.total() >= 45 for counts in members)
    assert len({cluster.name for cluster in found.clusters}) == len(found.clusters)
    assert sorted(each.text[0] for each in found.label_next) == ["5", "6", "7"]
    assert found.drift.drifted


@pytest.mark.parametrize(("count", "unknown"), [(30, 0), (300, 0), (6_000, 120)])
def test_like_traffic_is_no_drift_at_any_size(five, count, unknown):
    drift = discover(five, np.r_[np.arange(count) % 5, [7] * unknown].astype(int), count=0).drift
    assert drift.drifted is False
    assert drift.expected == pytest.approx(0.05, abs=0.005)


def test_one_repeated_text_is_no_evidence_of_drift(five):
    texts, vectors = around([*np.arange(100) % 5, 7], seed=2)
    rows = [*range(100), *[100] * 500]
    found = five.discover([texts[row] for row in rows], vectors=vectors[rows])
    assert found.drift.drifted is False
    assert found.clusters[0].size == 500


def test_drift_shows_though_nothing_is_rejected(store):
    texts, vectors = around(labels := np.arange(300) % 5, seed=1)
    found = discover(store.build("all", texts, labels, vectors=vectors, keep=1), np.arange(200) % 8)
    assert (found.rejected, found.drift.drifted) == (0, True)


def test_the_picks_are_those_of_plain_greedy_selection():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(60, 5))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    covered, doubts = np.zeros(60), random.random(60)
    picks = clustering.representatives(vectors, covered, doubts, 10)
    for pick in picks:
        after = np.maximum(vectors @ vectors.T, covered)
        assert (after @ doubts)[pick] == pytest.approx((after @ doubts).max())
        covered = after[pick]
    assert len({*picks}) == 10


def test_a_sample_is_drawn_from_the_whole_stream():
    sample, total = sample_of((str(n) if n % 2 else " " for n in range(20_000)), 500)
    assert (len({*sample}), total) == (500, 10_000)
    assert np.mean(list(map(int, sample))) == pytest.approx(10_000, rel=0.1)


@pytest.mark.parametrize(
    ("labels", "multi_label"),
    [(["a"], False), ([None, None], False), ([["a", "b"], []], True), ([[], []], True)],
)
def test_tiny_collections(store, sample, labels, multi_label):
    tiny = store.build("tiny", sample[0][: len(labels)], labels, multi_label=multi_label)
    found = tiny.discover(WEATHER)
    assert (found.clusters[0].size, found.drift.drifted) == (len(WEATHER), None)
    assert tiny.discover(sample[0][:1]).label_next == []


def test_bad_input_is_refused(five, built):
    with pytest.raises(ilk.InputError, match="pass vectors="):
        five.discover(["new"])
    with pytest.raises(ilk.InputError, match="no texts"):
        built["support"].discover(["", " "])
    with pytest.raises(ilk.InputError, match="count"):
        built["support"].discover(WEATHER, count=10**6)


@pytest.mark.pretrained
def test_the_output_once_labelled_goes_to_add(support, run):
    Path("traffic.txt").write_text("\n".join([*WEATHER, "<i>=1</i> my parcel is late again"]))
    shown = run("discover", "support", "traffic.txt", "-o", "next.csv", "--report", "traffic.html")
    assert "weather_forecast" in shown.out
    assert "&lt;i&gt;" in Path("traffic.html").read_text()
    with Path("next.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    with Path("next.csv").open("w", newline="") as file:
        labelled = ([t, "weather" * (t in WEATHER), *rest] for t, _, *rest in rows)
        csv.writer(file).writerows([header, *labelled])
    assert run("add", "support", "next.csv", "--labelled-only", "--json").json["added"] == 9
    assert support.classify(["is the forecast for rain"])[0].label == "weather"

    sampled = run("discover", "support", "traffic.txt", "--sample", 4, "--json")
    assert (sampled.json["texts"], sampled.json["sampled"]) == (10, 4)
    assert "random 4 of the 10" in sampled.err


@pytest.mark.parametrize("flag", ["--output", "--report"])
def test_the_traffic_is_never_written_over(support, run, flag):
    Path("traffic.csv").write_text(content := "text,user\nwill it rain,7\n")
    assert "erase" in run("discover", "support", "traffic.csv", flag, "./traffic.csv").error
    assert Path("traffic.csv").read_text() == content


@pytest.mark.parametrize("target", ["next.doc", "nowhere/next.csv"])
def test_a_bad_output_is_refused_before_the_work(support, run, encoded, target):
    Path("traffic.txt").write_text("\n".join(WEATHER))
    assert "cannot write" in run("discover", "support", "traffic.txt", "-o", target).error
    assert not encoded


def test_with_no_labels_no_probability_is_shown(store, run):
    store.build("bare", WEATHER[1:])
    Path("traffic.txt").write_text(WEATHER[0])
    shown = run("discover", "bare", "traffic.txt").out
    assert shown.splitlines()[-1].split()[:3] == ["-", "-", "what"]
