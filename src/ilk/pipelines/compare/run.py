"""`compare`: from a collection and its caller's choices to an experiment, and what comes of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from ilk import validation
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.encoders import PRECOMPUTED, WORD2VEC, Encoder, base_name, is_fitted, load_encoder
from ilk.errors import InputError
from ilk.pipelines.compare import ranking
from ilk.pipelines.compare.design import plan
from ilk.pipelines.compare.experiment import EncoderChoice, Experiment, RunContext, name_of
from ilk.pipelines.compare.options import CheckedOptions, CompareOptions, names, why_not
from ilk.pipelines.compare.results import Comparison
from ilk.pipelines.compare.split_runner import SplitRunner
from ilk.pipelines.compare.splits import TrainTestSplit
from ilk.records import Example
from ilk.runtime import saved_models
from ilk.runtime.handle import Handle
from ilk.storage.embedding_cache import Embeddings


def compare(
    handle: Handle, test: Sequence[Example] | None = None, **options: Unpack[CompareOptions]
) -> Comparison:
    choices = CheckedOptions(**options)
    asked = ["all"] if choices.methods is None else names(choices.methods, "methods")
    to_save = choices.specs(choices.save, "methods to save")
    if needless := [spec.name for spec in to_save if spec.family == "likeness"]:
        raise InputError(f"{needless[0]} needs no saving; `classify` has it already")
    required = choices.specs([name for name in asked if name != "all"], "methods") + to_save
    specs = dict.fromkeys(choices.specs(["majority", *asked], "methods") + to_save)

    with handle.reading() as (entry, table):
        examples = table.all()
    if to_save:
        with handle.database.writing():  # fail now, not after the work
            pass
    experiment, own = plan(entry, examples, test, choices.folds), handle.encoder(entry)
    experiment = _with_encoders(experiment, own, choices, held_out=test is None)
    context = RunContext(handle.database, choices.progress, own.spec.name, times_encoders=True)
    if choices.vectors is not None:
        context.known[own.spec.fingerprint] = _given(choices.vectors, test, own)
    hurry = choices.methods is None
    reasons: dict[MethodSpec, str | None] = {
        spec: why_not(spec, experiment, hurry) for spec in specs if spec not in required
    }
    experiment = replace(experiment, specs=[r for r in specs if not reasons.get(r)])

    method_runs = ranking.run(context, experiment)
    stored = np.arange(len(experiment.examples)) if test is None else experiment.splits[0].train
    whole = SplitRunner(context, experiment, TrainTestSplit(stored, stored[:0]), own)
    for spec in to_save:
        saved_models.save(handle, entry, spec, whole.train(spec)[0])
    result = replace(
        ranking.rank(experiment, method_runs),
        left_out={spec.name: reason for spec, reason in reasons.items() if reason},
        saved=[spec.name for spec in to_save],
    )
    if choices.report is not None:
        from ilk.reports.comparison import write_comparison

        write_comparison(choices.report, handle.name, context, experiment, method_runs, result)
    return result


def _with_encoders(
    experiment: Experiment, own: Encoder, choices: CheckedOptions, held_out: bool
) -> Experiment:
    first: EncoderChoice = own
    notes = list(experiment.notes)
    if is_fitted(own.spec) and held_out:
        first = _source(base_name(own.spec))
        stand_in = "is fitted anew on each training part"
        if not isinstance(first, str):
            stand_in = "is used as it was before tuning; a test file would judge the tuned one"
        notes.append(f"The collection's encoder has learned from the test rows, so it {stand_in}.")
    sources = {name_of(first): first}
    for source in map(_source, names(choices.encoders, "encoders")):
        sources.setdefault(name_of(source), source)
    return replace(experiment, encoders=list(sources.values()), notes=notes)


def _source(name: str) -> EncoderChoice:
    return WORD2VEC if name.casefold() == WORD2VEC else load_encoder(name)


def _given(vectors: Any, test: Sequence[Example] | None, own: Encoder) -> Embeddings:
    if test is None or own.spec.name != PRECOMPUTED:
        raise InputError(
            "vectors are those of the test texts, in a collection of your own; leave them out"
        )
    width = own.off_topic.vectors.shape[1]
    return validation.as_embeddings([example.text for example in test], vectors, width)
