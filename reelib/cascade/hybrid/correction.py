"""The learned correction: a Gaussian process on what the physics leaves unexplained.

It works on each output's `noise.to_scale`, and is kept only if the residuals have a pattern.
"""

from dataclasses import dataclass, replace

import numpy as np

from reelib import gaussian_process
from reelib.cascade.case import Points
from reelib.cascade.hybrid.features import conditions
from reelib.cascade.quantities import Quantities
from reelib.cascade.steady import Profiles
from reelib.gaussian_process import Hyperprior, Kernel

# Rows that the process keeps, and that choose its kernel: the time grows with their cube.
MOST_ROWS, TUNING_ROWS = 1500, 350
LEAST_ROWS, LEAST_ASSAYS = 15, 10
PATTERN_LOG_ODDS = 15  # against pure noise; assumed, and high since rows' residuals are correlated
WILD_FACTOR = 6  # times the residuals' 90th centile; such assays would swamp the pattern
GAP_SCALE = 5e-4  # about the impurity at which a plant runs; model files rely on this value

_STARTING_NOISES = (0.37, 1.3, 4.5)  # in units of the pattern's size
_NOISE_VARIANCES = np.geomspace(1e-5, 100, 15)
_HYPERPRIORS = {"noise": Hyperprior(0.007, 20), "inverse_lengths": Hyperprior(5e-4, 12)}
_ROWS_AT_ONCE = 2000


def operating_inputs(points: Points, cut: np.ndarray) -> np.ndarray:
    """The operating point as the correction sees it. The physics' outputs follow these."""
    gap = points.export - cut
    columns = [points.feed, conditions(points), points.feed_mode, points.feed_stage]
    return np.column_stack([*columns, gap, np.arcsinh(gap / GAP_SCALE)])


@dataclass(frozen=True)
class Correction:
    """For each output: intercept + slope × physics + a pattern that fades away from the data.

    Attributes
    ----------
    centre, scale
        Inputs are standardised as (x − centre) / scale.
    kernel, inputs, weights
        The pattern is `kernel(standardised, inputs) @ weights`.
    intercept, slope
        The straight line, by output.
    """

    centre: np.ndarray
    scale: np.ndarray
    kernel: Kernel
    inputs: np.ndarray
    weights: np.ndarray
    intercept: np.ndarray
    slope: np.ndarray

    def shift(self, inputs: np.ndarray, physics: np.ndarray) -> np.ndarray:
        """What to add to the physics' outputs for these rows."""
        standardised = (inputs - self.centre) / self.scale
        parts = np.array_split(standardised, len(inputs) // _ROWS_AT_ONCE + 1)
        pattern = np.vstack([self.kernel(part, self.inputs) @ self.weights for part in parts])
        return pattern + self.intercept + self.slope * physics


def learn(
    inputs: np.ndarray, physics: np.ndarray, residuals: np.ndarray
) -> tuple[Correction | None, np.ndarray]:
    """Learn the residuals (NaN where unknown), if they have a pattern.

    Returns the correction, or None, and what it leaves of each residual when that row is held out.
    """
    if len(inputs) < LEAST_ROWS:
        return None, residuals
    rows = np.random.default_rng(0).permutation(len(inputs))[:MOST_ROWS]
    centre, scale = inputs.mean(axis=0), np.maximum(inputs.std(axis=0), 1e-3)
    standardised = (inputs[rows] - centre) / scale

    usable = _usable(residuals[rows])
    intercept, slope = _straight_lines(physics[rows], residuals[rows], usable)
    left = np.where(usable, residuals[rows] - intercept - slope * physics[rows], 0)
    sizes = np.sqrt(np.sum(left**2, axis=0) / usable.sum(axis=0).clip(1)) + 1e-12
    kernel = _likeliest_kernel(standardised[:TUNING_ROWS], left[:TUNING_ROWS] / sizes)
    if kernel is None:
        return None, residuals

    weights = np.zeros(left.shape)
    for assayed in np.unique(usable[:, usable.any(axis=0)], axis=1).T:
        block = np.ix_(assayed, (assayed == usable.T).all(axis=1))
        found = gaussian_process.smooth(
            kernel, standardised[assayed], left[block], _NOISE_VARIANCES
        )
        weights[block], left[block] = found.weights, found.held_out_residuals
    correction = Correction(centre, scale, kernel, standardised, weights, intercept, slope)
    held_out = residuals - correction.shift(inputs, physics)
    held_out[rows] = np.where(usable, left, held_out[rows])
    return correction, held_out


def spread_along(profiles: Profiles, assayed: Quantities, targets: np.ndarray) -> Profiles:
    """Move profiles to the targets, and stages between in part. Unassayed products stay put."""
    phases = np.array([profiles.aqueous, profiles.organic])
    stages = np.arange(profiles.aqueous.shape[1])
    kinds = np.column_stack([assayed.phase, assayed.inside, assayed.outside])
    for kind in np.unique(kinds, axis=0):
        columns = np.flatnonzero((kinds == kind).all(axis=1))
        columns = columns[np.argsort(assayed.stage[columns])]
        phase, at = phases[assayed.phase[columns[0]]], assayed.stage[columns]
        inside, outside = assayed.inside[columns[0]], assayed.outside[columns[0]]

        knots = np.union1d(at, stages[[0, -1]])
        tents = np.array([np.interp(stages, knots, knots == stage) for stage in at])
        within, without = phase @ inside + 1e-300, phase @ outside + 1e-300
        change = (targets[:, columns] * (within + without)[:, at] - within[:, at]) @ tents
        change = np.clip(change, -0.999 * within, 0.999 * without)
        phase[..., inside] *= (1 + change / within)[..., None]
        phase[..., outside] *= (1 - change / without)[..., None]
    return Profiles(profiles.elements, aqueous=phases[0], organic=phases[1])


def _usable(residuals: np.ndarray) -> np.ndarray:
    """The residuals to learn from: not wild, and in a column with enough of them."""
    usable = np.isfinite(residuals)
    for column in np.flatnonzero(usable.any(axis=0)):
        sizes = np.abs(residuals[:, column])
        usable[:, column] &= sizes <= WILD_FACTOR * np.nanquantile(sizes, 0.9)
    return usable & (usable.sum(axis=0) >= LEAST_ASSAYS)


def _straight_lines(physics: np.ndarray, residuals: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Each column's intercept and slope, by least squares."""
    lines = np.zeros((2, residuals.shape[1]))
    for column in np.flatnonzero(usable.any(axis=0)):
        rows = usable[:, column]
        basis = np.column_stack([np.ones(rows.sum()), physics[rows, column]])
        lines[:, column] = np.linalg.lstsq(basis, residuals[rows, column], rcond=1e-3)[0]
    return lines


def _likeliest_kernel(inputs: np.ndarray, targets: np.ndarray) -> Kernel | None:
    """A kernel with a length scale for each input, or None if noise alone is as likely."""
    n_rows, n_inputs = inputs.shape
    n_outputs = targets.any(axis=0).sum()
    if not n_outputs:
        return None
    # A pattern worth learning shows at some signal strength before any length scale is tuned.
    even = Kernel(np.full(n_inputs, (3 * n_inputs) ** -0.5), smoothness=1.5)
    starts = [replace(even, noise=size) for size in _STARTING_NOISES]
    costs = [gaussian_process.evidence(k, inputs, targets, free_scale=True).cost for k in starts]
    noise_alone = n_rows * np.log(np.sum(targets**2) / (n_rows * n_outputs)) / 2
    if n_outputs * (noise_alone - min(costs)) < PATTERN_LOG_ODDS:
        return None
    best = starts[int(np.argmin(costs))]
    return gaussian_process.tune(
        best, inputs, targets, _HYPERPRIORS, free_scale=True, max_evaluations=50
    ).kernel
