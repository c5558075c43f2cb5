"""The conditions on a twin's advice, in words."""

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.twin.advice import Advice, hours_between_assays
from reelib.cascade.twin.follower import Present
from reelib.cascade.twin.history import HOUR
from reelib.cascade.twin.review import disagreements

LEAST_PRODUCT_ASSAYS = 3
FAR_FROM_SEEN = 0.1  # past the organic per unit of feed in the fitted log; assumed


def doubts(present: Present) -> list[str]:
    """Why the log cannot back a promise of purity."""
    model, history, notes = present.filter.model, present.history, []
    assayed = present.filter.sources.assayed
    sound = history.measurements.source[~present.innovations.suspect]
    counts = np.bincount(sound, minlength=len(assayed.stage))[: len(assayed.stage)]
    for phase, name in enumerate(model.layout.products):
        of_product = (assayed.phase == phase) & (
            assayed.stage == phase * (model.layout.n_stages - 1)
        )
        if counts[of_product].sum() < LEAST_PRODUCT_ASSAYS and name not in model.assays:
            notes.append(f"The purity is unverified until {name} has been assayed a few times.")
    if model.misfit:
        notes.append(model.misfit)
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
        return [f"With advice each shift, it is back on specification in about {hours:.0f} hours."]
    return []


def conditions(present: Present, advice: Advice, purity: float) -> list[str]:
    """What else the reader of the advice must know."""
    layout, history, notes = present.filter.model.layout, present.history, []
    if not history.running[-1]:
        feed = advice.feed_l_min
        notes.append(f"The plant is stopped; these flows are for a restart at {feed:.3g} L/min.")

    measured = history.measurements
    last = measured.time[history.is_assay][-1:]
    silent = (history.end - last[0]) / HOUR if len(last) else np.inf
    if silent > 3 * max(8.0, hours_between_assays(history)):
        since = f"for {silent:.0f} hours" if len(last) else "at all"
        notes.append(f"There has been no assay {since}, so the margin is wide; take one.")

    flows = history.flows
    seen = np.divide(
        flows[:, 1], flows[:, 0], out=np.full(len(flows), np.nan), where=history.running
    )
    planned = advice.plan.flows[-1, 0] / advice.feed_l_min
    if (
        not (1 - FAR_FROM_SEEN) * np.nanmin(seen)
        <= planned
        <= (1 + FAR_FROM_SEEN) * np.nanmax(seen)
    ):
        notes.append(
            "The plan ends at flows that the log has not seen; watch the products' assays."
        )

    for phase, name in enumerate(layout.products):
        if name in history.columns.assays:
            mine = measured.source == history.columns.assays.index(name)
            shares = measured.value[mine & ~present.innovations.suspect]
            purest = np.max(shares if phase else 1 - shares, initial=0)
            if 0 < purest < purity:
                notes.append(f"No assay of {name} has yet been purer than {_per_cent(purest)}.")
    return notes


def _per_cent(purity: float) -> str:
    """A purity with two digits of its impurity."""
    decimals = max(0, -int(np.floor(np.log10(max(1 - purity, 1e-9)))) - 1)
    return f"{100 * purity:.{decimals}f} %"
