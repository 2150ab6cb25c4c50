"""How well `audit` finds wrong labels, and `discover` missing ones and texts worth labelling."""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import cached_vectors, header, percent, read, row, run_parts, timed
from edits import many_texts

import ilk
from ilk.classifiers.methods import Method
from ilk.runtime.handle import Handle
from ilk.runtime.query import Query
from ilk.storage import open_storage

SETS = ("banking77", "clinc150")
SEEDS = 5
FLIPPED, LEFT_OUT, PURE, SHOTS, BUDGET = 0.05, 15, 0.8, 5, 400
ENVIRONMENT = Path(__file__).parents[1] / ".bench" / "cleanlab"
# cleanlab's own recipe: rank by cross-validated probabilities. C was chosen for it on hwu64.
CLEANLAB = """
import sys
import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

vectors, labels = np.load(sys.argv[1]).values()
model = LogisticRegression(C=5, max_iter=500)
chances = cross_val_predict(model, vectors, labels, cv=5, method="predict_proba")
methods = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")
np.savez(sys.argv[1], *(get_label_quality_scores(labels, chances, method=m) for m in methods))
"""


def arrays(data, store, name, file):
    """Texts and labels. Their vectors are left in the cache, so that none is encoded twice."""
    texts, labels = read(data / name / f"{file}.csv")
    cached_vectors(store, texts)
    return np.array(texts), np.array(labels)


def cleanlab_rankings(vectors, labels):
    python = ENVIRONMENT / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "cleanlab==2.9.0"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(file := Path(scratch) / "exchange.npz", vectors, labels)
        subprocess.run([python, "-c", CLEANLAB, file], check=True)
        return [np.argsort(scores) for scores in np.load(file).values()]


def flips(data, store):
    """Of as many top suspects as there are flipped labels, the share that are flipped."""
    header(
        *("Data", "ilk", "Worst seed", "cleanlab, its best ranking", "Suggestion right"),
        *("`likely`: precision", "Recall"),
    )
    for name in SETS:
        texts, labels = arrays(data, store, name, "train")
        names, truth = np.unique(labels, return_inverse=True)
        results = []
        for seed in range(SEEDS):
            random, count = np.random.default_rng(seed), round(FLIPPED * len(texts))
            noisy, rows = truth.copy(), random.choice(len(texts), count, replace=False)
            noisy[rows] = (noisy[rows] + random.integers(1, len(names), count)) % len(names)
            built = ilk.Store(store).build(
                "bench", texts, names[noisy], ids=range(len(texts)), replace=True
            )
            audit, flipped = built.audit(), noisy != truth
            hits = flipped[[int(suspect.id) for suspect in audit.suspect_labels]]
            found = [s for s in audit.suspect_labels[:count] if flipped[int(s.id)]]
            mended = np.mean([s.suggested == labels[int(s.id)] for s in found])
            rankings = cleanlab_rankings(cached_vectors(store, texts.tolist()), noisy)
            theirs = max(flipped[ranking[:count]].mean() for ranking in rankings)
            likely = hits[: audit.likely_errors]
            results.append(
                (len(found) / count, theirs, mended, likely.mean(), likely.sum() / count)
            )
        ours, *rest = np.mean(results, axis=0)
        row(name, *map(percent, (ours, min(results)[0], *rest)))


def missing_labels(data, store):
    """Labels are left out of clinc150's build; the traffic is its whole test set."""
    texts, labels = arrays(data, store, "clinc150", "train")
    traffic, truth = arrays(data, store, "clinc150", "test")
    label_of = dict(zip(traffic, truth, strict=True))
    header("Seed", f"Of {LEFT_OUT}, found", "Clusters", "Of a found label's texts, in it", "Drift")
    for seed in range(SEEDS):
        left_out = np.random.default_rng(seed).choice(np.unique(labels), LEFT_OUT, replace=False)
        kept = ~np.isin(labels, left_out)
        built = ilk.Store(store).build("bench", texts[kept], labels[kept], replace=True)
        result, found = built.discover(traffic, count=0), {}
        for cluster in result.clusters:
            label, count = Counter(map(label_of.get, cluster.texts)).most_common(1)[0]
            if label in left_out and count >= PURE * len(cluster.texts):
                found[label] = max(found.get(label, 0), count / (truth == label).sum())
        share = percent(np.mean(list(found.values())))
        row(seed, len(found), len(result.clusters), share, result.drift.drifted)


def accuracy(store, name, texts, labels):
    """As `evaluate` gives it, from cached vectors."""
    handle = Handle(open_storage(store), name)
    query, vectors = Query(handle, handle.snapshot()), cached_vectors(store, texts)
    return np.mean(
        np.array([p.best for p in query.classify(texts, Method(), vectors=vectors)]) == labels
    )


def label_next(data, store):
    """From a few examples a label, the rest of the training set is the unlabelled traffic."""
    header("Data", "Start", f"{BUDGET} random", f"{BUDGET} suggested", "Least gain over random")
    for name in SETS:
        texts, labels = arrays(data, store, name, "train")
        test, label_of = read(data / name / "test.csv"), dict(zip(texts, labels, strict=True))
        results = []
        for seed in range(SEEDS):
            order = np.random.default_rng(seed).permutation(len(texts))
            start = np.concatenate([order[labels[order] == n][:SHOTS] for n in np.unique(labels)])
            pool = texts[order[~np.isin(order, start)]]
            built = ilk.Store(store).build("bench", texts[start], labels[start], replace=True)
            suggested = [each.text for each in built.discover(pool, count=BUDGET).label_next]
            drawn = np.random.default_rng(SEEDS + seed).choice(pool, BUDGET, replace=False)
            results.append([])
            for more in ([], drawn, suggested):
                rows = [*texts[start], *more]
                ilk.Store(store).build("bench", rows, map(label_of.get, rows), replace=True)
                results[-1].append(accuracy(store, "bench", *test))
        least = np.diff(results)[:, 1].min()
        row(name, *map(percent, (*np.mean(results, axis=0), least)))


def drift(data, store):
    """Whole test sets as traffic, alone and with their out-of-scope texts."""
    header("Examples", "Traffic", "Expected to be rejected", "Rejected", "Drift")
    for name in (*SETS, "hwu64", "hint3_curekart"):
        built = ilk.Store(store).build("bench", *arrays(data, store, name, "train"), replace=True)
        traffic = []
        for file, title in (("test", "test set"), ("oos_test", "and out-of-scope")):
            if (data / name / f"{file}.csv").exists():
                traffic += arrays(data, store, name, file)[0].tolist()
                result = built.discover(traffic, count=0).drift
                row(name, title, percent(result.expected), percent(result.observed), result.drifted)


def timing(data, store):
    header("Examples", "`refit`, s", "`audit`, s", "Ratio")
    for count in (10_000, 100_000):
        built = ilk.Store(store).build(f"first-{count}", *many_texts(data, count), replace=True)
        refit, audit = timed(built.refit), timed(built.audit)
        row(f"{count:,}", f"{refit:.1f}", f"{audit:.1f}", f"{audit / refit:.2f}")


if __name__ == "__main__":
    run_parts(__doc__, flips, missing_labels, label_next, drift, timing)
