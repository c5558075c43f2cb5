"""What noisy flow meters say about the true export fraction.

Operators hold the export close to the cut, on the main product's side. That habit, learned from the
training rows, is often sharper than the meters, so the two are combined by Bayes's rule.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from reelib.cascade.case import Points, numbers, stated_exports

NEGLIGIBLE = 5e-5  # an error in the export fraction that does not move the front
CONVINCING = 7  # ln of the odds at which a table's flows are taken as exact
STATED = 2  # how many of the causes of bias are the stated fractions
_LEVELS = (np.arange(32) + 0.5) / 32
_WIDE = 0.02  # the share of belief kept for exports that the plant was never run at


def readings(cases: pd.DataFrame, points: Points) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the row's measurements of its export, and the possible causes of a bias in it.

    The first two causes are how far each stated fraction is from the flows', so that their weights
    say which to believe. The rest are the two meters and the feed's assay.
    """
    stated = list(stated_exports(cases).values()) or [points.export]
    apart = np.array([stated[0], stated[-1]]).T - points.export[:, None]
    apart = np.nan_to_num(np.where(np.isnan(apart), apart[:, ::-1], apart))
    causes = np.column_stack([apart, points.extractant, points.scrub, points.feed])
    return points.export + apart.sum(axis=1) / 4, causes


def bias_priors(n_elements: int) -> tuple[np.ndarray, np.ndarray]:
    """The usual size of each cause's weight, and its group."""
    group = np.repeat([0, 1, 2], [STATED, 2, n_elements])
    return np.array([0.4, 0.005, 0.003])[group], group


def product_modes(cases: pd.DataFrame) -> np.ndarray:
    """Each row's main product: 0 organic, 1 aqueous, or 2 if it is not given."""
    if "product_mode" not in cases:
        return np.full(len(cases), 2)
    modes = numbers(cases, ["product_mode"])[:, 0]
    return np.where((modes == 0) | (modes == 1), modes, 2).astype(int)


def habits(gaps: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """Quantiles of the export less the extracted feed, for each of the three product modes."""
    levels = np.linspace(0, 1, int(np.clip(np.sqrt(len(gaps)), 3, 25)))
    chosen = [modes == mode if np.sum(modes == mode) >= 8 else modes >= 0 for mode in range(3)]
    quantiles = np.array([np.quantile(gaps[rows], levels) for rows in chosen])
    return quantiles + 1e-7 * levels


def weigh(
    habits: np.ndarray, metered: np.ndarray, sd: np.ndarray, written: np.ndarray
) -> tuple[np.ndarray, float]:
    """Equally likely true gaps of each row, and ln of the odds that the written gaps are exact."""
    gaps, evidence = np.empty((len(sd), len(_LEVELS))), 0.0
    for row, (habit, gap, size) in enumerate(zip(habits, metered, sd.clip(1e-6), strict=True)):
        edges = np.sort(np.append(gap + size * np.linspace(-6, 6, 49), habit))
        mass = _density(habit, (edges[1:] + edges[:-1]) / 2) * np.diff(ndtr((edges - gap) / size))
        gaps[row] = np.interp(_LEVELS * mass.sum(), np.append(0, mass.cumsum()), edges)
        evidence += np.log(_density(habit, written[row]) / mass.sum())
    return gaps, evidence


def _density(habit: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    inside = np.hstack([0, 1 / (np.diff(habit) * (len(habit) - 1)), 0])[habit.searchsorted(gaps)]
    return (1 - _WIDE) * inside + _WIDE * 0.02 / (np.pi * (gaps**2 + 0.02**2))
