"""ilk as a scikit-learn estimator. It works in memory, and makes no store."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from ilk import options, validation
from ilk.classifiers.calibration import KEPT
from ilk.classifiers.methods import Method
from ilk.classifiers.registry import METHODS
from ilk.config import RejectionPolicy, Settings
from ilk.encoders import DEFAULT_MODEL
from ilk.errors import InputError
from ilk.model.in_memory import InMemoryModel
from ilk.records import Example, Metric


class IlkClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies texts: a list, an array, or one column of a table.

    `y` is one label per text, of any type, or a 0/1 matrix for several labels a text. `predict`
    gives a class for every text, unless `reject_label` is set: rejected texts then get that label,
    and `keep` is the share of in-scope texts that are not rejected. The other parameters are those
    of `Store.build` and `Collection.classify`. A pickle loads only in the release that made it.

    For a matrix, `classes_` numbers its columns. With just two columns, it is instead each
    column's values, `[[0, 1], [0, 1]]`, as in scikit-learn's multi-output classifiers.
    """

    def __init__(
        self,
        encoder: str | None = None,
        method: str = options.METHOD.default,
        k: int = options.K.default,
        metric: Metric = options.METRIC.default,
        weighted: bool = options.WEIGHTED.default,
        fast_lane: bool = options.FAST_LANE.default,
        keep: float = options.KEEP.default,
        reject_label: Any = None,
    ) -> None:
        self.encoder = encoder
        self.method = method
        self.k = k
        self.metric = metric
        self.weighted = weighted
        self.fast_lane = fast_lane
        self.keep = keep
        self.reject_label = reject_label

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        texts, y = _texts(X), y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        self._method()
        check_consistent_length(texts, y)
        check_classification_targets(y)
        if multi_label := type_of_target(y) == "multilabel-indicator":
            self._labels, given = np.arange(y.shape[1]), y > 0
            label_sets = [tuple(sorted(map(str, np.flatnonzero(row)))) for row in given]
            self.class_prior_ = given.mean(axis=0)
        else:
            self._labels, columns = np.unique(column_or_1d(y, warn=True), return_inverse=True)
            label_sets = [(str(label),) for label in self._labels[columns]]
            self.class_prior_ = np.bincount(columns) / len(columns)
        # Scorers take two classes for a binary target, and would drop a column of probabilities.
        looks_binary = multi_label and len(self._labels) == 2
        self.classes_ = np.array([[0, 1], [0, 1]]) if looks_binary else self._labels
        validation.check_label_limit(set(self._labels))
        policy = RejectionPolicy(validation.as_share(self.keep, "keep"))
        settings = Settings(multi_label, policy=policy)
        examples = [e for e in map(Example, texts, label_sets) if e.text.strip()]
        if not any(example.labels for example in examples):
            raise InputError("there are no labelled texts to fit on; give at least one")
        self.fitted_ = InMemoryModel.fit(examples, self.encoder or DEFAULT_MODEL, settings)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        _, applies, kept = self._answer(X)
        if self.fitted_.snapshot.entry.settings.multi_label:
            return (applies & kept[:, None]).astype(int)
        best: NDArray[Any] = self.classes_[applies.argmax(axis=1)]
        if self.reject_label is None:
            return best
        if isinstance(self.reject_label, str) != isinstance(self.classes_[0], str):
            raise InputError("reject_label and the labels must be all strings or all numbers")
        return np.where(kept, best, np.array([self.reject_label]))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """(texts, classes), in the order of `classes_`. An empty text gets the classes' shares."""
        return self._answer(X)[0]

    def _method(self) -> Method:
        if self.method not in METHODS:
            raise InputError(f"unknown method {self.method!r}; choose from {', '.join(METHODS)}")
        reject = self.reject_label is not None
        return Method(
            self.method, self.k, self.metric, self.weighted, reject=reject, fast_lane=self.fast_lane
        )

    def _answer(self, X: Any) -> tuple[NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]:
        check_is_fitted(self)
        texts, points = _texts(X), self.fitted_.snapshot.points
        answers = self.fitted_.answer(texts, self._method())
        column = {str(label): place for place, label in enumerate(self._labels)}
        columns = [column[label] for label in points.labels]
        probabilities = np.zeros((len(texts), len(self.classes_)))
        applies = np.zeros(probabilities.shape, bool)
        probabilities[:, columns] = answers.probabilities
        probabilities[np.isnan(answers.familiarity)] = self.class_prior_
        if points.multi_label:
            applies[:, columns] = answers.applies
        else:
            probabilities /= probabilities.sum(axis=1, keepdims=True)
            blank = np.isnan(answers.familiarity)
            best = np.where(blank, self.class_prior_.argmax(), np.take(columns, answers.best))
            applies[np.arange(len(texts)), best] = True
        return probabilities, applies, answers.reasons == KEPT


def _texts(X: Any) -> Sequence[str]:
    if getattr(X, "ndim", 1) == 2:
        if X.shape[1] != 1:
            raise InputError(f"X has {X.shape[1]} columns; pass the one that holds the texts")
        X = np.asarray(X)[:, 0]
    return validation.as_texts(X, "X")
