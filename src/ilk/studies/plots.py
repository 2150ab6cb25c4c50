"""The studies' own charts."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ilk.classifiers.baselines.english import PARTS_OF_SPEECH
from ilk.classifiers.baselines.tfidf import Tfidf
from ilk.classifiers.baselines.trees import LEAF, Forest, Tree
from ilk.pipelines.compare.axes import AXES
from ilk.pipelines.compare.ranking import MethodRun
from ilk.records import Example
from ilk.reports.drawing import COLORS, GRAY, canvas
from ilk.reports.page import Figure, Table
from ilk.studies.sources import MASK

CLOUD_WORDS, CLOUD_SIZE, CLOUDS_ACROSS = 40, (330, 190), 4
CLOUD_VOCABULARY = 3_000  # common words only: a rare one could point to a person
DRAWN_DEPTH = 4


def type_frequencies(people: Sequence[Example]) -> Iterator[Figure]:
    types = Counter(person.labels[0] for person in people)
    letters = Counter("".join(types.elements()))
    yield _bar_chart(dict(types.most_common()), COLORS[:1], "People of each type.")
    by_letter = {letter: letters[letter] for letter in "".join(AXES)}
    by_axis = [color for color in COLORS[: len(AXES)] for _ in range(2)]
    yield _bar_chart(by_letter, by_axis, "People with each letter.")


def _bar_chart(counts: dict[str, int], colors: Sequence[str], caption: str) -> Figure:
    with canvas(5.8, 3.2) as drawn:
        bars = drawn.axes.bar(list(counts), list(counts.values()), color=colors)
        drawn.axes.bar_label(bars, size=8)
        drawn.axes.tick_params("x", labelsize=7.5 if len(counts) > 8 else 10)
        return drawn.figure(caption)


def word_clouds(people: Sequence[Example]) -> Figure:
    from wordcloud import WordCloud

    terms, tfidf = Tfidf.fit("lemmas", [person.text for person in people], 1, CLOUD_VOCABULARY)
    types, (width, height) = np.array([person.labels[0] for person in people]), CLOUD_SIZE
    with canvas(11, 7.6) as drawn:
        for place, kind in enumerate(np.unique(types)):
            lift = tfidf[types == kind].mean(axis=0) - tfidf.mean(axis=0)
            lift[np.array(terms.vocabulary) == MASK] = 0
            x, y = place % CLOUDS_ACROSS * (width + 25), place // CLOUDS_ACROSS * (height + 55)
            drawn.axes.text(x, y - 8, kind, weight="bold", size=11)
            if weights := {w: v for w, v in zip(terms.vocabulary, lift, strict=True) if v > 0}:
                cloud = WordCloud(None, width, height, max_words=CLOUD_WORDS, random_state=0)
                cloud.background_color, cloud.max_font_size = "white", 44
                image = cloud.fit_words(weights).recolor(0, colormap="Dark2").to_array()
                drawn.axes.imshow(image, extent=(x, x + width, y + height, y))
        drawn.axes.set(xlim=(0, CLOUDS_ACROSS * (width + 25)), ylim=(y + height, -35))
        drawn.axes.set_axis_off()
        return drawn.figure("The words that each type uses more than the others do.", wide=True)


def axis_confusions(run: MethodRun) -> Table:
    predictions = run.predictions
    counts = predictions.truth.T.astype(int) @ predictions.predicted
    rows = [
        (letter, f"{counts[at, at]:,}", f"{counts[at, at ^ 1]:,} as {predictions.labels[at ^ 1]}")
        for at, letter in enumerate(predictions.labels)
    ]
    columns = list(zip(*rows, strict=True))
    return Table((run.title, *columns[0]), [("right", *columns[1]), ("wrong", *columns[2])])


def tree(run: MethodRun) -> Figure:
    """The top of a forest's first tree."""
    baseline = run.baseline
    if baseline is None or not isinstance(baseline.model, Forest):
        raise TypeError(f"{run.title} has no tree")
    first, features = baseline.model.trees[0], list(PARTS_OF_SPEECH.values())
    places = _layout(first)
    deepest = max(depth for _, depth in places.values())
    with canvas(11, 0.8 + 0.85 * deepest) as drawn:
        for node, (x, depth) in places.items():
            best, inner = int(first.probabilities[node].argmax()), first.feature[node] != LEAF
            text, color = (
                f"{baseline.labels[best]}\n{first.probabilities[node, best]:.0%}",
                COLORS[best],
            )
            if inner and depth < DRAWN_DEPTH:
                text, color = (
                    f"{features[first.feature[node]]} \u2264 {int(first.threshold[node])}",
                    GRAY,
                )
                for child in first.children[node]:
                    drawn.axes.plot([x, places[child][0]], [depth, depth + 1], color=GRAY, lw=1)
            elif inner:
                text = f"{first.n_leaves(node)}\nleaves"
            box = {"boxstyle": "round,pad=0.35", "fc": "white", "ec": color, "lw": 1.3}
            drawn.axes.text(x, depth, text, ha="center", va="center", size=8.5, bbox=box)
        right = max(x for x, _ in places.values())
        drawn.axes.set(xlim=(-0.6, right + 0.6), ylim=(deepest + 0.45, -0.35))
        drawn.axes.set_axis_off()
        caption = f"{run.title}: the first tree, with {first.n_leaves()} leaves. Yes goes left."
        return drawn.figure(caption, wide=True)


def _layout(tree: Tree) -> dict[int, tuple[float, int]]:
    """Each drawn node's place: the ends side by side, and a parent between its children."""
    places: dict[int, tuple[float, int]] = {}
    ends = iter(range(2**DRAWN_DEPTH))

    def place(node: int, depth: int) -> float:
        if tree.feature[node] == LEAF or depth == DRAWN_DEPTH:
            x = float(next(ends))
        else:
            x = sum(place(child, depth + 1) for child in tree.children[node].tolist()) / 2
        places[node] = x, depth
        return x

    place(0, 0)
    return places
