"""The advice for the user's cases, with the flows in plant units."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from reelib.cascade import advise
from reelib.cascade.holding import hours_on_specification
from reelib.cascade.steady import Profiles
from reelib.io import columns as headers
from reelib.io.elements import oxide_weight_fraction
from reelib.jobs.advise.cases import METERS, Parameters, Request
from reelib.jobs.report import Report


@dataclass(frozen=True)
class AdvisedCases:
    """`table` has the columns of advice.csv, and `profiles` is for the cases that have flows."""

    table: pd.DataFrame
    profiles: Profiles

    @property
    def with_flows(self) -> pd.DataFrame:
        """The cases that the model did not refuse."""
        return self.table.dropna(subset="scrub")


def find_flows(cases: Request, given: Parameters, report: Report[Parameters]) -> AdvisedCases:
    """Advise on every case, and work out how long the advice holds with ordinary meters."""
    report.progress(f"Advising on {len(cases.table):,} case{'s' * (len(cases.table) != 1)}")
    plant = cases.hybrid.plant_
    with report.about(given.cases):
        found = advise(
            cases.hybrid,
            cases.table,
            given.purities,
            cases.readings,
            given.flow_tolerance,
            extractant_limits=_limits("extractant", cases, given),
            scrub_limits=_limits("scrub", cases, given),
        )
    found["note"] = [fault or note for fault, note in zip(cases.faults, found["note"], strict=True)]
    hours = hours_on_specification(cases.hybrid, found, given.purities, holdup=given.holdup)

    answered = found.dropna(subset="scrub")
    metered, _ = plant.points(answered)
    profiles = plant.profiles(
        plant.solve(metered.exporting(metered.export + answered["drift"].to_numpy()))
    )
    left = [name for name in plant.elements if name not in plant.extracted]
    by_weight = {
        "organic_purity_oxide": oxide_weight_fraction(
            profiles.organic[:, -1], plant.elements, plant.extracted
        ),
        "aqueous_purity_oxide": oxide_weight_fraction(profiles.aqueous[:, 0], plant.elements, left),
    }

    in_litres = {
        METERS[flow] + part: found[flow + part] * litres
        for flow, litres in cases.litres.items()
        for part in ("", "_change", "_low", "_high")
    }
    unchanged = [name for name in cases.table if name not in [*METERS, *headers.EXPORTS]]
    results = found.drop(columns=[*unchanged, "note"], errors="ignore")
    table = (
        pd.DataFrame(in_litres, found.index)
        .join(results)
        .join(pd.DataFrame(by_weight, answered.index))
    )
    return AdvisedCases(table.assign(hours_on_specification=hours, note=found["note"]), profiles)


def tables(cases: Request, advice: AdvisedCases) -> dict[str, pd.DataFrame]:
    """The user's rows, and beside them the advice, in their own units too."""
    return {"advice.csv": cases.sheet.beside(cases.sheet.account.with_user_units(advice.table))}


def _limits(
    flow: str, cases: Request, given: Parameters
) -> np.ndarray | tuple[float, float] | None:
    """A pump's limits per mole of feed. Limits in L/min differ from case to case."""
    in_litres = getattr(given, f"{METERS[flow]}_limits")
    if in_litres is None:
        return getattr(given, f"{flow}_limits")
    # An impossible case gets no advice, so any limits will do for it.
    litres = cases.litres[flow].where(cases.table[flow].notna(), 1.0).to_numpy()
    return np.array(in_litres) / litres[:, None]
