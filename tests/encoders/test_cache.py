"""Damaged and partial caches: ilk's own, and the hub's."""

import json
import shutil

import numpy as np
import pytest
from huggingface_hub import constants, errors
from safetensors.numpy import load_file, save_file

import ilk
from ilk.encoders import encode, load_encoder, reopen_encoder
from ilk.encoders.prepared import PreparedEncoder

TEXTS = ["my card is lost", "refund"]
NAME, COMMIT = "someone/tiny", "a" * 40


def damage(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0x40
    file.write_bytes(content)


def largest_graph_file(folder):
    return max(folder.glob("model.onnx*"), key=lambda file: file.stat().st_size)


@pytest.fixture
def copied_cache(own_cache, tmp_path, monkeypatch):
    """Moves to a copy of the cache, where nothing is loaded yet. Returns an encoder's folder."""

    def move(encoder):
        monkeypatch.setenv("ILK_CACHE", str(shutil.copytree(own_cache, tmp_path / "copy")))
        return tmp_path / "copy" / encoder.spec.fingerprint

    return move


@pytest.fixture
def snapshot(model_folder, tmp_path, monkeypatch):
    """The tiny model in a hub cache, with no connection."""
    repository = tmp_path / "hub" / "models--someone--tiny"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs" / "main").write_text(COMMIT)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return shutil.copytree(model_folder, repository / "snapshots" / COMMIT)


@pytest.mark.parametrize("checksums", [True, False])
def test_every_damaged_file_is_prepared_again(checksums, snapshot, copied_cache):
    encoder = load_encoder(NAME)
    folder = copied_cache(encoder)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    for file in (largest_graph_file(folder), folder / "pieces.npy", folder / "baseline.npy"):
        damage(file)
    if not checksums:
        (folder / "checksums.json").unlink(missing_ok=True)
    np.testing.assert_array_equal(
        encode(reopen_encoder(encoder.spec), TEXTS), encode(encoder, TEXTS)
    )
    assert all(file.read_bytes() == before[file] for file in before if file.suffix != ".json")


def test_a_fingerprint_hashes_adjusted_settings_under_their_stored_keys(snapshot):
    """Here ilk adjusts the length limit and the prompt. Stores hold this very value."""
    config = json.loads((snapshot / "config.json").read_text())
    (snapshot / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 2048}))
    (snapshot / "sentence_bert_config.json").write_text('{"max_seq_length": 2048}')
    weights = load_file(snapshot / "model.safetensors")
    weights["embeddings.position_embeddings.weight"] = np.zeros((2048, 32), np.float32)
    save_file(weights, snapshot / "model.safetensors")
    spec = load_encoder(f"{NAME}#prompt=my").spec
    assert spec.fingerprint == "07a868062794eedf1c52736aff92c6a8"


def test_a_cache_that_is_deleted_before_the_model_is_loaded_comes_back(model_folder, own_cache):
    encoder = load_encoder(str(model_folder))
    shutil.rmtree(own_cache)
    assert encode(encoder, TEXTS).shape == (2, 32)


def test_damage_that_cannot_be_mended_is_an_error(snapshot, copied_cache):
    encoder = load_encoder(NAME)
    damage(largest_graph_file(folder := copied_cache(encoder)))
    shutil.rmtree(snapshot)
    with pytest.raises(ilk.EncoderError, match="cannot get the encoder"):
        reopen_encoder(encoder.spec).warm()
    with pytest.raises(ilk.EncoderError, match="checksum"):  # as on a Dask worker
        PreparedEncoder(encoder.spec, folder).warm()


def test_a_cache_with_no_checksums_works_without_the_models_files(snapshot, copied_cache):
    encoder = load_encoder(NAME)
    folder = copied_cache(encoder)
    for file in (folder / "checksums.json", *folder.parent.glob("*.fingerprint")):
        file.unlink()
    shutil.rmtree(snapshot)
    np.testing.assert_array_equal(encode(load_encoder(NAME), TEXTS), encode(encoder, TEXTS))
    assert (folder / "checksums.json").exists()


@pytest.mark.parametrize(
    "file", ["modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"]
)
def test_a_hub_cache_that_may_lack_a_setting_is_refused(file, snapshot):
    (snapshot / file).unlink()
    with pytest.raises(ilk.InputError, match=f"only part of .* without {file}"):
        load_encoder(NAME)


def test_a_file_that_the_hub_did_not_list_is_not_missed_offline(snapshot, own_cache, monkeypatch):
    (snapshot / "config_sentence_transformers.json").unlink()
    files = [file.relative_to(snapshot).as_posix() for file in snapshot.rglob("*")]
    with monkeypatch.context() as patch:
        patch.setattr("ilk.encoders.hub.listing", lambda name, commit: files)
        online = load_encoder(NAME).spec
    shutil.rmtree(own_cache)
    assert load_encoder(NAME).spec == online


def test_the_offline_error_says_that_it_is_offline(snapshot):
    with pytest.raises(ilk.InputError, match="not fully cached, and HF_HUB_OFFLINE is set; check"):
        load_encoder("someone/other")


@pytest.mark.parametrize("kind", [errors.GatedRepoError, errors.RepositoryNotFoundError])
def test_a_gated_or_private_model_asks_for_a_token(kind, own_cache, monkeypatch):
    def refuse(*args, **kwargs):
        raise kind.__new__(kind)  # its arguments differ between versions

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(ilk.InputError, match="HF_TOKEN"):
        load_encoder(NAME)
