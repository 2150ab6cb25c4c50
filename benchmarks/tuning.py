"""What `ilk tune` gains, beside SetFit. TUNE_SETS (as in `clinc150/train`) narrows the sets."""

import json
import os
import subprocess
import sys
from pathlib import Path

from common import header, percent, read, row, run_parts, timed

import ilk

HERE = Path(__file__).parent
FULL = [f"{name}/train" for name in ("clinc150", "banking77", "hwu64", "sst2")]
FEW = [f"{name}/train_10shot" for name in ("clinc150", "hwu64", "banking77")]


def chosen(sets):
    return [name for name in sets if name in os.environ.get("TUNE_SETS", " ".join(sets)).split()]


def before_and_after(data, store, sets, encoder=None):
    names = (
        "Accuracy",
        "Kept",
        "Out-of-scope AUROC",
        "On the lane",
        "Texts/s",
        "The same, no lane",
    )
    header("Set", "Encoder", *names, "Training, s", "All of `tune`, s")
    outside = read(data / "clinc150/oos_test.csv")[0]
    for name in chosen(sets):
        examples, test = read(data / f"{name}.csv"), read((data / name).with_name("test.csv"))
        collection = ilk.Store(store).build(name, *examples, encoder=encoder, replace=True)

        def figures(collection=collection, test=test):
            got = collection.evaluate(*test, out_of_scope=outside)
            shares = (got.kept, got.auroc, got.fast_lane_share)
            seconds = (timed(collection.classify, test[0], fast_lane=on) for on in (True, False))
            rates = (f"{len(test[0]) / each:,.0f}" for each in seconds)
            return f"{100 * got.accuracy:.2f}", *map(percent, shares), *rates

        row(name, "frozen", *figures(), "", "")
        results = []
        whole = timed(lambda: results.append(collection.tune()))  # noqa: B023
        kind = "tuned" if results[0].adopted else "tuning not adopted"
        row(name, kind, *figures(), f"{results[0].seconds:.0f}", f"{whole:.0f}")


def full(data, store):
    before_and_after(data, store, FULL)


def few(data, store):
    before_and_after(data, store, FEW)


def mpnet(data, store):
    before_and_after(data, store, FEW, "all-mpnet-base-v2")


def setfit(data, store):
    sys.path.insert(0, str(HERE / "peers"))
    import run as peers

    header("Set", "SetFit's accuracy", "Training, s")
    for name in chosen(FEW):
        sets = read(data / f"{name}.csv"), read((data / name).with_name("test.csv"))
        command = [peers.python("setfit"), HERE / "peers/setfit_peer.py"]
        done = subprocess.run(command, input=json.dumps(sets), capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr[-3000:])
        accuracy, seconds = json.loads(done.stdout.splitlines()[-1])
        row(name, f"{100 * accuracy:.2f}", f"{seconds:.0f}")


if __name__ == "__main__":
    run_parts(__doc__, full, few, setfit, mpnet)
