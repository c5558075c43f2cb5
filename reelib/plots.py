"""One theme and one set of colours for every figure, and the plots that several pages share."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

PALETTE = sns.color_palette("colorblind").as_hex()
BLUE, ORANGE, GREEN, RED, PURPLE, BROWN, PINK, GREY, YELLOW, SKY = PALETTE
INK = "#262626"

# Names that share a colour never share a figure.
COLORS = {
    **{"La": BLUE, "Ce": ORANGE, "Pr": GREEN, "Nd": PURPLE, "organic": RED, "aqueous": SKY},
    **{"truth": INK, "mean predictor": GREY, "stage alone": GREY, "ideal cascade": PINK},
    **{"HybridCascade": BLUE, "SAE-MBDFFN": RED, "MBDNN": ORANGE, "SAE-DNN": PURPLE, "DNN": SKY},
    **{"BPNN": BROWN, "SVR": GREY, "tree ensemble": GREEN},
    **{"ColorSensor": BLUE, "MRAB-CNN": RED, "RAB-CNN": ORANGE, "GA-ELM": PURPLE, "ELM": PINK},
    **{"BP": BROWN, "SVM": YELLOW, "LSSVM": BROWN, "GBDT": GREEN, "XGBoost": GREEN},
}


def use_theme() -> None:
    """Apply the book's seaborn theme."""
    look = {
        "figure.figsize": (7, 3.4),
        "figure.dpi": 100,
        "figure.constrained_layout.use": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
    }
    sns.set_theme(context="notebook", style="whitegrid", palette=PALETTE, font_scale=0.9, rc=look)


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
    styles = ["-", "--", ":", "-."]
    for i, element in enumerate(profiles.elements):
        if elements is None or element in elements:
            color = COLORS.get(element, PALETTE[i % len(PALETTE)])
            for k, case in enumerate(fractions):
                label = None if k else literal(element)
                ax.plot(stages, case[:, i], styles[k % 4], color=color, label=label)
    for k, name in enumerate(() if labels is None else labels):
        ax.plot([], [], styles[k % 4], color=INK, label=literal(name))
    ax.set(xlabel="Stage", ylabel=f"Mole fraction, {phase} phase", xlim=(1, len(stages)))
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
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
