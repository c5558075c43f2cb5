"""The scale on which assays are compared with a model, and how far off each one is."""

import numpy as np
from scipy.special import expit, log_ndtr

from reelib.io.assays import Assays

FREEDOM = 6  # of Student's t, whose tails let a mistyped assay count for almost nothing
PLAIN = 100.0  # a floor so high that the scale is simply the fraction


def as_fractions(assays: Assays) -> tuple[np.ndarray, np.ndarray]:
    """Check that assays are fractions, and take an exact 0 or 1 as a bound, since it is clipped."""
    values, side = assays.values, assays.side.copy()
    outside = (np.abs(values - 0.5) > 0.6).sum(axis=0)
    for j in np.flatnonzero(outside > 1 + 0.1 * np.isfinite(values).sum(axis=0)):
        raise ValueError(
            f"column {assays.names[j]}: the assays reach {np.nanmax(values[:, j]):g}; "
            "give mole fractions from 0 to 1, not per cents"
        )
    side[(values == 0) & (side == 0)], side[(values == 1) & (side == 0)] = -1, 1
    # A clipped assay says only that the impurity is below what the laboratory can see.
    impurity = np.minimum(values, 1 - values)
    least = np.where(impurity > 0, impurity, 1e-3).min(axis=0).clip(max=1e-3) / 2
    return np.where(impurity == 0, np.abs(values - least), values), side


def stretch(fraction: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """A scale that is logarithmic in the impurity down to `floor`, and linear below it."""
    return np.arcsinh(fraction / floor) - np.arcsinh((1 - fraction) / floor)


def stretch_slope(fraction: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The slope of `stretch`."""
    return 1 / np.hypot(fraction, floor) + 1 / np.hypot(1 - fraction, floor)


def unstretch(value: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The inverse of `stretch`, kept within [0, 1]."""
    half = np.clip(value, -60, 60) / 2
    return np.clip(0.5 + np.tanh(half) * np.hypot(0.5, floor * np.cosh(half)), 0, 1)


def misses(
    logit: np.ndarray, values: np.ndarray, side: np.ndarray, floor: np.ndarray, sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each assay's miss in standard deviations, and how fast a rise in the logit reduces it.

    A bound's miss is the normal deviate that is as unlikely. Both are 0 for an assay not taken.
    """
    fraction = expit(logit)
    miss = (stretch(values, floor) - stretch(fraction, floor)) / sd
    slope = stretch_slope(fraction, floor) * fraction * (1 - fraction) / sd
    bound = side != 0
    inside = np.clip(-side[bound] * miss[bound], -1e4, 8)
    log_chance = log_ndtr(inside)
    deviate = np.sqrt(-2 * log_chance)
    hazard = np.exp(-(inside**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
    miss[bound], slope[bound] = side[bound] * deviate, slope[bound] * hazard / deviate
    taken = ~np.isnan(miss)
    return np.where(taken, miss, 0), np.where(taken, slope, 0)


def cost(miss: np.ndarray) -> np.ndarray:
    """Minus the log likelihood of each miss."""
    return (FREEDOM + 1) / 2 * np.log1p(miss**2 / FREEDOM)


def spread(residuals: np.ndarray, pools: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, by a quantile that a few wild values do not move.

    A column with few values leans on the others in its pool.
    """
    size, counts = np.abs(residuals), np.isfinite(residuals).sum(axis=0)
    sd = np.empty(len(pools))
    for j, pool in enumerate(pools):
        own, shared = (
            np.nanquantile(part, 0.8) / 1.2816 if np.isfinite(part).any() else np.nan
            for part in (size[:, j], size[:, pools == pool])
        )
        sd[j] = np.sqrt((counts[j] * np.nan_to_num(own) ** 2 + 30 * shared**2) / (counts[j] + 30))
    return sd


def best_floor(logit: np.ndarray, values: np.ndarray) -> float:
    """The likeliest floor for one product's assays: where their noise stops being relative."""
    taken = ~np.isnan(values)
    fraction, values = expit(logit[taken])[:, None], values[taken, None]
    # Rounding is noise too, so the floor lies above the last digit written.
    digits = next((d for d in range(2, 13) if np.allclose(values, values.round(d), 0, 1e-15)), 13)
    floors = np.geomspace(10.0 ** (1 - digits), 0.3, 13)
    if len(values) < 8:
        return max(1e-5, floors[0])
    residuals = stretch(values, floors) - stretch(fraction, floors)
    sd = np.maximum(spread(residuals, np.arange(len(floors))), 1e-9)
    costs = cost(residuals / sd) + np.log(sd / stretch_slope(values, floors))
    # A high floor gives up the purest rows' digits, so it must be clearly likelier.
    return float(floors[np.argmin(costs.mean(axis=0) + np.linspace(0, 1, len(floors)))])
