"""One class and one entry make a method of every interface."""

import json
import subprocess
import sys

import pytest

# In a process of its own, because the interfaces read the registry as they are imported.
PROGRAM = """
import json, sys
from dataclasses import replace
from ilk.classifiers.centroid import Centroid
from ilk.classifiers.registry import METHODS

class Farthest(Centroid):
    def score(self, queries):
        scores = super().score(queries)
        return replace(scores, by_label=-scores.by_label)

METHODS["farthest"] = Farthest

import ilk
from ilk.cli import main
from ilk.pipelines.compare.options import DEFAULT_METHODS
from ilk.server.app import create_app
from ilk.server.settings import Settings
from starlette.testclient import TestClient

store, text = ilk.Store(sys.argv[1]), "my cat purrs"
pets = store["pets"]
main(["--store", sys.argv[1], "classify", "pets", text, "--method", "farthest", "--json"])
with TestClient(create_app(Settings(store.path)), "http://localhost") as http:
    body = {"texts": [text], "method": "farthest"}
    served = http.post("/v1/collections/pets/classify", json=body).json()
compared = pets.compare(["a kitten"], ["pet"], methods=["centroid", "farthest-euclidean"])
print(json.dumps({
    "python": pets.classify([text], method="farthest")[0].best,
    "http": served["results"][0]["best"],
    "compare": {each.name: each.accuracy for each in compared.methods},
    "compared by default": "farthest" in DEFAULT_METHODS,
}))
"""


@pytest.mark.pretrained
@pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
def test_a_new_entry_reaches_python_the_command_line_http_and_compare(store):
    texts = ["my cat purrs", "the dog barks", "the bus is late", "my car broke down"]
    store.build("pets", texts, ["pet", "pet", "car", "car"])
    ran = subprocess.run(
        [sys.executable, "-c", PROGRAM, store.path], capture_output=True, text=True, check=False
    )
    assert ran.returncode == 0, ran.stderr
    command_line, others = map(json.loads, ran.stdout.splitlines())
    assert command_line["best"] == "car"
    assert others == {
        "python": "car",
        "http": "car",
        "compare": {"majority": 0, "centroid": 1, "farthest-euclidean": 0},
        "compared by default": True,
    }
