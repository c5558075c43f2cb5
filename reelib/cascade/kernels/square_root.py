"""A covariance kept as columns C with P = C Cᵀ, and what a Kalman filter does to it.

The columns are of three kinds, in this order:

- *Jumps.* What a sudden change in one drifting parameter would have done by now; see `jumps`.
- *Slopes* in the fixed parameters (Friedland's two-stage filter). They give the fit its gradient,
  and the intervals their share of the fit's uncertainty.
- *Spread*, from noise and drift. It is kept to a fixed rank by pivoted Cholesky factorisation.
"""

import math
from typing import NamedTuple

import numpy as np

from reelib.cascade.kernels import compiled
from reelib.cascade.kernels.balances import (
    Array,
    add_row,
)

_LARGEST_SHIFT = 5.0  # of ln x in one update; further than this, a linear correction means nothing


class Belief(NamedTuple):
    """All that the filter knows. `run` changes it in place."""

    state: Array
    columns: Array
    profile_rows: int  # how many entries of the state are ln x
    first_spread: int  # the column after the jumps and the slopes
    rank: int  # how many columns of spread are kept
    in_use: Array  # one number: the columns in use
    jump_chance: Array
    misses: Array  # by source, how many measurements in a row were taken as mistyped
    pumps: Array  # the flows at which the plant last ran


@compiled
def new_column(belief: Belief) -> int:
    belief.in_use[0] += 1
    return belief.in_use[0] - 1


@compiled
def make_room(belief: Belief, needed: int) -> None:
    """Rewrite the spread in fewer columns, taking the most uncertain entry of the state first."""
    columns, start, end = belief.columns, belief.first_spread, belief.in_use[0]
    if end + needed <= columns.shape[1]:
        return
    rows, rank = len(columns), belief.rank
    spread, left = np.empty((end - start, rows)), np.zeros(rows)
    for row in range(rows):
        for c in range(start, end):
            spread[c - start, row] = columns[row, c]
            left[row] += columns[row, c] ** 2
            columns[row, c] = 0.0
    # The parameters vary far less than ln x, and matter as much, so each counts by its own size.
    weight = np.ones(rows)
    for row in range(belief.profile_rows, rows):
        weight[row] = 1 / (left[row] + 1e-30)
    factor, belief.in_use[0] = np.zeros((rank, rows)), start
    for k in range(rank):
        pivot = 0
        for row in range(rows):
            if left[row] * weight[row] > left[pivot] * weight[pivot]:
                pivot = row
        if left[pivot] * weight[pivot] < 1e-9:
            break
        scale = 1 / math.sqrt(left[pivot])
        for c in range(len(spread)):
            add_row(factor, k, scale * spread[c, pivot], spread, c)
        for c in range(k):
            add_row(factor, k, -scale * factor[c, pivot], factor, c)
        column = new_column(belief)
        for row in range(rows):
            columns[row, column] = factor[k, row]
            left[row] -= factor[k, row] ** 2


@compiled
def add_doubt(belief: Belief, row: int, sd: float) -> None:
    make_room(belief, 1)
    belief.columns[row, new_column(belief)] = sd


@compiled
def sum_of_squares(values: Array, start: int, end: int) -> float:
    total = 0.0
    for c in range(start, end):
        total += values[c] ** 2
    return total


@compiled
def update(belief: Belief, reach: Array, score: float, curvature: float, learning: bool) -> None:
    """x ← x + K (z − h(x)), and Potter's form of P ← (I − K H) P."""
    state, columns = belief.state, belief.columns
    jumps, start, end = len(belief.jump_chance), belief.first_spread, belief.in_use[0]
    rows, size = len(columns), belief.profile_rows
    of_spread, of_slopes = sum_of_squares(reach, start, end), sum_of_squares(reach, jumps, start)
    # With the fixed parameters taken as known, the measurement tells this much.
    known_curvature = curvature / (1 - curvature * of_slopes) if learning else curvature
    potter = known_curvature / (1 + math.sqrt(max(1 - known_curvature * of_spread, 0.0)))

    weights, only_spread = np.zeros((1, len(reach))), np.zeros(len(reach))
    for c in range(end):
        weights[0, c] = reach[c] * (known_curvature if c < start else potter)
        only_spread[c] = reach[c] * (c >= start)
    covariance, shift = np.dot(columns, only_spread), np.empty(rows)
    for row in range(rows):
        add_row(columns, row, -covariance[row], weights, 0)
        shift[row] = covariance[row] * score
    if learning:
        only_slopes = np.zeros(len(reach))
        for c in range(jumps, start):
            only_slopes[c] = reach[c]
        explained = np.dot(columns, only_slopes)
        potter = curvature / (1 + math.sqrt(max(1 - curvature * of_slopes, 0.0)))
        for row in range(rows):
            shift[row] += score * (explained[row] + covariance[row] * known_curvature * of_slopes)
            add_row(columns, row, -potter * explained[row], only_slopes.reshape(1, -1), 0)
    for row in range(rows):
        limit = _LARGEST_SHIFT if row < size else np.inf
        state[row] += min(max(shift[row], -limit), limit)


@compiled
def standard_deviations(belief: Belief, reach: Array) -> Array:
    """Of whatever changes with the columns by each row of `reach`."""
    sd = np.empty(len(reach))
    for q in range(len(reach)):
        variance = sum_of_squares(reach[q], len(belief.jump_chance), belief.in_use[0])
        for k in range(len(belief.jump_chance)):
            # An unlikely jump has more variance than it has bearing on a 90 % range.
            chance = belief.jump_chance[k]
            variance += chance**2 / (chance + 0.1) * reach[q, k] ** 2
        sd[q] = math.sqrt(variance)
    return sd
