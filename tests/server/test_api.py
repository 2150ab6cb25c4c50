"""The routes, against the command line and the Python API on the same store."""

import asyncio
import gc
import json
import sqlite3
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from ilk.config import BeforeTuning
from ilk.encoders import encoder_for
from ilk.pipelines.refit import change_encoder
from ilk.records import no_progress
from ilk.server.service import Service
from ilk.server.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

TEXTS = ["I want my money back", "", "where is\nmy parcel?", "qzx vvk", "<b>😡</b> 分類"]
BREAD = "How do I bake sourdough bread?"


def close(value):
    """Equal but for rounding in the scores."""
    if isinstance(value, dict):
        return {key: close(each) for key, each in value.items()}
    if isinstance(value, list):
        return [close(each) for each in value]
    return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value


@pytest.mark.parametrize(
    ("route", "flags", "options"),
    [
        ("classify", ["--top", 0], {}),
        ("classify", ["--explain", "-k", 2, "--top", 3], {"explain": True, "k": 2, "top": 3}),
        (
            "classify",
            ["--method", "knn", "--no-reject"],
            {"method": "knn", "reject": False, "top": 5},
        ),
        ("classify", ["--allow", "refund"], {"allowed": ["refund"], "top": 5}),
        ("search", ["--metric", "euclidean"], {"metric": "euclidean"}),
        ("search", ["--where", "label=refund"], {"where": {"label": "refund"}}),
    ],
)
def test_the_answers_are_the_command_lines(server, run, route, flags, options):
    printed = run(route, "support", *TEXTS, *flags, "--json", "--store", server.store.path).lines
    assert server.post("support", route, texts=TEXTS, **options)["results"] == close(printed)


def test_info_list_and_log_are_the_command_lines(server, run):
    def printed(*command):
        return run(*command, "--json", "--store", server.store.path).lines

    assert [server.http.get("/v1/collections").json()] == printed("list")
    assert [server.http.get(server.path("support")).json()] == printed("info", "support")
    assert server.http.get(server.path("topics", "log")).json()["revisions"] == printed(
        "log", "topics"
    )


def test_concurrent_requests_each_get_their_own_answer(server, topical):
    texts = topical[1][0][:120]
    expected = [prediction.to_dict() for prediction in server.store["topics"].classify(texts)]

    def ask(place):
        body = {"texts": texts[place : place + place % 3]}
        if place % 10 == 0:
            body["allowed"] = ["no such label"]
        return server.http.post(server.path("topics", "classify"), json=body)

    with ThreadPoolExecutor(24) as pool:
        for place, response in enumerate(pool.map(ask, range(len(texts)))):
            if place % 10 == 0:
                assert response.status_code == 404
            else:
                assert response.json()["results"] == close(expected[place : place + place % 3])


def test_an_edit_counts_at_once_and_can_be_undone(server, fresh):
    name = fresh().name
    new = {"text": BREAD, "label": "recipes", "metadata": {"big": 2**70}}
    assert server.post(name, "examples", examples=[new], dry_run=True)["added"] == 1
    assert server.label(name, BREAD) is None
    done = server.post(name, "examples", examples=[new])
    assert (done["revision"], server.label(name, BREAD)) == (2, "recipes")

    path = server.path(name, "examples", identity := done["difference"][0]["after"]["id"])
    server.http.patch(path, json={"label": "baking"}).raise_for_status()
    server.http.patch(path, json={"text": "bread"}).raise_for_status()
    assert server.http.get(path).json() == new | {
        "id": identity,
        "text": "bread",
        "label": "baking",
    }
    assert server.http.patch(path, json={"text": " "}).status_code == 422
    assert server.post(name, "relabel", labels=["baking"], to=7)["replaced"] == 1
    assert server.post(name, "remove", labels=["7"])["removed"] == 1
    assert server.http.get(path).status_code == 404

    assert server.http.post(server.path(name, "undo"), json={"revision": 2}).status_code == 409
    assert server.http.post(server.path(name, "undo")).json()["added"] == 1
    assert server.label(name, "bread") == "7"


def test_a_correction_relabels_every_copy_in_one_edit(server, fresh):
    collection = fresh([BREAD, BREAD, "my invoice"], ["a", "b", "c"])
    done = server.post(collection.name, "correct", examples=[{"text": BREAD, "label": "recipes"}])
    assert (done["added"], done["replaced"]) == (0, 2)
    server.post(collection.name, "undo")
    assert sorted(example.labels for example in collection.export()) == [("a",), ("b",), ("c",)]


def test_each_tenant_has_its_own_corrections(server, fresh):
    tenants = [{"tenant": tenant} for tenant in "aabb"]
    name = fresh([BREAD, "my invoice"] * 2, ["food", "billing"] * 2, metadata=tenants).name

    def labels(text):
        answers = (server.post(name, "classify", texts=[text], where=w) for w in tenants[1:3])
        return [answer["results"][0]["label"] for answer in answers]

    row, own = {"text": BREAD, "label": "recipes"}, {"tenant": "a"}
    refused = server.http.post(server.path(name, "correct"), json={"examples": [row]})
    assert (refused.status_code, "where" in refused.text) == (422, True)
    server.post(name, "correct", examples=[row], where=own)
    assert labels(BREAD) == ["recipes", "food"]

    new = {"text": "tune my guitar", "label": "music", "id": "g", "metadata": {"by": "ann"}}
    done = server.post(name, "correct", examples=[new], where=own)
    assert done["difference"][0]["after"] == new | {"metadata": own | {"by": "ann"}}
    assert [label == "music" for label in labels(new["text"])] == [True, False]
    assert server.post(name, "relabel", labels=["billing"], to="money", where=own)["replaced"] == 1
    assert labels("my invoice") == ["money", "billing"]
    assert server.post(name, "correct", examples=[row | {"label": "x"}], where={})["replaced"] == 2
    assert server.post(name, "remove", texts=[BREAD], where=own)["removed"] == 1
    assert labels(BREAD)[1] == "x"


@pytest.mark.parametrize("how", [{"json": {"dry_run": True}}, {"params": {"dry_run": "true"}}])
def test_a_dry_run_of_a_deletion_deletes_nothing(server, fresh, how):
    collection = fresh()
    done = server.http.request("DELETE", server.path(collection.name, "examples", "3"), **how)
    assert (done.json()["dry_run"], done.json()["removed"], collection.revision) == (True, 1, 1)


@pytest.mark.parametrize("label", ["", " ", [""]])
def test_a_blank_label_erases_none(server, fresh, label):
    collection = fresh([BREAD, "my invoice"], ["a", "b"])
    path, row = server.path(collection.name), {"text": BREAD, "label": label}
    assert "label is empty" in server.http.post(f"{path}/correct", json={"examples": [row]}).text
    assert server.http.patch(f"{path}/examples/1", json=row).status_code == 422
    assert collection.revision == 1
    assert server.post(collection.name, "correct", examples=[row | {"label": []}])["replaced"] == 1


@pytest.mark.slow
def test_undoing_a_tuning_is_left_to_the_command_line(server, fresh):
    def record(transaction, now):
        tuned = transaction.add_revision(now, "tune")
        return replace(tuned, tunings={2: BeforeTuning(now.encoder, None)})

    collection = fresh()
    encoder = encoder_for("word2vec", (example.text for example in collection.export()))
    change_encoder(collection._handle, encoder, record, no_progress)  # as a tuning commits
    server.post(collection.name, "remove", ids=[1])
    assert server.post(collection.name, "undo")["added"] == 1
    refused = server.http.post(server.path(collection.name, "undo"))
    assert (refused.status_code, "`ilk undo`" in refused.text) == (409, True)
    assert collection.revision == 4


@pytest.mark.parametrize("then", ["listing", "probing"])
def test_a_dropped_collection_leaves_memory(store, then):
    for name in ("monday", "tuesday"):
        store.build(name, ["x", "y"], ["east", "north"], vectors=np.eye(2))
    service = Service(Settings(store.path))
    handle = weakref.ref(asyncio.run(service.loader.collection("monday"))._handle)
    store.drop("monday")
    service.each(len) if then == "listing" else asyncio.run(service.loader.check_ready())
    service.lookups.close()
    gc.collect()
    assert handle() is None


def test_examples_come_in_filtered_pages(server):
    query = {"label": "refund", "containing": "REFUND", "offset": 1, "limit": 2}
    page = server.http.get(server.path("support", "examples"), params=query).json()
    matching = [
        example.to_dict()
        for example in reversed(server.store["support"].export())
        if example.labels == ("refund",) and "refund" in example.text.lower()
    ]
    assert (page["total"], page["examples"]) == (len(matching), matching[1:3])


def test_stored_metadata_is_served_however_deep(server, fresh, monkeypatch):
    deep = json.loads(f"{'[' * 300}{']' * 300}")
    monkeypatch.setattr("ilk.limits.METADATA_DEPTH", 400, raising=False)  # older stores had none
    name = fresh([BREAD, "my invoice"], ["a", "b"], metadata=[{"deep": deep}, {}]).name
    shown = [
        server.http.get(server.path(name, "examples")).json()["examples"][1],
        server.http.get(server.path(name, "examples", "1")).json(),
        server.post(name, "search", texts=[BREAD])["results"][0]["neighbors"][0],
        server.post(name, "remove", ids=[1])["difference"][0]["before"],
    ]
    assert [example["metadata"] for example in shown] == [{"deep": deep}] * 4


def test_an_encoders_folder_is_shown_by_its_name_alone(server, fresh):
    name = fresh().name
    with closing(sqlite3.connect(server.store.path / "ilk.sqlite")) as database, database:
        database.execute("UPDATE collections SET encoder = '/srv/mine' WHERE name = ?", [name])
    listed = server.http.get("/v1/collections").json()["collections"]
    assert [each["encoder"] for each in listed if each["name"] == name] == ["mine"]


def test_names_and_ids_may_hold_anything(server, fresh):
    ids = ["a/b", "50%2F", "分類 ?#", "x/../log", "line\nbreak"]
    name = fresh([*ids, "kept"], ["label"] * 6, ids=[*ids, "kept"], name="è/examples/%41 分").name
    for identity in ids:
        path = server.path(name, "examples", identity)
        assert server.http.get(path).json()["text"] == identity
        assert server.http.delete(path).json()["removed"] == 1


def test_a_collection_may_be_built_replaced_and_dropped_meanwhile(server, fresh):
    for label in ("first", "second"):
        fresh([BREAD], [label], name="later", replace=True)
        assert server.label("later", BREAD) == label
    server.store.drop("later")
    for name in ("later", "never"):
        gone = server.http.post(server.path(name, "classify"), json={"texts": ["x"]})
        assert gone.status_code == 404
        assert str(server.store.path) not in gone.text


def test_own_vectors(server, fresh):
    name = fresh(["x", "y"], ["east", "north"], vectors=np.eye(2)).name
    server.post(name, "examples", examples=[{"text": "z", "label": "west"}], vectors=[[-1, 0]])
    found = server.post(name, "search", texts=["", "q"], vectors=[[1, 0], [-1, 0.1]], k=1)
    assert found["results"][1]["neighbors"][0]["label"] == "west"
    textless = {"label": "south", "vector": [0, -1]}
    assert server.http.patch(server.path(name, "examples", "1"), json=textless).status_code == 422
    for vectors in (None, [], [[1, 2, 3]], [[1, 0], [0, 1]]):
        body = {"texts": ["q"], "vectors": vectors}
        assert server.http.post(server.path(name, "classify"), json=body).status_code == 422


def test_a_refit_follows_in_the_background(server, fresh, sample, eventually):
    collection = fresh()
    rows = [row for row in zip(*sample, strict=True) if row[1] == "damaged_item"]
    done = server.post(
        collection.name, "examples", examples=[{"text": t, "label": n} for t, n in rows]
    )
    assert (done["refit_due"], done["refitted"]) == (True, False)

    def refitted():
        assert server.label(collection.name, rows[0][0]) == "damaged_item"
        return (
            server.http.get(server.path(collection.name)).json()["freshness"]["fitted_revision"]
            == 2
        )

    eventually(refitted)


def test_an_audits_suspect_can_be_accepted_but_not_once_stale(server, fresh):
    collection = fresh()
    wrong = collection.browse(label="refund", containing="refund").examples[0]
    collection.relabel([wrong.id], to="privacy")
    suspect = server.post(collection.name, "audit", top=3)["suspect_labels"][0]
    assert (suspect["id"], suspect["suggested"]) == (wrong.id, "refund")
    seen = {key: suspect[key] for key in ("id", "text", "label")}
    assert server.post(collection.name, "review", decisions=[seen | {"to": "refund"}])["replaced"]
    stale = {"decisions": [seen | {"remove": True}]}
    assert server.http.post(server.path(collection.name, "review"), json=stale).status_code == 422


def test_metrics_count_what_was_answered(server, topical):
    series = (
        'ilk_texts_total{collection="topics",outcome="labelled"}',
        'ilk_texts_total{collection="topics",outcome="empty"}',
        'ilk_fast_lane_texts_total{collection="topics"}',
        'ilk_request_duration_seconds_count{route="classify",status="200"}',
    )
    before = np.array([server.metric(each) for each in series])
    results = server.post("topics", "classify", texts=["", *topical[1][0][:30]])["results"][1:]
    labelled = sum(result["label"] is not None for result in results)
    on_lane = sum(result["familiarity"] is None for result in results)
    assert on_lane
    assert [server.metric(each) for each in series] == list(
        before + np.array([labelled, 1, on_lane, 1])
    )
    assert server.metric('ilk_collection_revision{collection="topics"}') == 1
