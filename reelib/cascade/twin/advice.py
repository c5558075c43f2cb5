"""From the twin's belief to one row of advice: what happens now, what to set, and how sure it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from reelib.cascade.kernels import balances
from reelib.cascade.kernels.kalman import Belief
from reelib.cascade.twin.controller import PRODUCT_SIGNS, Controller, Limits, Plan
from reelib.cascade.twin.filter import Filter
from reelib.cascade.twin.history import HOUR, History
from reelib.cascade.twin.review import disagreements

FORECAST_HOURS = 720  # past a month, "how long" is answered as infinity
# The plan aims below the allowed impurity by this many standard deviations of a forecast that
# reaches past the next assay and the next move, and by at least a factor of e^0.3. Both were chosen
# on virtual plants, for 99 % of hours on specification.
MARGIN_SDS, LEAST_MARGIN, LARGEST_MARGIN = 3.0, 0.3, 2.0
SURE = 1.2816  # standard deviations; 90 % on one side
MOVE, RECOVERY_MOVE = 0.08, 0.2  # assumed: what an operator will change in a shift, of each flow
DIGITS = 3  # that a pump can hold
LEAST_PRODUCT_ASSAYS = 3


@dataclass(frozen=True)
class Advice:
    """The row that `CascadeTwin.advise` documents, and the plan behind it."""

    time: pd.Timestamp
    feed_l_min: float
    organic_l_min: float
    scrub_l_min: float
    feasible: bool
    on_specification: bool
    aqueous_purity: float
    organic_purity: float
    hours_left: float
    hours_left_at_least: float
    hours_to_specification: float
    note: str
    plan: Plan
    limits: Limits


def flows_now(history: History, noise: float) -> np.ndarray:
    """The flows at which the plant last ran: each the mean of its last records that agree."""
    recent = history.flows[history.running][-1440:][::-1]
    means = recent.cumsum(axis=0) / np.arange(1, len(recent) + 1)[:, None]
    times = history.flow_times[history.running][-1440:][::-1]
    agrees = np.abs(recent[1:] - means[:-1]) <= 3.5 * noise * means[:-1]
    agrees &= (times[0] - times[1:] < 8 * HOUR)[:, None]
    count = np.cumprod(agrees, axis=0).sum(axis=0)
    return means[count, np.arange(3)]


def flow_limits(history: History, feed: float, given: Sequence[Sequence[float] | None]) -> Limits:
    """The limits given, or else the flows per unit of feed that the log has seen."""
    flows = history.flows[history.running]
    # The extremes are meter noise, or the minutes between changing one pump and the next.
    low, high = feed * np.quantile(flows[:, 1:] / flows[:, :1], [0.005, 0.995], axis=0)
    for k, (name, pair) in enumerate(zip(("organic", "scrub"), given, strict=True)):
        if pair is not None:
            if np.shape(pair) != (2,) or not (0 <= pair[0] <= pair[1] < np.inf and pair[1] > 0):
                raise ValueError(
                    f"{name}_l_min_limits is {pair!r}; give the lowest and the highest flow in "
                    "L/min, such as (60, 220)"
                )
            low[k], high[k] = pair
    return Limits(low, high)


def advise(
    filter: Filter,
    belief: Belief,
    forecasts: pd.DataFrame,
    time: pd.Timestamp,
    purity: float,
    limits_given: Sequence[Sequence[float] | None],
    shift_hours: float,
) -> Advice:
    """Plan from the belief at the log's end, and say on what conditions the plan holds."""
    history, layout = filter.history, filter.model.layout
    if not history.running.any():
        raise ValueError("the log has no row in which feed and organic flow, so nothing to advise")
    allowed = logit(1 - purity)
    feed = float(history.flows[history.running][-1, 0])
    limits = flow_limits(history, feed, limits_given)
    now = flows_now(history, filter.model.disturbances.meter_noise)

    steps = np.append(0.0, np.diff(np.geomspace(2, FORECAST_HOURS + 2, 30)))
    unchanged = filter.forecast(belief, steps, now, layout.products)
    impurities, hours = PRODUCT_SIGNS * unchanged.logits, steps.cumsum()
    on_specification = bool((impurities[0] <= allowed).all())

    state = belief.state.copy()
    state[belief.profile_rows + balances.METER_NOISE] = 0.0
    controller = Controller(filter, state, feed, shift_hours)
    settled = _last_shift_per_feed(history, shift_hours) * feed
    ahead = np.full(3, (shift_hours + _hours_between_assays(history, shift_hours)) / 3)
    pumps = np.array([feed, *controller.balanced(settled[1])])
    sd = filter.forecast(belief, ahead, pumps, layout.products).sd[-1]
    targets = allowed - np.clip(MARGIN_SDS * sd, LEAST_MARGIN, LARGEST_MARGIN)
    threatened = (impurities[hours <= 3 * shift_hours] > allowed).any()
    plan = controller.plan(targets, settled, limits, RECOVERY_MOVE if threatened else MOVE)
    plan = _as_pumps_can_hold(controller, plan, limits)

    path = np.vstack([impurities[0], plan.impurities]).max(axis=1) - allowed
    path_hours = np.append(0, plan.hours.cumsum())
    holds = bool((plan.impurities[-2:] + SURE * sd <= allowed).all())
    recovery = path_hours[-1] - _first_crossing(path_hours[-1] - path_hours[::-1], path[::-1])
    recovery = max(recovery, 0.0) if holds else np.inf

    doubts = _doubts(filter, forecasts)
    notes = [*doubts]
    if not holds:
        best = 1 - expit(plan.impurities[-1].max())
        given = all(pair is not None for pair in limits_given)
        whose = "limits" if given else "flows that the log has seen"
        notes.append(
            f"Within the {whose}, the purity cannot be held with confidence: the best plan settles "
            f"near {_per_cent(best)}. These flows start that plan."
        )
    elif not doubts and recovery > 0:
        notes.append(
            f"With advice each shift, back on specification in about {recovery:.0f} hours."
        )
    notes += _conditions(filter, forecasts, plan, feed, purity, shift_hours)
    return Advice(
        time=time,
        feed_l_min=feed,
        organic_l_min=float(plan.flows[0, 0]),
        scrub_l_min=float(plan.flows[0, 1]),
        feasible=holds and not doubts,
        on_specification=on_specification,
        aqueous_purity=float(expit(-impurities[0, 0])),
        organic_purity=float(expit(-impurities[0, 1])),
        hours_left=_first_crossing(hours, impurities.max(axis=1) - allowed),
        hours_left_at_least=_first_crossing(
            hours, (impurities + SURE * unchanged.sd).max(axis=1) - allowed
        ),
        hours_to_specification=float(recovery),
        note=" ".join(notes),
        plan=plan,
        limits=limits,
    )


def _last_shift_per_feed(history: History, shift_hours: float) -> np.ndarray:
    """The organic and scrub per litre of feed over the last shift in which the plant ran."""
    end = history.flow_times[history.running][-1:]
    means = history.mean_flows(end - int(shift_hours * HOUR), end)[0]
    last = history.flows[history.running][-1]
    flows = means if means[0] > 0.1 * last[0] else last
    return flows[1:] / flows[0]


def _hours_between_assays(history: History, shift_hours: float) -> float:
    measured = history.measurements
    times = np.unique(measured.time[measured.source < len(history.assays)])[-30:]
    return float(np.median(np.diff(times)) / HOUR) if len(times) > 1 else shift_hours


def _first_crossing(hours: np.ndarray, excess: np.ndarray) -> float:
    """When the excess first rises above zero, or infinity."""
    if not (excess > 0).any():
        return np.inf
    k = int((excess > 0).argmax())
    return float(np.interp(0, excess[k - 1 : k + 1], hours[k - 1 : k + 1])) if k else 0.0


def _as_pumps_can_hold(controller: Controller, plan: Plan, limits: Limits) -> Plan:
    """Round the first flows together, so that what they export stays nearly as planned."""
    flows = plan.flows[::2].copy()
    decimals = DIGITS - 1 - np.floor(np.log10(np.maximum(flows[0], 1e-9))).astype(int)
    near = [
        np.clip(np.round(flow + np.arange(-1, 2) * 10.0**-places, places), low, high)
        for flow, places, low, high in zip(flows[0], decimals, limits.low, limits.high, strict=True)
    ]
    pairs = np.array(list(product(*near)))
    changes = pairs - flows[0]
    litres_per_scrub = (controller.balanced(2e6) - controller.balanced(1e6))[0] / 1e6
    unbalance = np.abs(changes[:, 0] - litres_per_scrub * changes[:, 1])
    is_round = np.all([pairs[:, k] == pairs[:, k].round(decimals[k]) for k in range(2)], axis=0)
    best = np.lexsort([unbalance + 0.1 * np.abs(changes[:, 0]), ~is_round])[0]
    # The next shift's flows take back what the rounding added.
    flows[0], flows[1] = pairs[best], np.clip(flows[1] - changes[best], limits.low, limits.high)
    return controller.follow(flows)


def _doubts(filter: Filter, forecasts: pd.DataFrame) -> list[str]:
    """Why the log cannot back a promise of purity."""
    layout, doubts = filter.model.layout, []
    products, assays = filter.quantities(layout.products), filter.quantities(filter.history.assays)
    sound = forecasts[~forecasts.suspect].column.value_counts()
    counts = sound.reindex(filter.history.assays, fill_value=0).to_numpy()
    for name, phase in zip(layout.products, products.phase, strict=True):
        of_product = assays.is_product(layout.n_stages) & (assays.phase == phase)
        fitted = name in filter.model.assays
        if counts[of_product].sum() < LEAST_PRODUCT_ASSAYS and not fitted:
            doubts.append(f"The purity is unverified until {name} has been assayed a few times.")
    for period in disagreements(forecasts).query("ongoing").itertuples():
        doubts.append(
            f"Since {period.since:%Y-%m-%d %H:%M}, {period.column} has been {period.side} what the "
            "twin expects; check that sample and the plant before relying on this."
        )
    return doubts


def _conditions(
    filter: Filter,
    forecasts: pd.DataFrame,
    plan: Plan,
    feed: float,
    purity: float,
    shift_hours: float,
) -> list[str]:
    """What else the reader of the advice must know."""
    history, notes = filter.history, []
    if not history.running[-1]:
        notes.append(f"The plant is stopped; these flows are for a restart at {feed:.3g} L/min.")
    measured = history.measurements
    last = measured.time[measured.source < len(history.assays)][-1:]
    silent = (history.end - last[0]) / HOUR if len(last) else np.inf
    if silent > 3 * max(shift_hours, _hours_between_assays(history, shift_hours)):
        since = f"for {silent:.0f} hours" if len(last) else "at all"
        notes.append(f"There has been no assay {since}, so the margin is wide; take one.")
    seen = flow_limits(history, feed, (None, None))
    if not 0.9 * seen.low[0] <= plan.flows[-1, 0] <= 1.1 * seen.high[0]:
        notes.append(
            "The plan ends at flows that the log has not seen; watch the products' assays."
        )
    aqueous, organic = filter.model.layout.products
    sound = forecasts[~forecasts.suspect]
    purest = (1 - sound.assay[sound.column == aqueous]).max()
    purest = min(purest, sound.assay[sound.column == organic].max())
    if purest < purity:
        notes.append(f"One product has never been assayed above {_per_cent(purest)}.")
    return notes


def _per_cent(purity: float) -> str:
    """A purity with two digits of its impurity."""
    decimals = max(0, -int(np.floor(np.log10(max(1 - purity, 1e-9)))) - 1)
    return f"{100 * purity:.{decimals}f} %"
