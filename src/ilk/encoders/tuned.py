"""A transformer that was tuned on a collection: a prepared encoder's folder, kept as one zip."""

import functools
import io
import zipfile
from pathlib import Path

import numpy as np

from ilk.arrays import Ints
from ilk.encoders.base import EncoderSpec, fitted_spec
from ilk.encoders.prepared import PreparedEncoder

TUNED = "tuned:"
"""What a tuned encoder's name has before that of its base model."""
SEEN = "seen.npy"


class TunedEncoder(PreparedEncoder):
    def __init__(self, spec: EncoderSpec, archive: bytes) -> None:
        self.archive = archive
        super().__init__(spec, zipfile.Path(io.BytesIO(archive)))

    @classmethod
    def of(cls, base: EncoderSpec, prepared: Path, seen: Ints) -> "TunedEncoder":
        np.save(prepared / SEEN, seen)
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            for path in sorted(filter(Path.is_file, prepared.iterdir())):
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
