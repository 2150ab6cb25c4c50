"""What the benchmark scripts share: the data folder, the `ilk` command, and Markdown tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import ilk
from ilk.pipelines.files import ReadOptions, open_table

ILK = [sys.executable, "-m", "ilk"]


def run_parts(description, *parts):
    """Call each chosen part with the data folder and a store: a fresh one unless --store."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)}; default: all")
    parser.add_argument("--data", type=Path, default=os.environ.get("ILK_DATA"))
    parser.add_argument("--store", type=Path, help="keep the store, so that reruns encode less")
    options = parser.parse_args()
    if not options.data or set(options.parts) - set(by_name):
        parser.error("give --data or set ILK_DATA, and name only parts that exist")
    warnings.simplefilter("ignore", ilk.IlkWarning)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.parts or by_name:
            print(f"\n## {name}\n", flush=True)
            by_name[name](options.data, options.store or Path(scratch))


def read(file, **options):
    """Texts, and each one's first label."""
    with open_table(file, ReadOptions(**options)) as table:
        rows = list(table)
    return [row.text for row in rows], [row.labels[0] if row.labels else None for row in rows]


def command(store, *arguments):
    """The JSON that one `ilk` command prints."""
    line = [*ILK, *map(str, arguments), "--store", str(store), "--json"]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


@contextmanager
def stopwatch(seconds):
    start = time.perf_counter()
    yield
    seconds.append(time.perf_counter() - start)


def timed(function, *arguments, **options):
    seconds = []
    with stopwatch(seconds):
        function(*arguments, **options)
    return seconds[0]


def percent(share):
    return "" if share is None else f"{100 * share:.1f}"


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def cached_vectors(store, texts, encoder="default"):
    """The vectors that ilk itself uses, for a baseline to be fitted on."""
    from ilk.encoders import load_encoder
    from ilk.index.cache import embed
    from ilk.index.database import Database

    return embed(Database(store), load_encoder(encoder), texts, save=True).of(texts)


def logistic_regression():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=20, max_iter=500)
