"""Draw accuracy against speed, a panel for each data set: `plot.py RESULTS.json PLOT.png`."""

import json
import sys
from pathlib import Path

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from report import FASTEST, measured, runs_by_set, set_title, with_rivals

STYLES = {
    "ilk": ("#c2410c", "D"),
    "transformer": ("#1d4ed8", "o"),
    "static": ("#4b5563", "s"),
    "lexical": ("#047857", "^"),
}
MAX_COLUMNS = 3
# Where a label may go, best first: its offset in points, and its alignment.
PLACES = [
    (dx, dy, align)
    for rise in (0, 8, 16, 26, 38, 50)
    for dy in (rise, -rise)
    for dx, align in ((8, "left"), (-8, "right"), (0, "center"))
]


def point(row):
    return row["texts_per_s"], 100 * row["accuracy"]


def add_labels(axes, rows):
    """Give each label the first place that is inside the panel and covers nothing."""
    centers = [axes.transData.transform(point(row)) for row in rows]
    taken = [Bbox([center, center]).padded(9) for center in centers]
    labels = []
    for row, center in zip(rows, centers, strict=True):
        color = STYLES[row["family"]][0]
        title = row["title"] + ("*" if row["sampled"] else "")
        for dx, dy, align in [*PLACES, PLACES[0]]:
            style = {"textcoords": "offset points", "ha": align, "va": "center", "color": color}
            label = axes.annotate(title, point(row), (dx, dy), size=9, **style)
            box = label.get_window_extent()
            label.remove()
            near = ({"left": 0, "center": 0.5, "right": 1}[align], 0.5)  # Where its line starts.
            gap = Bbox([center, box.p0 + box.size * near])
            inside = all(axes.bbox.contains(*corner) for corner in box.corners())
            if inside and not box.count_overlaps(taken + labels) and not gap.count_overlaps(labels):
                break
        line = {"arrowstyle": "-", "color": color, "lw": 0.5, "relpos": near, "shrinkA": 0}
        leader = line if abs(dy) > 8 else None
        axes.annotate(title, point(row), (dx, dy), size=9, arrowprops=leader, **style)
        labels.append(box.padded(2))
        taken.append(gap)


def panel_title(name, runs):
    run, title = runs_by_set(runs)[name], set_title(name, runs)
    if not (ratios := run["sets"][name]["ratios"]):
        return title
    rows = with_rivals(measured(run, name))
    return (
        f"{title}\n{ratios['texts_per_s']:.1f} times the fastest transformer peer\n"
        f"built in {rows['ilk']['build_s']:.1f} s, against its {rows[FASTEST]['build_s']:.1f} s"
    )


def draw(runs, path):
    sets = {name: list(measured(run, name).values()) for name, run in runs_by_set(runs).items()}
    columns = min(len(sets), MAX_COLUMNS)
    lines = -(-len(sets) // columns)
    figure = Figure(figsize=(4.6 * columns, 3.6 * lines + 0.8), dpi=150, layout="constrained")
    FigureCanvasAgg(figure)
    panels = []
    for place, (name, rows) in enumerate(sets.items()):
        axes = figure.add_subplot(lines, columns, place + 1, sharex=panels[0] if panels else None)
        panels.append(axes)
        for row in rows:
            color, marker = STYLES[row["family"]]
            axes.scatter(*point(row), color=color, marker=marker, s=32, zorder=3)
        axes.set_title(panel_title(name, runs), size=10)
        axes.set(xscale="log", xlabel="texts a second (log scale)")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.margins(0.12)
        axes.grid(color="#e5e7eb")
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[::columns]:
        axes.set_ylabel("accuracy, %")
    note = "{cpu}, {cores} cores.".format(**runs[-1]["hardware"])
    if any(row["sampled"] for rows in sets.values() for row in rows):
        note += "  * On a sample of the test set."
    figure.supxlabel(note, size=8, color="#4b5563")
    figure.draw_without_rendering()
    figure.set_layout_engine("none")  # Labels are placed by pixel, so the panels must stay put.
    for axes, rows in zip(panels, sets.values(), strict=True):
        add_labels(axes, rows)
    figure.savefig(path)


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text())["runs"], sys.argv[2])
