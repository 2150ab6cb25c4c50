"""Which of a collection's examples are trained on, and which rows are the test."""

from collections.abc import Sequence

import numpy as np

from ilk import validation
from ilk.arrays import Ints
from ilk.classifiers.calibration import RejectionPolicy
from ilk.classifiers.folds import FOLDS
from ilk.encoders import PRECOMPUTED
from ilk.errors import InputError, plural
from ilk.pipelines.compare.experiment import Experiment
from ilk.pipelines.compare.splits import (
    TrainTestSplit,
    fold_splits,
    group_examples,
    stratified_folds,
)
from ilk.pipelines.evaluate import judged_rows
from ilk.records import Example
from ilk.storage.catalog import Entry
from ilk.text.keys import text_keys

ENOUGH_TEST_ROWS = 4_000  # they measure an accuracy to about a point; more would only cost time


def plan(
    entry: Entry, examples: Sequence[Example], test: Sequence[Example] | None, folds: int | None
) -> Experiment:
    """The experiment, as yet without methods. The examples come first, then any test rows."""
    multi_label, group = entry.multi_label, entry.settings["group"]
    examples = [example for example in examples if example.labels or multi_label]
    if len({label for example in examples for label in example.labels}) < 2 - multi_label:
        raise InputError("with fewer than two labels there is nothing to compare; add examples")
    names_only, notes = entry.encoder.name == PRECOMPUTED, []
    keys = group_examples(examples, group, names_only)
    if test is None:
        splits = _held_out(examples, keys, folds)
        count = folds or FOLDS
        way = f"{len(splits)} of " * (len(splits) < count) + f"{count} stratified folds"
        way += f", by {group}" if group else ""
    else:
        if folds is not None:
            raise InputError("test rows leave no use for folds; give one or the other")
        validation.check_label_counts(test, multi_label)
        test = [test[row] for row in judged_rows(test, [e.labels for e in test], multi_label)]
        splits = [TrainTestSplit(np.arange(len(examples)), len(examples) + np.arange(len(test)))]
        stored = {example.text for example in examples}
        if copies := sum(example.text in stored for example in test):
            notes.append(
                f"{plural(copies, 'test text')} also in the collection flatter the figures."
            )
        examples, way = [*examples, *test], "the test rows given"
        keys = np.concatenate([keys, group_examples(test, group, names_only)])
    if untaught := sum(_untaught(examples, split) for split in splits):
        notes.append(f"No training row had the label of {plural(untaught, 'test row')}.")
    # The thresholds of a comparison are calibrated; one set by hand belongs to the whole fit.
    policy = RejectionPolicy(entry.settings["policy"]["keep"])
    measure = "macro_f1" if multi_label else "accuracy"
    return Experiment(
        examples, keys, splits, way, (), (), multi_label, group, policy, measure, notes
    )


def _held_out(examples: Sequence[Example], keys: Ints, folds: int | None) -> list[TrainTestSplit]:
    assigned = stratified_folds(examples, keys, folds or FOLDS)
    assigned[[validation.DESCRIPTION in example.metadata for example in examples]] = -1
    texts, splits, rows = text_keys(example.text for example in examples), [], 0
    for split in fold_splits(assigned):
        # Where groups alone had to decide, a text can be on both sides. It is then not judged.
        unseen = split.test[~np.isin(texts[split.test], texts[split.train])]
        taught = any(examples[row].labels for row in split.train)
        if len(unseen) and taught and (folds or rows < ENOUGH_TEST_ROWS):
            splits.append(TrainTestSplit(split.train, unseen))
            rows += len(unseen)
    if not splits:
        raise InputError("no example can be held out from the rest; give test rows (--test)")
    return splits


def _untaught(examples: Sequence[Example], split: TrainTestSplit) -> int:
    taught = {label for row in split.train for label in examples[row].labels}
    return sum(not taught.issuperset(examples[row].labels) for row in split.test)
