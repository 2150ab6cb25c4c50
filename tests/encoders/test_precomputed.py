import math

import pytest

from ilk.encoders import PRECOMPUTED, encode, load_encoder, precomputed_spec, reopen_encoder
from ilk.errors import InputError


@pytest.fixture
def encoder():
    return reopen_encoder(precomputed_spec(7))


def test_two_collections_never_share_a_fingerprint():
    first, second = precomputed_spec(7), precomputed_spec(7)
    assert (first.name, first.revision) == (PRECOMPUTED, "7")
    assert first.fingerprint != second.fingerprint


def test_names_give_no_word_tokens():
    tokens = reopen_encoder(precomputed_spec(3)).tokenize(["doc 17", ""])
    assert (len(tokens), len(tokens.ids), tokens.all_unknown.any()) == (2, 0, False)


def test_the_baseline_works_without_vectors(encoder):
    off_topic = encoder.off_topic
    assert off_topic.vectors.shape == (0, 7)
    assert (off_topic.mean_cosine_distance, off_topic.cosine_floor, off_topic.distance_floor) == (
        1,
        0.5,
        math.inf,
    )


def test_text_alone_asks_for_vectors(encoder):
    with pytest.raises(InputError, match="vectors="):
        encode(encoder, ["hello"])
    with pytest.raises(InputError, match="vectors="):
        load_encoder(PRECOMPUTED)


def test_vectors_need_a_dimension():
    with pytest.raises(InputError, match="0 dimensions"):
        precomputed_spec(0)
