"""What a model does around its transformer, read from its files."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from ilk.encoders.bert_family import SKIPS_TWO_POSITIONS
from ilk.encoders.layout import Layout

Way = Literal["int8", "float", "onnx", "torch"]

# Older files have a flag for each pooling. Several poolings are joined in this order.
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
USUAL_LIMIT = 512  # for a model that states none
NO_LIMIT = 1_000_000  # transformers writes 1e30 for "not stated"
E5 = r"\be5[-_](small|base|large)(?![-_]instruct)"
E5_CARD = rf"^(# |- name: |base_model:\s+(- )?)\S*{E5}"
E5_PROMPT = "query: "


@dataclass(frozen=True)
class Recipe:
    pooling: str
    """Names from `POOLINGS`, joined by "+"."""
    normalize: bool
    max_pieces: int
    prompt: str
    lower_case: bool
    pool_prompt: bool = True
    static: bool = False
    """The model is a table of piece vectors, and takes no special pieces."""
    activations: str = ""
    """One name for each dense layer, joined by spaces."""
    width: int | None = None
    """How many leading dimensions to keep; None for all."""
    way: Way = "int8"
    """How the model runs, which preparation settles."""


def read_recipe(layout: Layout) -> Recipe:
    pooling: Any = next(map(layout.config, layout.of_kind("Pooling")), {})
    flagged = [mode for flag, mode in POOLING_FLAGS.items() if pooling.get(flag)]
    modes = pooling.get("pooling_mode") or flagged or _usual_pooling(layout)
    static = layout.first.kind == "StaticEmbedding"
    return Recipe(
        pooling=modes if isinstance(modes, str) else "+".join(modes),
        normalize=layout.modules[-1].kind == "Normalize",
        max_pieces=NO_LIMIT if static else _length_limit(layout),
        prompt=_declared_prompt(layout) or (E5_PROMPT if _is_e5(layout) else ""),
        lower_case=bool(layout.transformer_settings().get("do_lower_case")),
        pool_prompt=pooling.get("include_prompt", True),
        static=static,
        activations=" ".join(map(layout.activation, layout.of_kind("Dense"))),
        width=layout.source.read("config_sentence_transformers.json").get("truncate_dim"),
    )


def _usual_pooling(layout: Layout) -> str:
    """In a bare language model only the last piece has seen the whole text."""
    kinds = layout.config(layout.first).get("architectures") or [""]
    return "lasttoken" if len(layout.modules) == 1 and kinds[0].endswith("ForCausalLM") else "mean"


def _length_limit(layout: Layout) -> int:
    config = layout.config(layout.first)
    positions = config.get("max_position_embeddings") or config.get("n_positions") or 0
    if config.get("model_type") in SKIPS_TWO_POSITIONS:
        positions -= 2
    stated = layout.transformer_settings().get("max_seq_length") or layout.source.read(
        layout.first.file("tokenizer_config.json")
    ).get("model_max_length")
    limits = [int(limit) for limit in (stated or 0, positions) if 0 < limit < NO_LIMIT]
    return min(limits, default=USUAL_LIMIT)


def _declared_prompt(layout: Layout) -> str:
    config = layout.source.read("config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    names = (config.get("default_prompt_name"), "classification", "Classification", "query")
    return next(filter(None, map(prompts.get, names)), "")


def _is_e5(layout: Layout) -> bool:
    """The e5 models were trained with a prompt that only their model cards mention."""
    source = layout.source
    name, card = source.name, ""
    if source.revision is None:
        folder = source.folder
        name = folder.parents[1].name if folder.parent.name == "snapshots" else folder.name
        if "README.md" in source.files:
            card = source.path("README.md").read_text(encoding="utf-8", errors="replace")
    origin = layout.config(layout.first).get("_name_or_path", "")
    return bool(re.search(E5, f"{name} {origin}", re.I) or re.search(E5_CARD, card, re.I | re.M))
