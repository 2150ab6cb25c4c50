"""The prompt that goes before each text. Examples and queries get the same one."""

import re
from urllib.parse import quote, unquote

from ilk.encoders.layout import Layout

PROMPT_MARK = "#prompt="
E5 = r"\be5[-_](small|base|large)(?![-_]instruct)"
NOMIC = r"\b(nomic-embed-text|modernbert-embed)"
# Qwen3's own kind of instruction, for comparing texts of one kind.
SIMILARITY_INSTRUCTION = "Instruct: Retrieve semantically similar text"


def split_prompt(name: str) -> tuple[str, str | None]:
    """The model and the prompt in "MODEL#prompt=TEXT"; None where no prompt is chosen."""
    model, mark, prompt = name.partition(PROMPT_MARK)
    return model, unquote(prompt) if mark else None


def with_prompt(model: str, prompt: str | None) -> str:
    """The reverse. The name stays one word, which is safe to print and to paste into a shell."""
    return model if prompt is None else model + PROMPT_MARK + quote(prompt, safe=":,")


def stated_prompt(layout: Layout) -> str:
    """What the model declares. The e5 models have a prompt that only their cards mention."""
    declared = _declared(layout, "query")
    return declared or ("query: " if _is_of_family(layout, E5) else "")


def default_prompt(layout: Layout) -> str:
    """The stated prompt, unless it is for searching documents: ilk compares like with like."""
    if declared := _declared(layout):
        return declared
    if _is_of_family(layout, NOMIC):
        return "classification: "
    prompt = stated_prompt(layout)
    if prompt.startswith("Instruct:") and "search" in prompt:
        return re.sub(r"^Instruct:.*", SIMILARITY_INSTRUCTION, prompt)
    return prompt


def _declared(layout: Layout, *last_resorts: str) -> str:
    config = layout.source.read("config_sentence_transformers.json")
    prompts = config.get("prompts") or {}
    names = (config.get("default_prompt_name"), "classification", "Classification", *last_resorts)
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
