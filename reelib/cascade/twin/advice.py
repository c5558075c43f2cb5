"""From the twin's belief to advice: what happens if nothing changes, and which flows to set."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

import numpy as np
from scipy.special import expit, logit

from reelib.cascade.twin.controller import Controller, Limits, Plan
from reelib.cascade.twin.follower import Present
from reelib.cascade.twin.history import HOUR, History

# The moments of the forecast with nothing changed. Past a month, "how long" is infinity.
FORECAST_HOURS = np.array([0.0, 8, 24, 60, 140, 320, 720])
_FORECAST_STEPS = np.diff(FORECAST_HOURS)
# The plan aims below the allowed impurity by this many standard deviations of a forecast that
# reaches past the next assay and the next move, and by a factor from e^0.4 to e^2. All were chosen
# on virtual plants, for 99 % of hours on specification.
MARGIN_SDS, LEAST_MARGIN, LARGEST_MARGIN = 3.0, 0.4, 2.0
LONGEST_STEP_HOURS = 16  # in that forecast; a step does not feel the drift that comes during it
SURE = 1.2816  # standard deviations; 90 % on one side
MOVE, RECOVERY_MOVE = 0.08, 0.2  # assumed: what an operator will change in a shift, of each flow
DIGITS = 3  # that a pump can hold
PRODUCT_SIGNS = np.array([1.0, -1.0])  # turn each product's logit into that of its impurity


@dataclass(frozen=True)
class Advice:
    """What `CascadeTwin.advise` documents, and the plan behind it.

    `flows_now` are the feed, organic and scrub flows that "nothing is changed" means. `holds` says
    that the plan keeps the purity by the model, whether or not the log backs that.
    """

    feed_l_min: float
    flows_now: np.ndarray
    purities_now: np.ndarray
    hours_left: float
    hours_to_specification: float
    holds: bool
    plan: Plan
    limits: Limits


def advise(
    present: Present,
    purity: float,
    limits_given: Sequence[Sequence[float] | None],
    shift_hours: float,
) -> Advice:
    """Plan from the belief at the log's end."""
    if not 0.5 < purity < 1:
        raise ValueError(f"purity is {purity}; give a mole fraction below 1, such as 0.999")
    if not 0.1 <= shift_hours <= 168:
        raise ValueError(f"shift_hours is {shift_hours}; give from 0.1 to 168, such as 8")
    filter, history, belief = present.filter, present.history, present.belief
    if not history.running.any():
        raise ValueError("the log has no row in which feed and organic flow, so nothing to advise")
    allowed, products = logit(1 - purity), filter.model.layout.products
    last = int(np.flatnonzero(history.running)[-1])
    feed = float(history.flows[last, 0])
    limits = flow_limits(history, feed, limits_given)
    controller = Controller(filter, belief.state, feed)

    now = _flows_now(history, last, filter.model.disturbances.meter_noise)
    impurities = PRODUCT_SIGNS * filter.logits(belief, products)
    unchanged = controller.impurities_until(allowed, _FORECAST_STEPS, now)
    worse = np.append(impurities.max(), unchanged.max(axis=1))
    hours_left = first_crossing(FORECAST_HOURS, worse - allowed)

    settled = feed * _last_shift_per_feed(history, last, shift_hours)
    ahead = shift_hours + (history.hours_between_assays or shift_hours)
    count = min(ceil(ahead / LONGEST_STEP_HOURS), 10)
    balanced = np.array([feed, controller.balancing_organic(settled[1]), settled[1]])
    sd = filter.sd_after(belief, np.full(count, ahead / count), balanced, products)
    targets = allowed - np.clip(MARGIN_SDS * sd, LEAST_MARGIN, LARGEST_MARGIN)
    # To chase a purity far past a product's floor would swing the flows for nothing.
    targets = np.maximum(targets, controller.floors - LEAST_MARGIN)
    # A plant in trouble may move further, and its way back is worked out in finer steps.
    in_trouble = hours_left < 2 * shift_hours
    move, steps = (RECOVERY_MOVE, 4) if in_trouble else (MOVE, 1)
    plan = controller.plan(targets, settled, limits, shift_hours, move, steps)
    plan = _as_pumps_can_hold(controller, plan, limits, steps)

    holds = bool((plan.impurities[-1] + SURE * sd <= allowed).all())
    worse = np.append(impurities.max(), plan.impurities.max(axis=1))
    hours = np.append(0, plan.hours.cumsum())
    last_off = hours[-1] - first_crossing(hours[-1] - hours[::-1], worse[::-1] - allowed)
    if not history.is_assay.any():  # the belief is then only the prior's guess
        impurities, hours_left = np.full(2, np.nan), np.nan
    return Advice(
        feed_l_min=feed,
        flows_now=now,
        purities_now=expit(-impurities),
        hours_left=hours_left,
        hours_to_specification=float(max(last_off, 0.0)) if holds else np.inf,
        holds=holds,
        plan=plan,
        limits=limits,
    )


def flow_limits(history: History, feed: float, given: Sequence[Sequence[float] | None]) -> Limits:
    """The limits given, or else the flows per unit of feed that the log has seen."""
    low, high = np.empty((2, 2))
    for k, (name, pair) in enumerate(zip(("organic", "scrub"), given, strict=True)):
        if pair is None:
            flows = history.flows[history.running]
            # The extremes are meter noise, or the minutes between changing one pump and the next.
            seen = np.sort(flows[:, 1 + k] / flows[:, 0])
            extremes = min(ceil(0.005 * len(seen)), (len(seen) - 1) // 2)
            pair = feed * seen[[extremes, -1 - extremes]]
        elif np.shape(pair) != (2,) or not (0 <= pair[0] <= pair[1] < np.inf and pair[1] > 0):
            raise ValueError(
                f"{name}_l_min_limits is {pair!r}; give the lowest and the highest flow in "
                "L/min, such as (60, 220)"
            )
        low[k], high[k] = pair
    return Limits(low, high)


def first_crossing(hours: np.ndarray, excess: np.ndarray) -> float:
    """When the excess first rises above zero, or infinity."""
    if not (excess > 0).any():
        return np.inf
    k = int((excess > 0).argmax())
    return float(np.interp(0, excess[k - 1 : k + 1], hours[k - 1 : k + 1])) if k else 0.0


def _flows_now(history: History, last: int, noise: float) -> np.ndarray:
    """Each flow as the mean of its last records, within a shift, that agree with each other."""
    first = np.searchsorted(history.flow_times, history.flow_times[last] - 8 * HOUR, side="right")
    recent = history.flows[first : last + 1][::-1]
    means = recent.cumsum(axis=0) / np.arange(1, len(recent) + 1)[:, None]
    agrees = np.abs(recent[1:] - means[:-1]) <= 3.5 * noise * means[:-1]
    return means[np.cumprod(agrees, axis=0).sum(axis=0), np.arange(3)]


def _last_shift_per_feed(history: History, last: int, shift_hours: float) -> np.ndarray:
    """The organic and scrub per litre of feed, over the shift before the last running record."""
    first = np.searchsorted(history.flow_times, history.flow_times[last] - shift_hours * HOUR)
    totals = history.flows[first:last][history.running[first:last]].sum(axis=0)
    flows = totals if totals[0] > 0 else history.flows[last]
    return flows[1:] / flows[0]


def _as_pumps_can_hold(controller: Controller, plan: Plan, limits: Limits, steps: int) -> Plan:
    """Round the first shift's flows together, so that their export stays nearly as planned."""
    organic, scrub = plan.flows[0]
    organics, scrubs = map(_round_settings, plan.flows[0], limits.low, limits.high, strict=True)

    def harm(pair: tuple[float, float]) -> float:
        unbalance = pair[0] - organic - controller.organic_per_scrub * (pair[1] - scrub)
        return abs(unbalance) + 0.1 * abs(pair[0] - organic)

    flows = plan.flows.copy()
    flows[:steps] = min(((one, other) for one in organics for other in scrubs), key=harm)
    # The next three shifts take back what the rounding added.
    taken_back = flows[steps : 2 * steps] - (flows[0] - plan.flows[0]) / 3
    flows[steps : 2 * steps] = np.clip(taken_back, limits.low, limits.high)
    return controller.with_flows(plan, flows)


def _round_settings(flow: float, low: float, high: float) -> list[float]:
    """The round settings nearest to a flow within its limits, or the flow if there is none."""
    decimals = DIGITS - 1 - floor(log10(max(flow, 1e-9)))
    near = [round(float(flow) + units * 10.0**-decimals, decimals) for units in (-1, 0, 1)]
    return [setting for setting in near if low <= setting <= high] or [float(flow)]
