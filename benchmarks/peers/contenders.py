"""Who takes part, at which versions and with which settings."""

from dataclasses import dataclass, field
from typing import Any

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"  # The same weights, as an fp32 ONNX graph.

# Folders of the data, long texts first. After a colon comes another training file than `train`.
LONG_SETS = ["corefx_issues", "nlbse_react", "nlbse_tensorflow", "nlbse_bitcoin", "bbc_news"]
INTENT_SETS = ["banking77", "clinc150", "hwu64"]
SETS = [*LONG_SETS, "products", *INTENT_SETS, "banking77:train_10shot"]

# pip arguments for each environment. torch is pinned by the checkout's constraints.txt.
ENVIRONMENTS = {
    "ilk": ["-e", "."],
    "sentence-transformers": ["sentence-transformers==6.3.0", "scikit-learn==1.9.1"],
    # The ONNX backend needs transformers 4, which sentence-transformers 6 no longer accepts.
    "sentence-transformers-onnx": [
        "sentence-transformers[onnx]==5.7.0",
        "optimum-onnx==0.1.0",
        "transformers==4.57.6",
        "onnxruntime==1.32.0",
        "scikit-learn==1.9.1",
    ],
    "fastembed": ["fastembed==0.10.1", "onnxruntime==1.32.0", "scikit-learn==1.9.1"],
    "semantic-router": ["semantic-router==1.1.1", "sentence-transformers==6.3.0"],
    "model2vec": ["model2vec==0.13.0"],
    "model2vec-train": ["model2vec[distill,train]==0.13.0"],
    "fasttext": ["fasttext==0.9.3"],
    "scikit-learn": ["scikit-learn==1.9.1"],
    "setfit": ["setfit==1.2.0", "sentence-transformers==6.3.0"],
    "plot": ["matplotlib==3.11.2"],
}


@dataclass(frozen=True)
class Contender:
    title: str
    family: str  # "ilk", "transformer", "static" or "lexical"
    adapter: str  # A class in adapters.py. Contenders that share one also share a build.
    environment: str
    settings: dict[str, Any] = field(default_factory=dict)
    build_environment: str | None = None  # Where training needs more than serving does.
    sample: int | None = None  # Time and score on this many test texts only.


# Every contender may use all cores. The transformer peers encode texts in order of length.
CONTENDERS = {
    "ilk": Contender("ilk", "ilk", "Ilk", "ilk", {"method": "blend", "fast_lane": True}),
    "ilk-no-fast-lane": Contender(
        "ilk, no fast lane", "ilk", "Ilk", "ilk", {"method": "blend", "fast_lane": False}
    ),
    "ilk-fast": Contender("ilk, fast", "ilk", "Ilk", "ilk", {"method": "fast"}),
    "st-fp32": Contender(
        "sentence-transformers fp32",
        "transformer",
        "SentenceTransformers",
        "sentence-transformers",
        {"batch_size": 64, "C": 20},
    ),
    "st-int8": Contender(
        "sentence-transformers int8",
        "transformer",
        "SentenceTransformersInt8",
        "sentence-transformers-onnx",
        {"batch_size": 32, "C": 20},
    ),
    "fastembed": Contender(
        "fastembed", "transformer", "FastEmbed", "fastembed", {"batch_size": 16, "C": 20}
    ),
    "semantic-router": Contender(
        "semantic-router",
        "transformer",
        "SemanticRouter",
        "semantic-router",
        # Summing lets the five neighbors vote; the default, their mean, ignores how many agree.
        {"batch_size": 64, "top_k": 5, "aggregation": "sum"},
        sample=400,
    ),
    "model2vec": Contender(
        "model2vec",
        "static",
        "Model2Vec",
        "model2vec",
        {"max_epochs": 20, "early_stopping_patience": 5},
        build_environment="model2vec-train",
    ),
    "fasttext": Contender(
        "fastText",
        "static",
        "FastText",
        "fasttext",
        # As many epochs as make `updates`: a fixed number would leave small sets undertrained.
        # Long texts stop sooner, at `words` read.
        {
            "wordNgrams": 2,
            "updates": 500_000,
            "words": 30_000_000,
            "lr": 0.5,
            "dim": 64,
            "bucket": 200_000,
        },
    ),
    "tfidf-svm": Contender(
        "TF-IDF SVM",
        "lexical",
        "TfidfSvm",
        "scikit-learn",
        {"ngram_range": [1, 2], "sublinear_tf": True, "C": 1},
    ),
}
