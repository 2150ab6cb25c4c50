"""knn, centroid, search and the solver against NumPy and scikit-learn, on vectors of any length."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from threadpoolctl import threadpool_limits

import ilk
from ilk.arrays import sigmoid, softmax, unit
from ilk.classifiers import heads, logistic, token_classifier

METRICS = pytest.mark.parametrize("metric", ["cosine", "euclidean"])


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    """Overlapping classes; a tenth of the examples are copies; some were edited after the fit."""
    random = np.random.default_rng(0)
    labels = random.integers(4, size=460)
    vectors = random.normal(size=(4, 12))[labels] + 1.5 * random.normal(size=(460, 12))
    vectors *= random.uniform(0.2, 5, size=(460, 1))
    rows = np.concatenate([np.arange(300), np.arange(30), np.arange(300, 320)])
    texts = np.array([f"text {row}" for row in rows])
    store = ilk.Store(tmp_path_factory.mktemp("cloud"))
    collection = store.build("c", texts[:330], labels[rows[:330]], vectors=vectors[rows[:330]])
    collection.add(texts[330:], labels[rows[330:]], vectors=vectors[rows[330:]])
    collection.remove(texts=texts[40:60])
    assert collection.info().freshness.changed_texts == 40
    rows = rows[(rows < 40) | (rows >= 60)]
    return collection, vectors[rows], labels[rows].astype(str), vectors[320:]


def ask(collection, queries, **options):
    texts = [f"query {row}" for row in range(len(queries))]
    return collection.classify(texts, vectors=queries, **options)


@METRICS
def test_search_is_brute_force(cloud, metric):
    collection, vectors, _, queries = cloud
    results = collection.search(["q"] * len(queries), 7, metric=metric, vectors=queries)
    found = [[n.distance or 1 - n.similarity for n in result.neighbors] for result in results]
    np.testing.assert_allclose(found, np.sort(cdist(queries, vectors, metric))[:, :7], atol=1e-4)


@METRICS
@pytest.mark.parametrize("k", [1, 5, 12])
@pytest.mark.parametrize("weighted", [False, True])
def test_knn_is_scikit_learns_where_there_is_no_tie(cloud, metric, k, weighted):
    collection, vectors, labels, queries = cloud
    by_closeness = "distance" if metric == "euclidean" else lambda apart: (1 - apart).clip(0)
    oracle = KNeighborsClassifier(k, metric=metric, weights=by_closeness if weighted else "uniform")
    votes = np.sort(oracle.fit(vectors, labels).predict_proba(queries))
    clear = votes[:, -1] - votes[:, -2] > 1e-3
    answers = ask(
        collection, queries, method="knn", k=k, metric=metric, weighted=weighted, reject=False
    )
    assert clear.mean() > 0.8
    assert (np.array([p.label for p in answers]) == oracle.predict(queries))[clear].all()


@METRICS
def test_centroid_is_the_nearest_mean(cloud, metric):
    collection, vectors, labels, queries = cloud
    oracle = NearestCentroid().fit(vectors, labels)
    apart = cdist(queries, oracle.centroids_, metric)
    answers = ask(collection, queries, method="centroid", metric=metric)
    assert [p.best for p in answers] == list(oracle.classes_[apart.argmin(axis=1)])
    similarity = (metric == "cosine") - apart.min(axis=1)
    np.testing.assert_allclose([p.familiarity for p in answers], similarity, atol=1e-4)


@pytest.mark.parametrize(
    ("metric", "limit", "given"), [("cosine", 0.22, 0.78), ("euclidean", 9, 9)]
)
def test_only_neighbors_within_a_hand_threshold_vote(cloud, metric, limit, given):
    collection, vectors, labels, queries = cloud
    options = {"metric": metric, "threshold": given}
    voted = ask(collection, queries, method="knn", k=9, **options)
    near = ask(collection, queries, method="threshold", **options)
    for apart, vote, familiar in zip(cdist(queries, vectors, metric), voted, near, strict=True):
        n_votes = [labels[row] for row in np.argsort(apart)[:9] if apart[row] <= limit]
        assert vote.rejected == familiar.rejected == (not n_votes)
        if n_votes:
            assert n_votes.count(vote.label) == max(map(n_votes.count, n_votes))
    assert 0.1 < np.mean([p.rejected for p in voted]) < 0.9


@pytest.fixture
def _one_blas_thread():
    """On small problems scikit-learn's thread pools only wait for each other."""
    with threadpool_limits(1):
        yield


@pytest.mark.usefixtures("_one_blas_thread")
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("width", [6, 300])
def test_the_solver_finds_scikit_learns_optimum(monkeypatch, multi_label, width):
    monkeypatch.setattr(logistic, "MAX_STEPS", 300)
    monkeypatch.setattr(logistic, "TOLERANCE", 0)
    random = np.random.default_rng(1)
    dense = random.normal(size=(200, width)).astype("f4")
    dense[-20:] = dense[:20]  # so that the rows are not independent
    sparse = sp.random_array((200, 20), density=0.2, rng=random, format="csr", dtype="f4")
    classes = (dense[:, :3] + random.normal(size=(200, 3))).argmax(axis=1)
    weights, targets = random.uniform(0.5, 2, 200), np.eye(3, dtype="f4")[classes]
    model = logistic.fit_logistic(
        dense, sparse, logistic.WeightedTargets(targets, weights, multi_label), 0.5
    )
    features = np.hstack([dense, sparse.toarray(), np.ones((200, 1))])

    def oracle(truth):
        fitted = LogisticRegression(C=2, fit_intercept=False, tol=1e-8, max_iter=999)
        return fitted.fit(features, truth, weights).predict_proba(features)

    expected = (
        np.transpose([oracle(t)[:, 1] for t in targets.T]) if multi_label else oracle(classes)
    )
    probabilities = (sigmoid if multi_label else softmax)(model.logits(dense, sparse))
    np.testing.assert_allclose(probabilities, expected, atol=5e-3)


@pytest.mark.usefixtures("_one_blas_thread")
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("penalty", [heads.PENALTY, token_classifier.PENALTY])
def test_at_its_shipped_settings_the_solver_stops_near_that_optimum(sample, multi_label, penalty):
    """On real wording: TF-IDF, and its principal components in place of an encoder's vectors."""
    sparse = sp.csr_array(TfidfVectorizer(dtype=np.float32).fit_transform(sample[0]))
    dense = unit(TruncatedSVD(48, random_state=0).fit_transform(sparse))
    classes = np.unique(sample[1], return_inverse=True)[1]
    targets = np.eye(classes.max() + 1, dtype="f4")[classes]
    train, test = slice(400), slice(400, None)
    training = logistic.WeightedTargets(targets[train], np.ones(400), multi_label)
    model = logistic.fit_logistic(dense[train], sparse[train], training, penalty)
    probabilities = (sigmoid if multi_label else softmax)(model.logits(dense[test], sparse[test]))

    features = sp.hstack([dense, sparse, np.ones((len(dense), 1))], "csr", "f8")
    oracle = LogisticRegression(C=1 / penalty, fit_intercept=False, tol=1e-8, max_iter=999)
    if multi_label:
        oracle = OneVsRestClassifier(oracle).fit(features[train], targets[train])
    else:
        oracle.fit(features[train], classes[train])
    expected = oracle.predict_proba(features[test])
    errors = np.abs(probabilities - expected).max(axis=1)
    assert errors.mean() < 0.025  # at most 0.015 was measured
    assert errors.max() < 0.15
    assert (probabilities.argmax(axis=1) == expected.argmax(axis=1)).mean() >= 0.96


def test_few_wide_vectors_are_fitted_in_their_own_span(store, monkeypatch):
    sizes, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: sizes.append(len(matrix)) or eigh(matrix))
    random, labels = np.random.default_rng(0), np.arange(60) % 3
    vectors = random.normal(size=(3, 768))[labels] + 2 * random.normal(size=(60, 768))
    wide = store.build("wide", map(str, range(30)), labels[:30], vectors=vectors[:30])
    assert max(sizes) <= 30
    assert [p.best for p in ask(wide, vectors[30:])] == list(labels[30:].astype(str))
