"""Workers, overload, signals and crashes."""

import os
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress

import httpx
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

NEW_CONNECTION = {"connection": "close"}  # so that any worker may take the next request


@pytest.mark.slow
def test_every_worker_sees_every_edit_and_counts_in_the_metrics(keyed, fresh, run):
    name = fresh().name
    answered = f'ilk_texts_total{{collection="{name}"'
    for turn in range(6):
        text, label = f"a brand new text, number {turn}", f"label {turn}"
        if turn % 2:
            keyed.post(name, "examples", examples=[{"text": text, "label": label}])
        else:
            run("add", name, "--example", text, label, "--store", keyed.store.path)
        with ThreadPoolExecutor(4) as pool:
            path, body = keyed.path(name, "classify"), {"texts": [text]}
            asked = [
                pool.submit(keyed.http.post, path, json=body, headers=NEW_CONNECTION)
                for _ in range(4)
            ]
        assert [each.result().json()["results"][0]["label"] for each in asked] == [label] * 4
    assert keyed.metric(answered) == 24


@pytest.mark.slow
def test_a_full_queue_sheds_and_a_stop_finishes_what_was_taken(serve, full_store):
    server = serve(full_store, "--queue", "2")

    def add(number):
        body = {"examples": [{"text": f"text {number}", "label": "new"}]}
        return server.http.post(server.path("support", "examples"), json=body)

    with (
        ThreadPoolExecutor(6) as pool,
        closing(sqlite3.connect(full_store.path / "ilk.sqlite")) as db,
    ):
        db.execute("BEGIN IMMEDIATE")  # another writer, who holds up the server's edits
        asked = [pool.submit(add, number) for number in range(6)]
        finished = as_completed(asked)
        for shed in (next(finished).result() for _ in range(4)):
            assert (shed.status_code, shed.headers["retry-after"]) == (429, "1")
        assert server.label("support", "I want a refund") == "refund"
        server.process.terminate()
        db.rollback()
    assert sum(each.result().status_code == 200 for each in asked) == 2
    assert server.process.wait() == 0
    assert full_store["support"].summary().labels["new"] == 2


@pytest.mark.slow
def test_a_kill_loses_no_acknowledged_edit(serve, full_store, eventually):
    server, acknowledged = serve(full_store), []

    def write():
        with suppress(httpx.TransportError):
            while True:
                text = f"text {len(acknowledged)}"
                server.post("topics", "examples", examples=[{"text": text, "label": "new"}])
                acknowledged.append(text)

    (writer := threading.Thread(target=write)).start()
    eventually(lambda: len(acknowledged) >= 5)
    server.process.kill()
    writer.join()
    replica = serve(full_store, "--read-only")
    page = replica.http.get(
        replica.path("topics", "examples"), params={"label": "new", "limit": 999}
    )
    assert {example["text"] for example in page.json()["examples"]} >= set(acknowledged)
    refused = replica.http.post(replica.path("topics", "undo"))
    assert (refused.status_code, "read-only" in refused.text) == (403, True)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it needs signals")
def test_workers_do_not_outlive_a_killed_server(serve, store, tmp_path, eventually):
    server = serve(store, "--workers", "2", TMPDIR=str(tmp_path))
    server.process.kill()

    def is_closed():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", httpx.URL(server.url).port)) != 0

    assert eventually(is_closed)
