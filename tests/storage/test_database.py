"""The SQLite file beside other readers, writers, processes and versions."""

import gzip
import multiprocessing
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import ilk

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

ADD = """
import sys, ilk
collection = ilk.Store(sys.argv[1])["c"]
collection.search(["a"], vectors=[[1, 0]])
print("adding", flush=True)
collection.add([sys.argv[2]], ["z"], vectors=[[1, 1]], refit=False)
"""


@pytest.fixture
def tiny(store):
    return store.build("c", ["a", "b"], ["x", "y"], vectors=np.eye(2))


def outside(store):
    return closing(sqlite3.connect(store.path / "ilk.sqlite", isolation_level=None))


def add(collection, text):
    return collection.add([text], ["z"], vectors=[[1, 1]], refit=False)


def test_an_outside_reader_holds_up_neither_edits_nor_queries(store, tiny):
    with outside(store) as reader:
        reader.execute("BEGIN")
        assert reader.execute("SELECT count(*) FROM examples").fetchall() == [(2,)]
        add(tiny, "new")
        assert tiny.classify(["new"], vectors=[[1, 1]])[0].label == "z"


@pytest.mark.slow
def test_ctrl_c_stops_an_edit_that_waits_for_the_lock(store, tiny):
    with outside(store) as writer:
        writer.execute("BEGIN IMMEDIATE")
        line = [sys.executable, "-c", ADD, store.path, "new"]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
    assert len(tiny) == 2


def test_a_child_forked_during_a_write_can_write(store, tiny):
    started = threading.Event()

    def write_slowly():
        with store._storage.database.writing():
            started.set()
            threading.Event().wait(0.3)

    threading.Thread(target=write_slowly).start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=add, args=[tiny, "new"], daemon=True)
    child.start()
    child.join(30)
    assert (child.exitcode, len(tiny)) == (0, 3)


@pytest.mark.slow
def test_copying_an_open_store_loses_no_later_edit(store, tiny, tmp_path):
    other = ilk.Store(store.path)["c"]
    shutil.copytree(store.path, tmp_path / "copy")  # it drops this process's locks
    for turn in "12":
        subprocess.run([sys.executable, "-c", ADD, store.path, f"theirs {turn}"], check=True)
        add(tiny, f"ours {turn}")
    assert (len(tiny), len(other), len(ilk.Store(store.path)["c"])) == (6, 6, 6)


@pytest.mark.parametrize("part", ["", "ilk.sqlite"])
def test_a_restored_store_is_noticed_even_at_the_same_revision(store, tiny, tmp_path, part):
    store.backup(tmp_path / "copy")
    with ilk.Store(tmp_path / "copy") as copy:
        add(copy["c"], "restored")
    add(tiny, "lost")
    (store.path / part).rename(tmp_path / "old")
    (tmp_path / "copy" / part).rename(store.path / part)
    assert tiny.search(["?"], k=1, vectors=[[1, 1]])[0].neighbors[0].text == "restored"
    assert add(tiny, "next").revision == 3


def test_an_unlisted_error_and_an_old_sqlite_give_their_true_cause(store, tiny, monkeypatch):
    cause = pytest.raises(ilk.StoreError, match="no such function: nope")
    with cause, store._storage.database.reading() as connection:
        connection.execute("SELECT nope()")
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(ilk.StoreError, match=r"needs 3\.32 or later"):
        ilk.Store(store.path).names()


def test_a_backup_and_new_derived_files_are_as_private_as_the_store(store, tiny, tmp_path):
    store.path.chmod(0o700)
    (store.path / "ilk.sqlite").chmod(0o600)
    tiny.refit()
    store.backup(tmp_path / "copy")
    paths = [tmp_path / "copy", *(tmp_path / "copy").rglob("*"), *store.path.glob("derived/*")]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}


def test_a_killed_backup_does_not_block_its_rerun(store, tiny, tmp_path):
    kill = "import os, ilk.storage.sqlite.backup as b; b._check = lambda *a: os._exit(9); "
    script = f"{kill}import ilk, sys; ilk.Store(sys.argv[1]).backup(sys.argv[2])"
    assert (
        subprocess.run([sys.executable, "-c", script, store.path, tmp_path / "copy"]).returncode
        == 9
    )
    store.backup(tmp_path / "copy")
    assert {path.name for path in (tmp_path / "copy").iterdir()} == {"derived", "ilk.sqlite"}


@pytest.fixture
def earlier(store):
    store.path.mkdir()
    kept = Path(__file__).with_name("format-1.sqlite.gz")
    (store.path / "ilk.sqlite").write_bytes(gzip.decompress(kept.read_bytes()))
    return store


def test_a_read_only_store_of_an_earlier_format_opens_unchanged(earlier, files_of, monkeypatch):
    before = files_of(earlier)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # permissions do not bind root
    assert earlier["tags"].classify(["?"], vectors=[[0, 1]])[0].best == "y"
    with pytest.raises(ilk.StoreError, match="read-only"):
        earlier["tags"].remove(["1"])
    assert files_of(earlier) == before


@pytest.mark.pretrained
def test_a_number_that_an_earlier_format_generated_does_not_lose_its_example(earlier):
    with outside(earlier) as connection:
        connection.execute("UPDATE examples SET id = '5' WHERE id = 'pw'")
    tickets = earlier["tickets"]
    with pytest.warns(ilk.IlkWarning, match="under a new id"):
        tickets.add(["row five"], ["billing"], ids=[5], refit=False)
    assert {"forgot my password", "row five"} <= {e.text for e in tickets.export()}
    assert tickets.add(["row 5", "row 1"], ["billing"] * 2, ids=[5, 1], refit=False).counts == (
        0,
        2,
        0,
    )


@pytest.mark.pretrained
def test_a_description_of_an_earlier_format_keeps_its_label(earlier):
    with outside(earlier) as connection:
        connection.execute(
            """UPDATE examples SET metadata = '{"describes_label":true}' WHERE id = '1'"""
        )
    earlier["tickets"].add(["row one"], ["login"], ids=[1], refit=False)
    assert "billing" in earlier["tickets"].summary().labels


@pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid(), reason="only root can give files away"
)
def test_an_edit_by_root_leaves_the_lock_to_the_stores_owner(store, tiny):
    os.chown(store.path / "ilk.sqlite", 65534, 65534)
    add(tiny, "new")
    assert {path.stat().st_uid for path in store.path.glob("write.lock")} <= {65534}


def test_a_backup_finds_a_row_from_a_revision_that_never_was(store, tiny, tmp_path):
    with outside(store) as connection:
        connection.execute("UPDATE examples SET born = 65 WHERE id = '1'")
    with pytest.raises(ilk.StoreError, match="damaged"):
        store.backup(tmp_path / "copy")
