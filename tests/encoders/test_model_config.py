"""Prompts and chunk sizes, and that changing them never mixes two kinds of vector."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import ilk
from ilk.encoders import encode, load_encoder, reopen_encoder
from ilk.encoders.model_config import ModelConfig

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
TEXTS = ["my card is lost", "refund"]
WEB_SEARCH = "Instruct: Given a web search query, retrieve relevant passages\nQuery:"


def declare_web_search(folder):
    prompts = {"prompts": {"query": WEB_SEARCH, "document": ""}}
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 128}')


def test_a_web_search_instruction_gives_way_to_one_for_similarity(model_folder):
    declare_web_search(model_folder)
    prompt = load_encoder(str(model_folder)).model_config.prompt
    assert prompt == "Instruct: Retrieve semantically similar text\nQuery:"


def test_nomic_gets_its_prompt_for_classification(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "nomic-embed-text-v1.5")
    assert load_encoder(str(folder)).model_config.prompt == "classification: "


def test_a_prompt_in_the_name_stays_with_the_collection(
    model_folder, own_cache, store, assert_parity
):
    store.build("pets", TEXTS, ["card", "refund"], encoder=f"{model_folder}#prompt=my%0Aquery: ")
    name = store["pets"].summary().encoder
    assert name == f"{model_folder}#prompt=my%0Aquery:%20"
    shutil.rmtree(own_cache)
    assert ilk.Store(store.path)["pets"].classify(["my card"])[0].best == "card"
    assert_parity(load_encoder(name), model_folder, TEXTS, "my\nquery: ")
    assert load_encoder(name).spec.fingerprint != load_encoder(str(model_folder)).spec.fingerprint


def test_a_long_context_model_gets_bounded_chunks(bare_model, own_cache):
    encoder = load_encoder(str(bare_model(max_position_embeddings=8192)))
    assert len(encoder.tokenizer.chunks(encoder.tokenize(["card " * 8000]).ids)[0]) <= 1024


def test_a_collection_keeps_the_config_that_made_its_vectors(model_folder, own_cache, monkeypatch):
    declare_web_search(model_folder)
    with monkeypatch.context() as patch:
        patch.setattr(
            "ilk.encoders.loading.adjust_model_config", lambda model_config, layout: model_config
        )
        stored = load_encoder(str(model_folder))
    vectors = encode(stored, TEXTS)
    monkeypatch.setenv("ILK_CACHE", str(own_cache / "elsewhere"))
    np.testing.assert_array_equal(encode(reopen_encoder(stored.spec), TEXTS), vectors)
    assert load_encoder(str(model_folder)).spec.fingerprint != stored.spec.fingerprint


def test_the_stored_keys_never_change_and_cover_every_field():
    stored = {
        "pooling": "cls+max",
        "normalize": True,
        "max_pieces": 48,
        "prompt": "query: ",
        "lower_case": False,
        "pool_prompt": False,
        "static": True,
        "activations": "Tanh",
        "width": 8,
        "uncased": True,
        "way": "float",
    }
    config = ModelConfig.from_stored(stored)
    assert json.dumps(config.to_stored()) == json.dumps(stored)
    assert len(dataclasses.fields(config)) == len(stored)
    assert (config.max_tokens, config.truncate_dim, config.backend) == (48, 8, "float")
