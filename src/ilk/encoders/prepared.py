"""An encoder prepared once, in a cache folder, so that later starts are quick and offline."""

import dataclasses
import functools
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ilk.arrays import Floats
from ilk.data import off_topic_texts
from ilk.encoders.base import Baseline, EncoderSpec, Pieces
from ilk.encoders.runtime import OnnxModel
from ilk.encoders.source import WEIGHTS, Recipe, Source
from ilk.encoders.tokenizer import PieceTokenizer
from ilk.encoders.transformer import Embedder
from ilk.errors import IlkError, InputError

PIECE_WIDTH = 128  # within 0.2 points of the full 384 in the lookup model, on training folds
SMOOTHING_TEXTS = 100


def cache_folder() -> Path:
    if chosen := os.environ.get("ILK_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ilk"


class PreparedEncoder:
    """Loads each part when it is first needed: the fast lane never loads the model."""

    def __init__(self, spec: EncoderSpec, folder: Path) -> None:
        self.spec, self._folder = spec, folder
        self._recipe = Recipe(**json.loads((folder / "recipe.json").read_bytes()))
        self._tokenizer = PieceTokenizer(folder / "tokenizer.json", self._recipe.lower_case)

    @functools.cached_property
    def piece_vectors(self) -> Floats:
        vectors: Floats = np.load(self._folder / "pieces.npy")
        return vectors

    @functools.cached_property
    def baseline(self) -> Baseline:
        return Baseline(np.load(self._folder / "baseline.npy"))

    @functools.cached_property
    def _embedder(self) -> Embedder:
        model = OnnxModel(self._folder / "model.onnx", self._recipe.pooling)
        return Embedder(self._tokenizer, self._recipe, model)

    def tokenize(self, texts: Sequence[str]) -> Pieces:
        return self._tokenizer(texts)

    def embed(self, texts: Sequence[str], pieces: Pieces) -> Floats:
        if not texts:
            return self.baseline.vectors[:0]
        return self._embedder(texts, pieces)


def is_prepared(folder: Path) -> bool:
    """Whether every file is there at its full size."""
    try:
        sizes = json.loads((folder / "sizes.json").read_bytes())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def prepare(source: Source, spec: EncoderSpec, folder: Path) -> None:
    """Fill `folder`, unless another process does so first."""
    from filelock import FileLock

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not is_prepared(folder):
                (folder / "sizes.json").unlink(missing_ok=True)
                _write_model(source, folder)
                encoder, texts = PreparedEncoder(spec, folder), off_topic_texts()
                np.save(folder / "baseline.npy", encoder.embed(texts, encoder.tokenize(texts)))
                sizes = {file.name: file.stat().st_size for file in folder.iterdir()}
                (folder / "sizes.json").write_text(json.dumps(sizes))
    except OSError as error:
        raise IlkError(
            f"cannot prepare the encoder in {folder} ({error.strerror}); "
            "set ILK_CACHE to a writable folder with free space"
        ) from error


def _write_model(source: Source, folder: Path) -> None:
    from safetensors.numpy import load_file

    from ilk.encoders.bert_graph import WORD_TABLE, is_plain_bert, quantized_bert

    config = source.read("config.json")
    if not is_plain_bert(config) or not (source.folder / WEIGHTS).exists():
        raise InputError(f"{source.name} is not a BERT model in safetensors; choose another")
    recipe = source.recipe()
    (folder / "recipe.json").write_text(json.dumps(dataclasses.asdict(recipe)))
    shutil.copyfile(source.folder / "tokenizer.json", folder / "tokenizer.json")
    weights = {
        name.removeprefix("bert."): values.astype(np.float32, copy=False)
        for name, values in load_file(source.folder / WEIGHTS).items()
    }
    tokenizer = PieceTokenizer(folder / "tokenizer.json", recipe.lower_case)
    pieces = tokenizer(off_topic_texts()[:SMOOTHING_TEXTS])
    before, after = tokenizer.frame(recipe.prompt)
    samples = [np.array([*before, *pieces.of(row), *after]) for row in range(len(pieces))]
    (folder / "model.onnx").write_bytes(quantized_bert(config, weights, samples))
    np.save(folder / "pieces.npy", _principal_components(weights[WORD_TABLE]))


def _principal_components(table: Floats) -> Floats:
    """The model's own input embeddings, narrowed. They classify as well as encoded pieces do."""
    centered = table - table.mean(axis=0)
    _, axes = np.linalg.eigh((centered.T @ centered).astype(np.float64))
    axes = axes[:, ::-1][:, :PIECE_WIDTH]
    # An axis has no sign of its own; fixing one makes every machine agree.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    narrowed: Floats = centered @ axes.astype(np.float32)
    return narrowed
