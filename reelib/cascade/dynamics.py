"""The cascade in time: the steady balances, with a holdup in each stage."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from reelib.cascade.flows import Points, checked_points
from reelib.cascade.steady import MAX_VALUES, Chemistry, Profiles, settle, strictly

# Rang and Angermann's ROS34PW2, which keeps its order when the Jacobian leaves out the chemistry.
_GAMMA = 0.435866521508459
_NODES, _COUPLING = np.zeros((4, 4)), _GAMMA * np.eye(4)
_NODES[np.tril_indices(4, -1)] = 2 * _GAMMA, 0.8445706001536942, -0.11299064236484185, 0, 0, 1
_COUPLING[1, 0], _COUPLING[2, :2] = -2 * _GAMMA, (-0.9033805701304408, 0.05418067238809533)
_COUPLING[3, :3] = 0.24212380706095346, -1.2232505839045147, 0.5452602553351021
_WEIGHTS = _NODES[3] + _COUPLING[3]
_ROUGH_WEIGHTS = np.array([0.3781090314536937, -0.09604229221242318, 0.5, _GAMMA / 2])
_INVERSE = np.linalg.inv(_COUPLING)
_AHEAD = _NODES @ _INVERSE
_RESULTS = (
    np.array([_WEIGHTS, _WEIGHTS - _ROUGH_WEIGHTS, _WEIGHTS @ (_NODES + _COUPLING)]) @ _INVERSE
)


class Trajectory(NamedTuple):
    """Mole fractions shaped (case, time, stage, element).

    Each product holds the moles drawn since time 0, shaped (case, time, element).
    """

    elements: tuple[str, ...]
    times: np.ndarray
    aqueous: np.ndarray
    organic: np.ndarray
    aqueous_product: np.ndarray
    organic_product: np.ndarray

    def at(self, index: int) -> Profiles:
        """The profiles at `times[index]`, from which another run can start."""
        return Profiles(self.elements, self.aqueous[:, index], self.organic[:, index])


def simulate_dynamics(
    cases: pd.DataFrame,
    times: ArrayLike,
    n_stages: int = 60,
    holdup: ArrayLike = 1.0,
    start: pd.DataFrame | Profiles | None = None,
    organic_share: float = 0.5,
    chemistry: Chemistry | None = None,
    tolerance: float = 1e-5,
) -> Trajectory:
    """Follow the profiles in time, while each case's feed and flows are held.

    In each stage, H d[(1 − s)x + sy]/dt = inflow − outflow, with holdup H and organic share s.
    A stage of Murphree efficiency E < 1 transfers E/(1 − E) (y* − y) for each mole of organic
    inflow. Flows change at once and holdups never, so hydraulic upsets are not modelled.

    Parameters
    ----------
    cases, n_stages
        The operating points from time 0 on, as for `simulate`.
    times
        When to report, in rising order from 0 or later, in the unit of `holdup`.
    holdup
        The rare earth in a stage divided by the feed rate (mol / (mol/h) gives hours): one number,
        or one for each stage.
    start
        The cases before the change, at their steady state; or profiles, such as `run.at(-1)`; or
        None for a start-up with every stage full of feed. One row serves all cases.
    organic_share
        The share of the holdup that is in the organic phase, from 0 to below 1.
    chemistry
        A `VirtualPlant`'s or a fitted `HybridCascade`'s `chemistry`; ideal stages without it.
    tolerance
        The relative error allowed in a step, for fractions above 1e-4.

    Examples
    --------
    >>> case = dict(feed_Pr=0.5, feed_Nd=0.5, beta_Nd_Pr=1.5, feed_mode=0, feed_stage=21)
    >>> cases = pd.DataFrame([case | dict(extractant=3.20629, scrub=2.70629)])
    >>> simulate_dynamics(cases, [1e5], n_stages=40).organic[0, -1, -1].round(4)
    array([0.01, 0.99])
    """
    points, chemistry = checked_points(cases, n_stages), chemistry or _ideal
    times, held = np.atleast_1d(np.asarray(times, float)), np.asarray(holdup, float)
    if times.ndim > 1 or not (np.isfinite(times).all() and all(np.diff(times, prepend=0) >= 0)):
        raise ValueError(f"times is {times}; give finite times from 0 on, in rising order")
    if held.shape not in [(), (n_stages,)] or not np.all((held > 0) & (held < np.inf)):
        raise ValueError(f"holdup is {held}; give one positive number, or {n_stages} of them")
    if not (0 <= organic_share < 1 and 1e-10 <= tolerance <= 0.1):
        raise ValueError(
            f"organic_share is {organic_share} and tolerance is {tolerance}; the first must be "
            "from 0 to below 1, and the second from 1e-10 to 0.1"
        )
    shape = (len(cases), len(times), n_stages, 2, len(points.elements))
    if np.prod(shape, dtype=float) > MAX_VALUES:
        raise ValueError(f"a result shaped {shape} is past the limit of {MAX_VALUES:,} values")
    state = _first_state(points, n_stages, start, chemistry)
    held = np.outer(np.broadcast_to(held, n_stages), [1 - organic_share, organic_share])
    states, drawn = np.empty(shape), np.empty(shape[:2] + shape[3:])
    # A few cases share each step: enough to spread Python's overhead, and still fit in the cache.
    size = max(1, 20_000 // (n_stages * shape[-1] ** 2))
    for part in (slice(row, row + size) for row in range(0, len(cases), size)):
        run = _integrate(
            _Balances(points.take(part), held, chemistry), state[part], times, tolerance
        )
        for k, reached in enumerate(run):
            states[part, k], drawn[part, k] = reached
    phases = np.moveaxis(np.maximum(states, 0, out=states), 3, 0)
    return Trajectory(points.elements, times, phases[0], phases[1], drawn[:, :, 0], drawn[:, :, 1])


def _ideal(points: Points, aqueous: np.ndarray) -> np.ndarray:
    return np.column_stack([np.exp(points.log_alpha), np.ones((len(aqueous), 2))])[:, None]


def _first_state(
    points: Points, n_stages: int, start: pd.DataFrame | Profiles | None, chemistry: Chemistry
) -> np.ndarray:
    rows, n = points.feed.shape
    if start is None:
        return np.tile(points.feed[:, None, None], (1, n_stages, 2, 1))
    if isinstance(start, pd.DataFrame):
        start = strictly(settle(checked_points(start, n_stages), n_stages, chemistry), start)
    shapes = [(1, n_stages, n), (rows, n_stages, n)]
    if tuple(start.elements) != points.elements or start.aqueous.shape not in shapes:
        raise ValueError(
            f"start holds {start.elements}, shaped {start.aqueous.shape}; these cases need "
            f"{points.elements}, shaped {shapes[1]} by case, stage and element"
        )
    state = np.stack([start.aqueous, start.organic], axis=2)
    if not (np.all(state >= 0) and np.allclose(state.sum(axis=3), 1, atol=1e-4)):
        raise ValueError("start must hold mole fractions that sum to 1 in each phase and stage")
    return np.broadcast_to(state, (rows, n_stages, 2, n)).copy()


class _Balances:
    """Each stage's balance and its approach to equilibrium, as mass(du/dt) = rates(u).

    A state u is shaped (case, stage, phase, element).
    """

    def __init__(self, points: Points, held: np.ndarray, chemistry: Chemistry) -> None:
        self.points, self.held, self.chemistry = points, held[..., None], chemistry
        stage, feed_stage = np.arange(1, len(held) + 1)[:, None], points.feed_stage[:, None, None]
        self.fed, self.scrubbing = (stage == feed_stage) * points.feed[:, None], stage >= feed_stage
        self.export = points.export[:, None, None]
        self.flow = np.where(self.scrubbing.T, points.scrub, points.extractant).T[:, :-1]
        self.products = np.concatenate([1 - self.export, self.export], axis=1)

    def rates(self, state: np.ndarray) -> np.ndarray:
        """The right-hand sides. This also sets the flows and settings that `factor` uses."""
        x, y, n = state[:, :, 0], state[:, :, 1], state.shape[-1]
        settings = np.broadcast_to(self.chemistry(self.points, np.abs(x)), (*x.shape[:2], n + 2))
        self.alpha, self.efficiency = settings[..., :n], settings[..., n : n + 1].copy()
        self.efficiency[:, 0] = 1
        above, factor = self.scrubbing[:, :-1], settings[..., n + 1 :]
        circulating = self.flow * np.where(above, factor[:, 1:], factor[:, :-1])
        self.up = np.concatenate([circulating + above * self.export, self.export], axis=1)
        self.down = np.concatenate([1 - self.export, circulating + ~above * (1 - self.export)], 1)
        self.mean = np.einsum("csi,csi->cs", self.alpha, x)[..., None]
        self.ideal = self.alpha * x / self.mean
        rates, rising, falling = np.empty(state.shape), self.up * y, self.down * x
        rates[:, :, 0] = self.fed - rising - falling
        rates[:, 1:, 0] += rising[:, :-1]
        rates[:, :-1, 0] += falling[:, 1:]
        rates[:, :, 1] = self.efficiency * self.ideal - y
        rates[:, 1:, 1] += (1 - self.efficiency[:, 1:]) * y[:, :-1]
        return rates

    def factor(self, pace: float) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """Give a function of (r, v) that solves (pace × mass − Jacobian) u = r + mass v."""
        rows, n_stages, n = self.ideal.shape
        # An ideal stage gets a tiny lag, so that it can start from phases out of equilibrium.
        lag = (1 - self.efficiency) * self.held[:, 1] / (np.roll(self.up, 1, axis=1) + 1e-6)
        lag += 1e-10 * self.held[:, 0]
        # LAPACK's band storage, transposed: band[..., column, middle + row - column].
        below, middle = 2 * n, 4 * n
        band = np.zeros((rows, n_stages, 2, n, 6 * n + 1))
        by_x, by_y = band[:, :, 0], band[:, :, 1]
        by_x[..., middle] = pace * self.held[:, 0] + self.down
        by_x[:, 1:, :, middle - 2 * n] = -self.down[:, 1:]
        by_y[..., middle - n] = pace * self.held[:, 1] + self.up
        by_y[:, :-1, :, middle + n] = -self.up[:, :-1]
        by_y[..., middle] = pace * lag + 1
        by_y[:, :-1, :, middle + 2 * n] = self.efficiency[:, 1:] - 1
        pull = self.efficiency * self.alpha / self.mean
        for i in range(n):
            slopes = pull[..., i : i + 1] * (self.ideal - np.eye(n)[i])
            by_x[:, :, i, middle + n - i : middle + 2 * n - i] = slopes
        lu, pivots, _ = lapack.dgbtrf(band.reshape(-1, 6 * n + 1).T, below, below, overwrite_ab=1)

        def solve(rates: np.ndarray, change: np.ndarray) -> np.ndarray:
            weighed = self.held * change
            rates[:, :, 0] += weighed[:, :, 0] + weighed[:, :, 1]
            rates[:, :, 1] += lag * change[:, :, 1]
            return lapack.dgbtrs(lu, below, below, rates.ravel(), pivots)[0]

        return solve


def _integrate(
    balances: _Balances, state: np.ndarray, times: np.ndarray, tolerance: float
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the state and the moles drawn at each time, by Rosenbrock steps of adaptive length."""
    now, stride, drawn = 0.0, 0.1 * balances.held.sum(axis=1).min(), np.zeros(state[:, 0].shape)
    for time in times:
        while now < time:
            step, moves = min(stride, time - now), np.zeros((4, state.size))
            for k in range(4):
                rates = balances.rates(state + (_AHEAD[k] @ moves).reshape(state.shape))
                if k == 0:
                    solve = balances.factor(1 / (_GAMMA * step))
                moves[k] = solve(rates, (_INVERSE[k] @ moves / -step).reshape(state.shape))
            change, error, mean = (_RESULTS @ moves).reshape(3, *state.shape)
            miss = np.max(np.abs(error) / (np.abs(state) + 1e-4)) / tolerance
            if miss <= 1:
                drawn = drawn + step * balances.products * (state + mean)[:, [0, -1], [0, 1]]
                state, now = state + change, min(now + step, time)
            if step == stride or not miss <= 1:
                stride = step * min(6, max(0.1, 0.9 / (miss + 1e-9) ** (1 / 3)))
            if stride < 1e-20 * balances.held.max() + 1e-15 * now:
                raise ValueError(f"the profiles could not be followed past time {now:g}")
        yield state, drawn
