"""Size a cascade: the stages, feed stage and flows that reach two purities."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from reelib.cascade.case import MAX_STAGES, Points, raise_first, read_points
from reelib.cascade.steady import solve

Purity = float | Sequence[float] | Mapping[str, float]
PRODUCTS = ("organic", "aqueous")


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


def design(
    cases: pd.DataFrame | Mapping[str, float],
    purity: Purity = 0.999,
    extracted: Sequence[str] | None = None,
    k: float | Sequence[float] = 0.7,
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
    table = cases if isinstance(cases, pd.DataFrame) else pd.DataFrame([dict(cases)])
    limits, ks = impurity_limits(purity), np.atleast_1d(np.asarray(k, float))
    if not np.all((ks > 0) & (ks <= 5)):
        raise ValueError(f"k is {k}; it must lie between 0 and 5, such as 0.7")
    if np.ndim(k):
        table = table.iloc[np.arange(len(table)).repeat(len(ks))].reset_index(drop=True)
    mode = table.get("feed_mode", 0)
    table = table.assign(feed_mode=mode, k=np.resize(ks, len(table)), feed_stage=1, extractant=1.0)
    points, faults = read_points(table.assign(scrub=0.5 + (table.feed_mode == 1)), 2)
    raise_first(table, faults)
    cut = _cut(points.elements, extracted)
    wanted, log_beta = points.feed[:, cut:].sum(axis=1), np.diff(points.log_alpha)[:, cut - 1]
    export = balanced_export(wanted, limits)
    easy = "the feed is already as pure as one product, so there is nothing to separate"
    raise_first(table, ["" if 0 < share < 1 else easy for share in export])
    flat = f"column beta_{points.elements[cut]}_{points.elements[cut - 1]}: 1 separates nothing"
    raise_first(table, ["" if value > 0 else flat for value in log_beta])
    scrub = 1 / np.expm1(table.k.to_numpy() * log_beta) + points.feed_mode * (1 - wanted)
    scrub = np.maximum(scrub, points.feed_mode - export)
    points = points.replace(extractant=scrub + export - points.feed_mode, scrub=scrub)
    sizes = [_fewest_stages(points.take([row]), cut, limits) for row in range(len(table))]
    far = f"the purities need more than {MAX_STAGES} stages; lower k or the purity"
    raise_first(table, [far if np.isnan(size[0]) else "" for size in sizes])
    n_stages, feed_stage, organic, aqueous = np.reshape(sizes, (-1, 4)).T
    return table.assign(
        n_stages=n_stages.astype(int),
        feed_stage=feed_stage.astype(int),
        scrub_stages=(n_stages - feed_stage).astype(int),
        extractant=points.extractant,
        scrub=scrub,
        organic_fraction=export,
        aqueous_fraction=1 - export,
        organic_purity=1 - organic,
        aqueous_purity=1 - aqueous,
    )


def _cut(elements: tuple[str, ...], extracted: Sequence[str] | None) -> int:
    choices = [list(elements[cut:]) for cut in range(1, len(elements))]
    names = extracted.split(",") if isinstance(extracted, str) else extracted
    for cut, choice in enumerate(choices, 1):
        if len(choices) == 1 if names is None else set(names) == set(choice):
            return cut
    raise ValueError(f"extracted is {extracted!r}; choose one of {choices}")


def _fewest_stages(point: Points, cut: int, limits: np.ndarray) -> tuple[float, ...]:
    """The stage count, the best feed stage, and the organic and aqueous impurities there."""

    @cache
    def best_feed(n_stages: int) -> tuple[float, ...]:
        low, high = 1, n_stages
        while True:
            stages = np.unique(np.linspace(low, high, 12).round())
            trials = point.take(np.zeros(len(stages), int)).replace(feed_stage=stages)
            _, aqueous, organic = solve(trials, n_stages).profiles
            strays = np.array([organic[:, -1, :cut].sum(axis=1), aqueous[:, 0, cut:].sum(axis=1)])
            best = int(np.nan_to_num(strays.sum(axis=0), nan=2).argmin())
            if len(stages) > high - low:
                return stages[best], *strays[:, best]
            low, high = stages[max(best - 1, 0)], stages[min(best + 1, len(stages) - 1)]

    def enough(n_stages: int) -> bool:
        return bool(np.all(best_feed(n_stages)[1:] <= limits))

    # Fenske's count, for endless reagent, is where the search starts.
    fenske = np.log(1 / limits - 1).sum() / np.diff(point.log_alpha[0])[cut - 1]
    most = int(np.clip(fenske, 2, MAX_STAGES))
    while not enough(most):
        if most == MAX_STAGES:
            return (np.nan,) * 4
        most = min(2 * most, MAX_STAGES)
    fewest = bisect_left(range(most), True, lo=2, key=enough)
    return fewest, *best_feed(fewest)
