"""Run ilk and its peers side by side, each in its own environment and in fresh processes."""

import argparse
import csv
import functools
import hashlib
import json
import os
import platform
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

import report
from adapters import CORES
from contenders import CONTENDERS, ENVIRONMENTS, SETS

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BENCH = ROOT / ".bench"
RESULTS = HERE / "results.json"

SINGLES = 300  # Test texts answered one at a time, at most; the others are timed as one batch.
# A small test set can last milliseconds. Its batch is timed again, each time in a fresh process,
# until the timings add up to this.
STEADY_SECONDS = 2
MAX_PROCESSES = 9
MAX_TEXT_CHARACTERS = 10_000_000  # Some issues exceed the csv module's own limit.
WARM_UP = [f"sentence {i} is only here to get {'very ' * (i % 8)}warm" for i in range(32)]
MAX_WARM_UP_WORDS = 256
INSTALLER = ("pip", "setuptools", "pkg_resources", "_distutils_hack")


class StepError(Exception):
    """A contender could not be installed, prepared or run."""


def call(*command, **variables):
    quiet = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    env = os.environ | quiet | variables
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    if done.returncode:
        print(done.stderr[-3000:], file=sys.stderr)
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise StepError(last_line or f"exit status {done.returncode}")


@functools.cache
def python(environment):
    """The environment's interpreter; it is installed anew if what it was made from has changed."""
    folder, packages = BENCH / environment, ENVIRONMENTS[environment]
    files = ["constraints.txt", *(["pyproject.toml"] if "." in packages else [])]
    spec = json.dumps([packages, [(ROOT / file).read_text() for file in files]])
    stamp, interpreter = folder / "recipe.json", folder / "bin" / "python"
    if not stamp.exists() or stamp.read_text() != spec:
        print(f"installing {environment}", file=sys.stderr)
        call(sys.executable, "-m", "venv", "--clear", folder)
        call(interpreter, "-m", "pip", "install", "-c", "constraints.txt", *packages)
        stamp.write_text(spec)
    return interpreter


@functools.cache
def describe(environment):
    """Package versions, and their size on disk without the installer, bytecode or models."""
    site = next((BENCH / environment).glob("lib/python*/site-packages"))
    tops = [top for top in site.iterdir() if top.name.split("-")[0] not in INSTALLER]
    if "." in ENVIRONMENTS[environment]:
        tops.append(ROOT / "src")
    files = [file for top in tops for file in [top, *top.rglob("*")] if file.suffix != ".pyc"]
    versions = {found.name: found.version for found in metadata.distributions(path=[str(site)])}
    return {
        "install_mb": sum(file.stat().st_size for file in files if file.is_file()) / 1e6,
        "packages": dict(sorted(versions.items())),
    }


def work(contender, step, folder, **arguments):
    """Run one step in a fresh process. Only `prepare` may use the network."""
    builder = contender.build_environment or contender.environment
    interpreter = python(contender.environment if step == "serve" else builder)
    job = {
        "adapter": contender.adapter,
        "settings": contender.settings,
        "prepared": str(BENCH / builder / "encoder"),
        "folder": str(folder),
        "step": step,
        "arguments": arguments,
    }
    variables = {} if step == "prepare" else {"HF_HUB_OFFLINE": "1"}
    if step == "serve" and contender.family == "transformer":
        variables["OPENBLAS_NUM_THREADS"] = "1"  # NumPy's threads would spin against the encoder's.
    with tempfile.TemporaryDirectory() as scratch:
        job_file, result_file = Path(scratch, "job.json"), Path(scratch, "result.json")
        job_file.write_text(json.dumps(job))
        started = time.time()
        call(interpreter, HERE / "worker.py", job_file, result_file, **variables)
        result = json.loads(result_file.read_text())
    if step == "serve":
        result["start_s"] = result.pop("first_answer_at") - started
    return result


def prepare(contender):
    builder = contender.build_environment or contender.environment
    python(builder)
    folder = BENCH / builder / "encoder"
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        work(contender, "prepare", folder)
        (folder / "ready").touch()


def read(path):
    csv.field_size_limit(MAX_TEXT_CHARACTERS)
    with path.open(newline="", encoding="utf-8") as file:
        return [(row["text"], row.get("label")) for row in csv.DictReader(file)]


def files(data, name):
    """The train, test and out-of-scope files of `hwu64` or `hwu64:train_10shot`."""
    folder, _, train = name.partition(":")
    train, test = (data / folder / f"{split}.csv" for split in (train or "train", "test"))
    own = data / folder / "oos_test.csv"
    return train, test, own if own.exists() else data / "clinc150" / "oos_test.csv"


def sample(rows, size):
    return random.Random(0).sample(rows, min(size or len(rows), len(rows)))


def warm_up(texts):
    """Made-up texts, some as long as `texts`, since a first long batch allocates memory."""
    words = min(max(len(text.split()) for text in texts), MAX_WARM_UP_WORDS)
    return [*WARM_UP, *(f"{text}{' warm' * (words - len(text.split()))}" for text in WARM_UP)]


def serve(contender, folder, train, test, out_of_scope, max_processes):
    # Repeats and copies of training texts could come from a cache: they are scored, but not timed.
    seen = {text.strip().casefold() for text, _ in train}
    fresh, untimed = [], []
    for text, label in test:
        key = text.strip().casefold()
        (untimed if key in seen else fresh).append((text, label))
        seen.add(key)
    texts = [text for text, _ in fresh]
    cut = min(SINGLES, len(texts) // 3)
    job = {
        "warm_up": warm_up(texts),
        "singles": texts[:cut],
        "batch": texts[cut:],
        "untimed": [text for text, _ in untimed],
        "labels": [label for _, label in fresh + untimed],
    }
    runs, timed_seconds = [], 0
    while timed_seconds < STEADY_SECONDS and len(runs) < max_processes:
        unscored = [] if runs else [text for text, _ in out_of_scope]
        # A copy, so that nothing that one process writes can help the next.
        with tempfile.TemporaryDirectory(dir=BENCH) as scratch:
            copy = shutil.copytree(folder, Path(scratch, "build"))
            runs.append(work(contender, "serve", copy, **job, out_of_scope=unscored))
        timed_seconds += len(job["batch"]) / runs[-1]["texts_per_s"]

    singles = [1000 * seconds for run in runs for seconds in run["single_s"]]
    percentiles = statistics.quantiles(singles, n=100, method="inclusive")
    medians = runs[0].keys() - {"single_s", "scores"}
    return {
        **runs[0]["scores"],
        **{name: statistics.median(run[name] for run in runs) for name in sorted(medians)},
        "p50_ms": percentiles[49],
        "p99_ms": percentiles[98],
        "texts_per_s_each": [run["texts_per_s"] for run in runs],
        "processes": len(runs),
        "scored_texts": len(test),
        "batch_texts": len(texts) - cut,
    }


def measure(name, contenders, options):
    """One set's size, and each contender's figures on it."""
    train, test, out_of_scope = map(read, files(options.data, name))
    texts, labels = zip(*train, strict=True)
    rows, builds = {}, {}
    with tempfile.TemporaryDirectory(dir=BENCH) as scratch:
        for key, contender in contenders.items():
            folder, started = Path(scratch, contender.adapter), time.monotonic()
            folder.mkdir(exist_ok=True)
            size = min(filter(None, (options.limit, contender.sample)), default=None)
            asked = sample(test, size), sample(out_of_scope, size)
            try:
                if folder not in builds:
                    builds[folder] = work(contender, "build", folder, texts=texts, labels=labels)
                served = serve(contender, folder, train, *asked, options.processes)
                rows[key] = builds[folder] | served | {"sampled": bool(size and size < len(test))}
            except StepError as error:
                rows[key] = {"error": str(error)}
            print(f"{name}: {contender.title}, {time.monotonic() - started:.0f} s", file=sys.stderr)
    return {
        "examples": len(train),
        "median_words": statistics.median(len(text.split()) for text, _ in test),
        "rows": rows,
    }


def source_digest():
    """Tells whether two runs measured the same ilk."""
    sources = sorted((ROOT / "src").rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in sources)).hexdigest()[:12]


def merged(earlier, run):
    """The runs, oldest first. `run` replaces whole sets, since ratios hold only within a run."""
    runs = []
    for old in earlier:
        if kept := {name: each for name, each in old["sets"].items() if name not in run["sets"]}:
            runs.append(old | {"sets": kept})
    return [*runs, run]


def hardware():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return {
        "cpu": model[1] if model else platform.processor(),
        "cores": CORES,
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }


def start_run(keys):
    """Install and prepare the contenders, and describe a run that has no sets yet."""
    run = {
        "date": time.strftime("%Y-%m-%d %H:%M"),
        "source": source_digest(),
        "hardware": hardware(),
        "contenders": {},
        "unavailable": {},
        "sets": {},
    }
    for key in keys:
        contender = CONTENDERS[key]
        try:
            python(contender.environment)
            prepare(contender)
        except StepError as error:
            run["unavailable"][key] = str(error)
            continue
        facts = {"title": contender.title, "family": contender.family}
        facts |= {"settings": contender.settings, **describe(contender.environment)}
        if contender.build_environment:
            facts["build_environment"] = describe(contender.build_environment)
        run["contenders"][key] = facts
    return run


def benchmark(options):
    """Saves after each set, so an interrupted run keeps the sets that it finished."""
    earlier = json.loads(options.output.read_text())["runs"] if options.merge else []
    run = start_run(options.only)
    ready = {key: CONTENDERS[key] for key in run["contenders"]}
    for name in options.sets:
        run["sets"][name] = measure(name, ready, options)
        run["sets"][name]["ratios"] = report.ratios(report.measured(run, name))
        options.output.write_text(json.dumps({"runs": merged(earlier, run)}, indent=1) + "\n")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--data", default=os.environ.get("ILK_DATA"), help="folder of data sets (or ILK_DATA)")
    add(
        "--sets",
        nargs="+",
        default=SETS,
        help="folders in --data; hwu64:train_10shot picks another training file",
    )
    add("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="contenders to run")
    add("--limit", type=int, help="use a seeded sample of this many test texts")
    add("--processes", type=int, default=MAX_PROCESSES, help="the most timings of a quick batch")
    add("--merge", action="store_true", help="keep the sets in --output that this run leaves out")
    add("--output", type=Path, default=RESULTS, help="the results, as JSON")
    add("--plot", type=Path, help="default: docs/speed.png, or beside --output if that is given")
    add("--report-only", action="store_true", help="print and draw the results in --output")
    add("--prepare-only", action="store_true", help="install and download, but measure nothing")
    options = parser.parse_args()
    options.output = options.output.resolve()
    if options.plot is None:
        beside = options.output.with_suffix(".png")
        options.plot = ROOT / "docs" / "speed.png" if options.output == RESULTS else beside
    if options.prepare_only:
        needed = []
    elif options.report_only:
        needed = [options.output]
    elif options.data:
        options.data = Path(options.data)
        needed = [options.output if options.merge else options.output.parent]
        needed += [file for name in options.sets for file in files(options.data, name)]
    else:
        parser.error("name the folder of data sets with --data or ILK_DATA")
    if missing := [str(path) for path in needed if not path.exists()]:
        parser.error(f"not found: {', '.join(dict.fromkeys(missing))}")
    if options.limit is not None and options.limit < 20:
        parser.error(f"--limit must be at least 20, not {options.limit}")
    if options.processes < 1:
        parser.error(f"--processes must be at least 1, not {options.processes}")
    return options


def main():
    options = parse_options()
    BENCH.mkdir(exist_ok=True)
    if options.prepare_only:
        python("plot")
        return int(bool(start_run(options.only)["unavailable"]))
    if not options.report_only:
        benchmark(options)
    runs = json.loads(options.output.read_text())["runs"]
    print(report.markdown(runs))
    call(python("plot"), HERE / "plot.py", options.output, options.plot.resolve())
    rows = [row for each in runs[-1]["sets"].values() for row in each["rows"].values()]
    return int(any("error" in row for row in rows) or bool(runs[-1]["unavailable"]))


if __name__ == "__main__":
    sys.exit(main())
