"""The assays' noise: the scale on which it is even, its size, and how far off each assay is.

An assay from inside the cascade has an error of fixed size. A product is assayed for its impurity,
so its error is relative, down to a `knee` below which the laboratory sees no better. On the scale

    asinh(x / knee) − asinh((1 − x) / knee)

both kinds have an error of one size everywhere: it is a variance-stabilising transform.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_ndtr

from reelib.io.assays import Assays
from reelib.outliers import robust_scale

# The noise follows Student's t, whose tails let a mistyped assay count for almost nothing.
DEGREES_OF_FREEDOM = 6
LINEAR_KNEE = 100.0  # so high that the scale is proportional to the fraction
USUAL_KNEE, HIGHEST_KNEE = 1e-5, 0.3  # for a product; assumed
LEAST_ASSAYS_FOR_KNEE = 8
# No laboratory is better than this: in mole fraction, and relative to a product's impurity.
FINEST_ASSAY, FINEST_PRODUCT_ASSAY = 1e-5, 1e-3
BOUNDS_ONLY_FACTOR = 100  # times the finest noise, for a column that shows none of its own
POOLED_ASSAYS = 30  # a column's noise leans on its fellows' as if on this many of its own assays
DETECTION_LIMIT = 1e-3  # the most that an assay of exactly 0 is taken to hide


def as_fractions(assays: Assays) -> Assays:
    """Check that assays are fractions, and take an exact 0 or 1 as a bound, since it is clipped."""
    values, side = assays.values, assays.side.copy()
    # A few wild values are typing errors, which the fit points out. Many mean another unit.
    outside = ((values < -0.1) | (values > 1.1)).sum(axis=0)
    for column in np.flatnonzero(outside > 1 + 0.1 * np.isfinite(values).sum(axis=0)):
        raise ValueError(
            f"column {assays.names[column]}: the assays reach {np.nanmax(values[:, column]):g}; "
            "give mole fractions from 0 to 1, not per cents"
        )
    side[(values == 0) & (side == 0)] = -1
    side[(values == 1) & (side == 0)] = 1
    impurity = np.minimum(values, 1 - values)
    least_seen = np.where(impurity > 0, impurity, np.inf).min(axis=0).clip(max=DETECTION_LIMIT)
    values = np.where(impurity == 0, np.abs(values - least_seen / 2), values)
    return Assays(assays.names, values, side)


def to_scale(fraction: np.ndarray, knee: np.ndarray) -> np.ndarray:
    """The variance-stabilising transform."""
    return np.arcsinh(fraction / knee) - np.arcsinh((1 - fraction) / knee)


def scale_slope(fraction: np.ndarray | float, knee: np.ndarray) -> np.ndarray:
    """The slope of `to_scale`."""
    return 1 / np.hypot(fraction, knee) + 1 / np.hypot(1 - fraction, knee)


def from_scale(value: np.ndarray, knee: np.ndarray) -> np.ndarray:
    """The inverse of `to_scale`, kept within [0, 1]."""
    half = np.clip(value, -60, 60) / 2
    return np.clip(0.5 + np.tanh(half) * np.hypot(0.5, knee * np.cosh(half)), 0, 1)


def unit_of(knee: np.ndarray) -> np.ndarray:
    """The scale's length for one mole fraction or, for a product, for one e-fold of impurity."""
    return np.where(knee == LINEAR_KNEE, 2 / LINEAR_KNEE, 1.0)


def finest(knee: np.ndarray) -> np.ndarray:
    """The least noise that each column can have, on its scale."""
    least = np.where(knee == LINEAR_KNEE, FINEST_ASSAY, FINEST_PRODUCT_ASSAY)
    return least * scale_slope(0.5, knee)


def cost(residual: np.ndarray) -> np.ndarray:
    """Minus the log likelihood of each residual, which is in standard deviations."""
    return (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(residual**2 / DEGREES_OF_FREEDOM)


def robust_weight(residual: np.ndarray) -> np.ndarray:
    """The factor on a residual that turns `cost` into iteratively reweighted least squares."""
    return np.sqrt((DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + residual**2))


@dataclass(frozen=True)
class Residuals:
    """Each assay less the model, in standard deviations, and how fast the model's logit cuts it.

    A bound's residual is the normal deviate that is as unlikely. Both are 0 for an assay not taken.
    """

    values: np.ndarray
    by_logit: np.ndarray


@dataclass(frozen=True)
class ColumnNoise:
    """Each column's knee, and its standard deviation on the scale with that knee."""

    knee: np.ndarray
    sd: np.ndarray

    @classmethod
    def estimate(
        cls, assays: Assays, logits: np.ndarray, products: np.ndarray, shrinkage: np.ndarray | float
    ) -> ColumnNoise:
        """From a fit's residuals, which fitting has made smaller by the factor `shrinkage`."""
        exact = assays.exact
        knee = np.full(len(products), LINEAR_KNEE)
        for column in np.flatnonzero(products):
            knee[column] = likeliest_knee(expit(logits[:, column]), exact[:, column])
        residuals = to_scale(exact, knee) - to_scale(expit(logits), knee)
        sd, least = pooled_sd(residuals / shrinkage, pools=knee), finest(knee)
        return cls(knee, np.where(np.isnan(sd), BOUNDS_ONLY_FACTOR * least, np.maximum(sd, least)))

    def residuals(self, assays: Assays, logits: np.ndarray) -> Residuals:
        """Compare the assays with a model's logits. Bounds enter as censored values."""
        fraction = expit(logits)
        residual = (to_scale(assays.values, self.knee) - to_scale(fraction, self.knee)) / self.sd
        by_logit = scale_slope(fraction, self.knee) * fraction * expit(-logits) / self.sd

        bound = assays.side != 0
        side = assays.side[bound]
        within = np.clip(-side * residual[bound], -1e4, 8)  # past these the chance rounds to 0 or 1
        log_chance = log_ndtr(within)
        deviate = np.sqrt(-2 * log_chance)
        hazard = np.exp(-(within**2) / 2 - log_chance) / np.sqrt(2 * np.pi)
        residual[bound] = side * deviate
        by_logit[bound] *= hazard / deviate

        taken = ~np.isnan(residual)
        return Residuals(np.where(taken, residual, 0), np.where(taken, by_logit, 0))

    def log_width(self, assays: Assays) -> float:
        """Σ ln(each exact assay's standard deviation as a fraction), for the likelihood."""
        return float(np.nansum(np.log(self.sd / scale_slope(assays.exact, self.knee))))


def pooled_sd(residuals: np.ndarray, pools: np.ndarray) -> np.ndarray:
    """Each column's robust standard deviation, shrunk towards that of the columns in its pool."""
    counts = np.isfinite(residuals).sum(axis=0)
    sd = np.full(len(pools), np.nan)
    for pool in np.unique(pools[counts > 0]):
        columns = pools == pool
        shared = robust_scale(residuals[:, columns], axis=None)
        own = np.zeros(len(pools))
        own[columns & (counts > 0)] = robust_scale(residuals[:, columns & (counts > 0)])
        variance = (counts * own**2 + POOLED_ASSAYS * shared**2) / (counts + POOLED_ASSAYS)
        sd[columns] = np.sqrt(variance[columns])
    return sd


def likeliest_knee(fitted: np.ndarray, assayed: np.ndarray) -> float:
    """The impurity below which one product's noise stops being relative."""
    taken = ~np.isnan(assayed + fitted)
    fitted, assayed = fitted[taken, None], assayed[taken, None]
    # Rounding is noise too, so the knee lies above the last digit written.
    decimals = next(
        (d for d in range(2, 13) if np.allclose(assayed, assayed.round(d), 0, 1e-15)), 13
    )
    knees = np.geomspace(10.0 ** (1 - decimals), HIGHEST_KNEE, 13)
    if len(assayed) < LEAST_ASSAYS_FOR_KNEE:
        return max(USUAL_KNEE, knees[0])
    residuals = to_scale(assayed, knees) - to_scale(fitted, knees)
    sd = np.maximum(robust_scale(residuals), 1e-9)
    costs = cost(residuals / sd) + np.log(sd / scale_slope(assayed, knees))
    # A high knee gives up the purest rows' digits, so it must be clearly likelier.
    return float(knees[np.argmin(costs.mean(axis=0) + np.linspace(0, 1, len(knees)))])
