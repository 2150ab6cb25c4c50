"""Running a model through sentence-transformers, on a GPU where there is one."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ilk.arrays import Floats, Ints
from ilk.encoders.hub import progress_bars, silence_telemetry
from ilk.errors import missing_extra
from ilk.parallel import ProcessLock, cores

BATCH_PIECES = 4096  # padding included; it bounds the memory that attention takes
MOST_PADDING = 1.25  # a batch's longest chunk over its shortest

Result = TypeVar("Result")

_turn = ProcessLock()


def require_extra(name: str) -> None:
    if find_spec("sentence_transformers") is None:
        raise missing_extra(f"the encoder {name}", "sentence-transformers")


class TorchModel:
    """A `Runner` over any sentence-transformers model in a folder."""

    def __init__(self, folder: Path, static: bool, skipped: int) -> None:
        self._model = _apart(lambda: _load(folder))
        self._static, self._skipped = static, skipped

    def __call__(self, chunks: Sequence[Ints]) -> Floats:
        order = np.argsort([len(chunk) for chunk in chunks], kind="stable")
        batches = _like_lengths([chunks[row] for row in order])
        vectors = np.concatenate(_apart(lambda: list(map(self._run, batches))))
        return vectors[np.argsort(order)]

    def piece_table(self) -> Floats | None:
        """The input embeddings, if the model shows them."""
        first = self._model[0]
        try:
            table = first.embedding if self._static else first.auto_model.get_input_embeddings()
            weights: Floats = table.weight.detach().cpu().numpy()
        except (AttributeError, NotImplementedError):
            return None
        return weights

    def _run(self, chunks: list[Ints]) -> Floats:
        import torch

        sizes = np.array([len(chunk) for chunk in chunks])
        ids = np.concatenate(chunks)
        arrays = {"input_ids": ids, "offsets": np.cumsum(sizes) - sizes}
        if not self._static:
            mask = np.arange(sizes.max()) < sizes[:, None]
            arrays = {"input_ids": np.zeros(mask.shape, np.int64), "attention_mask": mask}
            arrays["input_ids"][mask] = ids
        features: dict[str, Any] = {
            name: torch.as_tensor(values, dtype=torch.int64, device=self._model.device)
            for name, values in arrays.items()
        }
        if self._skipped:
            features["prompt_length"] = self._skipped
        with torch.inference_mode():
            vectors: Floats = self._model(features)["sentence_embedding"].cpu().numpy()
        return vectors


def _load(folder: Path) -> Any:
    silence_telemetry()
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    bars: Any = logging
    shown = bars.is_progress_bar_enabled()
    with progress_bars(wanted=False):
        bars.disable_progress_bar()
        try:
            model = SentenceTransformer(str(folder), trust_remote_code=False, local_files_only=True)
        finally:
            if shown:
                bars.enable_progress_bar()
    return model.float().eval()


def _apart(task: Callable[[], Result]) -> Result:
    """Run `task` on all cores from a thread of its own, one task at a time.

    OpenMP keeps a pool for each thread that calls it, and a pool inherited through `fork` hangs.
    This one ends with its thread.
    """
    import torch

    def run() -> Result:
        threads = torch.get_num_threads()
        torch.set_num_threads(cores())
        try:
            return task()
        finally:
            torch.set_num_threads(threads)

    with _turn, ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


def _like_lengths(chunks: Sequence[Ints]) -> Iterator[list[Ints]]:
    """Batches of chunks, which must come shortest first."""
    batch: list[Ints] = []
    for chunk in chunks:
        full = (len(batch) + 1) * len(chunk) > BATCH_PIECES
        if batch and (full or len(chunk) > MOST_PADDING * len(batch[0])):
            yield batch
            batch = []
        batch.append(chunk)
    yield batch
