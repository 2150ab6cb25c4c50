"""Several labels a text, filters, label names alone, and the user's own vectors."""

import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import ilk
from ilk.classifiers.registry import METHODS
from ilk.runtime import handle

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def paired(texts, labels):
    """Every other text joined with the next one, under both their labels."""
    rows = list(zip(texts, labels, strict=True))
    joined = [
        (f"{a}. Also, {b}", sorted({x, y}))
        for (a, x), (b, y) in zip(rows[::2], rows[1::2], strict=True)
    ]
    return zip(*joined, *((text, [label]) for text, label in rows[::2]), strict=True)


@pytest.fixture
def tags(full_store, topical):
    texts, labels = topical[0]
    return full_store.build("tags", *paired(texts[:400], labels[:400]))


@pytest.mark.parametrize(
    ("method", "least"), [("blend", 0.95), ("fast", 0.95), ("knn", 0.75), ("centroid", 0.6)]
)
def test_a_text_gets_all_its_labels(tags, topical, method, least):
    texts, truth = paired(*(column[:80] for column in topical[1]))
    said = [p.label for p in tags.classify(texts, method=method, reject=False)]
    matrix = MultiLabelBinarizer().fit(truth).transform
    expected = f1_score(matrix(truth), matrix(said), average="macro")
    assert tags.evaluate(texts, truth, method=method, reject=False).macro_f1 == pytest.approx(
        expected
    )
    assert expected >= least


def test_edits_work_label_by_label(tags):
    text = "my guitar came with the wrong invoice"
    identity = tags.add([text], [["music", "billing", "urgent"]]).added[0].id
    assert sorted(tags.classify([text])[0].label) == ["billing", "music", "urgent"]
    tags.relabel(labels=["music"], to="art")
    tags.remove(labels=["urgent"])
    nearest = tags.search([text])[0].neighbors[0]
    assert (nearest.id, nearest.label) == (identity, ["art", "billing"])
    tags.relabel([identity], to=[])
    assert tags.classify([text])[0].label == []
    assert tags.classify(["the treaty was signed in 1648"])[0].label is None


@pytest.fixture
def tenants(full_store, sample):
    texts, labels = [*sample[0][:100], "volcanoes erupt lava"], [*sample[1][:100], "geology"]
    metadata = [{"tenant": "A", "n": n} for n in range(100)] + [{"tenant": "B", "tags": ["x", "y"]}]
    return full_store.build("tenants", texts, labels, metadata=metadata)


def test_filters_apply_before_the_search(tenants):
    def found(**where):
        return sorted(n.id for n in tenants.search(["refund"], where=where)[0].neighbors)

    assert found(tenant="B") == found(tags="y") == found(label="geology") == ["101"]
    assert found(n=["3", 4], tenant="A") == ["4", "5"]
    assert found(tenant="C") == found(tenant="B", n=3) == []
    with pytest.raises(ilk.NotFoundError, match=r"'tenat'.*'tenant'"):
        found(tenat="B")
    tenants.add(["refund"], ["refund"], ids=["102"], metadata=[{"tenant": "B"}])
    assert found(tenant="B") == ["101", "102"]
    tenants.relabel(["101"], to="rocks")
    tenants.remove(["102"])
    assert (found(tenant="B"), found(label="rocks"), found(label="geology")) == (
        ["101"],
        ["101"],
        [],
    )


def test_a_tenant_is_fitted_again_only_after_its_own_edits(tenants, monkeypatch):
    fits, fit = [], handle.fit_model
    monkeypatch.setattr(handle, "fit_model", lambda *all_: fits.append(1) or fit(*all_))

    def asked():
        (answer,) = tenants.classify(["lava"], where={"tenant": "B"})
        assert answer.revision == tenants.revision
        return answer.best, len(fits)

    assert asked() == ("geology", 1)
    tenants.add(["lava"], ["lamps"], metadata=[{"tenant": "A"}])
    assert asked() == ("geology", 1)
    tenants.relabel(["101"], to="rocks")
    assert asked() == ("rocks", 2)


@pytest.mark.parametrize("method", METHODS)
def test_one_tenants_examples_and_labels_never_reach_another(tenants, sample, method):
    tenants.add(sample[0][:1], ["secret"], metadata=[{"tenant": "B"}])
    options = {"method": method, "explain": True, "reject": False}
    for answer in tenants.classify([sample[0][0], "lava"], where={"tenant": "A"}, **options):
        assert {"secret", "geology"}.isdisjoint(answer.probabilities)
        assert {n.metadata["tenant"] for n in answer.neighbors} == {"A"}
    (nothing,) = tenants.classify(["lava"], where={"tenant": "C"}, **options)
    assert (nothing.best, nothing.reason, nothing.neighbors) == (None, "unfamiliar", ())


@pytest.mark.pretrained
@pytest.mark.parametrize("method", METHODS)
def test_only_allowed_labels_are_answered(support, method):
    asked = ["I was charged twice this month", "I forgot my password"]
    answers = support.classify(asked, allowed=["refund", "login"], method=method)
    assert [p.best for p in answers] == ["refund", "login"]
    assert set(answers[0].probabilities) == {"refund", "login"}
    with pytest.raises(ilk.NotFoundError, match="'lgoin'"):
        support.classify(asked, allowed=["lgoin"], method=method)


@pytest.mark.pretrained
def test_label_names_alone_classify_and_examples_improve_on_them(full_store, sample):
    texts, labels = sample
    collection = full_store.build("zero", descriptions=sorted(set(labels)))
    alone = collection.evaluate(texts[100:], labels[100:]).accuracy
    collection.sync(texts[:100], labels[:100])
    assert len(collection) == 110
    assert 0.45 < alone < collection.evaluate(texts[100:], labels[100:]).accuracy - 0.1


def test_a_description_gives_meaning_to_a_code(store):
    collection = store.build(
        "c", descriptions={"T1": "late parcels and shipping", "T2": "invoices and charges"}
    )
    assert [p.label for p in collection.classify(["my parcel is late", "wrong invoice"])] == [
        "T1",
        "T2",
    ]


def test_own_vectors_never_mix_with_others(full_store, support):
    vectors = np.eye(3)
    mine = full_store.build("mine", ["a", "b", "c"], list("xyz"), vectors=vectors)
    other = full_store.build("other", ["a", "b", "c"], list("xyz"), vectors=vectors[::-1])
    assert [c.classify(["?"], vectors=[[1, 0.1, 0]])[0].label for c in (mine, other)] == ["x", "z"]
    for call, message in (
        (lambda: mine.classify(["new text"]), "pass vectors="),
        (lambda: mine.classify(["?"], vectors=[[1, 0]]), r"shape \(1, 2\)"),
        (lambda: mine.add(["d"], ["x"], vectors=[[np.nan, 0, 0]]), r"vectors\[0\]"),
        (lambda: support.classify(["?"], vectors=np.ones((1, 384))), "encodes its own"),
    ):
        with pytest.raises(ilk.InputError, match=message):
            call()


@pytest.mark.pretrained
def test_the_end_of_a_long_document_counts(store):
    shared = "The committee met and discussed various matters at length. " * 60
    endings = {
        "sport": "The striker scored a goal in the football match. ",
        "food": "Simmer the soup and add salt. ",
    }
    collection = store.build("c", [shared + end * 30 for end in endings.values()], list(endings))
    asked = [
        shared + "A penalty won the soccer game. " * 30,
        shared + "Boil the pasta and the sauce. " * 30,
    ]
    assert [p.label for p in collection.classify(asked)] == ["sport", "food"]


@pytest.mark.pretrained
def test_another_language_is_noticed_and_reembedding_mends_it(store):
    texts, labels = (
        ["我的包裹还没有到", "快递太慢了", "我忘记了密码", "无法登录账户"],
        ["delivery"] * 2 + ["login"] * 2,
    )
    with pytest.warns(ilk.IlkWarning, match="encoder='multilingual'"):
        collection = store.build("c", texts, labels)
    collection.add(["账单有误"], ["billing"])
    collection.remove(labels=["billing"])
    collection.reembed("multilingual")
    collection.undo()
    asked = ["Wo ist mein Paket?", "I forgot my password", "the bill is wrong"]
    assert [p.best for p in ilk.Store(store.path)["c"].classify(asked)] == [
        "delivery",
        "login",
        "billing",
    ]


def test_a_filtered_call_answers_as_those_examples_would_alone(full_store, sample, assert_same):
    """Tenant B is a tenth of the rows, and uses the same labels the other way round."""
    texts, topics = map(np.array, sample)
    small = np.arange(len(texts)) % 10 == 0
    labels = np.where(np.isin(topics, ["billing", "refund", "privacy"]) ^ small, "team 1", "team 2")
    metadata = [{"b": flag, "n": 1.0} for flag in small]
    both = full_store.build("both", texts, labels, metadata=metadata)
    alone = full_store.build("alone", texts[small], labels[small])
    asked = texts[1::10]
    assert_same(both.classify(asked, where={"b": "True", "n": 1}), alone.classify(asked))


def test_a_name_does_not_override_the_vector_that_comes_with_it(store):
    random = np.random.default_rng(0)
    vectors = np.eye(8)[np.arange(200) % 2] + random.normal(scale=0.02, size=(200, 8))
    names = [f"doc {n}" for n in range(200)]
    collection = store.build("c", names, np.arange(200) % 2, vectors=vectors)
    assert collection.info().rejection.calibrated
    for method in ("blend", "fast"):
        answers = collection.classify(
            names[:3], vectors=[*vectors[[1, 0]], -vectors[0]], method=method
        )
        assert [p.label for p in answers] == ["1", "0", None]
    with pytest.raises(ilk.InputError, match="stored with another vector"):
        collection.add(names[:1], ["1"], vectors=vectors[1:2])
    with pytest.raises(ilk.InputError, match=r"texts\[0\] and texts\[1\] are equal"):
        store.build("d", ["a", "a"], ["x", "y"], vectors=vectors[:2])
