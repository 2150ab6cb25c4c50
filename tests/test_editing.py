import pytest

import ilk
from ilk.records import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

RECIPES = [
    "How do I bake sourdough bread?",
    "a recipe for tomato soup",
    "how long to roast a chicken",
]
ASKED = ["I was charged twice", "my parcel is late", "I want my money back", "how to bake a loaf"]


def labels_of(collection, texts, **options):
    return [p.label for p in collection.classify(texts, **options)]


def test_a_new_label_counts_at_once_here_and_in_another_open_store(full_store, support):
    other = ilk.Store(full_store.path)["support"]
    assert labels_of(other, ASKED) == ["billing", "delivery", "refund", None]
    edit = support.add(RECIPES, ["recipes"] * 3)
    assert (edit.revision, edit.refitted, len(edit.added)) == (2, False, 3)
    for collection in (support, other):
        assert labels_of(collection, ASKED) == ["billing", "delivery", "refund", "recipes"]
        assert collection.classify(ASKED)[0].revision == 2


def test_a_correction_holds_after_a_refit_and_reopening(full_store, support, sample):
    text = sample[0][sample[1].index("delivery")]
    support.add([text], ["delivery"])
    assert len(support.relabel(texts=[text], to="privacy").changed) == 2
    assert labels_of(support, [text, text.upper()]) == ["privacy"] * 2
    support.refit()
    assert labels_of(ilk.Store(full_store.path)["support"], [text]) == ["privacy"]


@pytest.mark.parametrize("method", METHODS)
def test_a_removed_label_is_never_predicted(support, sample, method):
    gone = [e.text for e in support.remove(labels=["billing"]).removed]
    assert len(gone) == sample[1].count("billing")
    for answer in support.classify([*gone, *ASKED], method=method, explain=True, reject=False):
        assert "billing" not in {*answer.probabilities, *(n.label for n in answer.neighbors)}


def test_a_rename_changes_the_name_and_nothing_else(support):
    before = support.classify(ASKED)
    support.relabel(labels=["refund"], to="a refund")
    assert support.info().freshness.changed_texts == 0
    for old, new in zip(before, support.classify(ASKED), strict=True):
        assert new.probabilities["a refund"] == pytest.approx(old.probabilities["refund"], abs=1e-5)


def test_adding_a_stored_text_under_another_label_names_relabel(support, sample):
    with pytest.warns(ilk.IlkWarning, match="relabel"):
        edit = support.add(sample[0][:1], ["other"])
    assert edit.conflicts == {sample[0][0]: sorted([sample[1][0], "other"])}
    assert len(support) == len(sample[0]) + 1


def test_ids_never_shift_and_are_never_reused(store):
    collection = store.build("c", ["cat", "dog", "bus"], ["pet", "pet", "car"])
    collection.remove([3])
    assert collection.add(["van"], ["car"]).added[0].id == "4"
    collection.undo()
    collection.add(["tram"], ["car"], ids=["9"])
    collection.add(["taxi"], ["car"])
    found = {n.text: n.id for n in collection.search(["cat"], k=9)[0].neighbors}
    assert found == {"cat": "1", "dog": "2", "tram": "9", "taxi": "10"}
    edit = collection.add(["puppy", "ferry"], ["pet", "boat"], ids=["2", "new"])
    assert ([e.text for e in edit.added], edit.changed[0][0].text) == (["ferry"], "dog")


def test_undo_restores_the_very_answers(support, assert_same):
    before, examples = support.classify(ASKED), support.export()
    support.add(RECIPES, ["recipes"] * 3)
    support.relabel(labels=["refund"], to="billing")
    support.remove(["5", "6"])
    for _ in range(3):
        support.undo()
    assert support.export() == examples
    assert_same(support.classify(ASKED), before)
    assert [entry.undoes for entry in support.log()] == [2, 3, 4, None, None, None, None]
    with pytest.raises(ilk.InputError, match="nothing to undo"):
        support.undo()


def test_sync_keeps_the_ids_of_matching_texts(store):
    collection = store.build("c", ["cat", "cat", "dog", "bus"], ["pet", "food", "pet", "car"])
    wanted = ["van", "dog", "cat"], ["car", "wolf", "food"]
    edit = collection.sync(*wanted)
    assert (len(edit.added), len(edit.changed), len(edit.removed)) == (1, 1, 2)
    assert [(e.id, e.label()) for e in collection.export()] == [
        ("2", "food"),
        ("3", "wolf"),
        ("5", "car"),
    ]
    assert collection.sync(*wanted).revision == edit.revision
    with pytest.raises(ilk.NeedsForceError, match="removes 2 of the 3"):
        collection.sync(["van"], ["car"])
    assert len(collection.sync(["van"], ["car"], force=True).removed) == 2


@pytest.mark.parametrize("copies", [1, 30])
def test_a_dry_run_foretells_the_flips_and_writes_nothing(full_store, support, files_of, copies):
    texts = [f"{text} {n}" for text in RECIPES for n in range(copies)]
    files, before = files_of(full_store), labels_of(support, ASKED)
    planned = support.add(texts, ["recipes"] * len(texts), dry_run=True, against=ASKED)
    assert (files_of(full_store), labels_of(support, ASKED)) == (files, before)
    assert support.add(texts, ["recipes"] * len(texts)).refitted == planned.refitted == (copies > 1)
    rows = zip(ASKED, before, labels_of(support, ASKED), strict=True)
    assert planned.flips == [ilk.Flip(*row) for row in rows if row[1] != row[2]]
    assert ilk.Flip(ASKED[-1], None, "recipes") in planned.flips


def test_a_refit_comes_by_itself_once_a_fifth_has_changed(support):
    assert support.info().freshness.changes_until_refit == 65
    assert not support.add([f"soup {n}" for n in range(64)], ["food"] * 64).refitted
    assert not support.add(["stew"], ["food"], refit=False).refitted
    assert support.info().freshness.changed_texts == 65
    assert support.add(["broth"], ["food"]).refitted
    fresh = support.info().freshness
    assert (fresh.changed_texts, fresh.fitted_revision) == (0, 4)


def test_a_failed_edit_changes_nothing(full_store, support, files_of):
    before = files_of(full_store)
    for edit in (
        lambda: support.remove(["1", "no such id"]),
        lambda: support.remove(labels=support.summary().labels),
        lambda: support.relabel(texts=["not stored"], to="x"),
        lambda: support.relabel(labels=["no such label"], to="x"),
        lambda: support.relabel(["1"], to=" "),
        lambda: support.add(["a", "b"], ["x"]),
        lambda: support.add(["a", "b"], ["x", "y"], ids=[1, 1]),
        lambda: support.add(["a"], [["x", "y"]]),
        lambda: support.add(["a"], ["x"], metadata=[{"key": object()}]),
        lambda: support.add(["a"], ["x"], against=["a"]),
        lambda: support.add(["a"] * 5001, range(5001)),
    ):
        with pytest.raises(ilk.IlkError):
            edit()
    assert files_of(full_store) == before


SECRET = "my card number is 4111-zebra-1111"


def test_a_purge_leaves_no_byte_of_the_text_or_its_vector(full_store, support, sample, files_of):
    from ilk.encoders import encode, load_encoder

    identity = support.add([SECRET], ["billing"], metadata=[{"who": "quokka-77"}]).added[0].id
    support.relabel([identity], to="privacy")
    support.calibrate(sample=[SECRET, *(f"{text} thanks" for text in sample[0][:30])])
    vector = encode(load_encoder(), [SECRET])[0]
    traces = [b"4111-zebra", b"quokka-77", vector.tobytes()[:64]]

    def found():
        return [
            any(trace in content for content in files_of(full_store).values()) for trace in traces
        ]

    support.remove([identity])
    assert found() == [True] * 3
    assert support.remove([identity], purge=True).still_held_by == []
    assert found() == [False] * 3
    assert support.classify(ASKED)[0].best == "billing"
    with pytest.raises(ilk.InputError, match="purge is final"):
        support.undo()


def test_a_purge_names_what_else_holds_the_text(full_store, support):
    full_store["topics"].add([SECRET], ["billing"], ids=["x"])
    support.add([SECRET, f"he wrote: {SECRET}"], ["billing"] * 2, ids=["a", "b"])
    edit = support.remove(["a"], purge=True)
    assert edit.still_held_by == ["example b of support", "example x of topics"]
    assert labels_of(full_store["topics"], [SECRET]) == ["billing"]


def test_export_then_build_gives_the_same_answers(full_store, support, assert_same):
    support.add(RECIPES, ["recipes"] * 3, metadata=[{"n": 1}] * 3)
    support.remove(["7"])
    support.refit()
    copy = full_store.build("copy", support.export())
    assert copy.export() == support.export()
    assert_same(copy.classify(ASKED), support.classify(ASKED))
