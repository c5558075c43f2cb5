"""What the report opens with, and the files beside it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.twin import notes
from reelib.cascade.twin.advice import FORECAST_HOURS
from reelib.display import per_cent, readable
from reelib.io.elements import oxide_weight_fraction
from reelib.jobs.report import Report
from reelib.jobs.track.cautions import cautions
from reelib.jobs.track.following import OUTLOOK, Followed
from reelib.jobs.track.inputs import Parameters
from reelib.jobs.track.outlook import plan_outcome


def give_answer(plant: Followed, given: Parameters, report: Report[Parameters]) -> None:
    """On specification or not, for how long, and the two flows to set."""
    row, limits = plant.row, plant.advice.limits
    organic, scrub = (
        _flow(plant, "organic", row.organic_l_min),
        _flow(plant, "scrub", row.scrub_l_min),
    )
    setting = f"Set the organic to {organic} and the scrub to {scrub}"
    if plant.twin.model_.misfit:
        alarms, _ = notes.alarms(plant.present, plant.log)
        report.warn(plant.twin.model_.misfit)
        report.answer("The twin does not fit this log, so do not act on it.", " ".join(alarms))
        return
    if not row.feasible:
        best = f"{organic} of organic and {scrub} of scrub"
        setting = f"The purity cannot be promised. The best flows are {best}"

    ends = zip(("organic", "scrub"), limits.low, limits.high, strict=True)
    ranges = [
        f"{_flow(plant, name, low)} to {_flow(plant, name, high)} of {name}"
        for name, low, high in ends
    ]
    defaulted = None in (given.organic_l_min_limits, given.scrub_l_min_limits)
    by_weight = _purities_by_weight(plant)
    report.answer(
        f"{_state(plant, given)} {setting}, for {_flow(plant, 'feed', row.feed_l_min)} of feed.",
        row.note,
        *cautions(plant, given),
        f"At {plant.now_in_words} the aqueous product is {per_cent(row.aqueous_purity)} pure "
        f"and the organic one {per_cent(row.organic_purity)}, by mole, against the "
        f"{per_cent(given.purity)} wanted."
        + (
            f" By weight of oxide they are {per_cent(by_weight[0])} and {per_cent(by_weight[1])}."
            if np.isfinite(by_weight).all()
            else ""
        ),
        f"The flows are meter readings, to hold for {given.shift_hours:g} hours. Then run this job "
        "again with the new assays: no fixed flows hold a cascade for long. The limits were "
        f"{' and '.join(ranges)}."
        + (
            " A pump without limits stays within what the log has seen; to widen that, give "
            f"{given.how('organic_l_min_limits', 'LOW,HIGH')} in L/min, and the scrub's likewise."
            if defaulted
            else ""
        ),
        plan_outcome(plant, given),
    )


def tables(plant: Followed) -> dict[str, Any]:
    """The files that the job writes."""
    advice = pd.DataFrame([{"time": plant.now, **plant.row.drop("note")}])
    advice[["aqueous_oxide_purity", "organic_oxide_purity"]] = [_purities_by_weight(plant)]
    files = {
        "advice.csv": plant.account.with_user_units(advice).assign(note=plant.row.note),
        "profiles.csv": _rounded(plant.profiles),
        "model.reelib": plant.twin,
    }
    return files if plant.planned is None else files | {"forecast.csv": _rounded(plant.planned)}


def _rounded(profiles: pd.DataFrame) -> pd.DataFrame:
    return profiles.round(dict.fromkeys(profiles.columns.drop("time"), 9))


def _state(plant: Followed, given: Parameters) -> str:
    row = plant.row
    if not row.on_specification:
        return "Stopped, and off specification." if plant.is_stopped else "Off specification."
    state, unchanged = "On specification", "If nothing changes"
    if plant.is_stopped:
        state, unchanged = "Stopped, and on specification", "If it restarts at its last flows"
    present = plant.present
    _, is_contradicted = notes.alarms(present, plant.log)
    if is_contradicted or notes.doubts(present, notes.assayed_impurities(present), given.purity):
        return f"{state} by the twin's estimate, but the assays do not confirm it."
    if np.isinf(row.hours_left):
        likely = f"over {FORECAST_HOURS[-1] / 24:.0f} days"
    else:
        likely = f"about {_duration(row.hours_left)}"
    aqueous, organic = plant.twin.model_.layout.products
    forecast = plant.unchanged
    at_risk = np.minimum(1 - forecast[f"{aqueous}_high"], forecast[f"{organic}_low"]) < given.purity
    hours = (forecast.time[at_risk].min() if at_risk.any() else plant.now + OUTLOOK) - plant.now
    safe_hours = min(hours / pd.Timedelta(hours=1), row.hours_left)
    if safe_hours < 1:
        return f"{state}, but only just. {unchanged}, the best guess is {likely} more."
    return (
        f"{state}. {unchanged}, it will very likely stay so for "
        f"{_duration(safe_hours)}; the best guess is {likely}."
    )


def _duration(hours: float) -> str:
    count, unit = (round(hours / 24), "day") if hours >= 72 else (max(round(hours), 1), "hour")
    return f"{count} {unit}{'s' * (count != 1)}"


def _flow(plant: Followed, stream: str, l_min: float) -> str:
    """A flow in the user's unit. Converted, it needs a fourth digit to stay the same setting."""
    unit = plant.account.unit(f"{stream}_l_min")
    return f"{readable(unit.from_standard(l_min), 3 if unit.per_standard == 1 else 4)} {unit.label}"


def _purities_by_weight(plant: Followed) -> np.ndarray:
    layout, present = plant.twin.model_.layout, plant.present
    light = [element for element in layout.elements if element not in layout.extracted]
    purities = []
    for product, wanted in zip(layout.products, (light, layout.extracted), strict=True):
        logits = present.filter.logits(present.belief, [f"{product}_{e}" for e in layout.elements])
        purities.append(oxide_weight_fraction(expit(logits), layout.elements, wanted))
    return np.array(purities)
