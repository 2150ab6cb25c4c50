"""Running an experiment, and ranking its methods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import Floats, Mask
from ilk.classifiers.baselines.networks import Network
from ilk.classifiers.baselines.specs import Recipe
from ilk.classifiers.baselines.trained import Trained, prepare
from ilk.classifiers.baselines.trees import Forest
from ilk.errors import plural
from ilk.pipelines.compare.experiment import Bench, Experiment, name_of
from ilk.pipelines.compare.outcomes import Outcome, bootstrap, interval
from ilk.pipelines.compare.results import Comparison, MethodResult
from ilk.pipelines.compare.rounds import Attempt, Round
from ilk.pipelines.compare.splits import Split, stratified_folds
from ilk.pipelines.evaluate import calibration_error

CURVE_TENTHS = (1, 2, 5)


@dataclass(frozen=True)
class Entrant:
    """A method's answers over all the splits."""

    recipe: Recipe
    encoder: str | None
    """None if it reads no vectors."""
    unit_vectors: bool
    title: str
    outcome: Outcome
    fit_seconds: float
    """Per split."""
    texts_per_second: float | None
    trained: Trained | None
    """A baseline as it was fitted on the first split."""


def run(bench: Bench, experiment: Experiment) -> list[Entrant]:
    for recipe in experiment.recipes:
        prepare(recipe, experiment.labels, experiment.multi_label)
    entrants: list[Entrant] = []
    first, *others = experiment.encoders
    on_vectors = [recipe for recipe in experiment.recipes if recipe.reads_vectors]
    turns = [(first, experiment.recipes), *((other, on_vectors) for other in others)]
    done, total = 0, len(experiment.splits) * sum(len(recipes) for _, recipes in turns)
    for source, recipes in turns:
        attempts: dict[Recipe, list[Attempt]] = {recipe: [] for recipe in recipes}
        for split in experiment.splits:
            this = Round(bench, experiment, split, source)
            for recipe, earlier in attempts.items():
                bench.progress("Comparing", done, total)
                attempt, done = this.play(recipe), done + 1
                earlier.append(replace(attempt, trained=None) if earlier else attempt)
        unit = bool(on_vectors) and this.has_unit_vectors
        entrants += [_entrant(*a, name_of(source), unit, bool(others)) for a in attempts.items()]
    return entrants


def _entrant(
    recipe: Recipe, attempts: Sequence[Attempt], encoder: str, unit: bool, titled: bool
) -> Entrant:
    outcome = Outcome.join([attempt.outcome for attempt in attempts])
    short = encoder.rstrip("/").rpartition("/")[2]
    return Entrant(
        recipe,
        encoder if recipe.reads_vectors else None,
        unit,
        f"{recipe.name} ({short})" if titled and recipe.reads_vectors else recipe.name,
        outcome,
        float(np.mean([attempt.fit_seconds for attempt in attempts])),
        len(outcome.rows) / sum(attempt.seconds for attempt in attempts),
        attempts[0].trained,
    )


def in_scope(experiment: Experiment, outcome: Outcome) -> Outcome:
    return (
        outcome
        if experiment.multi_label
        else outcome.take(np.flatnonzero(outcome.truth.any(axis=1)))
    )


def rank(experiment: Experiment, entrants: Sequence[Entrant]) -> Comparison:
    """Best first; among equals, in the order given."""
    measure = experiment.measure
    judged = [in_scope(experiment, entrant.outcome) for entrant in entrants]
    figures = [outcome.figures() for outcome in judged]
    draws = bootstrap(judged, experiment.ties[judged[0].rows])
    order = sorted(range(len(entrants)), key=lambda at: -figures[at][measure])
    results = []
    for at in order:
        entrant, outcome = entrants[at], judged[at]
        gap = interval(draws[order[0]][measure] - draws[at][measure])
        kept, all_kept = outcome.kept, entrant.outcome.kept
        outside = ~np.isin(entrant.outcome.rows, outcome.rows)
        results.append(
            MethodResult(
                entrant.recipe.name,
                entrant.encoder,
                entrant.title,
                **figures[at],
                roc_auc=outcome.roc_auc(),
                calibration_error=calibration_error(*outcome.confidence()),
                recalls=outcome.recalls(),
                intervals={name: interval(values) for name, values in draws[at].items()},
                behind_leader=gap,
                significantly_behind=gap[0] > 0,
                kept=None if kept is None else _mean(kept),
                accuracy_when_kept=None if kept is None else _mean(outcome.right[kept]),
                out_of_scope_recall=None if all_kept is None else _mean(~all_kept[outside]),
                fit_seconds=entrant.fit_seconds,
                texts_per_second=entrant.texts_per_second,
                detail=_detail(entrant.trained),
            )
        )
    # A method that gives the leader's very answers, as knn's two metrics may, is no rival.
    leading = judged[order[0]].chosen
    rivals = (
        r for r, at in zip(results, order, strict=True) if (judged[at].chosen != leading).any()
    )
    rival = next(rivals, None)
    return Comparison(
        results,
        measure,
        results[0].title,
        rival.title if rival else None,
        bool(rival and rival.significantly_behind),
        len(judged[0].rows),
        experiment.way,
        [*experiment.notes, *_agreement(entrants)],
    )


def _agreement(entrants: Sequence[Entrant]) -> list[str]:
    euclidean = (e for e in entrants if "euclidean" in e.recipe and e.recipe.model != "centroid")
    return [
        f"The vectors of {encoder} have length 1, so cosine and Euclidean distance find the same "
        "neighbors: knn and threshold must agree in both. Centroids are shorter, and may differ."
        if unit
        else f"The vectors of {encoder} differ in length, so the two metrics need not agree."
        for encoder, unit in {e.encoder: e.unit_vectors for e in euclidean}.items()
    ]


def _mean(values: Floats | Mask) -> float | None:
    return float(values.mean()) if len(values) else None


def _detail(trained: Trained | None) -> str | None:
    model = trained and trained.model
    if isinstance(model, Forest):
        leaves = round(float(np.mean([tree.size() for tree in model.trees])))
        return f"{leaves:,} {'leaf' if leaves == 1 else 'leaves'}"
    if not isinstance(model, Network):
        return None
    detail = plural(len(model.history.training), "epoch")
    if losses := model.history.validation:
        detail += f" (best: {1 + int(np.argmin(losses))})"
    return f"{detail}, {plural(model.lstm.length, 'word')}" if model.lstm else detail


def learning_curves(
    bench: Bench, experiment: Experiment, entrants: Sequence[Entrant]
) -> dict[str, dict[int, float]]:
    """By title, then by the number of training rows: the measure on the first split's test rows."""
    split = experiment.splits[0]
    examples = [experiment.examples[row] for row in split.train]
    tenths = stratified_folds(examples, experiment.ties[split.train], 10)
    curves: dict[str, dict[int, float]] = {entrant.title: {} for entrant in entrants}
    sources = {name_of(source): source for source in experiment.encoders}

    def record(title: str, rows: int, outcome: Outcome) -> None:
        curves[title][rows] = in_scope(experiment, outcome).figures()[experiment.measure]

    for done, count in enumerate(CURVE_TENTHS):
        bench.progress("Learning curves", done, len(CURVE_TENTHS))
        part = Split(split.train[tenths < count], split.test)
        if not any(experiment.examples[row].labels for row in part.train):
            continue
        rounds = {name: Round(bench, experiment, part, each) for name, each in sources.items()}
        for entrant in entrants:
            attempt = rounds[entrant.encoder or next(iter(rounds))].play(entrant.recipe)
            record(entrant.title, len(part.train), attempt.outcome)
    for entrant in entrants:
        record(entrant.title, len(split.train), entrant.outcome.take(np.arange(len(split.test))))
    return curves
