"""Saved models as formats 2 and 3 hold them, under class and field names, to version 1.

Like every released migration, it is never edited, and depends on none of today's classes.
"""

import io
import json
import zipfile
from typing import Any

import numpy as np

_TYPES = {"Trained": "baseline", "Terms": "tfidf"}  # the others only lose their capital
_KEYS = {
    "Prior": {"shares": "class_prior"},
    "Regression": {"terms": "vectorizers"},
    "Terms": {"kind": "analyzer"},
    "Network": {"terms": "vectorizer"},
    "Tree": {"cut": "threshold", "shares": "probabilities"},
}


def model_to_version_1(content: bytes) -> bytes:
    """A damaged model is returned as it is, and is reported when someone asks for it."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            arrays: dict[str, Any] = dict(stored)
        root = json.loads(arrays.pop("layout").tobytes(), object_hook=_record)
        root["output_code"] = None
        if root.pop("on_axes"):
            root["output_code"] = {"array": "code"}
            code = [[letter in label.upper() for letter in "ESFP"] for label in root["labels"]]
            arrays["code"] = np.array(code)
    except (OSError, EOFError, ValueError, KeyError, RuntimeError, zipfile.BadZipFile):
        return content
    layout = json.dumps({"version": 1, "root": root})
    file = io.BytesIO()
    np.savez(file, layout=np.frombuffer(layout.encode(), np.uint8), **arrays)
    return file.getvalue()


def _record(node: dict[str, Any]) -> dict[str, Any]:
    if "class" not in node:
        return node
    name, keys = node["class"], _KEYS.get(node["class"], {})
    fields = {keys.get(key, key): value for key, value in node["fields"].items()}
    return {"type": _TYPES.get(name, name.lower()), **fields}
