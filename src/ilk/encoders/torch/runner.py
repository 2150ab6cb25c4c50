"""A model that sentence-transformers runs, as seen from ilk's own process."""

import functools
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from ilk.arrays import Floats, Ints
from ilk.encoders.torch.model import TorchModel
from ilk.encoders.torch.process import TorchProcess
from ilk.errors import missing_extra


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
