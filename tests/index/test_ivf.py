"""The large index, on a collection that is made large by lowering the limits."""

import mmap

import numpy as np
import pytest

import ilk
from ilk.arrays import unit
from ilk.classifiers import heads
from ilk.index import ivf, vectors
from ilk.storage.sqlite import artifacts

COUNT, ASKED = 6_000, 200


@pytest.fixture(scope="module", autouse=True)
def _low_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vectors, "MAX_EXACT_POINTS", 1_000)
        patch.setattr(ivf, "POINTS_PER_TASK", 2_500)
        patch.setattr(artifacts, "MIN_MAPPED_BYTES", 500_000)
        patch.setattr(heads, "MAX_TRAINING_ROWS", 1_500)
        yield


@pytest.fixture(scope="module")
def cloud():
    """Vectors of many lengths around 40 centers, of which the last is rare."""
    random = np.random.default_rng(0)
    labels = np.minimum(random.integers(0, 39 * 20 + 1, COUNT + ASKED) // 20, 39)
    points = random.normal(size=(40, 48))[labels] + 0.8 * random.normal(size=(len(labels), 48))
    return (points * random.uniform(0.5, 2, (len(labels), 1))).astype(np.float32), labels


@pytest.fixture(scope="module")
def folder(cloud, tmp_path_factory):
    points, labels = cloud
    store = ilk.Store(tmp_path_factory.mktemp("large"))
    metadata = [{"third": row % 3, "tenth": row % 10} for row in range(COUNT)]
    names = [f"doc {row}" for row in range(COUNT)]
    store.build(
        "c", names, labels[:COUNT], ids=range(COUNT), metadata=metadata, vectors=points[:COUNT]
    )
    return store.path


def nearest(collection, queries, **options):
    found = collection.search(["?"] * len(queries), 10, vectors=queries, **options)
    return np.array([[int(neighbor.id) for neighbor in each.neighbors] for each in found])


def recall(found, similarity):
    true = np.argsort(-similarity, axis=1)[:, :10]
    return np.mean([np.isin(wanted, got).mean() for wanted, got in zip(true, found, strict=True)])


def test_it_finds_what_brute_force_finds_and_scores_it_exactly(folder, cloud):
    collection, queries = ilk.Store(folder)["c"], cloud[0][COUNT:]
    index = collection.info().index
    assert (index.structure, index.recall >= 0.98) == ("ivf", True)
    cosines, found = unit(queries) @ unit(cloud[0][:COUNT]).T, nearest(collection, queries)
    assert recall(found, cosines) >= 0.98
    assert nearest(collection, queries[5:6]).tolist() == found[5:6].tolist()
    for neighbor in collection.search(["?"], vectors=queries[:1])[0].neighbors:
        assert neighbor.similarity == pytest.approx(cosines[0, int(neighbor.id)], abs=1e-6)


def test_euclidean_search_among_vectors_of_many_lengths_stays_exact(folder, cloud):
    queries = cloud[0][COUNT:][:20]
    distances = np.linalg.norm(queries[:, None] - cloud[0][:COUNT], axis=2)
    assert recall(nearest(ilk.Store(folder)["c"], queries, metric="euclidean"), -distances) == 1


@pytest.mark.parametrize(
    "where",
    [{"third": [0, 1]}, {"third": 0}, {"tenth": 4}, {"label": [1, 2, 3, 4, 5]}, {"label": 39}],
)
def test_filters_apply_before_the_search(folder, cloud, where):
    rows, queries = np.arange(COUNT), cloud[0][COUNT:]
    ((key, values),) = where.items()
    passes = np.isin({"third": rows % 3, "tenth": rows % 10, "label": cloud[1][rows]}[key], values)
    found = nearest(ilk.Store(folder)["c"], queries, where=where)
    assert passes[found].all()
    cosines = np.where(passes, unit(queries) @ unit(cloud[0][:COUNT]).T, -2)
    assert recall(found, cosines) >= 0.98 * min(passes.sum() / 10, 1)


def test_removed_examples_are_gone_and_added_ones_found(folder, cloud, tmp_path):
    ilk.Store(folder).backup(tmp_path / "copy")
    collection, query = ilk.Store(tmp_path / "copy")["c"], cloud[0][-1:]
    order = np.argsort(-unit(cloud[0][:COUNT]) @ unit(query[0]))
    collection.remove(order[:300], refit=False)
    collection.add(["new"], ["new"], ids=[COUNT], vectors=query, refit=False)
    (found,) = nearest(collection, query)
    assert found[0] == COUNT
    assert len(set(found[1:]) & set(order[300:330])) == 9


def test_heads_fitted_on_a_sample_keep_every_label(folder, cloud):
    collection = ilk.Store(folder)["c"]
    rare = cloud[0][cloud[1] == 39]
    answers = collection.classify(["?"] * (ASKED + len(rare)), vectors=[*cloud[0][COUNT:], *rare])
    assert [int(answer.best) for answer in answers] == [*cloud[1][COUNT:], *[39] * len(rare)]


def test_the_vectors_open_by_memory_map(folder):
    array = ilk.Store(folder)["c"]._handle.snapshot().model.segment.unit_vectors
    while isinstance(array, np.ndarray):
        array = array.base
    assert isinstance(array, mmap.mmap)


def test_vectors_that_codes_cannot_tell_apart_are_searched_exactly():
    points = np.random.default_rng(0).normal(size=(20_000, 2)).astype(np.float32)
    index = vectors.VectorIndex(vectors.Segment.of(np.arange(len(points)), points))
    found = index.search(points[:50], 10, "cosine", np.ones(len(points), bool))
    best = -np.sort(-unit(points[:50]) @ unit(points).T)[:, :10]
    np.testing.assert_allclose(found.similarity, best, atol=2e-6)
