"""One adapter for each contender. Each imports its library late, in its own environment."""

import json
import os
import pickle
import platform
import re
import shutil
from pathlib import Path

import numpy as np
from contenders import MODEL, ONNX_MODEL

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class Adapter:
    """`prepare` runs once ever, `before_build` and `build` in one process, the rest in others."""

    builds_on_load = False

    def __init__(self, settings, prepared, folder):
        self.settings, self.prepared, self.folder = settings, Path(prepared), Path(folder)

    def prepare(self):
        """Download, convert or distil the encoder into `self.prepared`. Not timed."""

    def before_build(self):
        """Import the libraries and open the encoder. Not timed."""

    def build(self, texts, labels):
        """Fit a classifier and save it in `self.folder`."""
        raise NotImplementedError

    def load(self):
        """Open the saved classifier."""
        raise NotImplementedError

    def predict(self, texts):
        """The best label for each text, and one row of evidence for each, for `familiarity`."""
        raise NotImplementedError

    def familiarity(self, evidence):
        """Candidate scores by name, higher when in scope. Not timed, so they cost no speed."""
        raise NotImplementedError

    def score(self, texts, labels, answers, evidence, out_of_scope):
        """Accuracy, and the AUROC of whichever score turns out best on these very texts."""
        inside = self.familiarity(evidence)
        outside = self.familiarity(self.predict(out_of_scope)[1])
        aurocs = {name: auroc(inside[name], outside[name]) for name in inside}
        best = max(aurocs, key=aurocs.get)
        accuracy = np.mean(np.array(answers) == np.array(labels))
        return {"accuracy": float(accuracy), "auroc": aurocs[best], "auroc_score": best}

    def save_examples(self, vectors):
        np.save(self.folder / "examples.npy", vectors)

    def usual_scores(self, probability, vectors):
        examples = unit(np.load(self.folder / "examples.npy"))
        cosine = (unit(vectors) @ examples.T).max(axis=1)
        return {
            "top probability": probability,
            "nearest cosine": cosine,
            "top probability + nearest cosine": probability + cosine,
            "top probability / 4 + nearest cosine": probability / 4 + cosine,
        }


class Ilk(Adapter):
    def before_build(self):
        import ilk.encoders

        ilk.encoders.load_encoder()

    prepare = before_build

    def build(self, texts, labels):
        import ilk

        ilk.Store(self.folder / "store").build("bench", texts, labels)

    def load(self):
        import ilk

        self.collection = ilk.Store(self.folder / "store")["bench"]

    def predict(self, texts):
        return [answer.best for answer in self.collection.classify(texts, **self.settings)], ()

    def score(self, texts, labels, answers, evidence, out_of_scope):
        report = self.collection.evaluate(texts, labels, out_of_scope=out_of_scope, **self.settings)
        names = ("auroc", "out_of_scope_recall", "kept", "fast_lane_share")
        figures = {name: getattr(report, name) for name in names}
        if self.settings["method"] != "blend":  # Only `blend` has two lanes.
            del figures["fast_lane_share"]
        # From the timed answers, before rejection, exactly as for the peers.
        figures["accuracy"] = np.mean(np.array(answers) == np.array(labels))
        return {name: float(value) for name, value in figures.items() if value is not None}


class EncoderWithRegression(Adapter):
    """Fitted by scikit-learn and served by NumPy, which starts and answers sooner."""

    def before_build(self):
        from sklearn.linear_model import LogisticRegression

        self.head = LogisticRegression(C=self.settings["C"], max_iter=1000)
        self.open_encoder()

    def build(self, texts, labels):
        vectors = self.encode(texts)
        self.head.fit(vectors, labels)
        weights, bias = self.head.coef_, self.head.intercept_
        if len(weights) == 1:  # Two labels are fitted as one row.
            weights, bias = np.vstack([0 * weights, weights]), np.append(0, bias)
        np.savez(self.folder / "head.npz", weights.T.astype("f4"), bias, self.head.classes_)
        self.save_examples(vectors)

    def load(self):
        self.open_encoder()
        self.weights, self.bias, self.classes = np.load(self.folder / "head.npz").values()

    def predict(self, texts):
        vectors = self.encode(texts)
        return self.classes[(vectors @ self.weights + self.bias).argmax(axis=1)], vectors

    def familiarity(self, evidence):
        vectors = np.asarray(evidence)
        logits = vectors @ self.weights + self.bias
        top = logits.max(axis=1)
        probability = 1 / np.exp(logits - top[:, None]).sum(axis=1)
        return self.usual_scores(probability, vectors) | {"top logit": top}


class SentenceTransformers(EncoderWithRegression):
    def prepare(self):
        from sentence_transformers import SentenceTransformer

        SentenceTransformer(MODEL).save(str(self.prepared))

    def open_encoder(self, **options):
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer(str(self.prepared), device="cpu", **options)

    def encode(self, texts):
        return self.model.encode(texts, batch_size=self.settings["batch_size"])


class SentenceTransformersInt8(SentenceTransformers):
    def prepare(self):
        from huggingface_hub import hf_hub_download
        from optimum.onnxruntime import AutoQuantizationConfig
        from sentence_transformers import export_dynamic_quantized_onnx_model

        super().prepare()
        (self.prepared / "onnx").mkdir()
        shutil.copy(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), self.prepared / "onnx")
        super().open_encoder(backend="onnx")
        if platform.machine().lower() in ("arm64", "aarch64"):
            config = AutoQuantizationConfig.arm64(is_static=False)
        else:  # Signed weights, kept to 7 bits so that they are safe on AVX2 too.
            config = AutoQuantizationConfig.avx512(is_static=False, reduce_range=True)
        export_dynamic_quantized_onnx_model(
            self.model, config, str(self.prepared), file_suffix="int8"
        )

    def open_encoder(self):
        import onnxruntime
        import torch

        torch.set_num_threads(1)  # It only pools here; more threads would spin against the encoder.
        session = onnxruntime.SessionOptions()
        session.intra_op_num_threads = CORES
        options = {
            "file_name": "onnx/model_int8.onnx",
            "provider": "CPUExecutionProvider",
            "session_options": session,
        }
        super().open_encoder(backend="onnx", model_kwargs=options)


class FastEmbed(EncoderWithRegression):
    """On the same ONNX graph as the other peers, rather than fastembed's own copy of the model."""

    def prepare(self):
        from huggingface_hub import hf_hub_download

        shutil.copy(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), self.prepared)
        for name in ("config", "special_tokens_map", "tokenizer", "tokenizer_config"):
            content = json.loads(Path(hf_hub_download(MODEL, f"{name}.json")).read_bytes())
            if name == "tokenizer":
                content["padding"] = None  # As published, it pads every text to 128 tokens.
            if name == "tokenizer_config":
                content["model_max_length"] = 256  # What fastembed documents for this model.
            (self.prepared / f"{name}.json").write_text(json.dumps(content))

    def open_encoder(self):
        from fastembed import TextEmbedding

        self.model = TextEmbedding(MODEL, specific_model_path=str(self.prepared), threads=CORES)

    def encode(self, texts):
        order = np.argsort([len(text) for text in texts])
        vectors = self.model.embed([texts[i] for i in order], self.settings["batch_size"])
        return np.array(list(vectors), dtype="f4")[np.argsort(order)]


class SemanticRouter(Adapter):
    """Its local index cannot be saved: a saved router is its texts, encoded again on loading."""

    builds_on_load = True
    prepare = SentenceTransformers.prepare

    def build(self, texts, labels):
        routes = {}
        for text, label in zip(texts, labels, strict=True):
            routes.setdefault(label, []).append(text)
        (self.folder / "routes.json").write_text(json.dumps(routes))

    def load(self):
        from semantic_router import Route
        from semantic_router.encoders import LocalEncoder
        from semantic_router.routers import IndexedRouter

        settings = dict(self.settings)
        encoder = LocalEncoder(name=str(self.prepared), batch_size=settings.pop("batch_size"))
        saved = json.loads((self.folder / "routes.json").read_text())
        routes = [Route(name=name, utterances=texts) for name, texts in saved.items()]
        self.router = IndexedRouter(encoder, routes, **settings)

    def predict(self, texts):
        from semantic_router.routers.base import run

        # The public call takes one text. This is the batched path behind its `evaluate`.
        scores = run(self.router._scores_many(texts))
        return [max(row, key=row.get) for row in scores], scores

    def familiarity(self, evidence):
        scores = np.array([list(row.values()) for row in evidence])
        return {"top route's score": scores.max(axis=1), "neighbors' cosines": scores.sum(axis=1)}


class Model2Vec(Adapter):
    """Distilled at its defaults, then trained with its own classifier, token vectors included."""

    def prepare(self):
        from model2vec.distill import distill

        distill(MODEL, device="cpu").save_pretrained(self.prepared)

    def before_build(self):
        from model2vec.train import StaticModelForClassification

        self.trainer = StaticModelForClassification.from_pretrained(self.prepared)

    def build(self, texts, labels):
        pipeline = self.trainer.fit(texts, labels, device="cpu", **self.settings).to_pipeline()
        pipeline.save_pretrained(str(self.folder / "model"))
        self.save_examples(pipeline.model.encode(texts))

    def load(self):
        from model2vec.inference import StaticModelPipeline

        self.pipeline = StaticModelPipeline.from_pretrained(self.folder / "model")

    def predict(self, texts):
        return self.pipeline.predict(texts), texts

    def familiarity(self, evidence):
        probability = self.pipeline.predict_proba(evidence).max(axis=1)
        return self.usual_scores(probability, self.pipeline.model.encode(evidence))


class FastText(Adapter):
    """Lower-cased and without punctuation, as its tutorial advises for accuracy."""

    PREFIX = "__label__"
    WORD = re.compile(r"\w+")

    def clean(self, texts):
        return [" ".join(self.WORD.findall(text.lower())) for text in texts]

    def before_build(self):
        import fasttext

        self.train = fasttext.train_supervised

    def build(self, texts, labels):
        lines = self.clean(texts)
        ids = {label: f"{self.PREFIX}{i}" for i, label in enumerate(sorted(set(labels)))}
        # It reads in file order, and the data sets are sorted by label.
        order = np.random.default_rng(0).permutation(len(lines))
        file = self.folder / "train.txt"
        file.write_text("".join(f"{ids[labels[i]]} {lines[i]}\n" for i in order), "utf-8")
        settings = dict(self.settings)
        words = sum(len(line.split()) for line in lines)
        epochs = max(25, min(settings.pop("updates") // len(lines), settings.pop("words") // words))
        model = self.train(str(file), epoch=epochs, thread=CORES, verbose=0, **settings)
        model.save_model(str(self.folder / "model.bin"))
        (self.folder / "labels.json").write_text(json.dumps({v: k for k, v in ids.items()}))
        self.save_examples([model.get_sentence_vector(line) for line in lines])

    def load(self):
        import fasttext

        self.model = fasttext.load_model(str(self.folder / "model.bin"))
        self.labels = json.loads((self.folder / "labels.json").read_text())

    def predict(self, texts):
        lines = self.clean(texts)
        return [self.labels[best] for (best,) in self.model.predict(lines)[0]], lines

    def familiarity(self, evidence):
        vectors = np.array([self.model.get_sentence_vector(line) for line in evidence])
        return self.usual_scores(np.ravel(self.model.predict(evidence)[1]), vectors)


class TfidfSvm(Adapter):
    """scikit-learn's usual pipeline for text. It reads each text whole."""

    def before_build(self):
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline
        from sklearn.svm import LinearSVC

        words = TfidfVectorizer(
            ngram_range=tuple(self.settings["ngram_range"]),
            sublinear_tf=self.settings["sublinear_tf"],
        )
        self.pipeline = make_pipeline(words, LinearSVC(C=self.settings["C"], random_state=0))

    def build(self, texts, labels):
        words, svm = self.pipeline
        examples = words.fit_transform(texts)
        svm.fit(examples, labels)
        # Stored by column, or SciPy would copy all the weights for every call.
        svm.coef_ = np.asfortranarray(svm.coef_)
        (self.folder / "model.pickle").write_bytes(pickle.dumps(self.pipeline))
        (self.folder / "examples.pickle").write_bytes(pickle.dumps(examples))

    def load(self):
        self.pipeline = pickle.loads((self.folder / "model.pickle").read_bytes())

    def predict(self, texts):
        return self.pipeline.predict(texts), texts

    def familiarity(self, evidence):
        words, svm = self.pipeline
        vectors = words.transform(evidence)
        decision = svm.decision_function(vectors)
        top = decision.max(axis=1) if decision.ndim == 2 else np.abs(decision)
        examples = pickle.loads((self.folder / "examples.pickle").read_bytes())
        cosine = (vectors @ examples.T).max(axis=1).toarray().ravel()
        return {
            "top decision value": top,
            "nearest cosine": cosine,
            "top decision value + nearest cosine": top + cosine,
        }


def unit(vectors):
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def auroc(inside, outside):
    """The chance that an in-scope text outscores an out-of-scope one; a tie counts as half."""
    return float(np.sign(np.subtract.outer(inside, outside)).mean() + 1) / 2
