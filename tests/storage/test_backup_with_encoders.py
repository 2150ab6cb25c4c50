"""A backup with its encoders needs no cache, no network and no model folder."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tiny_bert

import ilk
from ilk.encoders.prepared import GRAPH

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

TEXT = "I want my money back"


@pytest.fixture
def bundle(full_store, tmp_path):
    full_store.backup(tmp_path / "bundle", with_encoders=True)
    return ilk.Store(tmp_path / "bundle")


def test_it_answers_with_empty_caches_and_writes_nothing(full_store, run, tmp_path, files_of):
    full_store.build("mine", ["x", "y"], ["a", "b"], vectors=np.eye(2))
    shutil.rmtree(full_store.path / "derived")
    assert run("backup", "bundle", "--with-encoders").status == 0
    bundle, empty = ilk.Store(tmp_path / "bundle"), tmp_path / "empty"
    assert len(list((bundle.path / "encoders").iterdir())) == 1
    before = files_of(bundle)
    caches = dict.fromkeys(("HOME", "ILK_CACHE", "HF_HOME", "HF_HUB_CACHE"), str(empty))
    arguments = ["classify", "support", TEXT, "--explain", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "ilk", *arguments, "--store", bundle.path],
        env=os.environ | caches | {"HF_HUB_OFFLINE": "1"},
        capture_output=True,
        check=True,
    )
    assert json.loads(done.stdout) == run(*arguments).json
    assert (files_of(bundle) == before, empty.exists()) == (True, False)


def test_it_outlives_a_model_folder_and_can_be_backed_up_again(store, tmp_path, monkeypatch):
    monkeypatch.setenv("ILK_CACHE", str(tmp_path / "cache"))
    texts = [TEXT, "where is my parcel"]
    tiny_bert.save(model := tmp_path / "model", [*texts, *ilk.data.off_topic_texts()])
    expected = store.build("own", texts, ["a", "b"], encoder=str(model)).search(["my money"])
    store.backup(tmp_path / "first", with_encoders=True)
    for folder in (model, tmp_path / "cache"):
        shutil.rmtree(folder)
    ilk.Store(tmp_path / "first").backup(tmp_path / "second", with_encoders=True)
    shutil.rmtree(tmp_path / "first")
    copy = ilk.Store(tmp_path / "second")["own"]
    assert copy.search(["my money"]) == expected
    copy.add(["my order is late"], ["c"])
    assert copy.refit()
    assert copy.classify(["my order is late"])[0].label == "c"


def test_a_damaged_encoder_is_named_and_is_not_passed_on(bundle, tmp_path):
    (graph,) = bundle.path.glob(f"encoders/*/{GRAPH}")
    graph.write_bytes(graph.read_bytes()[::-1])
    with pytest.raises(ilk.EncoderError, match=r"checksum.*encoders"):
        bundle["support"].search(["a new text"])
    with pytest.raises(ilk.EncoderError, match="checksum"):
        bundle.backup(tmp_path / "again", with_encoders=True)
    assert not list((tmp_path / "again").iterdir())


def test_a_plain_backup_has_no_encoders(bundle, tmp_path):
    bundle.backup(tmp_path / "plain")
    assert {path.name for path in (tmp_path / "plain").iterdir()} == {"derived", "ilk.sqlite"}
