"""Set points: the flows that meet both purities with the least extractant."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr
from sklearn.utils.validation import check_is_fitted

from reelib.cascade.case import Cases, Points, as_table, export_fraction
from reelib.cascade.drift import estimate_drift
from reelib.cascade.hybrid.estimator import HybridCascade
from reelib.cascade.hybrid.plant import FittedPlant
from reelib.cascade.margins import SAFETY_DEVIATIONS, ByProduct, FlowProblem, Span
from reelib.cascade.reading_table import Readings, assay_columns, gather_readings
from reelib.cascade.readings import NO_READINGS, model_refusals
from reelib.cascade.sizing import PRODUCTS, Purity, impurity_limits
from reelib.display import per_cent

MOST_FLOW_TOLERANCE = 0.1
_SMALL_SHARE_OF_WINDOW = 0.25  # chooses only the words of a note
OUT_OF_REACH = "no flows within the pump limits reach the purity; these come closest"
NO_MARGIN = "no flows hold the purity with a margin for {}; these are the least risky"
UNVERIFIED = "purities unverified: fit on more assays of both products"


def advise(
    hybrid: HybridCascade,
    cases: Cases,
    purity: Purity = 0.999,
    readings: pd.DataFrame | None = None,
    flow_tolerance: float = 0.0,
    extractant_limits: ArrayLike | None = None,
    scrub_limits: ArrayLike | None = None,
) -> pd.DataFrame:
    """Find the flows that meet the purity at both ends, at steady state, with the least extractant.

    The margin is 2.5 standard deviations of the true export fraction, and 2.5 of the model's
    ln(impurity), which includes its error on product assays that it was not fitted to.
    A drift that readings reveal may come from the feed, and stay as it is, or from a meter, and
    grow with the flows; the advice holds in both cases.

    Parameters
    ----------
    hybrid, cases
        A fitted `HybridCascade`, and the operating points with their present flows. Assays in a
        case's row, such as `aqueous_25`, are readings of that case.
    purity
        One mole fraction for both products, a pair (organic, aqueous), or a dict with those keys.
    readings
        More readings taken at the present flows, once the cascade has settled, as for `reconcile`.
    flow_tolerance
        How far each flow may stray from its set point, as a fraction of it: 0.001 is 0.1 %.
    extractant_limits, scrub_limits
        Each pump's (lowest, highest) flow for a mole of feed, or such a pair for each case. By
        default, the training rows' range.

    Returns
    -------
    DataFrame
        The cases without their assays, with new `extractant` and `scrub` as the meters should show
        them, and:

        - `feasible`: both margins hold at these very flows, and neither the readings nor the
          training assays speak against it. Otherwise the `note` says why, and the flows are only
          the best that could be found;
        - `extractant_change` and `scrub_change`, from the present flows;
        - `export_low` and `export_high`, the window for both flows together: the export fraction,
          extractant − scrub + feed_mode, must stay in it. `scrub_low` and `scrub_high` are the same
          window at the advised extractant, and `extractant_low` and `extractant_high` at the
          advised scrub;
        - `flow_accuracy`, the fraction by which both flows may be off at once, in either direction,
          without leaving the window;
        - `organic_purity` and `aqueous_purity`, the likeliest, and `organic_purity_low` and
          `aqueous_purity_low`, with the margin taken off;
        - `purity_verified`, true only if the model predicted held-out assays of both products, and
          some of them were as pure as is asked;
        - `drift`, the true export fraction less the recorded one.

        A case that is impossible, or that the model refuses, gets NaN for its flows.
    """
    check_is_fitted(hybrid)
    plant, table, limits = hybrid.plant_, as_table(cases), impurity_limits(purity)
    if not 0 <= flow_tolerance < MOST_FLOW_TOLERANCE:
        raise ValueError(f"flow_tolerance is {flow_tolerance}; give a fraction, 0.001 for 0.1 %")
    extractant_pump = _pump_limits(plant, "extractant", extractant_limits, len(table))
    scrub_pump = _pump_limits(plant, "scrub", scrub_limits, len(table))
    points, faults = plant.points(table)
    taken = gather_readings(hybrid, table, readings)

    notes = np.array(faults, dtype=object)
    notes[notes == ""] = model_refusals(hybrid, points.take(notes == ""))
    usable = notes == ""
    problem = _problem(
        plant,
        table[usable],
        points.take(usable),
        taken.of(usable),
        impurity_limits=limits,
        extractant_limits=extractant_pump.take(usable),
        scrub_limits=scrub_pump.take(usable),
        flow_tolerance=flow_tolerance,
    )
    flows = _search(problem)
    verdict = _judge(hybrid, problem, flows)
    notes[usable] = _notes(problem, flows, verdict, expects_readings=len(taken) > 0)

    columns = {}
    for name, values in _columns(problem, flows, verdict).items():
        if name in table or name not in ("organic_fraction", "aqueous_fraction"):
            columns[name] = np.full(len(table), False if values.dtype == bool else np.nan)
            columns[name][usable] = values
    # The assays describe the old flows, and would pass for readings of the new ones.
    return table.drop(columns=assay_columns(table)).assign(**columns, note=notes.tolist())


@dataclass(frozen=True)
class _Flows:
    """The advised flows, and the window for the scrub, which is NaN if there is none."""

    extractant: np.ndarray
    scrub: np.ndarray
    window: Span


def _pump_limits(plant: FittedPlant, flow: str, given: ArrayLike | None, n_cases: int) -> Span:
    ends = np.asarray(plant.flow_range[flow] if given is None else given, float)
    if ends.shape in [(2,), (n_cases, 2)]:
        low, high = np.broadcast_to(ends, (n_cases, 2)).T
        if np.all((low >= 0) & (low <= high) & (high < np.inf)):
            return Span(low, high)
    raise ValueError(f"{flow}_limits is {given!r}; give the lowest and highest flow, as (1, 4)")


def _problem(
    plant: FittedPlant, cases: pd.DataFrame, points: Points, readings: Readings, **goals: Any
) -> FlowProblem:
    """Find where each case really is, from its meters and its readings."""
    meters = plant.export_belief(cases)
    both_raised = cases.assign(extractant=points.extractant + 1, scrub=points.scrub + 1)
    coverage = 2 * ndtr(SAFETY_DEVIATIONS) - 1
    return FlowProblem(
        plant=plant,
        points=points,
        drift=estimate_drift(plant, points, meters.mean, meters.sd, readings, coverage),
        bias=meters.mean - points.export,
        bias_slope=plant.export_belief(both_raised).mean - meters.mean,
        **goals,
    )


def _search(problem: FlowProblem) -> _Flows:
    """The least safe extractant, with the scrub in the middle of its window."""
    candidates = problem.candidates()
    margins = problem.scan(candidates, stop_when_safe=True)
    safe, first = (margins >= 0).any(axis=1), (margins >= 0).argmax(axis=1)
    extractant = candidates[np.arange(len(candidates)), first]
    inner = np.flatnonzero(first > 0)
    last_unsafe = candidates[inner, first[inner] - 1]
    extractant[inner] = problem.take(inner).least_extractant(last_unsafe, extractant[inner])

    scrub, low, high = np.full((3, len(candidates)), np.nan)
    scrub[safe], window = problem.take(safe).centred_scrub(extractant[safe])
    low[safe], high[safe] = window.low, window.high
    unsafe = problem.take(~safe)
    extractant[~safe], scrub[~safe] = _least_risky(unsafe, candidates[~safe], margins[~safe])
    return _Flows(extractant, scrub, Span(low, high))


def _least_risky(
    problem: FlowProblem, candidates: np.ndarray, margins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The safest flows at which the model expects the purity, or failing that the purest."""
    nominal = problem.nominal
    hopes = nominal.scan(candidates, stop_when_safe=False)
    hopeful = (hopes >= 0).any(axis=1)
    safest = np.where(hopes >= 0, margins, -np.inf).argmax(axis=1)
    best = np.where(hopeful, safest, hopes.argmax(axis=1))
    extractant = candidates[np.arange(len(candidates)), best]
    scrub = np.empty(len(candidates))
    scrub[hopeful], _ = nominal.take(hopeful).centred_scrub(extractant[hopeful])
    scrub[~hopeful] = nominal.take(~hopeful).best_scrub(extractant[~hopeful])
    return extractant, scrub


@dataclass(frozen=True)
class _Verdict:
    """The evidence on each case's flows.

    Attributes
    ----------
    likeliest, feared
        The purities, without the margin and with it.
    expected, safe
        Whether the likeliest purities meet the goal, and whether the feared ones do too.
    doubt
        "" or why the readings, or the model at these flows, cannot be trusted.
    contradiction
        "" or why the training assays speak against the goal. It holds for every case.
    """

    likeliest: ByProduct
    feared: ByProduct
    expected: np.ndarray
    safe: np.ndarray
    doubt: np.ndarray
    contradiction: str

    @property
    def trusted(self) -> np.ndarray:
        return self.doubt == ""

    @property
    def feasible(self) -> np.ndarray:
        return self.safe & self.trusted & (not self.contradiction)


def _judge(hybrid: HybridCascade, problem: FlowProblem, flows: _Flows) -> _Verdict:
    """Check the flows afresh, whatever the search made of them."""
    likeliest = problem.nominal.purities(flows.extractant, flows.scrub)
    feared = problem.purities(flows.extractant, flows.scrub)
    organic_goal, aqueous_goal = 1 - problem.impurity_limits
    expected = (likeliest.organic >= organic_goal) & (likeliest.aqueous >= aqueous_goal)
    safe = expected & (feared.organic >= organic_goal) & (feared.aqueous >= aqueous_goal)
    safe &= (flows.window.low <= flows.scrub) & (flows.scrub <= flows.window.high)
    refusals = model_refusals(hybrid, problem.true_points(flows.extractant, flows.scrub))
    refusals = np.where(refusals == "", "", "the flows needed are " + refusals)
    doubt = np.where(problem.drift.objection == "", refusals, problem.drift.objection)
    contradiction = _contradiction(problem.plant, problem.impurity_limits)
    return _Verdict(likeliest, feared, expected, safe, doubt, contradiction)


def _notes(
    problem: FlowProblem, flows: _Flows, verdict: _Verdict, expects_readings: bool
) -> list[str]:
    """For each case, why it is not feasible, and what else its reader must know."""
    notes = []
    for case in range(len(problem.points)):
        if not verdict.trusted[case]:
            reasons = [verdict.doubt[case]]
        elif not verdict.expected[case]:
            reasons = [OUT_OF_REACH, verdict.contradiction]
        elif verdict.contradiction or verdict.safe[case]:
            reasons = [verdict.contradiction]
        else:
            risk = _largest_risk(problem.take([case]), flows.extractant[[case]])
            reasons = [NO_MARGIN.format(risk)]
        if expects_readings and np.isnan(problem.drift.misfit[case]):
            reasons.append(NO_READINGS)
        if verdict.trusted[case] and not (problem.plant.verified or verdict.contradiction):
            reasons.append(UNVERIFIED)
        notes.append("; ".join(filter(None, reasons)))
    return notes


def _columns(problem: FlowProblem, flows: _Flows, verdict: _Verdict) -> dict[str, np.ndarray]:
    """The columns that `advise` describes."""
    points, trusted, feasible = problem.points, verdict.trusted, verdict.feasible
    verified = problem.plant.verified and not verdict.contradiction
    # Flows that rest on readings or a model in doubt are worse than none.
    extractant, scrub = np.where(trusted, [flows.extractant, flows.scrub], np.nan)
    low, high = np.where(feasible, [flows.window.low, flows.window.high], np.nan)
    export = export_fraction(extractant, scrub, points.feed_mode)
    room_above, room_below = scrub - low, high - scrub
    return {
        "extractant": extractant,
        "scrub": scrub,
        "organic_fraction": export,
        "aqueous_fraction": 1 - export,
        "feasible": feasible,
        "extractant_change": extractant - points.extractant,
        "scrub_change": scrub - points.scrub,
        "export_low": export - room_below,
        "export_high": export + room_above,
        "flow_accuracy": np.minimum(room_above, room_below) / (extractant + scrub),
        "extractant_low": problem.extractant_limits.clip(extractant - room_below),
        "extractant_high": problem.extractant_limits.clip(extractant + room_above),
        "scrub_low": problem.scrub_limits.clip(low),
        "scrub_high": problem.scrub_limits.clip(high),
        "organic_purity": np.where(trusted, verdict.likeliest.organic, np.nan),
        "aqueous_purity": np.where(trusted, verdict.likeliest.aqueous, np.nan),
        "organic_purity_low": np.where(trusted, verdict.feared.organic, np.nan),
        "aqueous_purity_low": np.where(trusted, verdict.feared.aqueous, np.nan),
        "purity_verified": trusted & verified,
        "drift": np.where(trusted, problem.nominal.drift_at(flows.extractant).middle, np.nan),
    }


def _contradiction(plant: FittedPlant, limits: np.ndarray) -> str:
    """Why the plant's own product assays do not support these limits, or ""."""
    checks = plant.organic_product, plant.aqueous_product
    for product, check, limit in zip(PRODUCTS, checks, limits, strict=True):
        if check.purest > limit:
            purest = per_cent(1 - check.purest)
            return f"no training assay of the {product} product was purer than {purest}"
    return ""


def _largest_risk(case: FlowProblem, extractant: np.ndarray) -> str:
    """What takes up one case's margin, and the cure."""
    drift = case.drift_at(extractant)
    uncertainty = (drift.high - drift.low)[0]
    by_pumps = 2 * case.flow_tolerance * (case.points.extractant + case.points.scrub)[0]
    cut = case.plant.cut(case.points)[0]
    widest_window = case.impurity_limits @ [cut, 1 - cut]
    if uncertainty < _SMALL_SHARE_OF_WINDOW * widest_window:
        return "the model's error (fit on more assays of the products, or allow more flow)"
    if by_pumps > uncertainty / 2:
        return "flows that stray so far (only feedback from assays can hold it: see track)"
    cure = "take readings" if np.isnan(case.drift.misfit[0]) else "take more readings"
    return f"the uncertain export fraction ({cure} on both sides of the feed)"
