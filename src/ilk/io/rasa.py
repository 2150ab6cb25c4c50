"""Read the intents of Rasa's NLU training data, in YAML."""

import re
from collections.abc import Iterator
from typing import Any

from ilk.errors import InputError, parameter, quote
from ilk.io.batch import Record, in_batches
from ilk.io.source import Records, mistake

RASA_LABEL = "intent"
RASA_JSON_PREFIX = "rasa_nlu_data.common_examples."

# [text](entity), [text](entity:value), [text]{"entity": ...} or [text][{"entity": ...}, ...]
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^)]+\)|\{[^}]+\}|\[\s*\{.*?\}\s*\])")
_WITHOUT_INTENT = {"synonym", "regex", "lookup"}


def read_rasa(name: str, text: str) -> Records:
    import yaml

    try:
        # Nodes know their lines, and leave an intent such as `yes` or `007` as it was typed.
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        raise mistake(name, mark.line + 1 if mark else 1, f"bad YAML ({cause}); mend it") from error
    if (nlu := _mapping(name, root).get("nlu")) is None or nlu.id != "sequence":
        raise InputError(
            f"{name} is YAML without Rasa's `nlu` list, and ilk reads no other YAML; save it as "
            f"CSV or JSON, or pass {parameter('format', 'lines')} if each line is a text"
        )
    records = [record for item in nlu.value for record in _intent(name, item)]
    return Records(("text", RASA_LABEL), in_batches(records), lambda: 1.0, RASA_LABEL)


def _line(node: Any) -> int:
    return int(node.start_mark.line) + 1


def _mapping(name: str, node: Any) -> dict[str, Any]:
    """Empty for any other kind of node."""
    found = {}
    for key, value in node.value if node and node.id == "mapping" else ():
        if str(key.value) in found:
            raise mistake(
                name, _line(key), f"the key {quote(key.value)} is repeated; merge the two"
            )
        found[str(key.value)] = value
    return found


def _intent(name: str, item: Any) -> Iterator[Record]:
    keys = _mapping(name, item)
    intent = keys.get("intent")
    if intent is None and _WITHOUT_INTENT & keys.keys():
        return
    if intent is None or intent.id != "scalar" or not intent.value or "examples" not in keys:
        raise mistake(name, _line(item), "this item needs an `intent` and its `examples`; add them")
    for line, example in _examples(name, keys["examples"]):
        yield line, {"text": _ENTITY.sub(r"\1", example.strip()), RASA_LABEL: intent.value}


def _examples(name: str, node: Any) -> Iterator[tuple[int, str]]:
    """From a block of lines that start with a dash, or from a list."""
    if node.id == "scalar":
        if node.value.strip() and node.style == ">":  # it would join the lines
            raise mistake(name, _line(node), "the examples follow `>`; write `examples: |`")
        for line, example in enumerate(node.value.split("\n"), _line(node) + (node.style == "|")):
            if (example := example.strip()).startswith("-"):
                yield line, example[1:]
            elif example and not example.startswith("#"):
                raise mistake(name, line, "this example does not start with a dash; add one")
        return
    for item in node.value if node.id == "sequence" else [node]:
        text = _mapping(name, item).get("text", item)
        if text.id != "scalar":
            raise mistake(name, _line(item), "this example has no `text`; add it")
        yield _line(text), text.value
