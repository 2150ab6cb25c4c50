"""Matplotlib figures as images in a page. Importing this module imports Matplotlib."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ilk.reports.page import Figure

COLORS = (
    *("#1f5fbf", "#e07b00", "#1a9266", "#c43b4e", "#7d54b8"),
    *("#1a9fb8", "#8c6d46", "#d66bb0", "#8a9a1b", "#39424e"),
)
GRAY = "#98a2b0"
LABEL_CHARACTERS = 28
_STYLE: Any = {
    "text.parse_math": False,  # a label such as $5 or $10 is not a formula
    "svg.fonttype": "none",  # the browser has fonts for every script
    "svg.hashsalt": "ilk",
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": "#1c2430",
    "axes.edgecolor": GRAY,
    "axes.labelcolor": "#566172",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e7eaef",
    "xtick.color": GRAY,
    "ytick.color": GRAY,
    "xtick.labelcolor": "#39424e",
    "ytick.labelcolor": "#39424e",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.linewidth": 1.6,
}
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\ufffe\uffff\u2028-\u202e\u2066-\u2069]")


def short(label: str) -> str:
    label = _NOT_XML.sub(" ", label)
    return label if len(label) <= LABEL_CHARACTERS else label[: LABEL_CHARACTERS - 1] + "\u2026"


class Canvas:
    def __init__(self, width: float, height: float) -> None:
        self._figure = matplotlib.figure.Figure((width, height), dpi=130, layout="constrained")
        self.axes: Axes = self._figure.subplots()

    def label(self, x: str, y: str, percent: str = "") -> None:
        """`percent` names the axes that show shares: "x", "y" or "xy"."""
        self.axes.set(xlabel=x, ylabel=y)
        self.axes.grid()
        for axis in percent:
            getattr(self.axes, f"{axis}axis").set_major_formatter(PercentFormatter(1))

    def legend(self, handles: Sequence[Any], names: Sequence[str]) -> None:
        columns = 3 if max(map(len, names), default=0) <= 20 else 2
        self._figure.legend(handles, names, loc="outside lower center", ncols=columns)

    def figure(self, caption: str, wide: bool = False) -> Figure:
        file = io.BytesIO()
        self._figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        return Figure(file.getvalue(), caption, "svg+xml", wide)


@contextmanager
def canvas(width: float = 5.8, height: float = 4.2) -> Iterator[Canvas]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Canvas(width, height)
