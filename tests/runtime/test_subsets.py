"""Many tenants in one collection, each with a fit of its own."""

import pytest

import ilk
from ilk.blocking import WouldBlock, nonblocking
from ilk.runtime import handle, subsets

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
ASKED = ["I was charged twice", "my parcel is late", "how to bake a loaf"]


@pytest.fixture
def fits(monkeypatch):
    """The number of examples in each fit that a query makes from here on."""
    sizes, fit = [], handle.fit_model
    monkeypatch.setattr(handle, "fit_model", lambda *a: sizes.append(len(a[0])) or fit(*a))
    return sizes


def build(store, sample, tenants):
    return store.build("c", *sample, metadata=[{"t": n % tenants} for n in range(len(sample[0]))])


@pytest.mark.slow
def test_each_tenant_is_fitted_once_also_across_restarts_and_refits(full_store, sample, fits):
    collection = build(full_store, sample, 20)
    first = [collection.classify(ASKED, where={"t": t}) for t in range(20)]
    with nonblocking():
        assert [collection.classify(ASKED, where={"t": t}) for t in range(20)] == first
    restarted = ilk.Store(full_store.path)["c"]
    assert [restarted.classify(ASKED, where={"t": t}) for t in range(20)] == first
    collection.correct(["how do I bake bread"], ["recipes"], where={"t": 3})
    with nonblocking():
        assert collection.classify(ASKED, where={"t": 4})[0].revision == 2
        with pytest.raises(WouldBlock):
            collection.classify(ASKED, where={"t": 3})
    collection.refit()
    bests = [collection.classify(ASKED, where={"t": t})[2].best for t in range(20)]
    assert [t for t, best in enumerate(bests) if best == "recipes"] == [3]
    assert fits == [25] * 20 + [26]


def test_tenants_beyond_the_memory_bound_come_back_from_disk(full_store, sample, fits, monkeypatch):
    monkeypatch.setattr(subsets, "CACHE_BYTES", 500_000)
    collection = build(full_store, sample, 20)
    for tenant in [*range(8)] * 2:
        collection.classify(ASKED, where={"t": tenant})
    assert (len(fits), len(collection._handle.memo["subsets"]._cache) < 5) == (8, True)


def test_a_large_tenant_takes_edits_as_its_own_collection_would(
    full_store, sample, fits, assert_same
):
    collection, where = build(full_store, sample, 2), {"t": 0}
    alone = full_store.build("alone", sample[0][::2], sample[1][::2])
    collection.classify(ASKED, where=where)
    for step, count in enumerate((3, 60, 2)):
        texts = [f"how do I bake bread {step} {n}" for n in range(count)]
        collection.correct([*texts, sample[0][0]], ["recipes"] * (count + 1), where=where)
        alone.correct([*texts, sample[0][0]], ["recipes"] * (count + 1))
        assert_same(collection.classify(ASKED, where=where), alone.classify(ASKED))
    assert_same(ilk.Store(full_store.path)["c"].classify(ASKED, where=where), alone.classify(ASKED))
    assert fits == [250, 313]


def test_a_purge_erases_the_tenants_fits_and_no_query_fits_the_collection(full_store, sample, fits):
    collection = build(full_store, sample, 20)
    other = ilk.Store(full_store.path)["c"]
    other.classify(ASKED, where={"t": 0})
    collection.remove(["1"], purge=True, progress=lambda *step: other.classify(ASKED))
    assert not list(full_store.path.glob("derived/subset-*"))
    assert (other.classify(ASKED)[0].label, fits) == ("billing", [25])
