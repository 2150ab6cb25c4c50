"""`Blend` and its two heads on made-up arrays, against NumPy and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

from ilk.arrays import softmax, unit
from ilk.classifiers import blend, heads, kernel
from ilk.classifiers.base import Points, Queries
from ilk.classifiers.blend import Blend
from ilk.classifiers.heads import TrainingTexts, fit_heads, label_phrase
from ilk.encoders import TokenBatch
from ilk.index.vectors import Segment, VectorIndex

DEFAULT_MIX, *_ = MIXES = blend.mixes(multi_label=False)
LABELS = ("a", "b", "c")
CENTERS = np.eye(4, 24)  # the fourth belongs to no label
TOKEN_EMBEDDINGS = np.random.default_rng(0).normal(size=(40, 8)).astype("f4")


def texts_of(classes, seed, token_classes=None, noise=0.15):
    """Vectors around each class's center, with four tokens from the class's own ten."""
    random = np.random.default_rng(seed)
    vectors = CENTERS[classes] + random.normal(0, noise, (len(classes), 24))
    token_classes = np.array(classes if token_classes is None else token_classes)
    ids = 10 * token_classes[:, None] + random.integers(10, size=(len(classes), 4))
    tokens = TokenBatch(ids.ravel(), 4 * np.arange(len(ids) + 1), np.zeros(len(ids), bool))
    return Queries(unit(vectors).astype("f4"), tokens)


def points_of(targets, *parts, labels=LABELS, multi_label=False):
    """The first part is the fitted examples, and a second one those added since."""
    segments = [Segment.exact(np.arange(len(part)), part.vectors) for part in parts]
    counts = sp.csr_array(np.asarray(targets, "f4"))
    return Points(VectorIndex(*segments), labels, counts, np.ones(len(targets), int), multi_label)


def heads_of(points, examples):
    no_names = TrainingTexts(examples.take(slice(0)), points.targets[:0])
    return fit_heads(points, examples.tokens, no_names, TOKEN_EMBEDDINGS, 1.0)


def blend_of(points, fitted, *parts, moved=(), mix=DEFAULT_MIX):
    share = mix.token_share
    at_parts = [fitted.predict_proba_sparse(part, TOKEN_EMBEDDINGS, [share])[0] for part in parts]
    proba = {share: sp.vstack(at_parts, "csr")}
    return Blend(points, fitted, TOKEN_EMBEDDINGS, proba, dict(moved), mix)


def proba_of(fitted, queries, mix=DEFAULT_MIX):
    return fitted.predict_proba(queries, TOKEN_EMBEDDINGS, [mix.token_share])[0]


CLASSES = np.arange(90) % 3
TARGETS = np.eye(3)[CLASSES]
EXAMPLES, QUERIES = texts_of(CLASSES, 1), texts_of(CLASSES, 2)
POINTS = points_of(TARGETS, EXAMPLES)


@pytest.fixture(scope="module")
def fitted():
    return heads_of(POINTS, EXAMPLES)


def test_the_semantic_head_is_a_logistic_regression_on_centered_vectors(fitted):
    center = EXAMPLES.vectors.mean(axis=0)
    oracle = LogisticRegression(C=1 / heads.PENALTY, tol=1e-8)
    oracle.fit(EXAMPLES.vectors - center, CLASSES)
    probabilities = softmax(fitted.semantic.logits(QUERIES.vectors))
    expected = oracle.predict_proba(QUERIES.vectors - center)
    np.testing.assert_allclose(probabilities, expected, atol=0.02)


def test_one_head_reads_only_vectors_and_the_other_only_tokens(fitted):
    mixed = texts_of([0, 1, 2], 3, token_classes=[1, 2, 0])
    by_tokens = fitted.token_classifier.logits(mixed.tokens, TOKEN_EMBEDDINGS)
    assert fitted.semantic.logits(mixed.vectors).argmax(axis=1).tolist() == [0, 1, 2]
    assert by_tokens.argmax(axis=1).tolist() == [1, 2, 0]
    probabilities = proba_of(fitted, mixed)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert probabilities.argmin(axis=1).tolist() == [2, 0, 1]
    assert probabilities.max() < 0.7


def test_multi_label_heads_give_each_label_a_probability_of_its_own():
    targets = np.array([[1, 1, 0], [0, 0, 1], [0, 0, 0]])[CLASSES]
    fitted = heads_of(points_of(targets, EXAMPLES, multi_label=True), EXAMPLES)
    np.testing.assert_array_equal(proba_of(fitted, QUERIES) > 0.5, targets)


def test_the_heads_learn_a_label_from_its_name_alone():
    examples = EXAMPLES.take(np.flatnonzero(CLASSES < 2))
    points = points_of(TARGETS[CLASSES < 2], examples)
    name = TrainingTexts(texts_of([2], 4, noise=0), sp.csr_array(np.eye(3, dtype="f4")[2:]))
    fitted = fit_heads(points, examples.tokens, name, TOKEN_EMBEDDINGS, 1.0)
    assert (fitted.semantic.logits(QUERIES.vectors).argmax(axis=1) == CLASSES).mean() > 0.9


@pytest.mark.parametrize(
    ("label", "phrase"),
    [
        ("cardArrival", "card arrival"),
        ("CARD_ARRIVAL", "card arrival"),
        ("A7", ""),
        ("退款", "退款"),
    ],
)
def test_a_label_is_read_as_words_unless_it_is_a_code(label, phrase):
    assert label_phrase(label) == phrase


@pytest.mark.parametrize("mix", MIXES)
def test_scores_are_the_heads_plus_a_kernel_ridge_regression_of_their_errors(fitted, mix):
    def similarity(first, second):
        return np.exp(kernel.KERNEL_GAMMA * (first.astype(float) @ second.T - 1))

    at_examples = proba_of(fitted, EXAMPLES, mix)
    at_examples *= at_examples >= heads.NEGLIGIBLE
    errors = TARGETS - blend.HEAD_WEIGHT * at_examples
    expected = blend.HEAD_WEIGHT * proba_of(fitted, QUERIES, mix)
    for row, query in enumerate(QUERIES.vectors):
        nearest = np.argsort(-EXAMPLES.vectors @ query)[: kernel.NEIGHBORS]
        near = EXAMPLES.vectors[nearest]
        gram = similarity(near, near) + mix.ridge * np.eye(len(near))
        expected[row] += similarity(query, near) @ np.linalg.solve(gram, errors[nearest])
    scores = blend_of(POINTS, fitted, EXAMPLES, mix=mix).score(QUERIES)
    np.testing.assert_allclose(scores.by_label, expected, atol=1e-4)


@pytest.mark.parametrize("mix", MIXES)
def test_an_example_added_since_the_fit_overrules_the_heads(fitted, mix):
    added = texts_of([0], 5)
    points = points_of([*TARGETS, [0, 1, 0]], EXAMPLES, added)
    assert proba_of(fitted, added).argmax() == 0
    classifier = blend_of(points, fitted, EXAMPLES, added, mix=mix)
    assert classifier.score(added).by_label.argmax() == 1


def test_a_label_newer_than_the_heads_is_predicted_from_one_example(fitted):
    added, classes = texts_of([3], 6), [3, 3, 3, 0, 1, 2]
    points = points_of(np.eye(4)[[*CLASSES, 3]], EXAMPLES, added, labels=(*LABELS, "d"))
    scores = blend_of(points, fitted, EXAMPLES, added).score(texts_of(classes, 7))
    assert scores.by_label.argmax(axis=1).tolist() == classes


def test_a_renamed_label_keeps_its_scores(fitted):
    before = blend_of(POINTS, fitted, EXAMPLES).score(QUERIES)
    renamed = replace(POINTS, labels=("z", "b", "c"))
    after = blend_of(renamed, fitted, EXAMPLES, moved={"a": "z"}).score(QUERIES)
    np.testing.assert_array_equal(after.by_label, before.by_label)


def test_a_far_text_is_unfamiliar_however_sure_its_tokens_are(fitted):
    classifier = blend_of(POINTS, fitted, EXAMPLES)
    far = classifier.score(texts_of([3] * 20, 8, token_classes=[0] * 20))
    assert far.familiarity.max() < classifier.score(QUERIES).familiarity.min()
