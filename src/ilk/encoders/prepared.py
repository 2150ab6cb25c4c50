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

from ilk.arrays import Floats
from ilk.blocking import may_block
from ilk.encoders.base import EncoderSpec, OffTopicVectors, TokenBatch
from ilk.encoders.cache import is_intact, is_unchecked
from ilk.encoders.embedder import Embedder, Runner
from ilk.encoders.failures import as_encoder_error
from ilk.encoders.layout import TOKENIZER
from ilk.encoders.model_config import ModelConfig
from ilk.encoders.onnx.runtime import OnnxModel
from ilk.encoders.pooling import Dense, Pooler, StaticModel
from ilk.encoders.tokenizer import TextTokenizer
from ilk.encoders.torch.model import TorchRunner, require_extra
from ilk.parallel import ProcessLock

MODEL_CONFIG = "recipe.json"
GRAPH = "model.onnx"
DENSE = "dense{}.npz"
STATIC_TABLE = "table.npy"
TORCH_FOLDER = "model"
TOKEN_EMBEDDINGS = "pieces.npy"
OFF_TOPIC_VECTORS = "baseline.npy"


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
            self._verify(lambda name: name in (MODEL_CONFIG, TOKENIZER))
            stored = json.loads((folder / MODEL_CONFIG).read_bytes())
            self.model_config = ModelConfig.from_stored(stored)
            self.tokenizer = TextTokenizer(folder / TOKENIZER, self.model_config)

    @functools.cached_property
    def token_embeddings(self) -> Floats:
        return self._array(TOKEN_EMBEDDINGS)

    @functools.cached_property
    def off_topic(self) -> OffTopicVectors:
        return OffTopicVectors(self._array(OFF_TOPIC_VECTORS))

    def warm(self) -> None:
        if self._embedder is None:
            self._load()
        _ = self.token_embeddings, self.off_topic
        self.is_warm = True

    def verified_folder(self) -> Path:
        """Its folder, after checking every file: for callers that read or copy it."""
        with self._reading():
            self._verify(lambda name: True)
        return Path(str(self._folder))

    def tokenize(self, texts: Sequence[str]) -> TokenBatch:
        return self.tokenizer(texts)

    def embed(self, texts: Sequence[str], tokens: TokenBatch) -> Floats:
        if not len(texts):
            return self.off_topic.vectors[:0]
        embedder = self._embedder or self._load()
        with as_encoder_error(f"cannot run the encoder {self.spec.name}", "check the free memory"):
            return embedder(texts, tokens)

    def _load(self) -> Embedder:
        may_block()
        with self._loading, self._reading():
            if self._embedder is None:
                not_model = (MODEL_CONFIG, TOKENIZER, TOKEN_EMBEDDINGS, OFF_TOPIC_VECTORS)
                self._verify(lambda name: name not in not_model)
                if self.model_config.backend == "torch":
                    require_extra(f"the encoder {self.spec.name}")
                runner = open_runner(self._folder, self.model_config, self.tokenizer)
                self._embedder = Embedder(self.tokenizer, self.model_config, runner)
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
        if not self._repair:
            return f"copy {self._folder} here again"
        return f"delete {self._folder}, and it will be prepared again"


def _arrays(file: Traversable) -> Any:
    return np.load(io.BytesIO(file.read_bytes()))


def open_runner(folder: Traversable, config: ModelConfig, tokenizer: TextTokenizer) -> Runner:
    if config.backend == "torch":
        return TorchRunner(Path(str(folder / TORCH_FOLDER)), config.static, tokenizer.n_unpooled)
    layers = []
    for number, activation in enumerate(config.activations.split()):
        with _arrays(folder / DENSE.format(number)) as saved:
            layers.append(Dense(saved["weight"], saved["bias"], activation))
    pooler = Pooler(config.pooling.split("+"), tokenizer.n_unpooled, layers)
    if config.backend == "static":
        return StaticModel(_arrays(folder / STATIC_TABLE), pooler)
    file = folder / GRAPH  # a graph on disk may have files of weights beside it
    return OnnxModel(file if isinstance(file, Path) else file.read_bytes(), pooler)
