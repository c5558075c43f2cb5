"""The learned correction: a Gaussian process on what the physics leaves unexplained."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from reelib.cascade.quantities import Quantities
from reelib.cascade.steady import Profiles

MAX_ROWS, SEARCH_ROWS = 1500, 350


def learn(
    features: np.ndarray, physics: np.ndarray, residuals: np.ndarray
) -> tuple[dict[str, Any] | None, np.ndarray]:
    """Learn the residuals (NaN where unknown), if they have a pattern.

    Returns the correction, or None, and what it leaves of each residual when that row is held out.
    """
    if len(features) < 15:
        return None, residuals
    rows = np.random.default_rng(0).permutation(len(features))[:MAX_ROWS]
    centre, scale = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-3)
    inputs, left = (features[rows] - centre) / scale, residuals[rows]
    known = np.isfinite(left)
    lines, sizes = np.zeros((2, left.shape[1])), np.ones(left.shape[1])
    for j in np.flatnonzero(known.sum(axis=0) >= 10):
        # Mistyped assays would swamp the pattern.
        known[:, j] &= np.abs(left[:, j]) <= 6 * np.nanquantile(np.abs(left[:, j]), 0.9)
        basis = np.column_stack([np.ones(len(rows)), physics[rows, j]])
        lines[:, j] = np.linalg.lstsq(basis[known[:, j]], left[known[:, j], j], rcond=1e-3)[0]
        left[:, j] -= basis @ lines[:, j]
        sizes[j] = left[known[:, j], j].std() + 1e-12
    known &= known.sum(axis=0) >= 10
    targets = np.where(known, left / sizes, 0)
    if not targets.any():
        return None, residuals
    reach = _relevance(inputs[:SEARCH_ROWS], targets[:SEARCH_ROWS])
    if reach is None:
        return None, residuals
    kernel, weights = _matern(cdist(inputs * reach, inputs * reach)), np.zeros(left.shape)
    for pattern in np.unique(known[:, known.any(axis=0)], axis=1).T:
        columns = np.flatnonzero((pattern == known.T).all(axis=1))
        strengths, shapes = np.linalg.eigh(kernel[np.ix_(pattern, pattern)])
        damped = 1 / (strengths.clip(0)[:, None] + np.geomspace(1e-5, 100, 15))
        diagonal = shapes**2 @ damped
        for j in columns:
            solutions = shapes @ (damped * (shapes.T @ left[pattern, j])[:, None])
            best = np.square(solutions / diagonal).sum(axis=0).argmin()
            weights[pattern, j], left[pattern, j] = (
                solutions[:, best],
                (solutions / diagonal)[:, best],
            )
    reach = reach / scale
    found = {"centre": centre, "reach": reach, "lines": lines, "weights": weights}
    found["inputs"] = (features[rows] - centre) * reach
    held_out = residuals - apply(found, features, physics)
    held_out[rows] = np.where(known, left, held_out[rows])
    return found, held_out


def apply(found: dict[str, Any], features: np.ndarray, physics: np.ndarray) -> np.ndarray:
    """The correction for these rows. Its pattern fades out away from the training rows."""
    parts = np.array_split((features - found["centre"]) * found["reach"], len(features) // 2000 + 1)
    pattern = [_matern(cdist(part, found["inputs"])) @ found["weights"] for part in parts]
    return np.vstack(pattern) + found["lines"][0] + found["lines"][1] * physics


def bend(profiles: Profiles, assayed: Quantities, targets: np.ndarray) -> Profiles:
    """Move profiles to the targets, and stages between in part. Unassayed products stay put."""
    phases, stages = np.array(profiles[1:]), np.arange(profiles.aqueous.shape[1])
    kinds = np.column_stack([assayed.phase, assayed.inside]).astype(int)
    for kind in np.unique(kinds, axis=0):
        phase, inside = phases[kind[0]], kind[1:].astype(bool)
        columns = np.flatnonzero((kinds == kind).all(axis=1))
        columns = columns[np.argsort(assayed.stage[columns])]
        at = assayed.stage[columns]
        knots = np.union1d(at, stages[[0, -1]])
        hats = np.array([np.interp(stages, knots, knots == stage) for stage in at])
        share, rest = phase @ inside + 1e-300, phase @ ~inside + 1e-300
        change = np.clip((targets[:, columns] - share[:, at]) @ hats, -0.999 * share, 0.999 * rest)
        phase *= np.where(inside, (1 + change / share)[..., None], (1 - change / rest)[..., None])
    return Profiles(profiles.elements, *phases)


def _matern(distance: np.ndarray) -> np.ndarray:
    return (1 + distance) * np.exp(-distance)


def _relevance(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
    """The likeliest inverse length scale of each input, or None if noise alone is as likely."""
    rows, outputs = len(targets), targets.any(axis=0).sum()

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, nugget = inputs * np.exp(logs[1:]), np.exp(logs[0])
        distance = cdist(scaled, scaled)
        factor = cho_factor(_matern(distance) + nugget * np.eye(rows))
        inverse = cho_solve(factor, np.eye(rows))
        solved = inverse @ targets
        size = np.sum(solved * targets) / (rows * outputs)
        value = rows * np.log(size) / 2 + np.log(factor[0].diagonal()).sum()
        pull = (inverse - solved @ solved.T / (size * outputs)) / 2
        spread = -pull * np.exp(-distance)
        by_reach = 2 * (spread.sum(axis=1) @ scaled**2 - np.sum(scaled * (spread @ scaled), axis=0))
        return value, np.append(nugget * np.trace(pull), by_reach)

    start = np.append(0.0, np.full(inputs.shape[1], -np.log(inputs.shape[1]) / 2))
    noise_alone = rows * np.log(np.sum(targets**2) / (rows * outputs)) / 2
    bounds = [(-10, 6)] + [(-7, 3)] * inputs.shape[1]
    # A pattern worth learning shows at some signal strength before any length scale is tuned.
    trials = [np.append(nugget, start[1:]) for nugget in (-2.0, 0.5, 3.0)]
    values = [cost(trial)[0] for trial in trials]
    if outputs * (noise_alone - min(values)) < 15:
        return None
    best = minimize(
        cost, trials[np.argmin(values)], jac=True, bounds=bounds, options={"maxfun": 50}
    )
    return np.exp(best.x[1:])
