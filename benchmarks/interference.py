"""What other work does to the service's p99, and what many tenants cost, on banking77.

It needs Linux, wrk and an otherwise idle machine. Each scenario lasts at least LOAD_SECONDS
(default 6), under LOAD_RATE (default 100) single texts a second.
"""

import itertools
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from common import ILK, command, header, read, row, run_parts, timed
from load import raw_request, serving
from service import copied, queries, served
from speed import traffic

import ilk
from ilk.parallel import cores
from ilk.server.settings import Limits

SECONDS = int(os.environ.get("LOAD_SECONDS", "6"))
RATE = int(os.environ.get("LOAD_RATE", "100"))
SECONDS_BETWEEN_EDITS = 0.25
SECONDS_BEFORE_LEAVING = 1
OTHER_EXAMPLES = 2_000
TENANTS, TENANT_LABELS, EXAMPLES_PER_LABEL = 1_000, 5, 6
TENANTS_PATH = "/v1/collections/tenants"


def p99(server, texts, *jobs):
    """While each job is repeated, for SECONDS and then to its end. Also the slowest answer."""
    deadline = time.monotonic() + SECONDS

    def repeat(job):
        while time.monotonic() < deadline:
            job()

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(repeat, job) for job in jobs or [lambda: time.sleep(0.1)]]
        waits = server.steady(texts, RATE, lambda: all(each.done() for each in running))
    for each in running:
        each.result()
    return np.quantile(waits, 0.99), max(waits)


@contextmanager
def busy_loops(count):
    with ExitStack() as stack:
        for _ in range(count):
            loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(loop.kill)
        yield


@contextmanager
def beside(data, store, name, busy_cores):
    """Yields a server, its store, and a function that measures it beside some jobs."""

    def measure(*jobs):
        quiet, _ = p99(server, texts)
        with busy_loops(busy_cores):
            reference, _ = p99(server, texts)
        during, slowest = p99(server, texts, *jobs)
        names = ("Quiet p99, ms", "Busy loops", "p99 beside them", "p99 beside the work")
        header("Other work", *names, "Times quiet", "Times the busy loops", "Slowest, ms")
        row(
            *(name, f"{quiet:.1f}", busy_cores, f"{reference:.1f}", f"{during:.1f}"),
            *(f"{during / quiet:.1f}", f"{during / reference:.1f}", f"{slowest:.0f}"),
        )

    texts = queries(data)
    with copied(data, store) as copy, served(data, copy) as server:
        yield server, copy, measure


def backup(data, store):
    new = iter(traffic(data, 10_000))

    def back_up():
        with tempfile.TemporaryDirectory() as scratch:
            command(copy, "backup", Path(scratch, "backup"))

    def edit():
        server.post("examples", examples=[{"text": f"Hello, {next(new)}", "label": "card_arrival"}])
        time.sleep(SECONDS_BETWEEN_EDITS)

    with beside(data, store, "Backups, with edits", 1) as (server, copy, measure):
        measure(back_up, edit)


def export(data, store):
    with beside(data, store, "Exports", 1) as (_, copy, measure):
        line = [*ILK, "export", "banking77", "--store", copy]
        measure(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL))


def refit(data, store):
    with beside(data, store, "`ilk refit`", cores()) as (_, copy, measure):
        measure(lambda: command(copy, "refit", "banking77"))


def purge(data, store):
    ids = itertools.count(1)
    with beside(data, store, "Purges of another collection", cores()) as (server, copy, measure):
        columns = read(data / "banking77/train.csv")
        ilk.Store(copy).build("other", *(column[:OTHER_EXAMPLES] for column in columns))

        def purge_and_ask():
            command(copy, "remove", "other", next(ids), "--purge")
            server.post("classify", "/v1/collections/other", texts=["where is my card?"])

        measure(purge_and_ask)


def abandoned(data, store):
    """Long texts of real words, just under the limit on tokens."""
    words, chance = " ".join(queries(data)).split(), random.Random(0)
    words = [word for word in words if word.isascii() and word.isalpha()]
    characters = 4 * Limits.tokens // Limits.texts
    texts = [
        " ".join(chance.choices(words, k=characters))[:characters] for _ in range(Limits.texts)
    ]
    request = raw_request(json.dumps({"texts": texts, "fast_lane": False}))

    def ask_and_leave():
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(request)
            time.sleep(SECONDS_BEFORE_LEAVING)
        time.sleep(SECONDS / 2 - SECONDS_BEFORE_LEAVING)

    with beside(data, store, "Abandoned largest requests", cores()) as (server, _, measure):
        measure(ask_and_leave)
        if 'status="499"' not in server.http.get("/metrics").text:
            sys.exit("the largest request was refused, or answered before its client left")


def tenants(data, store):
    chance, by_label = random.Random(0), defaultdict(list)
    for text, label in zip(*read(data / "banking77/train.csv"), strict=True):
        by_label[label].append(text)
    examples = [
        ilk.Example(text, (label,), metadata={"tenant": tenant})
        for tenant in range(TENANTS)
        for label in chance.sample(sorted(by_label), TENANT_LABELS)
        for text in chance.sample(by_label[label], EXAMPLES_PER_LABEL)
    ]
    texts, order = queries(data), chance.sample(range(TENANTS), TENANTS)

    def rate(choices):
        bodies = [
            json.dumps({"texts": [text], "where": {"tenant": chance.choice(choices)}})
            for text in texts
        ]
        return {n: server.repeat(bodies, SECONDS // 2, n, TENANTS_PATH).rate for n in (1, 32)}

    with copied(data, store) as copy:  # its vectors spare the encoder
        ilk.Store(copy).build("tenants", examples)
        ilk.Store(copy).drop("banking77")
        with serving(*ILK, "serve", "--store", copy) as server:
            first = [
                timed(server.post, "classify", TENANTS_PATH, texts=[text], where={"tenant": tenant})
                for text, tenant in zip(texts, order, strict=False)
            ]
            one, every, megabytes = rate(order[:1]), rate(order), server.megabytes()
    header(f"{TENANTS:,} tenants of {TENANT_LABELS * EXAMPLES_PER_LABEL} examples", "Measured")
    row(
        "First answers after a start: median; slowest",
        f"{np.median(first):.3f}; {max(first):.3f} s",
    )
    for n in one:
        shown = f"{one[n]:,.0f}; {every[n]:,.0f}, {every[n] / one[n]:.0%} of that"
        row(f"Requests/s, connections: {n}. One tenant; all in random order", shown)
    row("Memory afterwards", f"{megabytes:.0f} MB")


if __name__ == "__main__":
    run_parts(__doc__, backup, export, refit, purge, abandoned, tenants)
