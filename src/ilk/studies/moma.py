"""Does an artwork's title tell the gender of its artist?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ilk.classifiers.baselines.specs import SAMPLINGS
from ilk.classifiers.folds import FOLDS
from ilk.errors import InputError
from ilk.model.fold_groups import group_examples
from ilk.pipelines.compare.experiment import Experiment
from ilk.pipelines.compare.ranking import MethodRun, leaders
from ilk.pipelines.compare.splits import (
    TrainTestSplit,
    fold_splits,
    stratified_folds,
)
from ilk.records import Example
from ilk.reports import charts
from ilk.reports import comparison as report
from ilk.reports.numbers import percent
from ilk.studies import plots
from ilk.studies.findings import Headline
from ilk.studies.runner import StudyRunner, sample, specs
from ilk.studies.sources import read_artworks, read_titles
from ilk.text.keys import text_keys

SOURCE = "github.com/MuseumofModernArt/collection"
STUDY_ROWS, QUICK_TITLES, MIN_ARTISTS, MIN_ROWS = 5_845, 8_000, 20, 100
TREES = "tree tree-pruned " + " ".join(f"tree-{way} tree-{way}-pruned" for way in SAMPLINGS)
ON_TITLES = "majority blend knn centroid logistic-balanced tfidf-balanced hybrid-balanced"
DRAWN = ("tree-ensemble", "tree-ensemble-pruned")


def study(runner: StudyRunner) -> Headline:
    file = runner.folder.need("Artworks.csv", "Artworks.csv.gz", source=SOURCE)[0]
    works = read_artworks(file)
    artists = Counter(label for label, _ in {(e.labels, e.metadata["artist"]) for e in works})
    if len(artists) < 2 or min(artists.values()) < MIN_ARTISTS:
        raise InputError(
            f"{file} has under {MIN_ARTISTS} artists of a gender; use the file as published"
        )
    runner.notes.append(
        "The data knows two genders, and no prediction of gender is fit for judging a person."
    )
    if own := runner.folder.find("original_study_titles.txt"):
        rows = [example for example in read_titles(own[0]) if example.text]
    else:
        rows = sample(works, STUDY_ROWS)
        runner.notes.append(
            "Without original_study_titles.txt, the trees get a sample of the works."
        )
    trees = _trees(runner, rows)
    works = sample(works, QUICK_TITLES) if runner.quick else works

    runner.section(
        "All titles",
        "With artists held out, no test title is by an artist who was trained on, and intervals "
        "resample whole artists. A random split flatters: it rewards memorizing a series.",
    )
    keys = text_keys(example.metadata["artist"] for example in works)
    splits = fold_splits(stratified_folds(works, keys, FOLDS))
    experiment = Experiment(works, keys, splits, f"{FOLDS} folds by artist", specs(ON_TITLES))
    experiment = replace(experiment, group="artist", measure="balanced_accuracy")
    result, runs = runner.run_and_record("artists held out", experiment)
    # A few artists have thousands of works each, and their luck is most of that interval.
    shuffled = np.random.default_rng(0).permutation(len(works))
    one_each = shuffled[np.unique(keys[runs[0].predictions.rows[shuffled]], return_index=True)[1]]
    evenly = [replace(run, predictions=run.predictions.take(one_each)) for run in runs]
    runner.record("artists held out, one work each", experiment, evenly)
    best = leaders(runs, result)
    runner.draw(lambda: [charts.ranking(result), *report.curves(experiment, best)[:2]])
    runner.draw(lambda: report.confusions(experiment, best))

    keys = np.random.default_rng(0).permutation(len(works))
    splits = fold_splits(stratified_folds(works, keys, FOLDS))[:1]
    random = replace(
        experiment, fold_groups=keys, splits=splits, split_description="a random fifth", group=None
    )
    runner.run_and_record("random split", random)
    runner.build_collection("moma", works, [e for e in runs if e.spec.model == "hybrid"], "artist")
    runner.build_collection("moma-trees", rows, trees)
    return Headline(result.methods[0].balanced_accuracy, "best balanced accuracy, artists held out")


def _trees(runner: StudyRunner, rows: Sequence[Example]) -> list[MethodRun]:
    """It returns the trees that are drawn."""
    if len(rows) < MIN_ROWS:
        raise InputError(f"the trees need {MIN_ROWS} titles; use the files as published")
    shares = np.array(list(Counter(example.labels for example in rows).values())) / len(rows)
    chance = (
        f"Always giving the commoner label is right for {percent(shares.max())} of the "
        f"{len(rows):,} rows, and guessing in proportion for {percent(shares @ shares)}. "
        "In balanced accuracy, chance is 50%."
    )
    runner.section(
        "The study's trees",
        "They see how many nouns, foreign words, prepositions, determiners and adjectives a title "
        "has. Rows are split at random, as in the study. "
        "Test rows are never resampled.",
    )
    keys = np.random.default_rng(0).permutation(len(rows))
    (last, *_) = fold_splits(stratified_folds(rows, keys, 10))
    inner = stratified_folds([rows[row] for row in last.train], keys[last.train], 10)
    splits = [
        TrainTestSplit(last.train[each.train], last.train[each.test]) for each in fold_splits(inner)
    ]
    in_folds = Experiment(
        rows, keys, splits, "10 folds of the other 90%", specs(f"majority {TREES}")
    )
    in_folds = replace(in_folds, measure="balanced_accuracy", notes=[chance])
    tested = replace(in_folds, splits=[last], split_description="a stratified tenth")
    _, runs = runner.run_and_record("trees, test set", tested)
    runner.run_and_record("trees, 10 folds", in_folds)
    # Copies of a title have the same counts, which a tree can memorize.
    titles = group_examples(rows)
    splits = fold_splits(stratified_folds(rows, titles, 10))
    apart = replace(
        in_folds,
        fold_groups=titles,
        splits=splits,
        split_description="10 folds that split no copies",
    )
    runner.run_and_record("trees, new titles", apart)
    drawn = [run for run in runs if run.spec.name in DRAWN]
    runner.draw(lambda: map(plots.tree, drawn))
    return drawn
