"""No query waits for slow work that is not its own."""

import json
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from ilk import Example
from ilk.model import cross_validation
from ilk.parallel import map_threads

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

BREAD = "How do I bake sourdough bread?"


class Fits:
    """Notes each fit of this process, and can hold the next one back."""

    def __init__(self):
        self.seen, self.hold_next = [], False
        self.held, self.released = threading.Event(), threading.Event()

    def __call__(self, *arguments):
        self.seen.append(threading.current_thread())
        if self.hold_next:
            self.hold_next = False
            self.held.set()
            self.released.wait(60)
        return map_threads(*arguments)


@pytest.fixture
def fits(server_here, monkeypatch):
    monkeypatch.setattr(cross_validation, "map_threads", watcher := Fits())
    yield watcher
    watcher.released.set()


def ilk_command(server, *arguments):
    command = [sys.executable, "-m", "ilk", *arguments, "--store", server.store.path]
    subprocess.run(command, check=True, capture_output=True)


def build_tenants(store, sample, count):
    """Each calls the same two kinds of text by its own labels."""
    kinds = ("refund", "privacy")
    rows = [
        row for kind in kinds for row in [r for r in zip(*sample, strict=True) if r[1] == kind][:5]
    ]
    examples = [
        Example(text, (f"{label} {tenant}",), metadata={"tenant": tenant})
        for tenant in range(count)
        for text, label in rows
    ]
    store.build("tenants", examples)


def ask_tenant(server, tenant):
    body = {"texts": ["I want my money back"], "where": {"tenant": tenant}, "reject": False}
    return server.post("tenants", "classify", **body)["results"][0]["label"]


@pytest.mark.parametrize("slow", ["a tenant", "a collection"])
def test_only_the_requests_that_need_a_fit_wait_for_it(server_here, fits, sample, slow):
    server = server_here
    build_tenants(server.store, sample, 2)
    server.wait_until_ready()
    fits.hold_next = True
    if slow == "a tenant":
        needy = [lambda: ask_tenant(server, 0) == "refund 0"] * 20
    else:
        lose_the_next_fit(server, "support")
        needy = [
            lambda: server.label("support", "I want a refund") == "refund",
            lambda: server.http.get(server.path("support")).status_code == 200,
            lambda: server.post("support", "remove", ids=[1], dry_run=True)["removed"],
        ] * 7
    with ThreadPoolExecutor(len(needy)) as pool:
        waiting = [pool.submit(ask) for ask in needy]
        try:
            assert fits.held.wait(30)
            assert ask_tenant(server, 1) == "refund 1"
            assert server.label("topics", "can you check my guitar or my piano") == "music"
            assert server.post("topics", "remove", ids=[1])["removed"] == 1
            assert server.http.get(server.path("topics")).status_code == 200
            assert not any(each.done() for each in waiting)
            assert server.http.get("/readyz").status_code == (200 if slow == "a tenant" else 503)
        finally:
            fits.released.set()
    assert all(each.result() for each in waiting)


def lose_the_next_fit(server, name):
    """As if another process had refitted the collection, and the derived file had been deleted."""
    with closing(sqlite3.connect(server.store.path / "ilk.sqlite")) as database, database:
        database.execute("UPDATE collections SET fit = 'lost' WHERE name = ?", [name])


@pytest.mark.slow
def test_a_purge_leaves_the_server_nothing_to_fit(server_here, fits):
    def fit_of_answer():
        return server_here.post("support", "classify", texts=["hi"])["results"][0]["fit"]

    before, stop = fit_of_answer(), threading.Event()

    def keep_asking():
        while not stop.wait(0.01):
            fit_of_answer()

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(keep_asking)
        try:
            ilk_command(server_here, "remove", "support", "1", "--purge")
        finally:
            stop.set()
    asking.result()
    assert (fit_of_answer() != before, fits.seen) == (True, [])


def test_tenants_that_are_asked_in_turn_are_fitted_once(server_here, fits, sample):
    build_tenants(server_here.store, sample, 20)
    expected = [f"refund {tenant}" for tenant in range(20)]
    assert [ask_tenant(server_here, tenant) for tenant in range(20)] == expected
    fits.seen.clear()
    assert [ask_tenant(server_here, tenant) for tenant in range(20)] == expected
    assert fits.seen == []


def test_a_long_read_holds_up_neither_an_edit_nor_a_query(server, fresh):
    name = fresh().name
    with closing(sqlite3.connect(server.store.path / "ilk.sqlite")) as outsider:
        outsider.execute("BEGIN")
        outsider.execute("SELECT count(*) FROM examples").fetchall()
        server.post(name, "examples", examples=[{"text": BREAD, "label": "recipes"}])
        assert server.label(name, BREAD) == "recipes"
        assert server.label("support", "I want a refund") == "refund"


@pytest.mark.slow
def test_small_requests_pass_large_ones_which_stop_once_abandoned(serve, full_store, eventually):
    server = serve(full_store, "--max-tokens", "9000000")
    texts = [f"{number} {'!?' * 49_000}" for number in range(40)]  # many minutes of work
    body = json.dumps({"texts": texts, "fast_lane": False})
    head = f"POST {server.path('support', 'classify')} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as client:
        client.sendall((head + body).encode())
        for count in (1, 100, 1_000):
            server.post("support", "search", texts=["hi"] * count, where={"label": "refund"})
    assert eventually(
        lambda: server.metric('ilk_request_duration_seconds_count{route="classify",status="499"}')
    )
    in_the_same_queue = ["where is my parcel " * 50] * 1_000
    assert len(server.post("support", "classify", texts=in_the_same_queue)["results"]) == 1_000
