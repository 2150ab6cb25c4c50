"""Finished parts of a job, kept so that a rerun resumes."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ilk.io.writer import explained, replacement

_OURS = re.compile(r"[0-9a-f]{40}\.json|\.ilk-\w+\.tmp")


class Parts:
    """A part is named by a hash of its texts and of all else that decides their answers.

    So a changed input, option or collection can never pick up a stale part.
    """

    def __init__(self, folder: Path, job: object) -> None:
        self._folder, self._job = folder, repr(job)
        with explained(str(folder)):
            folder.mkdir(exist_ok=True)

    def path(self, texts: Sequence[str]) -> Path:
        digest = hashlib.blake2b(json.dumps([self._job, texts]).encode(), digest_size=20)
        return self._folder / f"{digest.hexdigest()}.json"

    @staticmethod
    def write(path: Path, content: bytes) -> None:
        with explained(str(path)), replacement(path) as file:
            file.write(content)


def discard(folder: Path) -> None:
    """Delete the parts, and the folder if nothing else is in it."""
    for path in folder.iterdir():
        if _OURS.fullmatch(path.name):
            path.unlink()
    with suppress(OSError):
        folder.rmdir()
