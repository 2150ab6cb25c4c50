"""Migrating saved models. test_format_2.py checks that each kind still gives its answers."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import ilk
from ilk.storage.sqlite import schema

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


@pytest.fixture(autouse=True)
def format_2(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-2.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")


def sql(store, statement):
    with closing(sqlite3.connect(store.path / "ilk.sqlite")) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_damaged_model_stays_damaged_and_spares_the_others(store):
    sql(store, "UPDATE models SET content = substr(content, 1, 999) WHERE name = 'tfidf'")
    words = store["words"]
    assert words.classify(["a text"], method="majority", reject=False)[0].best
    with pytest.raises(ilk.StoreError, match="tfidf is damaged"):
        words.classify(["a text"], method="tfidf")


def test_the_migration_gives_no_new_checksum_to_a_model_that_fails_its_own(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:3])
        assert "words" in store.names()
    sql(store, "UPDATE models SET checksum = checksum + 1 WHERE name = 'tfidf'")
    with pytest.raises(ilk.StoreError, match="tfidf is damaged"):
        ilk.Store(store.path)["words"].classify(["a text"], method="tfidf")
    assert sql(store, "PRAGMA user_version") == [(len(schema.MIGRATIONS),)]
