"""Number formats of weights. It needs only the core install, so the lowest versions can run it."""

import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from ilk.encoders import encode, load_encoder
from ilk.encoders.source import DEFAULT_MODEL, PINNED, hub_source


@pytest.mark.pretrained
def test_bfloat16_weights_give_the_vectors_of_float32_ones(run_python, tmp_path):
    source = hub_source(DEFAULT_MODEL, PINNED[DEFAULT_MODEL])
    weights = load_file(source.path("model.safetensors"))
    (folder := tmp_path / "model").mkdir()
    for file in ("config.json", "tokenizer.json"):
        shutil.copyfile(source.path(file), folder / file)
    narrow = {name: values.astype(ml_dtypes.bfloat16) for name, values in weights.items()}
    save_file(narrow, folder / "model.safetensors")
    # In a new process, since this one's NumPy has learned the type from the import above.
    script = f"""
from ilk.encoders import encode, load_encoder
print(*encode(load_encoder({str(folder)!r}), ["my card is lost"])[0])
"""
    vector = np.array(run_python(script, ILK_CACHE=tmp_path / "cache").stdout.split(), float)
    assert encode(load_encoder(), ["my card is lost"])[0] @ vector > 0.99 * np.linalg.norm(vector)
