"""A transformer that was tuned on a collection: a prepared encoder's folder, kept as one zip."""

import functools
import io
import zipfile
from pathlib import Path

import numpy as np

from ilk.arrays import Ints
from ilk.encoders.base import EncoderSpec, fitted_spec
from ilk.encoders.model_config import ModelConfig
from ilk.encoders.prepared import GRAPH, PreparedEncoder, is_graph_file
from ilk.errors import InputError

TUNED = "tuned:"
"""A tuned encoder's name is this prefix and its base model's name."""
SEEN = "seen.npy"
MAX_GRAPH_BYTES = 2**31 - 1  # a graph in a zip must hold its weights, and this is protobuf's limit


def require_storable(base: EncoderSpec, model_config: ModelConfig, prepared: Path) -> None:
    if model_config.backend == "torch":
        raise InputError(f"{base.name} cannot be exported to ONNX; tune another encoder")
    graph = (file for file in prepared.iterdir() if is_graph_file(file.name))
    if sum(file.stat().st_size for file in graph) > MAX_GRAPH_BYTES:
        raise InputError(
            f"{base.name} exports to over 2 GiB, too much to store; tune a smaller one"
        )


class TunedEncoder(PreparedEncoder):
    def __init__(self, spec: EncoderSpec, archive: bytes) -> None:
        self.archive = archive
        super().__init__(spec, zipfile.Path(io.BytesIO(archive)))

    @classmethod
    def of(cls, base: EncoderSpec, prepared: Path, seen: Ints) -> "TunedEncoder":
        import onnx

        np.save(prepared / SEEN, seen)
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for path in sorted(filter(Path.is_file, prepared.iterdir())):
                if path.name == GRAPH:  # with the weights that lie beside it
                    archive.writestr(zipfile.ZipInfo(GRAPH), onnx.load(path).SerializeToString())
                elif path.name == SEEN or not is_graph_file(path.name):
                    archive.writestr(zipfile.ZipInfo(path.name), path.read_bytes())
        content = file.getvalue()
        return cls(fitted_spec(TUNED + base.name, base.revision, content), content)

    def warm(self) -> None:
        _ = self.seen
        super().warm()

    def _remedy(self) -> str:
        return "tune it again, or go back with `ilk undo`"

    @functools.cached_property
    def seen(self) -> Ints:
        """Keys of the texts and groups that it was trained on."""
        return self._array(SEEN)
