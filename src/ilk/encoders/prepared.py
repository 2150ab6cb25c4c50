"""An encoder prepared once, in a cache folder, so that later starts are quick and offline."""

import functools
import io
import json
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ilk.arrays import Floats, Ints
from ilk.blocking import may_block
from ilk.encoders.base import Baseline, EncoderSpec, Pieces
from ilk.encoders.cache import is_intact, is_unchecked
from ilk.encoders.failures import as_encoder_error
from ilk.encoders.layout import TOKENIZER
from ilk.encoders.model_config import Recipe
from ilk.encoders.onnx.runtime import OnnxModel
from ilk.encoders.pooling import Dense, Head
from ilk.encoders.static import StaticModel
from ilk.encoders.tokenizer import PieceTokenizer
from ilk.encoders.torch.runner import TorchRunner, require_extra
from ilk.encoders.transformer import Embedder, Runner, chunks_of
from ilk.parallel import ProcessLock

RECIPE = "recipe.json"
GRAPH = "model.onnx"
DENSE = "dense{}.npz"
STATIC_TABLE = "table.npy"
TORCH_FOLDER = "model"
PIECE_VECTORS = "pieces.npy"
BASELINE = "baseline.npy"


def is_graph_file(name: str) -> bool:
    """Whether it is the graph or a file of its weights, which an exporter may give any name."""
    return not name.endswith((".json", ".npy", ".npz"))


class PreparedEncoder:
    """Loads each part when it is first needed: the fast lane never loads the model.

    Each part is first checked against its checksum. `repair` prepares the folder again.
    """

    def __init__(
        self, spec: EncoderSpec, folder: Traversable, repair: Callable[[], None] | None = None
    ) -> None:
        self.spec, self._folder, self._repair = spec, folder, repair
        self.is_warm = False
        self._loading = ProcessLock()
        self._embedder: Embedder | None = None
        with self._reading():
            self._verify(lambda name: name in (RECIPE, TOKENIZER))
            self.recipe = Recipe(**json.loads((folder / RECIPE).read_bytes()))
            self.tokenizer = PieceTokenizer(folder / TOKENIZER, self.recipe)

    @functools.cached_property
    def piece_vectors(self) -> Floats:
        return self._array(PIECE_VECTORS)

    @functools.cached_property
    def baseline(self) -> Baseline:
        return Baseline(self._array(BASELINE))

    def warm(self) -> None:
        _ = self._embedder or self._load(), self.piece_vectors, self.baseline
        self.is_warm = True

    def verified_folder(self) -> Path:
        """Its folder, with every file intact: for those who read it or copy it themselves."""
        with self._reading():
            self._verify(lambda name: True)
        return Path(str(self._folder))

    def tokenize(self, texts: Sequence[str]) -> Pieces:
        return self.tokenizer(texts)

    def frame(self, ids: Ints) -> Ints:
        """As much of a text as the model takes at once, between its special pieces."""
        return chunks_of(self.tokenizer, self.recipe, ids)[0]

    def embed(self, texts: Sequence[str], pieces: Pieces) -> Floats:
        if not len(texts):
            return self.baseline.vectors[:0]
        embedder = self._embedder or self._load()
        with as_encoder_error(f"cannot run the encoder {self.spec.name}", "check the free memory"):
            return embedder(texts, pieces)

    def _load(self) -> Embedder:
        may_block()
        with self._loading, self._reading():
            if self._embedder is None:
                self._verify(lambda name: name not in (RECIPE, TOKENIZER, PIECE_VECTORS, BASELINE))
                if self.recipe.way == "torch":
                    require_extra(f"the encoder {self.spec.name}")
                ways: dict[str, Callable[..., Runner]] = {
                    "torch": open_torch,
                    "static": open_static,
                }
                opener = ways.get(self.recipe.way, open_onnx)
                runner = opener(self._folder, self.recipe, self.tokenizer)
                self._embedder = Embedder(self.tokenizer, self.recipe, runner)
            return self._embedder

    def _array(self, file: str) -> NDArray[Any]:
        with self._reading():
            self._verify(lambda name: name == file)
            values: NDArray[Any] = _arrays(self._folder / file)
        return values

    def _verify(self, wanted: Callable[[str], bool]) -> None:
        # A zip has checksums of its own.
        if not isinstance(self._folder, Path) or is_intact(self._folder, wanted):
            return
        if self._repair:
            may_block()
            self._repair()
        elif not is_unchecked(self._folder):
            raise ValueError("a file does not match its checksum")

    def _reading(self) -> AbstractContextManager[None]:
        return as_encoder_error(f"cannot open the encoder {self.spec.name}", self._remedy())

    def _remedy(self) -> str:
        return f"delete {self._folder}, and it will be prepared again"


def _arrays(file: Traversable) -> Any:
    return np.load(io.BytesIO(file.read_bytes()))


def open_torch(folder: Traversable, recipe: Recipe, tokenizer: PieceTokenizer) -> TorchRunner:
    return TorchRunner(
        Path(str(folder / TORCH_FOLDER)), recipe.static, skipped_pieces(recipe, tokenizer)
    )


def open_static(folder: Traversable, recipe: Recipe, tokenizer: PieceTokenizer) -> StaticModel:
    return StaticModel(_arrays(folder / STATIC_TABLE), open_head(folder, recipe, tokenizer))


def open_onnx(folder: Traversable, recipe: Recipe, tokenizer: PieceTokenizer) -> OnnxModel:
    file = folder / GRAPH  # a graph on disk may have files of weights beside it
    graph = file if isinstance(file, Path) else file.read_bytes()
    return OnnxModel(graph, open_head(folder, recipe, tokenizer))


def open_head(folder: Traversable, recipe: Recipe, tokenizer: PieceTokenizer) -> Head:
    layers = []
    for place, activation in enumerate(recipe.activations.split()):
        with _arrays(folder / DENSE.format(place)) as saved:
            layers.append(Dense(saved["weight"], saved["bias"], activation))
    return Head(recipe.pooling.split("+"), skipped_pieces(recipe, tokenizer), layers)


def skipped_pieces(recipe: Recipe, tokenizer: PieceTokenizer) -> int:
    """How many leading pieces the model leaves out of its pooling."""
    return len(tokenizer.before) if recipe.prompt and not recipe.pool_prompt else 0
