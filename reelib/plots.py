"""One theme and one set of colours for every figure, and the plots that several pages share."""

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager
from numpy.typing import ArrayLike

# seaborn's "colorblind" palette.
PALETTE = [
    *("#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc"),
    *("#ca9161", "#fbafe4", "#949494", "#ece133", "#56b4e9"),
]
BLUE, ORANGE, GREEN, RED, PURPLE, BROWN, PINK, GREY, YELLOW, SKY = PALETTE
INK = "#262626"

# Seventeen colours cannot all be told apart, so each element also has a marker. Neighbours in the
# order of extraction, which cross in a profile, differ in both.
ELEMENT_COLORS = {
    **{"La": BLUE, "Ce": ORANGE, "Pr": GREEN, "Nd": PURPLE, "Pm": GREY, "Sm": RED, "Eu": SKY},
    **{"Gd": BROWN, "Tb": "#332288", "Dy": "#999933", "Ho": "#882255", "Y": INK, "Er": "#44aa99"},
    **{"Tm": "#ee6677", "Yb": "#117733", "Lu": "#7f5fd0", "Sc": "#663311"},
}
ELEMENT_MARKERS = dict(zip(ELEMENT_COLORS, "osD^vPX*<>phdosD^", strict=True))
LINE_STYLES = ["-", "--", ":", "-."]
MOST_WITHOUT_MARKERS = 5
LEGEND_ROWS = 12
# For users' own labels, which matplotlib's font lacks: those of Windows, macOS and Linux.
CHINESE_FONTS = ["Microsoft YaHei", "PingFang SC", "Noto Sans CJK SC", "Noto Sans CJK JP"]

# Names that share a colour never share a figure.
COLORS = {
    **ELEMENT_COLORS,
    **{"organic": RED, "aqueous": SKY},
    **{"truth": INK, "mean predictor": GREY, "stage alone": GREY, "ideal cascade": PINK},
    **{"HybridCascade": BLUE, "SAE-MBDFFN": RED, "MBDNN": ORANGE, "SAE-DNN": PURPLE, "DNN": SKY},
    **{"BPNN": BROWN, "SVR": GREY, "tree ensemble": GREEN},
    **{"ColorSensor": BLUE, "MRAB-CNN": RED, "RAB-CNN": ORANGE, "GA-ELM": PURPLE, "ELM": PINK},
    **{"BP": BROWN, "SVM": YELLOW, "LSSVM": BROWN, "GBDT": GREEN, "XGBoost": GREEN},
}


def use_theme() -> None:
    """Apply the book's look: seaborn's white grid, without the second that importing it takes."""
    installed = {font.name for font in fontManager.ttflist}
    look = {
        "font.family": ["DejaVu Sans", *(name for name in CHINESE_FONTS if name in installed)],
        "figure.figsize": (7, 3.4),
        "figure.dpi": 100,
        "figure.constrained_layout.use": True,
        "font.size": 10.8,
        "axes.labelsize": 10.8,
        "axes.titlesize": 10.8,
        "axes.linewidth": 1.25,
        "axes.prop_cycle": plt.cycler(color=PALETTE),
        "axes.spines.top": False,
        "axes.spines.right": False,
        "xtick.labelsize": 9.9,
        "ytick.labelsize": 9.9,
        "grid.color": "#e8e8e8",
        "grid.linewidth": 1,
        "legend.fontsize": 9.9,
        "legend.title_fontsize": 10.8,
        "patch.edgecolor": "white",
        "patch.force_edgecolor": True,
    }
    plt.style.use(["seaborn-v0_8-whitegrid", look])


def element_style(element: str, position: int = 0, marked: bool = True) -> dict[str, Any]:
    """An element's colour and marker, as keywords of `plot`. Other names go by their `position`."""
    color = ELEMENT_COLORS.get(element, PALETTE[position % len(PALETTE)])
    if not marked:
        return {"color": color}
    markers = list(ELEMENT_MARKERS.values())
    marker = ELEMENT_MARKERS.get(element, markers[position % len(markers)])
    return {
        "color": color,
        "marker": marker,
        "markersize": 5,
        "markevery": (position % 4 / 30, 0.13),
    }


def side_legend(ax: Axes) -> None:
    """Put the legend beside the axes, in as many columns as it needs."""
    entries = len(ax.get_legend_handles_labels()[1])
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), ncols=1 + (entries - 1) // LEGEND_ROWS)


def share_legend(axes: Sequence[Axes]) -> None:
    """Replace the legends of panels that show the same things with one for the figure."""
    for ax in axes:
        if legend := ax.get_legend():
            legend.remove()
    axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")


def literal(text: object) -> str:
    """A user's text as a label: matplotlib would read a pair of dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def profile(
    profiles: Any,
    labels: Iterable[object] | None = None,
    phase: str = "aqueous",
    elements: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each element along the cascade, with a line style for each case."""
    ax = ax or plt.subplots()[1]
    fractions = getattr(profiles, phase)
    stages = np.arange(1, fractions.shape[1] + 1)
    shown = [name for name in profiles.elements if elements is None or name in elements]
    for element in shown:
        position = profiles.elements.index(element)
        style = element_style(element, position, marked=len(shown) > MOST_WITHOUT_MARKERS)
        for number, (case, line) in enumerate(zip(fractions, cycle(LINE_STYLES))):
            label = None if number else literal(element)
            ax.plot(stages, case[:, position], linestyle=line, label=label, **style)
    for name, line in zip(() if labels is None else labels, cycle(LINE_STYLES)):
        ax.plot([], [], linestyle=line, color=INK, label=literal(name))
    ax.set(xlabel="Stage", ylabel=f"Mole fraction, {phase} phase", xlim=(1, len(stages)))
    side_legend(ax)
    return ax


def parity(
    truth: ArrayLike, predicted: ArrayLike, unit: str, color: str = BLUE, ax: Axes | None = None
) -> Axes:
    """Draw predictions against assays, with the line on which they agree."""
    ax = ax or plt.subplots(figsize=(4, 3.6))[1]
    truth, predicted = np.ravel(truth), np.ravel(predicted)
    ax.axline((np.nanmin(truth),) * 2, slope=1, color=GREY, linewidth=1)
    ax.scatter(truth, predicted, s=12, color=color, alpha=0.6, linewidths=0)
    ax.set(xlabel=f"Assayed, {literal(unit)}", ylabel=f"Predicted, {literal(unit)}")
    return ax
