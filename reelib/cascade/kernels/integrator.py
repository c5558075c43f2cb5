"""The compiled integrator of the balances in time, mass(du/dt) = rates(u).

A state u is shaped (stage, phase, element). A stage's first equations are its balances, and its
second its approach to equilibrium. Each case takes Rosenbrock steps of its own length.
"""

from typing import NamedTuple

import numpy as np

from reelib.cascade.kernels import compiled
from reelib.cascade.kernels.solver import Array, eliminate

# ROS34PW2, with the coefficients of PETSc's TSROSWRA34PW2. It is a W-method, so it keeps its order
# although the Jacobian leaves out how the chemistry follows the profile.
_GAMMA = 0.435866521508459
_NODES, _COUPLING = np.zeros((4, 4)), _GAMMA * np.eye(4)
_NODES[np.tril_indices(4, -1)] = 2 * _GAMMA, 0.8445706001536942, -0.11299064236484185, 0, 0, 1
_COUPLING[1, 0], _COUPLING[2, :2] = -2 * _GAMMA, (-0.9033805701304408, 0.05418067238809533)
_COUPLING[3, :3] = 0.24212380706095346, -1.2232505839045147, 0.5452602553351021
_WEIGHTS = _NODES[3] + _COUPLING[3]
_ROUGH_WEIGHTS = np.array([0.3781090314536937, -0.09604229221242318, 0.5, _GAMMA / 2])
_INVERSE = np.linalg.inv(_COUPLING)
_AHEAD = _NODES @ _INVERSE
_CHANGE, _ERROR, _MEAN = (
    np.array([_WEIGHTS, _WEIGHTS - _ROUGH_WEIGHTS, _WEIGHTS @ (_NODES + _COUPLING)]) @ _INVERSE
)


class Progress(NamedTuple):
    """Where each case has got to, so that `advance` can stop in the middle of a step."""

    state: Array
    probe: Array  # the state at which the rates are wanted next
    moves: Array  # the step's four moves
    blocks: Array  # by stage, the two matrices that `_factor` leaves
    links: Array  # by stage, the scalars that it leaves
    drawn: Array  # moles of each product so far
    clock: Array  # the time, and the length of step to try
    counts: Array  # times reported, and moves made in this step

    @classmethod
    def starting(cls, state: Array, stride: float) -> Progress:
        """At time 0, from states shaped (case, stage, phase, element)."""
        rows, n_stages, _, n = state.shape
        shapes = [(4, n_stages, 2, n), (n_stages, 2, n, n), (n_stages, 6), (2, n)]
        work = [np.zeros((rows, *shape)) for shape in shapes]
        clock, counts = np.tile([0.0, stride], (rows, 1)), np.zeros((rows, 2), int)
        return cls(*[state.copy(), state.copy(), *work, clock, counts])

    @property
    def time(self) -> Array:
        """How far each case has got."""
        return self.clock[:, 0]

    @property
    def stalled(self) -> Array:
        """Whether each case's steps have shrunk to nothing."""
        return ~(self.clock[:, 1] > 0)

    @property
    def reported(self) -> Array:
        """How many of the times each case has passed."""
        return self.counts[:, 0]

    @property
    def aqueous(self) -> Array:
        """The aqueous profiles at which the rates are wanted next."""
        return self.probe[:, :, 0]


@compiled
def _rates(state: Array, feed: Array, stages: Array, flows: Array, rates: Array, at: Array) -> None:
    """Fill `rates`, and `at` with each stage's two outflows, efficiency and mean of alpha."""
    n_stages, _, n = state.shape
    extractant, scrub, feed_stage, export = flows[0], flows[1], flows[2], flows[3]
    last = len(stages) - 1
    at[0, 0], at[-1, 1] = 1 - export, export
    for j in range(n_stages - 1):
        if j + 1 >= feed_stage:
            at[j + 1, 0] = scrub * stages[min(j + 1, last), n + 1]
            at[j, 1] = at[j + 1, 0] + export
        else:
            at[j, 1] = extractant * stages[min(j, last), n + 1]
            at[j + 1, 0] = at[j, 1] + 1 - export
    for j in range(n_stages):
        s, mean = min(j, last), 0.0
        for i in range(n):
            mean += stages[s, i] * state[j, 0, i]
        efficiency = stages[s, n] if j else 1.0
        at[j, 2], at[j, 3] = efficiency, mean
        for i in range(n):
            x, y, inlet = state[j, 0, i], state[j, 1, i], state[j - 1, 1, i]
            net = feed[i] * (j + 1 == feed_stage) - at[j, 0] * x - at[j, 1] * y
            net += at[j - 1, 1] * inlet if j else 0.0
            net += at[j + 1, 0] * state[j + 1, 0, i] if j + 1 < n_stages else 0.0
            rates[j, 0, i] = net
            rates[j, 1, i] = efficiency / mean * stages[s, i] * x + (1 - efficiency) * inlet - y


@compiled
def _factor(
    state: Array, stages: Array, at: Array, held: Array, pace: float, blocks: Array, links: Array
) -> None:
    """Factor pace × mass − Jacobian, from stage 1 up (the block form of Thomas's algorithm).

    With the stages below eliminated, a stage's aqueous move is `blocks[j, 0]` times what comes
    down to it, and its organic move is `blocks[j, 1]` times its aqueous one.
    """
    n_stages, _, n = state.shape
    below, system = np.zeros((n, n)), np.empty((n, 2 * n))
    for j in range(n_stages):
        s, efficiency, mean = min(j, len(stages) - 1), at[j, 2], at[j, 3]
        rising, falling = at[j - 1, 1] if j else 0.0, at[j + 1, 0] if j + 1 < n_stages else 0.0
        # An ideal stage gets a tiny lag, so that it can start from phases out of equilibrium.
        lag = (1 - efficiency) * held[j, 1] / (rising + 1e-6) + 1e-10 * held[j, 0]
        damping, leaving = 1 / (1 + pace * lag), pace * held[j, 1] + at[j, 1]
        for p, link in enumerate((falling, rising, leaving, 1 - efficiency, lag, damping)):
            links[j, p] = link
        for i in range(n):
            ideal = stages[s, i] * state[j, 0, i] / mean
            for p in range(n):
                slope = efficiency / mean * stages[s, p] * ((i == p) - ideal)
                blocks[j, 1, i, p] = damping * (slope + (1 - efficiency) * below[i, p])
                system[i, p] = leaving * blocks[j, 1, i, p] - rising * below[i, p]
                system[i, n + p] = i == p
            system[i, i] += pace * held[j, 0] + at[j, 0]
        eliminate(system)
        for i in range(n):
            for p in range(n):
                blocks[j, 0, i, p], total = system[i, n + p], 0.0
                for q in range(n):
                    total += blocks[j, 1, i, q] * system[q, n + p]
                below[i, p] = falling * total


@compiled
def _solve(move: Array, past: Array, held: Array, blocks: Array, links: Array) -> None:
    """Turn the rates in `move` into the move itself, for a right side of rates + mass × `past`."""
    n_stages, _, n = move.shape
    carried, side = np.zeros(n), np.empty(n)
    for j in range(n_stages):
        rising, leaving, slip = links[j, 1], links[j, 2], links[j, 3]
        lag, damping = links[j, 4], links[j, 5]
        for i in range(n):
            own = damping * (move[j, 1, i] + lag * past[j, 1, i] + slip * carried[i])
            side[i] = move[j, 0, i] + held[j, 0] * past[j, 0, i] + held[j, 1] * past[j, 1, i]
            side[i] += rising * carried[i] - leaving * own
            move[j, 1, i] = own
        for i in range(n):
            total = 0.0
            for p in range(n):
                total += blocks[j, 0, i, p] * side[p]
            move[j, 0, i] = total
        for i in range(n):
            total = move[j, 1, i]
            for p in range(n):
                total += blocks[j, 1, i, p] * move[j, 0, p]
            move[j, 1, i] = carried[i] = total
    for j in range(n_stages - 2, -1, -1):
        for i in range(n):
            total = 0.0
            for p in range(n):
                total += blocks[j, 0, i, p] * move[j + 1, 0, p]
            side[i] = links[j, 0] * total
        for i in range(n):
            total = 0.0
            for p in range(n):
                total += blocks[j, 1, i, p] * side[p]
            move[j, 0, i] += side[i]
            move[j, 1, i] += total


@compiled
def _combine(weights: Array, moves: Array, count: int, scale: float, total: Array) -> None:
    """Add the first `count` moves to `total`, by their scaled weights."""
    flat = total.reshape(-1)
    for k in range(count):
        move, weight = moves[k].reshape(-1), scale * weights[k]
        for i in range(len(flat)):
            flat[i] += weight * move[i]


@compiled
def _copy(source: Array, target: Array) -> None:
    """As `target[:] = source`, which takes numba seconds to compile."""
    old, new = source.reshape(-1), target.reshape(-1)
    for i in range(len(old)):
        new[i] = old[i]


@compiled
def _try_step(
    state: Array, moves: Array, drawn: Array, step: float, export: float, tolerance: float
) -> float:
    """Give the step's error, in tolerances, and take the step if that is at most 1."""
    error, miss = np.zeros(state.size), 0.0
    _combine(_ERROR, moves, 4, 1 / tolerance, error)
    for i, value in enumerate(state.reshape(-1)):
        size = abs(error[i]) / (abs(value) + 1e-4)
        miss = max(miss, size if size == size else np.inf)
    if miss <= 1:
        for phase, j, flow in ((0, 0, 1 - export), (1, -1, export)):
            for i in range(state.shape[2]):
                mean = state[j, phase, i]
                for k in range(4):
                    mean += _MEAN[k] * moves[k, j, phase, i]
                drawn[phase, i] += step * flow * mean
        _combine(_CHANGE, moves, 4, 1.0, state)
    return miss


@compiled
def advance(
    feed: Array,
    stages: Array,
    flows: Array,
    held: Array,
    times: Array,
    tolerance: float,
    pause: bool,
    progress: Progress,
    states: Array,
    products: Array,
) -> None:
    """Follow each case, and fill `states` and `products` at each of the times.

    The first three arguments are `solver.solve`'s. With `pause`, each case makes one move only, so
    that the caller can bring `stages` up to date for `progress.probe`. A case whose steps shrink
    to nothing stops, with a NaN for its step.
    """
    at, past = np.empty((len(held), 4)), np.empty(progress.state.shape[1:])
    for row in range(len(feed)):
        state, probe, moves = progress.state[row], progress.probe[row], progress.moves[row]
        blocks, links, drawn = progress.blocks[row], progress.links[row], progress.drawn[row]
        clock, counts = progress.clock[row], progress.counts[row]
        while counts[0] < len(times) and clock[1] > 0:
            now, stride, time, k = clock[0], clock[1], times[counts[0]], counts[1]
            if now >= time:
                _copy(state, states[row, counts[0]])
                _copy(drawn, products[row, counts[0]])
                counts[0] += 1
                continue
            step = min(stride, time - now)
            _rates(probe, feed[row], stages[row], flows[row], moves[k], at)
            if k == 0:
                _factor(probe, stages[row], at, held, 1 / (_GAMMA * step), blocks, links)
            past.fill(0.0)
            _combine(_INVERSE[k], moves, k, -1 / step, past)
            _solve(moves[k], past, held, blocks, links)
            if k == 3:
                miss = _try_step(state, moves, drawn, step, flows[row, 3], tolerance)
                if miss <= 1:
                    clock[0] = time if step == time - now else now + step
                if step == stride or miss > 1:
                    stride = step * min(6, max(0.1, 0.9 / (miss + 1e-9) ** (1 / 3)))
                    clock[1] = stride if stride > 1e-20 * held.max() + 1e-15 * now else np.nan
            counts[1] = k = (k + 1) % 4
            _copy(state, probe)
            _combine(_AHEAD[k], moves, k, 1.0, probe)
            if pause:
                break
