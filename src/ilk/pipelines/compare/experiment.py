"""What is to be compared, and what it is run with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ilk.arrays import Ints
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.config import RejectionPolicy
from ilk.encoders import DEFAULT_MODEL, WORD2VEC, Encoder
from ilk.encoders.embeddings import Embeddings
from ilk.pipelines.compare.predictions import Predictions
from ilk.pipelines.compare.splits import TrainTestSplit, fold_splits, stratified_folds
from ilk.records import Example, Progress, no_progress
from ilk.storage import Storage, embedding_cache
from ilk.text.keys import text_keys

EncoderChoice = str | Encoder
"""An encoder, or its name. Word2Vec, by name, is fitted on the training rows of each split."""


def name_of(source: EncoderChoice) -> str:
    return source if isinstance(source, str) else source.spec.name


@dataclass(frozen=True)
class Experiment:
    """Unless multi-label, a test row with no label is out of scope, and should be rejected."""

    examples: Sequence[Example]
    specs: Sequence[MethodSpec] = ()
    fold_groups: Ints = field(default_factory=lambda: np.arange(0))
    """Per example, a key. Those that share one are never split, and are resampled together."""
    splits: Sequence[TrainTestSplit] = ()
    description: str = ""
    """Of the splits, for a report."""
    encoders: Sequence[EncoderChoice] = (DEFAULT_MODEL,)
    multi_label: bool = False
    group: str | None = None
    policy: RejectionPolicy = field(default_factory=RejectionPolicy)
    measure: str = "accuracy"
    """The metric by which methods are ranked."""
    notes: Sequence[str] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted({label for example in self.examples for label in example.labels}))

    def in_folds(self, groups: Ints, count: int, description: str, only_one: bool = False) -> Self:
        """Split into `count` stratified folds, of which all are tested or `only_one`."""
        splits = fold_splits(stratified_folds(self.examples, groups, count))
        splits = splits[:1] if only_one else splits
        return replace(self, fold_groups=groups, splits=splits, description=description)

    def in_scope(self, predictions: Predictions) -> Predictions:
        if self.multi_label:
            return predictions
        return predictions.take(np.flatnonzero(predictions.truth.any(axis=1)))


@dataclass
class RunContext:
    """What the experiments of one call share: the embedding cache, and the progress callback."""

    storage: Storage
    progress: Progress = no_progress
    uncached_encoder: str | None = None
    """The one encoder whose new vectors do not go into the cache."""
    times_encoders: bool = False
    """Whether speeds include encoding. To time it, a few texts are encoded again."""
    known: dict[str, Embeddings] = field(default_factory=dict)
    """By fingerprint, the vectors that the user gave and those read so far."""

    def embed(self, encoder: Encoder, texts: Sequence[str]) -> Embeddings:
        storage, name, fingerprint = self.storage, encoder.spec.name, encoder.spec.fingerprint
        if name == WORD2VEC:  # quick, and fitted for one split only
            return embedding_cache.embed(storage, encoder, texts, progress=self.progress)
        known, save = self.known.get(fingerprint), name != self.uncached_encoder
        if known is not None and np.isin(text_keys(texts), known.keys).all():
            return known
        if save:
            storage.create()
        found = embedding_cache.embed(
            storage, encoder, texts, given=known, resumable=save, progress=self.progress
        )
        if save:
            embedding_cache.save(storage, fingerprint, found)
        if known is not None:
            keys, rows = np.unique(np.concatenate([known.keys, found.keys]), return_index=True)
            found = Embeddings(keys, np.concatenate([known.vectors, found.vectors])[rows])
        self.known[fingerprint] = found
        return found
