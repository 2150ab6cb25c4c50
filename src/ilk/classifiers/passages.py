"""Judging a text that is much longer than the examples by its most familiar passages.

Greetings and asides would otherwise dilute its vector, and its wording.
"""

from dataclasses import dataclass

import numpy as np

from ilk.arrays import Floats, Ints
from ilk.classifiers.base import Scores
from ilk.options import KEEP

LONG_QUANTILE, LONGEST_QUANTILE, BEYOND_LONGEST = 0.95, 0.99, 1.5  # of the examples' lengths
FAMILIAR_QUANTILE = 0.25  # of the held-out examples' familiarity
MIN_TOKENS = 20
MAX_EXAMPLE_TOKENS = 128  # beside longer examples, a passage is too short to be judged
MAX_PASSAGES = 24  # of one text
TEMPERATURE = 0.04  # a passage that is this much less familiar counts 1/e as much
# The best of n passages is familiar by chance more often than one text is. So it loses
# DISCOUNT * log(n), and more if need be to keep all but this share of such off-topic texts out.
DISCOUNT, OFF_TOPIC_SHARE = 0.04, 0.1
UNMEASURED_DISCOUNT = 0.06


@dataclass(frozen=True)
class PassageRule:
    min_tokens: int
    """A longer text is judged by its passages, if they are more familiar than the whole."""
    max_tokens: int
    """A longer one still is not judged as a whole at all."""
    familiar: float
    """A whole text that is this familiar needs no look at its passages."""
    discounts: Floats
    """By the number of passages, from 1: what the best one's familiarity loses."""

    @classmethod
    def fit(cls, sizes: Ints, examples: Scores, others: Scores) -> "PassageRule | None":
        """From the examples' lengths, the scores of held-out ones, and of off-topic texts."""
        held_out, off_topic = examples.familiarity, others.familiarity
        usual, longest = np.quantile(sizes, [LONG_QUANTILE, LONGEST_QUANTILE])
        if usual > MAX_EXAMPLE_TOKENS:
            return None
        counts = np.arange(1, MAX_PASSAGES + 1)
        discounts = UNMEASURED_DISCOUNT * np.log(counts)
        if len(off_topic) and len(held_out):
            threshold = np.quantile(held_out, 1 - KEEP.default)
            by_chance = np.quantile(off_topic, 1 - OFF_TOPIC_SHARE / counts)
            discounts = np.maximum(DISCOUNT * np.log(counts), by_chance - threshold)
        min_tokens = int(max(usual, 2 * np.median(sizes), MIN_TOKENS))
        max_tokens = max(int(BEYOND_LONGEST * longest), min_tokens)
        familiar = float(np.quantile(held_out, FAMILIAR_QUANTILE)) if len(held_out) else 1.0
        return cls(min_tokens, max_tokens, familiar, discounts.astype(np.float32))

    def combine(self, passages: Scores, counts: Ints, multi_label: bool) -> Scores:
        """Each text's scores, from those of its `counts` passages, which follow each other."""
        starts, discounts = counts.cumsum() - counts, self.discounts[counts - 1]
        best = np.maximum.reduceat(passages.familiarity, starts)
        weights = np.exp((passages.familiarity - best.repeat(counts)) / TEMPERATURE)[:, None]
        if multi_label:  # each passage may bring labels of its own
            by_label = np.maximum.reduceat(np.sqrt(weights) * passages.by_label, starts)
        else:
            by_label = np.add.reduceat(weights * passages.by_label, starts)
            by_label /= np.add.reduceat(weights, starts)
        similarity = np.maximum.reduceat(passages.similarity, starts)
        return Scores(by_label, best - discounts, similarity - discounts)
