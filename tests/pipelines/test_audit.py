"""What an audit finds in collections with planted faults."""

import dataclasses
import json
import tracemalloc

import numpy as np
import pytest

import ilk
from ilk.pipelines.audit import suspects

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def blobs(count, labels, width=16):
    """Names, labels and vectors, with the labels well apart."""
    random = np.random.default_rng(0)
    truth = np.arange(count) % labels
    vectors = random.normal(size=(labels, width))[truth] + 0.3 * random.normal(size=(count, width))
    return [f"doc {row}" for row in range(count)], truth, vectors


def flip(collection, step):
    """Give every `step`th example the next label. Returns their true labels by id."""
    examples, names = collection.export(), sorted(collection.summary().labels)
    wrong = [
        dataclasses.replace(e, labels=(names[names.index(e.labels[0]) - 1],))
        for e in examples[::step]
    ]
    collection.add(wrong, refit=False)
    return {example.id: example.labels[0] for example in examples[::step]}


def test_labels_flipped_since_the_fit_come_first_with_their_evidence(support):
    truth = flip(support, 25)
    audit = support.audit()
    found = [s for s in audit.suspect_labels[: len(truth)] if s.id in truth]
    assert len(found) >= 0.8 * len(truth)
    assert sum(s.suggested == truth[s.id] for s in found) >= 0.9 * len(found)
    assert 0.8 * len(truth) <= audit.likely_errors <= 1.5 * len(truth)

    assert len(audit.suspect_labels) == len(support) // 10
    scores = [s.score for s in audit.suspect_labels]
    assert scores == sorted(scores, reverse=True)
    assert [s.likely for s in audit.suspect_labels].index(False) == audit.likely_errors
    for suspect in audit.suspect_labels:
        assert suspect.suggested != suspect.label
        assert {n.label for n in suspect.neighbors} == {suspect.suggested}
    first = audit.suspect_labels[0]
    (nearest,) = support.search([first.text], k=21)
    agreeing = [n.id for n in nearest.neighbors if n.label == first.suggested]
    assert [n.id for n in first.neighbors] == agreeing[:3]
    json.dumps(dataclasses.asdict(audit), allow_nan=False)


def test_the_result_depends_on_neither_row_order_nor_the_last_fit(support, full_store):
    flip(support, 25)
    rebuilt = full_store.build("again", support.export()[::-1])
    edited, fresh = support.audit(top=30).suspect_labels, rebuilt.audit(top=30).suspect_labels
    assert [(s.id, s.suggested) for s in edited] == [(s.id, s.suggested) for s in fresh]


def test_a_clean_collection_raises_little_alarm(built):
    audit = built["support"].audit()
    assert audit.likely_errors <= 0.02 * audit.examples
    assert not audit.conflicts
    assert not audit.small_labels


def test_duplicates_outliers_and_small_labels(support, sample):
    (one, other), label = sample[0][:2], sample[1][1]
    stray = "Photosynthesis in basalt lichens peaks during the Icelandic solstice"
    support.add(
        [one, other.upper() + " ", stray, "I will see you in court", "👍", "😡"],
        [label if label != sample[1][0] else sample[1][-1], label, label, "legal", label, label],
    )
    audit = support.audit()
    (conflict,) = audit.conflicts
    assert conflict.exact
    assert [example.text for example in conflict.examples] == [one, one]
    groups = {frozenset(e.text for e in group.examples): group.exact for group in audit.duplicates}
    assert groups[frozenset([other, other.upper() + " "])] is False
    assert not any("👍" in texts for texts in groups)
    assert stray in [outlier.text for outlier in audit.outliers[:3]]
    assert [(small.label, small.texts) for small in audit.small_labels] == [("legal", 1)]
    assert all(each.label != "legal" for each in [*audit.suspect_labels, *audit.outliers])


def test_one_label_under_two_names_is_an_overlap(support):
    label = support.export()[0].labels[0]
    support.relabel([e.id for e in support.export() if label in e.labels][::2], to="twin")
    worst = support.audit().overlaps[0]
    assert {worst.label, worst.other} == {label, "twin"}
    assert worst.share > 0.3


def test_a_wrong_tag_is_found_among_several(store):
    texts, truth, vectors = blobs(400, 4)
    tags = [[f"own{label}", f"pair{label // 2}"] for label in truth]
    tags[0], tags[1] = [*tags[0], "own3"], tags[1][:1]
    built = store.build("tags", texts, tags, vectors=vectors, multi_label=True)
    audit = built.audit()
    assert {s.text: s.suggested for s in audit.suspect_labels if s.likely} == {
        "doc 0": ["own0", "pair0"],
        "doc 1": ["own1", "pair0"],
    }
    assert all(n.label == s.suggested for s in audit.suspect_labels[:2] for n in s.neighbors)


@pytest.mark.parametrize(
    "labels", [["a"], ["a", "b"], ["a", "a", "a"], [None, None], ["a", None, "b", "b"]]
)
def test_tiny_collections_have_no_likely_errors(store, sample, labels):
    audit = store.build("tiny", sample[0][: len(labels)], labels).audit()
    assert (audit.examples, audit.likely_errors) == (len(labels), 0)
    assert {small.label for small in audit.small_labels} == {*labels} - {None}


@pytest.mark.slow
def test_a_large_collection_needs_no_square_matrix(store, monkeypatch):
    monkeypatch.setattr(suspects, "MAX_IN_FIVE_FOLDS", 1_000)
    texts, truth, vectors = blobs(8_000, 5)
    truth[:40] = (truth[:40] + 1) % 5
    built = store.build("large", texts, truth, vectors=vectors)
    tracemalloc.start()
    audit = built.audit(top=40)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert {suspect.text for suspect in audit.suspect_labels} == {*texts[:40]}
    assert peak < len(texts) ** 2


def test_top_is_checked(built):
    with pytest.raises(ilk.InputError, match="top is -1"):
        built["support"].audit(top=-1)
