"""A BERT model's weights as an int8 ONNX graph, with no torch.

The graph takes one unpadded text, so it needs no attention mask and a vector cannot depend on
its batch mates. Activations are quantized per run with one scale, which a few very large channels
would waste; so each channel is first divided by a factor that its weights are multiplied by
(SmoothQuant, Xiao et al. 2023). That lifts the mean cosine with the float model from 0.991 to
0.997 at no measurable cost in time.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ilk.arrays import Floats, Ints
from ilk.encoders.runtime import open_session

SMOOTHING = 0.6  # the best of 0.35 to 0.8 on training texts
WEIGHT_RANGE = 63  # 7 bits: on AVX2, 8-bit products overflow their 16-bit sums
RUNTIME_OPS = "com.microsoft"
WORD_TABLE = "embeddings.word_embeddings.weight"


def float_bert(config: Mapping[str, Any], weights: Mapping[str, Floats]) -> bytes:
    """The graph of `quantized_bert`, left in float32."""
    graph = _Graph(config, weights, None)
    return graph.serialize([graph.output])


def quantized_bert(
    config: Mapping[str, Any], weights: Mapping[str, Floats], samples: Sequence[Ints]
) -> bytes:
    """A graph from `input_ids` (1, pieces) to hidden states (1, pieces, width).

    `samples` are piece ids of typical texts, on which the channels' sizes are measured.
    """
    probe = _Graph(config, weights, None)
    session = open_session(probe.serialize(list(probe.inputs.values())))
    runs = [session.run(None, {"input_ids": ids[None].astype(np.int64)}) for ids in samples]
    sizes = {
        layer: np.mean([np.abs(run[place][0]).max(axis=0) for run in runs], axis=0)
        for place, layer in enumerate(probe.inputs)
    }
    del probe, session
    graph = _Graph(config, weights, sizes)
    return graph.serialize([graph.output])


class _Graph:
    """In float32 when `sizes` is None, else in int8."""

    def __init__(
        self,
        config: Mapping[str, Any],
        weights: Mapping[str, Floats],
        sizes: Mapping[str, Floats] | None,
    ) -> None:
        self._config, self._weights, self._sizes = config, weights, sizes
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self.inputs: dict[str, str] = {}
        """The tensor that feeds each linear layer."""
        self.output = self._embeddings()
        for layer in range(config["num_hidden_layers"]):
            self.output = self._layer(self.output, f"encoder.layer.{layer}")

    def serialize(self, outputs: list[str]) -> bytes:
        graph = helper.make_graph(
            self._nodes,
            "bert",
            [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "pieces"])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(RUNTIME_OPS, 1)]
        model: bytes = helper.make_model(
            graph, opset_imports=opsets, ir_version=9
        ).SerializeToString()
        return model

    def _embeddings(self) -> str:
        places = (
            self._weights["embeddings.position_embeddings.weight"]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        count = self._op("Shape", "input_ids", start=1)
        placed = self._op("Slice", places, np.zeros(1, np.int64), count)
        words = self._op("Gather", self._weights[WORD_TABLE], "input_ids")
        return self._add_and_normalize(words, placed, "embeddings")

    def _layer(self, hidden: str, name: str) -> str:
        roles = [f"{name}.attention.self.{role}" for role in ("query", "key", "value")]
        joined = self._linear(hidden, *roles)
        self._nodes.append(helper.make_node("Split", [joined], roles, axis=2, num_outputs=3))
        heads = self._config["num_attention_heads"]
        attended = self._op("MultiHeadAttention", *roles, domain=RUNTIME_OPS, num_heads=heads)
        mixed = self._linear(attended, f"{name}.attention.output.dense")
        hidden = self._add_and_normalize(hidden, mixed, f"{name}.attention.output")
        wide = self._op(
            "Gelu", self._linear(hidden, f"{name}.intermediate.dense"), domain=RUNTIME_OPS
        )
        narrow = self._linear(wide, f"{name}.output.dense")
        return self._add_and_normalize(hidden, narrow, f"{name}.output")

    def _add_and_normalize(self, left: str, right: str, name: str) -> str:
        return self._op(
            "LayerNormalization",
            self._op("Add", left, right),
            self._weights[f"{name}.LayerNorm.weight"],
            self._weights[f"{name}.LayerNorm.bias"],
            epsilon=float(self._config.get("layer_norm_eps", 1e-12)),
        )

    def _linear(self, source: str, *names: str) -> str:
        matrix = np.concatenate([self._weights[f"{name}.weight"] for name in names]).T
        bias = np.concatenate([self._weights[f"{name}.bias"] for name in names])
        self.inputs[names[0]] = source
        if self._sizes is None:
            return self._op("Add", self._op("MatMul", source, matrix), bias)
        reach = np.maximum(np.abs(matrix).max(axis=1), 1e-5)
        factors = np.maximum(self._sizes[names[0]], 1e-2) ** SMOOTHING / reach ** (1 - SMOOTHING)
        matrix = matrix * factors[:, None]
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-9) / WEIGHT_RANGE
        return self._op(
            "DynamicQuantizeMatMul",
            self._op("Mul", source, 1 / factors),
            np.round(matrix / scales).astype(np.int8),
            scales,
            "",  # no zero point: the weights are symmetric
            bias,
            domain=RUNTIME_OPS,
        )

    def _op(self, kind: str, *inputs: str | Floats | Ints, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = f"node{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def _constant(self, value: Floats | Ints) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.ascontiguousarray(value), name))
        return name
