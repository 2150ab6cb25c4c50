"""Large collections, and a cluster. It needs Linux, 10 GB of disk and an otherwise idle machine."""

import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import faiss
import numpy as np
from common import cached_vectors, header, percent, process, read, row, run_parts, timed, write

import ilk
from ilk.arrays import unit
from ilk.classifiers.methods import Method
from ilk.encoders import load_encoder
from ilk.encoders.embeddings import Embeddings
from ilk.model.predict import answer
from ilk.storage import embedding_cache, open_storage
from ilk.studies.books import read_book
from ilk.text.keys import text_keys

QUERIES = 5_000
SETS = ("banking77", "clinc150", "hwu64", "trec6", "sst2", "sms_spam", "goemotions")
# Opens a collection, answers with it, and prints the seconds to open it and its memory in kB.
SERVE = """
import json, re, sys, time; start = time.perf_counter()
import ilk
collection, texts = ilk.Store(sys.argv[1])[sys.argv[2]], json.load(sys.stdin)
collection.search(texts[:1])
seconds = time.perf_counter() - start
for start in range(0, len(texts), 64):
    collection.classify(texts[start : start + 64], explain=True)
memory = dict(re.findall(r"(\\w+):\\s+(\\d+) kB", open("/proc/self/status").read()))
print(seconds, memory["VmHWM"], memory["RssAnon"])
"""


def real_texts(data):
    """Distinct texts under their own labels, in an order that mixes the sets."""
    files = [file for name in SETS for file in sorted(data.glob(f"{name}/[tv]*.csv"))]
    sources = [(file.parent.name, read(file, multi_label=";")) for file in files]
    sources += [
        ("tweet", read(data / "freud/tweet_emotions.csv", text=("content",), label="sentiment")),
        ("moma", read(data / "moma/Artworks.csv.gz", text=("Title",), label="Department")),
    ]
    examples = {
        t: f"{name} {label}" for name, got in sources for t, label in zip(*got, strict=True)
    }
    for book in sorted(data.glob("freud/*/*.txt")):
        examples |= {passage.text: passage.book for passage in read_book(book)}
    texts = [text for text in examples if text.strip()]
    texts = [texts[place] for place in np.argsort(text_keys(f"{text}!" for text in texts))]
    return texts, [examples[text] for text in texts]


def made_texts(store, texts, labels, count):
    """Pairs of real texts of one label, whose vectors are put in the cache, not encoded.

    A pair's vector is the first text's, plus 0.7 of the second's, plus noise of length 0.2.
    """
    random, vectors = np.random.default_rng(0), cached_vectors(store, texts)
    numbers = np.unique(labels, return_inverse=True)[1]
    order, sizes = np.argsort(numbers), np.bincount(numbers)
    first = random.integers(len(texts), size=count)
    second = order[
        (sizes.cumsum() - sizes)[numbers[first]] + random.integers(sizes[numbers[first]])
    ]
    made = [
        f"{texts[a]} {texts[b][:20]} #{n}"
        for n, (a, b) in enumerate(zip(first, second, strict=True))
    ]
    for part in np.array_split(np.arange(count), count // 50_000 + 1):
        noise = unit(random.standard_normal((len(part), vectors.shape[1]), np.float32))
        mixed = unit(vectors[first[part]] + 0.7 * vectors[second[part]] + 0.2 * noise)
        embeddings = Embeddings(text_keys(made[at] for at in part), mixed)
        (storage := open_storage(store)).create()
        embedding_cache.save(storage, load_encoder().spec.fingerprint, embeddings)
    return made, [labels[at] for at in first]


def build(store, name, texts, labels):
    """`ilk build`, with every vector in the cache already."""
    with tempfile.TemporaryDirectory() as scratch:
        file = write(Path(scratch, "in.csv"), texts, label=labels)
        seconds, peak = process(store, "build", name, file, "--replace")
    return f"{len(texts):,}", f"{len(set(labels)):,}", f"{seconds:.1f}", f"{peak:,.0f}"


def measure(store, name, texts, labels):
    collection, vectors = ilk.Store(store)[name], cached_vectors(store, texts)
    snapshot = collection._handle.snapshot()
    segment = dataclasses.replace(snapshot.model.segment, ivf=None)
    exact = dataclasses.replace(
        snapshot, model=dataclasses.replace(snapshot.model, segment=segment)
    )
    found, true = (
        each.points.index.search(vectors[:1000], 10, "cosine", each.points.present).similarity
        for each in (snapshot, exact)
    )
    accuracies = [
        np.mean(np.array(each.points.labels)[got.probabilities.argmax(axis=1)] == labels)
        for each in (snapshot, exact)
        for got in [answer(each, texts, Method(fast_lane=False), vectors)]
    ]
    flat = faiss.IndexFlatIP(vectors.shape[1])
    flat.add(segment.unit_vectors)
    index, present = snapshot.points.index, snapshot.points.present
    ours = statistics.median(
        timed(index.search, v[None], 10, "cosine", present) for v in vectors[:300]
    )
    theirs = statistics.median(timed(flat.search, v[None], 10) for v in vectors[:15])
    whole = statistics.median(timed(collection.search, [text], 10) for text in texts[:300])
    line = [sys.executable, "-c", SERVE, store, name]
    served = subprocess.run(
        line, input=json.dumps(texts), capture_output=True, text=True, check=True
    )
    opening, peak, private = map(float, served.stdout.split())
    print()
    header(name, "Measured")
    row("Index", collection.info().index.explanation)
    row("Recall@10 of new texts", f"{(found >= true[:, -1:] - 1e-6).mean():.3f}")
    row("Recall that `info` shows", f"{collection.info().index.recall:.3f}")
    row("Accuracy; with exact search", "; ".join(f"{100 * each:.2f}" for each in accuracies))
    row("One search of the index, ms", f"{1e3 * ours:.2f}")
    row("FAISS's flat index, ms; ratio", f"{1e3 * theirs:.1f}; {theirs / ours:.0f}")
    row("`search` from the text, ms", f"{1e3 * whole:.1f}")
    row("Process start to first search, s", f"{opening:.2f}")
    row(
        "Serving: peak MB; of which not the mapped file", f"{peak / 1e3:,.0f}; {private / 1e3:,.0f}"
    )


def build_header():
    header("Rows", "Labels", "`ilk build`, s", "Peak MB")


def real(data, store):
    texts, labels = real_texts(data)
    cached_vectors(store, texts)
    build_header()
    for count in ((len(texts) - QUERIES) // 10, 70_000, len(texts) - QUERIES):
        row(*build(store, f"real-{count}", texts[-count:], labels[-count:]))
    measure(store, f"real-{count}", texts[:QUERIES], labels[:QUERIES])


def million(data, store):
    texts, labels = real_texts(data)
    made, made_labels = made_texts(store, texts[QUERIES:], labels[QUERIES:], 1_000_000)
    build_header()
    for count in (100_000, 1_000_000):
        row(*build(store, f"made-{count}", made[:count], made_labels[:count]))
    measure(store, f"made-{count}", texts[:QUERIES], labels[:QUERIES])


def many_labels(data, store):
    """Titles, under the 1,000 artists who have the most."""
    works = dict(
        zip(*read(data / "moma/Artworks.csv.gz", text=("Title",), label="Artist"), strict=True)
    )
    works = {title: artist[:200] for title, artist in works.items() if title.strip() and artist}
    artists = dict(Counter(works.values()).most_common(1_000))
    titles = [title for title, artist in works.items() if artist in artists]
    cached_vectors(store, titles)
    test, train = titles[::30], [title for at, title in enumerate(titles) if at % 30]
    header("Rows", "Labels", "`ilk build`, s", "Peak MB", "Accuracy", "5-NN's")
    built = build(store, "artists", train, [works[title] for title in train])
    truth, collection = [works[title] for title in test], ilk.Store(store)["artists"]
    scores = (collection.evaluate(test, truth, method=each).accuracy for each in ("blend", "knn"))
    row(*built, *map(percent, scores))


def cluster(data, store):
    """Single-threaded worker processes on loopback; the time is that of the whole command."""
    from distributed import LocalCluster

    ilk.Store(store).build("banking77", *read(data / "banking77/train.csv"), replace=True)
    texts, outputs, rates = real_texts(data)[0][:20_000], [], []
    header("Workers", "Texts/s", "Times one worker", "Labels equal one process's")
    with tempfile.TemporaryDirectory() as scratch:
        asked = ("classify", "banking77", "-i", write(Path(scratch, "in.csv"), texts), "-o")

        def measure(name, *options):
            seconds, _ = process(store, *asked, output := Path(scratch, "out.csv"), *options)
            outputs.append(read(output))
            rates.append(len(texts) / seconds)
            ratio = f"{rates[-1] / rates[1]:.2f}" if options else ""
            row(name, f"{rates[-1]:,.0f}", ratio, outputs[-1] == outputs[0])

        measure("None: one process on all cores")
        for workers in (1, 2):
            local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
            with LocalCluster(
                n_workers=workers, preload=["ilk.pipelines.dask"], **local
            ) as started:
                time.sleep(1)
                measure(workers, "--scheduler", started.scheduler_address)


if __name__ == "__main__":
    run_parts(__doc__, real, million, many_labels, cluster)
