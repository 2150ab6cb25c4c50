"""Rare labels, a precision that holds, and "none of these": the tables in docs/rejection.md."""

import math
import random

import numpy as np
from common import header, percent, read, row, run_parts
from sklearn.metrics import roc_auc_score

import ilk

RESPLITS = 20
PRECISIONS = {"corefx_issues": (0.9,), "products": (0.9, 0.95), "banking77": (0.97, 0.99)}


def pairs(file):
    return list(zip(*read(file), strict=True))


def rare(data, store):
    """Recall and precision are of the rare label, after rejection."""
    header("hate", "Recall", "Precision", "Macro F1", "AUROC", "Kept: rare, common")
    collection = ilk.Store(store).build("hate", *read(data / "hate/train.csv"), replace=True)
    (texts, labels), name = read(data / "hate/test.csv"), [*collection.summary().labels][-1]
    truth = np.array(labels) == name
    for title, recall in (("Default", {}), (f"`--recall {name}=0.8`", {name: 0.8})):
        collection.calibrate(recall=recall)
        answers, result = collection.classify(texts), collection.evaluate(texts, labels)
        said, kept = np.array([(p.label == name, not p.rejected) for p in answers]).T
        auroc = roc_auc_score(truth, [p.probabilities[name] for p in answers])
        figures = (said[truth].mean(), truth[said].mean(), result.macro_f1, auroc)
        shares = (percent(kept[rows].mean()) for rows in (truth, ~truth))
        row(title, *map(percent, figures), ", ".join(shares))


def precision(data, store):
    """Training and test rows are pooled, and split anew. A split is within two standard errors."""
    header("Set", "Asked", "Reached in", "Mean precision", "Answered: mean, least", "On the lane")
    for name, targets in PRECISIONS.items():
        train, test = pairs(data / name / "train.csv"), pairs(data / name / "test.csv")
        # This keeps every vector in the store.
        ilk.Store(store).build(f"{name} pooled", *zip(*train + test, strict=True), replace=True)
        results = {target: [] for target in targets}
        for seed in range(RESPLITS):
            rows = random.Random(seed).sample(train + test, len(train + test))
            examples, asked = (
                list(zip(*part, strict=True)) for part in (rows[: len(train)], rows[len(train) :])
            )
            collection = ilk.Store(store).build(name, *examples, replace=True)
            for target in targets:
                collection.calibrate(precision=target)
                results[target].append(collection.evaluate(*asked))
        for target, found in results.items():
            kept, right = (
                [getattr(each, f) for each in found] for f in ("kept", "accuracy_when_kept")
            )
            errors = [math.sqrt(target * (1 - target) / (share * len(test))) for share in kept]
            reached = sum(
                own >= target - 2 * error for own, error in zip(right, errors, strict=True)
            )
            answered = f"{percent(np.mean(kept))}, {percent(min(kept))}"
            lane = percent(np.mean([each.fast_lane_share for each in found]))
            row(name, target, f"{reached} of {RESPLITS}", percent(np.mean(right)), answered, lane)


def none(data, store):
    """Half of the real traffic joins the examples, and the other half is the test. Five splits."""
    header("Set", 'Right, without examples of "none"', "With them", "In-scope texts kept")
    for name in ("hint3_curekart", "hint3_sofmattress"):
        train, traffic = pairs(data / name / "train.csv"), pairs(data / name / "test.csv")
        traffic += [(text, ilk.NONE) for text in read(data / name / "oos_test.csv")[0]]
        figures = []
        for seed in range(5):
            rows = random.Random(seed).sample(traffic, len(traffic))
            without, result = (
                ilk.Store(store)
                .build(name, *zip(*train + added, strict=True), replace=True)
                .evaluate(*zip(*rows[1::2], strict=True))
                for added in ([each for each in rows[::2] if each[1] != ilk.NONE], rows[::2])
            )
            figures.append((without.accuracy_with_none, result.accuracy_with_none, result.kept))
        row(name, *map(percent, np.mean(figures, axis=0)))


if __name__ == "__main__":
    run_parts(__doc__, rare, none, precision)
