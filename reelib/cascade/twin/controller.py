"""Economic model predictive control: the least organic that keeps both products pure.

The plan holds the organic and scrub flows over blocks of time that double in length, and minimises

    ∫ [organic + ρ max(0, ln(impurity / target))² + κ (one product's slack − the other's)²] dt

with a small price on each move. Only the first block is advised; the next shift plans again.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from reelib.cascade.kernels import balances
from reelib.cascade.twin.filter import Filter

# The weights are per unit of organic, relative to today's. They were chosen on virtual plants.
SHORTFALL_WEIGHT = 3.0  # ρ; at the optimum, an impurity is within a few per cent of its target
CENTRING_WEIGHT = 0.03  # κ; it keeps the front in the middle when the pumps' limits leave slack
MOVE_WEIGHT = 0.02
HORIZON_HOLDUPS, LEAST_HORIZON_SHIFTS = 6, 60  # long enough for the profile to settle
PRODUCT_SIGNS = np.array([1.0, -1.0])  # turn each product's logit into that of its impurity
_METERS = [balances.ORGANIC_BIAS, balances.SCRUB_BIAS]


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


@dataclass(frozen=True)
class Controller:
    """Plans from one estimated `state`, for one metered feed flow."""

    filter: Filter
    state: np.ndarray
    feed_l_min: float
    shift_hours: float

    @property
    def blocks(self) -> np.ndarray:
        """The hours for which each pair of flows is held: 1, 1, 2, 4, … shifts."""
        layout = self.filter.model.layout
        holdup = self.filter.model.holdup_hours * layout.usual_flows[0] / self.feed_l_min
        shifts = max(HORIZON_HOLDUPS * holdup / self.shift_hours, LEAST_HORIZON_SHIFTS)
        doublings = min(int(np.ceil(np.log2(shifts))), 12)
        return self.shift_hours * np.append(1.0, 2.0 ** np.arange(doublings))

    def balanced(self, scrub_l_min: float) -> np.ndarray:
        """This scrub, with the organic that exports exactly the feed's extracted elements."""
        cascade = self.filter.cascade
        parameters = self.state[cascade.n_stages * len(cascade.extracted) :]
        feed, organic, scrub = balances.molar_flows(parameters, np.array([self.feed_l_min, 1, 1]))
        shares = np.exp(parameters[balances.FEED : balances.FEED + len(cascade.extracted)])
        export = shares @ cascade.extracted / shares.sum()
        surplus = (export - cascade.feed_mode) * feed
        scrub_l_min = max(scrub_l_min, (0.1 * feed - surplus) / scrub)
        return np.array([(scrub_l_min * scrub + surplus) / organic, scrub_l_min])

    def plan(self, targets: np.ndarray, now: np.ndarray, limits: Limits, move: float) -> Plan:
        """The best flows for these logits of impurity, by sequential quadratic programming.

        From the flows `now`, each may change by the share `move` in a shift.
        """
        blocks = self.blocks
        reach = (1 + move) ** (np.cumsum(blocks) - blocks / 2 + self.shift_hours / 2)[:, None]
        reach = np.minimum(reach ** (1 / self.shift_hours), 1e3)
        scale = np.maximum(now, 0.05 * limits.high)
        low = np.clip(now / reach, limits.low, limits.high)
        high = np.clip(scale * reach, limits.low, limits.high)
        high = np.maximum(high, low + 1e-9 * scale)
        problem = _Problem(blocks, targets, now, scale, low, high)

        flows = np.clip(self._first_guess(now, limits), low, high)
        impurities, slopes = self.simulate(flows)
        cost, damping = problem.cost(flows, impurities), 0.1
        for _ in range(25):
            trial = problem.improve(flows, impurities, slopes, damping)
            trial_impurities, trial_slopes = self.simulate(trial)
            gain = cost - problem.cost(trial, trial_impurities)
            if gain > 0:
                flows, impurities, slopes, cost = trial, trial_impurities, trial_slopes, cost - gain
            if abs(gain) < 3e-4 * cost and damping <= 0.1:
                break
            damping = damping / 4 if gain > 0 else damping * 6
        return self.follow(flows)

    def follow(self, flows: np.ndarray) -> Plan:
        """What comes of a pair of flows for each block."""
        hours = np.repeat(self.blocks / 2, 2)
        return Plan(hours, np.repeat(flows, 2, axis=0), self.simulate(flows)[0])

    def simulate(self, flows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The impurities at the middle and end of each block, and their slopes in the flows."""
        cascade, state = self.filter.cascade, self.state.copy()
        products = self.filter.wanted(self.filter.model.layout.products)
        size = cascade.n_stages * len(cascade.extracted)
        columns = np.zeros((size + max(_METERS) + 1, flows.size))
        impurities, slopes = [], []
        for block, hours in enumerate(self.blocks):
            pumps = np.array([self.feed_l_min, *flows[block]])
            # More flow acts as a meter that reads lower does.
            columns[size:] = 0
            for k, meter in enumerate(_METERS):
                columns[size + meter, 2 * block + k] = -1 / max(flows[block, k], 1e-9)
            for _ in range(2):
                balances.advance(cascade, state, columns, pumps, hours / 2, False)
                logits, by_state = balances.observe(cascade, state, pumps, products, size)
                impurities.append(PRODUCT_SIGNS * logits)
                slopes.append(PRODUCT_SIGNS[:, None] * (by_state @ columns[:size]))
        return np.array(impurities), np.array(slopes)

    def _first_guess(self, now: np.ndarray, limits: Limits) -> np.ndarray:
        """The balanced pair nearest to today's scrub that the organic's limits allow."""
        scrubs = np.append(now[1], np.linspace(limits.low[1], limits.high[1], 40))
        pairs = np.array([self.balanced(scrub) for scrub in scrubs])
        outside = np.abs(pairs - np.clip(pairs, limits.low, limits.high)) / limits.high
        distance = 100 * outside.sum(axis=1) + np.abs(scrubs - now[1]) / limits.high[1]
        return np.tile(pairs[distance.argmin()], (len(self.blocks), 1))


@dataclass(frozen=True)
class _Problem:
    """The cost as a sum of squares, with each flow in units of `scale`."""

    blocks: np.ndarray
    targets: np.ndarray
    now: np.ndarray
    scale: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        """Each block's share of the cost. Far blocks are long and unsure, so they count for less."""
        return np.sqrt(self.blocks) / np.sqrt(self.blocks).sum()

    def residuals(self, flows: np.ndarray, excess: np.ndarray, slack: np.ndarray) -> np.ndarray:
        """The terms whose squares add up to the cost. They are linear in all three arguments.

        The last axis of each argument may hold several cases, such as slopes.
        """
        weights, halves = self.weights[:, None], np.repeat(self.weights / 2, 2)[:, None]
        relative = flows / self.scale[:, None]
        organic = np.sqrt(weights / 2) * relative[1:, 0]
        moves = np.sqrt(MOVE_WEIGHT) * np.diff(relative, axis=0)
        shortfall = np.sqrt(SHORTFALL_WEIGHT * halves)[:, None] * (excess + slack)
        centring = np.sqrt(CENTRING_WEIGHT * halves) * (excess[:, 0] - excess[:, 1])
        terms = organic, moves, shortfall, centring
        return np.vstack([term.reshape(-1, flows.shape[-1]) for term in terms])

    def cost(self, flows: np.ndarray, impurities: np.ndarray) -> float:
        excess = (impurities - self.targets)[..., None]
        flows = np.vstack([self.now, flows])[..., None]
        return float(np.sum(self.residuals(flows, excess, np.maximum(-excess, 0)) ** 2))

    def improve(
        self, flows: np.ndarray, impurities: np.ndarray, slopes: np.ndarray, damping: float
    ) -> np.ndarray:
        """The best flows if the impurities were linear in them, with a price on changing those.

        The unknowns are the flows' changes, and for each impurity a slack that takes up its room.
        """
        n_flows, n_slacks = flows.size, impurities.size
        scale = np.tile(self.scale, len(flows))
        unknowns = np.eye(n_flows + n_slacks)
        by_flow = scale[:, None] * unknowns[:n_flows]
        by_excess = slopes @ by_flow
        by_slack = unknowns[n_flows:].reshape(by_excess.shape)
        by_flow = np.vstack([np.zeros((2, len(unknowns))), by_flow]).reshape(-1, 2, len(unknowns))
        matrix = self.residuals(by_flow, by_excess, by_slack)
        excess = (impurities - self.targets)[..., None]
        present = self.residuals(np.vstack([self.now, flows])[..., None], excess, 0 * excess)[:, 0]

        trust = np.vstack([by_excess.reshape(n_slacks, -1) / 10, unknowns[:n_flows]])
        matrix = np.vstack([matrix, np.sqrt(damping) * trust])
        wanted = np.append(-present, np.zeros(len(trust)))
        lowest = np.append((self.low - flows).ravel() / scale, np.zeros(n_slacks))
        highest = np.append((self.high - flows).ravel() / scale, np.full(n_slacks, np.inf))
        change = lsq_linear(matrix, wanted, (lowest, highest), method="bvls").x[:n_flows]
        return np.clip(flows + (change * scale).reshape(flows.shape), self.low, self.high)
