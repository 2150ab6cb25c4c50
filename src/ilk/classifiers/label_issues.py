"""Scores for label errors: how much the other examples contradict an example's label.

The constants were chosen on several data sets together, with labels flipped at random and to
similar labels.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ilk.arrays import TINY, Floats, Ints, Mask, Sparse, softmax
from ilk.classifiers.base import Points, combine
from ilk.index.vectors import Neighbors

VOTE_SHARPNESS = 10.0
VOTE_FLOOR, VOTE_POWER = 0.02, 0.5  # how a label's share of the vote scales its probability
CENTROID_SHARPNESS = 3.0
SIZE_POWER = 0.5  # a label's votes are divided by this power of its size
VOTE_WEIGHT = 0.3  # of the neighbors' vote, beside the heads, in a multi-label collection
LIKELY_ODDS, ODDS_POWER = 10.0, 2 / 3  # odds for a likely error; they grow with the labels
MIN_PROBABILITY = 1e-6  # it keeps logits finite


@dataclass(frozen=True)
class LabelIssues:
    log_odds: Floats
    """Above 0, the stored labels are likely wrong. Minus infinity: there is nothing to suggest."""
    suggested: Sparse
    """(examples, labels), 0 or 1."""
    disputed: Mask
    """The suggestion is more probable than the stored labels."""


def neighbor_votes(
    points: Points, own: Ints, stored: Floats, near: Neighbors, mean_cosine_distance: float
) -> Floats:
    """Each label's share of a similarity-weighted vote of the neighbors and the other copies."""
    weights = np.exp(VOTE_SHARPNESS / mean_cosine_distance * (near.similarity - 1))
    weights *= near.points != own[:, None]
    shares = combine(near.points, weights, points.targets) + (points.counts[own].toarray() - stored)
    if points.multi_label:
        total = weights.sum(axis=1) + (points.copies[own] - 1)
    else:
        shares /= np.maximum(points.sizes, 1) ** SIZE_POWER
        total = shares.sum(axis=1)
    result: Floats = shares / (total[:, None] + TINY)
    return result


def single_label_issues(
    head_proba: Floats, vote_shares: Floats, centrality: Floats, stored: Floats
) -> LabelIssues:
    """All are (examples, labels). `head_proba` comes from heads that did not see the example.

    `centrality` is the cosine with each label's centroid, over the mean cosine distance. Other
    wrong labels hardly move a centroid, so it tells an implausible label from an ambiguous one.
    """
    by_neighbors = (vote_shares + VOTE_FLOOR) ** VOTE_POWER
    shares = head_proba * by_neighbors * softmax(CENTROID_SHARPNESS * centrality) + TINY
    own, others = (shares * stored).sum(axis=1), shares * (1 - stored)
    suggested = np.arange(shares.shape[1]) == others.argmax(axis=1)[:, None]
    log_odds = np.log(others.sum(axis=1) / own) - _log_odds_threshold(shares.shape[1])
    disputed = others.max(axis=1) > own
    return LabelIssues(log_odds, sp.csr_array(suggested, dtype=np.float32), disputed)


def multi_label_issues(
    head_proba: Floats, vote_shares: Floats, stored: Floats, at_least_one: bool
) -> LabelIssues:
    """The odds of the most probable set of labels against the stored set."""
    probabilities = head_proba + VOTE_WEIGHT * (vote_shares - head_proba)
    probabilities = probabilities.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY)
    logits = np.log(probabilities / (1 - probabilities))
    suggested = logits > 0
    suggested[np.arange(len(logits)), logits.argmax(axis=1)] |= at_least_one
    difference = suggested - stored
    changes = np.abs(difference).sum(axis=1)
    # Labels are correlated, so a plain sum would count one error several times.
    log_odds = (difference * logits).sum(axis=1) / np.sqrt(np.maximum(changes, 1))
    log_odds = np.where(changes, log_odds - _log_odds_threshold(logits.shape[1]), -np.inf)
    return LabelIssues(log_odds, sp.csr_array(suggested, dtype=np.float32), changes > 0)


def _log_odds_threshold(labels: int) -> float:
    return float(np.log(LIKELY_ODDS * max(labels - 1, 1) ** ODDS_POWER))
