"""A random forest, compiled for RF-RFECV. It is scikit-learn's, but for how ties are broken.

The photo paper's search grows some 40,000 trees on a few dozen rows each, where a general
library spends nearly all its time between trees. This forest keeps only what the search needs:
importances, and predictions for the rows held out.
"""

import numpy as np

from reelib.cascade.kernels import compiled

# A split must lower the squared error by more than rounding could, and so must a better one.
_LEAST_GAIN = 1e-20
_TIE = 1e-9


def forest(
    x: np.ndarray, y: np.ndarray, x_test: np.ndarray, draws: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Importances and test predictions of full-depth regression trees.

    `draws[t, i]` is how often row i is in tree t's sample.
    """
    columns = np.ascontiguousarray(x.T)
    # Splits of equal gain go to the feature tried first, so each tree tries them in its own order.
    turns = rng.permuted(np.tile(np.arange(len(columns)), (len(draws), 1)), axis=1)
    gains, predicted = _grow(
        columns, columns.argsort(axis=1), y, np.ascontiguousarray(x_test), draws, turns
    )
    shares = gains / np.maximum(gains.sum(axis=1, keepdims=True), 1e-300)
    return shares.mean(axis=0), predicted


@compiled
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
            mean = total / mass
            # The best split: the one that removes most squared error.
            gain, feature, cut = _LEAST_GAIN, -1, 0
            for f in turns[tree]:
                below = excess = 0.0
                for k in range(start, end - 1):
                    i = order[f, k]
                    below += weight[i]
                    excess += weight[i] * (y[i] - mean)
                    removed = excess * excess * mass / (below * (mass - below))
                    if removed > gain * (1 + _TIE) and x[f, i] < x[f, order[f, k + 1]]:
                        gain, feature, cut = removed, f, k + 1
            if feature < 0:  # a leaf
                for k in range(first, last):
                    predicted[tests[k]] += mean / len(draws)
                continue
            gains[tree, feature] += gain
            limit = (x[feature, order[feature, cut - 1]] + x[feature, order[feature, cut]]) / 2
            # Part the test rows, and then each feature's sorted rows, into the two children.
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
