"""`ilk serve` under load, on banking77. It needs Linux, wrk and an otherwise idle machine.

LOAD_SECONDS (default 8) is the length of one run, and SOAK_SECONDS (default 600) that of the soak.
"""

import itertools
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import httpx
from common import ILK, header, read, row, run_parts, timed
from load import COLLECTION, JSON, serving
from speed import banking, traffic

import ilk
from ilk.parallel import cores

HERE = Path(__file__).resolve().parent
SECONDS = int(os.environ.get("LOAD_SECONDS", "8"))
SOAK_SECONDS = int(os.environ.get("SOAK_SECONDS", "600"))
WRITE_EVERY = 10
BATCH = 64
CLIENT_TEXTS = 100_000
KILLS = 5
PEER_PACKAGES = ("fastapi==0.170.9", "uvicorn[standard]==0.58.0")


def queries(data):
    """The test texts in a fixed random order, since the file has them label by label."""
    texts = read(data / "banking77/test.csv")[0]
    random.Random(0).shuffle(texts)
    return texts


@contextmanager
def served(data, store, *options):
    banking(data, store)
    with serving(*ILK, "serve", "--store", store, *options) as server:
        server.hammer(queries(data), 1)
        yield server


@contextmanager
def copied(data, store):
    banking(data, store)
    with tempfile.TemporaryDirectory() as scratch:
        ilk.Store(store).backup(copy := Path(scratch, "copy"))
        yield copy


@contextmanager
def plain(data, store, workers):
    """The peer, with the cores shared among its workers."""
    sys.path.insert(0, str(HERE / "peers"))
    import run as peers

    peer, head = peers.CONTENDERS["fastembed"], store / "fastembed-head"
    peers.prepare(peer)
    peers.call(python := peers.python(peer.environment), "-m", "pip", "install", *PEER_PACKAGES)
    if not (head / "head.npz").exists():
        head.mkdir(parents=True, exist_ok=True)
        texts, labels = read(data / "banking77/train.csv")
        peers.work(peer, "build", head, texts=texts, labels=labels)
    with serving(
        *(python, "-m", "uvicorn", "plain_server:app", "--app-dir", HERE),
        *("--workers", workers, "--log-level", "warning"),
        PEER_THREADS=str(max(1, cores() // workers)),
        PEER_ENCODER=str(peers.BENCH / peer.environment / "encoder"),
        PEER_HEAD=str(head),
        OPENBLAS_NUM_THREADS="1",
        ORT_DISABLE_TELEMETRY="1",
    ) as server:
        server.hammer(queries(data), 2)
        yield server


def singles(data, store):
    names = ("Requests/s", "Times the best peer", "p50, ms", "p99, ms", "CPU, ms a request")
    header("One text a request, 32 connections", *names, "Errors")
    loads = {}
    for workers in dict.fromkeys([1, cores()]):
        for name, start in (
            ("FastAPI + fastembed", plain(data, store, workers)),
            ("ilk", served(data, store, "--workers", workers)),
        ):
            with start as server:
                loads[name, workers] = server.hammer(queries(data), SECONDS)
    best = max(load.rate for (name, _), load in loads.items() if name != "ilk")
    for (name, workers), load in sorted(loads.items()):
        row(
            f"{name}, `--workers {workers}`",
            *(f"{load.rate:,.0f}", f"{load.rate / best:.1f}"),
            *(f"{load.p50_ms:.1f}", f"{load.p99_ms:.1f}"),
            f"{1e3 * load.cpu_seconds / load.statuses[200]:.2f}",
            load.statuses.total() - load.statuses[200],
        )


def batches(data, store):
    collection, texts = banking(data, store), queries(data)
    collection.classify(texts[:BATCH])
    parts = [texts[start : start + BATCH] for start in range(0, len(texts), BATCH)]
    whole = len(texts) / min(timed(collection.classify, texts) for _ in range(3))
    each = len(texts) / min(timed(list, map(collection.classify, parts)) for _ in range(3))
    header(
        f"Batches of {BATCH}", "Texts/s", "Of Python's at once", f"Of Python's at {BATCH} a call"
    )
    rates = {f"Python, all {len(texts):,} at once": whole, f"Python, {BATCH} a call": each}
    with served(data, store) as server:
        for connections in (1, 4, 32):
            load = server.hammer(texts, SECONDS, connections, BATCH)
            rates[f"HTTP, connections: {connections}"] = BATCH * load.rate
            server.post("classify", texts=texts[:BATCH])  # it waits behind those that wrk left
    for name, rate in rates.items():
        row(name, f"{rate:,.0f}", f"{rate / whole:.0%}", f"{rate / each:.0%}")


def client(data, store):
    """`ilk.connect` beside bare `http.client`, which only writes and reads the JSON."""
    texts = traffic(data, CLIENT_TEXTS)
    header("One connection", "Raw HTTP, texts/s", "`ilk.connect`, texts/s", "Of raw HTTP")
    banking(data, store)
    with serving(*ILK, "serve", "--store", store) as server:
        remote = ilk.connect(f"http://127.0.0.1:{server.port}")["banking77"]
        connection = HTTPConnection("127.0.0.1", server.port)

        def raw(batch, method):
            body = json.dumps({"texts": batch, "method": method})
            connection.request("POST", f"{COLLECTION}/classify", body.encode(), JSON)
            return json.loads(connection.getresponse().read())["results"]

        for method, size in itertools.product(("blend", "fast"), (1, BATCH, 1_000)):
            seconds = {raw: 0.0, remote.classify: 0.0}
            count = min(len(texts) // (5 if method == "blend" else 1), 1_000 * size)
            for turn, start in enumerate(range(0, count, size)):  # they take turns to be first
                for ask in list(seconds)[:: -1 if turn % 2 else 1]:
                    seconds[ask] += timed(ask, texts[start : start + size], method=method)
            bare, ours = (count / each for each in seconds.values())
            row(
                f"`{method}`, {size:,} a call", f"{bare:,.0f}", f"{ours:,.0f}", f"{ours / bare:.0%}"
            )


def overload(data, store):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    texts = queries(data)
    header("Load", "Answered/s", "429/s", "Other errors", "p99, ms", "MB afterwards")

    def show(name, load):
        shed = f"{load.statuses[429] / load.seconds:,.0f}"
        latency, memory = f"{load.p99_ms:,.0f}", f"{server.megabytes():.0f}"
        row(name, f"{load.rate:,.0f}", shed, load.failures, latency, memory)
        return load

    with served(data, store) as server, ThreadPoolExecutor() as pool:
        show("One text, 32 connections", server.hammer(texts, SECONDS))
        show("One text, 320 connections", server.hammer(texts, SECONDS, 320))
        capacity = show(f"{BATCH} texts, 4 connections", server.hammer(texts, SECONDS, 4, BATCH))
        flood = pool.submit(server.flood, texts, SECONDS, 10 * capacity.rate, BATCH)
        beside = server.hammer(texts, SECONDS, 1)
        show(f"{BATCH} texts, arriving at 10 times that rate", flood.result())
        show("One text, 1 connection, during that flood", beside)
        show("One text, 32 connections, right after", server.hammer(texts, SECONDS))


def missing(store, written):
    stored = {example.text for example in ilk.Store(store)["banking77"].export()}
    return len(set(written) - stored)


def soak(data, store):
    texts, written, memory, stale = queries(data), [], [], 0
    new = list(zip(*read(data / "banking77/train.csv"), strict=True))
    random.Random(0).shuffle(new)
    with copied(data, store) as copy, served(data, copy) as server, ThreadPoolExecutor() as pool:
        alone = server.hammer(texts, 4 * SECONDS)
        reads, start = pool.submit(server.hammer, texts, SOAK_SECONDS), time.monotonic()
        for turn, (text, label) in enumerate(new[: SOAK_SECONDS // WRITE_EVERY]):
            time.sleep(max(0, start + turn * WRITE_EVERY - time.monotonic()))
            done = server.post("examples", examples=[{"text": f"Hello, {text}", "label": label}])
            written.append(f"Hello, {text}")
            (answer,) = server.post("classify", texts=written[-1:])["results"]
            stale += answer["revision"] < done["revision"] or answer["label"] != label
            memory.append(server.megabytes())
        load, lost = reads.result(), missing(copy, written)
        memory.append(server.megabytes())
    header(
        f"{SOAK_SECONDS} s of reads on 32 connections, a write every {WRITE_EVERY} s", "Measured"
    )
    row("Requests/s with no writes", f"{alone.rate:,.0f}")
    row("Requests/s with writes", f"{load.rate:,.0f}, {load.rate / alone.rate:.0%} of that")
    row("p99", f"{load.p99_ms:.1f} ms")
    row("Responses other than 200", f"{load.statuses.total() - load.statuses[200]}")
    row("Writes; lost; not seen by the next read", f"{len(written)}; {lost}; {stale}")
    quarters = (memory[quarter * (len(memory) - 1) // 4] for quarter in range(5))
    row("MB at the start and after each quarter", ", ".join(f"{each:.0f}" for each in quarters))


def kills(data, store):
    texts, written, chance = iter(traffic(data, 20_000)), [], random.Random(0)

    def write(server):
        with suppress(httpx.TransportError):
            while True:
                server.post("examples", examples=[{"text": (text := next(texts)), "label": "new"}])
                written.append(text)

    with copied(data, store) as copy:
        for _ in range(KILLS):
            with serving(*ILK, "serve", "--store", copy) as server, ThreadPoolExecutor(4) as pool:
                threading.Timer(chance.uniform(0.5, 1.5), server.process.kill).start()
                list(pool.map(write, itertools.repeat(server, 4)))
        header("`kill -9` during writes", "Acknowledged writes", "Lost")
        row(KILLS, f"{len(written):,}", missing(copy, written))


def agreement(data, store):
    with served(data, store) as server, ThreadPoolExecutor(32) as pool:
        command = (*ILK, "classify", "banking77", "-i", data / "banking77/test.csv", "--json")
        printed = subprocess.check_output([*command, "--store", store]).splitlines()
        expected = list(map(json.loads, printed))
        answers = pool.map(lambda one: server.post("classify", texts=[one["text"]]), expected)
        pairs = [(one, two["results"][0]) for one, two in zip(expected, answers, strict=True)]
    unlike = sum(any(one[k] != two[k] for k in ("label", "best", "reason")) for one, two in pairs)
    gap = max(abs(one["probability"] - two["probability"]) for one, two in pairs)
    header("Texts, 32 requests at a time", "Answers unlike the CLI's", "Largest gap in probability")
    row(f"{len(pairs):,}", unlike, f"{gap:.0e}")


def safety(data, store):
    """Schemathesis, and stored HTML in Chromium. The test suite holds both."""
    chosen = ("-q", "-k", "test_openapi or stored_html", HERE.parent / "tests/server")
    subprocess.run([sys.executable, "-m", "pytest", *chosen], check=True)


if __name__ == "__main__":
    run_parts(__doc__, singles, batches, client, overload, kills, agreement, safety, soak)
