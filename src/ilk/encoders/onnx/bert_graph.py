"""A BERT model's weights as an int8 ONNX graph, with no torch.

The graph takes texts of one length, so it needs no padding and no attention mask. Its scales are
fixed when it is made, not found from each batch, so a vector cannot depend on its batch.
A layer has one scale, which a few very large channels would waste; so each channel is first
divided by a factor that its weights are multiplied by (SmoothQuant, Xiao et al. 2023).
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import StringStringEntryProto, TensorProto, helper, numpy_helper

from ilk.arrays import Floats, Ints
from ilk.encoders.onnx.bert_family import WORD_EMBEDDINGS, Bert
from ilk.encoders.onnx.runtime import BATCH_AXIS, open_session

SMOOTHING = 0.63  # the best of 0.35 to 0.8 on training texts
CLIP_RATIO = 0.85  # of the range seen: clipping the rarest extremes costs less than coarser steps
WEIGHT_RANGE = 63  # 7 bits: on AVX2, 8-bit products overflow their 16-bit sums
RUNTIME_OPS = "com.microsoft"
MAX_INLINE_BYTES = 1024  # the runtime wants shapes and scales in the graph itself
ALIGNMENT = 4096  # of weights in their file, so that they can be mapped


def write_float(model: Bert, file: Path) -> None:
    """A graph from `input_ids` (texts, tokens) to hidden states (texts, tokens, width)."""
    _Graph(model, None).write(file)


def write_quantized(model: Bert, samples: Sequence[Ints], file: Path) -> Iterator[None]:
    """Write it in int8, yielding after each try: the fastest, then a conservative one.

    `samples` are token ids of typical texts, on which the channels' sizes are measured.
    """
    channels = _measure(_Graph(model, None), samples, file)
    for conservative in (False, True):
        _Graph(model, channels, conservative).write(file)
        yield


@dataclass(frozen=True)
class _Channels:
    """The input of a linear layer, channel by channel."""

    typical: Floats
    """The mean, over texts, of the largest magnitude in a text."""
    lowest: Floats
    highest: Floats


def _measure(probe: "_Graph", samples: Sequence[Ints], file: Path) -> dict[str, _Channels]:
    probe.write(file, list(probe.inputs.values()))
    session = open_session(file)
    extremes = [
        [(values[0].min(axis=0), values[0].max(axis=0)) for values in session.run(None, feed)]
        for feed in ({"input_ids": ids[None].astype(np.int64)} for ids in samples)
    ]
    channels = {}
    for layer, per_text in zip(probe.inputs, zip(*extremes, strict=True), strict=True):
        low, high = np.swapaxes(per_text, 0, 1)
        typical = np.maximum(-low, high).mean(axis=0)
        channels[layer] = _Channels(typical, low.min(axis=0), high.max(axis=0))
    return channels


class _Graph:
    """In float32 when `channels` is None, else in int8.

    A `conservative` one clips nothing, and leaves in float32 the layer that follows each GELU,
    where larger models have a few huge values.
    """

    def __init__(
        self, model: Bert, channels: Mapping[str, _Channels] | None, conservative: bool = False
    ) -> None:
        self._model = model
        self._weights = model.weights
        self._channels = channels
        self._conservative = conservative
        self._clip_ratio = 1.0 if conservative else CLIP_RATIO
        self._nodes: list[Any] = []
        self._constants: dict[str, Any] = {}
        self.inputs: dict[str, str] = {}
        """The tensor that feeds each linear layer."""
        self._count = self._op("Shape", "input_ids", start=1)
        self.output = self._embeddings()
        self._biases = self._attention_biases()
        for layer in range(model.layers):
            self.output = self._layer(self.output, f"encoder.layer.{layer}")

    def write(self, file: Path, outputs: Sequence[str] = ()) -> None:
        """The weights go in a file beside it: protobuf would copy them, and stops at 2 GiB."""
        with file.with_name(f"{file.name}.data").open("wb") as data:
            constants = [_tensor(name, value, data) for name, value in self._constants.items()]
        outputs = outputs or [self.output]
        graph = helper.make_graph(
            self._nodes,
            "bert",
            [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [BATCH_AXIS, "tokens"])],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(RUNTIME_OPS, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        file.write_bytes(model.SerializeToString())

    def _embeddings(self) -> str:
        positions = self._op("Slice", self._model.positions, np.zeros(1, np.int64), self._count)
        words = self._op("Gather", self._weights[WORD_EMBEDDINGS], "input_ids")
        return self._add_and_normalize(words, positions, "embeddings")

    def _attention_biases(self) -> list[str]:
        """The inputs of attention after query, key and value."""
        if (bias := self._model.attention_bias) is None:
            return []
        keys = self._op(
            "Slice", np.arange(len(self._model.positions)), np.zeros(1, np.int64), self._count
        )
        queries = self._op("Unsqueeze", keys, np.ones(1, np.int64))
        places = self._op("Add", self._op("Sub", keys, queries), np.array([bias.shape[1] // 2]))
        return ["", "", self._op("Gather", bias[None], places, axis=2)]

    def _layer(self, hidden: str, name: str) -> str:
        roles = [f"{name}.attention.self.{role}" for role in ("query", "key", "value")]
        joined = self._linear(hidden, *roles)
        self._nodes.append(helper.make_node("Split", [joined], roles, axis=2, num_outputs=3))
        attended = self._op(
            "MultiHeadAttention",
            *roles,
            *self._biases,
            domain=RUNTIME_OPS,
            num_heads=self._model.heads,
        )
        mixed = self._linear(attended, f"{name}.attention.output.dense", smooth=False)
        hidden = self._add_and_normalize(hidden, mixed, f"{name}.attention.output")
        # The tanh approximation is quicker, and its error is far below that of int8.
        wide = self._op(
            "Gelu" if self._channels is None else "FastGelu",
            self._linear(hidden, f"{name}.intermediate.dense"),
            domain=RUNTIME_OPS,
        )
        narrow = self._linear(wide, f"{name}.output.dense", exact=self._conservative)
        return self._add_and_normalize(hidden, narrow, f"{name}.output")

    def _add_and_normalize(self, left: str, right: str, name: str) -> str:
        return self._op(
            "LayerNormalization",
            self._op("Add", left, right),
            self._weights[f"{name}.LayerNorm.weight"],
            self._weights[f"{name}.LayerNorm.bias"],
            epsilon=self._model.epsilon,
        )

    def _linear(self, source: str, *names: str, smooth: bool = True, exact: bool = False) -> str:
        matrix = np.concatenate([self._weights[f"{name}.weight"] for name in names]).T
        bias = np.concatenate([self._weights[f"{name}.bias"] for name in names])
        self.inputs[names[0]] = source
        if self._channels is None or exact:
            return self._op("Add", self._op("MatMul", source, matrix), bias)
        channels, factors = self._channels[names[0]], np.ones(len(matrix), np.float32)
        if smooth:
            largest = np.maximum(np.abs(matrix).max(axis=1), 1e-5)
            factors = np.maximum(channels.typical, 1e-2) ** SMOOTHING / largest ** (1 - SMOOTHING)
            source, matrix = self._op("Mul", source, 1 / factors), matrix * factors[:, None]
        low = self._clip_ratio * min(float((channels.lowest / factors).min()), 0)
        step = (self._clip_ratio * max(float((channels.highest / factors).max()), 1e-9) - low) / 255
        scale, zero = np.array(step, np.float32), np.array(round(-low / step), np.uint8)
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-9) / WEIGHT_RANGE
        return self._op(
            "MatMulIntegerToFloat",
            self._op("QuantizeLinear", source, scale, zero),
            np.round(matrix / scales).astype(np.int8),
            scale,
            scales,
            zero,
            "",  # the weights are symmetric, and need no zero point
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
        self._constants[name] = np.ascontiguousarray(value)
        return name


def _tensor(name: str, value: Floats | Ints, data: BinaryIO) -> TensorProto:
    """A large value is written to `data`, and the tensor says where."""
    if value.nbytes <= MAX_INLINE_BYTES:
        return numpy_helper.from_array(value, name)
    data.write(bytes(-data.tell() % ALIGNMENT))
    place = {"location": Path(data.name).name, "offset": data.tell(), "length": value.nbytes}
    data.write(value.data)
    return TensorProto(
        name=name,
        dims=value.shape,
        data_type=helper.np_dtype_to_tensor_dtype(value.dtype),
        data_location=TensorProto.EXTERNAL,
        external_data=[StringStringEntryProto(key=key, value=str(at)) for key, at in place.items()],
    )
