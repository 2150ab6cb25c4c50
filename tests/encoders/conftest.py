"""Tiny random models, saved by sentence-transformers itself, and checks against it."""

import os
import shutil
import string
import subprocess
import sys

import numpy as np
import pytest

from ilk.arrays import lengths, unit
from ilk.encoders import encode

WIDTH = 32
LIMIT = 48
SPECIALS = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = ["the", "my", "is", "card", "query", "refund"]


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    """An empty cache, so that made-up models stay out of the real one."""
    monkeypatch.setenv("ILK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def bare_model(tmp_path_factory):
    """Makes a transformers folder with a one-layer model of any kind."""
    import torch
    import transformers
    from tokenizers import ByteLevelBPETokenizer

    def make(kind="bert", **settings):
        folder = tmp_path_factory.mktemp(kind)
        if kind == "gpt2":
            tokens = ByteLevelBPETokenizer()
            tokens.train_from_iterator([" ".join(WORDS)] * 3, 300, show_progress=False)
            tokens.add_special_tokens(["<|endoftext|>"])
            tokens.save(str(folder / "tokenizer.json"))
            tokenizer = transformers.GPT2Tokenizer.from_pretrained(
                folder, pad_token="<|endoftext|>"
            )
        else:
            letters = [*string.ascii_lowercase, *(f"##{c}" for c in string.ascii_lowercase), ":"]
            vocabulary = {token: id_ for id_, token in enumerate([*SPECIALS, *WORDS, *letters])}
            tokenizer = transformers.BertTokenizer(vocab=vocabulary)
        config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer))
        config.update({"hidden_size": WIDTH, "num_attention_heads": 2, "num_hidden_layers": 1})
        config.update({"intermediate_size": WIDTH, "hidden_dim": WIDTH, "initializer_range": 0.1})
        config.update({"embedding_size": WIDTH, **settings})
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def tiny_model(bare_model, tmp_path_factory):
    """Makes a sentence-transformers folder from a pooling, later modules and prompts."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules as models

    def make(pooling="mean", after=(), kind="bert", include_prompt=True, **options):
        modules = [
            models.Transformer(str(bare_model(kind)), max_seq_length=LIMIT),
            models.Pooling(WIDTH, pooling_mode=pooling, include_prompt=include_prompt),
            *after,
        ]
        folder = tmp_path_factory.mktemp("tiny")
        model = SentenceTransformer(modules=modules, device="cpu", **options)
        model.save(str(folder), create_model_card=False)
        return folder

    return make


@pytest.fixture(scope="session")
def _plain_model(tiny_model):
    return tiny_model()


@pytest.fixture
def model_folder(_plain_model, tmp_path, own_cache):
    """A tiny mean-pooled BERT that the test may change."""
    return shutil.copytree(_plain_model, tmp_path / "modèle")


@pytest.fixture(scope="session")
def assert_parity():
    """Checks an encoder against sentence-transformers, and returns the mean cosine."""
    from sentence_transformers import SentenceTransformer

    def check(encoder, name, texts, prompt=None, least=0.99):
        expected = SentenceTransformer(str(name), device="cpu").encode(texts, prompt=prompt)
        vectors = encode(encoder, texts)
        assert (vectors.shape, vectors.dtype) == (expected.shape, np.float32)
        cosine = float((unit(vectors) * unit(expected)).sum(axis=1).mean())
        assert cosine >= least
        np.testing.assert_allclose(lengths(vectors), lengths(expected), rtol=0.05, atol=0.01)
        return cosine

    return check


@pytest.fixture(scope="session")
def run_python():
    """Runs a script in a new process, which must succeed."""

    def run(script, **environment):
        done = subprocess.run(
            [sys.executable, "-c", script],
            env={**os.environ, **{name: str(value) for name, value in environment.items()}},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done

    return run
