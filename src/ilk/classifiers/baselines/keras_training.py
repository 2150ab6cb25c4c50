"""Training a network with Keras. Importing this module imports TensorFlow."""

import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax

from ilk.arrays import Floats, Ints
from ilk.classifiers.baselines import networks
from ilk.classifiers.baselines.networks import (
    ARCHITECTURES,
    Architecture,
    History,
    Layer,
    Lstm,
    Network,
)
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.baselines.tfidf import Tfidf
from ilk.classifiers.baselines.training_set import TrainingSet
from ilk.records import Progress

# Unless told otherwise, TensorFlow writes its start-up notes to standard error.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras

# TensorFlow mistakes a comparison's many networks for one that is traced over and over.
logging.getLogger("tensorflow").addFilter(lambda record: "retracing" not in record.getMessage())

MIN_LEMMA_COUNT, MIN_WORD_COUNT = 10, 2
MAX_TERMS = 20_000
SHORT_TEXT = 100  # words: about a paragraph
SGD_RATE = 0.01  # the MBTI study's
WORD_DROPOUT = 0.3
MAX_GRADIENT_NORM = 1.0  # an LSTM's gradient can explode over hundreds of words
PATIENCE = 5  # epochs with no better validation loss, after which Adam and RMSProp only overfit
TEMPERATURES = tuple(np.geomspace(1, 8, 25).tolist())
STEPS_PER_CALL = 64  # a small network's step takes less time than a call from Python
COMPILED_FROM = 500_000  # word ids: compiling takes seconds, and halves the time of an LSTM's epoch


def fit_network(spec: MethodSpec, training_set: TrainingSet, progress: Progress) -> Network | None:
    """None if no word is common enough for it to read."""
    architecture, texts = ARCHITECTURES[spec.model], training_set.queries.texts
    held_out = training_set.validation & architecture.validates
    train, vectorizer, words = np.flatnonzero(~held_out), None, None
    inputs: Any = training_set.queries.vectors
    if spec.needs_nltk:
        vectorizer = fit_vectorizer(spec, [texts[row] for row in train.tolist()])
        if not vectorizer.vocabulary:
            return None
        if spec.model == "lstm":
            words = len(vectorizer.vocabulary)
            inputs = vectorizer.sequences(texts, spec.length or networks.LENGTH)
            inputs = inputs[:, -max(inputs.any(axis=0).sum(), 1) :]
        else:
            inputs = vectorizer(texts)
    one_sigmoid = training_set.n_outputs == 2 and not training_set.multi_label
    targets = training_set.targets[:, 1:] if one_sigmoid else training_set.targets
    optimizer, epochs = spec.optimizer or architecture.optimizer, spec.epochs or architecture.epochs
    model = whole = build(architecture, inputs, words, targets.shape[1])
    row_space = None
    if spec.model == "deep" and optimizer == "sgd" and 2 * len(texts) < inputs.shape[1]:
        row_space = RowSpace(inputs.toarray(), whole)
        inputs = inputs @ row_space.basis
        row_space.start(model := build(architecture, inputs, words, targets.shape[1]))

    sigmoids = training_set.multi_label or targets.shape[1] == 1
    config = {
        "learning_rate": SGD_RATE if optimizer == "sgd" else architecture.adaptive_rate,
        "global_clipnorm": MAX_GRADIENT_NORM if words else None,
    }
    model.compile(
        optimizer=keras.optimizers.get({"class_name": optimizer, "config": config}),
        loss=_loss(targets[train], sigmoids, "balanced" in spec),
        steps_per_execution=1 if vectorizer else STEPS_PER_CALL,
        jit_compile=True if words and inputs.size >= COMPILED_FROM else "auto",
    )
    report = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda done, _: progress(f"Training {spec.name}", done, epochs)
    )
    validation = _Batches(inputs, targets, np.flatnonzero(held_out), architecture.batch)
    best_epoch = BestEpoch(validation, sigmoids, adaptive=optimizer != "sgd")
    losses = model.fit(
        _Batches(inputs, targets, train, architecture.batch),
        epochs=epochs,
        shuffle=False,
        verbose=0,
        callbacks=[report, best_epoch] if held_out.any() else [report],
    ).history["loss"]
    if row_space:
        row_space.finish(model)
    history = History(tuple(losses), tuple(best_epoch.losses))
    return as_network(whole, vectorizer, training_set.multi_label, history)


def fit_vectorizer(spec: MethodSpec, texts: Sequence[str]) -> Tfidf:
    """The MBTI study's lemmas, except that an LSTM reads every word of short texts.

    Without stop words, rare words and names, "Who was Galileo?" has nothing left.
    """
    placeholders = "placeholders" in spec
    if spec.model == "lstm" and np.median([len(text.split()) for text in texts]) < SHORT_TEXT:
        analyzer, min_count = "words and placeholders" if placeholders else "words", MIN_WORD_COUNT
    else:
        analyzer, min_count = "placeholders" if placeholders else "lemmas", MIN_LEMMA_COUNT
    return Tfidf.fit(analyzer, texts, min_count, MAX_TERMS)[0]


class BestEpoch(keras.callbacks.Callback):  # type: ignore[misc]
    """Keeps the weights of the epoch with the lowest validation loss.

    That loss is never weighted, or the few rows of the rarest labels would decide it. Adam and
    RMSProp are `adaptive`: they grow overconfident while their answers still improve. So their loss
    is taken at its best temperature, which the kept weights then include, and they stop early.
    """

    def __init__(self, batches: "_Batches", sigmoids: bool, adaptive: bool) -> None:
        super().__init__()
        self.losses: list[float] = []
        self._batches, self._sigmoids, self._adaptive = batches, sigmoids, adaptive
        self._best = 0
        self._weights: list[Floats] = []

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        batches = (self._batches[at] for at in range(len(self._batches)))
        answers = [(self.model.predict_on_batch(inputs), truth) for inputs, truth in batches]
        logits, targets = map(np.vstack, zip(*answers, strict=True))
        loss, temperature = min(
            (_cross_entropy(logits / each, targets, self._sigmoids), each)
            for each in (TEMPERATURES if self._adaptive else [1.0])
        )
        self.losses.append(loss)
        if epoch == 0 or loss < self.losses[self._best]:
            *hidden, kernel, bias = self.model.get_weights()
            self._best, self._weights = epoch, [*hidden, kernel / temperature, bias / temperature]
        elif self._adaptive and epoch - self._best >= PATIENCE:
            self.model.stop_training = True

    def on_train_end(self, logs: Any = None) -> None:
        self.model.set_weights(self._weights)


def _cross_entropy(logits: Floats, targets: Floats, sigmoids: bool) -> float:
    if sigmoids:
        return float(np.mean(np.logaddexp(0, logits) - targets * logits))
    return float(-np.mean(np.sum(targets * log_softmax(logits, axis=1), axis=1)))


class RowSpace:
    """A shortcut for few texts with many words, which leaves the result as it would have been.

    Plain SGD moves the first layer only within the span of the rows. So a model over their
    coordinates in that span, which are far fewer than the words, takes the very same steps.
    """

    def __init__(self, rows: Floats, whole: Any) -> None:
        self.basis: Floats = np.linalg.qr(rows.T)[0]
        self._whole = whole

    def start(self, small: Any) -> None:
        kernel, *rest = self._whole.get_weights()
        small.set_weights([self.basis.T @ kernel, *rest])

    def finish(self, small: Any) -> None:
        kernel, (trained, *rest) = self._whole.get_weights()[0], small.get_weights()
        self._whole.set_weights([kernel + self.basis @ (trained - self.basis.T @ kernel), *rest])


def as_network(
    model: Any, vectorizer: Tfidf | None, multi_label: bool, history: History
) -> Network:
    dense = [layer for layer in model.layers if isinstance(layer, keras.layers.Dense)]
    layers = tuple(
        Layer(each.kernel.numpy(), each.bias.numpy(), each.activation is keras.activations.relu)
        for each in dense
    )
    lstm = None
    if len(dense) < len(model.layers):
        embedding, kernel, recurrent, bias = model.get_weights()[:4]
        # Keras masks the padding, which comes first. Here the bias becomes the weights of one more
        # input, which is 1 for a word. Padding is all zeros, and so leaves the state at zero.
        embedding = np.column_stack([embedding, np.ones_like(embedding[:, 0])])
        embedding[0] = 0
        kernel = np.vstack([kernel, bias])
        lstm = Lstm(embedding, kernel, recurrent, np.zeros_like(bias), model.input_shape[1])
    return Network(vectorizer, lstm, layers, multi_label, history)


def build(architecture: Architecture, inputs: Any, words: int | None, outputs: int) -> Any:
    """A Keras model of logits. Each layer has its own seed, so no global generator is touched."""
    seeds, start = itertools.count(), keras.initializers
    layers = [keras.Input(inputs.shape[1:], dtype=inputs.dtype)]
    if words is not None:
        layers += _reading_layers(inputs, words, seeds)
    layers += [
        keras.layers.Dense(
            width, "relu" if relu else None, kernel_initializer=start.GlorotUniform(next(seeds))
        )
        for width, relu in (*architecture.hidden, (outputs, False))
    ]
    return keras.Sequential(layers)


def _reading_layers(ids: Ints, words: int, seeds: Iterator[int]) -> list[Any]:
    """An embedding and an LSTM, whose last state starts as a running sum over the whole text.

    Keras's own start forgets a quarter of the state at each word, so only a text's last few words
    would be learned from. Here the forget gate keeps a word for twice the median text's length, and
    the input gate is narrowed so that the sum stays small.
    """
    start, units = keras.initializers, networks.LSTM_UNITS
    forget = np.log(2 * max(np.median(np.count_nonzero(ids, axis=1)), 1))
    bias = np.repeat([-forget / 2, forget, 0, 0], units)
    embedding = keras.layers.Embedding(
        words + 1,
        networks.EMBEDDING_DIM,
        embeddings_initializer=start.RandomUniform(seed=next(seeds)),
        mask_zero=True,
    )
    dropout = keras.layers.Dropout(WORD_DROPOUT, noise_shape=(None, None, 1), seed=next(seeds))
    lstm = keras.layers.LSTM(
        units,
        kernel_initializer=start.GlorotUniform(next(seeds)),
        recurrent_initializer="zeros",
        bias_initializer=lambda _, dtype: keras.ops.convert_to_tensor(bias, dtype),
        unit_forget_bias=False,
        seed=next(seeds),
    )
    lstm.supports_masking = True  # it obeys the mask anyway, but would warn that the mask ends here
    return [embedding, dropout, lstm]


def _loss(targets: Floats, sigmoids: bool, balanced: bool) -> Callable[[Any, Any], Any]:
    """Cross-entropy. If `balanced`, all labels weigh the same, or each label's yes and no."""
    ops = keras.ops
    shares = targets.mean(axis=0).clip(0.5 / len(targets), 1 - 0.5 / len(targets))
    yes = no = np.ones_like(shares)
    if balanced:
        yes, no = 1 / shares / (2 if sigmoids else len(shares)), 0.5 / (1 - shares)

    def loss(truth: Any, logits: Any) -> Any:
        if not sigmoids:
            return -ops.sum(truth * yes * ops.log_softmax(logits), axis=1)
        each = ops.binary_crossentropy(truth, logits, from_logits=True)
        return ops.mean(each * (truth * yes + (1 - truth) * no), axis=1)

    return loss


class _Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Some rows, shuffled anew for each epoch, and the same way in every run."""

    def __init__(self, inputs: Any, targets: Floats, rows: Ints, size: int) -> None:
        super().__init__()
        self._inputs, self._targets, self._rows, self._size = inputs, targets, rows, size
        self._rng = np.random.default_rng(0)
        self.on_epoch_end()

    def __len__(self) -> int:
        return -(-len(self._rows) // self._size)

    def __getitem__(self, batch: int) -> tuple[Any, Floats]:
        rows = self._rows[batch * self._size : (batch + 1) * self._size]
        inputs = self._inputs[rows]
        # TensorFlow's sparse product is several times slower than its dense one.
        return inputs if isinstance(inputs, np.ndarray) else inputs.toarray(), self._targets[rows]

    def on_epoch_end(self) -> None:
        self._rows = self._rng.permutation(self._rows)
