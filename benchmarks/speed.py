"""Time and memory through Python and the command line. Run it on an otherwise idle machine."""

import itertools
import statistics
import tempfile
from pathlib import Path

from common import command, header, process, read, row, run_parts, timed, write

import ilk
from ilk.encoders import DEFAULT_MODEL, encode, load_encoder

OPENINGS = ("", "Hi, ", "Hello. ", "Please help. ", "Quick question: ", "Sorry, ", "Hey ", "So ")
ENDINGS = ("", " Thanks", " Thank you.", " please", " Cheers", " Help!", " Any idea?", " ok")


def traffic(data, count):
    """Distinct texts: banking77's test texts with a greeting, a thank-you, and then a number."""
    texts = dict.fromkeys(read(data / "banking77/test.csv")[0])
    made = (
        f"{opening}{text}{ending}" + f" #{turn}" * bool(turn)
        for turn in itertools.count()
        for ending, opening, text in itertools.product(ENDINGS, OPENINGS, texts)
    )
    return list(itertools.islice(made, count))


def banking(data, store):
    if "banking77" not in ilk.Store(store):
        command(store, "build", "banking77", data / "banking77/train.csv")
    return ilk.Store(store)["banking77"]


def building(data, store):
    encoder, train = load_encoder(), data / "banking77/train.csv"
    encoding = timed(encode, encoder, read(train)[0])
    with tempfile.TemporaryDirectory() as fresh:
        seconds, peak = process(fresh, "build", "banking77", train)
        fitting = timed(ilk.Store(fresh)["banking77"].refit)
    header("banking77, 10,003 rows", "Measured")
    row("Bare encoding", f"{encoding:.1f} s")
    row("`ilk build`", f"{seconds:.1f} s, {seconds / encoding:.2f} times that; {peak:.0f} MB")
    row("Of which fitting everything, the fast lane included", f"{fitting:.1f} s")


def starting(data, store):
    banking(data, store)
    header("Process start to first answer, median of 5", "Seconds")
    for options in ((), ("--no-fast-lane",), ("--explain",), ("--method", "knn")):
        arguments = ("classify", "banking77", "my new card has not come", *options)
        seconds = statistics.median(process(store, *arguments)[0] for _ in range(5))
        row(f"`{' '.join(('classify', *options))}`", f"{seconds:.2f}")


def beside_sentence_transformers(data, store):
    from sentence_transformers import SentenceTransformer

    collection, test = banking(data, store), read(data / "banking77/test.csv")[0]
    peer, texts = SentenceTransformer(DEFAULT_MODEL, device="cpu"), traffic(data, 6_000)
    peer.encode(["warm up"])
    collection.classify(["warm up"], fast_lane=False)
    header("Texts", "ilk", "Seconds", "sentence-transformers `encode`", "Ratio")
    theirs = timed(peer.encode, test, batch_size=64)
    for name, options in (("Python, no fast lane", {"fast_lane": False}), ("Python", {})):
        ours = timed(collection.classify, test, **options)
        row(f"{len(test):,}", name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}")
    theirs = timed(peer.encode, texts, batch_size=64)
    with tempfile.TemporaryDirectory() as scratch:
        files = (
            "-i",
            write(Path(scratch, "in.csv"), texts, ticket=range(len(texts))),
            "-o",
            Path(scratch, "out.csv"),
        )
        ours, _ = process(store, "classify", "banking77", *files)
    row("6,000", "CLI, start-up included", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}")


def bulk(data, store):
    texts = traffic(data, count := 100_000)
    python = timed(lambda: sum(1 for _ in banking(data, store).stream(texts)))
    with tempfile.TemporaryDirectory() as scratch:
        source = write(Path(scratch, "in.csv"), texts, ticket=range(count))
        files = ("-i", source, "-o", Path(scratch, "out.csv"))
        seconds, peak = process(store, "classify", "banking77", *files)
    header("Rows", "Method", "Python, texts/s", "CLI, texts/s", "CLI's share", "CLI's peak MB")
    rates = (f"{count / python:,.0f}", f"{count / seconds:,.0f}")
    row(f"{count:,}", "blend", *rates, f"{python / seconds:.0%}", f"{peak:.0f}")


def long_texts(data, store):
    collection, words = banking(data, store), " ".join(read(data / "bbc_news/test.csv")[0])
    header("Characters in one text", "Seconds")
    for size in (10_000, 100_000, 1_000_000):
        row(f"{size:,}", f"{timed(collection.classify, [words[:size]], fast_lane=False):.2f}")


if __name__ == "__main__":
    run_parts(__doc__, building, starting, bulk, long_texts, beside_sentence_transformers)
