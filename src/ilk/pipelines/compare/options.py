"""What the caller of `compare` asks for, and which methods can run."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral
from typing import Any, TypedDict

from ilk.classifiers.baselines import english
from ilk.classifiers.baselines.specs import LIKENESS_NAMES, MethodSpec
from ilk.errors import IlkError, InputError, missing_extra, parameter, quote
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


class CompareOptions(TypedDict, total=False):
    methods: Iterable[str] | None
    encoders: Iterable[str]
    folds: int | None
    save: Iterable[str]
    epochs: int | None
    length: int | None
    vectors: Any
    progress: Progress


@dataclass(frozen=True)
class CheckedOptions:
    methods: Iterable[str] | None = None
    encoders: Iterable[str] = ()
    folds: int | None = None
    save: Iterable[str] = ()
    epochs: int | None = None
    length: int | None = None
    vectors: Any = None
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        _check_count(self.folds, "folds", 2, MAX_FOLDS)
        _check_count(self.epochs, "epochs", 1, MAX_EPOCHS)
        _check_count(self.length, "length", 1, MAX_WORDS)

    def specs(self, methods: Iterable[str], option: str) -> list[MethodSpec]:
        given = names(methods, option)
        every = (each for name in given for each in (DEFAULT_METHODS if name == "all" else [name]))
        named = dict.fromkeys(map(MethodSpec.named, every))
        return [replace(spec, epochs=self.epochs, length=self.length) for spec in named]


def names(values: Iterable[str], option: str) -> list[str]:
    return [required_name(value, f"one of the {option}") for value in one_each(values, option)]


def _check_count(value: object, name: str, least: int, most: int) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{name} is {quote(value)}; give a whole number from {least} to {most:,}")


def prepare(spec: MethodSpec, experiment: Experiment) -> None:
    """Load what the method needs, or say why it cannot run on such labels or on this machine."""
    if spec.family == "tree" and experiment.multi_label:
        raise InputError(f"{spec.name} gives one label a text; choose another method")
    if "axes" in spec and (
        experiment.multi_label or not all(map(english.TYPE_CODE.fullmatch, experiment.labels))
    ):
        raise InputError(f"{spec.name} needs labels like INFP, one a text; leave out -axes")
    if spec.family == "tree":
        english.count_parts_of_speech(["a text"])
    elif spec.needs_nltk:
        english.lemmas("a text")
    if spec.family == "network":
        if not (find_spec("keras") and find_spec("tensorflow")):
            raise missing_extra(spec.name, "neural")
        import_module("ilk.classifiers.baselines.keras_training")


def why_skipped(spec: MethodSpec, experiment: Experiment, skip_slow: bool) -> str | None:
    """The reason, if any, to leave out a method that was not asked for by name."""
    if skip_slow and _slow(spec, experiment):
        return f"slow; ask for it with {parameter('methods')}"
    try:
        prepare(spec, experiment)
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
