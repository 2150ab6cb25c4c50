"""The three studies that ilk grew from, each as experiments for the code of `compare`."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ilk.errors import InputError, missing_extra, quote
from ilk.records import Progress, no_progress
from ilk.reports import FilePath, check_report
from ilk.store import Store
from ilk.studies.findings import Study

__all__ = ["STUDIES", "Study", "run_study"]

STUDIES = {
    "freud": ("nltk", "matplotlib", "keras", "gensim"),
    "mbti": ("nltk", "matplotlib", "keras", "wordcloud"),
    "moma": ("nltk", "matplotlib"),
}
"""Each with the libraries that it needs."""


def run_study(
    store: Store,
    name: str,
    data: FilePath,
    *,
    quick: bool = False,
    report: FilePath | None = None,
    epochs: int | None = None,
    length: int | None = None,
    progress: Progress = no_progress,
) -> Study:
    """`data` is the study's folder or its parent. `epochs` and `length` are for MBTI's Model 2."""
    if name not in STUDIES:
        raise InputError(f"unknown study {quote(name)}; choose from {', '.join(STUDIES)}")
    if name != "mbti" and (epochs, length) != (None, None):
        raise InputError("only the study mbti takes epochs and a length; leave them out")
    if not all(map(find_spec, STUDIES[name])):
        raise missing_extra(f"the study {name}", "studies")
    from ilk.pipelines.compare.options import CheckedOptions
    from ilk.studies.runner import StudyRunner
    from ilk.studies.sources import Folder

    options = CheckedOptions(epochs=epochs, length=length, progress=progress)
    check_report(report)
    runner = StudyRunner(store, Folder(Path(data), name), quick, options, report)
    return runner.finish(import_module(f"ilk.studies.{name}").study(runner))
