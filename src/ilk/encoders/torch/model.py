"""Running a model through sentence-transformers, on a GPU where there is one.

A `TorchModel` lives in a `TorchProcess`. `TorchRunner` calls it from ilk's own process.
"""

import functools
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ilk.arrays import Floats, Ints
from ilk.encoders.hub import silence_telemetry
from ilk.encoders.torch.process import TorchProcess
from ilk.errors import missing_extra
from ilk.parallel import cores

MAX_BATCH_TOKENS = 4096  # padding included; it bounds the memory that attention takes
MAX_PADDING = 1.25  # a batch's longest chunk over its shortest


class TorchModel:
    def __init__(self, folder: Path, static: bool, skipped: int) -> None:
        self.module = _load(folder)
        self._static, self._skipped = static, skipped

    def embed(self, chunks: Sequence[Ints]) -> Floats:
        order = np.argsort([len(chunk) for chunk in chunks], kind="stable")
        batches = _batches_by_length([chunks[row] for row in order])
        vectors = np.concatenate(list(map(self._run, batches)))
        return vectors[np.argsort(order)]

    def device(self) -> str:
        return str(self.module.device)

    def input_embeddings(self) -> Floats | None:
        """The input embeddings, if the model shows them."""
        table = self._table()
        return None if table is None else table.detach().cpu().numpy()

    def trainable(self) -> list[Any]:
        """Turn dropout on, and return the weights to train.

        The input embeddings stay: most get no example, and they are half of a small model.
        """
        if not self._static and (table := self._table()) is not None:
            table.requires_grad_(False)
        return [weight for weight in self.module.train().parameters() if weight.requires_grad]

    def save(self, folder: Path) -> None:
        self.module.save(str(folder), create_model_card=False)

    def _table(self) -> Any:
        first = self.module[0]
        try:
            table = first.embedding if self._static else first.auto_model.get_input_embeddings()
            return table.weight
        except (AttributeError, NotImplementedError):
            return None

    def _run(self, chunks: list[Ints]) -> Floats:
        import torch

        with torch.inference_mode():
            vectors: Floats = self.forward(chunks).cpu().numpy()
        return vectors

    def forward(self, chunks: Sequence[Ints]) -> Any:
        """The chunks' vectors, as a tensor."""
        import torch

        sizes = np.array([len(chunk) for chunk in chunks])
        ids = np.concatenate(chunks)
        arrays = {"input_ids": ids, "offsets": np.cumsum(sizes) - sizes}
        if not self._static:
            mask = np.arange(sizes.max()) < sizes[:, None]
            arrays = {"input_ids": np.zeros(mask.shape, np.int64), "attention_mask": mask}
            arrays["input_ids"][mask] = ids
        features: dict[str, Any] = {
            name: torch.as_tensor(values, dtype=torch.int64, device=self.module.device)
            for name, values in arrays.items()
        }
        return self.vectors_of(features)

    def vectors_of(self, features: dict[str, Any]) -> Any:
        if self._skipped:
            features["prompt_length"] = self._skipped
        return self.module(features)["sentence_embedding"]


def _load(folder: Path) -> Any:
    silence_telemetry()
    import torch
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    torch.set_num_threads(cores())
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    model = SentenceTransformer(str(folder), trust_remote_code=False, local_files_only=True)
    return model.float().eval()


def _batches_by_length(chunks: Sequence[Ints]) -> Iterator[list[Ints]]:
    """Batches of chunks, which must come shortest first."""
    batch: list[Ints] = []
    for chunk in chunks:
        full = (len(batch) + 1) * len(chunk) > MAX_BATCH_TOKENS
        if batch and (full or len(chunk) > MAX_PADDING * len(batch[0])):
            yield batch
            batch = []
        batch.append(chunk)
    yield batch


def require_extra(need: str) -> None:
    if find_spec("sentence_transformers") is None:
        raise missing_extra(need, "sentence-transformers")


class TorchRunner:
    """A `Runner` over any sentence-transformers model in a folder, which it loads at once."""

    def __init__(self, folder: Path, static: bool, skipped: int) -> None:
        self.process = TorchProcess(functools.partial(TorchModel, folder, static, skipped))
        self.process.call(TorchModel.device)

    def __call__(self, chunks: Sequence[Ints]) -> Floats:
        return self.process.call(TorchModel.embed, chunks)
