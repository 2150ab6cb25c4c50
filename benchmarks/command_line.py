"""What the command line adds to Python under the method `fast`, on files and on a slow pipe."""

import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from common import ILK, header, process, row, run_parts, write
from speed import banking, traffic

CLASSIFY = ("classify", "banking77", "--method", "fast")


def cpu_seconds(who):
    usage = resource.getrusage(who)
    return usage.ru_utime + usage.ru_stime


def measured(call):
    """The CPU seconds of this process and its children, the elapsed seconds, and the result."""
    both = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    cpu, start = sum(map(cpu_seconds, both)), time.perf_counter()
    result = call()
    return sum(map(cpu_seconds, both)) - cpu, time.perf_counter() - start, result


def compare(data, store, count):
    """Python has its texts in memory and its model loaded. The command's start is counted."""
    collection, texts = banking(data, store), traffic(data, count)
    collection.classify(texts[:1], method="fast")
    with tempfile.TemporaryDirectory() as scratch:
        source = write(Path(scratch, "in.csv"), texts, ticket=range(count))

        def command(output):
            return process(store, *CLASSIFY, "-i", source, "-o", Path(scratch, output))[1]

        ways = {
            "Python, `stream`": lambda: all(collection.stream(texts, method="fast")),
            "Python, `classify`": lambda: all(collection.classify(texts, method="fast")),
            "CSV to CSV": lambda: command("out.csv"),
            "CSV to JSON Lines": lambda: command("out.jsonl"),
        }
        turns = [{name: measured(call) for name, call in ways.items()} for _ in range(3)]
    medians = {
        name: [statistics.median(each) for each in zip(*(t[name] for t in turns), strict=True)]
        for name in ways
    }
    python = min(cpu for name, (cpu, _, _) in medians.items() if name.startswith("Python"))
    title = f"{count:,} rows, median of 3"
    header(title, "CPU s", "Elapsed s", "Share of Python's best rate, by CPU", "Peak MB")
    for name, (cpu, elapsed, peak) in medians.items():
        megabytes = "" if name.startswith("Python") else f"{peak:.0f}"
        row(name, f"{cpu:.1f}", f"{elapsed:.1f}", f"{python / cpu:.0%}", megabytes)


def small(data, store):
    compare(data, store, 200_000)


def million(data, store):
    compare(data, store, 1_000_000)


def slow_pipe(data, store):
    banking(data, store)
    line = [*ILK, *CLASSIFY, "-i", "-", "--json", "--store", str(store)]
    waits = []
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        for text in traffic(data, 201):
            start = time.perf_counter()
            print(" ".join(text.split()), file=child.stdin, flush=True)
            child.stdout.readline()
            waits.append(1e3 * (time.perf_counter() - start))
    first, *later = waits
    header("One line at a time, ms", "First, with the start", "Median", "Longest")
    row("`--input -`", f"{first:.0f}", f"{statistics.median(later):.1f}", f"{max(later):.1f}")


if __name__ == "__main__":
    run_parts(__doc__, small, million, slow_pipe)
