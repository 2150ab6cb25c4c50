"""Does a person's Myers-Briggs type show in their forum posts?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.folds import FOLDS
from ilk.encoders import load_encoder
from ilk.errors import InputError
from ilk.model.fold_groups import group_examples
from ilk.pipelines.compare import Comparison
from ilk.pipelines.compare.axes import AXES, axes_code
from ilk.pipelines.compare.experiment import Experiment
from ilk.pipelines.compare.predictions import Predictions
from ilk.pipelines.compare.ranking import MethodRun, leaders
from ilk.records import Example
from ilk.reports import comparison as report
from ilk.reports.numbers import percent
from ilk.studies import plots
from ilk.studies.findings import Headline
from ilk.studies.posts import MeanOfPosts
from ilk.studies.runner import StudyRunner, sample, specs
from ilk.studies.sources import pooled, read_people

SOURCE = "kaggle.com/datasets/datasnaek/mbti-type"
QUICK_PEOPLE, QUICK_POSTS, QUICK_EPOCHS, QUICK_LENGTH = 300, 15, 3, 20
MIN_PEOPLE = 20
BEST = "hybrid-axes"
MODEL_1 = "deep deep-adam-balanced deep-rmsprop-balanced-placeholders"
MODEL_2 = "lstm-axes lstm-axes-adam-balanced"
OTHERS = f"majority blend knn centroid logistic-axes tfidf-axes {BEST}"


def study(runner: StudyRunner) -> Headline:
    file = runner.folder.need("mbti_1.csv", "mbti_1.csv.gz", source=SOURCE)[0]
    if len(people := read_people(file)) < MIN_PEOPLE:
        raise InputError(f"{file} has under {MIN_PEOPLE} people; use the file as published")
    if runner.quick:
        people = [replace(p, posts=p.posts[:QUICK_POSTS]) for p in sample(people, QUICK_PEOPLE)]
    masked, unmasked = (
        [Example(pooled(person.posts, mask), (person.type,)) for person in people]
        for mask in (True, False)
    )
    named = sum(example.labels[0] in example.text.upper() for example in unmasked) / len(people)
    runner.notes += [
        f"{percent(named)} of the {len(people):,} people name their own type. Masking replaces "
        "every word that holds one of the 16 types; hints such as 'NT' or 'Fi' remain.",
        "No prediction of personality is fit for judging a person.",
    ]
    runner.section(
        "The people", "How common each type and letter is, and the words that mark a type."
    )
    runner.draw(lambda: [*plots.type_frequencies(masked), plots.word_clouds(masked)])

    keys = group_examples(masked)
    by_post = MeanOfPosts(runner.context, load_encoder())
    others = Experiment(masked, specs(OTHERS), encoders=[by_post], measure="macro_f1")
    others = others.in_folds(keys, FOLDS, f"{FOLDS} folds")
    runner.section(
        "Cross-validation",
        "A method with -axes answers four questions of yes or no; the others choose among 16 "
        "types. A person's vector is the mean of their posts'. "
        "On the axes, each figure is the mean of the four.",
    )
    result, _ = _by_axis_and_type(runner, "masked", others)
    _by_axis_and_type(runner, "unmasked", replace(others, examples=unmasked))

    model_1, model_2 = _networks(runner)
    networks = Experiment(masked, specs(f"majority {BEST}") + model_1 + model_2, measure="macro_f1")
    networks = networks.in_folds(keys, 10, "8:1:1", only_one=True)
    runner.section("The study's networks", "deep is its Model 1, and lstm-axes its Model 2.")
    _, runs = _by_axis_and_type(runner, "networks, masked", networks)
    cheap = specs("majority") + [spec for spec in model_1 if "adam" in spec] + model_2[:1]
    networks = replace(networks, examples=unmasked, specs=cheap, encoders=[by_post])
    _by_axis_and_type(runner, "networks, unmasked", networks)
    runner.build_collection("mbti", masked, [run for run in runs if run.spec.model != "majority"])
    return Headline(result.methods[0].macro_f1, "best mean macro F1 over the axes, masked")


def _networks(runner: StudyRunner) -> tuple[list[MethodSpec], list[MethodSpec]]:
    epochs = runner.options.epochs or (QUICK_EPOCHS if runner.quick else None)
    length = runner.options.length or (QUICK_LENGTH if runner.quick else None)
    return (
        [replace(spec, epochs=QUICK_EPOCHS if runner.quick else None) for spec in specs(MODEL_1)],
        [replace(spec, epochs=epochs, length=length) for spec in specs(MODEL_2)],
    )


def _by_axis_and_type(
    runner: StudyRunner, name: str, experiment: Experiment
) -> tuple[Comparison, list[MethodRun]]:
    """It returns the comparison on the axes, and the methods' answers as types."""
    runs = runner.run(experiment)
    on_axes = [replace(run, predictions=as_letters(run.predictions)) for run in runs]
    by_axis = runner.record(f"{name}, axes", experiment, on_axes)
    best = leaders(on_axes, by_axis)
    runner.draw(lambda: [*report.curves(experiment, best)[:2], plots.axis_confusions(best[0])])
    by_type = runner.record(f"{name}, types", experiment, runs)
    shown: Sequence[MethodRun] = [e for e in runs if e.spec.name in ("deep", "lstm-axes")]
    runner.draw(lambda: report.confusions(experiment, shown or leaders(runs, by_type)))
    runner.draw(lambda: report.training(runs, 3))
    return by_axis, runs


def as_letters(predictions: Predictions) -> Predictions:
    """Answers in types as answers in eight letters, whose macro mean is that of the four axes."""
    ones = axes_code(predictions.labels)
    letters = np.stack([ones, ~ones], axis=2).reshape(len(ones), -1)
    truth, predicted = predictions.truth @ letters, predictions.predicted @ letters
    correct = (truth & predicted).sum(axis=1, dtype=np.float32) / len(AXES)
    probabilities = predictions.probabilities @ letters
    labels = tuple("".join(AXES))
    return Predictions(labels, predictions.rows, truth, probabilities, predicted, correct)
