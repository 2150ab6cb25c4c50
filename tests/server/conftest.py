"""Real `ilk serve` processes on loopback, shared by the tests that do not stop them."""

import itertools
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
import uvicorn

import ilk
from ilk.server.app import create_app
from ilk.server.settings import Settings

KEYS = {"ILK_API_KEY": "edit-secret", "ILK_READ_KEY": "read-secret"}
_numbers = itertools.count()


def eventually(check, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found


@dataclass
class Server:
    url: str
    store: ilk.Store
    process: subprocess.Popen
    log: Path
    http: httpx.Client

    def path(self, name, *rest):
        return "/".join(["/v1/collections", *(quote(part, safe="") for part in (name, *rest))])

    def post(self, name, route, **body):
        response = self.http.post(self.path(name, route), json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def label(self, name, text):
        return self.post(name, "classify", texts=[text])["results"][0]["label"]

    def wait_until_ready(self):
        eventually(lambda: self.http.get("/readyz").status_code == 200)

    def metric(self, series):
        lines = self.http.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(series))


@contextmanager
def _serving(store, log, *options, probe="/readyz", **variables):
    command = [sys.executable, "-m", "ilk", "serve", "--store", store.path, "--port", "0", *options]
    environment = os.environ | dict.fromkeys(KEYS, "") | variables
    key = variables.get("ILK_API_KEY")
    with log.open("w") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, env=environment)
    try:
        eventually(lambda: "http://" in log.read_text() or process.poll() is not None)
        url = re.search(r"http://\S+", log.read_text())
        assert url, log.read_text()
        headers = {"authorization": f"Bearer {key}"} if key else {}
        with httpx.Client(base_url=url[0], headers=headers, timeout=90, trust_env=False) as http:
            eventually(lambda: http.get(probe).status_code == 200)
            yield Server(url[0], store, process, log, http)
    finally:
        process.terminate()
        process.wait()


@pytest.fixture(name="eventually", scope="session")
def _eventually():
    return eventually


@pytest.fixture
def serve(tmp_path):
    """Starts a server of this test's own."""
    with ExitStack() as stack:
        yield lambda store, *options, **variables: stack.enter_context(
            _serving(store, tmp_path / f"{next(_numbers)}.log", *options, **variables)
        )


@pytest.fixture
def server_here(full_store):
    """A server in a thread of this process, where a test can watch its work and hold it back."""
    app = create_app(Settings(full_store.path))
    running = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        (thread := threading.Thread(target=running.run, args=[[listener]])).start()
        try:
            with httpx.Client(base_url=url, timeout=30, trust_env=False) as http:
                (server := Server(url, full_store, None, None, http)).wait_until_ready()
                yield server
        finally:
            running.should_exit = True
            thread.join()


@pytest.fixture(scope="package")
def server(built, tmp_path_factory):
    """With the defaults, on the collections `support` and `topics`, which no test edits."""
    folder = tmp_path_factory.mktemp("served")
    store = ilk.Store(shutil.copytree(built.path, folder / "store"))
    with _serving(store, folder / "log") as running:
        yield running
    assert "Unexpected" not in running.log.read_text()


@pytest.fixture(scope="package")
def keyed(server):
    """Two workers on the same store, behind both keys, with small limits."""
    options = (
        "--workers",
        "2",
        "--max-texts",
        "10",
        "--max-body",
        "5000",
        "--max-characters",
        "200",
    )
    with _serving(server.store, server.log.with_name("keyed.log"), *options, **KEYS) as running:
        yield running


@pytest.fixture
def fresh(server, sample):
    """Builds a small collection in the served store, and drops it afterwards."""
    made = []

    def build(*columns, name=None, **options):
        made.append(name or f"fresh {next(_numbers)}")
        rows = [row for row in zip(*sample, strict=True) if row[1] in ("refund", "privacy")]
        return server.store.build(made[-1], *(columns or zip(*rows, strict=True)), **options)

    yield build
    for name in made:
        if name in server.store:
            server.store.drop(name)
