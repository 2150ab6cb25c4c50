"""Running an ONNX transformer, with no padding, one single-threaded run per core."""

import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ilk.arrays import Floats, Ints
from ilk.encoders.pooling import Pooler
from ilk.parallel import cores, map_threads

# What exported graphs ask for, given one unpadded text's ids of shape (1, tokens).
INPUTS: dict[str, Callable[[Ints], Ints]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.arange(ids.shape[1], dtype=ids.dtype)[None],
}
# Only ilk's own graphs have this axis. Others may quantize per batch, and get one text a run.
BATCH_AXIS = "ilk_texts"
TOKENS_PER_RUN = 384
HIDDEN_STATES = ("last_hidden_state", "token_embeddings")


def open_session(model: Path | bytes) -> Any:
    # ONNX Runtime reports usage to its makers unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        model,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # twice as slow as the two steps it joins
    )


class OnnxModel:
    """A `Runner` over a graph whose inputs are among `INPUTS`."""

    def __init__(self, graph: Path | bytes, pooler: Pooler) -> None:
        self._session, self._pooler = open_session(graph), pooler
        self._inputs = {
            node.name: np.int32 if node.type == "tensor(int32)" else np.int64
            for node in self._session.get_inputs()
        }
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = next((name for name in HIDDEN_STATES if name in outputs), outputs[0])
        self._batched = self._session.get_inputs()[0].shape[0] == BATCH_AXIS

    def __call__(self, chunks: Sequence[Ints]) -> Floats:
        runs = self._group(chunks)
        vectors = np.concatenate(map_threads(lambda run: self._run([chunks[i] for i in run]), runs))
        return vectors[np.argsort(np.concatenate(runs))]

    def _group(self, chunks: Sequence[Ints]) -> list[list[int]]:
        """Chunks of equal length, in runs that are small enough for every core to get several."""
        sizes = [len(chunk) for chunk in chunks]
        budget = min(TOKENS_PER_RUN, sum(sizes) // (4 * cores())) if self._batched else 0
        longest_first = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
        runs = []
        for size, places in itertools.groupby(longest_first, sizes.__getitem__):
            while run := list(itertools.islice(places, max(1, budget // size))):
                runs.append(run)
        return runs

    def _run(self, chunks: Sequence[Ints]) -> Floats:
        ids = np.stack(chunks)
        feed = {name: INPUTS[name](ids.astype(kind)) for name, kind in self._inputs.items()}
        hidden: Floats = self._session.run([self._output], feed)[0].astype(np.float32, copy=False)
        # Some graphs pool for themselves.
        return np.stack([self._pooler(each) for each in hidden]) if hidden.ndim == 3 else hidden
