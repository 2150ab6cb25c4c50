import pytest

from ilk.encoders import load_encoder

LOADED = "print(*sorted({{{names}}}.intersection(sys.modules)))"
HEAVY = "'huggingface_hub', 'onnx', 'onnxruntime', 'torch'"


@pytest.mark.pretrained
@pytest.mark.parametrize("name", ["default", "intfloat/e5-small-v2", "all-mpnet-base-v2"])
def test_opening_a_prepared_model_imports_nothing_heavy(name, run_python):
    load_encoder(name)
    script = f"""
import sys
from ilk.encoders import load_encoder, reopen_encoder
encoder = reopen_encoder(load_encoder({name!r}).spec)
encoder.tokenize(["hello"]), encoder.token_embeddings, encoder.off_topic.mean_cosine_distance
{LOADED.format(names=HEAVY)}
"""
    assert run_python(script, HF_HUB_OFFLINE=1).stdout.split() == []


@pytest.mark.pretrained
def test_a_downloaded_model_is_prepared_offline_quietly_and_without_torch(run_python, tmp_path):
    from ilk.encoders.source import DEFAULT_MODEL, PINNED, hub_source

    source = hub_source(DEFAULT_MODEL, PINNED[DEFAULT_MODEL])
    source.path("model.safetensors"), source.path("1_Pooling/config.json")
    script = f"""
import sys
from ilk.encoders import encode, load_encoder
assert encode(load_encoder(), ["hello"]).shape == (1, 384)
assert sys.modules["huggingface_hub"].constants.HF_HUB_DISABLE_TELEMETRY
{LOADED.format(names="'torch', 'transformers'")}
"""
    done = run_python(script, HF_HUB_OFFLINE=1, ILK_CACHE=tmp_path)
    assert (done.stdout.split(), done.stderr) == ([], "")


@pytest.mark.parametrize("name", ["default", "no such/model/name"])
def test_a_model_that_cannot_be_had_is_one_line(name, run_python, tmp_path):
    script = f"""
from ilk.encoders import load_encoder
from ilk.errors import IlkError
try:
    load_encoder({name!r})
except IlkError as error:
    print(error)
"""
    done = run_python(script, HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path, ILK_CACHE=tmp_path)
    (line,) = done.stdout.splitlines()
    assert "check the name and the connection" in line
    assert done.stderr == ""


@pytest.mark.pretrained
def test_a_torch_model_works_beside_faiss_and_after_fork(run_python):
    load_encoder("all-mpnet-base-v2")
    script = """
import os, signal
import faiss
import numpy as np
from ilk.encoders import encode, load_encoder
encoder = load_encoder("all-mpnet-base-v2")
vectors = encode(encoder, ["where is my parcel", "cancel my order"])
assert faiss.knn(vectors, vectors, 1)[1].tolist() == [[0], [1]]
if os.fork() == 0:
    signal.alarm(60)
    os._exit(not np.allclose(encode(encoder, ["cancel my order"]), vectors[1], atol=1e-5))
assert os.wait()[1] == 0
"""
    assert run_python(script, HF_HUB_OFFLINE=1).stderr == ""
