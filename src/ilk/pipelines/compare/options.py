"""What the caller of `compare` asks for, and which methods run when it does not say."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict

from ilk.classifiers.baselines.fitted import prepare
from ilk.classifiers.baselines.specs import LIKENESS_NAMES, MethodSpec
from ilk.errors import IlkError, InputError, missing_extra, quote
from ilk.pipelines.compare.experiment import Experiment
from ilk.records import Progress, no_progress
from ilk.validation import one_each, required_name

DEFAULT_METHODS = (
    "majority",
    *(name for name in LIKENESS_NAMES if name != "fast"),
    *["logistic", "tfidf", "hybrid", "mlp", "shallow", "deep", "lstm", "tree", "tree-pruned"],
)
MAX_FOLDS = 100
MAX_EPOCHS = MAX_WORDS = 10_000
# Roughly what takes one core two minutes.
QUICK_NETWORK_ROWS = 250_000
QUICK_LINEAR_WORK = 2_000_000_000  # characters x (labels + READING_COST)
READING_COST = 50
QUICK_TAGGING_CHARACTERS = 10_000_000

FilePath = str | os.PathLike[str]


class CompareOptions(TypedDict, total=False):
    methods: Iterable[str] | None
    """Names such as "knn" or "tree-pruned", or "all". Default: those that take minutes at most."""
    encoders: Iterable[str]
    """Other encoders, to compare with the collection's own."""
    folds: int | None
    """Cross-validate over this many. Default: as many of five as give enough test rows."""
    save: Iterable[str]
    """Baselines to fit on all the examples afterwards, and keep for `classify`."""
    epochs: int | None
    length: int | None
    """How many words of a text the LSTM reads."""
    report: FilePath | None
    vectors: Any
    """The test texts', in a collection that was built from your own."""
    progress: Progress


@dataclass(frozen=True)
class CheckedOptions:
    methods: Iterable[str] | None = None
    encoders: Iterable[str] = ()
    folds: int | None = None
    save: Iterable[str] = ()
    epochs: int | None = None
    length: int | None = None
    report: FilePath | None = None
    vectors: Any = None
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        check_count(self.folds, "folds", 2, MAX_FOLDS)
        check_count(self.epochs, "epochs", 1, MAX_EPOCHS)
        check_count(self.length, "length", 1, MAX_WORDS)
        check_report(self.report)

    def specs(self, methods: Iterable[str], option: str) -> list[MethodSpec]:
        given = names(methods, option)
        every = (each for name in given for each in (DEFAULT_METHODS if name == "all" else [name]))
        named = dict.fromkeys(map(MethodSpec.named, every))
        return [replace(spec, epochs=self.epochs, length=self.length) for spec in named]


def names(values: Iterable[str], option: str) -> list[str]:
    return [required_name(value, f"one of the {option}") for value in one_each(values, option)]


def check_count(value: object, name: str, least: int, most: int) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{name} is {quote(value)}; give a whole number from {least} to {most:,}")


def check_report(path: FilePath | None) -> None:
    """Fail now, not after the work."""
    if path is None:
        return
    if find_spec("matplotlib") is None:
        raise missing_extra("a report", "report")
    if Path(path).is_dir() or not os.access(Path(path).parent, os.W_OK):
        raise InputError(f"cannot write {path}; name a file in a folder that can be written")


def why_not(spec: MethodSpec, experiment: Experiment, in_a_hurry: bool) -> str | None:
    """The reason to leave out a method that was not asked for by name."""
    if in_a_hurry and _slow(spec, experiment):
        return "slow; ask for it with --methods"
    try:
        prepare(spec, experiment.labels, experiment.multi_label)
    except IlkError as error:
        return str(error)
    return None


def _slow(spec: MethodSpec, experiment: Experiment) -> bool:
    examples = experiment.examples
    characters, splits = sum(len(example.text) for example in examples), len(experiment.splits)
    if spec.family == "network":
        return spec.needs_nltk or len(examples) * splits > QUICK_NETWORK_ROWS
    if spec.family == "tree":
        return characters > QUICK_TAGGING_CHARACTERS
    if spec.model in ("tfidf", "hybrid"):
        return characters * splits * (len(experiment.labels) + READING_COST) > QUICK_LINEAR_WORK
    return False
