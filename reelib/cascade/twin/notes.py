"""The conditions on a twin's advice, in words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.kernels import compiled
from reelib.cascade.kernels.balances import Cascade, Wanted
from reelib.cascade.twin.advice import Advice
from reelib.cascade.twin.follower import Present
from reelib.cascade.twin.history import FLOWS, HOUR, as_timestamps
from reelib.cascade.twin.review import disagreements

LEAST_PRODUCT_ASSAYS = 3
HOURS_TO_SHOW = 2  # assumed: before a leap of a flow shows in an assay
FAR_FROM_SEEN = 0.1  # past the organic per unit of feed in the log; assumed


@dataclass(frozen=True)
class Impurities:
    """The most impurity that each sample of a product can have held, and whether by a bound."""

    limits: np.ndarray
    is_bound: np.ndarray

    @property
    def purest(self) -> float:
        return float(1 - self.limits.min()) if len(self.limits) else np.nan

    @property
    def purest_is_a_bound(self) -> bool:
        return bool(len(self.limits) and self.is_bound[self.limits.argmin()])


def assayed_impurities(present: Present) -> list[Impurities]:
    """What the log's assays show of the aqueous product, and of the organic one."""
    cascade, assayed = present.filter.cascade, present.filter.sources.assayed
    measured = present.history.measurements
    sound = present.history.is_assay & ~present.innovations.suspect
    records = (sound, measured.time, measured.source, measured.value, measured.side)
    return [Impurities(*_by_sample(cascade, assayed, phase, *records)) for phase in (0, 1)]


def doubts(present: Present, products: list[Impurities], purity: float) -> list[str]:
    """Why the log cannot back a promise of purity."""
    model, notes = present.filter.model, []
    if not present.history.is_assay.any():
        return ["This log has no assay, so the plant's state is unknown; give a longer one."]
    for name, assayed in zip(model.layout.products, products, strict=True):
        if len(assayed.limits) < LEAST_PRODUCT_ASSAYS and name not in model.assays:
            notes.append(f"The purity is unverified until {name} has been assayed a few times.")
        elif assayed.purest < purity and assayed.purest_is_a_bound:
            notes.append(
                f"The purity is unverified: the laboratory's bounds show {name} only to be purer "
                f"than {_per_cent(assayed.purest)}."
            )
    if model.misfit:
        notes.append(model.misfit)
    return notes


def doubtful_flows(present: Present, log: pd.DataFrame) -> list[str]:
    """The leaps of a flow that no assay has yet tested, and the slips that last until now."""
    history, notes = present.history, []
    for one in present.excursions:
        is_lasting = one.is_slip and one.records.stop == len(history.flows)
        if one.settled_at is not None and not is_lasting:
            continue
        leap = (
            f"At {as_timestamps([one.time], log)[0]:%Y-%m-%d %H:%M}, {FLOWS[one.meter]} leapt from "
            f"{one.before:.3g} to {one.value:.3g} L/min"
        )
        tested = history.measurements.time[history.is_assay] >= one.time + HOURS_TO_SHOW * HOUR
        if is_lasting:
            notes.append(f"{leap}, which the assays do not bear out; check that record or meter.")
        elif not tested.any():
            notes.append(f"{leap}. These flows take that as true; check it before you set them.")
    return notes


def alarms(present: Present, log: pd.DataFrame) -> tuple[list[str], bool]:
    """The assays that disagree with the twin now, and whether that undoes a promise of purity.

    It does if a product is less pure than expected, or the filter no longer follows an assay.
    """
    aqueous, organic = present.filter.model.layout.products
    notes, grave = [], False
    for period in disagreements(present.history, present.innovations, log, only_ongoing=True):
        notes.append(
            f"Since {period.since:%Y-%m-%d %H:%M}, {period.column} has been {period.side} what the "
            "twin expects; check that sample and the plant."
        )
        misses = present.belief.misses[present.history.columns.assays.index(period.column)]
        less_pure = (period.column, period.side) in [(aqueous, "above"), (organic, "below")]
        grave = grave or less_pure or misses >= 2
    return notes, bool(grave)


def outcome(advice: Advice, limits_given: bool, backed: bool) -> list[str]:
    """Where the plan ends, unless it simply holds the purity."""
    if not advice.holds:
        whose = "limits" if limits_given else "flows that the log has seen"
        best = _per_cent(expit(-advice.plan.impurities[-1].max()))
        return [
            f"Within the {whose}, the purity cannot be held with confidence: the best plan settles "
            f"near {best}. These flows start that plan."
        ]
    if advice.hours_to_specification > 0 and backed:
        hours = np.ceil(advice.hours_to_specification)
        if advice.hours_left > 0:
            lowest = _per_cent(expit(-advice.plan.impurities.max()))
            return [
                f"Even with advice each shift, it will leave the specification, fall to about "
                f"{lowest}, and be back in about {hours:.0f} hours."
            ]
        return [f"With advice each shift, it is back on specification in about {hours:.0f} hours."]
    return []


def conditions(
    present: Present, products: list[Impurities], advice: Advice, purity: float
) -> list[str]:
    """What else the reader of the advice must know."""
    layout, history, notes = present.filter.model.layout, present.history, []
    if not history.running[-1]:
        feed = advice.feed_l_min
        notes.append(f"The plant is stopped; these flows are for a restart at {feed:.3g} L/min.")

    last = history.measurements.time[history.is_assay][-1:]
    silent = (history.end - last[0]) / HOUR if len(last) else 0
    if silent > 3 * max(8.0, history.hours_between_assays):
        notes.append(f"There has been no assay for {silent:.0f} hours, so the margin is wide.")

    feed, organic, _ = history.flows.T
    seen = organic[history.running] / feed[history.running]
    planned = advice.plan.flows[-1, 0] / advice.feed_l_min
    if not (1 - FAR_FROM_SEEN) * seen.min() <= planned <= (1 + FAR_FROM_SEEN) * seen.max():
        notes.append(
            "The plan ends at flows that the log has not seen; watch the products' assays."
        )

    for name, assayed in zip(layout.products, products, strict=True):
        if assayed.purest < purity and not assayed.purest_is_a_bound:
            notes.append(f"No assay of {name} has yet been purer than {_per_cent(assayed.purest)}.")
    return notes


@compiled
def _by_sample(
    cascade: Cascade,
    assayed: Wanted,
    phase: int,
    sound: np.ndarray,
    time: np.ndarray,
    source: np.ndarray,
    value: np.ndarray,
    side: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """From each sample's own share of the right elements, or else the sum of its wrong ones."""
    limits, is_bound, count = np.empty(len(time)), np.empty(len(time), np.bool), 0
    total, covered, any_bound = 0.0, 0.0, False
    outlet = phase * (cascade.n_stages - 1)
    n_wrong = np.count_nonzero(cascade.extracted != phase)
    for m in range(len(time)):
        q = source[m]
        if sound[m] and assayed.phase[q] == phase and assayed.stage[q] == outlet:
            is_purity, is_impurity, counted = side[m] >= 0, side[m] <= 0, 0.0
            for i in range(len(cascade.extracted)):
                is_wrong, inside = cascade.extracted[i] != phase, assayed.inside[q, i]
                is_considered = inside + assayed.outside[q, i] > 0
                is_purity &= is_considered and assayed.outside[q, i] == is_wrong
                is_impurity &= is_considered and inside <= is_wrong
                counted += inside
            if is_purity:
                limits[count], is_bound[count] = 1 - value[m], side[m] != 0
                count += 1
            elif is_impurity:
                total, covered = total + value[m], covered + counted
                any_bound |= side[m] != 0
        if m + 1 == len(time) or time[m + 1] > time[m]:
            # A sample counts once it covers each wrong element; replicates are averaged.
            if covered >= n_wrong:
                limits[count], is_bound[count] = total * n_wrong / covered, any_bound
                count += 1
            total, covered, any_bound = 0.0, 0.0, False
    return limits[:count], is_bound[:count]


def _per_cent(purity: float) -> str:
    """A purity with two digits of its impurity."""
    decimals = max(0, -int(np.floor(np.log10(max(1 - purity, 1e-9)))) - 1)
    return f"{100 * purity:.{decimals}f} %"
