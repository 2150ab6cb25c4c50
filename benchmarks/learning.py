"""What `ilk learn` gains. The traffic is the rest of the training set, without its labels."""

import os
import random
import time

import numpy as np
from common import header, percent, read, row, run_parts

import ilk
from ilk.encoders import encode, load_encoder

SETS = os.environ.get("LEARN_SETS", "banking77 clinc150 hwu64").split()
GREETINGS = ("Hi, {}", "Hello there. {}", "{} Thanks!", "Good morning, {}", "hey {} thank you")


def few_and_traffic(data, name, shots):
    """The examples, and the other training texts with the labels that ilk is not given."""
    few = read(data / name / f"train_{shots}shot.csv") if shots else ([], [])
    taken = set(few[0])
    rows = zip(*read(data / name / "train.csv"), strict=True)
    return few, {text: label for text, label in rows if text not in taken}


def start(store, name, few, rest):
    names = () if few[0] else sorted(set(rest.values()))
    return ilk.Store(store).build(name, *few, descriptions=names, replace=True)


def change(before, after, field):
    return " to ".join(percent(getattr(each, field)) for each in (before, after))


def gains(data, store):
    lanes = ("On the lane", "No lane: accuracy", "Off topic rejected", "The same, no lane")
    header("Set", "Accuracy", *lanes, "CPU time, to encoding")
    outside = read(data / "clinc150/oos_test.csv")[0]
    for name in SETS:
        test = read(data / name / "test.csv")
        for shots in (0, 10):
            few, rest = few_and_traffic(data, name, shots)
            collection = start(f"{store}/{name}-{shots}", name, few, rest)
            before, began = collection.evaluate(*test), time.process_time()
            count = collection.learn(list(rest)).traffic.texts
            seconds, began = time.process_time() - began, time.process_time()
            encode(load_encoder(), some := random.Random(0).sample(list(rest), 2_000))
            encoding = (time.process_time() - began) * count / len(some)
            after, exact = (
                collection.evaluate(*test, out_of_scope=outside, fast_lane=lane)
                for lane in (True, False)
            )
            row(
                f"{name}, {f'{shots}-shot' if shots else 'names alone'}",
                change(before, after, "accuracy"),
                change(before, after, "fast_lane_share"),
                *map(percent, (exact.accuracy, after.out_of_scope_recall)),
                percent(exact.out_of_scope_recall),
                f"{seconds / encoding:.1f}x",
            )


def skewed(data, store):
    """Five examples a label. The traffic follows Zipf's law, and a quarter of it has no label."""
    header("Set", "Accuracy", "Kept", "Lacking labels rejected", "The same, no lane")
    for name in SETS:
        (texts, labels), rest = few_and_traffic(data, name, 5)
        order = random.Random(0).sample(names := sorted(set(labels)), len(names))
        lacking, weight = (
            set(order[1::4]),
            {label: 1 / (rank + 5) for rank, label in enumerate(order)},
        )
        known = [pair for pair in zip(texts, labels, strict=True) if pair[1] not in lacking]
        collection = start(store, name, list(zip(*known, strict=True)), rest)
        test = list(zip(*read(data / name / "test.csv"), strict=True))
        inside = list(zip(*(pair for pair in test if pair[1] not in lacking), strict=True))
        outside = [text for text, label in test if label in lacking]
        before = collection.evaluate(*inside, out_of_scope=outside)
        weights = [weight[label] for label in rest.values()]
        collection.learn(random.Random(0).choices(list(rest), weights, k=10_000))
        after, exact = (
            collection.evaluate(*inside, out_of_scope=outside, fast_lane=lane)
            for lane in (True, False)
        )
        changes = (change(before, after, f) for f in ("accuracy", "kept", "out_of_scope_recall"))
        row(name, *changes, percent(exact.out_of_scope_recall))


def harm(data, store):
    """hint3's traffic is its out-of-scope texts and half of its test set; the other half judges."""
    header("Set", "Traffic", "Accuracy")
    for name in ("hint3_curekart", "hint3_sofmattress"):
        texts, labels = read(data / name / "test.csv")
        collection = start(store, name, read(data / name / "train.csv"), {})
        before = collection.evaluate(texts[::2], labels[::2])
        collection.learn(texts[1::2] + read(data / name / "oos_test.csv")[0])
        row(
            name,
            "its own",
            change(before, collection.evaluate(texts[::2], labels[::2]), "accuracy"),
        )
    for shots in (0, 10):
        collection = start(store, "banking77", *few_and_traffic(data, "banking77", shots))
        before = collection.evaluate(*(test := read(data / "banking77/test.csv")))
        collection.learn(read(data / "sst2/test.csv")[0])
        title = f"banking77, {f'{shots}-shot' if shots else 'names alone'}"
        row(title, "film reviews", change(before, collection.evaluate(*test), "accuracy"))


def greetings(data, store):
    """banking77's 10-shot set, after learning from traffic that is written like the test texts."""
    header("Texts", "Accuracy", "On the lane", "Texts a CPU second")
    few, rest = few_and_traffic(data, "banking77", 10)
    texts, labels = read(data / "banking77/test.csv")
    for title, frames in (("plain", ("{}",)), ("with greetings", GREETINGS)):
        draw, collection = random.Random(0), start(store, "banking77", few, rest)
        collection.learn(draw.choice(frames).format(text) for text in rest)
        asked, began = [draw.choice(frames).format(text) for text in texts], time.process_time()
        result = collection.evaluate(asked, labels)
        rate = len(asked) / (time.process_time() - began)
        row(title, percent(result.accuracy), percent(result.fast_lane_share), f"{rate:,.0f}")


def picks(data, store):
    """From label names and traffic, the accuracy after labelling 100 texts."""
    header("Set", "Random, mean of 3", "`discover` before `learn`", "`discover` after `learn`")
    for name in SETS:
        (few, rest), test = few_and_traffic(data, name, 0), read(data / name / "test.csv")
        collection, traffic = start(store, name, few, rest), list(rest)
        choices = [random.Random(seed).sample(traffic, 100) for seed in range(3)]
        choices.append([each.text for each in collection.discover(traffic).label_next])
        collection.learn(traffic)
        choices.append([each.text for each in collection.discover(traffic).label_next])
        accuracies = []
        for texts in choices:
            collection.add(texts, [rest[text] for text in texts])
            accuracies.append(collection.evaluate(*test).accuracy)
            collection.undo(refit=False)
        row(name, *map(percent, (np.mean(accuracies[:3]), *accuracies[3:])))


def tuned(data, store):
    header("Set, 10-shot", "Accuracy", "On the lane", "Adopted")
    for name in SETS:
        (few, rest), test = few_and_traffic(data, name, 10), read(data / name / "test.csv")
        (collection := start(store, name, few, rest)).learn(list(rest))
        before, adopted = collection.evaluate(*test), collection.tune().adopted
        after = collection.evaluate(*test)
        row(name, *(change(before, after, f) for f in ("accuracy", "fast_lane_share")), adopted)


if __name__ == "__main__":
    run_parts(__doc__, gains, skewed, harm, greetings, picks, tuned)
