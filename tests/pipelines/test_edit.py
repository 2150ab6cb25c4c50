import pytest

import ilk
from ilk.classifiers.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

RECIPES = [
    "How do I bake sourdough bread?",
    "a recipe for tomato soup",
    "how long to roast a chicken",
]
ASKED = ["I was charged twice", "my parcel is late", "I want my money back", "how to bake a loaf"]


def labels_of(collection, texts, **options):
    return [p.label for p in collection.classify(texts, **options)]


@pytest.mark.pretrained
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
    van = collection.add(["van"], ["car"]).added[0].id
    collection.undo()
    collection.add(["tram"], ["car"], ids=["9"])
    taxi = collection.add(["taxi"], ["car"]).added[0].id
    assert len({"1", "2", "3", "9", van, taxi}) == 6
    found = {n.text: n.id for n in collection.search(["cat"], k=9)[0].neighbors}
    assert found == {"cat": "1", "dog": "2", "tram": "9", "taxi": taxi}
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
        (edit.added[0].id, "car"),
    ]
    assert collection.sync(*wanted).revision == edit.revision
    with pytest.raises(ilk.NeedsForceError, match="removes 2 of the 3"):
        collection.sync(["van"], ["car"])
    assert len(collection.sync(["van"], ["car"], force=True).removed) == 2


@pytest.mark.parametrize("copies", [1, 40])
@pytest.mark.pretrained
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
    assert support.info().freshness.changes_until_refit == 100
    assert not support.add([f"soup {n}" for n in range(99)], ["food"] * 99).refitted
    assert not support.add(["stew"], ["food"], refit=False).refitted
    assert support.info().freshness.changed_texts == 100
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
        lambda: support.add(["a"] * 2001, range(2001)),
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


def test_purging_an_old_text_spares_the_example_that_took_its_id(full_store, support, files_of):
    support.add([SECRET], ["billing"], ids=["x"])
    support.add(["my card was charged"], ["billing"], ids=["x"])
    assert support.remove(texts=[SECRET], purge=True).removed == []
    assert support.export()[-1].text == "my card was charged"
    assert not any(b"4111-zebra" in content for content in files_of(full_store).values())


def test_a_purge_reaches_a_labels_past_and_a_text_that_is_only_sampled(
    full_store, support, files_of
):
    support.add(
        ["diagnosis-zebra one", "diagnosis-zebra two"], ["health-zebra"] * 2, ids=["a", "b"]
    )
    support.remove(["a"])
    support.calibrate(keep=0.9, out_of_scope=[SECRET, "who won the cup"])
    support.remove(labels=["health-zebra"], texts=[SECRET], purge=True)
    assert not any(b"-zebra" in content for content in files_of(full_store).values())


def test_a_calibration_under_way_does_not_bring_purged_text_back(full_store, support, files_of):
    support.calibrate(keep=0.9, out_of_scope=[SECRET, "who won the cup"])
    waiting = [lambda: ilk.Store(full_store.path)["support"].remove(texts=[SECRET], purge=True)]
    support.calibrate(keep=0.8, progress=lambda *step: waiting and waiting.pop()())
    assert support.info().rejection.keep == 0.8
    assert not any(b"4111-zebra" in content for content in files_of(full_store).values())


def test_an_interrupted_refit_says_that_the_edit_is_stored(support):
    def interrupt(stage, done, total):
        if stage == "Fitting":
            raise KeyboardInterrupt

    with (
        pytest.warns(ilk.IlkWarning, match=r"stored.*revision 2"),
        pytest.raises(KeyboardInterrupt),
    ):
        support.add([f"soup {n}" for n in range(100)], ["food"] * 100, progress=interrupt)
    assert labels_of(support, ["soup 7"]) == ["food"]


def test_a_correction_holds_whatever_the_case_and_spacing(topics, topical):
    text = topical[0][0][0]
    topics.relabel(texts=[text], to="music" if topical[0][1][0] != "music" else "login")
    for _ in range(2):
        assert len(set(labels_of(topics, [text, text.upper(), f"  {text} \n"]))) == 1
        topics.refit()


def test_a_removed_labels_name_does_not_bring_back_its_meaning(support):
    support.remove(labels=["delivery"])
    support.add(["book me a submarine tour"], ["delivery"])
    assert labels_of(support, ["a submarine tour for two"]) == ["delivery"]
    assert support.classify(["my parcel is late"])[0].best != "delivery"


def test_labels_that_only_look_different_are_one_and_near_twins_are_reported(support):
    support.add(["one", "two"], ["caf\u00e9", "cafe\u0301"])
    assert support.summary().labels["caf\u00e9"] == 2
    with pytest.warns(ilk.IlkWarning, match="'billing' and 'Billing' are two labels"):
        support.add(["three"], ["Billing"])


def test_a_correction_relabels_every_copy_or_adds_the_text(support, sample):
    text = sample[0][0]
    support.add([text], [sample[1][0]])
    done = support.correct([text, "my lawyer will write"], ["legal", "legal"])
    assert (len(done.changed), len(done.added), done.conflicts) == (2, 1, {})
    page = support.browse(label="legal", containing="LAWYER")
    assert (page.total, page.examples) == (1, [support.example(done.added[0].id)])
    assert len(support.browse(label="legal", offset=1, limit=5).examples) == 2
    support.undo()
    assert support.browse(label="legal").total == 0
    with pytest.raises(ilk.InputError, match="empty"):
        support.correct([text], [" "])


def test_an_edit_for_one_revision_yields_to_an_edit_that_slips_in(support, full_store):
    def meddle(stage, done, total):
        if (stage, done) == ("Encoding", 0):
            ilk.Store(full_store.path)["support"].remove(["1"])

    with pytest.raises(ilk.OutdatedError, match="revision 2"):
        support.add(["my lawyer will write"], ["legal"], ids=["1"], only_at=1, progress=meddle)
    assert [line.action for line in support.log()] == ["remove", "build"]
