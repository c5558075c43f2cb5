"""How the jobs judge a fit: on rows that it did not see, beside baselines that need no model."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone

from reelib import plots
from reelib.io import dates
from reelib.io.assays import read_assays
from reelib.outliers import OUTLIER_DEVIATIONS, robust_scale

COVERAGE = 0.9
LEAST_SAMPLES = 4


@dataclass(frozen=True)
class Fold:
    """A fitted copy of the model, and the positions of the rows that it did not see."""

    model: Any
    test: np.ndarray


@dataclass(frozen=True)
class Validation:
    """Tables shaped like the assays, with NaN in rows that were never held out.

    Attributes
    ----------
    predicted, low, high
        The held-out predictions, and their 90 % intervals if the model gives any.
    dummy
        The mean of the assays that each copy was fitted on.
    method
        How the rows were held out, as the end of a sentence.
    """

    predicted: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame
    dummy: pd.DataFrame
    method: str
    folds: list[Fold]

    def coverage(self, assayed: pd.DataFrame) -> float:
        """The share of held-out assays within their intervals, or NaN if there are none."""
        tested = (assayed.notna() & self.low.notna()).to_numpy()
        inside = ((self.low <= assayed) & (assayed <= self.high)).to_numpy()
        return float(inside[tested].mean()) if tested.any() else np.nan


def splits(table: pd.DataFrame, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test positions. The rows of a `sample` stay together.

    With a `time` column, the later half is predicted in blocks, each from the rows before it.
    """
    labels = table.get("sample", pd.Series(np.nan, table.index))
    codes = pd.factorize(labels)[0]
    groups = np.where(codes < 0, len(table) + np.arange(len(table)), codes)
    if folds < 2 or len(set(groups)) < LEAST_SAMPLES:
        raise ValueError(f"validation needs 2 or more folds, and {LEAST_SAMPLES} or more samples")
    if "time" in table:
        when = dates.times(table["time"])
        if when.isna().any():
            raise ValueError(f"row {when.isna().idxmax()}, column time: the cell is blank")
        order = when.groupby(groups).min().sort_values(kind="stable").index.to_numpy()
        held = order[len(order) // 2 :]
    else:
        held = np.random.default_rng(0).permutation(np.unique(groups))
    pairs = []
    for block in np.array_split(held, min(folds, len(held))):
        test = np.isin(groups, block)
        train = ~test
        if "time" in table:
            train = np.isin(groups, order[: np.isin(order, block).argmax()])
            train &= (when <= when[test].min()).to_numpy()
        pairs.append((np.flatnonzero(train), np.flatnonzero(test)))
    return pairs


def validate(
    model: Any,
    X: pd.DataFrame,
    y: pd.DataFrame,
    table: pd.DataFrame,
    folds: int,
    progress: Callable[[str], None],
    **options: Any,
) -> Validation:
    """Fit a copy of the model for each split of `table`. Rows that it would refuse count too."""
    exact = pd.DataFrame(read_assays(y).exact, y.index, y.columns)
    parts = {part: exact * np.nan for part in ("predicted", "low", "high")}
    dummy, pairs, fitted = exact * np.nan, splits(table, folds), []
    for number, (train, test) in enumerate(pairs, 1):
        progress(f"Validating, {number} of {len(pairs)}")
        seen = y.iloc[train].dropna(axis=1, how="all")
        try:
            with warnings.catch_warnings(action="ignore"):  # the fit to all rows gives them
                copy = clone(model).set_params(refuse=False).fit(X.iloc[train], seen, **options)
        except ValueError as error:
            raise ValueError(f"validation fits only {len(train)} rows, and {error}") from error
        answers = copy.predict_table(X.iloc[test], COVERAGE)
        for part, values in parts.items():
            names = [name for name in seen if f"{name}_{part}" in answers]
            found = answers[[f"{name}_{part}" for name in names]].to_numpy(float)
            values.iloc[test, values.columns.get_indexer(pd.Index(names))] = found
        dummy.iloc[test] = exact.iloc[train].mean().to_numpy()
        fitted.append(Fold(copy, test))
    method = "forward in time" if "time" in table else f"by {len(pairs)}-fold cross-validation"
    method += ", samples kept together" if "sample" in table else ""
    return Validation(**parts, dummy=dummy, method=method, folds=fitted)


def last_assays(assayed: pd.DataFrame, time: pd.Series) -> pd.DataFrame:
    """For each row, each output's latest assay from an earlier time: the persistence forecast.

    >>> last_assays(pd.DataFrame({"a": [4.0, 1, None, 2]}), pd.Series([9, 1, 5, 1])).a.tolist()
    [1.5, nan, 1.5, nan]
    """
    earlier = assayed.groupby(time).mean().ffill().shift()
    return earlier.reindex(time).set_axis(assayed.index)


def draw(assayed: pd.DataFrame, predicted: pd.DataFrame, unit: str) -> None:
    """Draw a parity plot, and the residuals in the order of the rows."""
    left, right = plt.subplots(1, 2, figsize=(7.5, 3.3))[1]
    plots.parity(assayed, predicted, unit, ax=left)
    is_numbered = pd.api.types.is_numeric_dtype(assayed.index)
    rows = assayed.index.to_numpy() if is_numbered else np.arange(1, len(assayed) + 1)
    right.axhline(0, color=plots.GREY, linewidth=1)
    residuals = np.ravel(predicted - assayed)
    right.scatter(rows.repeat(assayed.shape[1]), residuals, s=12, alpha=0.6, linewidths=0)
    right.set(xlabel="Row of the file" if is_numbered else "Assayed row, in order")
    right.set(ylabel=f"Residual, {plots.literal(unit)}")


def suspects(assayed: pd.DataFrame, predicted: pd.DataFrame) -> pd.DataFrame:
    """The assays that miss by over five times the robust scatter of their column, worst first."""
    miss = (predicted - assayed).abs().dropna(axis=1, how="all")
    size = (miss / robust_scale(miss)).stack().sort_values(ascending=False)
    wild = size[size > OUTLIER_DEVIATIONS].index
    found = [(*at, assayed.at[at], predicted.at[at]) for at in wild]
    return pd.DataFrame(found, columns=["row", "column", "assayed", "predicted"])
