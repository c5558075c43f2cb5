"""The cascade in time: the steady balances, with a holdup in each stage."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from reelib.cascade import steady
from reelib.cascade.case import Cases, Points, as_table, checked_points, raise_first
from reelib.cascade.kernels import integrator
from reelib.cascade.stages import Chemistry, StageSettings
from reelib.cascade.steady import MAX_VALUES, Profiles

_BATCH = 200_000  # matrix entries among the cases followed together, which bounds the memory
_FIRST_STEP = 0.1  # of the smallest holdup; the error control soon replaces it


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
    cases: Cases,
    times: ArrayLike,
    n_stages: int = 60,
    holdup: ArrayLike = 1.0,
    start: Cases | Profiles | None = None,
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
    >>> case |= dict(extractant=3.20629, scrub=2.70629)
    >>> simulate_dynamics(case, [1e5], n_stages=40).organic[0, -1, -1].round(4)
    array([0.01, 0.99])
    """
    table = as_table(cases)
    points = checked_points(table, n_stages)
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
    first = _first_profiles(points, n_stages, start, chemistry)
    settings = chemistry or StageSettings.ideal(points)
    run = integrate(points, first, settings, times, held, organic_share, tolerance)
    reached = np.isfinite(run.aqueous).all(axis=(2, 3)).sum(axis=1)
    lost = "the profiles could not be followed as far as time {:g}"
    raise_first(table, ["" if n == len(times) else lost.format(times[n]) for n in reached])
    return run


def integrate(
    points: Points,
    start: Profiles,
    settings: StageSettings | Chemistry,
    times: np.ndarray,
    holdup: ArrayLike = 1.0,
    organic_share: float = 0.5,
    tolerance: float = 1e-5,
) -> Trajectory:
    """`simulate_dynamics` for checked points. A time that could not be reached gets NaN."""
    rows, n = points.feed.shape
    n_stages = start.aqueous.shape[1]
    shape = (rows, len(times), n_stages, 2, n)
    if np.prod(shape, dtype=float) > MAX_VALUES:
        raise ValueError(f"a result shaped {shape} is past the limit of {MAX_VALUES:,} values")
    first = np.stack([start.aqueous, start.organic], axis=2).astype(float)
    first = np.broadcast_to(first, (rows, n_stages, 2, n))
    held = np.outer(np.broadcast_to(holdup, n_stages), [1 - organic_share, organic_share])
    first_step = _FIRST_STEP * held.sum(axis=1).min()
    states = np.full(shape, np.nan)
    drawn = np.full((rows, len(times), 2, n), np.nan)
    follows_profile = not isinstance(settings, StageSettings)

    def follow_batch(part: slice) -> None:
        some = points.take(part)
        feed, flows = steady.kernel_inputs(some)
        progress = integrator.Progress.starting(first[part], first_step)
        while np.any((progress.reported < len(times)) & ~progress.stalled):
            if isinstance(settings, StageSettings):
                stages = settings.take(part).packed()
            else:
                stages = settings(some, np.abs(progress.aqueous)).packed()
            plan = held, times, float(tolerance), follows_profile
            integrator.advance(feed, stages, flows, *plan, progress, states[part], drawn[part])

    def follow(share: slice) -> None:
        own, batch = range(rows)[share], max(1, _BATCH // (n_stages * n**2))
        for row in own[::batch]:
            follow_batch(slice(row, min(row + batch, own.stop)))

    # A chemistry runs in Python, where threads would only wait for each other.
    steady.on_all_cores(follow, rows, least=rows if follows_profile else 2)
    aqueous, organic = np.moveaxis(np.maximum(states, 0, out=states), 3, 0)
    aqueous_product, organic_product = np.moveaxis(drawn, 2, 0)
    return Trajectory(points.elements, times, aqueous, organic, aqueous_product, organic_product)


def _first_profiles(
    points: Points, n_stages: int, start: Cases | Profiles | None, chemistry: Chemistry | None
) -> Profiles:
    rows, n = points.feed.shape
    if start is None:
        feed = np.broadcast_to(points.feed[:, None], (rows, n_stages, n))
        return Profiles(points.elements, feed, feed)
    if not isinstance(start, Profiles):
        table = as_table(start)
        before = checked_points(table, n_stages), n_stages
        solved = steady.settle(*before, chemistry) if chemistry else steady.solve(*before)
        start = steady.strictly(solved, table)
    shapes = [(1, n_stages, n), (rows, n_stages, n)]
    if tuple(start.elements) != points.elements or start.aqueous.shape not in shapes:
        raise ValueError(
            f"start holds {start.elements}, shaped {start.aqueous.shape}; these cases need "
            f"{points.elements}, shaped {shapes[1]} by case, stage and element"
        )
    for phase in (start.aqueous, start.organic):
        if not (np.all(phase >= 0) and np.allclose(phase.sum(axis=2), 1, atol=1e-4)):
            raise ValueError("start must hold mole fractions that sum to 1 in each phase and stage")
    return start
