import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import ilk
from ilk.classifiers.registry import METHODS
from ilk.encoders import DEFAULT_MODEL, EncoderChangedError
from ilk.encoders.source import PINNED
from ilk.storage import embedding_cache
from ilk.storage.sqlite import artifacts, schema

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
ASKED = ["I was charged twice", "my parcel is late", "qzx vvk"]


def sql(store, statement):
    with closing(sqlite3.connect(store.path / "ilk.sqlite", isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def vectors_in(store):
    return sql(store, "SELECT count(*) FROM vectors")[0][0]


def test_no_example_is_encoded_twice(full_store, sample, encoded):
    texts, labels = sample
    copy = full_store.build("copy", [*texts[:50], "new text", "new text"], [*labels[:50], "7", "7"])
    copy.add(texts[50:52], labels[50:52])
    copy.refit()
    copy.classify(texts[:52], explain=True)
    assert [text for text in encoded if text in {*texts, "new text"}] == ["new text"]


def test_an_interrupted_build_resumes(store, sample, encoded, monkeypatch):
    monkeypatch.setattr(embedding_cache, "SAVE_BATCH", 100)

    def interrupt(stage, done, total):
        if stage == "Encoding" and done == 200:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.build("c", *sample, progress=interrupt)
    assert store.names() == []
    store.build("c", *sample)
    assert sorted(text for text in encoded if text in sample[0]) == sorted(sample[0])


def test_queries_write_nothing(full_store, files_of):
    before = files_of(full_store)
    for method in METHODS:
        full_store["support"].classify(ASKED, method=method, explain=True)
    full_store["support"].search(ASKED)
    full_store["support"].evaluate(ASKED, ["billing"] * 3)
    assert files_of(full_store) == before


def test_looking_for_a_store_does_not_make_one(store):
    assert (store.names(), "c" in store) == ([], False)
    for call in (
        lambda: store["c"],
        lambda: store.drop("c"),
        lambda: store.backup(store.path.with_name("b")),
    ):
        with pytest.raises(ilk.NotFoundError, match="no store"):
            call()
    assert not list(store.path.parent.iterdir())


def test_drop_frees_the_vectors_that_no_other_collection_uses(full_store, sample):
    full_store.build("part", sample[0][:10], sample[1][:10])
    size = (full_store.path / "ilk.sqlite").stat().st_size
    opened = full_store["support"]
    opened.classify(ASKED)
    full_store.drop("support")
    full_store.drop("topics")
    assert (full_store.names(), vectors_in(full_store)) == (["part"], 10)
    assert len(list((full_store.path / "derived").iterdir())) == 1
    assert (full_store.path / "ilk.sqlite").stat().st_size < size / 8
    with pytest.raises(ilk.NotFoundError, match="no collection 'support'; it has 'part'"):
        opened.classify(ASKED)


def test_a_build_overwrites_only_when_told_and_only_when_it_succeeds(
    full_store, support, monkeypatch
):
    before = support.export()
    with pytest.raises(ilk.InputError, match="replace=True"):
        full_store.build("support", ["cat"], ["pet"])

    def no_space(*arguments, **options):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(artifacts, "write", no_space)
        with pytest.raises(ilk.StoreError, match="No space left"):
            full_store.build("support", ["cat"], ["pet"], replace=True)
    assert (support.export(), support.classify(ASKED)[0].label) == (before, "billing")
    ilk.Store(full_store.path).build("support", ["cat"], ["pet"], replace=True)
    assert (support.classify(["cat"])[0].label, support.revision) == ("pet", 2)
    full_store.drop("support")
    assert vectors_in(full_store) == 1500


def flip_a_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        None,
        lambda content: content[:5000],
        lambda content: b"",
        lambda content: b"junk",
        flip_a_byte,
    ],
)
def test_a_lost_or_damaged_derived_file_is_remade_with_the_same_answers(
    store, sample, assert_same, damage
):
    collection = store.build("c", sample[0][:90], sample[1][:90])
    collection.add(["how do I bake bread"], ["recipes"])
    expected = collection.classify(ASKED)
    (file,) = (store.path / "derived").iterdir()
    size = file.stat().st_size
    file.write_bytes(damage(file.read_bytes())) if damage else shutil.rmtree(file.parent)
    assert_same(ilk.Store(store.path)["c"].classify(ASKED), expected)
    assert file.stat().st_size == size


def test_another_collections_derived_file_is_not_trusted(full_store):
    first, second = (full_store.path / "derived").iterdir()
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert full_store["support"].classify(["I want my money back"])[0].label == "refund"


READ_ONLY = """
import os, sys, ilk, ilk.data
from ilk.encoders import load_encoder
# Load all that is needed while it can still be read.
warm = ilk.Store(sys.argv[2]).build("warm", list("abcdefghijklmnopqrstuvwxyz"), list("xy" * 13))
ilk.Store(sys.argv[2])["warm"].classify(["hello"])
texts = ilk.data.off_topic_texts()
ilk.model.fit.off_topic_texts = lambda: texts
ilk.runtime.handle.reopen_encoder = lambda *_, encoder=load_encoder(): encoder
if os.geteuid() == 0:  # permissions do not bind root
    os.setuid(65534)
collection = ilk.Store(sys.argv[1])["support"]
print(collection.classify(["I was charged twice"], explain=True)[0].label)
try:
    collection.add(["x"], ["y"])
except ilk.StoreError as error:
    print(error)
"""


@pytest.mark.slow
@pytest.mark.parametrize("derived", [True, False])
def test_a_read_only_store_at_an_odd_path_answers(built, store, derived):
    with tempfile.TemporaryDirectory() as scratch:
        skipped = None if derived else shutil.ignore_patterns("derived")
        folder = shutil.copytree(built.path, Path(scratch, "modèle/分類 #1?"), ignore=skipped)
        for path in [*Path(scratch).rglob("*"), Path(scratch)]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        line = [sys.executable, "-W", "ignore", "-c", READ_ONLY, folder, store.path]
        done = subprocess.run(line, capture_output=True, text=True)
        for path in [*Path(scratch).rglob("*"), Path(scratch)]:
            path.chmod(0o700)
    assert done.stdout.splitlines()[:1] == ["billing"], done.stderr
    assert "read-only" in done.stdout


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:20_000], lambda old: b"junk " * 999]
)
def test_a_damaged_database_is_a_clear_error(full_store, damage):
    file = full_store.path / "ilk.sqlite"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ilk.StoreError, match="is damaged; restore it"):
        full_store["support"].export()


def test_a_full_disk_is_a_clear_error_and_loses_nothing(full_store, support):
    before = support.export()
    with full_store._storage.database.reading() as connection:
        connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the present size
    with pytest.raises(ilk.StoreError, match="full disk"):
        support.add([f"text {n}" for n in range(50)], ["x"] * 50)
    assert ilk.Store(full_store.path)["support"].export() == support.export() == before


def test_a_newer_format_and_a_strangers_database_are_refused(full_store):
    sql(full_store, "PRAGMA user_version = 99")
    with pytest.raises(ilk.StoreError, match=r"format 99.*upgrade ilk"):
        full_store.names()
    sql(full_store, "PRAGMA application_id = 7")
    with pytest.raises(ilk.StoreError, match="not an ilk store"):
        full_store.names()


def test_a_migration_commits_with_its_version_or_not_at_all(full_store, monkeypatch):
    released = schema.MIGRATIONS
    monkeypatch.setattr(schema, "MIGRATIONS", (*released, ("CREATE TABLE new (a)", "NOT SQL")))
    with pytest.raises(ilk.StoreError):
        full_store.names()
    assert sql(full_store, "PRAGMA user_version") == [(len(released),)]
    monkeypatch.setattr(schema, "MIGRATIONS", (*released, ("CREATE TABLE new (a)",)))
    assert full_store.names() == ["support", "topics"]
    assert sql(full_store, "PRAGMA user_version") == [(len(released) + 1,)]


@pytest.mark.pretrained
def test_a_changed_encoder_is_refused_until_the_collection_is_reembedded(
    store, tmp_path, monkeypatch
):
    from huggingface_hub import snapshot_download

    source = snapshot_download(
        DEFAULT_MODEL,
        revision=PINNED[DEFAULT_MODEL],
        allow_patterns=["*.json", "model.safetensors"],
    )
    model = shutil.copytree(source, tmp_path / "model")
    monkeypatch.setenv("ILK_CACHE", str(tmp_path / "cache"))
    store.build("pets", ["cat", "bus"], ["pet", "car"], encoder=str(model))
    old = sql(store, "SELECT vector FROM vectors")
    pooling = model / "1_Pooling/config.json"
    pooling.write_text('{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    reopened = ilk.Store(store.path)["pets"]
    with pytest.raises(EncoderChangedError, match="`reembed` with encoder="):
        reopened.classify(["kitten"])
    assert len(reopened.export()) == 2
    reopened.reembed(str(model))
    assert reopened.classify(["kitten"])[0].best == "pet"
    new = sql(store, "SELECT vector FROM vectors")
    assert (len(new), set(new) & set(old)) == (2, set())


def test_a_backup_is_a_store_and_never_overwrites(full_store, support, tmp_path, assert_same):
    support.add(["how do I bake bread"], ["recipes"])
    full_store.backup(tmp_path / "backup")
    copy = ilk.Store(tmp_path / "backup")["support"]
    assert (copy.export(), copy.log()) == (support.export(), support.log())
    assert_same(copy.classify(ASKED), support.classify(ASKED))
    assert sorted(path.name for path in (tmp_path / "backup").iterdir()) == [
        "derived",
        "ilk.sqlite",
    ]
    with pytest.raises(ilk.InputError, match="not an empty folder"):
        full_store.backup(tmp_path / "backup")


def test_a_damaged_store_is_not_backed_up_as_if_it_were_whole(full_store, tmp_path):
    with (full_store.path / "ilk.sqlite").open("r+b") as file:
        file.seek(200 * 8192)
        file.write(bytes(8192))
    with pytest.raises(ilk.StoreError, match="is damaged"):
        full_store.backup(tmp_path / "backup")
    assert not list((tmp_path / "backup").iterdir())


def test_a_rebuild_reuses_no_id_and_interrupts_an_explanation_aloud(store):
    stream = store.build("c", ["cat", "bus"], ["pet", "car"]).stream(["cat"], explain=True)
    assert store.build("c", ["dog"], ["pet"], replace=True).export()[0].id not in "12"
    with pytest.raises(ilk.StoreError, match="built anew"):
        next(stream)
