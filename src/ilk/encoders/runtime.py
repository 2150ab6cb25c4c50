"""Running an ONNX transformer, one text at a time on each core."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ilk.arrays import Floats, Ints
from ilk.parallel import map_threads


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
    def __init__(self, file: Path, pooling: str) -> None:
        self._session = open_session(file)
        self._pooling = pooling

    def __call__(self, chunks: Sequence[Ints]) -> Floats:
        return np.stack(map_threads(self._run, chunks))

    def _run(self, ids: Ints) -> Floats:
        hidden = self._session.run(None, {"input_ids": ids[None]})[0][0]
        pooled: Floats = hidden[0].copy() if self._pooling == "cls" else hidden.mean(axis=0)
        return pooled
