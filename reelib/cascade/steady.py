"""The steady state of a countercurrent cascade."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reelib.cascade.case import Cases, Points, as_table, checked_points, raise_first
from reelib.cascade.kernels import solver
from reelib.cascade.quantities import Quantities
from reelib.cascade.stages import Chemistry, StageSettings

MAX_VALUES = 500_000_000  # of one phase: 8 GB for both
FAULTS = {
    solver.SOLVED: "",
    solver.UNPLACED: "column scrub: the organic fraction sits exactly on a cut between elements, "
    "and the impurities are below 1e-14, so rounding would decide where the front is; change the "
    "scrub slightly, or use fewer stages",
    solver.FAILED: "column scrub: no steady state was found for these flows",
}
# Where rounding places the front, the slopes mean nothing and may overflow.
_STEEPEST = 1e4
# Most rows settle in a few turns. One that has not by the first count swings back and forth, and
# takes half steps until the second.
_FULL_TURNS, _MOST_TURNS = 12, 60


class Profiles(NamedTuple):
    """Mole fractions in each phase, shaped (case, stage, element)."""

    elements: tuple[str, ...]
    aqueous: np.ndarray
    organic: np.ndarray

    def table(self, names: Sequence[str], extracted: Sequence[str] = ()) -> pd.DataFrame:
        """Give columns such as `organic_15` (the share of `extracted`) or `aqueous_1_Nd`."""
        wanted = Quantities.named(names, self.elements, extracted, self.aqueous.shape[1])
        return pd.DataFrame(wanted.shares(self), columns=list(names))


@dataclass(frozen=True)
class Slopes:
    """Slopes of quantities' logits in each stage's settings, and in the export fraction.

    `log_alpha` is shaped (row, quantity, stage, element), `efficiency` and `log_circulation` are
    (row, quantity, stage), and `export` is (row, quantity).
    """

    log_alpha: np.ndarray
    efficiency: np.ndarray
    log_circulation: np.ndarray
    export: np.ndarray


@dataclass(frozen=True)
class Solution:
    """The solver's state: enough to restart it nearby, or to differentiate it.

    `splits` is each element's ln(organic product / aqueous product), shaped (row, element).
    It and the two phases' mole fractions are NaN where the solver failed. `status` is a key
    of `FAULTS`.
    """

    points: Points
    settings: StageSettings
    splits: np.ndarray
    aqueous: np.ndarray
    organic: np.ndarray
    status: np.ndarray

    @property
    def profiles(self) -> Profiles:
        """The mole fractions."""
        return Profiles(self.points.elements, self.aqueous, self.organic)

    @property
    def solved(self) -> np.ndarray:
        """Whether each row has a profile."""
        return self.status != solver.FAILED

    def take(self, rows: Any) -> Solution:
        """Select or repeat rows."""
        return Solution(
            points=self.points.take(rows),
            settings=self.settings.take(rows),
            splits=self.splits[rows],
            aqueous=self.aqueous[rows],
            organic=self.organic[rows],
            status=self.status[rows],
        )

    def slopes(self, wanted: Quantities) -> Slopes:
        """Differentiate each quantity's logit, by the implicit function theorem."""
        rows, n_stages, n = self.aqueous.shape
        by_setting = np.empty((rows, len(wanted), n_stages, n + 2))
        by_export = np.empty((rows, len(wanted)))
        feed, flows = kernel_inputs(self.points)
        stages = self.settings.packed()
        places = np.column_stack([wanted.phase, wanted.stage])
        masks = np.stack([wanted.inside, wanted.outside], axis=1).astype(float)

        def run(part: slice) -> None:
            solved = feed[part], stages[part], flows[part], self.splits[part]
            solver.differentiate(*solved, places, masks, by_setting[part], by_export[part])

        on_all_cores(run, rows, least=64)
        by = StageSettings.unpacked(by_setting.clip(-_STEEPEST, _STEEPEST, out=by_setting))
        return Slopes(by.alpha, by.efficiency, by.circulation, by_export)


def simulate(cases: Cases, n_stages: int = 60) -> Profiles:
    """Solve the steady state of an ideal cascade with constant molar flows.

    Every stage reaches the equilibrium y = αx / Σαx, after Xu Guangxian's countercurrent theory.
    Each element's balance closes on every stage to 1e-9 of its own flow there.

    Parameters
    ----------
    cases
        A table with one operating point a row, or one as a dict: `feed_La`, … (mole fractions),
        `beta_Ce_La`, …, `feed_mode` (0 aqueous, 1 organic), `extractant` and `scrub` (moles per
        mole of feed) and `feed_stage`.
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
    >>> case |= dict(extractant=3.20629, scrub=2.70629)
    >>> simulate(case, n_stages=40).organic[0, -1].round(4)
    array([0.01, 0.99])
    """
    table = as_table(cases)
    return strictly(solve(checked_points(table, n_stages), n_stages), table)


def strictly(solution: Solution, cases: pd.DataFrame) -> Profiles:
    """Give the profiles, or raise for the first case that has none."""
    if solution.status.any():
        raise_first(cases, [FAULTS[status] for status in solution.status])
    return solution.profiles


def solve(
    points: Points,
    n_stages: int,
    settings: StageSettings | None = None,
    splits: np.ndarray | None = None,
) -> Solution:
    """Solve checked points, from `splits` if given. Without `settings` the stages are ideal."""
    rows, n = points.feed.shape
    if rows * n_stages * n > MAX_VALUES:
        raise ValueError(
            f"{rows} cases × {n_stages} stages × {n} elements is past the limit of {MAX_VALUES:,}; "
            "split the cases into batches"
        )
    stages = (StageSettings.ideal(points) if settings is None else settings).packed()
    feed, flows = kernel_inputs(points)
    found = np.full((rows, n), np.nan) if splits is None else splits.copy()
    phases = np.empty((rows, 2, n_stages, n))
    status = np.zeros(rows, dtype=int)

    def run(part: slice) -> None:
        solver.solve(feed[part], stages[part], flows[part], found[part], phases[part], status[part])

    on_all_cores(run, rows, least=256)
    failed = status == solver.FAILED
    phases[failed], found[failed] = np.nan, np.nan
    aqueous, organic = phases.swapaxes(0, 1)
    return Solution(points, StageSettings.unpacked(stages), found, aqueous, organic, status)


def settle(
    points: Points,
    n_stages: int,
    chemistry: Chemistry,
    start: Solution | None = None,
    tolerance: float = 1e-9,
) -> Solution:
    """Solve a cascade whose stages' settings follow its own aqueous profile.

    This is successive substitution: settings and profile are updated in turn, for each row until
    its settings change by less than the relative `tolerance`.
    """
    if start is None:
        aqueous, splits = np.repeat(points.feed[:, None], n_stages, axis=1), None
    else:
        aqueous, splits = np.nan_to_num(start.aqueous), start.splits
    first = solve(points, n_stages, chemistry(points, aqueous), splits)
    stages, splits, status = first.settings.packed(), first.splits, first.status
    aqueous, organic = first.aqueous, first.organic
    rows = np.arange(len(points))
    for turn in range(_MOST_TURNS):
        rows = rows[status[rows] != solver.FAILED]
        old, new = stages[rows], chemistry(points.take(rows), aqueous[rows]).packed()
        moving = np.abs(new / old - 1).max(axis=(1, 2)) > tolerance
        rows = rows[moving]
        if not rows.size:
            break
        stages[rows] = new[moving] if turn < _FULL_TURNS else (new + old)[moving] / 2
        settings = StageSettings.unpacked(stages[rows])
        update = solve(points.take(rows), n_stages, settings, splits[rows])
        splits[rows], status[rows] = update.splits, update.status
        aqueous[rows], organic[rows] = update.aqueous, update.organic
    status[rows] = solver.FAILED
    aqueous[rows] = organic[rows] = splits[rows] = np.nan
    return Solution(points, StageSettings.unpacked(stages), splits, aqueous, organic, status)


def kernel_inputs(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """The feed and the flows, as the compiled kernels take them."""
    flows = np.column_stack([points.extractant, points.scrub, points.feed_stage, points.export])
    return np.require(points.feed, float, ["C", "W"]), np.require(flows, float, ["C", "W"])


def on_all_cores(work: Callable[[slice], None], rows: int, least: int) -> None:
    """Share out the rows, at least `least` at a time: a thread takes a millisecond to start."""
    # Plain threads, since numba's own pool is not safe when its caller forks or uses threads.
    cores = os.cpu_count() or 1
    size = max(least, rows // (8 * cores))
    if rows <= size:
        return work(slice(None))
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(work, (slice(start, start + size) for start in range(0, rows, size))))
