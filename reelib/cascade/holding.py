"""How long advised flows keep a plant on specification, when the pumps do not deliver them."""

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.dynamics import integrate
from reelib.cascade.hybrid.estimator import HybridCascade
from reelib.cascade.hybrid.plant import FittedPlant
from reelib.cascade.sizing import Purity, impurity_limits
from reelib.cascade.steady import Profiles

USUAL_METER_ERROR = 0.005  # assumed: an ordinary flow meter
# In holdups. The last is over ten years of one-hour stages, by when any cascade has settled.
_TIMES = np.append(0, np.geomspace(0.1, 1e5, 61))
_TOLERANCE = 1e-3  # of a step; the answer is given to two digits
_CASES_AT_ONCE = 100  # bounds the memory


def hours_on_specification(
    hybrid: HybridCascade,
    advice: pd.DataFrame,
    purity: Purity = 0.999,
    meter_error: float = USUAL_METER_ERROR,
    holdup: float = 1.0,
) -> pd.Series:
    """The hours until a product leaves its specification, if both flow meters are off.

    The plant starts settled at the advised flows. Then one flow runs high and the other low, in
    whichever order spoils a product sooner. The stages keep the settings that they had at first.

    Parameters
    ----------
    hybrid, advice, purity
        A fitted `HybridCascade`, the table that `advise` gave, and the purity asked for there.
    meter_error
        How far each flow is off, as a fraction of it.
    holdup
        The hours of feed that a stage holds. The answer is in proportion to it.

    Returns
    -------
    Series
        Hours for each case: inf if it never leaves, and NaN if it is not feasible.
    """
    if not (0 <= meter_error < 0.1 and 0 < holdup < np.inf):
        raise ValueError(
            f"meter_error is {meter_error} and holdup is {holdup}; give a fraction such as 0.005, "
            "and a positive number of hours"
        )
    limits, hours = impurity_limits(purity), np.full(len(advice), np.nan)
    feasible = np.flatnonzero(advice["feasible"])
    for first in range(0, len(feasible), _CASES_AT_ONCE):
        rows = feasible[first : first + _CASES_AT_ONCE]
        hours[rows] = holdup * _holdups(hybrid.plant_, advice.iloc[rows], limits, meter_error)
    return pd.Series(hours, advice.index, name="hours_on_specification")


def _holdups(
    plant: FittedPlant, advice: pd.DataFrame, limits: np.ndarray, meter_error: float
) -> np.ndarray:
    metered, _ = plant.points(advice)
    points = metered.exporting(metered.export + advice["drift"].to_numpy())
    start = plant.solve(points)
    to_impurity = np.array([-1, 1])  # the products' logits are of the extracted elements
    predicted = expit(to_impurity * plant.respond(start, plant.products).logit)
    export_error = meter_error * (points.extractant + points.scrub)
    soonest = np.full(len(points), np.inf)
    for error in (export_error, -export_error):
        off = points.exporting(points.export + error)
        run = integrate(off, start.profiles, start.settings, _TIMES, tolerance=_TOLERANCE)
        by_stage = (-1, *run.aqueous.shape[2:])
        every = Profiles(run.elements, run.aqueous.reshape(by_stage), run.organic.reshape(by_stage))
        impurity = expit(to_impurity * plant.products.logits(every)).reshape(len(points), -1, 2)
        # What the model adds to the balances, such as an impurity floor, stays as it was.
        impurity += predicted[:, None] - impurity[:, :1]
        log_excess = np.log(np.maximum(impurity / limits, 1e-300)).max(axis=2)
        soonest = np.minimum(soonest, [_first_crossing(curve) for curve in log_excess])
    return soonest


def _first_crossing(curve: np.ndarray) -> float:
    """The time at which a curve over `_TIMES` first rises through zero. NaN counts as above it."""
    above = np.flatnonzero(~(curve <= 0))
    if not above.size:
        return np.inf
    around = slice(max(above[0] - 1, 0), above[0] + 1)
    return float(np.interp(0, np.nan_to_num(curve[around], nan=1e9), _TIMES[around]))
