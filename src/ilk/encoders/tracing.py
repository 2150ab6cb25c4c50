"""Any sentence-transformers model as an ONNX graph from one text's pieces to its vector."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ilk.arrays import Ints
from ilk.encoders.torch_model import TorchModel, apart


def trace(model: TorchModel, sample: Ints, exact: Path, quick: Path) -> None:
    """Write the graph in float32 and in int8.

    A trace can mistake the sample's length for a constant, so check it on texts of other lengths.
    """
    import torch
    from onnxruntime.quantization import quantize_dynamic

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model.module.cpu()

        def forward(self, ids: Any, mask: Any) -> Any:
            return model.vectors_of({"input_ids": ids, "attention_mask": mask})

    ids, names = torch.as_tensor(sample)[None], ["input_ids", "attention_mask"]
    with _quietly():
        apart(
            lambda: torch.onnx.export(
                Whole().eval(),
                (ids, torch.ones_like(ids)),
                exact,
                input_names=names,
                dynamic_axes={name: {1: "pieces"} for name in names},
                dynamo=False,  # the newer exporter needs more packages, and takes far longer
            )
        )
        # 7 bits: on AVX2, 8-bit products overflow their 16-bit sums.
        options = {"per_channel": True, "reduce_range": True}
        quantize_dynamic(exact, quick, op_types_to_quantize=["MatMul"], **options)


@contextmanager
def _quietly() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
