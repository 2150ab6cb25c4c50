"""What every storage backend must do. Add a new one to `BACKENDS`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from ilk import Example, NotFoundError
from ilk.config import BeforeTuning, CalibrationSample, Entry, RejectionPolicy, Settings
from ilk.encoders import EncoderSpec
from ilk.storage import open_storage
from ilk.storage.base import subset_artifact
from ilk.text.keys import text_key
from ilk.validation import as_embeddings

BACKENDS = {"sqlite": lambda tmp_path: open_storage(tmp_path / "store")}
SPEC = EncoderSpec("model", "commit", "fingerprint")
CAT, BUS = Example("A cat\0", ("pet",), "1", {"n": [1]}), Example("bus", ("car",), "2")
VECTORS = as_embeddings([CAT.text, BUS.text], np.eye(2))


@pytest.fixture(params=BACKENDS)
def storage(request, tmp_path):
    with closing(BACKENDS[request.param](tmp_path)) as opened:
        yield opened


@pytest.fixture
def entry(storage):
    storage.create()
    with storage.writing() as transaction:
        saved = transaction.save(Entry(SPEC, Settings(), "c").with_new_fit(1))
        transaction.save_vectors(SPEC.fingerprint, VECTORS)
        return transaction.add_revision(saved, "build", after=[CAT, BUS])


def test_reading_makes_no_store(storage):
    with pytest.raises(NotFoundError), storage.reading():
        pass
    assert not storage.exists()


def test_an_entry_comes_back_whole(storage, entry):
    settings = Settings(True, "customer", RejectionPolicy(0.8, 0.9, 0.4, True), ";")
    entry = replace(entry, settings=settings, next_id=7, tunings={3: BeforeTuning(SPEC, 0.5)})
    with storage.writing() as transaction:
        transaction.save(entry)
        assert (transaction.entries(), transaction.find("other")) == ([entry], None)


def test_every_revision_stays_readable(storage, entry):
    van = replace(BUS, text="van")
    with storage.writing() as transaction:
        later = transaction.add_revision(entry, "edit", [CAT, BUS], [van])
        then, now = transaction.table(entry), transaction.table(later)
        assert (then.all(), now.all()) == ([CAT, BUS], [van])
        assert (then.copies("a  CAT\0"), now.copies(CAT.text)) == ([CAT], [])
        assert (now.with_id("2"), list(then.with_key(text_key("bus")))) == (van, [BUS])
        assert [version.example for version in now.versions("2")] == [BUS, van]
        assert (now.rows_changed_after(1), now.label_sets()) == (3, [(("car",), 1)])
        assert [(line.changed, line.removed) for line in now.log()] == [(1, 1), (0, 0)]
        now.erase(version.row for version in list(now.history()))
        assert [version.example for version in now.history()] == [van]
    assert (storage.is_current(entry), storage.is_current(later)) == (False, True)


def test_a_failed_write_leaves_nothing(storage, entry):
    def fail():
        with storage.writing() as transaction:
            transaction.add_revision(entry, "remove", [CAT])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert storage.is_current(entry)


def test_a_reader_neither_sees_nor_waits_for_an_open_write(storage, entry):
    with storage.writing() as transaction, ThreadPoolExecutor(1) as pool:
        transaction.add_revision(entry, "remove", [CAT])
        assert pool.submit(storage.is_current, entry).result(30)


def test_samples_models_and_vectors_last_as_long_as_their_collection(storage, entry):
    sample = CalibrationSample([Example("dog", ("pet",))], ["moon"])
    with storage.writing() as transaction:
        transaction.table(entry).set_sample(sample)
        transaction.save_model(entry, "tfidf", b"weights")
        successor = transaction.save(Entry(SPEC, Settings(), "c"))
        transaction.set_aside(entry, successor)
        transaction.release_vectors()
        (earlier,) = transaction.replaced(successor)
        assert (transaction.entries(), transaction.table(earlier).sample()) == ([successor], sample)
        assert transaction.model_content(earlier, "tfidf") == b"weights"
        assert len(transaction.vectors(SPEC.fingerprint, VECTORS.keys)) == 2
        transaction.discard([earlier])
        assert (
            transaction.saved_models(earlier)
            == transaction.vectors(SPEC.fingerprint, VECTORS.keys)
            == {}
        )


def test_artifacts_go_by_version_and_are_swept_with_their_fit(storage, entry):
    names = entry.fit, subset_artifact(entry, "acme"), "outdated"
    for name in names:
        storage.write_artifact(name, "1", ("value",))

    def kept(version):
        return [storage.read_artifact(name, version, ()) == ("value",) for name in names]

    assert kept("2") == [False] * 3
    storage.sweep()
    assert kept("1") == [True, True, False]
    assert (storage.scrub(entry), kept("1")) == ([], [True, False, False])


def test_a_backup_and_a_copied_collection_are_stores(storage, entry, tmp_path):
    storage.back_up(tmp_path / "backup")
    storage.copy_collection("c", tmp_path / "copy")
    for folder in ("backup", "copy"):
        with closing(open_storage(tmp_path / folder)) as copy, copy.reading() as transaction:
            assert transaction.table(transaction.find("c")).all() == [CAT, BUS]


def test_a_write_can_start_inside_a_write_but_not_inside_a_read(storage, entry):
    with storage.reading(), pytest.raises(RuntimeError, match="inside a read"), storage.writing():
        pass
    with storage.writing(), storage.reading(), storage.writing() as transaction:
        later = transaction.add_revision(entry, "remove", [CAT])
    assert storage.is_current(later)
