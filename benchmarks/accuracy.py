"""Accuracy and rejection with default settings, measured through the command line."""

import numpy as np
from common import (
    cached_vectors,
    command,
    header,
    logistic_regression,
    percent,
    read,
    row,
    run_parts,
)

import ilk
from ilk.arrays import unit

SETS = (
    *((name, "train") for name in ("banking77", "clinc150", "hwu64", "trec6")),
    *((name, "train") for name in ("hint3_curekart", "hint3_sofmattress", "sst2", "sms_spam")),
    *((name, "train_10shot") for name in ("banking77", "clinc150", "hwu64")),
)
MODES = ((), ("--no-fast-lane",), ("--method", "fast"))


def baseline(store, train, test, encoder="default"):
    """The accuracy of logistic regression on the same vectors, at length 1."""
    (texts, labels), (queries, truth) = read(train), read(test)
    model = logistic_regression().fit(unit(cached_vectors(store, texts, encoder)), labels)
    return model.score(unit(cached_vectors(store, queries, encoder)), truth)


def accuracy(data, store):
    """Out-of-scope texts are clinc150's for every set."""
    header(
        *("Set", "Default", "No fast lane", "`fast`", "Logistic regression", "On the lane", "Kept"),
        *("Out of scope rejected", "The same, no fast lane", "Calibration error"),
    )
    outside = ("--out-of-scope", data / "clinc150/oos_test.csv")
    for name, split in SETS:
        train, test = data / name / f"{split}.csv", data / name / "test.csv"
        command(store, "build", "bench", train, "--replace")
        default, slow, fast = (
            command(store, "evaluate", "bench", test, *outside, *mode) for mode in MODES
        )
        row(
            name + ", 10-shot" * (split != "train"),
            *(f"{100 * result['accuracy']:.2f}" for result in (default, slow, fast)),
            f"{100 * baseline(store, train, test):.2f}",
            *(percent(default[key]) for key in ("fast_lane_share", "kept", "out_of_scope_recall")),
            percent(slow["out_of_scope_recall"]),
            f"{default['calibration_error']:.3f}",
        )
        command(store, "build", f"{name}-{split}", train, "--replace")  # keeps its vectors cached


def rejection(data, store):
    folder = data / "clinc150"
    header(
        "Threshold from",
        "Method",
        "Accuracy",
        "Kept",
        "Out of scope rejected",
        "AUROC",
        "Calibration error",
    )
    command(store, "build", "bench", folder / "train.csv", "--replace")
    test = (folder / "test.csv", "--out-of-scope", folder / "oos_test.csv")
    for source in ("training folds", "`--sample valid.csv`"):
        if source != "training folds":
            command(store, "calibrate", "bench", "--sample", folder / "valid.csv")
        others = ("fast", "knn", "centroid", "threshold") if source != "training folds" else ()
        for method in ("blend", *others):
            result = command(store, "evaluate", "bench", *test, "--method", method)
            keys = ("accuracy", "kept", "out_of_scope_recall", "auroc")
            row(
                source,
                method,
                *(percent(result[key]) for key in keys),
                f"{result['calibration_error']:.3f}",
            )


def rare_labels(data, store):
    """50 examples of one banking77 label and 1 of another, for 50 random pairs."""
    texts, labels = map(np.array, read(data / "banking77/train.csv"))
    queries, truth = map(np.array, read(data / "banking77/test.csv"))
    names, sizes = np.unique(labels, return_counts=True)
    random, results = np.random.default_rng(0), []
    for _ in range(50):
        common = random.choice(names[sizes >= 50])
        rare = random.choice(names[names != common])
        rows = [*random.permutation(np.flatnonzero(labels == common))[:50]]
        rows.append(random.choice(np.flatnonzero(labels == rare)))
        pair = ilk.Store(store).build("bench", texts[rows], labels[rows], replace=True)
        results.append([])
        for label in (rare, common):
            asked = queries[truth == label]
            blend, nearest = pair.classify(asked), pair.classify(asked, method="knn", k=1)
            found = [[p.best for p in blend], [p.label for p in blend], [p.best for p in nearest]]
            results[-1].append((np.array(found) == label).mean(axis=1))
    header("Label", "Recall of `best`", "Recall after rejection", "1-NN")
    for name, recalls in zip(("rare", "common"), np.mean(results, axis=0), strict=True):
        row(name, *map(percent, recalls))


def other_inputs(data, store):
    header("Set", "Figure", "ilk")
    for name, options in (
        ("bbc_news", ()),
        ("sms_spam", ()),
        ("goemotions", ("--multi-label", ";")),
    ):
        command(store, "build", name, data / name / "train.csv", "--replace", *options)
        result = command(store, "evaluate", name, data / name / "test.csv", *options)
        if name == "sms_spam":
            spam = next(each for each in result["labels"] if each["label"] == "spam")
            row(name, "F1 on spam", f"{spam['f1']:.3f}")
        elif options:
            row(name, "macro F1; micro F1", f"{result['macro_f1']:.3f}; {result['micro_f1']:.3f}")
        else:
            row(name, "accuracy", percent(result["accuracy"]))
    for name in ("banking77", "clinc150"):
        labels = sorted(set(read(data / name / "train.csv")[1]))
        command(store, "build", "bench", "--replace", *(f"--describe={label}" for label in labels))
        result = command(store, "evaluate", "bench", data / name / "test.csv")
        row(
            f"{name}, label names alone",
            "accuracy; kept",
            "; ".join(percent(result[key]) for key in ("accuracy", "kept")),
        )


def languages(data, store):
    """xsid, with the multilingual encoder."""
    header(
        "Test language",
        "Trained in it",
        "Logistic regression",
        "Trained in English",
        "Logistic regression",
    )
    folder, encoder, table = data / "xsid", ("--encoder", "multilingual", "--replace"), []
    command(store, "build", "english", folder / "train.csv", *encoder)
    for language in ("en", "de", "tr", "ar", "zh"):
        suffix = "" if language == "en" else f"_{language}"
        train, test = folder / f"train{suffix}.csv", folder / f"test{suffix}.csv"
        command(store, "build", "bench", train, *encoder)
        table.append([])
        for name, source in (("bench", train), ("english", folder / "train.csv")):
            table[-1].append(command(store, "evaluate", name, test)["accuracy"])
            table[-1].append(baseline(store, source, test, "multilingual"))
        row(language, *map(percent, table[-1]))
    row("mean", *map(percent, np.mean(table, axis=0)))


if __name__ == "__main__":
    run_parts(__doc__, accuracy, rejection, rare_labels, other_inputs, languages)
