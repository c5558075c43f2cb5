"""RF-RFECV: recursive feature elimination by a random forest, scored by cross-validation.

The photo paper's search grows some 40,000 trees on a few dozen rows each, where a general
library spends nearly all its time between trees. So the forest is compiled here, and keeps only
what the search needs: importances, and predictions for the rows held out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold


class Selection(NamedTuple):
    """What the search found.

    `ranking` runs from the last feature standing to the first one dropped, and `chosen` is its
    head. `scores` holds the held-out R² by feature count (rows) and number of folds (columns).
    `importances` are those of the forest on all the features.
    """

    chosen: list[str]
    ranking: list[str]
    scores: pd.DataFrame
    importances: pd.Series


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
    rng, rows, folds = np.random.default_rng(random_state), np.arange(len(x)), sorted(set(folds))
    cuts = [KFold(min(k, len(x)), shuffle=True, random_state=rng.integers(2**31)) for k in folds]
    splits = [(rows, rows[:0]), *(split for cut in cuts for split in cut.split(x))]
    (ranking, importances, _), *held_out = Parallel(n_jobs=-1, prefer="threads")(
        delayed(_eliminate)(x[train], target[train], x[test], target[test], n_trees, child)
        for (train, test), child in zip(splits, rng.spawn(len(splits)), strict=True)
    )
    owners = np.repeat(folds, [cut.n_splits for cut in cuts])
    squares = pd.DataFrame([run[2] for run in held_out], owners, range(1, x.shape[1] + 1))
    scores = 1 - squares.groupby(level=0).sum().T / len(x)
    count = scores.loc[min(min_features, x.shape[1]) :].mean(axis=1).idxmax()
    names = list(features.columns[ranking])
    return Selection(names[:count], names, scores, pd.Series(importances, features.columns))


def _eliminate(
    x: np.ndarray,
    y: np.ndarray,
    x_test: np.ndarray,
    y_test: np.ndarray,
    n_trees: int,
    rng: np.random.Generator,
) -> tuple[list[int], np.ndarray, list[float]]:
    """The ranking, the full forest's importances, and the squared test error for each count."""
    # Every count gets the same bootstrap samples, so scores differ by the features alone.
    draws = rng.multinomial(len(y), np.full(len(y), 1 / len(y)), n_trees).astype(float)
    kept, dropped, importances, squares = list(range(x.shape[1])), [], [], []
    while kept:
        importance, predicted = forest(x[:, kept], y, x_test[:, kept], draws, rng)
        importances.append(importance)
        squares.append(np.sum((predicted - y_test) ** 2))
        dropped.append(kept.pop(importance.argmin()))
    return dropped[::-1], importances[0], squares[::-1]


def forest(
    x: np.ndarray, y: np.ndarray, x_test: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Importances and test predictions of full-depth regression trees.

    `draws[t, i]` is how often row i is in tree t's sample.
    """
    columns = np.ascontiguousarray(x.T)
    # Splits of equal worth go to the feature tried first, so each tree tries them in its own order.
    turns = rng.permuted(np.tile(np.arange(len(columns)), (len(draws), 1)), axis=1)
    gains, predicted = _grow(
        columns, columns.argsort(axis=1), y, np.ascontiguousarray(x_test), draws, turns
    )
    shares = gains / np.maximum(gains.sum(axis=1, keepdims=True), 1e-300)
    return shares.mean(axis=0), predicted


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _grow(
    x: np.ndarray,
    by_value: np.ndarray,
    y: np.ndarray,
    x_test: np.ndarray,
    draws: np.ndarray,
    turns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A node is a span of `order`, which lists its rows sorted by each feature, and of `tests`."""
    gains, predicted = np.zeros(turns.shape), np.zeros(len(x_test))
    order, spare = np.empty((len(x), len(y) + 1), np.int64), np.empty(len(y) + 1, np.int64)
    left, tests = np.empty(len(y), np.int64), np.arange(len(x_test))
    for tree in range(len(draws)):
        weight, size = draws[tree], 0
        for f in range(len(x)):
            size = 0
            for i in by_value[f]:
                order[f, size] = i
                size += weight[i] > 0
        nodes = [(0, size, 0, len(tests))]
        while nodes:
            start, end, first, last = nodes.pop()
            mass = total = 0.0
            for k in range(start, end):
                mass += weight[order[0, k]]
                total += weight[order[0, k]] * y[order[0, k]]
            mean, gain, feature, cut = total / mass, 1e-20, -1, 0
            for f in turns[tree]:
                below = excess = 0.0
                for k in range(start, end - 1):
                    i = order[f, k]
                    below += weight[i]
                    excess += weight[i] * (y[i] - mean)
                    worth = excess * excess * mass / (below * (mass - below))
                    if worth > gain * (1 + 1e-9) and x[f, i] < x[f, order[f, k + 1]]:
                        gain, feature, cut = worth, f, k + 1
            if feature < 0:
                for k in range(first, last):
                    predicted[tests[k]] += mean / len(draws)
                continue
            gains[tree, feature] += gain
            limit = (x[feature, order[feature, cut - 1]] + x[feature, order[feature, cut]]) / 2
            middle = first
            for k in range(first, last):
                if x_test[tests[k], feature] <= limit:
                    tests[k], tests[middle] = tests[middle], tests[k]
                    middle += 1
            for k in range(start, end):
                left[order[feature, k]] = k < cut
            for f in range(len(x)):
                to_left, to_right = start, 0
                for k in range(start, end):
                    i = order[f, k]
                    order[f, to_left] = spare[to_right] = i
                    to_left += left[i]
                    to_right += 1 - left[i]
                for k in range(to_right):
                    order[f, cut + k] = spare[k]
            nodes.append((start, cut, first, middle))
            nodes.append((cut, end, middle, last))
    return gains, predicted
