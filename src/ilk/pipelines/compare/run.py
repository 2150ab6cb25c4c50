"""`compare`: from a collection and the options to an experiment and its result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from ilk import validation
from ilk.encoders import WORD2VEC, Encoder, base_name, is_fitted, load_encoder, preprocessed
from ilk.encoders.embeddings import Embeddings
from ilk.errors import InputError
from ilk.pipelines.compare import ranking
from ilk.pipelines.compare.design import design_experiment
from ilk.pipelines.compare.diagnostics import Diagnostics, diagnose
from ilk.pipelines.compare.experiment import EncoderChoice, Experiment, RunContext, name_of
from ilk.pipelines.compare.options import CheckedOptions, CompareOptions, names, why_skipped
from ilk.pipelines.compare.results import Comparison
from ilk.pipelines.compare.split_runner import SplitRunner
from ilk.pipelines.compare.splits import TrainTestSplit
from ilk.records import Example
from ilk.runtime import saved_models
from ilk.runtime.handle import Handle


def compare(
    handle: Handle,
    test: Sequence[Example] | None,
    with_diagnostics: bool,
    **given: Unpack[CompareOptions],
) -> tuple[Comparison, Diagnostics | None]:
    options = CheckedOptions(**given)
    asked = ["all"] if options.methods is None else names(options.methods, "methods")
    to_save = options.specs(options.save, "methods to save")
    if needless := [spec.name for spec in to_save if spec.family == "likeness"]:
        raise InputError(f"{needless[0]} needs no saving; `classify` has it already")
    required = options.specs([name for name in asked if name != "all"], "methods") + to_save
    specs = dict.fromkeys(options.specs(["majority", *asked], "methods") + to_save)

    with handle.reading() as (entry, table):
        examples = table.all()
    if to_save:
        handle.storage.check_writable()
    experiment = design_experiment(entry, examples, test, options.folds)
    own = handle.encoder(entry)
    experiment = _with_encoders(experiment, own, options, held_out=test is None)
    context = RunContext(handle.storage, options.progress, own.spec.name, times_encoders=True)
    if options.vectors is not None:
        context.known[own.spec.fingerprint] = _given(options.vectors, test, own)
    left_out = {
        spec.name: reason
        for spec in specs
        if spec not in required
        if (reason := why_skipped(spec, experiment, skip_slow=options.methods is None))
    }
    experiment = replace(experiment, specs=[spec for spec in specs if spec.name not in left_out])

    runs = ranking.run_experiment(context, experiment)
    stored = np.arange(len(experiment.examples)) if test is None else experiment.splits[0].train
    on_all_examples = SplitRunner(context, experiment, TrainTestSplit(stored, stored[:0]), own)
    for spec in to_save:
        saved_models.save(handle, entry, spec, on_all_examples.fit(spec)[0])
    result = ranking.rank(experiment, runs)
    result = replace(result, left_out=left_out, saved=[spec.name for spec in to_save])
    if not with_diagnostics:
        return result, None
    return result, diagnose(context, experiment, runs, ranking.leaders(runs, result))


def _with_encoders(
    experiment: Experiment, own: Encoder, options: CheckedOptions, held_out: bool
) -> Experiment:
    first: EncoderChoice = own
    notes = list(experiment.notes)
    if is_fitted(own.spec) and held_out:
        first = _encoder_choice(base_name(own.spec), own)
        remedy = "is fitted anew on each training part"
        if not isinstance(first, str):
            remedy = "is used as it was before tuning; a test file would judge the tuned one"
        notes.append(f"The collection's encoder has learned from the test rows, so it {remedy}.")
    encoders = {name_of(first): first}
    for name in names(options.encoders, "encoders"):
        encoder = _encoder_choice(name, own)
        encoders.setdefault(name_of(encoder), encoder)
    return replace(experiment, encoders=list(encoders.values()), notes=notes)


def _encoder_choice(name: str, own: Encoder) -> EncoderChoice:
    """It reads texts as the collection's `own` encoder does."""
    if name.casefold() == WORD2VEC:
        return WORD2VEC
    return preprocessed(load_encoder(name), own.spec.preprocessing)


def _given(vectors: Any, test: Sequence[Example] | None, own: Encoder) -> Embeddings:
    if test is None or not own.spec.is_precomputed:
        raise InputError(
            "vectors are those of the test texts, in a collection of your own; leave them out"
        )
    width = own.off_topic.vectors.shape[1]
    return validation.as_embeddings([example.text for example in test], vectors, width)
