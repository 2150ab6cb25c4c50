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
from ilk.io import ReadOptions, open_table, open_writer

ILK = [sys.executable, "-m", "ilk"]
# A child's peak memory starts at its parent's, so a small process is the parent.
MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter();"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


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


def process(store, *arguments):
    """The seconds and peak megabytes of one `ilk` command."""
    line = [sys.executable, "-c", MEASURE, *ILK, *map(str, arguments), "--store", str(store)]
    seconds, peak = subprocess.run(line, check=True, capture_output=True).stdout.split()
    return float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


def write(file, texts, **columns):
    with open_writer(file, names := ["text", *columns]) as put:
        rows = zip(texts, *columns.values(), strict=True)
        put(dict(zip(names, cells, strict=True)) for cells in rows)
    return file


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
    from ilk.storage import open_storage
    from ilk.storage.embedding_cache import embed

    storage = open_storage(store)
    storage.create()
    return embed(storage, load_encoder(encoder), texts, resumable=True).of(texts)


def logistic_regression():
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=20, max_iter=500)
