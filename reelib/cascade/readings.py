"""From a few readings to the whole profile, through the export fraction that explains them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from sklearn.utils.validation import check_is_fitted

from reelib.cascade.case import Cases, Points, as_table, raise_first
from reelib.cascade.drift import (
    USUAL_DRIFT,
    Drift,
    estimate_drift,
    front_by_row,
    model_sd,
    solve_at,
)
from reelib.cascade.hybrid.estimator import HybridCascade
from reelib.cascade.hybrid.plant import FittedPlant
from reelib.cascade.quantities import PHASES
from reelib.cascade.reading_table import gather_readings
from reelib.cascade.steady import FAULTS, Profiles, Solution

NO_READINGS = "this case has no readings, so the meters are trusted"
# Stages closer than this share the model's errors, so they are sampled last.
LEAST_SPACING = 3
# Assays of the extracted elements' total say little of the split within either group of elements.
# So an element's logit is in doubt by this share of ln(its share of its group). Set on two
# mass-action plants, where it raises the band's coverage from 50–75 % to 75–95 %.
SPLIT_ERROR = 0.15
_FRONT_POSITIONS = np.linspace(-1, 1, 49)


@dataclass(frozen=True)
class Reconciled:
    """What `reconcile` found.

    Attributes
    ----------
    elements, aqueous, organic
        The likeliest mole fractions, shaped (case, stage, element). They are NaN for a case that
        the model refuses.
    drift
        A row for each case: the true export fraction, `organic_fraction`; its excess over the
        recorded flows', `drift`, with `drift_low` and `drift_high`; the readings' root-mean-square
        `misfit`, in standard deviations; and a `note`.
    coverage
        The probability that `band`, and the drift's range, hold the truth.
    """

    elements: tuple[str, ...]
    aqueous: np.ndarray
    organic: np.ndarray
    drift: pd.DataFrame
    coverage: float
    _plant: FittedPlant = field(repr=False)
    _points: Points = field(repr=False)
    _drift: Drift = field(repr=False)

    @property
    def profiles(self) -> Profiles:
        """The likeliest profiles, like `simulate`'s."""
        return Profiles(self.elements, self.aqueous, self.organic)

    @cached_property
    def band(self) -> tuple[Profiles, Profiles]:
        """The low and high profiles, for the uncertainty of both the drift and the model.

        Where the plant's chemistry departs far from the theory, they can cover as little as 75 %
        for 90 %, mostly by missing traces in stages that were never assayed.
        """
        plant, drift = self._plant, self._drift
        stages = range(1, plant.n_stages + 1)
        everything = plant.quantities(
            [f"{phase}_{j}_{name}" for phase in PHASES for j in stages for name in self.elements]
        )
        lows, highs = np.full((2, len(self.drift), len(everything)), np.nan)
        for case in np.flatnonzero(np.isfinite(self.aqueous[:, 0, 0])):
            point = self._points.take([case])
            drifts = np.array([[drift.median[case], drift.low[case], drift.high[case]]])
            solution = solve_at(plant, point, point.export + drifts)
            logits = plant.respond(solution, everything).logit
            middle = plant.respond(solution.take([0]), everything, spread=True)
            sd = model_sd(middle.logit, middle.sd)[0] * drift.inflation[case]
            by_model = ndtri(0.5 + self.coverage / 2) * np.hypot(sd, self._split_sd(logits[0]))
            lows[case] = expit(logits[0] - np.hypot(logits[0] - logits.min(axis=0), by_model))
            highs[case] = expit(logits[0] + np.hypot(logits.max(axis=0) - logits[0], by_model))

        def as_profiles(values: np.ndarray) -> Profiles:
            phases = values.reshape(-1, len(PHASES), len(stages), len(self.elements))
            return Profiles(self.elements, *phases.swapaxes(0, 1))

        return as_profiles(lows), as_profiles(highs)

    def _split_sd(self, logits: np.ndarray) -> np.ndarray:
        """For logits of each element in turn. It is 0 for an element that is alone in its group."""
        fractions = expit(logits).reshape(-1, len(self.elements)) + 1e-300
        is_extracted = np.isin(self.elements, self._plant.extracted)
        groups = fractions @ (is_extracted[:, None] == is_extracted)
        return SPLIT_ERROR * np.log(groups / fractions).ravel()


def reconcile(
    hybrid: HybridCascade,
    cases: Cases,
    readings: pd.DataFrame | None = None,
    coverage: float = 0.9,
    drift: float = USUAL_DRIFT,
) -> Reconciled:
    """Find each case's whole steady profile from a few readings, and the drift that explains them.

    The drift is the true export fraction less the recorded one. A meter's bias and an unrecorded
    change of feed move the front alike, so it stands for both. Other changes show as a misfit,
    which widens the band.

    Parameters
    ----------
    hybrid, cases
        A fitted `HybridCascade`, and the operating points as recorded. Assays in a case's row,
        such as `aqueous_25`, are readings of that case. Each is as noisy as in training, unless a
        column such as `aqueous_25_sd` says otherwise.
    readings
        More readings, in the columns `stage`, `phase`, `value` and `sd`, and with several cases
        `case`: an entry of the cases' `case` column or else of their index. A value is the
        extracted elements' fraction of the total, unless the columns `element` and `among` (such
        as Nd and Pr+Nd) or `unit` (such as %) say otherwise. It may be a bound, such as "<0.01".
        Blank values are left out.
        A photo model's `predict_table`, with 90 % intervals, joined to the photos' table, also
        serves: the phase is aqueous unless stated, and without intervals or `sd` the sd is 0.025.
    coverage
        The probability that the band holds the truth.
    drift
        The size of drift to expect beyond the meters' fitted noise: the scale of a Student's t.

    Returns
    -------
    Reconciled
        The `profiles`, their `band` as (low, high), and the table `drift`. A case that the model
        refuses gets NaN, and the cause in its note. So does every case, if the model's
        `diagnosis_` says that the physics does not fit the plant.
    """
    if not (0 < coverage < 1 and 0 < drift < 1):
        raise ValueError(f"coverage is {coverage} and drift is {drift}; both must lie in (0, 1)")
    table = as_table(cases)
    plant, points = _checked(hybrid, table)
    found, solution = place_fronts(hybrid, table, readings, coverage, drift)

    refusals = model_refusals(hybrid, solution.points)
    refusals = np.where(refusals == "", [FAULTS[status] for status in solution.status], refusals)
    notes = np.where(np.isnan(found.misfit), NO_READINGS, found.objection)
    answered = refusals == ""
    numbers = {
        "organic_fraction": points.export + found.median,
        "drift": found.median,
        "drift_low": found.low,
        "drift_high": found.high,
    }
    summary = pd.DataFrame(numbers, table.index)
    summary.loc[~answered] = np.nan
    summary = summary.assign(misfit=found.misfit, note=np.where(answered, notes, refusals).tolist())
    profiles = plant.profiles(solution)
    aqueous = np.where(answered[:, None, None], profiles.aqueous, np.nan)
    organic = np.where(answered[:, None, None], profiles.organic, np.nan)
    return Reconciled(profiles.elements, aqueous, organic, summary, coverage, plant, points, found)


def place_fronts(
    hybrid: HybridCascade,
    cases: pd.DataFrame,
    readings: pd.DataFrame | None = None,
    coverage: float = 0.9,
    usual_drift: float = USUAL_DRIFT,
) -> tuple[Drift, Solution]:
    """Each case's drift, and its steady state at the likeliest. No case is refused."""
    plant, points = _checked(hybrid, cases)
    taken = gather_readings(hybrid, cases, readings)
    meters = plant.export_belief(cases)
    drift = estimate_drift(plant, points, meters.mean, meters.sd, taken, coverage, usual_drift)
    return drift, solve_at(plant, points, (points.export + drift.median)[:, None])


def best_stages(
    hybrid: HybridCascade,
    cases: Cases,
    count: int = 3,
    sd: float = 0.002,
    phase: str = "aqueous",
    drift: float = USUAL_DRIFT,
) -> pd.DataFrame:
    """Choose stages to sample, each the best addition to those before it.

    This is greedy Bayesian D-optimal design. A reading's Fisher information about the export
    fraction is (slope / sd)². The front may be anywhere that a drift of twice `drift` puts it, in
    any of the cases. Each row gives a `stage`, and `export_sd`: how well readings of this `sd` then
    fix the export fraction, as a geometric mean over the front's positions.
    """
    plant, points = _checked(hybrid, as_table(cases))
    if not (sd > 0 and drift > 0 and 1 <= count <= plant.n_stages):
        raise ValueError(f"sd and drift must be positive, and count from 1 to {plant.n_stages}")
    front = front_by_row(plant, points)
    export = front.export(front.position(front.cut + 2 * drift) * _FRONT_POSITIONS)
    stages = np.arange(1, plant.n_stages + 1)
    shares = plant.quantities([f"{phase}_{stage}" for stage in stages])
    values = expit(plant.respond(solve_at(plant, points, export), shares).logit)
    slopes = np.diff(values.reshape(*export.shape, -1), axis=1) / np.diff(export)[..., None]
    information = np.nan_to_num(slopes.reshape(-1, plant.n_stages) / sd) ** 2

    precision = np.full((len(information), 1), drift**-2)
    crowding = np.zeros(plant.n_stages)
    chosen = []
    for _ in range(count):
        export_sd = np.exp(-np.log(precision + information).mean(axis=0) / 2)
        best = np.lexsort([export_sd, crowding])[0]
        chosen.append({"stage": stages[best], "phase": phase, "export_sd": export_sd[best]})
        precision = precision + information[:, [best]]
        crowding = np.maximum(crowding, LEAST_SPACING - np.abs(stages - stages[best]))
    return pd.DataFrame(chosen)


def model_refusals(hybrid: HybridCascade, points: Points) -> np.ndarray:
    """For each point, "" or why the model has no ground to answer there."""
    plant = hybrid.plant_
    if plant.diagnosis.physics_fits:
        return np.array(plant.refusals(points), dtype=object)
    cause = plant.diagnosis.cause
    likely = f" (likely cause: the {cause})" if cause not in ("", "unknown") else ""
    why = f"the model's physics does not fit this plant's assays{likely}; mend that and fit again"
    return np.full(len(points), why, dtype=object)


def _checked(hybrid: HybridCascade, cases: pd.DataFrame) -> tuple[FittedPlant, Points]:
    check_is_fitted(hybrid)
    points, faults = hybrid.plant_.points(cases)
    raise_first(cases, faults)
    return hybrid.plant_, points
