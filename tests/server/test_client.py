"""One suite for a local collection, and for a remote one through a real server."""

import inspect
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import ilk

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

TEXTS = ["I want my money back", "", "where is\nmy parcel?", "qzx vvk", "<b>😡</b> 分類"]
BREAD, INVOICE = "How do I bake sourdough bread?", "my invoice"
SHARED = [name for name in vars(ilk.RemoteCollection) if not name.startswith("_")]


@pytest.fixture(params=["local", "remote"])
def served(request, server):
    """The server's store, in either way."""
    if request.param == "local":
        yield ilk.Store(server.store.path)
    else:
        with ilk.connect(server.url) as remote:
            yield remote


@pytest.fixture
def small(served, fresh):
    tenants = [{"tenant": 1}, {"tenant": 2}, {"tenant": 1, "tags": ["é"]}]
    made = fresh([BREAD, BREAD, INVOICE], ["food", "food", "billing"], metadata=tenants)
    return served[made.name]


@pytest.fixture
def limited(keyed):
    """Through a server that takes ten texts, and 5,000 bytes, at a time."""
    with ilk.connect(keyed.url, key="edit-secret") as remote:
        yield remote


@pytest.mark.parametrize("name", SHARED)
def test_a_method_takes_the_same_arguments(name):
    local, remote = getattr(ilk.Collection, name), getattr(ilk.RemoteCollection, name)
    if isinstance(local, property):
        local, remote = local.fget, remote.fget
    assert inspect.signature(remote) == inspect.signature(local)


def test_the_store_lists_its_collections(served):
    assert {"support", "topics"} <= set(served) == set(served.names())
    assert ("support" in served, "none" in served) == (True, False)
    with pytest.raises(ilk.NotFoundError, match="no collection 'none'"):
        served["none"]


@pytest.mark.parametrize(
    ("call", "arguments", "options"),
    [
        ("classify", [TEXTS], {}),
        ("classify", [[]], {}),
        ("classify", [np.array(TEXTS)], {"explain": True, "k": np.int64(2)}),
        ("classify", [TEXTS], {"method": "knn", "metric": "euclidean", "reject": False}),
        ("classify", [TEXTS], {"allowed": {"refund", "privacy"}, "threshold": 0}),
        ("classify", [["My parcel is late. Please refund the order."]], {"explain": True}),
        ("classify", [TEXTS], {"where": {"label": ["refund", "privacy"]}}),
        ("classify", [TEXTS], {"where": {"label": []}}),
        ("search", [TEXTS, 2], {"metric": "euclidean", "where": {"label": {"refund"}}}),
        ("browse", [], {"label": "refund", "containing": "RE", "offset": 1, "limit": 2}),
        ("browse", [], {"limit": 0}),
        ("browse", [], {"limit": 5_000}),
        ("example", [3], {}),
        ("audit", [], {}),
        ("audit", [], {"top": 0}),
        ("discover", [TEXTS], {"count": 2}),
        ("discover", [TEXTS], {"sample": 1}),
        *((call, [], {}) for call in ("export", "log", "summary", "info", "__len__")),
    ],
)
def test_a_result_equals_the_librarys(served, server, call, arguments, options):
    found, expected = (getattr(store["support"], call) for store in (served, server.store))
    found, expected = found(*arguments, **options), expected(*arguments, **options)
    assert (found, type(found)) == (expected, type(expected))


def test_a_prediction_has_every_probability_and_its_lane(served, server, topical):
    texts = ["", *topical[1][0][:30]]
    expected = server.store["topics"].classify(texts)
    assert any(each.on_fast_lane for each in expected)
    first, second = served["topics"].stream_batches([[], texts])
    for found in (
        served["topics"].classify(texts),
        served["topics"].stream(iter(texts)),
        first + second,
    ):
        assert [(p.to_dict(top=99), p.on_fast_lane) for p in found] == [
            (p.to_dict(top=99), p.on_fast_lane) for p in expected
        ]


def test_pandas_goes_in_and_comes_out(small):
    small.add(pd.DataFrame({"text": ["my guitar"], "label": ["music"], "n": [7]}), ids="n")
    frame = small.classify(pd.Series([None, "my guitar"], [5, 3])).to_frame(probabilities=True)
    assert (frame.loc[5, "reason"], frame.loc[3, "label"]) == ("empty", "music")
    assert frame.loc[3, "probability:music"] == frame.loc[3, "probability"]
    assert small.example(7).text == "my guitar"


def test_edits_report_what_they_did_and_can_be_undone(small):
    new = ilk.Example("tune my guitar", ("7",), "a/b ?", {"n": 2**70})
    expected = ilk.Edit(1, [new], [], [], {}, new_labels=(ilk.NewLabel("7", ()),))
    assert small.add([new], dry_run=True, refit=False) == expected
    assert small.add([new.text], [7], ids=[new.id], metadata=[new.metadata]).added == [new]
    assert (small.classify([new.text])[0].label, small.revision, len(small)) == ("7", 2, 4)
    ((was, now),) = small.update(new.id, label="music").changed
    assert (was, now.labels, small.example(new.id)) == (new, ("music",), now)
    assert small.relabel(labels=["music"], to="arts").counts == (0, 1, 0)
    assert small.remove([new.id], texts=[INVOICE]).counts == (0, 0, 2)
    with pytest.raises(ilk.OutdatedError, match="revision 5"):
        small.undo(only_at=4)
    assert small.undo(only_at=5).counts == (2, 0, 0)
    assert [line.action for line in small.log()][:2] == ["undo", "remove"]


def test_a_correction_keeps_to_its_tenant_and_warns_of_a_conflict(small):
    ((_, now),) = small.correct([BREAD], ["recipes"], where={"tenant": np.int64(2)}).changed
    assert (now.id, now.labels) == ("2", ("recipes",))
    with pytest.warns(ilk.IlkWarning, match="label") as caught:
        conflicts = small.add([INVOICE], ["food"]).conflicts
    assert (conflicts, caught[0].filename) == ({INVOICE: ["billing", "food"]}, __file__)


def test_a_review_applies_its_decisions(small):
    decisions = [ilk.Decision(1, BREAD, "food", to=7), ilk.Decision(2, BREAD, "food", remove=True)]
    assert small.review(decisions).counts == (0, 1, 1)
    assert small.example(1).labels == ("7",)


def test_several_labels_and_own_vectors(served, fresh):
    mine = served[fresh(["x", "y"], [["east", "sun"], []], vectors=np.eye(2)).name]
    mine.add(["z"], [("west", "sea")], vectors=np.array([[-1, 0]]))
    mine.update(2, text="w", vector=np.array([0, 2]))
    assert {e.labels for e in mine.export()} == {("east", "sun"), ("sea", "west"), ()}
    assert sorted(mine.classify(["z"], vectors=[[-1, 0]])[0].label) == ["sea", "west"]
    assert mine.search(["q"], 1, vectors=[[0, 1]])[0].neighbors[0].text == "w"
    assert mine.multi_label


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda c: c.classify("one"), ilk.InputError, "one string"),
        (lambda c: c.classify(["a", 7]), ilk.InputError, r"texts\[1\]"),
        (lambda c: c.classify(["a"], k=0), ilk.InputError, "k is 0"),
        (lambda c: c.classify(["a"], kay=1), TypeError, "kay"),
        (lambda c: c.classify(["a"], allowed=["no"]), ilk.NotFoundError, "label 'no'"),
        (lambda c: c.classify(["a"], vectors=[[1]]), ilk.InputError, "encodes its own"),
        (lambda c: c.search(["a"], where={"no": 1}), ilk.NotFoundError, "'no'"),
        (lambda c: c.add(["a"], ["x", "y"]), ilk.InputError, "2 labels"),
        (lambda c: c.add(["a"], [["x", "y"]]), ilk.InputError, "several labels"),
        (lambda c: c.add(["a"], ["x"], dry=True), TypeError, "dry"),
        (lambda c: c.correct(["a"], [" "]), ilk.InputError, "label is empty"),
        (lambda c: c.update("1"), ilk.InputError, "a new text or label"),
        (lambda c: c.remove(["none"]), ilk.NotFoundError, "'none'"),
        (lambda c: c.example("none"), ilk.NotFoundError, "'none'"),
        (lambda c: c.review(["1"]), ilk.InputError, "pass a Decision"),
        (lambda c: c.discover([" "]), ilk.InputError, "no texts"),
        (lambda c: c.audit(top=-1), ilk.InputError, "top is -1"),
    ],
)
def test_a_mistake_raises_the_same_error(served, call, error, cause):
    with pytest.raises(error, match=cause) as raised:
        call(served["support"])
    assert (raised.type, served["support"].revision) == (error, 1)


def _label(collection, text):
    return collection.classify([text])[0].best


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_and_forked_workers_get_their_own_answers(server, sample):
    remote, texts = ilk.connect(server.url)["support"], sample[0][::25]
    expected = [each.best for each in remote.classify(texts)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda text: _label(remote, text), texts)) == expected
    results = (context := multiprocessing.get_context("fork")).SimpleQueue()
    child = context.Process(target=lambda: results.put([_label(remote, text) for text in texts]))
    child.start()
    assert [_label(remote, text) for text in texts] == expected
    child.join()
    assert (child.exitcode, results.empty() or results.get()) == (0, expected)
    assert _label(pickle.loads(pickle.dumps(remote)), texts[0]) == expected[0]


def test_a_large_query_is_split(limited, server, sample, assert_same):
    texts = [f"{text} {'分' * 190}"[:200] for text in sample[0][:25]]
    remote, local = limited["support"], server.store["support"]
    assert_same(remote.classify(texts), local.classify(texts))
    assert [len(found.neighbors) for found in remote.search(texts, 30)] == [30] * 25
    with pytest.raises(ilk.InputError, match=r"from row 12: text 0 .*--max-characters"):
        remote.classify([*texts[:12], "x" * 201])


def test_a_large_edit_is_checked_whole_and_made_in_parts(limited, fresh):
    remote = limited[fresh([BREAD, INVOICE], ["food", "billing"]).name]
    texts = [f"note {number}" for number in range(25)]
    with pytest.raises(ilk.InputError, match="several labels"):
        remote.add(texts, [*["a"] * 24, ["a", "b"]])
    assert (remote.add(texts, ["a"] * 25, dry_run=True).counts, len(remote)) == ((25, 0, 0), 2)
    with pytest.warns(ilk.IlkWarning, match="3 edits"):
        done = remote.add(texts, ["a"] * 25)
    assert (done.revision, done.added) == (4, remote.export()[2:])
    with pytest.warns(ilk.IlkWarning, match="lists 10 of this edit's 25"):
        assert remote.relabel(labels=["a"], to="b").counts == (0, 25, 0)
    assert (remote.remove([e.id for e in done.added]).counts, len(remote)) == ((0, 0, 25), 2)


def test_a_long_list_is_read_in_pages(server, fresh, monkeypatch):
    monkeypatch.setattr("ilk.client.endpoint.PAGE", 2)
    local = fresh(list("abcde"), ["x"] * 5)
    remote, read = ilk.connect(server.url)[local.name], ilk.client.endpoint.Endpoint.get
    waiting = ["f", "g"]

    def read_and_edit(*arguments, **query):
        reply = read(*arguments, **query)
        if waiting:
            local.add([waiting.pop()], ["x"], refit=False)
        return reply

    monkeypatch.setattr("ilk.client.endpoint.Endpoint.get", read_and_edit)
    assert (remote.export(), remote.log()) == (local.export(), local.log())
    assert remote.browse(offset=1, limit=3) == local.browse(offset=1, limit=3)


def test_what_the_service_does_not_offer_says_so(limited, keyed):
    with pytest.raises(AttributeError, match="does not offer refit"):
        limited["support"].refit()
    with pytest.raises(ilk.InputError, match="does not take purge="):
        limited["support"].remove(["1"], purge=True)
    with pytest.raises(ilk.ServiceError, match="key is missing or wrong"):
        ilk.connect(keyed.url).names()
    with pytest.raises(ilk.ServiceError, match="only reads"):
        ilk.connect(keyed.url, key="read-secret")["support"].remove(["1"])


def test_new_labels_are_named_and_refused_when_closed(small):
    small.close_labels()
    assert small.summary().labels_closed
    with pytest.raises(ilk.InputError, match="closed"):
        small.correct(["my fee"], ["biling"])
    small.open_labels()
    assert small.add(["my fee"], ["biling"]).new_labels == (ilk.NewLabel("biling", ("billing",)),)


def test_feedback_is_learned_and_counted(small, server):
    answers = small.classify([INVOICE, BREAD, "", "my fee"], where={"tenant": 1})
    labels, checked = ["food", "food", "food", "billing"], [True, True, True, False]
    done = small.feedback(answers, labels, checked=checked, where={"tenant": 1})
    assert (type(done), done.decisions, len(done.changed)) == (ilk.Feedback, 3, 1)
    assert done.quality == small.quality() == small.info().quality
    series = f'ilk_checked_precision_ratio{{collection="{small.name}",estimate="%s"}}'
    assert server.metric(series % "value") == 0.5
    assert server.metric(series % "low") == pytest.approx(done.quality.precision.low)


def test_a_fallback_answers_and_teaches(small):
    options = {"threshold": 9, "fallback": lambda _: "food", "learn": True}
    (answer,) = small.classify(["my soup"], **options)
    assert (answer.label, answer.from_fallback) == ("food", True)
    assert small.browse(containing="soup").examples[0].labels == ("food",)
