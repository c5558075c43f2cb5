"""A small Gaussian process: a straight line, plus a smooth curve where the data ask for one.

A fitted process is a dict of arrays, so that it can be saved as data. scikit-learn's has no
separate slope for each input, and must be pickled.
"""

from typing import Any

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

Process = dict[str, Any]
_MOST_TUNED = 250  # rows that choose the kernel; every row is then used


def fit(x: np.ndarray, y: np.ndarray, curved: bool = True) -> Process:
    """Choose the kernel with the highest posterior density. `x` should vary by about one.

    The result's `cost` is that density's negative logarithm, for comparing fits of the same `y`,
    and `misses` holds each row's leave-one-out error in its own standard deviations.
    """
    centre, scale = y.mean(), y.std() or 1.0
    z, d = (y - centre) / scale, x.shape[1]
    rows = np.argsort(z)[:: -(-len(z) // _MOST_TUNED)]
    # Logarithms of the noise, the slopes, the curve's height and its inverse lengths.
    prior = np.r_[-3, [0] * d, 1 if curved else -20, [-2] * d]
    spread = np.r_[3, [2] * d, 2, [1.5] * d]
    bounds = np.c_[np.r_[-8, prior[1:] - 6], prior + 4]
    best = optimize.minimize(
        _cost, prior, (x[rows], z[rows], prior, spread), "L-BFGS-B", True, bounds=bounds, tol=1e-6
    )
    sizes = np.exp(best.x)
    factor = linalg.cholesky(_kernel(sizes, x, x)[0] + sizes[0] ** 2 * np.eye(len(x)), lower=True)
    root = linalg.solve_triangular(factor, np.eye(len(x)), lower=True)
    weights = root.T @ (root @ z)
    return {
        **{"x": x, "sizes": sizes, "root": np.ascontiguousarray(root), "weights": weights},
        **{"centre": float(centre), "scale": float(scale), "cost": float(best.fun)},
        "misses": weights / np.linalg.norm(root, axis=0),
    }


def predict(process: Process, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of a new observation at each row of `x`."""
    sizes, d = process["sizes"], x.shape[1]
    shared = _kernel(sizes, x, process["x"])[0]
    own = 10 + ((x * sizes[1 : d + 1]) ** 2).sum(axis=1) + sizes[d + 1] ** 2
    unknown = np.maximum(own - ((shared @ process["root"].T) ** 2).sum(axis=1), 0)
    mean = process["centre"] + process["scale"] * (shared @ process["weights"])
    return mean, process["scale"] ** 2 * (unknown + sizes[0] ** 2)


def _kernel(sizes: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
    """The whole covariance, its Matérn 7/2 part, and that part's fall with half the distance²."""
    d = a.shape[1]
    slopes, height, rates = sizes[1 : d + 1], sizes[d + 1], sizes[d + 2 :]
    r = np.sqrt(7) * cdist(a * rates, b * rates)
    decay = height**2 * np.exp(-r)
    curve = decay * (1 + r * (1 + r * (2 / 5 + r / 15)))
    return 10 + (a * slopes**2) @ b.T + curve, curve, decay * (3 + r * (3 + r)) * 7 / 15


def _cost(
    logs: np.ndarray, x: np.ndarray, z: np.ndarray, prior: np.ndarray, spread: np.ndarray
) -> tuple[float, np.ndarray]:
    """Negative log posterior and its gradient (Rasmussen and Williams, eq. 5.8 and 5.9)."""
    sizes, d, eye = np.exp(logs), x.shape[1], np.eye(len(x))
    whole, curve, fall = _kernel(sizes, x, x)
    factor = linalg.cho_factor(whole + sizes[0] ** 2 * eye, check_finite=False)
    inverse = linalg.cho_solve(factor, eye, check_finite=False)
    weights = inverse @ z
    pull = inverse - np.outer(weights, weights)
    bent = pull * fall
    by_rate = 2 * ((bent @ x) * x).sum(axis=0) - 2 * bent.sum(axis=0) @ x**2
    slope = np.r_[pull.trace(), ((pull @ x) * x).sum(axis=0), 0, by_rate] * sizes**2
    slope[d + 1] = (pull * curve).sum()
    away = (logs - prior) / spread
    cost = z @ weights / 2 + np.log(factor[0].diagonal()).sum() + away @ away / 2
    return cost, slope + away / spread
