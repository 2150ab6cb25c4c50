"""Which of a collection's examples are trained on, and which rows are the test."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ilk import validation
from ilk.arrays import Ints
from ilk.classifiers.decision import is_skewed
from ilk.classifiers.folds import FOLDS
from ilk.config import Entry, RejectionPolicy
from ilk.errors import InputError, parameter, plural
from ilk.model.fold_groups import group_examples
from ilk.pipelines.compare.experiment import Experiment
from ilk.pipelines.compare.splits import TrainTestSplit, fold_splits, stratified_folds
from ilk.pipelines.evaluate import scorable_rows
from ilk.records import NONE, Example
from ilk.text.keys import text_keys

ENOUGH_TEST_ROWS = 4_000  # they measure an accuracy to about a point; more would only cost time


def design_experiment(
    entry: Entry, examples: Sequence[Example], test: Sequence[Example] | None, folds: int | None
) -> Experiment:
    """The experiment, as yet without methods. The examples come first, then any test rows."""
    multi_label, group = entry.settings.multi_label, entry.settings.group
    examples = [example for example in examples if example.labels or multi_label]
    examples = [example for example in examples if NONE not in example.labels]
    sizes = Counter(label for example in examples for label in example.labels)
    if len(sizes) < (1 if multi_label else 2):
        raise InputError("with fewer than two labels there is nothing to compare; add examples")
    groups, notes = group_examples(examples, group, entry.encoder.is_precomputed), []
    if test is None:
        splits = _cross_validation(examples, groups, folds)
        count = folds or FOLDS
        used = f"{len(splits)} of {count}" if len(splits) < count else count
        description = f"{used} stratified folds" + (f", by {group}" if group else "")
    else:
        if folds is not None:
            raise InputError("test rows leave no use for folds; give one or the other")
        validation.check_label_counts(test, multi_label)
        test = [example for example in test if NONE not in example.labels]
        test = [test[row] for row in scorable_rows(test, multi_label)]
        splits = [TrainTestSplit(np.arange(len(examples)), len(examples) + np.arange(len(test)))]
        stored = {example.text for example in examples}
        if copies := sum(example.text in stored for example in test):
            notes += [f"{plural(copies, 'test text')} also in the collection flatter the figures."]
        examples, description = [*examples, *test], "the test rows given"
        groups = np.concatenate([groups, group_examples(test, group, entry.encoder.is_precomputed)])
    if unseen := sum(_rows_with_unseen_labels(examples, split) for split in splits):
        notes.append(f"No training row had the label of {plural(unseen, 'test row')}.")
    return Experiment(
        examples,
        fold_groups=groups,
        splits=splits,
        description=description,
        multi_label=multi_label,
        group=group,
        # A comparison calibrates its thresholds; one set by hand belongs to the collection's fit.
        policy=RejectionPolicy(entry.settings.policy.keep),
        measure="macro_f1" if multi_label or is_skewed(np.array([*sizes.values()])) else "accuracy",
        notes=notes,
    )


def _cross_validation(
    examples: Sequence[Example], groups: Ints, folds: int | None
) -> list[TrainTestSplit]:
    assigned = stratified_folds(examples, groups, folds or FOLDS)
    assigned[[validation.DESCRIPTION in example.metadata for example in examples]] = -1
    texts, splits, rows = text_keys(example.text for example in examples), [], 0
    for split in fold_splits(assigned):
        # Where groups alone had to decide, a text can be on both sides. It is then not tested.
        unseen = split.test[~np.isin(texts[split.test], texts[split.train])]
        has_labels = any(examples[row].labels for row in split.train)
        if len(unseen) and has_labels and (folds or rows < ENOUGH_TEST_ROWS):
            splits.append(TrainTestSplit(split.train, unseen))
            rows += len(unseen)
    if not splits:
        raise InputError(
            f"no example can be held out from the rest; give test rows ({parameter('test')})"
        )
    return splits


def _rows_with_unseen_labels(examples: Sequence[Example], split: TrainTestSplit) -> int:
    seen = {label for row in split.train for label in examples[row].labels}
    return sum(not seen.issuperset(examples[row].labels) for row in split.test)
