"""Running an ONNX transformer, one text at a time on each core."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ilk.arrays import Floats, Ints
from ilk.encoders.pooling import Head
from ilk.parallel import map_threads

# What exported graphs ask for, given one unpadded text's ids of shape (1, pieces).
FEEDS: dict[str, Callable[[Ints], Ints]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.arange(ids.shape[1], dtype=ids.dtype)[None],
}
HIDDEN_STATES = ("last_hidden_state", "token_embeddings")


def open_session(model: Path | bytes) -> Any:
    # ONNX Runtime reports usage to its makers unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for every text length
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        model,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # twice as slow as the two steps it joins
    )


class OnnxModel:
    """A `Runner` over a graph whose inputs are among `FEEDS`."""

    def __init__(self, graph: Path | bytes, head: Head) -> None:
        self._session, self._head = open_session(graph), head
        self._inputs = {
            node.name: np.int32 if node.type == "tensor(int32)" else np.int64
            for node in self._session.get_inputs()
        }
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = next((name for name in HIDDEN_STATES if name in outputs), outputs[0])

    def __call__(self, chunks: Sequence[Ints]) -> Floats:
        return np.stack(map_threads(self._run, chunks))

    def _run(self, ids: Ints) -> Floats:
        feed = {name: FEEDS[name](ids[None].astype(kind)) for name, kind in self._inputs.items()}
        hidden = self._session.run([self._output], feed)[0][0].astype(np.float32, copy=False)
        return self._head(hidden) if hidden.ndim == 2 else hidden  # some graphs pool for themselves
