"""The two products: a floor under their impurity, and how well held-out assays bear the model out.

Entrainment, leaks and dirty reagents put impurity into a product that no stage can take out. With
a floor ε, a product of composition x becomes (1 − ε) x + ε c, where c is the feed's foreign
elements in their own proportions. Arrays of two are for the organic and then the aqueous product.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtri

from reelib.cascade.hybrid import noise
from reelib.cascade.quantities import Quantities
from reelib.cascade.steady import Profiles, Solution
from reelib.outliers import robust_scale

NAMES = ("organic", "aqueous")
FLOOR_SD = 0.02  # the prior's, before any assay; assumed
SECANT_DEVIATIONS = 2.5  # the margin that advice keeps
# A product is verified by at least this many held-out assays, which the model predicts with a
# standard deviation of less than a factor of two in the impurity. Both are assumed.
LEAST_ASSAYS = 5
LARGEST_LOG_ERROR = np.log(2)
ERROR_CONFIDENCE = 0.8  # a product's error is stated at this upper confidence limit


@dataclass(frozen=True)
class ProductCheck:
    """What one product's assays say of the model, each predicted by a fit without its row.

    Attributes
    ----------
    n_assays
        How many assays of the product's impurity tested the model. Bounds do not count.
    floor
        The impurity that no choice of flows removes, as a mole fraction.
    log_error
        The standard deviation of ln(assayed / predicted impurity), well above `knee`.
    knee
        The impurity below which the error stops being relative and stays at `log_error × knee`.
    purest
        The least impurity that was assayed. A bound such as "<0.0001" counts at its value.
    verified
        Whether enough assays were predicted well enough.
    """

    n_assays: int = 0
    floor: float = 0.0
    log_error: float = np.nan
    knee: float = np.nan
    purest: float = np.nan
    verified: bool = False

    @classmethod
    def of(
        cls, values: np.ndarray, side: np.ndarray, residuals: np.ndarray, knee: float, floor: float
    ) -> Self:
        """From one column of `Assays`, and its held-out residuals on the scale with this knee."""
        impurities = np.minimum(values, 1 - values).clip(0)
        at_most = np.isfinite(values) & (side != np.where(values < 0.5, 1, -1))
        purest = float(impurities[at_most].min()) if at_most.any() else np.nan
        tested = np.isfinite(residuals)
        count = int(tested.sum())
        if not count:
            return cls(floor=floor, purest=purest)
        # Few residuals may all be small by chance.
        widening = np.sqrt(count / chdtri(count, ERROR_CONFIDENCE))
        log_error = float(robust_scale(residuals[tested]) * widening)
        usual = max(np.median(impurities[tested]), 1e-300)
        close = log_error * np.hypot(1, knee / usual) < LARGEST_LOG_ERROR
        verified = bool(count >= LEAST_ASSAYS and close)
        return cls(count, floor, log_error, knee, purest, verified)

    def error_at(self, impurity: np.ndarray | float) -> np.ndarray:
        """The held-out error of ln(impurity) at this level, or NaN without assays."""
        return self.log_error * np.hypot(1, self.knee / impurity)

    def reach(self, impurity: np.ndarray, fit_sd: np.ndarray, deviations: float) -> np.ndarray:
        """ln(highest / predicted impurity), for a fit with this doubt; NaN if not verified.

        The relative and the absolute error add in quadrature as impurities, not as logarithms:
        far below the knee, the second is many times the impurity but still only a trace.
        """
        if not self.verified:
            return np.full(len(impurity), np.nan)
        with np.errstate(over="ignore"):
            relative = np.expm1(deviations * np.hypot(fit_sd, self.log_error))
        absolute = deviations * self.log_error * self.knee / impurity
        return np.log1p(np.minimum(np.hypot(relative, absolute), np.finfo(float).max))


def impurity_columns(wanted: Quantities, extracted: np.ndarray, n_stages: int) -> np.ndarray:
    """Which quantities measure each product's impurity, shaped (product, quantity).

    Such a quantity sets foreign elements alone against the rest, and counts the one at the cut.
    """
    found = np.zeros((len(NAMES), len(wanted)), dtype=bool)
    for product, (phase, foreign) in enumerate([(1, ~extracted), (0, extracted)]):
        nearest = np.flatnonzero(foreign)[-1 if phase else 0]
        for side in (wanted.inside, wanted.outside):
            found[product] |= side[:, nearest] & ~side[:, ~foreign].any(axis=1)
        found[product] &= wanted.is_product(n_stages) & (wanted.phase == phase)
        found[product] &= (wanted.inside | wanted.outside)[:, ~foreign].any(axis=1)
    return found


def with_floors(solution: Solution, floors: np.ndarray, extracted: np.ndarray) -> Profiles:
    """The profiles, with each product's floor mixed in."""
    if not floors.any():
        return solution.profiles
    organic_floor, aqueous_floor = floors
    feed = solution.points.feed
    aqueous, organic = solution.aqueous.copy(), solution.organic.copy()
    organic[:, -1] += organic_floor * (_part(feed, ~extracted) - organic[:, -1])
    aqueous[:, 0] += aqueous_floor * (_part(feed, extracted) - aqueous[:, 0])
    return Profiles(solution.points.elements, aqueous, organic)


@dataclass(frozen=True)
class FloorSlopes:
    """Slopes of logits with the floors: in the logits without them, and in the two floors.

    They are shaped (row, quantity) and (row, quantity, product).
    """

    by_logit: np.ndarray
    by_floor: np.ndarray


def floor_slopes(
    solution: Solution, wanted: Quantities, floors: np.ndarray, extracted: np.ndarray
) -> FloorSlopes:
    """Differentiate `with_floors`, taking a quantity's inside + outside as fixed."""
    shape = len(solution.points), len(wanted)
    by_logit, by_floor = np.ones(shape), np.zeros((*shape, len(NAMES)))
    at_an_end = wanted.is_product(solution.aqueous.shape[1])
    for product, (phase, foreign) in enumerate([(1, ~extracted), (0, extracted)]):
        columns = at_an_end & (wanted.phase == phase)
        own, floor = wanted.take(columns), floors[product]
        stray = _part(solution.points.feed, foreign)
        inside, outside = np.maximum(own.amounts(solution), 1e-100)
        gained_inside = stray @ own.inside.T - inside
        gained_outside = stray @ own.outside.T - outside
        new_inside = inside + floor * gained_inside
        new_outside = outside + floor * gained_outside
        moved = (1 - floor) * inside * outside / (inside + outside)
        by_logit[:, columns] = moved * (1 / new_inside + 1 / new_outside)
        by_floor[:, columns, product] = gained_inside / new_inside - gained_outside / new_outside
    return FloorSlopes(by_logit, by_floor)


def secant_slopes(by_floor: np.ndarray, floor_sd: np.ndarray, deviations: float) -> np.ndarray:
    """Slopes in the floors that are exact at this many standard deviations.

    A floor of δ on an impurity of m moves the logit by ln(1 + δ / m), far less than the tangent's
    δ / m when the product is much purer than any assay.
    """
    reach = np.abs(by_floor) * floor_sd * deviations + 1e-12
    return by_floor * np.log1p(reach) / reach


def candidate_floors(impurities: np.ndarray) -> np.ndarray:
    """Floors worth trying: fractions of the impurity that the purest tenth of the assays show."""
    low = np.nanquantile(impurities, 0.1).clip(0, noise.HIGHEST_KNEE)
    return low * np.array([0.03, 0.1, 0.3, 0.6, 1.0])


def _part(feed: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """These elements in the feed's proportions, or evenly if the feed has none."""
    amounts = (feed + 1e-12) * elements
    return amounts / amounts.sum(axis=1, keepdims=True)
