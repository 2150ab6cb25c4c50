import sqlite3

import numpy as np
import pytest

import ilk
from ilk.arrays import lengths
from ilk.encoders import encode, encoder_for

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def stored_encoders(store):
    with sqlite3.connect(store.path / "ilk.sqlite") as connection:
        return connection.execute("SELECT count(*) FROM encoders").fetchone()[0]


def test_a_vector_is_the_mean_of_the_known_words_whatever_the_order_of_the_rows(sample):
    texts = sample[0][:100]
    encoder = encoder_for("word2vec", texts)
    my, order, both, none = encode(encoder, ["my", "order", "My qzx ORDER!", "qzx vvk"])
    np.testing.assert_allclose(both, (my + order) / 2, atol=1e-6)
    assert (both.shape, none.any()) == ((384,), False)
    assert abs(lengths(both) - 1) > 0.01
    assert encoder_for("word2vec", texts[::-1]).spec == encoder.spec
    assert encoder_for("word2vec", texts[1:]).spec.fingerprint != encoder.spec.fingerprint


def test_a_collection_keeps_its_encoder_in_the_store(store, sample, tmp_path, assert_same):
    words = store.build("words", *sample, encoder="word2vec")
    asked = ["I forgot my password", "qzx vvk"]
    known, unknown = expected = words.classify(asked)
    assert (known.best, unknown.reason) == ("login", "unfamiliar")
    assert words.info().rejection.calibrated
    store.backup(tmp_path / "copy")
    assert_same(ilk.Store(tmp_path / "copy")["words"].classify(asked), expected)
    assert "the encoder of words" in words.remove(["1"], purge=True).still_held_by[0]
    store.drop("words")
    assert stored_encoders(store) == 0


def test_texts_with_no_words_are_refused(store):
    with pytest.raises(ilk.InputError, match="no words"):
        store.build("marks", ["!!", "??"], ["a", "b"], encoder="word2vec")
