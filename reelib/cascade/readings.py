"""From a few readings to the whole profile, through the export fraction that explains them.

The profile is a step function of the export fraction, but moves evenly with its position,
asinh((export − cut) / smallest impurity). So every search and integral runs over that.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import pchip_interpolate
from scipy.special import entr, expit, ndtri, softmax

from reelib.cascade.case import Points, raise_first
from reelib.cascade.quantities import PHASES, Quantities
from reelib.cascade.reading_table import Readings, read_readings
from reelib.cascade.steady import Profiles, Solution

if TYPE_CHECKING:
    from reelib.cascade.hybrid.estimator import HybridCascade

DRIFT = 0.01
MISFIT = 5.0
# What a fit has no term for compounds from stage to stage, so its sd is a share of ln(trace).
UNMODELLED = 0.012


class Belief(NamedTuple):
    """The true export fraction's low, middle and high value by case, and the readings' misfit."""

    low: np.ndarray
    middle: np.ndarray
    high: np.ndarray
    misfit: np.ndarray

    @property
    def notes(self) -> list[str]:
        """For each case, "" or why its readings are suspect or missing."""
        why = "the readings miss every steady profile by {:.0f} sd; check them, and their stages"
        notes = [why.format(misfit) if misfit > MISFIT else "" for misfit in self.misfit]
        unread = "this case has no readings, so the meters are trusted"
        return np.where(np.isnan(self.misfit), unread, notes).tolist()


@dataclass(frozen=True)
class Reconciled:
    """What `reconcile` found. `aqueous` and `organic` are shaped (case, stage, element).

    `drift` has a row for each case: the true export fraction, `organic_fraction`; its excess over
    the recorded flows', `drift`, with `drift_low` and `drift_high`; the readings' root-mean-square
    `misfit`, in standard deviations; and a `note`.
    """

    elements: tuple[str, ...]
    aqueous: np.ndarray
    organic: np.ndarray
    drift: pd.DataFrame
    coverage: float
    hybrid: "HybridCascade"
    points: Points
    exports: np.ndarray

    @property
    def profiles(self) -> Profiles:
        """The likeliest profiles, like `simulate`'s."""
        return Profiles(self.elements, self.aqueous, self.organic)

    @cached_property
    def band(self) -> tuple[Profiles, Profiles]:
        """The low and high profiles, for the uncertainty of both the drift and the model."""
        model, n = self.hybrid, len(self.elements)
        stages = range(1, model.n_stages + 1)
        names = [f"{p}_{j}_{name}" for p in PHASES for j in stages for name in self.elements]
        everything, ends = _named(model, names), np.empty((2, len(self.drift), len(names)))
        for row, exports in enumerate(self.exports):
            solution = _solve_at(model, self.points.take([row]), exports[None])
            logit = model.respond(solution, everything)[0]
            sd = model.respond(solution.take(slice(1)), everything, spread=True)[1]
            assert sd is not None
            sd = np.hypot(sd, UNMODELLED * logit[0])
            reach = np.abs([logit.min(axis=0), logit.max(axis=0)] - logit[0])
            reach = np.hypot(reach, ndtri(0.5 + self.coverage / 2) * sd)
            ends[:, row] = expit(logit[0] + reach * [[-1], [1]])
        low, high = ends.reshape(2, -1, 2, len(stages), n).swapaxes(1, 2)
        return Profiles(self.elements, *low), Profiles(self.elements, *high)


def reconcile(
    hybrid: "HybridCascade",
    cases: pd.DataFrame,
    readings: pd.DataFrame,
    coverage: float = 0.9,
    drift: float = DRIFT,
) -> Reconciled:
    """Find each case's whole steady profile from a few readings, and the drift that explains them.

    The drift is the true export fraction less the recorded one. A meter's bias and an unrecorded
    change of feed move the front alike, so it stands for both. Other changes show as a misfit,
    which widens the band.

    Parameters
    ----------
    hybrid, cases
        A fitted `HybridCascade`, and the operating points as recorded.
    readings
        Columns `stage`, `phase`, `value` and `sd`, and with several cases `case`: an entry of the
        cases' `case` column or else of their index. A value is the extracted elements' fraction of
        the total, unless the columns `element` and `among` (such as Nd and Pr+Nd) say otherwise.
        Per cents need a column `unit`, unless all are above 1.5. Blank values are left out.
        A photo model's `predict_table`, with 90 % intervals, joined to the photos' table, also
        serves: the phase is aqueous unless stated, and without intervals or `sd` the sd is 0.025.
    coverage
        The probability that the band holds the truth.
    drift
        The size of drift to expect beyond the meters' fitted noise: the scale of a Student's t.

    Returns
    -------
    Reconciled
        The `profiles`, their `band` as (low, high), and the table `drift`.
    """
    if not (0 < coverage < 1 and 0 < drift < 1):
        raise ValueError(f"coverage is {coverage} and drift is {drift}; both must lie in (0, 1)")
    points, faults = hybrid.points(cases)
    raise_first(cases, faults)
    taken = read_readings(readings, cases, hybrid)
    belief = weigh(hybrid, points, hybrid.export_belief(cases), taken, coverage, drift)
    solution = _solve_at(hybrid, points, belief.middle[:, None])
    # Readings place the front; the export that puts it there is only as sure as the impurities.
    strays = expit(hybrid.respond(solution, products(hybrid))[0] * [-1, 1])
    stray = strays[:, 0] * belief.middle + strays[:, 1] * (1 - belief.middle)
    slack = ndtri(0.5 + coverage / 2) * UNMODELLED / 2 * entr(stray)
    found = belief.middle - points.export
    columns = {
        "organic_fraction": belief.middle,
        "drift": found,
        "drift_low": found - np.hypot(belief.middle - belief.low, slack),
        "drift_high": found + np.hypot(belief.high - belief.middle, slack),
        "misfit": belief.misfit,
        "note": belief.notes,
    }
    table, exports = pd.DataFrame(columns, cases.index), np.array(belief[:3])[[1, 0, 2]].T
    return Reconciled(*hybrid.profiles_of(solution), table, coverage, hybrid, points, exports)


def best_stages(
    hybrid: "HybridCascade",
    cases: pd.DataFrame,
    count: int = 3,
    sd: float = 0.002,
    phase: str = "aqueous",
    drift: float = DRIFT,
) -> pd.DataFrame:
    """Choose stages to sample, each the best addition to those before it.

    The front may be anywhere that a drift of twice `drift` puts it, in any of the cases. Each row
    gives a `stage`, and `export_sd`: how well readings of this `sd` then fix the export fraction,
    as a geometric mean over the front's positions.
    """
    if not (sd > 0 and drift > 0 and 1 <= count <= hybrid.n_stages):
        raise ValueError(f"sd and drift must be positive, and count from 1 to {hybrid.n_stages}")
    points, faults = hybrid.points(cases)
    raise_first(cases, faults)
    cut, scale = _front(hybrid, points)
    position = np.arcsinh(2 * drift / scale) * np.linspace(-1, 1, 49)
    export = cut + scale * np.sinh(position)
    shares = _named(hybrid, [f"{phase}_{j + 1}" for j in range(hybrid.n_stages)])
    values = expit(hybrid.respond(_solve_at(hybrid, points, export), shares)[0])
    slopes = np.diff(values.reshape(*export.shape, -1), axis=1) / np.diff(export)[..., None]
    information = np.nan_to_num(slopes.reshape(-1, hybrid.n_stages) / sd) ** 2
    known, chosen = np.full((len(information), 1), drift**-2), dict[int, float]()
    for _ in range(count):
        left = np.exp(-np.log(known + information).mean(axis=0) / 2)
        # Neighbouring stages share the model's errors, so they come last.
        crowding = [max([0] + [3 - abs(j + 1 - k) for k in chosen]) for j in range(len(left))]
        best = int(np.lexsort([left, crowding])[0])
        known, chosen[best + 1] = known + information[:, [best]], left[best]
    return pd.DataFrame({"stage": list(chosen), "phase": phase, "export_sd": chosen.values()})


def weigh(
    hybrid: "HybridCascade",
    points: Points,
    meters: tuple[np.ndarray, np.ndarray],
    readings: Readings | None,
    coverage: float,
    drift: float = DRIFT,
) -> Belief:
    """Combine the meters' mean and sd of the export fraction with the readings, by Bayes's rule."""
    tails = np.array([0.5 - coverage / 2, 0.5, 0.5 + coverage / 2])
    ends, misfits = meters[0] + np.outer(ndtri(tails), meters[1]), np.zeros(len(points.feed))
    misfits[:] = 0 if readings is None else np.nan
    if readings is None or not len(readings.row):
        return Belief(ends[0], ends[1], ends[2], misfits)
    rows, owner = np.unique(readings.row, return_inverse=True)
    points, each = points.take(rows), np.arange(len(rows))
    mean, width = meters[0][rows, None], np.hypot(meters[1][rows, None], drift)
    cut, scale = _front(hybrid, points)
    low, high = (np.arcsinh((end - cut) / scale) for end in (cut / 100, 0.99 + cut / 100))
    nodes, fine, sd = np.linspace(0, 1, 17), np.linspace(0, 1, 513), readings.sd
    # Each turn solves the cascade at a few positions, interpolates, and closes in on the likely.
    for turn in range(3):
        solution = _solve_at(hybrid, points, cut + scale * np.sinh(low + (high - low) * nodes))
        logits = hybrid.respond(solution, readings.quantities)[0].reshape(len(rows), len(nodes), -1)
        curves = pchip_interpolate(
            nodes, np.nan_to_num(logits[owner, :, readings.which]), fine, axis=1
        )
        squares = np.zeros((len(rows), len(fine)))
        np.add.at(squares, owner, ((expit(curves) - readings.value[:, None]) / sd[:, None]) ** 2)
        misfit = squares.min(axis=1) / np.bincount(owner)
        position = low + (high - low) * fine
        export = cut + scale * np.sinh(position)
        prior = np.log(np.cosh(position)) - 2.5 * np.log1p(((export - mean) / width) ** 2 / 4)
        weights = softmax(prior - squares / (2 * np.maximum(misfit, 1)[:, None]), axis=1)
        below = weights.cumsum(axis=1) - weights / 2
        if turn == 0:
            likeliest = _solve_at(hybrid, points, export[each, weights.argmax(axis=1), None])
            logit, spread = hybrid.respond(likeliest, readings.quantities, spread=True)
            # Repeated readings of one quantity share the model's error in it.
            repeats = np.zeros(logit.shape)
            np.add.at(repeats, (owner, readings.which), 1)
            shared = spread * expit(logit) * expit(-logit) * np.sqrt(repeats)
            sd = np.hypot(sd, shared[owner, readings.which])
        margin = (high - low) / (32 if turn == 0 else 128)
        low = np.maximum(low, position[each, (below > 1e-6).argmax(axis=1), None] - margin)
        high = np.minimum(high, position[each, (below < 1 - 1e-6).sum(axis=1) - 1, None] + margin)
    for k, row in enumerate(rows):
        ends[:, row], misfits[row] = np.interp(tails, below[k], export[k]), np.sqrt(misfit[k])
    return Belief(ends[0], ends[1], ends[2], misfits)


def wanted_share(hybrid: "HybridCascade", points: Points) -> np.ndarray:
    """The cut: the extracted elements' share of each feed."""
    return points.feed @ np.isin(points.elements, hybrid.extracted)


def products(hybrid: "HybridCascade") -> Quantities:
    """The extracted elements' share of the organic and of the aqueous product."""
    return _named(hybrid, [f"organic_{hybrid.n_stages}", "aqueous_1"])


def _front(hybrid: "HybridCascade", points: Points) -> tuple[np.ndarray, np.ndarray]:
    """The cut, and the flow of impurities when the export sits on it, each as a column."""
    cut = np.clip(wanted_share(hybrid, points), 1e-6, 1 - 1e-6)[:, None]
    stray = expit(-hybrid.respond(_solve_at(hybrid, points, cut), products(hybrid))[0][:, :1])
    return cut, np.fmax(2 * stray * cut, 1e-12)


def _solve_at(hybrid: "HybridCascade", points: Points, export: np.ndarray) -> Solution:
    """Solve each point at each export fraction in its row."""
    repeated = points.take(np.arange(len(export)).repeat(export.shape[1]))
    return hybrid.solve(repeated.exporting(np.clip(export.ravel(), 1e-6, 1 - 1e-6)))


def _named(hybrid: "HybridCascade", names: list[str]) -> Quantities:
    return Quantities.named(names, hybrid.elements_, hybrid.extracted, hybrid.n_stages)
