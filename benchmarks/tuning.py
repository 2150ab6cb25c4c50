"""What `ilk tune` gains, beside SetFit. TUNE_SETS (as in `clinc150/train`) narrows the sets."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from common import header, percent, read, row, run_parts, timed

import ilk

HERE = Path(__file__).parent
FULL = [f"{name}/train" for name in ("clinc150", "banking77", "hwu64", "sst2")]
FEW = [f"{name}/train_10shot" for name in ("clinc150", "hwu64", "banking77")]


def chosen(sets):
    return [name for name in sets if name in os.environ.get("TUNE_SETS", " ".join(sets)).split()]


def before_and_after(data, store, sets, encoder="default"):
    """Each cell is the frozen encoder's figure, then the tuned one's."""
    names = ("Accuracy", "Kept", "Out-of-scope AUROC", "On the lane", "Held out: blend", "knn")
    header("Set", *names, "Adopted", "All of `tune`, CPU s")
    outside = read(data / "clinc150/oos_test.csv")[0]
    for name in chosen(sets):
        examples, test = read(data / f"{name}.csv"), read((data / name).with_name("test.csv"))
        both = [
            ilk.Store(store).build(
                f"{name} {encoder} {kind}", *examples, encoder=encoder, replace=True
            )
            for kind in ("frozen", "tuned")
        ]
        start = time.process_time()
        result = both[1].tune()
        seconds = time.process_time() - start
        old, new = (each.evaluate(*test, out_of_scope=outside) for each in both)
        fields = ("accuracy", "kept", "auroc", "fast_lane_share")
        pairs = [(getattr(old, field), getattr(new, field)) for field in fields]
        pairs += [(result.before, result.after), (result.knn_before, result.knn_after)]
        cells = (f"{percent(one)} to {percent(other)}" for one, other in pairs)
        row(name, *cells, result.adopted, f"{seconds:.0f}")


def speed(data, store):
    """Of the collections that `full` left in the store: frozen, then tuned."""
    header("Set", "Texts/s", "With no fast lane")
    for name in chosen(FULL):
        texts = read((data / name).with_name("test.csv"))[0]
        both = [ilk.Store(store)[f"{name} default {kind}"] for kind in ("frozen", "tuned")]
        for each in both:
            each.classify(["warm up"], fast_lane=False)
        seconds = [[timed(c.classify, texts, fast_lane=on) for c in both] for on in (True, False)]
        row(name, *(" to ".join(f"{len(texts) / each:,.0f}" for each in pair) for pair in seconds))


def full(data, store):
    before_and_after(data, store, FULL)


def few(data, store):
    before_and_after(data, store, FEW)


def mpnet(data, store):
    before_and_after(data, store, FEW, "all-mpnet-base-v2")


def setfit(data, store):
    sys.path.insert(0, str(HERE / "peers"))
    import run as peers

    header("Set", "SetFit's accuracy", "Training, CPU s")
    for name in chosen(FEW):
        sets = read(data / f"{name}.csv"), read((data / name).with_name("test.csv"))
        command = [peers.python("setfit"), HERE / "peers/setfit_peer.py"]
        done = subprocess.run(command, input=json.dumps(sets), capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr[-3000:])
        accuracy, seconds = json.loads(done.stdout.splitlines()[-1])
        row(name, f"{100 * accuracy:.2f}", f"{seconds:.0f}")


if __name__ == "__main__":
    run_parts(__doc__, full, speed, few, setfit, mpnet)
