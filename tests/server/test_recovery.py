"""The server's own faults: it says so, logs why, and recovers without a restart."""

import asyncio
import os
import shutil
import subprocess

import numpy as np
import pytest

import ilk
from ilk.encoders.cache import cache_folder
from ilk.server import refitter

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def build_compass(store, name, label):
    return store.build(name, ["x", "y"], [label, "north"], vectors=np.eye(2))


def east_of(server, name):
    return server.post(name, "classify", texts=["x"], vectors=[[1, 0]])["results"][0]["label"]


@pytest.mark.slow
def test_a_missing_encoder_is_the_servers_fault_until_it_is_back(serve, full_store, tmp_path):
    build_compass(full_store, "compass", "east")
    cache = tmp_path / "cache"
    offline = {"ILK_CACHE": str(cache), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    server = serve(full_store, probe="/healthz", HF_HUB_CACHE=str(tmp_path / "hub"), **offline)
    path = server.path("support", "classify")
    for refused in (server.http.post(path, json={"texts": ["hi"]}), server.http.get("/readyz")):
        assert refused.status_code == 503
        assert "/" not in refused.json()["detail"]
    assert "Cannot load the collection 'support'" in server.log.read_text()
    assert east_of(server, "compass") == "east"
    assert server.http.get(server.path("support", "examples")).status_code == 200

    shutil.rmtree(cache, ignore_errors=True)
    cache.symlink_to(cache_folder())
    server.wait_until_ready()
    cache.unlink()
    answer = server.post("support", "classify", texts=["I want a refund!!"], fast_lane=False)
    assert answer["results"][0]["label"] == "refund"
    assert server.http.get("/readyz").status_code == 200


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it moves files that are open")
def test_a_store_that_is_moved_into_place_is_served(serve, store, tmp_path):
    with store, ilk.Store(tmp_path / "restored") as restored:
        for each, label, name in ((store, "old", "before"), (restored, "new", "after")):
            build_compass(each, "compass", label)
            build_compass(each, name, "east")
    server = serve(store)
    assert east_of(server, "compass") == "old"

    store.path.rename(tmp_path / "old")
    for path in ("/readyz", server.path("compass")):
        assert server.http.get(path).status_code == 503
    store.path.mkdir()
    (store.path / "ilk.sqlite").write_bytes(b"not a database" * 1_000)
    refused = server.http.get("/readyz")
    assert (refused.status_code, str(tmp_path) in refused.text) == (503, False)
    assert "damaged" in server.log.read_text()

    shutil.rmtree(store.path)
    restored.path.rename(store.path)
    assert east_of(server, "compass") == "new"
    listed = server.http.get("/v1/collections").json()["collections"]
    assert {each["name"] for each in listed} == {"compass", "after"}
    assert server.http.get(server.path("before")).status_code == 404
    server.wait_until_ready()
    server.post("compass", "relabel", labels=["new"], to="newer")
    assert "newer" in ilk.Store(store.path)["compass"].summary().labels


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["it cannot start", "the loop has no subprocesses"])
def test_a_refit_runs_in_spite_of(fault, store, monkeypatch, caplog):
    collection = build_compass(store, "compass", "east")
    texts = [f"text {number}" for number in range(100)]
    vectors = np.random.default_rng(0).normal(size=(100, 2))
    assert collection.add(texts, ["east"] * 100, vectors=vectors, refit=False).refit_due
    popen = subprocess.Popen

    def fail_once(*arguments, **options):
        monkeypatch.setattr(subprocess, "Popen", popen)
        raise BlockingIOError("no more processes")

    async def main():
        if fault == "it cannot start":
            monkeypatch.setattr(subprocess, "Popen", fail_once)
        else:  # as on Windows, with several workers
            asyncio.get_running_loop()._make_subprocess_transport = None
        background = refitter.Refitter(store.path)
        running = asyncio.create_task(background.run())
        background.ask("compass")
        while collection.info().freshness.fitted_revision == 1 and not running.done():
            await asyncio.sleep(0.05)

    asyncio.run(asyncio.wait_for(main(), 90))
    assert collection.info().freshness.fitted_revision == 2
    assert ("no more processes" in caplog.text) == (fault == "it cannot start")
