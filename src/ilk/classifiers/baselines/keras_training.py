"""Training a network with Keras. Importing this module imports TensorFlow."""

import itertools
import logging
import os
from collections.abc import Callable
from typing import Any

import numpy as np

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

MIN_LEMMA_COUNT = 10
MAX_LEMMAS = 20_000
LEARNING_RATES = {"sgd": 0.01, "adam": 0.001, "rmsprop": 0.001}
PATIENCE = 5  # epochs with no better validation loss, after which Adam and RMSProp only overfit
STEPS_PER_CALL = 64  # a small network's step takes less time than a call from Python


def fit_network(spec: MethodSpec, training_set: TrainingSet, progress: Progress) -> Network | None:
    """None if no word is common enough for it to read."""
    architecture, texts = ARCHITECTURES[spec.model], training_set.queries.texts
    held_out = training_set.validation & architecture.validates
    train, vectorizer = np.flatnonzero(~held_out), None
    inputs: Any = training_set.queries.vectors
    if spec.needs_nltk:
        analyzer = "placeholders" if "placeholders" in spec else "lemmas"
        train_texts = [texts[row] for row in train.tolist()]
        vectorizer, _ = Tfidf.fit(analyzer, train_texts, MIN_LEMMA_COUNT, MAX_LEMMAS)
        if not vectorizer.vocabulary:
            return None
        if spec.model == "lstm":
            inputs = vectorizer.sequences(texts, spec.length or networks.LENGTH)
            inputs = inputs[:, -max(inputs.any(axis=0).sum(), 1) :]
        else:
            inputs = vectorizer(texts)
    one_sigmoid = training_set.n_outputs == 2 and not training_set.multi_label
    targets = training_set.targets[:, 1:] if one_sigmoid else training_set.targets
    words = len(vectorizer.vocabulary) if vectorizer and spec.model == "lstm" else None
    optimizer, epochs = spec.optimizer or architecture.optimizer, spec.epochs or architecture.epochs
    model = whole = build(architecture, inputs, words, targets.shape[1])
    row_space = None
    if spec.model == "deep" and optimizer == "sgd" and 2 * len(texts) < inputs.shape[1]:
        row_space = RowSpace(inputs.toarray(), whole)
        inputs = inputs @ row_space.basis
        row_space.start(model := build(architecture, inputs, words, targets.shape[1]))

    sigmoids = training_set.multi_label or targets.shape[1] == 1
    config = {"learning_rate": LEARNING_RATES[optimizer]}
    model.compile(
        optimizer=keras.optimizers.get({"class_name": optimizer, "config": config}),
        loss=_loss(targets[train], sigmoids, "balanced" in spec),
        steps_per_execution=1 if vectorizer else STEPS_PER_CALL,
    )
    callbacks = [
        keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda done, _: progress(f"Training {spec.name}", done, epochs)
        )
    ]
    validation = None
    if held_out.any():
        validation = _Batches(inputs, targets, np.flatnonzero(held_out), architecture.batch)
        patience = epochs if optimizer == "sgd" else PATIENCE
        callbacks.append(
            keras.callbacks.EarlyStopping(patience=patience, restore_best_weights=True)
        )
    losses = model.fit(
        _Batches(inputs, targets, train, architecture.batch),
        validation_data=validation,
        epochs=epochs,
        shuffle=False,
        verbose=0,
        callbacks=callbacks,
    ).history
    history = History(tuple(losses["loss"]), tuple(losses.get("val_loss", ())))
    if row_space:
        row_space.finish(model)
    return as_network(whole, vectorizer, training_set.multi_label, history)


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
        lstm = Lstm(embedding, kernel, recurrent, bias, model.input_shape[1])
    return Network(vectorizer, lstm, layers, multi_label, history)


def build(architecture: Architecture, inputs: Any, words: int | None, outputs: int) -> Any:
    """A Keras model of logits. Each layer has its own seed, so no global generator is touched."""
    seeds, start = itertools.count(), keras.initializers
    layers = [keras.Input(inputs.shape[1:], dtype=inputs.dtype)]
    if words is not None:
        layers += [
            keras.layers.Embedding(
                words + 1,
                networks.EMBEDDING_DIM,
                embeddings_initializer=start.RandomUniform(seed=next(seeds)),
            ),
            keras.layers.LSTM(
                networks.LSTM_UNITS,
                kernel_initializer=start.GlorotUniform(next(seeds)),
                recurrent_initializer=start.Orthogonal(seed=next(seeds)),
            ),
        ]
    layers += [
        keras.layers.Dense(
            width, "relu" if relu else None, kernel_initializer=start.GlorotUniform(next(seeds))
        )
        for width, relu in (*architecture.hidden, (outputs, False))
    ]
    return keras.Sequential(layers)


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
