"""Sudden changes, such as a new lot of feed, as a Gaussian mixture that is collapsed at each step.

Each possible jump has a column and a probability. It joins the spread as far as a measurement bears
it out.
"""

import math
from typing import NamedTuple

import numpy as np

from reelib.cascade.kernels import compiled
from reelib.cascade.kernels.balances import (
    Array,
)
from reelib.cascade.kernels.likelihood import (
    normal_density,
)
from reelib.cascade.kernels.square_root import (
    Belief,
    new_column,
)

_RARE_JUMP, _RARE_JUMP_SIZE = 0.1, 5.0  # assumed: one jump in ten is five times the usual size


class DriftModel(NamedTuple):
    """How each drifting parameter moves: an Ornstein-Uhlenbeck process with rare jumps."""

    mean: Array
    reversion: Array  # per hour
    step: Array  # standard deviation per √hour
    jumping: Array  # the parameters that can jump; the next four are for these
    event: Array  # the first of those that jump together with each, as a feed's elements do
    jump_rate: Array  # per hour
    announced: Array  # jumps for each measurement that come with it, as a lot with its assay
    jump_size: Array
    meter_noise: float  # of one record of the flows
    move: float  # the usual change in `_imbalance` when the operator moves a pump
    misfit: float  # of the profile's logits, per √hour


class Mixture(NamedTuple):
    """A miss's density; and by event, its chance now and the share of its variance to take up.

    With those shares, a Kalman update has the mean of the mixture over all the explanations.
    """

    density: float
    chances: Array
    shares: Array


@compiled
def allow_jump(drift: DriftModel, belief: Belief, k: int, hazard: float) -> None:
    """A jump may come now. Its column is the mean over the moments at which it may have come."""
    before = belief.jump_chance[k]
    chance = 1 - (1 - before) * math.exp(-hazard)
    for row in range(len(belief.columns)):
        belief.columns[row, k] *= before / chance
    row = belief.profile_rows + drift.jumping[k]
    belief.columns[row, k] += (1 - before / chance) * drift.jump_size[k]
    belief.jump_chance[k] = chance


@compiled
def weigh_jumps(
    drift: DriftModel, belief: Belief, reach: Array, miss: float, variance: float
) -> Mixture:
    """Explain a miss by noise alone, or by one event. `reach` is its change with each column."""
    jumps = len(drift.event)
    by_event, odds = np.zeros(jumps), np.zeros(jumps)
    for k in range(jumps):
        by_event[drift.event[k]] += reach[k] ** 2
        odds[drift.event[k]] = belief.jump_chance[k] / (1.001 - belief.jump_chance[k])
    calm = normal_density(miss, variance)
    total, precision, all_odds = calm, calm / variance, 1.0
    parts, shares, chances = np.zeros(jumps), np.zeros(jumps), np.empty(jumps)
    for k in range(jumps):
        for chance, scale in ((1 - _RARE_JUMP, 1.0), (_RARE_JUMP, _RARE_JUMP_SIZE)):
            widened = variance + scale**2 * by_event[k]
            part = odds[k] * chance * normal_density(miss, widened)
            parts[k] += part
            precision += part / widened
            shares[k] += part / widened * scale**2
        total += parts[k]
        all_odds += odds[k]
    for k in range(jumps):
        # Against the other explanations together, so that an event with no bearing keeps its odds.
        for_it = parts[k] * (all_odds - odds[k])
        chances[k] = for_it / (for_it + total - parts[k] + 1e-300)
        shares[k] /= precision + 1e-300
    return Mixture(total / all_odds, chances, shares)


@compiled
def take_jumps(
    drift: DriftModel, belief: Belief, reach: Array, mixture: Mixture, sound: float
) -> None:
    """Move into the spread as much of each jump as a miss bears out, and extend `reach` to match.

    `sound` is the chance that the measurement was not mistyped.
    """
    for k in range(len(drift.event)):
        before, after = belief.jump_chance[k], mixture.chances[drift.event[k]]
        borne_out = max(after - before, 0.0) / (1.001 - before)
        belief.jump_chance[k] = sound * after * (1 - borne_out) + (1 - sound) * before
        share = math.sqrt(sound * borne_out * mixture.shares[drift.event[k]])
        if share > 0.01:
            column = new_column(belief)
            reach[column] = share * reach[k]
            for row in range(len(belief.columns)):
                belief.columns[row, column] = share * belief.columns[row, k]
