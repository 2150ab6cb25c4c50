import io
import re
import sqlite3

import numpy as np
import pytest

import ilk
from ilk.arrays import lengths
from ilk.encoders import EncoderSpec, encode, encoder_for, open_fitted

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def stored_encoders(store):
    with sqlite3.connect(store.path / "ilk.sqlite") as connection:
        return connection.execute("SELECT count(*) FROM encoders").fetchone()[0]


@pytest.mark.slow
def test_a_vector_is_the_mean_of_the_known_words_whatever_the_order_of_the_rows(sample):
    texts = sample[0][:100]
    encoder = encoder_for("word2vec", texts)
    my, order, both, none = encode(encoder, ["my", "order", "My qzx ORDER!", "qzx vvk"])
    np.testing.assert_allclose(both, (my + order) / 2, atol=1e-6)
    assert (both.shape, none.any()) == ((384,), False)
    assert abs(lengths(both) - 1) > 0.01
    assert encoder_for("word2vec", texts[::-1]).spec == encoder.spec
    assert encoder_for("word2vec", texts[1:]).spec.fingerprint != encoder.spec.fingerprint


@pytest.mark.slow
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


HINDI = ["मुझे रिफंड चाहिए", "मेरा पार्सल कहाँ है"]


def test_a_word_includes_its_vowel_signs():
    assert np.diff(encoder_for("word2vec", HINDI).tokenize(HINDI).starts).tolist() == [3, 4]


def test_an_encoder_that_was_fitted_on_letters_goes_on_reading_letters():
    letters, file = re.findall(r"\w+", HINDI[0]), io.BytesIO()
    words = np.frombuffer(" ".join(letters).encode(), np.uint8)
    np.savez(file, words=words, table=np.eye(len(letters), dtype=np.float32))
    encoder = open_fitted(EncoderSpec("word2vec", None, "0"), file.getvalue())
    assert encoder.tokenize(HINDI[:1]).ids.tolist() == list(range(len(letters)))
