"""Operating points: from a table's columns to checked arrays."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reelib.io.columns import ELEMENTS

MAX_STAGES = 5000
MAX_BETA = 1e4
FEED_SLACK = 0.002  # how far from 1 exact mole fractions may sum: four, each to three decimals
FLOW_COLUMNS = ["feed_mode", "extractant", "scrub", "feed_stage"]
# From least to most extracted by P507: by atomic number, with Y between Ho and Er, and Sc last.
P507_ORDER = tuple("La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Y Er Tm Yb Lu Sc".split())  # noqa: SIM905
_NOT_ELEMENTS = {"mode", "stage", "l_min", "mol_l"}
# A value counts as written to at least this many decimals: a flow of 2 or 1.75 is a round setting,
# not a coarse reading.
_FRACTION_DECIMALS, _FLOW_DECIMALS = 2, 3

type Cases = pd.DataFrame | Mapping[str, Any]


def export_fraction(extractant: Any, scrub: Any, feed_mode: Any) -> Any:
    """The share of the feed that leaves in the organic product: S − W, plus 1 for an organic feed.

    >>> export_fraction(extractant=2.0, scrub=1.75, feed_mode=0)
    0.25
    """
    return extractant - scrub + feed_mode


def extractant_for(export: Any, scrub: Any, feed_mode: Any) -> Any:
    """The extractant that gives this export fraction with this scrub."""
    return scrub + export - feed_mode


def scrub_for(export: Any, extractant: Any, feed_mode: Any) -> Any:
    """The scrub that gives this export fraction with this extractant."""
    return extractant + feed_mode - export


@dataclass(frozen=True)
class Points:
    """Operating points as arrays, a row each, with the elements from least to most extractable.

    `feed` (mole fractions) and `log_alpha` are shaped (row, element). `extractant` and `scrub` are
    Xu's S and W, in moles per mole of feed. `feed_stage` counts from 1.
    """

    elements: tuple[str, ...]
    feed: np.ndarray
    log_alpha: np.ndarray
    feed_mode: np.ndarray
    extractant: np.ndarray
    scrub: np.ndarray
    feed_stage: np.ndarray

    def __len__(self) -> int:
        return len(self.feed)

    @property
    def export(self) -> np.ndarray:
        """The share of the feed that leaves in the organic product."""
        return export_fraction(self.extractant, self.scrub, self.feed_mode)

    @property
    def log_beta(self) -> np.ndarray:
        """ln of the separation factors between neighbours, shaped (row, pair)."""
        return self.log_alpha[..., 1:] - self.log_alpha[..., :-1]

    def cut(self, extracted: Sequence[str]) -> np.ndarray:
        """The extracted elements' share of each feed: the export of a perfect separation."""
        return self.feed @ np.array([name in extracted for name in self.elements])

    def replace(self, **fields: Any) -> Points:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **fields)

    def take(self, rows: Any) -> Points:
        """Select or repeat rows."""
        return Points(
            elements=self.elements,
            feed=self.feed[rows],
            log_alpha=self.log_alpha[rows],
            feed_mode=self.feed_mode[rows],
            extractant=self.extractant[rows],
            scrub=self.scrub[rows],
            feed_stage=self.feed_stage[rows],
        )

    def exporting(self, export: np.ndarray) -> Points:
        """Reach another export fraction by equal and opposite changes to the two flows."""
        export = np.clip(export, 1e-9, 1 - 1e-9)
        least_scrub = np.maximum(scrub_for(export, 0, self.feed_mode), 0)
        scrub = np.maximum(self.scrub - (export - self.export) / 2, least_scrub)
        return self.replace(extractant=extractant_for(export, scrub, self.feed_mode), scrub=scrub)


def as_table(cases: Cases) -> pd.DataFrame:
    """A table as it is, or a dict as one case. Lists in a dict give a case for each entry."""
    if isinstance(cases, Mapping):
        several = any(np.ndim(value) for value in cases.values())
        return pd.DataFrame(dict(cases) if several else [dict(cases)])
    if not isinstance(cases, pd.DataFrame):
        raise TypeError(f"cases must be a DataFrame or a dict, not {type(cases).__name__}")
    return cases


def feed_elements(columns: Sequence[Any]) -> list[str]:
    """The elements that have a `feed_` column, in the table's order."""
    names = [str(name)[5:] for name in columns if str(name).startswith("feed_")]
    paired = {part for pair in _pairs(columns) for part in pair}
    return [name for name in names if name in (paired | set(ELEMENTS)) - _NOT_ELEMENTS]


def chain(
    columns: Sequence[Any], need_betas: bool = True, order: Sequence[str] | None = None
) -> tuple[str, ...]:
    """The feed's elements from least to most extractable.

    The `beta_` columns decide. What they leave open follows `order`, or else P507's order.

    >>> chain(["feed_Er", "feed_Ho", "feed_Y"], need_betas=False)
    ('Ho', 'Y', 'Er')
    >>> chain(["feed_Er", "feed_Ho", "feed_Y", "beta_Ho_Y"], need_betas=False)
    ('Y', 'Ho', 'Er')
    """
    elements, pairs = feed_elements(columns), _pairs(columns)
    if len(elements) < 2:
        raise ValueError(f"the table needs two or more columns such as feed_La; it has {elements}")
    if order is not None and (len(set(order)) < len(order) or not set(elements) <= set(order)):
        raise ValueError(
            f"order is {order!r}; list each of {elements} once, from least to most extractable"
        )
    rank = {name: place for place, name in enumerate(P507_ORDER if order is None else order)}
    ranked = sorted(elements, key=lambda name: rank.get(name, len(rank)))

    # The βs join the elements into runs. Y's place depends on the extractant, so a run is ranked
    # by its other elements.
    above = {lower: upper for upper, lower in pairs}
    runs = [[name] for name in ranked if name not in above.values()]
    for run in runs:
        while run[-1] in above and len(run) <= len(pairs):
            run.append(above[run[-1]])
    leaders = {run[0]: run[1] if run[0] == "Y" and run[1:] else run[0] for run in runs}
    runs.sort(key=lambda run: rank.get(leaders[run[0]], len(rank)))
    found = [name for run in runs for name in run]

    complete = sorted(found) == sorted(elements) and len(above) == len(pairs)
    if not complete or (need_betas and len(runs) > 1) or (order is not None and found != ranked):
        given = [f"beta_{upper}_{lower}" for upper, lower in pairs]
        raise ValueError(
            f"the beta columns {given} must chain the feed's elements {elements} from least to "
            f"most extractable, such as {', '.join(beta_columns(ranked))}"
        )
    return tuple(found)


def cut_index(elements: Sequence[str], extracted: Sequence[str]) -> int:
    """How many elements stay in the aqueous product. The extracted ones must top the order."""
    cut = len(elements) - len(set(extracted))
    if not 0 < cut < len(elements) or set(elements[cut:]) != set(extracted):
        choices = [",".join(elements[first:]) for first in range(len(elements) - 1, 0, -1)]
        raise ValueError(
            f"extracted is {extracted!r}, but the organic takes the most extractable elements, "
            f"and the order is {' < '.join(elements)}; choose {' or '.join(choices[:4])}"
            f"{' and so on' if choices[4:] else ''}, or give another order"
        )
    return cut


def beta_columns(elements: Sequence[str]) -> list[str]:
    """The names of the separation factors between neighbours."""
    return [f"beta_{upper}_{lower}" for lower, upper in zip(elements, elements[1:], strict=False)]


def numbers(cases: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """The named columns as floats; anything that is not a number becomes NaN."""
    columns = list(map(str, cases.columns.tolist()))
    for name in names:
        if columns.count(name) != 1:
            fault = "appears twice" if name in columns else "is missing"
            raise ValueError(f"column {name} {fault}; the inputs are {', '.join(names)}")
    places = [columns.index(name) for name in names]
    # One conversion of the whole table is far quicker than picking columns, for a few rows.
    block = cases.to_numpy()[:, places] if len(cases) < 100 else cases.iloc[:, places].to_numpy()
    if block.dtype.kind not in "fiub":
        block = pd.to_numeric(pd.Series(block.astype(object).ravel()), errors="coerce").to_numpy(
            na_value=np.nan
        )
    return block.astype(float).reshape(len(cases), len(names))


class _Faults:
    """The first fault found in each row, or ""."""

    def __init__(self, n_rows: int) -> None:
        self.by_row = [""] * n_rows

    def require(self, good: np.ndarray, column: str, values: np.ndarray, cause: str) -> None:
        """Blame the column where a row is not `good`. The row's value fills the cause's braces."""
        for row in np.flatnonzero(~good):
            self.by_row[row] = self.by_row[row] or f"column {column}: {cause.format(values[row])}"


def read_points(
    cases: pd.DataFrame,
    n_stages: int,
    elements: Sequence[str] | None = None,
    betas: dict[str, float] | None = None,
    feed_slack: float = FEED_SLACK,
) -> tuple[Points, list[str]]:
    """Read operating points, with "" or the fault for each row. `betas` stand in for columns."""
    if not isinstance(cases, pd.DataFrame):
        raise TypeError(f"cases must be a DataFrame with named columns, not {type(cases).__name__}")
    if not (isinstance(n_stages, int | np.integer) and 2 <= n_stages <= MAX_STAGES):
        raise ValueError(f"n_stages is {n_stages!r}; give a whole number from 2 to {MAX_STAGES}")
    elements, betas = tuple(elements or chain(list(cases.columns))), betas or {}
    feeds, factors = [f"feed_{name}" for name in elements], beta_columns(elements)
    given = [name for name in feeds + factors + FLOW_COLUMNS if name not in betas]
    column = dict(zip(given, numbers(cases, given).T, strict=True))
    column |= {name: np.full(len(cases), value) for name, value in betas.items()}

    faults = _Faults(len(cases))
    for name in given:
        faults.require(np.isfinite(column[name]), name, column[name], "is blank or not a number")
    for name in [*feeds, "extractant", "scrub"]:
        faults.require(column[name] >= 0, name, column[name], "{:g} is negative")
    for name in factors:
        within = (column[name] >= 1) & (column[name] <= MAX_BETA)
        cause = "{:g} is not from 1 to 10000; the column names the more extractable element first"
        faults.require(within, name, column[name], cause)
    for name in (f"feed_{other}" for other in feed_elements(list(cases)) if other not in elements):
        stray = np.nan_to_num(numbers(cases, [name])[:, 0])
        faults.require(stray == 0, name, stray, f"the feed may hold only {', '.join(elements)}")

    feed = np.column_stack([column[name] for name in feeds])
    beta = np.column_stack([np.ones(len(cases)), *(column[name] for name in factors)])
    with np.errstate(all="ignore"):  # faulty rows may hold anything
        total = feed.sum(axis=1)
        cause = "the feed's mole fractions sum to {:g}, not 1"
        faults.require(_sums_to_one(feed, feed_slack), " + ".join(feeds), total, cause)
        points = Points(
            elements=elements,
            feed=feed / total[:, None],
            log_alpha=np.log(beta).cumsum(axis=1),
            **{name: column[name] for name in FLOW_COLUMNS},
        )
        _check_flows(points, n_stages, faults)
    return points, faults.by_row


def _sums_to_one(feed: np.ndarray, slack: float) -> np.ndarray:
    """Whether each feed sums to 1, within the slack or the rounding of its written digits."""
    miss = np.abs(feed.sum(axis=1) - 1)
    if np.all(miss <= slack):
        return miss <= slack
    return miss <= np.maximum(slack, _rounding(feed, _FRACTION_DECIMALS).sum(axis=1) + 1e-12)


def _check_flows(points: Points, n_stages: int, faults: _Faults) -> None:
    mode, stage, export = points.feed_mode, points.feed_stage, points.export
    cause = "{:g} is not 0 (aqueous) or 1 (organic)"
    faults.require((mode == 0) | (mode == 1), "feed_mode", mode, cause)
    is_stage = (stage >= 1) & (stage <= n_stages) & (stage == np.round(stage))
    cause = f"{{:g}} is not a whole number from 1 to {n_stages}"
    faults.require(is_stage, "feed_stage", stage, cause)
    cause = (
        "extractant and scrub give an organic fraction of {:.6g}, which must lie between 0 and 1"
    )
    faults.require(export > 0, "scrub", export, cause)
    faults.require(export < 1, "extractant", export, cause)


def checked_points(cases: pd.DataFrame, n_stages: int) -> Points:
    """Read operating points whose flows are exact, and raise for the first impossible one."""
    points, faults = read_points(cases, n_stages)
    for name, export in stated_exports(cases).items():
        for row in np.flatnonzero(disagree(points, export)):
            stated, implied = export[row], points.export[row]
            stated, implied = (1 - stated, 1 - implied) if "aqueous" in name else (stated, implied)
            cause = (
                f"column {name}: {stated:.6g} disagrees with the flows, which give {implied:.6g}"
            )
            faults[row] = faults[row] or cause
    raise_first(cases, faults)
    return points


def raise_first(cases: pd.DataFrame, faults: Sequence[str]) -> None:
    """Raise an error that names the first faulty row, if there is one."""
    if rows := [row for row, fault in enumerate(faults) if fault]:
        more = f" ({len(rows) - 1} more rows have faults)" if rows[1:] else ""
        raise ValueError(f"row {cases.index[rows[0]]}, {faults[rows[0]]}{more}")


def stated_exports(cases: pd.DataFrame) -> dict[str, np.ndarray]:
    """The organic export fraction according to each of the two optional columns."""
    names = [name for name in ("organic_fraction", "aqueous_fraction") if name in cases]
    values = numbers(cases, names).T
    return {n: v if "organic" in n else 1 - v for n, v in zip(names, values, strict=True)}


def disagree(points: Points, export: np.ndarray) -> np.ndarray:
    """Whether a stated export differs from the flows' by more than their written digits explain."""
    apart = np.abs(export - points.export) > 1e-7
    rows = np.flatnonzero(apart)
    if rows.size:
        slack = _rounding(export[rows], _FRACTION_DECIMALS)
        slack += _rounding(points.extractant[rows], _FLOW_DECIMALS)
        slack += _rounding(points.scrub[rows], _FLOW_DECIMALS)
        apart[rows] = np.abs(export - points.export)[rows] > slack + 1e-7
    return apart


def _rounding(values: np.ndarray, fewest_decimals: int) -> np.ndarray:
    """Half a unit in each value's last written decimal, or 0 if it has more than eight."""
    half_unit = np.zeros(values.shape)
    for decimals in range(8, fewest_decimals - 1, -1):
        half_unit[np.abs(values - values.round(decimals)) < 1e-12] = 0.5 * 10.0**-decimals
    return half_unit


def _pairs(columns: Sequence[Any]) -> list[tuple[str, str]]:
    matches = (re.fullmatch(r"beta_([^_]+)_([^_]+)", str(name)) for name in columns)
    return [(match[1], match[2]) for match in matches if match]
