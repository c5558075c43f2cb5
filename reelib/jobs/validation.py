"""How the jobs judge a fit: on rows that it did not see, beside a dummy that gives the mean."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from reelib.io import cells
from reelib.io.assays import read_assays


class Validation(NamedTuple):
    """Held-out predictions and the dummy's, NaN in rows that were never held out."""

    predicted: pd.DataFrame
    dummy: pd.DataFrame
    method: str


def splits(table: pd.DataFrame, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test positions. The rows of a `sample` stay together.

    With a `time` column, the later half is predicted in blocks, each from the rows before it.
    """
    labels = table.get("sample", pd.Series(np.nan, table.index))
    codes = pd.factorize(labels)[0]
    groups = np.where(codes < 0, len(table) + np.arange(len(table)), codes)
    if folds < 2 or len(set(groups)) < 4:
        raise ValueError("validation needs 2 or more folds, and 4 or more samples")
    if "time" in table:
        when = cells.times(table["time"])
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
    predicted, dummy, pairs = exact * np.nan, exact * np.nan, splits(table, folds)
    for number, (train, test) in enumerate(pairs, 1):
        progress(f"Validating, {number} of {len(pairs)}")
        seen = y.iloc[train].dropna(axis=1, how="all")
        try:
            with warnings.catch_warnings(action="ignore"):  # the fit to all rows gives them
                copy = clone(model).set_params(refuse=False).fit(X.iloc[train], seen, **options)
        except ValueError as error:
            raise ValueError(f"validation fits only {len(train)} rows, and {error}") from error
        answers = copy.predict_table(X.iloc[test])
        for name in seen:
            predicted.loc[answers.index, name] = answers[f"{name}_predicted"]
        dummy.iloc[test] = exact.iloc[train].mean().to_numpy()
    kind = "forward in time" if "time" in table else f"by {len(pairs)}-fold cross-validation"
    return Validation(predicted, dummy, kind + ", samples kept together" * ("sample" in table))


def draw(assayed: pd.DataFrame, predicted: pd.DataFrame, unit: str) -> None:
    """Draw a parity plot, and the residuals in the order of the file's rows."""
    import matplotlib.pyplot as plt

    from reelib import plots

    left, right = plt.subplots(1, 2, figsize=(7.5, 3.3))[1]
    plots.parity(assayed, predicted, unit, ax=left)
    rows = np.repeat(assayed.index, assayed.shape[1])
    right.axhline(0, color=plots.GREY, linewidth=1)
    right.scatter(rows, np.ravel(predicted - assayed), s=12, alpha=0.6, linewidths=0)
    right.set(xlabel="Row of the file", ylabel=f"Residual, {plots.literal(unit)}")


def suspects(assayed: pd.DataFrame, predicted: pd.DataFrame) -> pd.DataFrame:
    """The assays that miss by over 5 times the scatter of their column, worst first."""
    miss = (predicted - assayed).abs()
    # The 80th percentile of a normal error's size is 1.28 standard deviations.
    size = (miss / (miss.quantile(0.8) / 1.28)).stack().sort_values(ascending=False)
    found = [(*at, assayed.at[at], predicted.at[at]) for at in size[size > 5].index]
    return pd.DataFrame(found, columns=["row", "column", "assayed", "predicted"])
