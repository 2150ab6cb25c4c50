import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ilk

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

WRITER = """
import sys, ilk
collection = ilk.Store(sys.argv[1])["support"]
for step in range(20):
    collection.add([f"writer {sys.argv[2]} step {step} {half}" for half in "ab"], ["paired"] * 2)
"""


def test_sixteen_threads_give_the_serial_answers(full_store, topical, sample, assert_same):
    batches = [topical[1][0][n::16] + sample[0][n : n + 3] for n in range(16)]
    serial = [full_store["topics"].classify(batch, explain=True) for batch in batches]
    cold = ilk.Store(full_store.path)["topics"]
    with ThreadPoolExecutor(16) as pool:
        threaded = list(pool.map(lambda batch: cold.classify(batch, explain=True), batches))
    for first, second in zip(serial, threaded, strict=True):
        assert_same(first, second)


def test_a_forked_child_answers_and_edits(support, sample):
    asked = [f"{text} thanks" for text in sample[0]]
    expected = [p.label for p in support.classify(asked)]

    def child():
        assert [p.label for p in support.classify(asked)] == expected
        support.add(["from the child"], ["fork"])
        support.refit()

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0
    assert support.classify(["from the child"])[0].label == "fork"


@pytest.mark.slow
def test_writers_queue_and_no_reader_or_backup_sees_half_an_edit(full_store, support, tmp_path):
    start = len(support)
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, full_store.path, name]) for name in "xyz"
    ]
    backups = 0
    while any(writer.poll() is None for writer in writers):
        result = support.search(["writer step"], k=1000)[0]
        assert len(result.neighbors) == start + 2 * (result.revision - 1)
        if result.revision > 1 + 10 * backups:
            backups += 1
            full_store.backup(tmp_path / f"backup{backups}")
            copy = ilk.Store(tmp_path / f"backup{backups}")["support"]
            assert len(copy) == start + 2 * (copy.revision - 1)
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert (len({e.id for e in support.export()}), support.revision) == (start + 120, 61)
    assert support.info().freshness.fitted_revision > 1


def test_an_edit_made_during_a_refit_is_not_lost(full_store, support):
    other = ilk.Store(full_store.path)["support"]

    def meanwhile(stage, done, total):
        if (stage, done) == ("Fitting", 0):
            other.add(["how do I bake bread"], ["recipes"])

    support.refit(progress=meanwhile)
    assert support.classify(["how do I bake bread"])[0].label == "recipes"
    assert support.info().freshness.changed_texts == 1


@pytest.mark.slow
def test_kill_9_loses_nothing_and_tears_nothing():
    script = Path(__file__).parents[2] / "benchmarks" / "crashes.py"
    done = subprocess.run([sys.executable, script, "--kills", "8"], capture_output=True, text=True)
    assert done.stdout.startswith("8 kills, none lost or torn"), done.stderr
