"""Line charts."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from jaxvision.errors import UserError

_MAX_LEGEND = 12
_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".pdf")


class Chart(NamedTuple):
    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[Any, Any]]
    """The x and y values of each line, by name."""
    options: Mapping[str, Any] = {}
    """For Matplotlib's `Axes.set`, such as `ylim`."""


def _label_plainly(axis: Any) -> None:
    """Labels a log axis with plain numbers, because formulas are turned off here."""
    if axis.get_scale() == "log":
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.4)))


def _draw(axes: Any, chart: Chart) -> None:
    drawn = [axes.plot(x, y, marker="o" if len(x) < 15 else "")[0] for x, y in chart.lines.values()]
    axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label, **chart.options)
    _label_plainly(axes.xaxis)
    _label_plainly(axes.yaxis)
    axes.grid(alpha=0.3)
    if drawn:
        # Named here, because Matplotlib would hide a line whose own label starts with "_".
        axes.legend(drawn[:_MAX_LEGEND], list(chart.lines)[:_MAX_LEGEND], fontsize="small")


def save_charts(path: Path, *charts: Chart) -> None:
    """Draws the charts side by side, three to a row."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(f"{path}: a chart is saved as one of {', '.join(_SUFFIXES)}")
    columns, rows = min(len(charts), 3), math.ceil(len(charts) / 3)
    # A class may be called "$5", which is not a formula.
    with matplotlib.rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}):
        figure = Figure(figsize=(5.2 * columns, 4 * rows), layout="constrained")
        for place, chart in enumerate(charts, start=1):
            _draw(figure.add_subplot(rows, columns, place), chart)
        figure.savefig(path, dpi=100)
