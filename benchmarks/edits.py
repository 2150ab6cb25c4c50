"""What live edits achieve before any refit, and what they cost."""

import statistics

import numpy as np
from common import (
    cached_vectors,
    header,
    logistic_regression,
    percent,
    read,
    row,
    run_parts,
    stopwatch,
    timed,
)

import ilk

SEEDS = 5


def new_labels(data, store):
    """7 of banking77's labels are added after the build. Means over random choices of them."""
    texts, labels = map(np.array, read(data / "banking77/train.csv"))
    queries, truth = map(np.array, read(data / "banking77/test.csv"))
    folder, results = ilk.Store(store), {}
    folder.build("banking77", texts, labels, replace=True)
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        late = random.choice(np.unique(labels), 7, replace=False)
        early, new = ~np.isin(labels, late), np.isin(truth, late)
        for size in (1, 3, 10, None):
            rows = np.concatenate(
                [random.permutation(np.flatnonzero(labels == n))[:size] for n in late]
            )
            collection = folder.build("bench", texts[early], labels[early], replace=True)
            assert not collection.add(texts[rows], labels[rows]).refitted
            answers = collection.classify(queries)
            best, label = truth == np.array([(p.best, p.label) for p in answers]).T
            nearest = collection.evaluate(queries[new], truth[new], method="knn", k=1).accuracy
            collection.refit()
            rebuilt = collection.evaluate(queries[~new], truth[~new]).accuracy
            figures = (best[new].mean(), label[new].mean(), nearest, best[~new].mean(), rebuilt)
            results.setdefault(size or "all", []).append(figures)
    header(
        "Examples a label",
        "Recall of `best`",
        "After rejection",
        "1-NN",
        "Other labels",
        "The same after a rebuild",
    )
    for size, figures in results.items():
        row(size, *map(percent, np.mean(figures, axis=0)))


def corrections(data, store):
    texts, labels = read(data / "banking77/train.csv")
    queries, random = read(data / "banking77/test.csv")[0], np.random.default_rng(0)
    collection = ilk.Store(store).build("banking77", texts, labels, replace=True)
    collection.classify(queries)
    shares = []
    for place in random.choice(len(texts), 7):
        before = timed(collection.classify, queries)
        collection.relabel(
            texts=[texts[place]], to=random.choice(sorted({*labels} - {labels[place]}))
        )
        shares.append(before / timed(collection.classify, queries))
        collection.undo()
    header("Throughput after one correction, of what it was", "Median", "Worst")
    row(
        f"{len(shares)} random corrections",
        f"{statistics.median(shares):.0%}",
        f"{min(shares):.0%}",
    )


def many_texts(data, count):
    """Distinct real texts: intents first, then Reddit comments and tweets under their emotions."""
    sources = [
        *(read(data / name / "train.csv") for name in ("banking77", "clinc150")),
        read(data / "goemotions/train.csv", multi_label=";"),
        read(data / "freud/tweet_emotions.csv", text=("content",), label="sentiment"),
    ]
    examples = {text: label for source in sources for text, label in zip(*source, strict=True)}
    return list(examples)[:count], list(examples.values())[:count]


def latency(data, store):
    header(
        "Examples",
        "Add one and classify it: median ms",
        "Worst ms",
        "Refit logistic regression, s",
        "Ratio",
        "`refit`, s",
    )
    queries, truth = read(data / "banking77/test.csv")
    for count in (10_000, 100_000):
        texts, labels = many_texts(data, count)
        collection = ilk.Store(store).build(f"first-{count}", texts, labels, replace=True)
        refit, seconds = timed(collection.refit), []
        for text, label in zip(queries[::50], truth[::50], strict=True):
            with stopwatch(seconds):
                collection.add([text], [label])
                answer = collection.classify([text])[0]
            assert answer.label == label
        theirs = timed(logistic_regression().fit, cached_vectors(store, texts), labels)
        ours = statistics.median(seconds)
        row(
            f"{count:,}",
            f"{1e3 * ours:.1f}",
            f"{1e3 * max(seconds):.1f}",
            f"{theirs:.1f}",
            f"{theirs / ours:,.0f}",
            f"{refit:.1f}",
        )


if __name__ == "__main__":
    run_parts(__doc__, new_labels, corrections, latency)
