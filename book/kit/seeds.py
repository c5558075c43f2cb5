"""Scores of repeated runs, drawn and tabled. Each table has a row for each seed."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from reelib.plots import COLORS, INK, SKY


def dots(scores: pd.DataFrame, label: str, ax: Axes | None = None) -> Axes:
    """Draw a row of dots for each column, one a seed, with a bar at their mean."""
    ax = ax or plt.subplots(figsize=(6, 0.8 + 0.34 * scores.shape[1]))[1]
    for row, (name, values) in enumerate(scores.items()):
        color = COLORS.get(name, SKY)
        ax.scatter(values, [row] * len(values), s=34, color=color, alpha=0.6, linewidths=0)
        ax.scatter(values.mean(), row, s=220, marker="|", color=INK, zorder=4)
    ax.set_yticks(range(scores.shape[1]), scores.columns)
    ax.set(xlabel=label, ylim=(scores.shape[1] - 0.5, -0.5))
    if scores.min(axis=None) >= 0:
        ax.set_xlim(0, 1.05 * scores.max(axis=None))
    return ax


def spread(scores: pd.DataFrame, digits: int) -> pd.Series:
    """Each column as "mean ± standard deviation"."""
    texts = {
        name: f"{values.mean():.{digits}f} ± {values.std():.{digits}f}"
        for name, values in scores.items()
    }
    return pd.Series(texts)
