"""Fine-tuning a transformer so that each label's texts gather around a vector of its own.

The loss is a softmax over cosines with a margin. Unlike a loss on pairs, it needs one pass
through the model per example, and compares each example with every label. A second term
holds each text near its untuned vector: collapsed labels would attract off-topic text.
"""

import functools
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ilk.arrays import Floats, Ints, Sparse, unit
from ilk.encoders.failures import as_encoder_error
from ilk.encoders.layout import Layout
from ilk.encoders.loading import source_of
from ilk.encoders.preparation import prepare
from ilk.encoders.prepared import PreparedEncoder
from ilk.encoders.source import folder_source
from ilk.encoders.torch.model import TorchModel
from ilk.encoders.torch.process import TorchProcess
from ilk.encoders.tuned import TunedEncoder, require_storable
from ilk.records import Progress

# Chosen on validation sets, for all collections alike.
SCALE, MARGIN = 15.0, 0.15
LEARNING_RATE, REFERENCE_WIDTH = (
    1e-4,
    384,
)  # a wider model takes a rate that is smaller in proportion
LABEL_LEARNING_RATE = 1e-3
WARM_UP = 0.1
BATCH, SMALL_BATCH = 32, 16
MIN_STEPS = 300  # below it, batches are small
MIN_EPOCHS, MAX_EPOCHS, EXAMPLES_TO_SEE = 3, 8, 12_000
TOKEN_DROPOUT = 0.05
ANCHOR_WEIGHT = 1.5  # the weight of staying near a text's untuned vector
MAX_TRAINING_TOKENS = 128  # a longer text gives a random window in each epoch
BATCHES_PER_BUCKET = 50  # batches that are sorted by length together, to save padding


@dataclass(frozen=True)
class TuningSet:
    """`texts` are token ids, and each row of `targets` sums to 1."""

    texts: Sequence[Ints]
    targets: Sparse
    untuned: Floats
    """The texts' vectors before tuning, at length 1."""
    seen: Ints
    """See `TunedEncoder.seen`."""


@dataclass(frozen=True)
class TuningRun:
    encoder: TunedEncoder
    epochs: float
    seconds: float
    device: str


def train(
    base: PreparedEncoder, tuning_set: TuningSet, seconds: float, progress: Progress
) -> TuningRun:
    """Train for the usual epochs, or for `seconds` if those end first, and export the result."""
    require_storable(base.spec, base.model_config, base.verified_folder())
    with tempfile.TemporaryDirectory(prefix="ilk-") as scratch, closing(_trainer(base)) as trainer:
        with _training(base):
            device = trainer.call(_Trainer.begin, unit(tuning_set.targets.T @ tuning_set.untuned))
        start = time.monotonic()
        epochs = _train_epochs(trainer, base, tuning_set, seconds, progress)
        spent = time.monotonic() - start

        progress("Exporting", 0, 1)
        saved, prepared = Path(scratch, "saved"), Path(scratch, "prepared")
        with _training(base):
            trainer.call(_Trainer.save, saved)
            trainer.close()
            model_config = prepare(Layout(folder_source(str(saved))), base.model_config, prepared)
        require_storable(base.spec, model_config, prepared)
        encoder = TunedEncoder.of(base.spec, prepared, tuning_set.seen)
        return TuningRun(encoder, epochs, spent, device)


class _Trainer(TorchModel):
    """The part of training that needs torch."""

    def begin(self, labels: Floats) -> str:
        """Start from these vectors of the labels. Returns the device."""
        import torch

        torch.manual_seed(0)
        self._labels = torch.tensor(labels, device=self.device(), requires_grad=True)
        self._weights = self.trainable()
        groups = [{"params": self._weights}, {"params": [self._labels]}]
        self._optimizer = torch.optim.AdamW(groups, fused=True)
        return self.device()

    def step(
        self, chunks: list[Ints], targets: Floats, untuned: Floats, rates: list[float]
    ) -> None:
        """`rates` are for the model's weights and for the labels."""
        import torch
        from torch.nn.functional import cosine_similarity, cross_entropy, normalize

        for group, rate in zip(self._optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        vectors = self.forward(chunks)
        wanted, before = (torch.tensor(each, device=self.device()) for each in (targets, untuned))
        cosines = normalize(vectors) @ normalize(self._labels).T
        loss: Any = cross_entropy(SCALE * (cosines - MARGIN * (wanted > 0)), wanted)
        (loss - ANCHOR_WEIGHT * cosine_similarity(vectors, before).mean()).backward()
        torch.nn.utils.clip_grad_norm_(self._weights, 1.0, foreach=True)
        self._optimizer.step()
        self._optimizer.zero_grad()


def _trainer(base: PreparedEncoder) -> TorchProcess[_Trainer]:
    source = source_of(base.spec)
    for file in Layout(source).torch_files():
        source.path(file)
    static, skipped = base.model_config.static, base.tokenizer.n_unpooled
    return TorchProcess(functools.partial(_Trainer, source.folder, static, skipped))


def _train_epochs(
    trainer: TorchProcess[_Trainer],
    base: PreparedEncoder,
    tuning_set: TuningSet,
    seconds: float,
    progress: Progress,
) -> float:
    """Returns the epochs done. The schedule follows steps or time, whichever is further on."""
    count = len(tuning_set.texts)
    epochs = int(np.clip(EXAMPLES_TO_SEE // count, MIN_EPOCHS, MAX_EPOCHS))
    size = BATCH if epochs * count >= 2 * MIN_STEPS * BATCH else SMALL_BATCH
    rates = (
        LEARNING_RATE * min(1, REFERENCE_WIDTH / tuning_set.untuned.shape[1]),
        LABEL_LEARNING_RATE,
    )
    random, start, done = np.random.default_rng(0), time.monotonic(), 0

    for rows in _batches(tuning_set.texts, epochs, size, random):
        fraction = max((done + size / 2) / (epochs * count), (time.monotonic() - start) / seconds)
        if done and fraction >= 1:
            break
        rate_factor = max(min(fraction / WARM_UP, (1 - fraction) / (1 - WARM_UP)), 0)
        augmented = [_augment(tuning_set.texts[row], random) for row in rows]
        chunks = [base.tokenizer.chunks(text)[0] for text in augmented]
        targets, untuned = tuning_set.targets[rows].toarray(), tuning_set.untuned[rows]
        step_rates = [rate_factor * rate for rate in rates]
        with _training(base):
            trainer.call(_Trainer.step, chunks, targets, untuned, step_rates)
        done += len(rows)
        progress("Tuning", done, max(done, round(done / min(fraction, 1))))
    return done / count


def _training(base: PreparedEncoder) -> AbstractContextManager[None]:
    """Raises failures as `EncoderError`. Keep `progress` outside: its errors are the caller's."""
    return as_encoder_error(f"cannot tune the encoder {base.spec.name}", "check the free memory")


def _batches(
    texts: Sequence[Ints], epochs: int, size: int, random: np.random.Generator
) -> Iterator[Ints]:
    lengths = np.minimum([len(text) for text in texts], MAX_TRAINING_TOKENS)
    for _ in range(epochs):
        order = random.permutation(len(texts))
        for bucket in np.array_split(order, math.ceil(len(order) / (BATCHES_PER_BUCKET * size))):
            bucket = bucket[np.argsort(lengths[bucket], kind="stable")]
            batches = np.array_split(bucket, math.ceil(len(bucket) / size))
            yield from (batches[place] for place in random.permutation(len(batches)))


def _augment(tokens: Ints, random: np.random.Generator) -> Ints:
    """A random window of the text with a few tokens left out, so that no one word can decide."""
    tokens = tokens[random.integers(max(len(tokens) - MAX_TRAINING_TOKENS, 0) + 1) :][
        :MAX_TRAINING_TOKENS
    ]
    dropped = int(TOKEN_DROPOUT * len(tokens) + random.random()) if len(tokens) > 3 else 0
    return np.delete(tokens, random.permutation(len(tokens))[:dropped])
