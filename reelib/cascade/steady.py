"""The steady state of a countercurrent cascade."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd

from reelib.cascade.case import Points, checked_points, raise_first
from reelib.cascade.kernels import solver
from reelib.cascade.quantities import Quantities

MAX_VALUES = 500_000_000
FAULTS = {
    solver.SOLVED: "",
    solver.UNPLACED: "column scrub: the organic fraction sits exactly on a cut between elements, "
    "and the impurities are below 1e-14, so rounding would decide where the front is; change the "
    "scrub slightly, or use fewer stages",
    solver.FAILED: "column scrub: no steady state was found for these flows",
}
Chemistry = Callable[[Points, np.ndarray], np.ndarray]


class Profiles(NamedTuple):
    """Mole fractions in each phase, shaped (case, stage, element)."""

    elements: tuple[str, ...]
    aqueous: np.ndarray
    organic: np.ndarray

    def table(self, names: Sequence[str], extracted: Sequence[str] = ()) -> pd.DataFrame:
        """Give columns such as `organic_15` (the share of `extracted`) or `aqueous_1_Nd`."""
        wanted = Quantities.named(names, self.elements, extracted, self.aqueous.shape[1])
        inside, outside = wanted.amounts(self.aqueous, self.organic)
        return pd.DataFrame(inside / (inside + outside), columns=list(names))


class Solution(NamedTuple):
    """The solver's state: enough to restart it nearby, or to differentiate it."""

    points: Points
    stages: np.ndarray
    splits: np.ndarray
    phases: np.ndarray
    status: np.ndarray

    @property
    def profiles(self) -> Profiles:
        """The mole fractions, NaN where the solver failed."""
        return Profiles(self.points.elements, self.phases[:, 0], self.phases[:, 1])

    def take(self, rows: np.ndarray | slice) -> "Solution":
        """Select or repeat rows."""
        return Solution(self.points.take(rows), *(part[rows] for part in self[1:]))

    def slopes(self, wanted: Quantities) -> tuple[np.ndarray, np.ndarray]:
        """Slopes of each quantity's logit in every stage's settings, and in the export fraction."""
        rows, _, n_stages, n = self.phases.shape
        by_setting = np.empty((rows, len(wanted.places), n_stages, n + 2))
        by_export = np.empty((rows, len(wanted.places)))
        inputs = solver_inputs(self.points, self.stages)

        def run(part: slice) -> None:
            solved = [array[part] for array in (*inputs, self.splits)]
            solver.differentiate(*[*solved, *wanted, by_setting[part], by_export[part]])

        on_all_cores(run, rows, 64)
        # Where rounding places the front, the slopes mean nothing and may overflow.
        return by_setting.clip(-1e4, 1e4, out=by_setting), by_export


def simulate(cases: pd.DataFrame, n_stages: int = 60) -> Profiles:
    """Solve the steady state of an ideal cascade with constant molar flows.

    Every stage reaches the equilibrium y = αx / Σαx, after Xu Guangxian's countercurrent theory.
    Each element's balance closes on every stage to 1e-9 of its own flow there.

    Parameters
    ----------
    cases
        One operating point a row: `feed_La`, … (mole fractions), `beta_Ce_La`, …, `feed_mode`
        (0 aqueous, 1 organic), `extractant` and `scrub` (moles per mole of feed) and `feed_stage`.
    n_stages
        The number of stages, from 2 to 5,000.

    Returns
    -------
    Profiles
        `organic` and `aqueous` mole fractions, shaped (case, stage, element), and `elements`.

    Raises
    ------
    ValueError
        For an impossible case, naming its row, the column and the cause.

    Examples
    --------
    >>> case = dict(feed_Pr=0.5, feed_Nd=0.5, beta_Nd_Pr=1.5, feed_mode=0, feed_stage=21)
    >>> cases = pd.DataFrame([case | dict(extractant=3.20629, scrub=2.70629)])
    >>> simulate(cases, n_stages=40).organic[0, -1].round(4)
    array([0.01, 0.99])
    """
    return strictly(solve(checked_points(cases, n_stages), n_stages), cases)


def strictly(solution: Solution, cases: pd.DataFrame) -> Profiles:
    """Give the profiles, or raise for the first case that has none."""
    if solution.status.any():
        raise_first(cases, [FAULTS[status] for status in solution.status])
    return solution.profiles


def solve(
    points: Points,
    n_stages: int,
    stages: np.ndarray | None = None,
    splits: np.ndarray | None = None,
) -> Solution:
    """Solve checked points, from `splits` if given.

    `stages` holds each stage's settings, shaped (row, stage, setting): α for each element, the
    Murphree efficiency in the organic phase, and a factor on the flow that circulates between the
    stage and its neighbour towards the feed. Without it the cascade is ideal.
    """
    rows, n = points.feed.shape
    if rows * n_stages * n > MAX_VALUES:
        raise ValueError(
            f"{rows} cases × {n_stages} stages × {n} elements is past the limit of {MAX_VALUES:,}; "
            "split the cases into batches"
        )
    stages = ideal_stages(points) if stages is None else stages
    found = np.full((rows, n), np.nan) if splits is None else splits.copy()
    phases, status = np.empty((rows, 2, n_stages, n)), np.zeros(rows, dtype=int)
    arrays = (*solver_inputs(points, stages), found, phases, status)
    on_all_cores(lambda part: solver.solve(*(array[part] for array in arrays)), rows, 256)
    failed = status == solver.FAILED
    phases[failed], found[failed] = np.nan, np.nan
    return Solution(points, stages, found, phases, status)


def settle(
    points: Points,
    n_stages: int,
    chemistry: Chemistry,
    start: Solution | None = None,
    tolerance: float = 1e-9,
) -> Solution:
    """Solve a cascade whose stages' settings follow its own aqueous profile.

    Settings and profile are updated in turn, for each row until its settings stop changing.
    """
    if start is None:
        aqueous, splits = np.repeat(points.feed[:, None], n_stages, axis=1), None
    else:
        aqueous, splits = np.nan_to_num(start.profiles.aqueous), start.splits
    solution = solve(points, n_stages, chemistry(points, aqueous), splits)
    rows = np.arange(len(aqueous))
    for turn in range(60):
        rows = rows[solution.status[rows] != solver.FAILED]
        old = solution.stages[rows]
        new = chemistry(points.take(rows), solution.phases[rows, 0])
        moving = np.abs(new / old - 1).max(axis=(1, 2)) > tolerance
        rows = rows[moving]
        if not rows.size:
            return solution
        # Half steps calm a front that swings back and forth.
        stages = new[moving] if turn < 12 else (new + old)[moving] / 2
        update = solve(points.take(rows), n_stages, stages, solution.splits[rows])
        for whole, part in zip(solution[1:], update[1:], strict=True):
            whole[rows] = part
    solution.status[rows], solution.phases[rows] = solver.FAILED, np.nan
    return solution


def ideal_stages(points: Points) -> np.ndarray:
    """The settings that every stage of an ideal cascade shares."""
    return np.column_stack([np.exp(points.log_alpha), np.ones((len(points.feed), 2))])[:, None]


def solver_inputs(points: Points, stages: np.ndarray) -> tuple[np.ndarray, ...]:
    """The feed, the stages' settings and the flows, as the compiled code takes them."""
    flows = np.column_stack([points.extractant, points.scrub, points.feed_stage, points.export])
    return tuple(np.require(array, float, ["C", "W"]) for array in (points.feed, stages, flows))


def on_all_cores(work: Callable[[slice], None], rows: int, least: int) -> None:
    """Share out the rows, at least `least` at a time: a thread takes a millisecond to start."""
    # Plain threads, since numba's own pool is not safe when its caller forks or uses threads.
    cores = os.cpu_count() or 1
    size = max(least, rows // (8 * cores))
    if rows <= size:
        return work(slice(None))
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, (slice(start, start + size) for start in range(0, rows, size))))
