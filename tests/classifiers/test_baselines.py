"""Each baseline against an independent implementation."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.tree import DecisionTreeClassifier

from ilk import InputError
from ilk.arrays import sigmoid
from ilk.classifiers.base import Queries
from ilk.classifiers.baselines import english, trees
from ilk.classifiers.baselines.fitted import FittedBaseline, Prior, fit_baseline
from ilk.classifiers.baselines.networks import ARCHITECTURES, History
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.baselines.tfidf import Tfidf
from ilk.classifiers.baselines.training_set import N_PARTS, TrainingSet
from ilk.pipelines.compare.axes import axes_code

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def training_set_of(vectors, targets, multi_label=False, texts=None):
    rows, labels = np.arange(len(targets)), tuple("abcdefgh"[: targets.shape[1]])
    queries = Queries.of(texts or ["text"] * len(rows), vectors.astype("f4"))
    return TrainingSet(
        queries, labels, targets.astype("f4"), multi_label, rows % N_PARTS, rows * 0 + 1
    )


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("words", {}),
        ("pairs", {"ngram_range": (2, 2)}),
        ("characters", {"analyzer": "char_wb", "ngram_range": (2, 4)}),
    ],
)
def test_tfidf_is_that_of_scikit_learn(topical, kind, settings):
    seen, new = ([t.replace(",", "").replace("I ", "") for t in part[0][:200]] for part in topical)
    seen, new = ([t.replace(" a ", " ") for t in part] for part in (seen, [*new, "unheard of"]))
    terms, own = Tfidf.fit(kind, seen, 1, 10**6)
    oracle = TfidfVectorizer(sublinear_tf=True, **settings).fit(seen)
    columns = [oracle.vocabulary_[term] for term in terms.vocabulary]
    assert len(columns) == len(oracle.vocabulary_)
    assert own.toarray() == pytest.approx(oracle.transform(seen).toarray()[:, columns], abs=1e-5)
    expected = oracle.transform(new).toarray()[:, columns]
    assert np.abs(terms(new).toarray() - expected).max() < 1e-5


def test_words_are_prepared_as_in_the_mbti_study(nltk_data):
    text = "The Cats were at https://example.org/a?b=1 with 42 qzxvk INFP geese"
    assert english.lemmas(text) == ["cat", "infp", "goose"]
    assert english.lemmas(text, True) == ["cat", "<link>", "<number>", "infp", "goose"]
    terms, _ = Tfidf.fit("lemmas", ["cat " * 10 + "dog " * 9], 10, 100)
    assert terms.vocabulary == ("cat",)
    assert terms.sequences(["dog cats", "", "cat " * 9], 3).tolist() == [
        [0, 0, 1],
        [0] * 3,
        [1] * 3,
    ]


def test_determiners_are_counted(nltk_data):
    (counts,) = english.count_parts_of_speech(["The old man of the sea"])
    found = dict(zip(english.PARTS_OF_SPEECH.values(), counts, strict=True))
    assert found == {
        "nouns": 2,
        "foreign words": 0,
        "prepositions": 1,
        "determiners": 2,
        "adjectives": 1,
    }


def test_four_axes_make_sixteen_types():
    assert axes_code(["ESFP", "intj", "ENFJ"]).tolist() == [[1] * 4, [0] * 4, [1, 0, 1, 0]]
    types = [a + b + c + d for a in "EI" for b in "SN" for c in "FT" for d in "PJ"]
    baseline = FittedBaseline(types, Prior(np.array([0.9, 0.2, 0.6, 0.3])), axes_code(types))
    probabilities = baseline.predict_proba(Queries.of(["text"], None))
    assert types[probabilities.argmax()] == "ENFJ"
    assert (probabilities @ axes_code(types))[0] == pytest.approx([0.9, 0.2, 0.6, 0.3], abs=1e-5)


def test_a_tree_answers_as_scikit_learn_and_pruning_removes_noise():
    rng = np.random.default_rng(0)
    features = rng.integers(6, size=(3000, 5)).astype("f4")
    labels = (features[:, 2] > 2) ^ (rng.random(3000) < 0.2)
    seen, validation, test = np.split(np.arange(3000), 3)
    tree = trees.grow(features[seen], 1 * labels[seen], 2)
    oracle = DecisionTreeClassifier(criterion="entropy", random_state=0)
    expected = oracle.fit(features[seen], labels[seen]).predict_proba(features[test])
    assert tree.probabilities[tree.leaves(features[test])] == pytest.approx(expected)
    assert tree.n_leaves() == oracle.get_n_leaves()

    pruned = tree.pruned(features[validation], np.eye(2)[1 * labels[validation]])
    before, after = (
        (each.probabilities[each.leaves(features[test])].argmax(axis=1) == labels[test]).mean()
        for each in (tree, pruned)
    )
    assert pruned.n_leaves() < tree.n_leaves() / 3
    assert after > before + 0.05


@pytest.mark.parametrize(
    ("sampling", "sizes"),
    [
        (None, [[180, 20]]),
        ("over25", [[180, 60]]),
        ("over75", [[180, 540]]),
        ("under25", [[60, 20]]),
        ("under50", [[20, 20]]),
        ("ensemble", [[18, 20]] * 10),
    ],
)
def test_resampling_reaches_its_share_from_the_given_rows_only(sampling, sizes):
    labels, rows = 1 * (np.arange(400) % 10 == 0), np.arange(400) < 200
    samples = trees.resample(labels, rows, sampling, np.random.default_rng(0))
    assert [np.bincount(labels[each]).tolist() for each in samples] == sizes
    assert np.concatenate(samples).max() < 200


@pytest.mark.parametrize("model", ARCHITECTURES)
def test_numpy_answers_as_keras_does(model, nltk_data):
    from ilk.classifiers.baselines import keras_training

    texts = ["cat dog cat bird house", "dog", "nothing known here", "bird house"]
    terms, tfidf = Tfidf.fit("lemmas", texts[:1], 1, 10)
    vectors = np.random.default_rng(0).normal(size=(4, 384)).astype("f4")
    inputs = {"deep": terms(texts), "lstm": terms.sequences(texts, 4)}.get(model, vectors)
    built = keras_training.build(
        ARCHITECTURES[model], inputs, tfidf.shape[1] if model == "lstm" else None, 4
    )
    widths = [layer.units for layer in built.layers if hasattr(layer, "units")]
    studied = {"mlp": [128, 64], "shallow": [32], "deep": [2000, 750, 250, 50], "lstm": [64, 1024]}
    assert widths == [*studied[model], 4]
    built.set_weights([3 * weights + 0.001 for weights in built.get_weights()])
    network = keras_training.as_network(
        built, None if inputs is vectors else terms, True, History((), ())
    )
    expected = sigmoid(np.asarray(built(inputs.toarray() if model == "deep" else inputs)))
    assert np.ptp(expected, axis=0).max() > 0.01
    assert network.predict_proba(Queries.of(texts, vectors)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
def test_training_within_the_span_of_the_rows_changes_nothing():
    from ilk.classifiers.baselines import keras_training

    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(6, 40)).astype("f4"), rng.random((6, 2), "f4")
    direct, whole = (
        keras_training.build(ARCHITECTURES["shallow"], rows, None, 2) for _ in range(2)
    )
    row_space, before = keras_training.RowSpace(rows, whole), whole.get_weights()[0]
    row_space.start(
        small := keras_training.build(ARCHITECTURES["shallow"], rows @ row_space.basis, None, 2)
    )
    for model, inputs in ((direct, rows), (small, rows @ row_space.basis)):
        model.compile("sgd", "mse", run_eagerly=True)
        for _ in range(3):
            model.train_on_batch(inputs, targets)
    row_space.finish(small)
    assert np.abs(direct.get_weights()[0] - before).max() > 1e-3
    assert whole.get_weights()[0] == pytest.approx(direct.get_weights()[0], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["logistic", "shallow"])
def test_balancing_recalls_the_rare_label(model):
    rng = np.random.default_rng(0)
    rare = np.arange(2000) % 10 == 0
    vectors = rng.normal(size=(2000, 8)) + 0.4 * rare[:, None]
    training_set = training_set_of(vectors, np.eye(2)[1 * rare])
    plain, balanced = (
        fit_baseline(MethodSpec.named(name), training_set)
        .predict_proba(training_set.queries)
        .argmax(axis=1)[rare]
        .mean()
        for name in (model, f"{model}-balanced")
    )
    assert plain < 0.3 < 0.6 < balanced


@pytest.mark.slow
@pytest.mark.parametrize(
    ("openings", "length"),
    [(("Who", "Where"), 4), (("cat " * 3, "dog " * 3), 120)],
    ids=["a stop word", "far from the end"],
)
def test_the_lstm_learns_from_how_a_text_opens(nltk_data, openings, length):
    rng = np.random.default_rng(0)
    labels, others = np.arange(400) % 2, ["house", "bird", "river", "stone", "table"]
    texts = [
        " ".join([openings[label], *rng.choice(others, length + rng.integers(4))])
        for label in labels
    ]
    seen = training_set_of(np.zeros((300, 1)), np.eye(2)[labels[:300]], texts=texts[:300])
    baseline = fit_baseline(MethodSpec("lstm", epochs=8), seen)
    answers = baseline.predict_proba(Queries.of(texts[300:], None)).argmax(axis=1)
    assert (answers == labels[300:]).mean() > 0.95


@pytest.mark.slow
def test_an_lstm_reads_every_word_of_short_texts_only(nltk_data):
    from ilk.classifiers.baselines.keras_training import fit_vectorizer

    def vocabulary(name, text):
        return set(fit_vectorizer(MethodSpec.named(name), [text] * 10).vocabulary)

    assert vocabulary("lstm", "Who has 42 cats?") == {"who", "has", "42", "cats", "?"}
    assert vocabulary("lstm-placeholders", "The 42 www.a.org") == {"the", "<number>", "<link>"}
    assert vocabulary("lstm", "Who has 42 cats? " * 30) == {"cat"}
    assert vocabulary("deep", "Who has 42 cats?") == {"cat"}


@pytest.mark.slow
def test_the_epoch_with_better_answers_is_kept_though_it_is_overconfident():
    from ilk.classifiers.baselines.keras_training import PATIENCE, BestEpoch, keras

    inputs, targets = np.ones((10, 1), "f4"), np.array([[1]] * 9 + [[0]], "f4")
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    best_epoch = BestEpoch([(inputs, targets)], sigmoids=True, adaptive=True)
    best_epoch.set_model(model)
    model.stop_training = False
    for epoch, logit in enumerate([0.1, 12] + [-1] * PATIENCE):
        assert not model.stop_training
        model.set_weights([np.array([[logit]]), np.zeros(1)])
        best_epoch.on_epoch_end(epoch)
    assert model.stop_training
    best_epoch.on_train_end()
    assert np.argmin(best_epoch.losses) == 1
    assert sigmoid(np.asarray(model(inputs))) == pytest.approx(0.9, abs=0.01)


def test_names_of_methods():
    assert MethodSpec.named("lstm-balanced-adam-axes").name == "lstm-axes-adam-balanced"
    for name in ("svm", "", "tree-adam", "mlp-adam-sgd", "tree-pruned-pruned", "blend-euclidean"):
        with pytest.raises(InputError, match="unknown method"):
            MethodSpec.named(name)
