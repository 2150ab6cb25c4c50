"""Each study from its files to its collections, on small files of the published shapes."""

import csv
import itertools
import json

import numpy as np
import pytest
from sklearn.metrics import f1_score

from ilk.pipelines.compare.predictions import Predictions
from ilk.studies import freud, mbti, moma

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def write_csv(path, *rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def results(found, experiment):
    return {row["title"]: row for row in found["results"] if row["experiment"] == experiment}


def test_moma_runs_twice_beside_a_user_s_collection(
    run, store, tmp_path, topical, nltk_data, encoded, monkeypatch
):
    monkeypatch.setattr(moma, "TREES", "tree tree-ensemble tree-ensemble-pruned")
    monkeypatch.setattr(moma, "ON_TITLES", "majority centroid hybrid-balanced")
    texts, labels = (column[:240] for column in topical[0])
    genders = ["(Female)" if label in ("garden", "music") else "(Male)" for label in labels]
    artists = [f"{gender}{row % 60}" for row, gender in enumerate(genders)]
    rows = zip(texts, artists, genders, strict=True)
    write_csv(tmp_path / "Artworks.csv", ("Title", "Artist", "Gender"), *rows)
    with pytest.warns(UserWarning, match="too few"):
        mine = store.build("moma", ["mine"], ["my label"])

    found = run("study", "moma", "--data", ".", "--json", "--report", "moma.html").json
    assert found["headline"] > 0.9
    assert results(found, "artists held out")["majority"]["balanced_accuracy"] == 0.5
    assert "tree-ensemble-pruned: the first tree" in (tmp_path / "moma.html").read_text()
    assert [example.text for example in mine.export()] == ["mine"]
    assert (
        store["moma-2"].classify(texts[:1], method="hybrid-balanced")[0].label in genders[0].lower()
    )

    encoded.clear()
    again = run("study", "moma", "--data", ".")
    assert f"Headline: {found['headline']:.3f}" in again.out
    assert store.names() == ["moma", "moma-2", "moma-trees"]
    assert set(encoded) <= {"female", "male"}


def test_mbti_leaves_networks_that_give_a_type(run, store, tmp_path, nltk_data, monkeypatch):
    monkeypatch.setattr(mbti, "OTHERS", "majority centroid hybrid-axes")
    monkeypatch.setattr(mbti, "MODEL_1", "")
    monkeypatch.setattr(mbti, "MODEL_2", "lstm-axes-adam-balanced")
    monkeypatch.setattr(mbti, "FOLDS", 2)
    likes = {"ESFP": "parties dancing", "INTJ": "chess theories", "INFP": "poems dreams"}
    people = [
        (kind, f"'I like {words}|||as an {kind} I like {thing}|||{words} again'")
        for (kind, words), thing in itertools.product(likes.items(), "abcdefghijkl")
    ]
    write_csv(tmp_path / "mbti_1.csv", ("type", "posts"), *people)
    arguments = ("--epochs", 2, "--length", 3, "--report", "mbti.html", "--json")
    found = run("study", "mbti", "--data", ".", *arguments).json
    assert found["headline"] > 0.9
    detail = results(found, "networks, masked, axes")["lstm-axes-adam-balanced"]["detail"]
    assert detail == "2 epochs (best: 2), 3 words"
    assert detail in (tmp_path / "mbti.html").read_text()
    assert not any(kind in example.text for example in store["mbti"].export() for kind in likes)
    for method in found["collections"]["mbti"]:
        assert store["mbti"].classify(["I like chess theories"], method=method)[0].best == "INTJ"


def test_the_mean_over_axes_is_that_of_four_scores():
    types = tuple(map("".join, itertools.product("EI", "NS", "FT", "JP")))
    rng = np.random.default_rng(0)
    truth, probabilities = rng.integers(16, size=200), rng.random((200, 16))
    predictions = Predictions.of(
        types, np.arange(200), np.eye(16, dtype=bool)[truth], probabilities
    )
    true, said = (
        np.array([list(types[at]) for at in each]) for each in (truth, probabilities.argmax(1))
    )
    each = [f1_score(true[:, axis], said[:, axis], average="macro") for axis in range(4)]
    figures = mbti.as_letters(predictions).metrics()
    assert (figures["macro_f1"], figures["accuracy"]) == pytest.approx(
        (np.mean(each), (true == said).mean())
    )


def test_freud_leaves_a_collection_that_names_the_book(
    run, store, tmp_path, topical, nltk_data, monkeypatch
):
    monkeypatch.setattr(freud, "ENCODERS", freud.ENCODERS[:1])
    monkeypatch.setattr(freud, "PERCENTS", (100,))
    monkeypatch.setattr(freud, "ON_TWEETS", "blend shallow")
    monkeypatch.setattr(freud, "ON_AUTHORS", "blend logistic")
    about = {label: [] for label in topical[0][1]}
    for text, label in zip(*topical[0], strict=True):
        about[label] += [f"{text.capitalize()}."] * (len(about[label]) < 50)
    (folder := tmp_path / "freud" / "other_authors").mkdir(parents=True)
    books = {name: {"1": about[name][:25], "2": about[name][25:]} for name in ("garden", "music")}
    (folder.parent / "Cleaned_data.json").write_text(json.dumps(books))
    for author in ("billing", "delivery"):
        (folder / f"{author}_book.txt").write_text(" ".join(about[author]))
    tweets = [[text] for text in about["login"] + about["kitchen"]]
    write_csv(folder.parent / "tweet_emotions.csv", ["content"], *tweets)

    found = run("study", "freud", "--data", ".", "--json").json
    assert found["headline"] == results(found, "tweets, 100% of rows")["shallow"]["accuracy"]
    assert results(found, "books")["knn"]["out_of_scope_recall"] > 0.8
    plain, rejecting = (results(found, f"other authors{end}") for end in ("", ", rejection"))
    for method in ("blend", "logistic"):
        assert plain[method]["recalls"]["not Freud"] <= rejecting[method]["recalls"]["not Freud"]
    assert found["collections"] == {"freud": [], "freud-or-tweet": ["shallow"]}
    (answer,) = store["freud"].classify(["Where do I find a tulip for the lawn?"], explain=True)
    assert answer.label == answer.neighbors[0].metadata["book"] == "garden"


@pytest.mark.parametrize(
    ("name", "source"), [("freud", "Gutenberg"), ("mbti", "kaggle"), ("moma", "github")]
)
def test_a_missing_file_says_where_to_get_it(run, store, name, source):
    assert source in run("study", name, "--data", "nowhere").error
    assert not store.path.exists()
