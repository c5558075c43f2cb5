"""Economic model predictive control: the least organic that keeps both products pure.

The plan holds the organic and scrub flows over blocks of time that grow in length, and minimises

    ∫ [organic + ρ max(0, ln(impurity / target))² + κ (one product's room − the other's)²] dt

with a small price on each move. Only the first block is advised; the next shift plans again.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from reelib.cascade.kernels import balances, planning
from reelib.cascade.twin.filter import Filter

# The weights are per unit of organic, relative to today's. They were chosen on virtual plants.
SHORTFALL_WEIGHT = 3.0  # ρ; at the optimum, an impurity is within a few per cent of its target
CENTRING_WEIGHT = 0.03  # κ; it keeps the front in the middle when the pumps' limits leave room
MOVE_WEIGHT = 0.02
HORIZON_HOLDUPS, LEAST_HORIZON_SHIFTS = 6, 60  # long enough for the profile to settle
TOLERANCE = 4e-3  # of the cost, which is 0.2 % of the organic
_HARD = 1e3  # the weight that makes a flow's upper limit bind, in a solver that knows only lower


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
        problem = _Problem(shifts, steps_per_block, targets, now, scale, low, high)
        block = np.repeat(np.arange(len(shifts)), steps_per_block)
        hours = shift_hours * shifts[block] / steps_per_block

        flows = np.clip(self._balanced_near(now[1], limits), low, high)
        path = self._path(hours, self.feed_l_min, flows[block], block)
        cost, damping = problem.cost(flows, path.impurities), 0.03
        for _ in range(30):
            trial, promised = problem.improve(flows, path, damping)
            if cost - promised < TOLERANCE * cost:
                break
            trial_path = self._path(hours, self.feed_l_min, trial[block], block, path.states)
            gain = cost - problem.cost(trial, trial_path.impurities)
            damping *= 0.25 if gain > 0.5 * (cost - promised) else 2 if gain > 0 else 8
            if gain > 0:
                flows, path, cost = trial, trial_path, cost - gain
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


class _Problem:
    """The cost as a sum of squares. Flows are flattened by block, in units of `scale`."""

    def __init__(
        self,
        shifts: np.ndarray,
        steps_per_block: int,
        targets: np.ndarray,
        now: np.ndarray,
        scale: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
    ) -> None:
        self.targets, self.scale, self.low, self.high = targets, scale, low, high
        # Far blocks are long and unsure, so they count for less than their length.
        weights = np.sqrt(shifts) / np.sqrt(shifts).sum()
        by_step = np.repeat(weights, steps_per_block) / steps_per_block
        self.shortfall = np.repeat(np.sqrt(SHORTFALL_WEIGHT * by_step), 2)
        self.centring = np.sqrt(CENTRING_WEIGHT * by_step)
        each = np.eye(low.size)
        organic = np.sqrt(weights / 2)[:, None] * each[::2]
        moves = np.sqrt(MOVE_WEIGHT) * (each - np.eye(low.size, k=-2))
        self.by_flow = np.vstack([moves, organic])
        self.at_rest = np.zeros(len(self.by_flow))
        self.at_rest[:2] = np.sqrt(MOVE_WEIGHT) * now / scale

    def cost(self, flows: np.ndarray, impurities: np.ndarray) -> float:
        excess = impurities - self.targets
        of_flows = self.by_flow @ (flows / self.scale).ravel() - self.at_rest
        shortfall = self.shortfall * np.maximum(excess.ravel(), 0)
        centring = self.centring * (excess[:, 0] - excess[:, 1])
        return float(of_flows @ of_flows + shortfall @ shortfall + centring @ centring)

    def improve(
        self, flows: np.ndarray, path: planning.Path, damping: float
    ) -> tuple[np.ndarray, float]:
        """The best flows, and their cost, if the impurities were linear in the flows.

        The unknowns are all at least 0: each flow above its low limit, each impurity's room below
        its target, and each flow's room below its high limit. Levenberg's damping puts a price on
        changing the flows and the impurities.
        """
        n, m = flows.size, path.impurities.size
        slopes = path.slopes.reshape(m, n) * np.tile(self.scale, len(flows))
        present = ((flows - self.low) / self.scale).ravel()
        excess_at_low = (path.impurities - self.targets).ravel() - slopes @ present
        trust = np.sqrt(damping) * np.vstack([slopes / 10, np.eye(n)])
        terms = [
            (self.shortfall[:, None] * slopes, -self.shortfall * excess_at_low),
            (_HARD * np.eye(n), _HARD * ((self.high - self.low) / self.scale).ravel()),
            (
                self.centring[:, None] * (slopes[::2] - slopes[1::2]),
                self.centring * (excess_at_low[1::2] - excess_at_low[::2]),
            ),
            (self.by_flow, self.at_rest - self.by_flow @ (self.low / self.scale).ravel()),
            (trust, trust @ present),
        ]
        wanted = np.concatenate([side for _, side in terms])
        matrix = np.zeros((len(wanted), n + m + n))
        matrix[:, :n] = np.concatenate([rows for rows, _ in terms])
        np.fill_diagonal(matrix[:, n:], np.append(self.shortfall, np.full(n, _HARD)))
        best = nnls(matrix, wanted, maxiter=50 * len(wanted))[0][:n]
        trial = np.minimum(self.low + best.reshape(flows.shape) * self.scale, self.high)
        impurities = path.impurities + (slopes @ (best - present)).reshape(-1, 2)
        return trial, self.cost(trial, impurities)
