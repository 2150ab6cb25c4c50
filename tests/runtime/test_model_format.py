"""The stored form of saved models. Stores hold it, so a change here needs a schema migration."""

import io
import json

import numpy as np
import pytest

from ilk.classifiers.baselines.fitted import FittedBaseline, Prior
from ilk.classifiers.baselines.linear import Regression
from ilk.classifiers.baselines.networks import History, Layer, Lstm, Network
from ilk.classifiers.baselines.tfidf import Tfidf
from ilk.classifiers.baselines.trees import Forest, Tree
from ilk.classifiers.logistic import Linear
from ilk.runtime.model_format import RECORDS, dump_model, load_model


def arrays(*names):
    """Each array holds its own field's name, so that one stored under another key shows."""
    return {name: np.array(name) for name in names}


TFIDF = Tfidf(analyzer="words", vocabulary=("a",), **arrays("idf"))
STORED_TFIDF = {"type": "tfidf", "analyzer": "words", "vocabulary": ["a"], "idf": "idf"}
MODELS = [
    (Prior(**arrays("class_prior")), {"type": "prior", "class_prior": "class_prior"}),
    (
        Regression(
            reads_vectors=True,
            vectorizers=(TFIDF,),
            linear=Linear(**arrays("dense", "sparse", "bias")),
            multi_label=False,
        ),
        {
            "type": "regression",
            "reads_vectors": True,
            "vectorizers": [STORED_TFIDF],
            "linear": {"type": "linear", "dense": "dense", "sparse": "sparse", "bias": "bias"},
            "multi_label": False,
        },
    ),
    (
        Network(
            vectorizer=TFIDF,
            lstm=Lstm(**arrays("embedding", "kernel", "recurrent", "bias"), length=7),
            layers=(Layer(**arrays("kernel", "bias"), relu=True),),
            multi_label=False,
            history=History(training=(0.5,), validation=()),
        ),
        {
            "type": "network",
            "vectorizer": STORED_TFIDF,
            "lstm": {
                "type": "lstm",
                "embedding": "embedding",
                "kernel": "kernel",
                "recurrent": "recurrent",
                "bias": "bias",
                "length": 7,
            },
            "layers": [{"type": "layer", "kernel": "kernel", "bias": "bias", "relu": True}],
            "multi_label": False,
            "history": {"type": "history", "training": [0.5], "validation": []},
        },
    ),
    (
        Forest(trees=(Tree(**arrays("feature", "threshold", "children", "probabilities")),)),
        {
            "type": "forest",
            "trees": [
                {
                    "type": "tree",
                    "feature": "feature",
                    "threshold": "threshold",
                    "children": "children",
                    "probabilities": "probabilities",
                }
            ],
        },
    ),
]


def layout_of(content):
    """With each array's value in its place."""
    with np.load(io.BytesIO(content)) as file:
        return json.loads(
            file["layout"].tobytes(),
            object_hook=lambda node: file[node["array"]].item() if "array" in node else node,
        )


@pytest.mark.parametrize(("model", "stored"), MODELS, ids=[each["type"] for _, each in MODELS])
def test_the_stored_form_is_this_one(model, stored):
    baseline = FittedBaseline(labels=("x", "y"), model=model, **arrays("output_code"))
    root = {"type": "baseline", "labels": ["x", "y"], "model": stored, "output_code": "output_code"}
    assert layout_of(dump_model(baseline)) == {"version": 1, "root": root}
    assert load_model(dump_model(baseline)) == baseline


def test_every_stored_type_is_pinned_above():
    pinned = json.dumps([stored for _, stored in MODELS])
    assert [name for name in RECORDS if f'"type": "{name}"' not in pinned] == ["baseline"]


def test_another_version_is_refused(monkeypatch):
    content = dump_model(FittedBaseline(("x",), Prior(np.ones(1)), None))
    monkeypatch.setattr("ilk.runtime.model_format.VERSION", 2)
    with pytest.raises(ValueError, match="version 1"):
        load_model(content)
