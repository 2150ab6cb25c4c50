"""Filling a cache folder from a model's files, for the quickest way that can run the model.

The folder gets its own copy of all that it needs, so later changes to the files cannot reach it.
"""

import dataclasses
import errno
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from filelock import FileLock
from safetensors.numpy import load_file

from ilk.arrays import Floats, unit
from ilk.data import off_topic_texts
from ilk.encoders import prepared
from ilk.encoders.bert_graph import WORD_TABLE, float_bert, quantized_bert
from ilk.encoders.cache import is_prepared, mark_prepared
from ilk.encoders.layout import TOKENIZER, WEIGHTS, Layout
from ilk.encoders.piece_table import onnx_table, piece_vectors
from ilk.encoders.recipe import Recipe, Way
from ilk.encoders.runtime import FEEDS, OnnxModel
from ilk.encoders.tokenizer import PieceTokenizer
from ilk.encoders.torch_model import require_extra
from ilk.encoders.transformer import Embedder, Runner, chunks_of
from ilk.errors import IlkError

MEASURED_TEXTS, MEASURED_LONG_TEXTS = 150, 6  # these set the int8 scales
PARITY_TEXTS = 32  # others than those
LEAST_PARITY = 0.99  # mean cosine of the int8 graph with the float one


@dataclass(frozen=True)
class _Written:
    way: Way
    runner: Runner
    table: Floats | None


def prepare(layout: Layout, recipe: Recipe, folder: Path) -> None:
    """Fill `folder`, unless another process does so first."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder.with_suffix(".lock")).acquire()
    except OSError as error:
        raise _unwritable(folder, error) from error
    with lock:
        if is_prepared(folder):
            return
        shutil.rmtree(folder, ignore_errors=True)
        try:
            folder.mkdir(exist_ok=True)
            _Preparation(layout, recipe, folder).write()
            mark_prepared(folder)
        except BaseException as error:
            shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise _unwritable(folder, error) from error
            raise


def _unwritable(folder: Path, error: OSError) -> IlkError:
    return IlkError(
        f"cannot prepare the encoder in {folder} ({error.strerror}); "
        "set ILK_CACHE to a writable folder with free space"
    )


class _Preparation:
    def __init__(self, layout: Layout, recipe: Recipe, folder: Path) -> None:
        self._layout, self._recipe, self._folder = layout, recipe, folder
        self._copy(layout.tokenizer, TOKENIZER)
        self._tokenizer = PieceTokenizer(folder / TOKENIZER, recipe)

    def write(self) -> None:
        written = self._write_model()
        recipe = dataclasses.replace(self._recipe, way=written.way)
        (self._folder / prepared.RECIPE).write_text(json.dumps(dataclasses.asdict(recipe)))
        narrowed = piece_vectors(written.table, self._tokenizer.vocabulary_size())
        np.save(self._folder / prepared.PIECE_VECTORS, narrowed)
        baseline = self._embed(written.runner, off_topic_texts())
        if not np.isfinite(baseline).all():
            raise ValueError("its vectors hold NaN or infinity")
        np.save(self._folder / prepared.BASELINE, baseline)

    def _write_model(self) -> _Written:
        if self._layout.is_simple():
            self._write_dense_layers()
            if self._layout.is_plain_bert():
                return self._compile()
            if written := self._copy_graph():
                return written
        return self._copy_for_torch()

    def _compile(self) -> _Written:
        config = self._layout.config(self._layout.first)
        weights = self._weights(self._layout.first.file(WEIGHTS))
        head = prepared.open_head(self._folder, self._recipe, self._tokenizer)
        exact_graph = float_bert(config, weights)
        exact = OnnxModel(exact_graph, head)
        texts = off_topic_texts()[:MEASURED_TEXTS]
        long_texts = [
            " ".join(texts[start::MEASURED_LONG_TEXTS]) for start in range(MEASURED_LONG_TEXTS)
        ]
        pieces = self._tokenizer(texts + long_texts)
        samples = [chunks_of(self._tokenizer, self._recipe, pieces.of(row))[0] for row in range(len(pieces))]
        quick_graph = quantized_bert(config, weights, samples)
        quick = OnnxModel(quick_graph, head)
        texts = off_topic_texts()[-PARITY_TEXTS:]
        products = unit(self._embed(quick, texts)) * unit(self._embed(exact, texts))
        if products.sum(axis=1).mean() >= LEAST_PARITY:
            (self._folder / prepared.GRAPH).write_bytes(quick_graph)
            return _Written("int8", quick, weights[WORD_TABLE])
        (self._folder / prepared.GRAPH).write_bytes(exact_graph)
        return _Written("float", exact, weights[WORD_TABLE])

    def _copy_graph(self) -> _Written | None:
        """None when the model has no graph, or one that wants more than a text's pieces."""
        files = self._layout.onnx_files()
        if not files:
            return None
        path = self._layout.source.path(files[0])
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
        constants = {tensor.name for tensor in graph.initializer}
        if any(node.name not in {*FEEDS, *constants} for node in graph.input):
            return None
        for file in files:
            self._copy(file, Path(file).name)
        model = prepared.open_onnx(self._folder, self._recipe, self._tokenizer)
        return _Written("onnx", model, onnx_table(graph, self._folder))

    def _copy_for_torch(self) -> _Written:
        require_extra(f"the encoder {self._layout.source.name}")
        for file in sorted(self._layout.torch_files()):
            self._copy(file, f"{prepared.TORCH_FOLDER}/{file}")
        model = prepared.open_torch(self._folder, self._recipe, self._tokenizer)
        return _Written("torch", model, model.piece_table())

    def _write_dense_layers(self) -> None:
        for place, module in enumerate(self._layout.of_kind("Dense")):
            weights = self._weights(module.file(WEIGHTS))
            weight = weights["linear.weight"]
            bias = weights.get("linear.bias", np.zeros(len(weight), np.float32))
            np.savez(self._folder / prepared.DENSE.format(place), weight=weight, bias=bias)

    def _weights(self, file: str) -> dict[str, Floats]:
        """In float32, under the names that a bare BERT model has today."""
        return {
            name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias"): (
                values.astype(np.float32, copy=False)
            )
            for name, values in load_file(self._layout.source.path(file)).items()
        }

    def _embed(self, runner: Runner, texts: list[str]) -> Floats:
        return Embedder(self._tokenizer, self._recipe, runner)(texts, self._tokenizer(texts))

    def _copy(self, file: str, target: str) -> None:
        (self._folder / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._layout.source.path(file), self._folder / target)
