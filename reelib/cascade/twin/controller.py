"""Economic model predictive control: the least organic that keeps both products pure.

The plan holds the organic and scrub flows over blocks of time that grow in length, and minimises
the cost in `kernels.objective`. Only the first block is advised; the next shift plans again.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, logit

from reelib.cascade.kernels import balances, planning
from reelib.cascade.kernels.objective import Objective, cost, linearised
from reelib.cascade.twin.filter import Filter

HORIZON_HOLDUPS, LEAST_HORIZON_SHIFTS = 6, 60  # long enough for the profile to settle
TOLERANCE = 4e-3  # of the cost, which is 0.2 % of the organic


@dataclass(frozen=True)
class Limits:
    """The lowest and highest organic and scrub flows, in L/min."""

    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class Plan:
    """Steps of `hours`, each with its organic and scrub `flows` and, at its end, both impurities.

    The impurities are logits, the aqueous product's first.
    """

    hours: np.ndarray
    flows: np.ndarray
    impurities: np.ndarray
    states: np.ndarray


class Controller:
    """Plans from one estimated state, for one metered feed flow."""

    def __init__(self, filter: Filter, state: np.ndarray, feed_l_min: float) -> None:
        layout, cascade = filter.model.layout, filter.cascade
        self._cascade, self._products = cascade, filter.wanted(layout.products)
        self.feed_l_min = feed_l_min
        self.holdup_hours = filter.model.holdup_hours * layout.usual_flows[0] / feed_l_min
        self._state = state.copy()
        parameters = self._state[cascade.n_stages * len(layout.elements) :]
        parameters[balances.METER_NOISE] = 0.0

        feed, organic, scrub = balances.molar_flows(parameters, np.array([feed_l_min, 1.0, 1.0]))
        shares = np.exp(parameters[balances.FEED : balances.FEED + len(layout.elements)])
        export = shares @ cascade.extracted / shares.sum()
        self.organic_per_scrub = scrub / organic
        bypass = parameters[cascade.fixed :][[balances.AQUEOUS_BYPASS, balances.ORGANIC_BYPASS]]
        self.floors = logit(expit(bypass) * [export, 1 - export])  # which no flows can lower
        self._organic_for_feed = (export - cascade.feed_mode) * feed / organic

    def balancing_organic(self, scrub_l_min: float) -> float:
        """The organic that exports exactly the feed's extracted elements, at this scrub."""
        return max(self._organic_for_feed + self.organic_per_scrub * scrub_l_min, 0.0)

    def impurities_until(self, allowed: float, hours: np.ndarray, pumps: np.ndarray) -> np.ndarray:
        """Both logits after each step at fixed feed, organic and scrub, until one is too high."""
        flows = pumps[None, 1:].repeat(len(hours), axis=0)
        return self._path(hours, pumps[0], flows, stop_above=allowed).impurities

    def with_flows(self, plan: Plan, flows: np.ndarray) -> Plan:
        """What comes of slightly different flows in a plan's steps."""
        path = self._path(plan.hours, self.feed_l_min, flows, guesses=plan.states)
        return Plan(plan.hours, flows, path.impurities, path.states)

    def plan(
        self,
        targets: np.ndarray,
        now: np.ndarray,
        limits: Limits,
        shift_hours: float,
        move: float,
        steps_per_block: int,
    ) -> Plan:
        """The best flows for these logits of impurity, by sequential quadratic programming.

        From the flows `now`, each may change by the share `move` in a shift.
        """
        horizon = max(HORIZON_HOLDUPS * self.holdup_hours / shift_hours, LEAST_HORIZON_SHIFTS)
        ends = 4.0 ** np.arange(min(np.ceil(np.log(horizon) / np.log(4)), 7) + 1)  # in shifts
        shifts = ends - ends // 4
        reach = (1 + move) ** np.minimum(ends - (shifts - 1) / 2, 40)[:, None]
        scale = np.maximum(now, 0.05 * limits.high)
        low = np.clip(now / reach, limits.low, limits.high)
        high = np.clip(scale * reach, limits.low, limits.high)
        # Far blocks are long and unsure, so they count for less than their length.
        weights = np.sqrt(shifts) / np.sqrt(shifts).sum()
        objective = Objective(targets, weights, steps_per_block, now, scale, low, high)
        block = np.repeat(np.arange(len(shifts)), steps_per_block)
        hours = shift_hours * shifts[block] / steps_per_block

        flows = np.clip(self._balanced_near(now[1], limits), low, high)
        path = self._path(hours, self.feed_l_min, flows[block], block)
        least, damping = cost(objective, flows, path.impurities), 0.03
        for _ in range(30):
            trial, promised = _improve(objective, flows, path, damping)
            if least - promised < TOLERANCE * least:
                break
            trial_path = self._path(hours, self.feed_l_min, trial[block], block, path.states)
            gain = least - cost(objective, trial, trial_path.impurities)
            damping *= 0.25 if gain > 0.5 * (least - promised) else 2 if gain > 0 else 8
            if gain > 0:
                flows, path, least = trial, trial_path, least - gain
        return Plan(hours, flows[block], path.impurities, path.states)

    def _path(
        self,
        hours: np.ndarray,
        feed: float,
        flows: np.ndarray,
        block: np.ndarray | None = None,
        guesses: np.ndarray | None = None,
        stop_above: float = np.inf,
    ) -> planning.Path:
        pumps = np.empty((len(hours), 3))
        pumps[:, 0], pumps[:, 1:] = feed, flows
        block = np.full(len(hours), -1) if block is None else block
        guesses = np.zeros((0, len(self._state))) if guesses is None else guesses
        return planning.follow(
            self._cascade, self._state, self._products, hours, pumps, block, guesses, stop_above
        )

    def _balanced_near(self, scrub: float, limits: Limits) -> np.ndarray:
        """The balanced pair nearest to this scrub that the limits allow."""
        organic = min(max(self.balancing_organic(scrub), limits.low[0]), limits.high[0])
        scrub = (organic - self._organic_for_feed) / self.organic_per_scrub
        scrub = min(max(scrub, limits.low[1]), limits.high[1])
        return np.array([self.balancing_organic(scrub), scrub])


def _improve(
    objective: Objective, flows: np.ndarray, path: planning.Path, damping: float
) -> tuple[np.ndarray, float]:
    """The best flows, and their cost, if the impurities were linear in the flows."""
    matrix, wanted = linearised(objective, flows, path.impurities, path.slopes, damping)
    above_low = nnls(matrix, wanted, maxiter=50 * len(wanted))[0][: flows.size]
    best = objective.low + above_low.reshape(flows.shape) * objective.scale
    trial = np.minimum(best, objective.high)
    return trial, cost(objective, trial, path.impurities + path.slopes @ (best - flows).ravel())
