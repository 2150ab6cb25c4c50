"""Damage is found. What can be derived is made again, and the rest is named."""

import errno
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import ilk
from ilk.config import BeforeTuning
from ilk.storage.sqlite import artifacts

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
ASKED = ["I was charged twice", "my parcel is late"]
SPOIL_A_VECTOR = "UPDATE vectors SET vector = randomblob(length(vector)) WHERE rowid = 1"


def sql(store, statement):
    with closing(sqlite3.connect(store.path / "ilk.sqlite", isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def small(store, sample):
    return store.build("c", sample[0][:60], sample[1][:60])


def test_a_damaged_vector_is_encoded_again(store, small, tmp_path, assert_same):
    answers, vectors = small.classify(ASKED), sql(store, "SELECT * FROM vectors")
    sql(store, SPOIL_A_VECTOR)
    with pytest.warns(ilk.IlkWarning, match="1 damaged vector"):
        store.backup(tmp_path / "copy")
    small.refit()
    assert_same(small.classify(ASKED), answers)
    assert sql(store, "SELECT * FROM vectors") == vectors


def test_a_damaged_vector_of_the_users_is_named_and_can_be_given_again(store, tmp_path):
    collection = store.build("c", ["a", "b"], ["x", "y"], ids=["a", "b"], vectors=np.eye(2))
    sql(store, SPOIL_A_VECTOR)
    for call in (collection.refit, lambda: store.backup(tmp_path / "copy")):
        with pytest.raises(ilk.StoreError, match="again with its vector"):
            call()
    for text, vector in zip("ab", np.eye(2), strict=True):
        collection.remove([text], refit=False)
        collection.add([text], ["x"], ids=[text], vectors=[vector], refit=False)
    assert collection.refit()


@pytest.mark.parametrize(
    "damage",
    ["text = 'other'", "text = CAST(x'ff41' AS TEXT)", "labels = '[\"z\"]'", "metadata = '{'"],
)
def test_a_damaged_example_is_named_and_can_be_purged(store, small, tmp_path, damage):
    sql(store, f"UPDATE examples SET {damage} WHERE id = '7'")
    for call in (small.refit, small.export, lambda: store.backup(tmp_path / "copy")):
        with pytest.raises(ilk.StoreError, match="example '7' of 'c' is damaged"):
            call()
    with pytest.warns(ilk.IlkWarning, match="example '7'"):
        assert len(small.search(["anything"], k=100)[0].neighbors) == 59
    small.remove(["7"], purge=True)
    store.backup(tmp_path / "copy")
    assert len(ilk.Store(tmp_path / "copy")["c"].export()) == 59


@pytest.mark.parametrize("place", ["mapped vectors", "array header"])
def test_damage_anywhere_in_a_derived_file_is_found(store, sample, monkeypatch, assert_same, place):
    monkeypatch.setattr(artifacts, "MIN_MAPPED_BYTES", 50_000)
    answers = store.build("c", sample[0][:60], sample[1][:60]).classify(ASKED)
    (file,) = (store.path / "derived").iterdir()
    content = file.read_bytes()
    if place == "mapped vectors":
        file.write_bytes(bytes(60_000) + content[60_000:])
    else:
        file.write_bytes(content.replace(b"'shape': (", b"'shape': {"))
    assert_same(ilk.Store(store.path)["c"].classify(ASKED), answers)


def test_a_file_that_cannot_be_deleted_yet_fails_no_refit_and_is_named_by_a_purge(
    store, small, monkeypatch
):
    (file,), unlink = (store.path / "derived").iterdir(), type(store.path).unlink

    def as_on_windows(path, missing_ok=False):
        if path == file:
            raise PermissionError(13, "The file is being used by another process")
        unlink(path, missing_ok)

    with monkeypatch.context() as patch:
        patch.setattr(type(store.path), "unlink", as_on_windows)
        assert small.refit()
        assert file.name in small.remove(["1"], purge=True).still_held_by[0]
    small.refit()
    assert not file.exists()


def test_where_a_mapped_file_cannot_be_deleted_none_is_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "MIN_MAPPED_BYTES", 1)
    path = tmp_path / "fit.npz"
    artifacts.write(path, (np.ones(4, "f4"),), "1", tmp_path)
    assert not artifacts.read(path, "1", ())[0].flags.owndata
    monkeypatch.setattr(artifacts, "MAP_FILES", False)
    assert artifacts.read(path, "1", ())[0].flags.owndata


def test_a_failed_sweep_fails_no_call_that_has_committed(store, small, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(artifacts, "sweep", fail)
    assert small.refit()
    assert store.build("c", ["cat", "bus"], ["pet", "car"], replace=True).undo().revision == 3
    store.drop("c")
    assert store.names() == []


def test_a_backup_warns_of_damage_in_a_replaced_collection(store, small, tmp_path):
    store.build("c", ["cat", "bus"], ["pet", "car"], replace=True)
    sql(store, "UPDATE examples SET text = 'other' WHERE id = '7'")
    with pytest.warns(ilk.IlkWarning, match="an earlier build or encoder of 'c' is damaged"):
        store.backup(tmp_path / "copy")
    assert len(ilk.Store(tmp_path / "copy")["c"]) == 2


def test_a_backup_warns_of_a_damaged_encoder_from_before_a_tuning(store, sample, tmp_path):
    store.build("words", sample[0][:60], sample[1][:60], encoder="word2vec")
    store.build("c", ["cat", "bus"], ["pet", "car"])
    with store._storage.writing() as transaction:
        before = BeforeTuning(transaction.find("words").encoder, None)
        transaction.save(replace(transaction.find("c"), tunings={1: before}))
    store.drop("words")
    sql(store, "UPDATE encoders SET content = x'00'")
    with pytest.warns(ilk.IlkWarning, match="an earlier build or encoder of 'c' is damaged"):
        store.backup(tmp_path / "copy")


def test_a_backup_names_the_source_of_damage_and_not_its_own_copy(store, small, sample, tmp_path):
    small.calibrate(sample=sample[0][60:90], labels=sample[1][60:90], keep=0.8)
    sql(store, "UPDATE samples SET labels = '['")
    with pytest.raises(ilk.StoreError, match=re.escape(f"the store {store.path} is damaged")):
        store.backup(tmp_path / "copy")
