"""Decision trees over a text's counts of nouns, adjectives and the like."""

from dataclasses import dataclass, replace

import numpy as np

from ilk.arrays import Floats, Ints, Mask
from ilk.classifiers.base import Queries
from ilk.classifiers.baselines.english import count_parts_of_speech
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.baselines.training_set import TrainingSet

ENSEMBLE = 10
LEAF = -1


@dataclass(frozen=True)
class Tree:
    """Node 0 is the root, and a child comes after its parent."""

    feature: Ints
    """`LEAF`, or the feature to split on: values up to `threshold` go to the first child."""
    threshold: Floats
    children: Ints
    probabilities: Floats
    """(nodes, labels), among the training rows that reach each."""

    def leaves(self, features: Floats) -> Ints:
        nodes = np.zeros(len(features), int)
        while len(rows := np.flatnonzero(self.feature[nodes] != LEAF)):
            at = nodes[rows]
            nodes[rows] = self.children[
                at, 1 * (features[rows, self.feature[at]] > self.threshold[at])
            ]
        return nodes

    def pruned(self, features: Floats, targets: Floats) -> "Tree":
        """Reduced-error pruning: drop each split that does not help on these validation rows."""
        reaching = np.zeros(self.probabilities.shape)
        np.add.at(reaching, self.leaves(features), targets)
        best, feature = self.probabilities.argmax(axis=1), self.feature.copy()
        hits = reaching[np.arange(len(best)), best]
        for node in np.flatnonzero(feature != LEAF)[::-1]:
            reaching[node] = reaching[self.children[node]].sum(axis=0)
            alone, split = reaching[node, best[node]], hits[self.children[node]].sum()
            hits[node] = max(alone, split)
            if alone >= split:
                feature[node] = LEAF
        return replace(self, feature=feature)

    def n_leaves(self, node: int = 0) -> int:
        """The leaves under a node."""
        leaves, waiting = 0, [node]
        while waiting:
            if self.feature[node := waiting.pop()] == LEAF:
                leaves += 1
            else:
                waiting += self.children[node].tolist()
        return leaves


@dataclass(frozen=True)
class Forest:
    """One tree, or several whose answers are averaged."""

    trees: tuple[Tree, ...]

    def predict_proba(self, queries: Queries) -> Floats:
        features = count_parts_of_speech(queries.texts)
        each = [tree.probabilities[tree.leaves(features)] for tree in self.trees]
        mean: Floats = np.mean(each, axis=0)
        return mean

    def describe(self) -> str:
        leaves = round(float(np.mean([tree.n_leaves() for tree in self.trees])))
        return "1 leaf" if leaves == 1 else f"{leaves:,} leaves"


def fit_forest(spec: MethodSpec, training_set: TrainingSet) -> Forest:
    """Pruned or not, a tree grows without the validation rows, so the two can be compared."""
    features, held_out = count_parts_of_speech(training_set.queries.texts), training_set.validation
    labels, rng = training_set.targets.argmax(axis=1), np.random.default_rng(0)
    trees = []
    # Validation rows are resampled too, apart from the others. As they are, they would prune a
    # balanced tree back to the majority label.
    samples = (resample(labels, rows, spec.sampling, rng) for rows in (~held_out, held_out))
    for train, validation in zip(*samples, strict=True):
        tree = grow(features[train], labels[train], training_set.n_outputs)
        if "pruned" in spec and len(validation):
            tree = tree.pruned(features[validation], training_set.targets[validation])
        trees.append(tree)
    return Forest(tuple(trees))


def resample(
    labels: Ints, rows: Mask, sampling: str | None, rng: np.random.Generator
) -> list[Ints]:
    """The rows for each tree.

    "over25" repeats each smaller label's rows until its ratio to the largest is 25:75. "under25"
    drops rows of the larger labels until the smallest has that ratio to each. In an "ensemble",
    each tree gets a tenth of the largest label's rows, and all the rest.
    """
    members = [
        rng.permutation(np.flatnonzero(rows & (labels == k))) for k in np.unique(labels[rows])
    ]
    members.sort(key=len)
    if sampling is None or len(members) < 2:
        return [np.flatnonzero(rows)] * (ENSEMBLE if sampling == "ensemble" else 1)
    *smaller, largest = members
    if sampling == "ensemble":
        return [np.concatenate([*smaller, tenth]) for tenth in np.array_split(largest, ENSEMBLE)]
    odds = int(sampling[-2:]) / (100 - int(sampling[-2:]))
    if sampling.startswith("over"):
        grown = [np.resize(own, max(len(own), round(odds * len(largest)))) for own in smaller]
        return [np.concatenate([*grown, largest])]
    most = max(round(len(members[0]) / odds), 1)
    return [np.concatenate([members[0], *(own[:most] for own in members[1:])])]


def grow(features: Floats, labels: Ints, width: int) -> Tree:
    from sklearn.tree import DecisionTreeClassifier

    grown = DecisionTreeClassifier(criterion="entropy", random_state=0).fit(features, labels)
    nodes = grown.tree_
    shares = np.zeros((nodes.node_count, width), np.float32)
    shares[:, grown.classes_] = nodes.value[:, 0]
    children = np.column_stack([nodes.children_left, nodes.children_right])
    return Tree(np.maximum(nodes.feature, LEAF), nodes.threshold.copy(), children, shares)
