"""Models in the user's own folders: their settings, their changes and their damage."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules as models
from tokenizers import Tokenizer

from ilk.encoders import EncoderChangedError, encode, load_encoder, reopen_encoder
from ilk.errors import IlkError

pytestmark = pytest.mark.usefixtures("own_cache")

TEXTS = ["my card is lost", "refund", "Where is the parcel", "the query is my refund"]
EXACT = 0.99999
PROMPTS = {"prompts": {"document": "card: ", "query": "my query: "}}


@pytest.fixture(autouse=True)
def _few_off_topic_texts(monkeypatch):
    from ilk.data import off_topic_texts

    monkeypatch.setattr("ilk.encoders.preparation.off_topic_texts", lambda: off_topic_texts()[:40])


@pytest.fixture
def _no_int8(monkeypatch):
    monkeypatch.setattr("ilk.encoders.preparation.MIN_MEAN_COSINE", 1.1)


def edit(file, **changes):
    file.write_text(json.dumps({**json.loads(file.read_text()), **changes}))


def change_weights(folder):
    weights = load_file(folder / "model.safetensors")
    weights["embeddings.LayerNorm.bias"] += np.linspace(0, 1, 32, dtype=np.float32)
    save_file(weights, folder / "model.safetensors")


@pytest.mark.usefixtures("_no_int8")
@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize(
    "pooling", ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
)
def test_each_pooling_is_exact_in_the_float_graph(
    pooling, include_prompt, tiny_model, assert_parity
):
    folder = tiny_model(pooling, include_prompt=include_prompt, **PROMPTS)
    encoder = load_encoder(str(folder))
    assert encoder.model_config.backend == "float"
    assert_parity(encoder, folder, TEXTS, "my query: ", EXACT)


def test_older_config_files_give_the_pooling_limit_and_case(model_folder, assert_parity):
    flags = {"pooling_mode_cls_token": True, "pooling_mode_max_tokens": True}
    pooling = {"word_embedding_dimension": 32, "pooling_mode_mean_tokens": False, **flags}
    (model_folder / "1_Pooling/config.json").write_text(json.dumps(pooling))
    limits = {"max_seq_length": 40, "do_lower_case": True}
    (model_folder / "sentence_bert_config.json").write_text(json.dumps(limits))
    encoder = load_encoder(str(model_folder))
    assert (encoder.model_config.backend, encoder.model_config.max_tokens) == ("int8", 40)
    assert_parity(encoder, model_folder, TEXTS)


@pytest.mark.parametrize(
    ("after", "backend"),
    [
        (lambda: [models.Dense(32, 16), models.Normalize()], "int8"),
        (lambda: [models.Dense(32, 8, False, torch.nn.Identity()), models.Dense(8, 4)], "int8"),
        (lambda: [models.Dense(32, 16, activation_function=torch.nn.GELU())], "int8"),
        (lambda: [models.LayerNorm(32), models.Normalize()], "int8"),
    ],
)
def test_modules_after_the_pooling_apply(after, backend, tiny_model, assert_parity):
    torch.manual_seed(0)
    folder = tiny_model(after=after())
    encoder = load_encoder(str(folder))
    assert encoder.model_config.backend == backend
    assert_parity(encoder, folder, TEXTS)


@pytest.mark.usefixtures("_no_int8")
@pytest.mark.parametrize("kind", ["distilbert", "mpnet", "roberta"])
def test_berts_relatives_are_exact_with_no_torch(kind, tiny_model, assert_parity, monkeypatch):
    folder = tiny_model(kind=kind)
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "sentence_transformers", None)
        encoder = load_encoder(str(folder))
    assert_parity(encoder, folder, [*TEXTS, "my card is the query " * 9], least=EXACT)


@pytest.mark.parametrize(("kind", "pooling"), [("electra", "mean"), ("gpt2", "lasttoken")])
def test_other_architectures_are_traced_to_int8(kind, pooling, tiny_model, assert_parity):
    folder = tiny_model(pooling, kind=kind, include_prompt=kind == "gpt2", **PROMPTS)
    encoder = load_encoder(str(folder))
    assert encoder.model_config.backend == "int8"
    assert_parity(encoder, folder, TEXTS, "my query: ")


@pytest.mark.usefixtures("_no_int8")
def test_a_model_whose_graphs_disagree_with_it_runs_in_torch(tiny_model, assert_parity, tmp_path):
    folder = tiny_model(kind="electra", include_prompt=False, **PROMPTS)
    encoder = load_encoder(str(folder))
    assert (encoder.model_config.backend, encoder.model_config.max_tokens) == ("torch", 48)
    original = shutil.copytree(folder, tmp_path / "original")
    expected = SentenceTransformer(str(original), device="cpu").encode(TEXTS, prompt="my query: ")
    change_weights(folder)  # before its first run: an open encoder has its own copy
    np.testing.assert_allclose(encode(encoder, TEXTS), expected, atol=1e-5)
    assert_parity(encoder, original, TEXTS, "my query: ", EXACT)
    first, second, empty = encode(encoder, ["the " * 99 + "card", "the " * 99 + "refund", ""])
    assert not np.allclose(first, second)
    assert np.isfinite(empty).all()


def test_a_static_model_needs_no_special_tokens(model_folder, tmp_path, assert_parity):
    tokenizer = Tokenizer.from_file(str(model_folder / "tokenizer.json"))
    modules = [models.StaticEmbedding(tokenizer, embedding_dim=16), models.Dense(16, 8)]
    SentenceTransformer(modules=modules, device="cpu").save(str(tmp_path / "static"))
    assert_parity(load_encoder(str(tmp_path / "static")), tmp_path / "static", TEXTS, least=EXACT)


def test_a_model2vec_model_needs_no_torch(model_folder, tmp_path, assert_parity, monkeypatch):
    (folder := tmp_path / "potion").mkdir()
    shutil.copy(model_folder / "tokenizer.json", folder)
    random = np.random.default_rng(0)
    weights = {
        "embeddings": random.normal(size=(20, 16)).astype(np.float16),
        "mapping": random.integers(20, size=64),
        "weights": random.random(64, np.float32),
    }
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text('{"model_type": "model2vec", "normalize": true}')
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "sentence_transformers", None)
        unlisted = encode(load_encoder(str(folder)), TEXTS)
        listed = [
            {"name": kind, "path": path, "type": f"sentence_transformers.models.{kind}"}
            for kind, path in (("StaticEmbedding", "."), ("Normalize", "1_Normalize"))
        ]
        (folder / "modules.json").write_text(json.dumps(listed))
        encoder = load_encoder(str(folder))
        np.testing.assert_array_equal(encode(encoder, TEXTS), unlisted)
    assert_parity(encoder, folder, TEXTS, least=EXACT)


@pytest.mark.parametrize("lower", [True, False])
def test_the_tokenizers_config_decides_the_case(lower, model_folder, assert_parity):
    normalizer = json.loads((model_folder / "tokenizer.json").read_text())["normalizer"]
    edit(model_folder / "tokenizer.json", normalizer={**normalizer, "lowercase": not lower})
    edit(model_folder / "tokenizer_config.json", do_lower_case=lower)
    encoder = load_encoder(str(model_folder))
    assert len(set(encoder.tokenize(["Refund", "refund"]).ids)) == 2 - lower
    assert_parity(encoder, model_folder, ["My Card is lost", "my Refund"])


def test_a_bare_transformer_is_mean_pooled(bare_model, assert_parity):
    folder = bare_model()
    assert_parity(load_encoder(str(folder)), folder, TEXTS)


def test_a_graph_that_hides_its_table_gives_token_vectors_of_no_width(model_folder):
    from onnx import TensorProto, helper, save

    nodes = [
        helper.make_node("Cast", ["input_ids"], ["numbers"], to=TensorProto.FLOAT),
        helper.make_node("Constant", [], ["axis"], value_ints=[2]),
        helper.make_node("Unsqueeze", ["numbers", "axis"], ["hidden"]),
    ]
    takes = helper.make_tensor_value_info("input_ids", TensorProto.INT32, [1, "tokens"])
    gives = helper.make_tensor_value_info("hidden", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "ids", [takes], [gives])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    save(model, model_folder / "model.onnx")
    (model_folder / "model.safetensors").unlink()
    encoder = load_encoder(str(model_folder))
    assert (encoder.model_config.backend, encoder.token_embeddings.shape) == ("onnx", (64, 0))


@pytest.mark.parametrize(
    ("settings", "prompt"),
    [
        ({"prompts": {"query": "", "document": "card: "}}, ""),
        ({"prompts": {"query": "query: ", "classification": "the: "}}, "the: "),
        ({"prompts": {"query": "query: ", "x": "my: "}, "default_prompt_name": "x"}, "my: "),
    ],
)
def test_the_default_prompt_comes_before_classification_and_query(settings, prompt, model_folder):
    edit(model_folder / "config_sentence_transformers.json", **settings)
    assert load_encoder(str(model_folder)).model_config.prompt == prompt


@pytest.mark.parametrize(
    ("name", "card", "prompt"),
    [
        ("multilingual-e5-base", "", "query: "),
        ("models--intfloat--e5-small-v2/snapshots/abc", "", "query: "),
        ("mine", "# E5-small-v2\n", "query: "),
        ("mine", "---\nbase_model: intfloat/e5-small-v2\n---\n", "query: "),
        ("e5-small-rivals/phase5-small", "It beats e5-small.", ""),
    ],
)
def test_e5_is_known_by_folder_name_or_model_card(name, card, prompt, model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / name)
    (folder / "README.md").write_text(card)
    encoder, plain = load_encoder(str(folder)), load_encoder(str(model_folder))
    assert encoder.model_config.prompt == prompt
    assert (encoder.spec.fingerprint == plain.spec.fingerprint) == (not prompt)


def test_a_declared_truncation_applies(model_folder, assert_parity):
    edit(model_folder / "config_sentence_transformers.json", truncate_dim=8)
    assert_parity(load_encoder(str(model_folder)), model_folder, TEXTS)


@pytest.mark.parametrize(
    "change",
    [
        change_weights,
        lambda folder: edit(folder / "1_Pooling/config.json", pooling_mode="cls"),
        lambda folder: edit(folder / "tokenizer.json", normalizer=None),
        lambda folder: edit(folder / "tokenizer_config.json", model_max_length=8),
        lambda folder: edit(folder / "config_sentence_transformers.json", **PROMPTS),
    ],
)
def test_changed_files_make_another_encoder(change, model_folder):
    before = load_encoder(str(model_folder))
    change(model_folder)
    with pytest.raises(EncoderChangedError, match="`reembed` with encoder="):
        reopen_encoder(before.spec)
    assert not np.allclose(encode(load_encoder(str(model_folder)), TEXTS), encode(before, TEXTS))


def test_a_cut_off_cache_file_is_prepared_again(model_folder, own_cache):
    encoder = load_encoder(str(model_folder))
    (own_cache / encoder.spec.fingerprint / "model.onnx").write_bytes(b"cut")
    assert encode(reopen_encoder(encoder.spec), TEXTS).shape == (4, 32)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("tokenizer.json", None, "has no tokenizer.json"),
        ("model.safetensors", None, "has no weights"),
        ("1_Pooling/config.json", None, "has no 1_Pooling/config.json"),
        ("config.json", None, "cannot use the encoder"),
        ("config.json", "{", "not valid JSON"),
        ("config.json", "[]", "cannot use the encoder"),
        ("tokenizer.json", "{}", "cannot use the encoder"),
        ("model.safetensors", "cut", "cannot use the encoder"),
        ("sentence_bert_config.json", '{"max_seq_length": 2}', "no room for a text"),
        ("modules.json", '[{"type": "custom.Model", "path": ""}]', "code of its own"),
    ],
)
def test_a_damaged_folder_is_one_line(file, content, message, model_folder, own_cache):
    (model_folder / file).unlink()
    if content:
        (model_folder / file).write_text(content)
    with pytest.raises(IlkError, match=message) as caught:
        load_encoder(str(model_folder))
    assert "\n" not in str(caught.value)
    assert not any(path.is_dir() for path in own_cache.glob("*"))


def test_missing_and_empty_folders_are_named(tmp_path):
    with pytest.raises(IlkError, match="no encoder folder"):
        load_encoder("./no-such-folder")
    with pytest.raises(IlkError, match=r"no tokenizer\.json"):
        load_encoder(str(tmp_path))
    with pytest.raises(IlkError, match="name is empty"):
        load_encoder("")


def test_an_unwritable_cache_names_the_setting(model_folder, own_cache):
    own_cache.write_text("a file where the folder should be")
    with pytest.raises(IlkError, match="ILK_CACHE"):
        load_encoder(str(model_folder))


def test_the_missing_extra_is_named(tiny_model, monkeypatch):
    folder = tiny_model(kind="electra")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(IlkError, match="'sentence-transformers' extra"):
        load_encoder(str(folder))
