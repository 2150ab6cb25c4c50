"""A real one-layer BERT, made in an instant without torch or a download.

Its weights are random, except that words which occur in the same document get similar embeddings.
"""

import json
import re
import string

import numpy as np
from safetensors.numpy import save_file
from tokenizers import BertWordPieceTokenizer

WIDTH, INNER_WIDTH, POSITIONS = 128, 16, 256
SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def save(folder, documents):
    """Write a sentence-transformers folder. Each word of `documents` gets a token of its own."""
    (folder / "1_Pooling").mkdir(parents=True)
    tokenizer = _tokenizer(documents)
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file(_weights(tokenizer, documents), folder / "model.safetensors")
    modules = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    settings = {
        "config.json": {
            "model_type": "bert",
            "num_hidden_layers": 1,
            "num_attention_heads": 2,
            "max_position_embeddings": POSITIONS,
        },
        "modules.json": [
            {"type": f"sentence_transformers.models.{kind}", "path": path}
            for kind, path in modules.items()
        ],
        "1_Pooling/config.json": {"pooling_mode": "mean"},
        "config_sentence_transformers.json": {},
        "sentence_bert_config.json": {},
        "tokenizer_config.json": {},
    }
    for file, content in settings.items():
        (folder / file).write_text(json.dumps(content))


def _tokenizer(documents):
    characters = string.ascii_lowercase + string.digits
    words = set(re.findall("[a-z]+", " ".join(documents).lower()))
    plain = {*words, *characters, *string.punctuation, *(f"##{each}" for each in characters)}
    vocabulary = {token: id_ for id_, token in enumerate([*SPECIAL_TOKENS, *sorted(plain)])}
    return BertWordPieceTokenizer(vocabulary)


def _word_embeddings(tokenizer, documents, random):
    counts = np.zeros((tokenizer.get_vocab_size(), len(documents)))
    for column, document in enumerate(documents):
        np.add.at(counts[:, column], tokenizer.encode(document, add_special_tokens=False).ids, 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    embeddings = shares @ random.normal(size=(len(documents), WIDTH))
    embeddings += random.normal(0, 0.4, embeddings.shape)
    # Layer normalization gives all tokens one norm. Those that occur everywhere or nowhere spend
    # most of theirs on two dimensions that the last layer drops, so they count for little.
    embeddings[:, :2] = np.outer(1 - shares.max(axis=1), [20, -20])
    return embeddings


def _weights(tokenizer, documents):
    random = np.random.default_rng(0)
    weights = {
        "embeddings.word_embeddings.weight": _word_embeddings(tokenizer, documents, random),
        "embeddings.position_embeddings.weight": random.normal(0, 0.05, (POSITIONS, WIDTH)),
    }
    shapes = {
        "attention.self.query": (WIDTH, WIDTH),
        "attention.self.key": (WIDTH, WIDTH),
        "attention.self.value": (WIDTH, WIDTH),
        "attention.output.dense": (WIDTH, WIDTH),
        "intermediate.dense": (INNER_WIDTH, WIDTH),
        "output.dense": (WIDTH, INNER_WIDTH),
    }
    for name, shape in shapes.items():
        weights[f"encoder.layer.0.{name}.weight"] = random.normal(0, 0.01, shape)
        weights[f"encoder.layer.0.{name}.bias"] = np.zeros(shape[0])
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        weights[f"{name}.LayerNorm.weight"] = np.ones(WIDTH)
        weights[f"{name}.LayerNorm.bias"] = np.zeros(WIDTH)
    weights["encoder.layer.0.output.LayerNorm.weight"][:2] = 0
    return {name: values.astype(np.float32) for name, values in weights.items()}
