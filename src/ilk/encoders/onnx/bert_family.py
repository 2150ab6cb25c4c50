"""Reading models that differ from BERT only in their weights' names and their positions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ilk.arrays import Floats, Ints

FAMILY = ("bert", "camembert", "distilbert", "mpnet", "roberta", "xlm-roberta")
SKIPS_TWO_POSITIONS = ("camembert", "mpnet", "roberta", "xlm-roberta")
WORD_EMBEDDINGS = "embeddings.word_embeddings.weight"
MPNET_BUCKETS, MPNET_FARTHEST = 32, 128

_RENAMED = {
    ".gamma": ".weight",
    ".beta": ".bias",
    # MPNet
    "attention.attn.q.": "attention.self.query.",
    "attention.attn.k.": "attention.self.key.",
    "attention.attn.v.": "attention.self.value.",
    "attention.attn.o.": "attention.output.dense.",
    "attention.LayerNorm": "attention.output.LayerNorm",
    # DistilBERT
    "transformer.layer": "encoder.layer",
    "attention.q_lin": "attention.self.query",
    "attention.k_lin": "attention.self.key",
    "attention.v_lin": "attention.self.value",
    "attention.out_lin": "attention.output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    "ffn.lin1": "intermediate.dense",
    "ffn.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
}


def is_bert(config: Mapping[str, Any]) -> bool:
    return (
        config.get("model_type") in FAMILY
        and config.get("hidden_act", config.get("activation", "gelu")) == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


@dataclass(frozen=True)
class Bert:
    weights: Mapping[str, Floats]
    """In float32, under the names that a bare BERT model has today."""
    layers: int
    heads: int
    epsilon: float
    positions: Floats
    """What is added to the vector of the token in each position."""
    attention_bias: Floats | None
    """(heads, 2 * positions - 1): what is added to attention, by the distance between tokens."""

    @classmethod
    def of(cls, config: Mapping[str, Any], saved: Mapping[str, Floats]) -> "Bert":
        weights = {_name(name): values for name, values in saved.items()}
        first = 2 if config["model_type"] in SKIPS_TWO_POSITIONS else 0
        positions = weights["embeddings.position_embeddings.weight"][first:]
        if (token_types := weights.get("embeddings.token_type_embeddings.weight")) is not None:
            positions = positions + token_types[0]
        buckets = weights.get("encoder.relative_attention_bias.weight")
        return cls(
            weights,
            config.get("n_layers") or config["num_hidden_layers"],
            config.get("n_heads") or config["num_attention_heads"],
            float(config.get("layer_norm_eps", 1e-12)),
            positions,
            None if buckets is None else buckets[_bucket(len(positions))].T,
        )


def _name(name: str) -> str:
    for prefix in FAMILY:
        name = name.removeprefix(f"{prefix}.")
    for old, new in _RENAMED.items():
        name = name.replace(old, new)
    return name


def _bucket(positions: int) -> Ints:
    """MPNet's bucket for each distance: near ones have their own, far ones share by logarithm."""
    offsets = np.arange(1 - positions, positions)
    half, exact = MPNET_BUCKETS // 2, MPNET_BUCKETS // 4
    far = np.log(np.maximum(abs(offsets), exact) / exact) / np.log(MPNET_FARTHEST / exact)
    shared = np.minimum(exact + (far * (half - exact) + 1e-9).astype(int), half - 1)
    buckets: Ints = np.where(abs(offsets) < exact, abs(offsets), shared) + half * (offsets > 0)
    return buckets
