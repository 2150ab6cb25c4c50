"""Which of Freud's books is a sentence from, and is it Freud's at all?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.model_selection import train_test_split

from ilk.arrays import Ints, Mask
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.folds import FOLDS
from ilk.encoders import DEFAULT_MODEL, WORD2VEC
from ilk.errors import InputError
from ilk.model.fold_groups import group_examples
from ilk.pipelines.compare.diagnostics import embedding_sample
from ilk.pipelines.compare.experiment import Experiment
from ilk.pipelines.compare.ranking import MethodRun, leaders
from ilk.pipelines.compare.splits import TrainTestSplit, fold_splits, stratified_folds
from ilk.records import Example
from ilk.reports import charts
from ilk.reports import comparison as report
from ilk.studies.books import Passage, read_book, read_library
from ilk.studies.findings import Headline
from ilk.studies.runner import StudyRunner, sample, specs
from ilk.studies.sources import read_tweets
from ilk.text.keys import text_keys
from ilk.validation import as_examples

FREUD, OTHER = "Freud", "not Freud"
ENCODERS = (DEFAULT_MODEL, WORD2VEC)
STUDY_COSINE, STUDY_DISTANCE, STUDY_SEED = 0.6, 1.0, 42
PLAIN = "knn knn-euclidean centroid centroid-euclidean"
ON_TWEETS = "majority blend knn centroid logistic mlp shallow"
ON_AUTHORS = "majority blend knn centroid logistic tfidf mlp shallow"
PERCENTS = (10, 50, 100)
QUICK_ROWS = 1_500  # from each source
OFF_TOPIC_TWEETS, STORED_TWEETS = 1_000, 5_000
TRAINING_ROWS, TEST_ROWS = 5_000, 1_000  # from each source, for each author held out
MIN_ROWS = 100

BOOKS = "Project Gutenberg (gutenberg.org), as plain text"
TWEETS = "kaggle.com/datasets/pashupatigupta/emotion-detection-from-text"


def study(runner: StudyRunner) -> Headline:
    files = runner.folder.need("Cleaned_data.json", "books/*.txt", "*.json", source=BOOKS)
    tweet_file = runner.folder.need("tweet_emotions.csv", "tweet_emotions.csv.gz", source=TWEETS)[0]
    read = read_library if files[0].suffix == ".json" else read_book
    freud = _examples([passage for file in files for passage in read(file)], FREUD)
    others = [p for file in runner.folder.find("other_authors/*.txt") for p in read_book(file)]
    authors = _examples(others, OTHER)
    tweets = [Example(text, (OTHER,)) for text in read_tweets(tweet_file)]
    if min(len(freud), len(tweets)) < MIN_ROWS:
        raise InputError(f"the study needs {MIN_ROWS} sentences and as many tweets; give more")
    if runner.quick:
        freud, authors, tweets = (sample(each, QUICK_ROWS) for each in (freud, authors, tweets))

    books = [replace(example, labels=(example.metadata["book"],)) for example in freud]
    _which_book(runner, books, sample(tweets, OFF_TOPIC_TWEETS))
    networks = _against_tweets(runner, freud + tweets)
    if authors and len({example.labels for example in books}) > 1:
        _against_authors(runner, freud, tweets, authors)
    else:
        runner.notes.append(
            "The test against other authors needs other_authors/*.txt and two books."
        )

    runner.section(
        "The collection",
        "Each of Freud's sentences is labelled with its book, and the other authors' and some "
        f"tweets with '{OTHER}'. These test sentences come from books that it has seen.",
    )
    stored = books + authors + sample(tweets, STORED_TWEETS)
    experiment = _one_fold(stored, specs("majority blend"), [DEFAULT_MODEL])
    _, runs = runner.run_and_record("the collection", experiment)
    runner.draw(lambda: report.confusions(experiment, runs[1:]))
    runner.draw(lambda: report.embedding_map(embedding_sample(runner.context, experiment), 3))
    runner.build_collection("freud", stored)
    runner.build_collection("freud-or-tweet", freud + tweets, networks)
    best = max(run.predictions.metrics()["accuracy"] for run in networks)
    return Headline(best, "accuracy of the best network against tweets")


def _examples(passages: Sequence[Passage], label: str) -> list[Example]:
    metadata = [{"book": passage.book, "chapter": passage.chapter} for passage in passages]
    return as_examples([p.text for p in passages], [label] * len(passages), metadata=metadata)


def _one_fold(
    examples: Sequence[Example], methods: Sequence[MethodSpec], encoders: Sequence[str]
) -> Experiment:
    """A fifth is the test, and so is every row without a label."""
    keys = group_examples(examples)
    folds = stratified_folds(examples, keys, FOLDS) * [bool(e.labels) for e in examples]
    splits = fold_splits(folds)[:1]
    return Experiment(examples, methods, keys, splits, "a stratified fifth", encoders)


def _which_book(runner: StudyRunner, books: list[Example], tweets: Sequence[Example]) -> None:
    runner.section(
        "Which book?",
        "Five neighbors or the nearest centroid, with the study's thresholds (a cosine of 0.6, a "
        "distance of 1) beside calibrated ones. Tweets stand for off-topic text.",
    )
    fixed = [
        replace(spec, threshold=STUDY_DISTANCE if "euclidean" in spec else STUDY_COSINE)
        for spec in specs(PLAIN)
    ]
    outside = [Example(tweet.text) for tweet in tweets]
    methods = specs(f"majority blend {PLAIN} hybrid") + fixed
    experiment = _one_fold(books + outside, methods, ENCODERS)
    result, runs = runner.run_and_record("books", experiment)
    runner.draw(lambda: report.confusions(experiment, leaders(runs, result)))
    chapters = [replace(e, labels=("{book}, {chapter}".format(**e.metadata),)) for e in books]
    by_chapter = _one_fold(chapters, specs(f"majority blend {PLAIN}"), ENCODERS)
    runner.run_and_record("chapters", by_chapter)


def _against_tweets(runner: StudyRunner, examples: Sequence[Example]) -> list[MethodRun]:
    """It returns the networks that were trained on the most rows."""
    runner.section(
        "Freud or a tweet?",
        "mlp is the study's 384-128-64-1 network and shallow its 384-32-1, on its random split.",
    )
    methods = specs(ON_TWEETS)
    curves: dict[str, dict[int, float]] = {}
    for percent in PERCENTS:
        rows = sample(examples, len(examples) * percent // 100)
        train, test = train_test_split(np.arange(len(rows)), test_size=0.2, random_state=STUDY_SEED)
        splits, description = [TrainTestSplit(train, test)], f"80/20 with the seed {STUDY_SEED}"
        experiment = Experiment(rows, methods, group_examples(rows), splits, description, ENCODERS)
        result, runs = runner.run_and_record(f"tweets, {percent}% of rows", experiment)
        for method in result.methods:
            if method.name in ("blend", "mlp", "shallow"):
                curves.setdefault(method.title, {})[len(train)] = method.accuracy
    best = leaders(runs, result)
    runner.draw(lambda: [*report.curves(experiment, best), charts.learning(curves, "accuracy")])
    runner.draw(lambda: [*report.confusions(experiment, best), *report.training(runs, 3)])
    return [run for run in runs if run.spec.family == "network"]


def _against_authors(
    runner: StudyRunner, freud: list[Example], tweets: Sequence[Example], authors: list[Example]
) -> None:
    runner.section(
        "Freud or another author?",
        "In turn, one author and some of Freud's books are held out whole. Hard negatives are the "
        "remaining authors. With rejection, an unfamiliar text counts as not Freud's; blend "
        "rejects for the baselines. Intervals resample whole books.",
    )
    examples = freud + authors + sample(tweets, TRAINING_ROWS)
    keys = text_keys(example.metadata.get("book", example.text) for example in examples)
    # A file's name starts with its author's.
    names, author = np.unique([e.metadata["book"].split()[0] for e in authors], return_inverse=True)
    folds = stratified_folds(freud, keys[: len(freud)], max(len(names), 2))
    first_tweet = len(freud) + len(authors)

    def some(rows: Mask, start: int, most: int) -> Ints:
        return np.array(sample((start + np.flatnonzero(rows)).tolist(), most), int)

    splits: dict[str, list[TrainTestSplit]] = {"": [], ", hard negatives": []}
    for fold in range(len(names)):
        test = [some(folds == fold, 0, TEST_ROWS), some(author == fold, len(freud), TEST_ROWS)]
        train = [some(folds != fold, 0, TRAINING_ROWS), np.arange(first_tweet, len(examples))]
        hard = [*train, some(author != fold, len(freud), TRAINING_ROWS)]
        for each, rows in zip(splits.values(), (train, hard), strict=True):
            each.append(TrainTestSplit(np.concatenate(rows), np.concatenate(test)))

    methods = specs(ON_AUTHORS)
    for negatives, each in splits.items():
        description = "books and authors held out"
        encoders = ENCODERS[:1] if runner.quick else ENCODERS
        experiment = Experiment(examples, methods, keys, each, description, encoders, group="book")
        experiment = replace(experiment, measure="balanced_accuracy")
        _, runs = runner.run_and_record(f"other authors{negatives}", experiment)
        rejecting = [_rejecting(run, runs) for run in runs]
        runner.record(f"other authors{negatives}, rejection", experiment, rejecting)


def _rejecting(run: MethodRun, runs: Sequence[MethodRun]) -> MethodRun:
    """Its answers when every rejected text is taken for another author's."""
    given, encoder = run.predictions, run.encoder or DEFAULT_MODEL
    blend = next(each for each in runs if (each.spec.name, each.encoder) == ("blend", encoder))
    kept = blend.predictions.kept if given.kept is None else given.kept
    as_other = np.array([label == OTHER for label in given.labels], np.float32)
    probabilities = np.where(np.asarray(kept)[:, None], given.probabilities, as_other)
    return replace(run, predictions=given.of(given.labels, given.rows, given.truth, probabilities))
