"""Any sentence-transformers model as an ONNX graph from one text's tokens to its vector.

These run in a `TorchProcess`. A graph may get files of weights beside it, as one over 2 GiB must.
"""

import logging
import warnings
from pathlib import Path
from typing import Any

from ilk.arrays import Ints
from ilk.encoders.torch.model import TorchModel


def trace(model: TorchModel, sample: Ints, graph: Path) -> None:
    """Write the graph in float32.

    A trace can mistake the sample's length for a constant, so check it on texts of other lengths.
    """
    import torch

    class Whole(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model.module.cpu()

        def forward(self, ids: Any, mask: Any) -> Any:
            return model.vectors_of({"input_ids": ids, "attention_mask": mask})

    ids, names = torch.as_tensor(sample)[None], ["input_ids", "attention_mask"]
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    torch.onnx.export(
        Whole().eval(),
        (ids, torch.ones_like(ids)),
        str(graph),  # only beside a `str` does it write files of weights
        input_names=names,
        dynamic_axes={name: {1: "tokens"} for name in names},
        dynamo=False,  # the newer exporter needs more packages, and takes far longer
    )


def quantize(_: TorchModel, float_graph: Path, int8_graph: Path) -> None:
    """Write a traced graph in int8."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(
        float_graph,
        int8_graph,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,  # 7 bits: on AVX2, 8-bit products overflow their 16-bit sums
        use_external_data_format=True,
    )
