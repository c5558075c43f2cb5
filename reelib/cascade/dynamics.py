"""The cascade in time: the steady balances, with a holdup in each stage."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from reelib.cascade import steady
from reelib.cascade.case import Points, checked_points, raise_first
from reelib.cascade.kernels import integrator
from reelib.cascade.steady import MAX_VALUES, Chemistry, Profiles

_BATCH = 200_000  # matrix entries among the cases followed together, which bounds the memory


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
    points = checked_points(cases, n_stages)
    times, held = np.array(times, float, ndmin=1), np.asarray(holdup, float)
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
    clocks, batch = np.empty((len(cases), 2)), max(1, _BATCH // (n_stages * shape[-1] ** 2))

    def follow(share: slice) -> None:
        rows = range(len(cases))[share]
        for part in (slice(row, min(row + batch, rows.stop)) for row in rows[::batch]):
            some = points.take(part)
            progress = integrator.Progress.starting(state[part], 0.1 * held.sum(axis=1).min())
            rest = held, times, float(tolerance), bool(chemistry), progress
            while (progress.counts[:, 0] < len(times)).any() and (progress.clock[:, 1] > 0).all():
                feed, stages, flows = steady.solver_inputs(some, _stages(some, progress, chemistry))
                integrator.advance(feed, stages, flows, *rest, states[part], drawn[part])
            clocks[part] = progress.clock

    # A chemistry runs in Python, where threads would only wait for each other.
    steady.on_all_cores(follow, len(cases), least=len(cases) if chemistry else 2)
    lost = "the profiles could not be followed past time {:g}"
    raise_first(cases, ["" if stride > 0 else lost.format(now) for now, stride in clocks])
    phases = np.moveaxis(np.maximum(states, 0, out=states), 3, 0)
    return Trajectory(points.elements, times, phases[0], phases[1], drawn[:, :, 0], drawn[:, :, 1])


def _stages(
    points: Points, progress: integrator.Progress, chemistry: Chemistry | None
) -> np.ndarray:
    if chemistry is None:
        return steady.ideal_stages(points)
    rows, n_stages, _, n = progress.probe.shape
    stages = chemistry(points, np.abs(progress.probe[:, :, 0]))
    return np.broadcast_to(stages, (rows, n_stages, n + 2))


def _first_state(
    points: Points,
    n_stages: int,
    start: pd.DataFrame | Profiles | None,
    chemistry: Chemistry | None,
) -> np.ndarray:
    rows, n = points.feed.shape
    if start is None:
        return np.tile(points.feed[:, None, None], (1, n_stages, 2, 1))
    if isinstance(start, pd.DataFrame):
        before = checked_points(start, n_stages), n_stages
        solved = steady.settle(*before, chemistry) if chemistry else steady.solve(*before)
        start = steady.strictly(solved, start)
    shapes = [(1, n_stages, n), (rows, n_stages, n)]
    if tuple(start.elements) != points.elements or start.aqueous.shape not in shapes:
        raise ValueError(
            f"start holds {start.elements}, shaped {start.aqueous.shape}; these cases need "
            f"{points.elements}, shaped {shapes[1]} by case, stage and element"
        )
    state = np.stack([start.aqueous, start.organic], axis=2)
    if not (np.all(state >= 0) and np.allclose(state.sum(axis=3), 1, atol=1e-4)):
        raise ValueError("start must hold mole fractions that sum to 1 in each phase and stage")
    return np.broadcast_to(state.astype(float), (rows, n_stages, 2, n))
