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
    experiment = Experiment(works, specs(ON_TITLES), group="artist", measure="balanced_accuracy")
    experiment = experiment.in_folds(keys, FOLDS, f"{FOLDS} folds by artist")
    result, runs = runner.run_and_record("artists held out", experiment)
    # A few artists have thousands of works each, and they cause most of that interval's width.
    shuffled = np.random.default_rng(0).permutation(len(works))
    one_each = shuffled[np.unique(keys[runs[0].predictions.rows[shuffled]], return_index=True)[1]]
    evenly = [replace(run, predictions=run.predictions.take(one_each)) for run in runs]
    runner.record("artists held out, one work each", experiment, evenly)
    best = leaders(runs, result)
    runner.draw(lambda: [charts.ranking(result), *report.curves(experiment, best)[:2]])
    runner.draw(lambda: report.confusions(experiment, best))

    random = experiment.in_folds(shuffled, FOLDS, "a random fifth", only_one=True)
    runner.run_and_record("random split", replace(random, group=None))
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
        "has. Rows are split at random, as in the study. Test rows are never resampled.",
    )
    keys = np.random.default_rng(0).permutation(len(rows))
    methods = specs(f"majority {TREES}")
    trees = Experiment(rows, methods, measure="balanced_accuracy", notes=[chance])
    tested = trees.in_folds(keys, 10, "a stratified tenth", only_one=True)
    _, runs = runner.run_and_record("trees, test set", tested)
    rest = tested.splits[0].train
    inner = replace(trees, examples=[rows[row] for row in rest])
    inner = inner.in_folds(keys[rest], 10, "10 folds of the other 90%")
    runner.run_and_record("trees, 10 folds", inner)
    # Copies of a title have the same counts, which a tree can memorize.
    by_title = trees.in_folds(group_examples(rows), 10, "10 folds that split no copies")
    runner.run_and_record("trees, new titles", by_title)
    drawn = [run for run in runs if run.spec.name in DRAWN]
    runner.draw(lambda: map(plots.tree, drawn))
    return drawn
