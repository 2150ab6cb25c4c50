"""Edits that must lose nothing: corrections, tenants' copies, ids, rebuilds and syncs."""

import sqlite3
from contextlib import closing
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ilk
from ilk import limits
from ilk.pipelines import purge

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

SHARED = "please reset my access"
ACME, ZENITH = {"tenant": "acme"}, {"tenant": "zenith"}


def label_of(collection, text, **options):
    return collection.classify([text], **options)[0].label


@pytest.fixture
def tenants(store):
    texts, labels = [SHARED, "my parcel is late"] * 2, ["login", "delivery"] * 2
    return store.build("c", texts, labels, metadata=[ACME, ACME, ZENITH, ZENITH])


def test_a_tenants_correction_stays_its_own(tenants):
    done = tenants.correct([SHARED, "cancel my plan"], ["security", "churn"], where=ACME)
    assert (len(done.changed), done.added[0].metadata, done.conflicts) == (1, ACME, {})
    assert [label_of(tenants, SHARED, where=who) for who in (ACME, ZENITH)] == ["security", "login"]
    assert label_of(tenants, "cancel my plan", where=ACME) == "churn"
    assert "churn" not in tenants.classify(["cancel my plan"], where=ZENITH)[0].probabilities


def test_a_correction_across_differing_metadata_must_be_asked_for(tenants):
    tenants.add(["only acme has this"], ["login"], metadata=[ACME])
    for edit in (
        lambda: tenants.correct([SHARED], ["security"]),
        lambda: tenants.relabel(texts=[SHARED], to="security"),
        lambda: tenants.correct(["only acme has this"], ["security"], metadata=[ZENITH]),
    ):
        with pytest.raises(ilk.InputError, match=r"differ in their metadata \('tenant'\)"):
            edit()
    assert len(tenants.correct([SHARED], ["security"], where={}).changed) == 2


def test_where_bounds_relabel_remove_and_purge(tenants):
    assert [new.id for _, new in tenants.relabel(labels=["login"], to="x", where=ACME).changed] == [
        "1"
    ]
    with pytest.raises(ilk.NotFoundError, match="matches where="):
        tenants.remove(["3"], where=ACME)
    with pytest.raises(ilk.InputError, match="does not match"):
        tenants.correct(["mine now"], ["x"], ids=["3"], where=ACME)
    assert [e.id for e in tenants.remove(labels=["delivery"], where=ZENITH).removed] == ["4"]
    done = tenants.remove(texts=[SHARED], where=ACME, purge=True)
    assert ([e.id for e in done.removed], done.still_held_by) == (["1"], ["example 3 of c"])


def test_a_new_text_takes_an_id_and_metadata_and_must_pass_where(tenants):
    done = tenants.correct(["new"], ["x"], ids=["t-7"], metadata=[{"by": "ops"}], where=ACME)
    assert done.added == [ilk.Example("new", ("x",), "t-7", {"tenant": "acme", "by": "ops"})]
    assert tenants.update("t-7", text="newer").changed[0][1].metadata == done.added[0].metadata
    with pytest.raises(ilk.InputError, match="one value"):
        tenants.correct(["other"], ["x"], where={"tenant": ["acme", "zenith"]})


def test_the_command_corrects_stored_and_new_texts(tenants, run):
    assert "--all-copies" in run("correct", "c", SHARED, "security").error
    assert (
        run("correct", "c", SHARED, "security", "--where", "tenant=acme", "--json").json["replaced"]
        == 1
    )
    assert run("correct", "c", "bye", "churn", "--id", "77", "--json").json["added"] == 1
    assert run("correct", "c", SHARED, "other", "--all-copies", "--json").json["replaced"] == 2
    assert (
        run("remove", "c", "--example", SHARED, "--where", "tenant=acme", "--json").json["removed"]
        == 1
    )
    assert (tenants.example("77").labels, label_of(tenants, SHARED)) == (("churn",), "other")


@pytest.mark.parametrize(
    "typed", ["hello,\nMY café ORDER", " Hello , my  café order ", "Hello, my cafe\u0301 order"]
)
def test_case_spacing_and_line_ends_make_no_other_text(support, full_store, files_of, typed):
    (stored,) = support.add(["Hello,\r\nmy café order"], ["billing"]).added
    assert support.add([typed], ["refund"], dry_run=True).conflicts == {
        stored.text: ["billing", "refund"]
    }
    done = support.correct([typed], ["privacy"])
    assert (done.added, done.changed[0][0]) == ([], stored)
    support.refit()
    assert [label_of(support, text) for text in (typed, stored.text)] == ["privacy"] * 2
    support.add(["he wrote HELLO, MY CAFÉ ORDER"], ["billing"], ids=["quote"])
    assert support.remove(texts=[typed], purge=True).still_held_by == ["example quote of support"]
    assert not any("my café order".encode() in each for each in files_of(full_store).values())


def test_a_files_id_never_takes_a_generated_one(store):
    collection = store.build("c", ["cat", "bus"], ["pet", "car"], ids=[1, 2], descriptions=["food"])
    generated = {e.text for e in collection.add(["by hand"], ["pet"]).added} | {"food"}
    collection.add(["row 3", "row 4"], ["car"] * 2, ids=[3, 4])
    assert {e.text for e in collection.export()} == {"cat", "bus", "row 3", "row 4", *generated}


def test_a_rebuild_names_what_it_drops_and_undo_brings_it_back(store, sample):
    texts, labels = sample[0][:60], sample[1][:60]
    old = store.build("c", texts, labels, multi_label=True)
    old.correct(["cancel my plan"], ["churn"])
    old.calibrate(keep=0.8, out_of_scope=["who won the cup"])
    examples, rejection = old.export(), old.info().rejection
    with pytest.warns(ilk.IlkWarning, match="1 edit, calibration, multi_label=True; `undo`"):
        store.build("c", texts[:30], labels[:30], replace=True)
    old.add(["later"], ["x"])
    old.undo()
    assert (store.names(), len(old.undo(dry_run=True).added), len(old)) == (["c"], 61, 30)
    assert old.undo().revision == 6
    again = ilk.Store(store.path)["c"]
    assert (again.export(), again.info().rejection) == (examples, rejection)
    assert label_of(again, "cancel my plan") == ["churn"]
    assert again.undo().removed[0].text == "cancel my plan"


def test_replaced_collections_are_few_and_a_purge_reaches_them(store, files_of):
    for text in ("first-zebra", "second-zebra", "third-zebra", "fourth"):
        collection = store.build("c", [text, "bus"], ["pet", "car"], replace=True)
    held = b"".join(files_of(store).values())
    assert (b"first-zebra" in held, b"second-zebra" in held) == (False, True)
    collection.remove(texts=["second-zebra"], purge=True)
    assert b"zebra" not in b"".join(files_of(store).values())


def test_sync_keeps_a_column_that_the_file_lacks_and_names_reverted_corrections(store):
    texts, labels = ["cat", "dog", "bus", "van", "tram"], ["pet", "pet", "car", "car", "car"]
    collection = store.build("c", texts, labels, metadata=[ACME] * 5)
    collection.correct(["cat", "soup"], ["food", "food"])
    collection.remove(texts=["tram"])
    with pytest.warns(ilk.IlkWarning, match="lacks 3 corrections"):
        done = collection.sync(texts, ["pet", "wolf", *labels[2:]])
    assert sorted((old or new).text for old, new in done.reverted) == ["cat", "soup", "tram"]
    assert done.counts == (1, 2, 1)
    assert [e.metadata for e in collection.export()][:4] == [ACME] * 4


def test_an_answer_names_its_fit(store):
    def named():
        (answer,), (found,) = store["c"].classify(["cat"]), store["c"].search(["cat"])
        assert answer.to_dict()["fit"] == found.fit == store["c"].info().freshness.fit
        return answer.revision, answer.fit

    store.build("c", ["cat", "bus"], ["pet", "car"])
    seen = [named(), named()]
    store["c"].refit()
    seen.append(named())
    store.drop("c")
    store.build("c", ["cat", "bus"], ["pet", "car"])
    assert ({revision for revision, _ in [*seen, named()]}, len({*seen, named()})) == ({1}, 3)


def test_edits_that_cancel_out_leave_no_overlay_and_bring_on_a_refit(support):
    refits = 0
    for step in range(7):
        added = support.add([f"soup {step} {n}" for n in range(80)], ["food"] * 80)
        removed = support.remove([e.id for e in added.added])
        refits += added.refitted + removed.refitted
        edits = support._handle.snapshot().edits
        assert edits is None or len(edits.vectors) <= 80
    assert refits >= 1


def test_a_label_is_renamed_at_the_limit(store, monkeypatch):
    collection = store.build("c", ["cat", "bus", "van"], ["pet", "car", "car"])
    monkeypatch.setattr(limits, "LABELS", 2)
    assert len(collection.relabel(labels=["car"], to="vehicle").changed) == 2
    with pytest.raises(ilk.InputError, match="3 labels"):
        collection.relabel(["2"], to="bus")


def test_deep_metadata_is_refused_and_a_huge_number_is_a_label(support):
    deep = {}
    for _ in range(300):
        deep = {"a": deep}
    with pytest.raises(ilk.InputError, match="nested over 64"):
        support.add(["a"], ["x"], metadata=[deep])
    assert support.add(["a"], [10**400]).added[0].labels == (str(10**400),)
    for call in (
        lambda: support.add(["a"], [10**5000]),
        lambda: support.classify(["a"], threshold=10**400),
        lambda: support.calibrate(keep=10**400),
    ):
        with pytest.raises(ilk.InputError):
            call()


@pytest.mark.parametrize("call", ["classify", "stream"])
def test_equal_texts_get_predictions_of_their_own(support, call):
    answers = iter(getattr(support, call)(["I was charged twice"] * 2))
    next(answers).label = "changed"
    assert next(answers).label == "billing"


def test_a_text_added_during_a_reembed_gets_its_vector_stored(store, sample):
    collection = store.build("c", sample[0][:60], sample[1][:60])
    waiting = [lambda: ilk.Store(store.path)["c"].add(["my new parcel"], ["delivery"])]
    collection.reembed("word2vec", progress=lambda *step: waiting and waiting.pop()())
    with closing(sqlite3.connect(store.path / "ilk.sqlite")) as connection:
        assert connection.execute("SELECT count(*) FROM vectors").fetchall() == [(61,)]


def test_centroids_are_computed_once_a_revision(support, monkeypatch):
    from ilk.index.vectors import VectorIndex

    before = support.classify(["a refund please"], method="centroid")
    monkeypatch.setattr(VectorIndex, "weighted_sums", None)
    assert support.classify(["a refund please"], method="centroid") == before


def test_every_call_refuses_a_parameter_that_it_does_not_take(store):
    collection = store.build("c", ["a", "b"], ["x", "y"], vectors=np.eye(2))
    store.build("c", ["a", "b"], ["y", "x"], vectors=np.eye(2), replace=True)
    arguments = {
        **dict.fromkeys(["classify", "stream", "search", "discover"], (["a"],)),
        **dict.fromkeys(["add", "correct", "sync", "evaluate"], (["a"], ["x"])),
        **dict.fromkeys(["undo", "audit", "compare", "calibrate", "refit", "tune"], ()),
        "remove": (["1"],),
        "review": ([],),
    }
    for name, values in arguments.items():
        with pytest.raises(TypeError, match="dryrun"):
            getattr(collection, name)(*values, dryrun=True)
    assert collection.revision == 2


def test_ids_do_not_repeat_after_an_undone_rebuild(store):
    collection = store.build("c", ["cat", "bus"], ["pet", "car"], ids=[1, 2])
    (first,) = collection.add(["one"], ["pet"]).added
    store.build("c", ["cat", "bus"], ["pet", "car"], ids=[1, 2], replace=True).undo()
    assert collection.add(["two"], ["pet"]).added[0].id != first.id


def test_a_purge_by_a_replaced_id_names_the_live_copy(store):
    store.build("c", ["cat", "secret-zebra"], ["pet", "car"])
    collection = store.build("c", ["cat", "secret-zebra"], ["pet", "car"], replace=True)
    with pytest.warns(ilk.IlkWarning, match="1 replaced collection"):
        (holder,) = collection.remove(["2"], purge=True).still_held_by
    assert collection.export()[1].id in holder


def test_a_purge_by_text_reaches_a_removed_examples_other_versions(tenants, store, files_of):
    (added,) = tenants.add(["Jane Zebra, card 4111"], ["login"]).added
    tenants.update(added.id, text="card 4111 only")
    tenants.remove([added.id])
    tenants.remove(texts=["card 4111 only"], purge=True)
    assert b"Zebra" not in b"".join(files_of(store).values())


def test_sync_does_not_guess_which_tenants_copy_a_row_means(tenants):
    texts = [example.text for example in tenants.export()]
    with pytest.raises(ilk.InputError, match="unclear which"):
        tenants.sync(texts, ["security", "delivery", "login", "delivery"])


def test_a_correction_with_where_cannot_reach_another_tenant(tenants):
    with pytest.raises(ilk.InputError, match="would not match"):
        tenants.correct([SHARED], ["x"], where=ACME, metadata=[ZENITH])
    tenants.add(["for both"], ["login"], metadata=[{"tenant": ["acme", "zenith"]}])
    with pytest.raises(ilk.InputError, match="shared with the tenant 'zenith'"):
        tenants.correct(["for both"], ["x"], where=ACME)
    with pytest.warns(ilk.IlkWarning, match="no example has the metadata 'tennant'"):
        tenants.correct([SHARED], ["x"], where={"tennant": "acme"})


@pytest.mark.parametrize(
    "edit",
    [
        lambda c, where: c.correct(["another text"], ["x"], ids=["both"], where=where),
        lambda c, where: c.remove(["both"], where=where),
        lambda c, where: c.remove(labels=["shared"], where=where),
        lambda c, where: c.remove(texts=["for both"], where=where, purge=True),
    ],
)
def test_one_tenant_cannot_replace_or_remove_a_shared_example(tenants, edit):
    both = {"tenant": ["acme", "zenith"]}
    tenants.add(["for both"], ["shared"], ids=["both"], metadata=[both])
    with pytest.raises(ilk.InputError, match="shared with the tenant 'zenith'"):
        edit(tenants, ACME)
    assert tenants.example("both").text == "for both"
    edit(tenants, both)
    assert "for both" not in {example.text for example in tenants.export()}


@pytest.mark.filterwarnings("error:the copies of")
def test_copies_have_one_owner_if_where_cannot_tell_them_apart(store):
    metadata = [{"t": 7, "tags": ["a", "b"]}, {"t": "7", "tags": ["b", "a"], "note": ""}, {"t": 8}]
    collection = store.build("c", ["cat", "cat", "bus"], ["pet", "pet", "car"], metadata=metadata)
    assert len(collection.correct(["cat"], ["animal"]).changed) == 2
    assert len(collection.remove(texts=["cat"]).removed) == 2


def test_a_purge_by_label_takes_no_id_from_another_build(store):
    texts = ["old secret", "old bus", "old van"]
    store.build("c", texts, ["secret", "car", "car"], ids=[1, 2, 3])
    texts = ["new tram", "new secret", "old bus"]
    collection = store.build("c", texts, ["car", "secret", "car"], ids=[1, 2, 3], replace=True)
    collection.remove(["1"])
    assert collection.remove(labels=["secret"], purge=True).still_held_by == []
    with collection._handle.reading() as (_, table):
        assert {version.example.text for version in table.history()} == {"new tram", "old bus"}


def test_a_tenants_purge_takes_no_text_from_anothers_replaced_example(store):
    store.build("c", ["zenith's", "bus"], ["x", "y"], ids=[1, 2], metadata=[ZENITH] * 2)
    collection = store.build(
        "c", ["acme's", "zenith's"], ["x", "y"], ids=[1, 2], metadata=[ACME, ZENITH], replace=True
    )
    assert collection.remove(["1"], where=ACME, purge=True).still_held_by == []


@given(st.sets(st.text("abc", min_size=1, max_size=4), min_size=1), st.text("abc"))
def test_the_search_for_many_texts_agrees_with_one_for_each(texts, content):
    with mock.patch.object(purge, "FEW_TEXTS", 0):
        assert purge._search_for(texts)(content) == any(text in content for text in texts)


def test_sync_hands_no_tenants_metadata_to_another(store):
    texts, labels = ["cat", "cat", "bus"], ["pet", "pet", "car"]
    metadata = [{"t": tenant, "by": f"user of {tenant}"} for tenant in (1, 2, 3)]
    collection = store.build("c", texts, labels, metadata=metadata)
    with pytest.raises(ilk.InputError, match="another 't' and lacks its 'by'"):
        collection.sync(texts, labels, metadata=[{"t": 1}, {"t": 2}, {"t": 4}])
    collection.sync(texts, labels, metadata=[{"t": "2"}, {"t": "1"}, {"t": "3"}])
    assert [e.metadata["by"] for e in collection.export()] == [m["by"] for m in metadata]
    assert [e.metadata["t"] for e in collection.export()] == ["1", "2", "3"]
    collection.sync(texts, labels, ids=[1, 2, 3], metadata=[{"t": 1}, {"t": 2}, {"t": 4}])
    assert collection.example("3").metadata == {"t": 4, "by": "user of 3"}


def test_undoing_a_rebuild_names_what_goes_with_the_newer_collection(store, sample):
    store.build("c", sample[0][:30], sample[1][:30])
    collection = store.build("c", sample[0][:60], sample[1][:60], replace=True)
    collection.calibrate(threshold=0.3)
    collection.compare(sample[0][60:70], sample[1][60:70], methods=[], save=["tfidf"])
    for dry_run in (True, False):
        with pytest.warns(ilk.IlkWarning, match="with its calibration and 1 saved model"):
            collection.undo(dry_run=dry_run)
