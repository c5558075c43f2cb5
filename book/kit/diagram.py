"""Boxes and arrows, for drawing a network before its code."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.text import Text

from reelib.plots import GREY, INK


def canvas(columns: float, rows: float, width: float = 7.0, row_height: float = 0.8) -> Axes:
    """A blank grid whose cell (0, 0) is at the top left."""
    ax = plt.subplots(figsize=(width, rows * row_height))[1]
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    ax.axis("off")
    return ax


def box(ax: Axes, x: float, y: float, label: str, color: str = GREY) -> Text:
    """Draw a label in a rounded box."""
    look = {"boxstyle": "round,pad=0.4", "fc": to_rgba(color, 0.2), "ec": color}
    return ax.text(x, y, label, ha="center", va="center", size=10, color=INK, bbox=look)


def arrow(ax: Axes, start: Text, end: Text, color: str = INK, style: str = "-") -> None:
    """Join two boxes, from edge to edge."""
    ends = {"patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    look = {"arrowstyle": "-|>", "color": color, "linestyle": style, "linewidth": 1.1}
    ax.annotate("", end.get_position(), start.get_position(), arrowprops=ends | look, zorder=4)
