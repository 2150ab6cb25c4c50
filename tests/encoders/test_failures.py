"""An encoder that a collection already has: loading it ahead, and who is blamed if that fails."""

import shutil

import numpy as np
import pytest

import ilk
from ilk.blocking import WouldBlock, nonblocking
from ilk.encoders import EncoderSpec, encode, load_encoder, open_fitted, reopen_encoder

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
TEXTS = ["my card is lost", "refund"]


def test_a_warm_encoder_needs_no_file_again(model_folder, own_cache, store):
    teams = [{"team": "a"}, {"team": "a"}]
    store.build("pets", TEXTS, ["card", "refund"], metadata=teams, encoder=str(model_folder))
    encoder = load_encoder(str(model_folder))
    encoder.warm()
    shutil.rmtree(own_cache), shutil.rmtree(model_folder)
    with nonblocking():
        assert reopen_encoder(encoder.spec) is encoder
        assert np.isfinite(encode(encoder, ["the query"])).all()
    pets = ilk.Store(store.path)["pets"]
    pets.add(["the query"], ["query"])
    pets.refit()
    assert pets.classify(["refund"], where={"team": "a"})[0].best == "refund"
    assert not own_cache.exists()


def test_loading_the_model_is_declined_where_nothing_may_block(model_folder):
    encoder = load_encoder(str(model_folder))
    with nonblocking(), pytest.raises(WouldBlock):
        encode(encoder, TEXTS)
    assert encode(encoder, TEXTS).shape == (2, 32)


def test_a_lost_model_is_the_callers_fault_only_when_they_name_it(model_folder, own_cache):
    encoder = load_encoder(str(model_folder))
    shutil.rmtree(own_cache), shutil.rmtree(model_folder)
    for call in (encoder.warm, lambda: encoder.off_topic, lambda: reopen_encoder(encoder.spec)):
        with pytest.raises(ilk.EncoderError):
            call()
    with pytest.raises(ilk.InputError, match="no encoder folder"):
        load_encoder(str(model_folder))


@pytest.mark.parametrize("name", ["word2vec", "tuned:mine"])
def test_an_unreadable_stored_encoder_is_an_encoder_error(name):
    with pytest.raises(ilk.EncoderError, match=name):
        open_fitted(EncoderSpec(name, None, "0"), b"not an archive")
