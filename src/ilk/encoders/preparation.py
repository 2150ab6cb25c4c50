"""Filling a cache folder from a model's files, for the quickest way that can run the model.

The folder gets its own copy of all that it needs, so later changes to the files cannot reach it.
"""

import dataclasses
import errno
import json
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from filelock import FileLock
from safetensors.numpy import load_file

from ilk.arrays import Floats, Ints, unit
from ilk.data import off_topic_texts
from ilk.encoders import prepared
from ilk.encoders.bert_family import WORD_TABLE, Bert
from ilk.encoders.bert_graph import float_bert, quantized_berts
from ilk.encoders.cache import is_prepared, mark_prepared
from ilk.encoders.layout import TOKENIZER, WEIGHTS, Layout, Module
from ilk.encoders.piece_table import onnx_table, piece_vectors
from ilk.encoders.pooling import Head
from ilk.encoders.recipe import Recipe, Way
from ilk.encoders.runtime import FEEDS, OnnxModel
from ilk.encoders.tokenizer import PieceTokenizer
from ilk.encoders.torch_model import require_extra
from ilk.encoders.tracing import trace
from ilk.encoders.transformer import Embedder, Runner, chunks_of
from ilk.errors import IlkError

MEASURED_TEXTS, MEASURED_LONG_TEXTS = 150, 6  # these set the int8 scales
PARITY_TEXTS = 32  # others than those
LEAST_PARITY, WORST_PARITY = (
    0.99,
    0.95,
)  # cosines of a graph's vectors with the model's: mean, least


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
        return self._export()

    def _compile(self) -> _Written:
        model = Bert.of(self._layout.config(self._layout.first), self._weights(self._layout.first))
        head = prepared.open_head(self._folder, self._recipe, self._tokenizer)
        exact = float_bert(model)
        original, quick = OnnxModel(exact, head), quantized_berts(model, self._samples())
        graph = next(
            (each for each in quick if self._agree(OnnxModel(each, head), original)), exact
        )
        way: Way = "float" if graph is exact else "int8"
        (self._folder / prepared.GRAPH).write_bytes(graph)
        return _Written(way, OnnxModel(graph, head), model.weights[WORD_TABLE])

    def _samples(self) -> list[Ints]:
        texts = off_topic_texts()[:MEASURED_TEXTS]
        texts += [" ".join(texts[at::MEASURED_LONG_TEXTS]) for at in range(MEASURED_LONG_TEXTS)]
        pieces = self._tokenizer(texts)
        return [
            chunks_of(self._tokenizer, self._recipe, pieces.of(row))[0] for row in range(len(texts))
        ]

    def _agree(self, copy: Runner, original: Runner) -> bool:
        """On short texts, and on a long one."""
        texts = off_topic_texts()[-PARITY_TEXTS:]
        texts.append(" ".join(texts))
        cosines = np.vecdot(unit(self._embed(copy, texts)), unit(self._embed(original, texts)))
        return bool(cosines.mean() >= LEAST_PARITY and cosines.min() >= WORST_PARITY)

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

    def _export(self) -> _Written:
        """The quickest traced graph that agrees with torch, else torch itself."""
        require_extra(f"the encoder {self._layout.source.name}")
        for file in sorted(self._layout.torch_files()):
            self._copy(file, f"{prepared.TORCH_FOLDER}/{file}")
        model = prepared.open_torch(self._folder, self._recipe, self._tokenizer)
        scratch, table = self._folder / prepared.TORCH_FOLDER, model.piece_table()
        graphs: dict[Way, Path] = {"int8": scratch / "quick.onnx", "float": scratch / "exact.onnx"}
        pooled = Head((), 0, ())
        with suppress(Exception):  # tracing fails in as many ways as there are models
            trace(model, self._samples()[0], graphs["float"], graphs["int8"])
            for way, graph in graphs.items():
                if self._agree(runner := OnnxModel(graph, pooled), model):
                    graph.rename(self._folder / prepared.GRAPH)
                    shutil.rmtree(scratch)
                    self._recipe = dataclasses.replace(self._recipe, activations="")  # traced too
                    return _Written(way, runner, table)
        for graph in graphs.values():
            graph.unlink(missing_ok=True)
        return _Written("torch", model, table)

    def _write_dense_layers(self) -> None:
        for place, module in enumerate(self._layout.of_kind("Dense")):
            weights = self._weights(module)
            weight = weights["linear.weight"]
            bias = weights.get("linear.bias", np.zeros(len(weight), np.float32))
            np.savez(self._folder / prepared.DENSE.format(place), weight=weight, bias=bias)

    def _weights(self, module: Module) -> dict[str, Floats]:
        saved = load_file(self._layout.source.path(module.file(WEIGHTS)))
        return {name: values.astype(np.float32, copy=False) for name, values in saved.items()}

    def _embed(self, runner: Runner, texts: list[str]) -> Floats:
        return Embedder(self._tokenizer, self._recipe, runner)(texts, self._tokenizer(texts))

    def _copy(self, file: str, target: str) -> None:
        (self._folder / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self._layout.source.path(file), self._folder / target)
