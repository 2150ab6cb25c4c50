"""The charts of a comparison. Each takes predictions or curves by their titles."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import roc_curve

from ilk.arrays import Floats, unit
from ilk.classifiers.baselines.networks import History
from ilk.classifiers.metrics import probability_bins
from ilk.pipelines.compare.predictions import Predictions
from ilk.pipelines.compare.results import MEASURES, Comparison
from ilk.reports.drawing import COLORS, GRAY, Canvas, canvas, short
from ilk.reports.page import Figure

MATRIX_LABELS = 16
NAMED_ON_MAP = 30
RELIABILITY_BINS = 10
MIN_KEPT = 0.05
_GRID = np.linspace(0, 1, 201) ** 2  # finest where a good ROC curve bends

Curve = tuple[Floats, Floats]


def ranking(result: Comparison) -> Figure:
    methods, measure = result.methods, result.measure
    with canvas(11, 0.8 + 0.24 * len(methods)) as drawn:
        for row, method in enumerate(methods):
            color = GRAY if method.significantly_behind else COLORS[0]
            drawn.axes.plot(method.intervals[measure], [row, row], color=color, linewidth=2.5)
            drawn.axes.plot(getattr(method, measure), row, "o", color=color)
        drawn.axes.set_yticks(range(len(methods)), [method.title for method in methods])
        drawn.axes.set_ylim(len(methods) - 0.4, -0.6)
        drawn.label(MEASURES[measure], "", "x")
        caption = "With 95% intervals. The gray methods are significantly behind the leader."
        return drawn.figure(caption, wide=True)


def _lines(drawn: Canvas, curves: Mapping[str, Curve], marker: str = "") -> None:
    lines = [
        drawn.axes.plot(*curve, color=color, marker=marker, markersize=4, zorder=10 - place / 10)[0]
        for place, (curve, color) in enumerate(zip(curves.values(), cycle(COLORS)))
    ]
    drawn.legend(lines, list(curves))


def _share_chart(
    curves: Mapping[str, Curve], x: str, y: str, caption: str, marker: str = ""
) -> Figure:
    """Both axes run from 0 to 1, with the diagonal for reference."""
    with canvas() as drawn:
        drawn.axes.plot([0, 1], [0, 1], ":", color=GRAY)
        _lines(drawn, curves, marker)
        drawn.label(x, y, "xy")
        return drawn.figure(caption)


def roc(methods: Mapping[str, Predictions]) -> Figure:
    curves = {}
    for title, predictions in methods.items():
        each = [np.interp(_GRID, *roc_curve(*pair)[:2]) for pair in predictions.one_vs_rest()]
        curves[title] = np.append(0, _GRID), np.append(0, np.mean(each or [_GRID], axis=0))
    caption = "ROC: each label against the rest, averaged."
    return _share_chart(curves, "false positive rate", "true positive rate", caption)


def reliability(methods: Mapping[str, Predictions]) -> Figure:
    curves = {}
    for title, predictions in methods.items():
        confidence, correct = predictions.confidence()
        bins = probability_bins(confidence, RELIABILITY_BINS)
        sizes = np.bincount(bins)
        shown = sizes >= min(10, sizes.max())
        stated, found = (np.bincount(bins, e)[shown] / sizes[shown] for e in (confidence, correct))
        curves[title] = stated, found
    caption = "Reliability: below the diagonal, a method is too sure of itself."
    return _share_chart(curves, "stated probability", "share right", caption, marker="o")


def precision_by_share(methods: Mapping[str, Predictions]) -> Figure:
    curves = {}
    for title, predictions in methods.items():
        confidence, correct = predictions.confidence()
        order = np.argsort(-confidence)
        kept = np.arange(1, len(order) + 1)
        # No threshold falls between equal probabilities.
        ends = np.flatnonzero(np.append(np.diff(confidence[order]) < 0, True))
        ends = ends[kept[ends] >= MIN_KEPT * len(order)]
        ends = ends[np.unique(np.linspace(0, len(ends) - 1, len(_GRID)).astype(int))]
        curves[title] = kept[ends] / len(order), (correct[order].cumsum() / kept)[ends]
    with canvas() as drawn:
        _lines(drawn, curves)
        drawn.axes.set_xlim(0, 1.01)
        drawn.label("share kept", "precision", "xy")
        return drawn.figure("Precision when only the surest answers are kept.")


def learning(curves: Mapping[str, Mapping[int, float]], measure: str) -> Figure:
    with canvas() as drawn:
        points = {t: (np.array(list(c)), np.array(list(c.values()))) for t, c in curves.items()}
        _lines(drawn, points, "o")
        drawn.axes.set_xscale("log")
        drawn.axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        drawn.axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        drawn.axes.xaxis.set_minor_formatter(NullFormatter())
        drawn.label("training examples", MEASURES[measure], "y")
        return drawn.figure("Learning curves: where a line still rises, more examples will help.")


def losses(histories: Mapping[str, History]) -> Figure:
    with canvas() as drawn:
        _lines(drawn, {title: _by_epoch(each.training) for title, each in histories.items()})
        for history, color in zip(histories.values(), cycle(COLORS)):
            drawn.axes.plot(*_by_epoch(history.validation), "--", color=color)
        drawn.axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        drawn.label("epoch", "loss")
        dashed = any(history.validation for history in histories.values())
        return drawn.figure("Training loss" + ("; dashed, validation loss." if dashed else "."))


def _by_epoch(values: Sequence[float]) -> Curve:
    return np.arange(1.0, len(values) + 1), np.array(values)


def confusion(title: str, predictions: Predictions) -> Figure:
    """Of many labels, it shows the pairs that are confused most."""
    # Where a text has several labels, only a missed one counts as taken for a wrong one.
    truth, predicted = predictions.truth, predictions.predicted
    counts = (truth & ~predicted).T.astype(np.float32) @ (predicted & ~truth)
    worst = np.column_stack(np.unravel_index(np.argsort(-counts, None, "stable"), counts.shape))
    shown = sorted(list(dict.fromkeys(worst[: MATRIX_LABELS**2].ravel().tolist()))[:MATRIX_LABELS])
    if len(counts) <= MATRIX_LABELS:
        shown = list(range(len(counts)))
    np.fill_diagonal(counts, (truth & predicted).sum(axis=0))
    shares = (counts / np.maximum(truth.sum(axis=0), 1)[:, None])[np.ix_(shown, shown)]
    names = [short(predictions.labels[column]) for column in shown]
    size = 9.5 if len(shown) <= 8 else 7.5
    with canvas(5.8, min(5.6, 2.2 + 0.4 * len(shown))) as drawn:
        axes = drawn.axes
        axes.pcolormesh(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.05, edgecolors="white")
        for (row, column), count in np.ndenumerate(counts[np.ix_(shown, shown)]):
            color = "white" if shares[row, column] > 0.4 else COLORS[-1]
            text = f"{count:.0f}" if count else ""
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", c=color, size=size)
        ticks, slanted = np.arange(len(shown)) + 0.5, sum(map(len, names)) > 40
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        axes.set_xticks(ticks, names, minor=False, size=size, **slant)
        axes.set_yticks(ticks, names, size=size)
        axes.set(xlabel="answer", ylabel="true label", ylim=(len(shown), 0))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        some = f", for the {len(shown)} most confused of {len(counts):,} labels"
        return drawn.figure(f"Confusions of {title}{some if len(shown) < len(counts) else ''}.")


def embedding_map(vectors: Floats, labels: Sequence[str], encoder: str) -> Figure:
    flat = PCA(min(50, *vectors.shape), random_state=0).fit_transform(unit(vectors))
    perplexity = min(30, (len(flat) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=0)
    points, members = tsne.fit_transform(flat), np.array(labels, object)
    style: Any = {"s": np.clip(20_000 / len(points), 16, 40), "alpha": 0.8, "lw": 0}
    style["rasterized"] = True
    names, sizes = np.unique(members, return_counts=True)
    names = names[np.argsort(-sizes, kind="stable")]
    with canvas(11, 6.2) as drawn:
        dots = [
            drawn.axes.scatter(points[members == name, 0], points[members == name, 1], c=c, **style)
            for name, c in zip(names, cycle(COLORS))
        ]
        if len(names) <= len(COLORS):
            drawn.legend(dots, list(map(short, names)))
        else:  # colors repeat, so names stand in the map, where there is room
            taken, room = np.empty((0, 2)), np.ptp(points, axis=0) * (0.14, 0.04)
            halo = [patheffects.withStroke(linewidth=3, foreground="white")]
            for name in names[:NAMED_ON_MAP]:
                x, y = middle = np.median(points[members == name], axis=0)
                if not (np.abs(taken - middle) < room).all(axis=1).any():
                    taken = np.vstack([taken, middle])
                    drawn.axes.text(x, y, short(name), ha="center", size=8, path_effects=halo)
        drawn.axes.set_axis_off()
        caption = f"{len(points):,} examples as {encoder} sees them (t-SNE): near means alike."
        return drawn.figure(caption, wide=True)
