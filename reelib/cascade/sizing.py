"""Size a cascade: the stages, feed stage and flows that reach two purities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reelib.cascade.case import (
    MAX_STAGES,
    Cases,
    Points,
    as_table,
    extractant_for,
    raise_first,
    read_points,
    scrub_for,
)
from reelib.cascade.stages import StageSettings
from reelib.cascade.steady import Solution, solve

Purity = float | Sequence[float] | Mapping[str, float]
PRODUCTS = ("organic", "aqueous")
USUAL_K = 0.7  # the exponent in Xu Guangxian's rule for the scrub, as plants use it
MOST_K = 5
TOO_MANY_STAGES = f"the purities need more than {MAX_STAGES} stages"


@dataclass(frozen=True)
class Trial:
    """One cascade that was solved, and its products' impurities (organic, aqueous).

    `shortfall` is ln(impurity / limit) for the worse product, so 0 or less meets both purities.
    """

    n_stages: int
    feed_stage: int
    impurities: np.ndarray
    shortfall: float
    solution: Solution


def impurity_limits(purity: Purity) -> np.ndarray:
    """The impurity allowed in the organic and the aqueous product."""
    pair: Any = [purity.get(name) for name in PRODUCTS] if isinstance(purity, Mapping) else purity
    values = pd.to_numeric(np.ravel(pair), errors="coerce").astype(float)
    if len(values) not in (1, 2) or not np.all((values > 0.5) & (values <= 1 - 1e-10)):
        raise ValueError(
            f"purity is {purity!r}; give a fraction above 0.5 and below 1, such as 0.999, or one "
            "for each product, such as {'organic': 0.9999, 'aqueous': 0.999}"
        )
    return np.broadcast_to(1 - values, 2)


def balanced_export(wanted: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The export fraction at which both products reach their limits together."""
    return (wanted - limits[1]) / (1 - limits.sum())


def with_xu_flows(points: Points, cut: int, limits: np.ndarray, k: np.ndarray | float) -> Points:
    """Set the export from the purities, and the scrub by Xu's rule; see `design`."""
    wanted = points.feed[:, cut:].sum(axis=1)
    export = balanced_export(wanted, limits)
    scrub = xu_scrub(points.log_beta[:, cut - 1], k) + points.feed_mode * (1 - wanted)
    scrub = np.maximum(scrub, scrub_for(export, 0, points.feed_mode))
    return points.replace(extractant=extractant_for(export, scrub, points.feed_mode), scrub=scrub)


def xu_scrub(log_beta: Any, k: Any) -> Any:
    """Xu Guangxian's scrub for an aqueous feed, W = 1/(β^k − 1), in moles per mole of feed."""
    return 1 / np.expm1(k * log_beta)


def design(
    cases: Cases,
    purity: Purity = 0.999,
    extracted: Sequence[str] | None = None,
    k: float | Sequence[float] = USUAL_K,
) -> pd.DataFrame:
    """Find the fewest ideal stages that reach both purities, each count confirmed by the solver.

    The purities fix the export fraction. The scrub is Xu Guangxian's W = 1/(β^k − 1), plus the
    feed's unextracted fraction for an organic feed, with β the separation factor across the cut.

    Parameters
    ----------
    cases
        A table, or one case as a dict: `feed_La`, …, `beta_Ce_La`, … and `feed_mode` (0 if absent).
    purity
        One mole fraction for both products, a pair (organic, aqueous), or a dict with those keys.
    extracted
        The elements for the organic product; needed when there are more than two.
    k
        A larger k saves reagent and costs stages. Two elements need k below 1; with more, the
        outer ones part easily and k can be higher. A list gives a row for each.

    Returns
    -------
    DataFrame
        The cases, ready for `simulate`, with `k`, `n_stages`, `feed_stage` (the last extraction
        stage), `scrub_stages`, `extractant`, `scrub`, both export fractions and both purities.

    Examples
    --------
    >>> sized = design(dict(feed_Pr=0.25, feed_Nd=0.75, beta_Nd_Pr=1.5), purity=0.999)
    >>> sized[["n_stages", "feed_stage", "scrub"]].round(2)
       n_stages  feed_stage  scrub
    0        55          27   3.05
    """
    table = as_table(cases)
    limits, ks = impurity_limits(purity), np.atleast_1d(np.asarray(k, float))
    if not np.all((ks > 0) & (ks <= MOST_K)):
        raise ValueError(f"k is {k}; it must lie between 0 and {MOST_K}, such as {USUAL_K}")
    if np.ndim(k):
        table = table.iloc[np.arange(len(table)).repeat(len(ks))].reset_index(drop=True)
    table = table.assign(feed_mode=table.get("feed_mode", 0), k=np.resize(ks, len(table)))
    # Any possible flows will do while the feed is read and checked.
    table = table.assign(feed_stage=1, extractant=1.0)
    points, faults = read_points(table.assign(scrub=0.5 + (table.feed_mode == 1)), n_stages=2)
    raise_first(table, faults)

    cut = _cut(points.elements, extracted)
    exports = balanced_export(points.feed[:, cut:].sum(axis=1), limits)
    easy = "the feed is already as pure as one product, so there is nothing to separate"
    raise_first(table, ["" if 0 < export < 1 else easy for export in exports])
    flat = f"column beta_{points.elements[cut]}_{points.elements[cut - 1]}: 1 separates nothing"
    raise_first(table, ["" if value > 0 else flat for value in points.log_beta[:, cut - 1]])
    points = with_xu_flows(points, cut, limits, table.k.to_numpy())

    sized = []
    for row, label in enumerate(table.index):
        try:
            sized.append(fewest_stages(points.take([row]), cut, limits))
        except ValueError as error:
            raise ValueError(f"row {label}, {error}") from None
    n_stages = np.array([trial.n_stages for trial in sized], int)
    feed_stage = np.array([trial.feed_stage for trial in sized], int)
    return table.assign(
        n_stages=n_stages,
        feed_stage=feed_stage,
        scrub_stages=n_stages - feed_stage,
        extractant=points.extractant,
        scrub=points.scrub,
        organic_fraction=exports,
        aqueous_fraction=1 - exports,
        organic_purity=[1 - trial.impurities[0] for trial in sized],
        aqueous_purity=[1 - trial.impurities[1] for trial in sized],
    )


def fewest_stages(point: Points, cut: int, limits: np.ndarray, efficiency: float = 1.0) -> Trial:
    """The shortest cascade that keeps one point's impurities within `limits`, at its flows.

    ln(impurity) falls almost in a straight line with the stages, so the count is found by the
    secant method, between one that is too short and one that is long enough.
    """
    search = _Search(point, cut, limits, efficiency)
    # Fenske's count, for endless reagent, is where the search starts.
    fenske = np.log(1 / limits - 1).sum() / point.log_beta[0, cut - 1]
    short = None
    long = search.best_feed(int(np.clip(fenske / efficiency, 2, MAX_STAGES)))
    first_count = long.n_stages
    while long.shortfall > 0:
        if long.n_stages == MAX_STAGES:
            raise ValueError(f"{TOO_MANY_STAGES}; lower k or the purity")
        guess = _secant(short, long) if short else 1.5 * long.n_stages
        if guess > MAX_STAGES and long.n_stages >= 4 * first_count:
            raise ValueError(
                f"{TOO_MANY_STAGES}: a scrub of {point.scrub[0]:.3g} is at or below the least "
                f"that can reach them, and the impurity stalls at {np.exp(long.shortfall):.3g} "
                "times its limit; lower k or the purity"
            )
        count = min(1.03 * max(guess, long.n_stages) + 1, 2 * long.n_stages, MAX_STAGES)
        short, long = long, search.best_feed(int(count), near=long)

    while long.n_stages > (too_few := short.n_stages if short else 1) + 1:
        guess = _secant(short, long) if short else 0.7 * long.n_stages
        # Never too near an end of the bracket, which keeps the pace of a bisection.
        inset = max(1, (long.n_stages - too_few) // 8)
        count = np.clip(np.ceil(guess), too_few + inset, long.n_stages - inset)
        trial = search.best_feed(int(count), near=long)
        short, long = (trial, long) if trial.shortfall > 0 else (short, trial)
    return long


def _secant(shorter: Trial, longer: Trial) -> float:
    """The count at which the line through two trials meets the purities."""
    gain = shorter.shortfall - longer.shortfall
    if not gain > 0:
        return np.inf
    return longer.n_stages + longer.shortfall * (longer.n_stages - shorter.n_stages) / gain


class _Search:
    """Solves one point with various stages, each time from the splits of the time before."""

    # The shortfall of a cascade that the solver cannot solve: worse than any real one.
    UNSOLVED = 1000.0

    def __init__(self, point: Points, cut: int, limits: np.ndarray, efficiency: float) -> None:
        self.point, self.cut, self.limits = point, cut, limits
        ideal = StageSettings.ideal(point)
        self.settings = StageSettings(ideal.alpha, efficiency * ideal.efficiency, ideal.circulation)
        self.splits: np.ndarray | None = None

    def trial(self, n_stages: int, feed_stage: int) -> Trial:
        point = self.point.replace(feed_stage=np.array([feed_stage], float))
        solution = solve(point, n_stages, self.settings, self.splits)
        if not solution.solved[0]:
            return Trial(n_stages, feed_stage, np.ones(2), self.UNSOLVED, solution)
        self.splits = solution.splits
        organic, aqueous = solution.organic[0, -1], solution.aqueous[0, 0]
        impurities = np.array([organic[: self.cut].sum(), aqueous[self.cut :].sum()])
        shortfall = np.log(max((impurities / self.limits).max(), 1e-300))
        return Trial(n_stages, feed_stage, impurities, shortfall, solution)

    def best_feed(self, n_stages: int, near: Trial | None = None) -> Trial:
        """Move the feed downhill, in steps that double while they help and then halve."""
        share = near.feed_stage / near.n_stages if near else 0.5
        best = self.trial(n_stages, int(np.clip(round(share * n_stages), 1, n_stages)))
        tried = {best.feed_stage}
        step = max(1, n_stages // (64 if near else 8))
        while step:
            for move in (step, -step):
                stage = int(np.clip(best.feed_stage + move, 1, n_stages))
                if stage not in tried:
                    tried.add(stage)
                    trial = self.trial(n_stages, stage)
                    if trial.shortfall < best.shortfall:
                        best, step = trial, 2 * move
                        break
            else:
                step = int(step / 2)
        return best


def _cut(elements: tuple[str, ...], extracted: Sequence[str] | None) -> int:
    choices = [list(elements[cut:]) for cut in range(1, len(elements))]
    names = extracted.split(",") if isinstance(extracted, str) else extracted
    for cut, choice in enumerate(choices, 1):
        if len(choices) == 1 if names is None else set(names) == set(choice):
            return cut
    raise ValueError(f"extracted is {extracted!r}; choose one of {choices}")
