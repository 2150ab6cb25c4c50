"""The stored form of a saved model: an .npz file of plain arrays, with a JSON layout.

Stores hold this form for good, so it has names of its own, and no class or field name is stored.
To change it, raise `VERSION` and add a schema migration. Nothing that is read is ever run.
"""

import dataclasses
import io
import json
from typing import Any

import numpy as np

from ilk.classifiers.baselines.fitted import FittedBaseline, Prior
from ilk.classifiers.baselines.linear import Regression
from ilk.classifiers.baselines.networks import History, Layer, Lstm, Network
from ilk.classifiers.baselines.tfidf import Tfidf
from ilk.classifiers.baselines.trees import Forest, Tree
from ilk.classifiers.logistic import Linear

VERSION = 1
# By stored type: its dataclass, and the stored key of each field, in the order of the fields.
RECORDS: dict[str, tuple[type, tuple[str, ...]]] = {
    "baseline": (FittedBaseline, ("labels", "model", "output_code")),
    "prior": (Prior, ("class_prior",)),
    "regression": (Regression, ("reads_vectors", "vectorizers", "linear", "multi_label")),
    "linear": (Linear, ("dense", "sparse", "bias")),
    "tfidf": (Tfidf, ("analyzer", "vocabulary", "idf")),
    "network": (Network, ("vectorizer", "lstm", "layers", "multi_label", "history")),
    "layer": (Layer, ("kernel", "bias", "relu")),
    "lstm": (Lstm, ("embedding", "kernel", "recurrent", "bias", "length")),
    "history": (History, ("training", "validation")),
    "forest": (Forest, ("trees",)),
    "tree": (Tree, ("feature", "threshold", "children", "probabilities")),
}
_STORED_TYPES = {kind: name for name, (kind, _) in RECORDS.items()}


def dump_model(baseline: FittedBaseline) -> bytes:
    arrays: dict[str, Any] = {}

    def as_json(value: Any) -> dict[str, Any]:
        if isinstance(value, np.ndarray):
            name = f"array{len(arrays)}"
            arrays[name] = value
            return {"array": name}
        name = _STORED_TYPES[type(value)]
        values = (getattr(value, field.name) for field in dataclasses.fields(value))
        return {"type": name, **dict(zip(RECORDS[name][1], values, strict=True))}

    layout = json.dumps({"version": VERSION, "root": baseline}, default=as_json)
    file = io.BytesIO()
    np.savez(file, layout=np.frombuffer(layout.encode(), np.uint8), **arrays)
    return file.getvalue()


def load_model(content: bytes) -> FittedBaseline:
    def from_json(node: dict[str, Any]) -> Any:
        if "array" in node:
            return arrays[node["array"]]
        if "type" not in node:
            return node
        kind, keys = RECORDS[node["type"]]
        return kind(*(tuple(node[k]) if isinstance(node[k], list) else node[k] for k in keys))

    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        layout = json.loads(arrays["layout"].tobytes(), object_hook=from_json)
    if layout["version"] != VERSION:
        raise ValueError(f"a saved model of version {layout['version']}")
    baseline: FittedBaseline = layout["root"]
    return baseline
