"""The overlay against a plain recount of the edited examples."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ilk import Example
from ilk.config import CalibrationSample, Settings
from ilk.encoders import PrecomputedEncoder, precomputed_spec
from ilk.model.fit import fit_model
from ilk.model.overlay import Edits, overlay
from ilk.text.keys import text_key
from ilk.validation import as_embeddings

TEXTS = [f"text {number}" for number in range(9)]
FITTED = {text: [label] for text, label in zip(TEXTS[:6], "aabbcc", strict=True)}
ENCODER = PrecomputedEncoder(precomputed_spec(9))
VECTORS = as_embeddings(TEXTS, np.eye(9))


def examples_of(state):
    return [Example(text, (label,)) for text, labels in state.items() for label in labels]


@pytest.fixture(scope="module")
def model():
    return fit_model(examples_of(FITTED), CalibrationSample(), VECTORS, ENCODER, Settings())


def edits_of(model, state):
    texts = {text_key(text): text for text in state}
    return Edits.of(texts, examples_of(state), VECTORS, model, ENCODER)


states = st.dictionaries(
    st.sampled_from(TEXTS[1:]), st.lists(st.sampled_from("abcd"), max_size=2), min_size=1
)


@settings(max_examples=60)
@given(first=states, second=states)
def test_the_points_are_those_of_the_edited_examples(model, first, second):
    edits = edits_of(model, first).then(edits_of(model, second)).differing_from(model)
    points = overlay(model, edits).points
    found = Counter()
    for point, column in zip(*points.counts.nonzero(), strict=True):
        text = TEXTS[points.index.unit_vectors(np.array([point])).argmax()]
        found[text, points.labels[column]] += points.counts[point, column]
    assert found == Counter((e.text, *e.labels) for e in examples_of(FITTED | first | second))


def test_a_rename_maps_a_column_and_adds_no_point(model):
    live = overlay(model, edits_of(model, {TEXTS[0]: ["z"], TEXTS[1]: ["z"]}))
    assert (live.renamed, len(live.points.index), len(live.changed)) == ({"a": "z"}, 6, 0)


def test_a_correction_hides_the_fitted_point_and_adds_another(model):
    live = overlay(model, edits_of(model, {TEXTS[0]: ["b"]}))
    assert (live.renamed, len(live.points.index), live.points.present.sum()) == ({}, 7, 6)


def test_a_removed_label_has_no_successor(model):
    live = overlay(model, edits_of(model, {TEXTS[0]: [], TEXTS[1]: []}))
    assert (live.renamed, live.points.labels) == ({"a": ""}, ("b", "c"))


def test_edits_that_cancel_out_leave_nothing(model):
    edits = edits_of(model, {TEXTS[0]: ["b"], TEXTS[8]: ["d"]})
    assert (
        edits.then(edits_of(model, {TEXTS[0]: ["a"], TEXTS[8]: []})).differing_from(model) is None
    )
