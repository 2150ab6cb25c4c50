"""The names of the methods that `compare` knows: a model, then variants, as in `tree-pruned`."""

from dataclasses import dataclass
from typing import Literal

from ilk import options
from ilk.classifiers.registry import METHODS, parameters_of
from ilk.errors import InputError, quote

Family = Literal["majority", "likeness", "linear", "network", "tree"]

_OPTIMIZERS = ("sgd", "adam", "rmsprop")
SAMPLINGS = (*(f"{way}{share}" for way in ("over", "under") for share in (25, 50, 75)), "ensemble")
_Choices = tuple[tuple[str, ...], ...]
_METRICS: _Choices = (("euclidean",),)
_LINEAR: _Choices = (("axes",), ("balanced",))
_ON_VECTORS: _Choices = (("axes",), _OPTIMIZERS, ("balanced",))
_ON_LEMMAS: _Choices = (*_ON_VECTORS, ("placeholders",))
# Each model's family, and its variants: a name may have one of each group.
MODELS: dict[str, tuple[Family, _Choices]] = {
    "majority": ("majority", ()),
    **{name: ("likeness", _METRICS if "metric" in parameters_of(name) else ()) for name in METHODS},
    "logistic": ("linear", _LINEAR),
    "tfidf": ("linear", _LINEAR),
    "hybrid": ("linear", _LINEAR),
    "mlp": ("network", _ON_VECTORS),
    "shallow": ("network", _ON_VECTORS),
    "deep": ("network", _ON_LEMMAS),
    "lstm": ("network", _ON_LEMMAS),
    "tree": ("tree", (SAMPLINGS, ("pruned",))),
}
LIKENESS_NAMES = [
    method + variant
    for method in METHODS
    for variant in (("", "-euclidean") if "metric" in parameters_of(method) else ("",))
]


@dataclass(frozen=True)
class MethodSpec:
    model: str
    variants: tuple[str, ...] = ()
    epochs: int | None = None
    """For a network, in place of its own number."""
    length: int | None = None
    """How many words of a text the LSTM reads."""
    threshold: float | None = None
    """For a method of likeness, in place of the calibrated one."""
    k: int = options.K.default
    weighted: bool = options.WEIGHTED.default

    @classmethod
    def named(cls, name: str) -> "MethodSpec":
        """Variants may come in any order; `name` then gives them in one."""
        model, *given = str(name).split("-")
        if model not in MODELS:
            raise InputError(f"unknown method {quote(name)}; choose from {', '.join(MODELS)}")
        groups = MODELS[model][1]
        chosen = [next((each for each in given if each in group), None) for group in groups]
        if len(variants := tuple(filter(None, chosen))) < len(given):
            offered = ", ".join(f"-{'|'.join(group)}" for group in groups)
            raise InputError(
                f"unknown method {quote(name)}; {model} takes {offered or 'no variant'}"
            )
        return cls(model, variants)

    def __contains__(self, variant: str) -> bool:
        return variant in self.variants

    @property
    def name(self) -> str:
        plain = "-".join((self.model, *self.variants))
        return plain if self.threshold is None else f"{plain} at {self.threshold:g}"

    @property
    def family(self) -> Family:
        return MODELS[self.model][0]

    @property
    def reads_vectors(self) -> bool:
        return self.family == "likeness" or self.model in ("logistic", "hybrid", "mlp", "shallow")

    @property
    def needs_nltk(self) -> bool:
        return self.model in ("deep", "lstm", "tree")

    @property
    def optimizer(self) -> str | None:
        return next((each for each in self.variants if each in _OPTIMIZERS), None)

    @property
    def sampling(self) -> str | None:
        return next((each for each in self.variants if each in SAMPLINGS), None)
