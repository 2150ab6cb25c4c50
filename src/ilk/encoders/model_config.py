"""A model's pooling, length limit and prompt, read from its files."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import quote, unquote

from ilk.encoders.layout import Layout
from ilk.encoders.onnx.bert_family import SKIPS_TWO_POSITIONS

Backend = Literal["int8", "float", "onnx", "static", "torch"]

# Older files have a flag for each pooling. Several poolings are joined in this order.
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
DEFAULT_MAX_TOKENS = 512  # for a model that states none
NO_LIMIT = 1_000_000  # transformers writes 1e30 for "not stated"
MAX_CHUNK_TOKENS = 1024  # attention's memory grows with its square
GENERIC_TOKENIZERS = ("PreTrainedTokenizerFast", "TokenizersBackend")
PROMPT_MARK = "#prompt="
E5 = r"\be5[-_](small|base|large)(?![-_]instruct)"
NOMIC = r"\b(nomic-embed-text|modernbert-embed)"
# Qwen3's own kind of instruction, for comparing texts of one kind.
SIMILARITY_INSTRUCTION = "Instruct: Retrieve semantically similar text"
# The keys must never change: they are in tuned encoders' archives, and in fingerprints.
FIELD_OF_STORED_KEY = {
    "pooling": "pooling",
    "normalize": "normalize",
    "max_pieces": "max_tokens",
    "prompt": "prompt",
    "lower_case": "lower_case",
    "pool_prompt": "include_prompt",
    "static": "static",
    "activations": "activations",
    "width": "truncate_dim",
    "uncased": "uncased",
    "way": "backend",
}


@dataclass(frozen=True)
class ModelConfig:
    pooling: str
    """Names from `POOLINGS`, joined by "+"."""
    normalize: bool
    max_tokens: int
    prompt: str
    lower_case: bool
    include_prompt: bool = True
    static: bool = False
    """The model is a table of token vectors, and takes no special tokens."""
    activations: str = ""
    """One name for each dense layer, joined by spaces."""
    truncate_dim: int | None = None
    """How many leading dimensions to keep; None for all."""
    uncased: bool | None = None
    """Whether BERT's normalizer lower-cases, where `tokenizer.json` has that wrong."""
    backend: Backend = "int8"
    """How the model runs. `prepare` chooses it."""

    def to_stored(self) -> dict[str, Any]:
        values = {key: getattr(self, field) for key, field in FIELD_OF_STORED_KEY.items()}
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "ModelConfig":
        return cls(**{FIELD_OF_STORED_KEY[key]: value for key, value in stored.items()})


def read_model_config(layout: Layout) -> ModelConfig:
    """The config as the files state it. Stored vectors depend on it, so it must never change."""
    pooling: Any = next(map(layout.config, layout.of_kind("Pooling")), {})
    flagged = [mode for flag, mode in POOLING_FLAGS.items() if pooling.get(flag)]
    modes = pooling.get("pooling_mode") or flagged or _default_pooling(layout)
    static = layout.is_static()
    return ModelConfig(
        pooling=modes if isinstance(modes, str) else "+".join(modes),
        normalize=layout.modules[-1].kind == "Normalize",
        max_tokens=NO_LIMIT if static else _length_limit(layout),
        prompt=_stated_prompt(layout),
        lower_case=bool(layout.transformer_settings().get("do_lower_case")),
        include_prompt=pooling.get("include_prompt", True),
        static=static,
        activations=" ".join(map(layout.activation, layout.of_kind("Dense"))),
        truncate_dim=layout.source.read("config_sentence_transformers.json").get("truncate_dim"),
    )


def adjust_model_config(stated: ModelConfig, layout: Layout) -> ModelConfig:
    """The config for a new collection. Any change from `stated` changes the fingerprint."""
    if stated.static:
        return stated
    return replace(
        stated,
        max_tokens=min(stated.max_tokens, MAX_CHUNK_TOKENS),
        prompt=_default_prompt(layout),
        uncased=_case_override(layout),
    )


def _case_override(layout: Layout) -> bool | None:
    """In the tokenizers of BERT's kind, transformers lets `do_lower_case` overrule the file."""
    normalizer = layout.source.read(layout.tokenizer).get("normalizer") or {}
    if normalizer.get("type") != "BertNormalizer":
        return None
    config = layout.source.read(layout.first.file("tokenizer_config.json"))
    if config.get("tokenizer_class") in GENERIC_TOKENIZERS:
        return None
    wanted: bool | None = config.get("do_lower_case")
    return None if wanted == normalizer["lowercase"] else wanted


def _default_pooling(layout: Layout) -> str:
    """In a bare language model only the last token has seen the whole text."""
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
    return min(limits, default=DEFAULT_MAX_TOKENS)


def split_prompt(name: str) -> tuple[str, str | None]:
    """The model and the prompt in "MODEL#prompt=TEXT"; None where no prompt is chosen."""
    model, mark, prompt = name.partition(PROMPT_MARK)
    return model, unquote(prompt) if mark else None


def with_prompt(model: str, prompt: str | None) -> str:
    """The reverse of `split_prompt`. The name is one word, safe to print or paste in a shell."""
    return model if prompt is None else model + PROMPT_MARK + quote(prompt, safe=":,")


def _stated_prompt(layout: Layout) -> str:
    """What the model declares. The e5 models have a prompt that only their cards mention."""
    declared = _declared(layout, "query")
    return declared or ("query: " if _is_of_family(layout, E5) else "")


def _default_prompt(layout: Layout) -> str:
    """The stated prompt, unless it is for retrieval: examples and queries get the same one."""
    if declared := _declared(layout):
        return declared
    if _is_of_family(layout, NOMIC):
        return "classification: "
    prompt = _stated_prompt(layout)
    if prompt.startswith("Instruct:") and "search" in prompt:
        return re.sub(r"^Instruct:.*", SIMILARITY_INSTRUCTION, prompt)
    return prompt


def _declared(layout: Layout, *fallbacks: str) -> str:
    config = layout.source.read("config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    names = (config.get("default_prompt_name"), "classification", "Classification", *fallbacks)
    return next(filter(None, map(prompts.get, names)), "")


def _is_of_family(layout: Layout, family: str) -> bool:
    """Whether the pattern is in the model's name, its origin or the head of its card."""
    source = layout.source
    name, card = source.name, ""
    if source.revision is None:
        folder = source.folder
        name = folder.parents[1].name if folder.parent.name == "snapshots" else folder.name
        if "README.md" in source.files:
            card = source.path("README.md").read_text(encoding="utf-8", errors="replace")
    origin = layout.config(layout.first).get("_name_or_path", "")
    in_card = rf"^(# |- name: |base_model:\s+(- )?)\S*{family}"
    return bool(
        re.search(family, f"{name} {origin}", re.I) or re.search(in_card, card, re.I | re.M)
    )
