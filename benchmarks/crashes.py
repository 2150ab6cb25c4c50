"""`kill -9` at random moments of build, add, sync and refit: nothing acknowledged may be lost.

A child process works through a fixed series of steps and reports each as it is acknowledged. After
the kill, the store must hold the state after the last reported step or after the next one, pass
SQLite's integrity check, and answer from that state.
"""

import argparse
import itertools
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from contextlib import closing
from pathlib import Path

import ilk

ACTIONS = ("build", "add", "add", "sync", "add", "refit", "sync", "add")
THEMES = {"billing": "the invoice", "delivery": "my parcel", "login": "the password"}


def rows(step, count):
    themes = itertools.islice(itertools.cycle(THEMES.items()), count)
    return [(f"problem {step}-{n} with {thing}", label) for n, (label, thing) in enumerate(themes)]


def state_after(step):
    """The (text, label) pairs that the collection holds once `step` is done."""
    if step < 0:
        return []
    match ACTIONS[step % len(ACTIONS)]:
        case "build":
            return rows(step, 60)
        case "add":
            return state_after(step - 1) + rows(step, 3)
        case "sync":
            return state_after(step - 1)[2:] + rows(step, 2)
    return state_after(step - 1)


def work(folder, first):
    store = ilk.Store(folder)
    if "c" in store:
        store["c"].classify(["load the encoder"])
    print("ready", flush=True)
    for step in itertools.count(first):
        texts, labels = zip(*state_after(step), strict=True)
        match ACTIONS[step % len(ACTIONS)]:
            case "build":
                store.build("c", texts, labels, replace=True)
            case "add":
                store["c"].add(texts[-3:], labels[-3:])
            case "sync":
                store["c"].sync(texts, labels)
            case "refit":
                store["c"].refit()
        print(step, flush=True)


def kill_once(folder, first, chance):
    """Kill a worker, check the store, and return the interrupted step and the next one to do."""
    line = [sys.executable, __file__, "--work", str(folder), str(first)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as child:
        heard = [child.stdout.readline() for _ in range(1 + chance.randrange(len(ACTIONS)))]
        time.sleep(10 ** chance.uniform(-2.5, -0.5))  # edits take milliseconds, and fits far longer
        assert child.poll() is None, "the worker failed by itself"
        child.kill()
        running = first + len([*heard, *child.stdout]) - 1
    with ilk.Store(folder) as store:
        held = [(e.text, e.label()) for e in store["c"].export()] if "c" in store else []
        possible = [sorted(state_after(step)) for step in (running - 1, running)]
        assert sorted(held) in possible, f"a lost or torn state at step {running}"
        if held:
            texts, labels = zip(*held, strict=True)
            assert [p.label for p in store["c"].classify(texts)] == list(labels)
            assert len(store["c"].search(texts[:1], k=1000)[0].neighbors) == len(held)
    if held:
        with closing(sqlite3.connect(folder / "ilk.sqlite")) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return running, running + (sorted(held) == possible[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ilk.IlkWarning)
    if options.work:
        work(options.work[0], int(options.work[1]))
    chance, step, interrupted = random.Random(options.seed), 0, Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for _ in range(options.kills):
            running, step = kill_once(Path(scratch), step, chance)
            interrupted[ACTIONS[running % len(ACTIONS)]] += 1
    print(f"{options.kills} kills, none lost or torn; during {dict(interrupted)}")


if __name__ == "__main__":
    main()
