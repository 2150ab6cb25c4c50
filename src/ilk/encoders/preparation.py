"""Filling a cache folder from a model's files, for the quickest backend that can run the model.

The folder gets its own copy of all that it needs, so later changes to the files cannot reach it.
"""

import dataclasses
import json
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
import onnx
from safetensors.numpy import load_file

from ilk.arrays import Floats, Ints, unit
from ilk.data import off_topic_texts
from ilk.encoders import prepared
from ilk.encoders.embedder import Embedder, Runner
from ilk.encoders.layout import TOKENIZER, WEIGHTS, Layout, Module
from ilk.encoders.model_config import Backend, ModelConfig
from ilk.encoders.onnx.bert_family import WORD_EMBEDDINGS, Bert
from ilk.encoders.onnx.bert_graph import write_float, write_quantized
from ilk.encoders.onnx.runtime import INPUTS, OnnxModel
from ilk.encoders.pooling import Pooler
from ilk.encoders.token_table import onnx_table, static_table, token_embeddings
from ilk.encoders.tokenizer import TextTokenizer
from ilk.encoders.torch.export import quantize, trace
from ilk.encoders.torch.model import TorchModel, TorchRunner, require_extra

CALIBRATION_TEXTS, LONG_TEXTS = 150, 6  # these set the int8 scales
PARITY_TEXTS = 32  # not among those
MIN_MEAN_COSINE, MIN_COSINE = 0.99, 0.95  # between a graph's vectors and the model's
NO_POOLER = Pooler((), 0, ())  # for a traced graph, which pools for itself


@dataclass(frozen=True)
class _Export:
    backend: Backend
    runner: Runner
    table: Floats | None


def prepare(layout: Layout, model_config: ModelConfig, folder: Path) -> ModelConfig:
    """Fill `folder`. Returns the config with its `backend` chosen."""
    with ExitStack() as cleanup:
        return _Preparer(layout, model_config, folder, cleanup).write()


class _Preparer:
    def __init__(self, layout: Layout, config: ModelConfig, folder: Path, stack: ExitStack) -> None:
        self._layout = layout
        self._config = config
        self._folder = folder
        self._cleanup = stack
        self._copy(layout.tokenizer, TOKENIZER)
        self._tokenizer = TextTokenizer(folder / TOKENIZER, config)

    def write(self) -> ModelConfig:
        export = self._write_model()
        model_config = dataclasses.replace(self._config, backend=export.backend)
        (self._folder / prepared.MODEL_CONFIG).write_text(json.dumps(model_config.to_stored()))
        reduced = token_embeddings(export.table, self._tokenizer.vocabulary_size())
        np.save(self._folder / prepared.TOKEN_EMBEDDINGS, reduced)
        off_topic = self._embed(export.runner, off_topic_texts())
        if not np.isfinite(off_topic).all():
            raise ValueError("its vectors hold NaN or infinity")
        np.save(self._folder / prepared.OFF_TOPIC_VECTORS, off_topic)
        return model_config

    def _write_model(self) -> _Export:
        if self._layout.is_supported():
            self._write_dense_layers()
            if self._layout.is_static():
                return (
                    self._write_table() if self._layout.has_safetensors() else self._load_in_torch()
                )
            if self._layout.is_plain_bert():
                return self._compile()
            if export := self._copy_graph():
                return export
        return self._load_in_torch()

    def _compile(self) -> _Export:
        model = Bert.of(self._layout.config(self._layout.first), self._weights(self._layout.first))
        graph, table = self._folder / prepared.GRAPH, model.weights[WORD_EMBEDDINGS]
        # A session maps its weights, so none is kept while the file is written again.
        write_float(model, graph)
        agrees = self._parity_check(self._open("float"))
        for _ in write_quantized(model, self._samples(), graph):
            if agrees(self._open("int8")):
                return _Export("int8", self._open("int8"), table)
        write_float(model, graph)
        return _Export("float", self._open("float"), table)

    def _write_table(self) -> _Export:
        table = static_table(self._weights(self._layout.first))
        np.save(self._folder / prepared.STATIC_TABLE, table)
        return _Export("static", self._open("static"), table)

    def _open(self, backend: Backend) -> Runner:
        config = dataclasses.replace(self._config, backend=backend)
        return prepared.open_runner(self._folder, config, self._tokenizer)

    def _samples(self) -> list[Ints]:
        texts = off_topic_texts()[:CALIBRATION_TEXTS]
        texts += [" ".join(texts[at::LONG_TEXTS]) for at in range(LONG_TEXTS)]
        tokens = self._tokenizer(texts)
        return [self._tokenizer.chunks(tokens.of(row))[0] for row in range(len(texts))]

    def _parity_check(self, original: Runner) -> Callable[[Runner], bool]:
        """Tells whether a copy agrees with `original` on short texts, and on a long one."""
        texts = off_topic_texts()[-PARITY_TEXTS:]
        texts.append(" ".join(texts))
        expected = unit(self._embed(original, texts))

        def agrees(copy: Runner) -> bool:
            cosines = np.vecdot(unit(self._embed(copy, texts)), expected)
            return bool(cosines.mean() >= MIN_MEAN_COSINE and cosines.min() >= MIN_COSINE)

        return agrees

    def _copy_graph(self) -> _Export | None:
        """None when the model has no graph, or one that wants more than a text's tokens."""
        files = self._layout.onnx_files()
        if not files:
            return None
        path = self._layout.source.path(files[0])
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
        constants = {tensor.name for tensor in graph.initializer}
        if any(node.name not in {*INPUTS, *constants} for node in graph.input):
            return None
        for file in files:
            self._copy(file, Path(file).name)
        return _Export("onnx", self._open("onnx"), onnx_table(graph, self._folder))

    def _load_in_torch(self) -> _Export:
        """The quickest traced graph that agrees with torch, else torch itself."""
        require_extra(f"the encoder {self._layout.source.name}")
        for file in sorted(self._layout.torch_files()):
            self._copy(file, f"{prepared.TORCH_FOLDER}/{file}")
        folder = self._folder / prepared.TORCH_FOLDER
        model = TorchRunner(folder, self._config.static, self._tokenizer.n_unpooled)
        self._cleanup.callback(model.process.close)
        table = model.process.call(TorchModel.input_embeddings)
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            backend = self._trace(model, Path(scratch))
            if backend == "torch":
                return _Export(backend, model, table)
            for path in Path(scratch, backend).iterdir():
                path.rename(self._folder / path.name)
        model.process.close()
        shutil.rmtree(folder)
        self._config = dataclasses.replace(self._config, activations="")  # the graph applies them
        return _Export(backend, OnnxModel(self._folder / prepared.GRAPH, NO_POOLER), table)

    def _trace(self, model: TorchRunner, scratch: Path) -> Backend:
        """The backend that works. Its graph and weights are in `scratch / backend`."""
        agrees = self._parity_check(model)
        graphs: dict[Backend, Path] = {
            "int8": scratch / "int8" / prepared.GRAPH,
            "float": scratch / "float" / prepared.GRAPH,
        }
        for graph in graphs.values():
            graph.parent.mkdir()
        with suppress(RuntimeError):  # tracing fails in as many ways as there are models
            model.process.call(trace, self._samples()[0], graphs["float"])
            model.process.call(quantize, graphs["float"], graphs["int8"])
        for backend, graph in graphs.items():
            with suppress(Exception):  # so does running the result
                if agrees(OnnxModel(graph, NO_POOLER)):
                    return backend
        return "torch"

    def _write_dense_layers(self) -> None:
        for number, module in enumerate(self._layout.of_kind("Dense")):
            weights = self._weights(module)
            weight = weights["linear.weight"]
            bias = weights.get("linear.bias", np.zeros(len(weight), np.float32))
            np.savez(self._folder / prepared.DENSE.format(number), weight=weight, bias=bias)

    def _weights(self, module: Module) -> dict[str, Floats]:
        saved = load_file(self._layout.source.path(module.file(WEIGHTS)))
        return {name: values.astype(np.float32, copy=False) for name, values in saved.items()}

    def _embed(self, runner: Runner, texts: list[str]) -> Floats:
        return Embedder(self._tokenizer, self._config, runner)(texts, self._tokenizer(texts))

    def _copy(self, file: str, target: str) -> None:
        (self._folder / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._layout.source.path(file), self._folder / target)
