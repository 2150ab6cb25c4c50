"""A model's input embeddings as short vectors, one for each token."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ilk.arrays import Floats

MAX_WIDTH = 128  # the token classifier is within 0.2 points of its accuracy with all 384


def token_embeddings(table: Floats | None, vocabulary: int) -> Floats:
    """The table's principal components. They classify as well as encoded tokens do."""
    if table is None or len(table) < vocabulary:
        return np.zeros((vocabulary, 0), np.float32)
    centered = table[:vocabulary] - table[:vocabulary].mean(axis=0)
    _, axes = np.linalg.eigh((centered.T @ centered).astype(np.float64))
    axes = axes[:, ::-1][:, :MAX_WIDTH]
    # An axis has no sign of its own; fixing one makes every machine agree.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    reduced: Floats = centered @ axes.astype(np.float32)
    return reduced


def onnx_table(graph: Any, folder: Path) -> Floats | None:
    """The float matrix in which an exported graph looks up its `input_ids`, if there is one."""
    from onnx import numpy_helper

    tables = {
        node.input[0]
        for node in graph.node
        if node.op_type == "Gather" and node.input[1] == "input_ids"
    }
    for tensor in graph.initializer:
        if tensor.name in tables or tensor.name.endswith("word_embeddings.weight"):
            table = numpy_helper.to_array(tensor, str(folder))
            if table.ndim == 2 and table.dtype.kind == "f":
                return table.astype(np.float32, copy=False)
    return None


def static_table(weights: Mapping[str, Floats]) -> Floats:
    """One row for each token. model2vec may share rows between tokens, and weigh each token."""
    if "embedding.weight" in weights:
        return weights["embedding.weight"]
    table = weights["embeddings"]
    if "mapping" in weights:
        table = table[weights["mapping"].astype(int)]
    return table * weights["weights"][:, None] if "weights" in weights else table
