"""The cost of a plan, and its linearised form as non-negative least squares.

The plan holds the organic and scrub flows over blocks of time, and costs

    ∫ [organic² / 2 + ρ max(0, ln(impurity / target))² + κ (one product's room − the other's)²] dt

with a small price on each move.
"""

import math
from typing import NamedTuple

import numpy as np

from reelib.cascade.kernels import compiled
from reelib.cascade.kernels.balances import Array

# The weights are per unit of organic, relative to today's. They were chosen on virtual plants.
SHORTFALL_WEIGHT = 3.0  # ρ; at the optimum, an impurity is within a few per cent of its target
CENTRING_WEIGHT = 0.03  # κ; it keeps the front in the middle when the pumps' limits leave room
MOVE_WEIGHT = 0.02
_HARD = 1e3  # the weight that makes a flow's upper limit bind, in a solver that knows only lower


class Objective(NamedTuple):
    """Flows are shaped (block, organic or scrub), and count in units of `scale`."""

    targets: Array  # each product's logit of impurity
    weights: Array  # of each block; they sum to 1
    steps_per_block: int
    now: Array
    scale: Array
    low: Array
    high: Array


@compiled
def cost(objective: Objective, flows: Array, impurities: Array) -> float:
    """For the impurities' logits at the end of each step."""
    scale, total = objective.scale, 0.0
    for block in range(len(flows)):
        total += objective.weights[block] / 2 * (flows[block, 0] / scale[0]) ** 2
        for k in range(2):
            before = flows[block - 1, k] if block else objective.now[k]
            total += MOVE_WEIGHT * ((flows[block, k] - before) / scale[k]) ** 2
    for step in range(len(impurities)):
        weight = objective.weights[step // objective.steps_per_block] / objective.steps_per_block
        aqueous = impurities[step, 0] - objective.targets[0]
        organic = impurities[step, 1] - objective.targets[1]
        total += weight * SHORTFALL_WEIGHT * (max(aqueous, 0.0) ** 2 + max(organic, 0.0) ** 2)
        total += weight * CENTRING_WEIGHT * (aqueous - organic) ** 2
    return total


@compiled
def linearised(
    objective: Objective, flows: Array, impurities: Array, slopes: Array, damping: float
) -> tuple[Array, Array]:
    """A and b, so that ‖A u − b‖² is the cost if the impurities are linear in the flows.

    The unknowns are all at least 0: each flow above its low limit, each impurity's room below its
    target, and each flow's room below its high limit. Levenberg's damping puts a price on changing
    the flows and the impurities.
    """
    n, m, scale, low = flows.size, impurities.size, objective.scale, objective.low
    # Each row is a term's slopes in the unknowns, and then its value at `flows` with no room.
    terms = np.zeros((2 * m + len(impurities) + 3 * n + len(flows), n + m + n + 1))
    move, trust, row = math.sqrt(MOVE_WEIGHT), math.sqrt(damping), 0
    for step in range(len(impurities)):
        weight = objective.weights[step // objective.steps_per_block] / objective.steps_per_block
        shortfall = math.sqrt(SHORTFALL_WEIGHT * weight)
        centring, centring_row = math.sqrt(CENTRING_WEIGHT * weight), row + 4
        for product, sign in enumerate((1.0, -1.0)):
            shortfall_row, trust_row = row + product, row + 2 + product
            excess = impurities[step, product] - objective.targets[product]
            for flow in range(n):
                slope = slopes[step, product, flow] * scale[flow % 2]
                terms[shortfall_row, flow] = shortfall * slope
                terms[trust_row, flow] = trust * slope / 10
                terms[centring_row, flow] += centring * sign * slope
            terms[shortfall_row, n + 2 * step + product] = shortfall
            terms[shortfall_row, -1] = shortfall * excess
            terms[centring_row, -1] += centring * sign * excess
        row += 5
    for block in range(len(flows)):
        organic = math.sqrt(objective.weights[block] / 2)
        terms[row, 2 * block], terms[row, -1] = organic, organic * flows[block, 0] / scale[0]
        row += 1
        for k in range(2):
            flow, move_row, limit_row, trust_row = 2 * block + k, row, row + 1, row + 2
            before = flows[block - 1, k] if block else objective.now[k]
            terms[move_row, flow] = move
            if block:
                terms[move_row, flow - 2] = -move
            terms[move_row, -1] = move * (flows[block, k] - before) / scale[k]
            terms[limit_row, flow] = terms[limit_row, n + m + flow] = _HARD
            terms[limit_row, -1] = _HARD * (flows[block, k] - objective.high[block, k]) / scale[k]
            terms[trust_row, flow] = trust
            row += 3

    wanted = np.empty(len(terms))
    for row in range(len(terms)):
        wanted[row] = -terms[row, -1]
        for flow in range(n):
            block, k = flow // 2, flow % 2
            wanted[row] += terms[row, flow] * (flows[block, k] - low[block, k]) / scale[k]
    return terms[:, :-1], wanted
