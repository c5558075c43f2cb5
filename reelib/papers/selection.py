"""RF-RFECV: recursive feature elimination by a random forest, scored by cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold

from reelib.papers.forest import forest


@dataclass(frozen=True)
class Selection:
    """What the search found.

    `ranking` runs from the last feature standing to the first one dropped, and `chosen` is its
    head. `scores` holds the held-out R² by feature count (rows) and number of folds (columns).
    `importances` are those of the forest on all the features.
    """

    chosen: list[str]
    ranking: list[str]
    scores: pd.DataFrame
    importances: pd.Series


@dataclass(frozen=True)
class _Elimination:
    """One run from all the features down to one. `squared_errors` is by count, from one up."""

    ranking: list[int]
    importances: np.ndarray
    squared_errors: list[float]


def rf_rfecv(
    features: pd.DataFrame,
    y: ArrayLike,
    folds: Sequence[int] = (3, 5, 7, 9),
    min_features: int = 1,
    n_trees: int = 100,
    random_state: int | None = 0,
) -> Selection:
    """Drop the least important feature, one at a time, and keep the count that scores best.

    The best count has the highest mean score over the cross-validations in `folds` (§3.3 and
    §5.1.2 of the MRAB-CNN paper). Each is scored by the R² of all its held-out predictions
    together, which stays defined when a fold holds one row. The forest has the settings of
    scikit-learn's `RandomForestRegressor`: bootstrap samples, all features, full depth.

    >>> table = pd.DataFrame(np.random.default_rng(0).random((60, 4)), columns=list("abcd"))
    >>> rf_rfecv(table, 2 * table.c + table.a).chosen
    ['c', 'a']
    """
    x, target = features.to_numpy(dtype=float), np.asarray(y, dtype=float)
    if target.shape != (len(x),) or not np.isfinite(np.c_[x, target]).all():
        raise ValueError("selection needs a finite value of each feature and of y in every row")
    if np.ptp(target) == 0:
        raise ValueError(f"every assay is {target[0]:g}; selection needs assays that differ")
    target = (target - target.mean()) / target.std()
    rng, rows = np.random.default_rng(random_state), np.arange(len(x))
    folds = sorted(set(folds))
    cuts = [KFold(min(k, len(x)), shuffle=True, random_state=rng.integers(2**31)) for k in folds]
    # The first run has every row, and gives the ranking. The others give the scores.
    splits = [(rows, rows[:0]), *(split for cut in cuts for split in cut.split(x))]
    whole, *held_out = Parallel(n_jobs=-1, prefer="threads")(
        delayed(_eliminate)(x[train], target[train], x[test], target[test], n_trees, child)
        for (train, test), child in zip(splits, rng.spawn(len(splits)), strict=True)
    )
    owners = np.repeat(folds, [cut.n_splits for cut in cuts])
    counts = range(1, x.shape[1] + 1)
    squares = pd.DataFrame([run.squared_errors for run in held_out], owners, counts)
    scores = 1 - squares.groupby(level=0).sum().T / len(x)
    count = scores.loc[min(min_features, x.shape[1]) :].mean(axis=1).idxmax()
    names = list(features.columns[whole.ranking])
    return Selection(names[:count], names, scores, pd.Series(whole.importances, features.columns))


def _eliminate(
    x: np.ndarray,
    y: np.ndarray,
    x_test: np.ndarray,
    y_test: np.ndarray,
    n_trees: int,
    rng: np.random.Generator,
) -> _Elimination:
    # Every count gets the same bootstrap samples, so scores differ by the features alone.
    draws = rng.multinomial(len(y), np.full(len(y), 1 / len(y)), n_trees).astype(float)
    kept = list(range(x.shape[1]))
    dropped, importances, squares = [], [], []
    while kept:
        importance, predicted = forest(x[:, kept], y, x_test[:, kept], draws, rng)
        importances.append(importance)
        squares.append(np.sum((predicted - y_test) ** 2))
        dropped.append(kept.pop(importance.argmin()))
    return _Elimination(dropped[::-1], importances[0], squares[::-1])
