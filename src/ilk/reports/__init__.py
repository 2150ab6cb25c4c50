"""Results as pages, tables and sheets. Nothing here fits a model."""

import os
from importlib.util import find_spec
from pathlib import Path

from ilk.errors import InputError, missing_extra

FilePath = str | os.PathLike[str]


def check_report(path: FilePath | None) -> None:
    """Before the work, check that a page with charts can be written."""
    if path is None:
        return
    if find_spec("matplotlib") is None:
        raise missing_extra("a report", "report")
    if Path(path).is_dir() or not os.access(Path(path).parent, os.W_OK):
        raise InputError(f"cannot write {path}; name a file in a folder that can be written")
