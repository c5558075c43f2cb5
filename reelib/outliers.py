"""Novelty tests (is a new row like the training rows?) and outlier tests (is an assay wrong?).

| question | method | here |
|---|---|---|
| Is one input far past those seen? | range with a margin | `Range` |
| Were these inputs never seen together? | Mahalanobis distance | `leave_one_out_ellipsoid` |
| Is a point from the same normal cloud? | Hotelling's T² | `hotelling_ellipsoid` |
| Is a colour off the surface that two solutes span? | regression residual | `Surface` |
| Which residuals are far larger than most? | robust z-score | `robust_scale`, `robust_outliers` |
| Does the fit bend to meet one wrong assay? | deleted residual | `worst_deleted_residual` |

The limits are assumed, not published. They are wide, since real errors have heavier tails than
normal ones and a false alarm costs a good row.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtri, ndtri

# A range reaches this share of its width past each end, plus `FEW_ROWS_MARGIN` / rows. The
# extremes of n uniform draws fall short of the true ends by 1 / n of the width, on average.
RANGE_MARGIN = 0.25
FEW_ROWS_MARGIN = 5
# An input that never varied may move by this share of its value, which covers rounding.
CONSTANT_MARGIN = 0.01
# Inputs that were tied in training may part by about this many standard deviations at no cost.
TIE_SLACK = 0.1
# A new row may lie this many times as far out as any training row lies from the others.
FARTHEST_ROW_FACTOR = 2
# The chance that a new point of a normal cloud is outside Hotelling's limit. It is small, to leave
# room for clouds that are not normal. With few points the limit explodes, so it has a ceiling.
HOTELLING_FALSE_ALARMS = 1e-6
HOTELLING_CEILING = 12
# A point may lie this many leave-one-out standard deviations off a surface.
SURFACE_DEVIATIONS = 4
# A normal error passes five standard deviations once in 1.7 million.
OUTLIER_DEVIATIONS = 5
# A deleted residual's limit is the first, plus the second over the number of samples.
DELETED_RESIDUAL_DEVIATIONS = 7
DELETED_RESIDUAL_FEW_SAMPLES = 100
DELETED_RESIDUAL_LEAST_SAMPLES = 10


def varies(X: np.ndarray) -> np.ndarray:
    """Which columns differ between rows by more than floating-point rounding."""
    return np.ptp(X, axis=0) > 1e-12 * np.abs(X.max(axis=0))


@dataclass(frozen=True)
class Range:
    """Each input's least and greatest training value, and how far past them a row may lie.

    >>> seen = Range.of(np.linspace(0, 1, 100)[:, None])
    >>> seen.outside(np.array([[1.2], [1.4], [np.nan]])).ravel()
    array([False,  True,  True])
    """

    low: np.ndarray
    high: np.ndarray
    margin: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray) -> Self:
        """The range of these rows, with a margin that is wider when they are few."""
        low, high = X.min(axis=0), X.max(axis=0)
        share = RANGE_MARGIN + FEW_ROWS_MARGIN / len(X)
        margin = np.where(varies(X), share * (high - low), CONSTANT_MARGIN * np.abs(high))
        return cls(low=low, high=high, margin=margin)

    def outside(self, X: np.ndarray) -> np.ndarray:
        """By row and input: whether the value is past the margin, or missing."""
        return ~((self.low - self.margin <= X) & (self.high + self.margin >= X))


@dataclass(frozen=True)
class Ellipsoid:
    """The points x whose Mahalanobis distance, √((x − centre)ᵀ precision (x − centre)), is ≤ 1.

    So `precision` is the inverse covariance, divided by the square of the limit.
    """

    centre: np.ndarray
    precision: np.ndarray

    def contributions(self, X: np.ndarray) -> np.ndarray:
        """By row and input: the terms that sum to the squared distance."""
        offsets = X - self.centre
        return offsets @ self.precision * offsets

    def outside(self, X: np.ndarray) -> np.ndarray:
        """Whether each row is past the limit. A row with a missing value is not."""
        return self.contributions(X).sum(axis=1) > 1


def leave_one_out_ellipsoid(standardised: np.ndarray) -> Ellipsoid:
    """Enclose standardised rows, by the distance of each from the others. Any shape of cloud.

    With d a row's Mahalanobis distance among all n rows, its leverage is h = (d² + 1) / n, and its
    squared distance from the other rows is about d² / (1 − h).
    """
    n_rows, n_inputs = standardised.shape
    centre = standardised.mean(axis=0)
    offsets = standardised - centre
    precision = np.linalg.inv(offsets.T @ offsets / n_rows + TIE_SLACK**2 * np.eye(n_inputs))
    squares = Ellipsoid(centre, precision).contributions(standardised).sum(axis=1)
    leverage = (squares + 1) / n_rows
    farthest_square = np.max(squares / np.maximum(1 - leverage, 1e-9))
    return Ellipsoid(centre, precision / max(FARTHEST_ROW_FACTOR**2 * farthest_square, 1e-12))


def hotelling_ellipsoid(
    points: np.ndarray, least_spread: float, false_alarms: float = HOTELLING_FALSE_ALARMS
) -> Ellipsoid | None:
    """The prediction region for one more point of a normal cloud, or None from too few points.

    For n points in p dimensions, the limit is T² = p (n² − 1) / (n (n − p)) · F(p, n − p).
    Rows with a missing value are left out. `least_spread` is the resolution of a coordinate.
    """
    points = points[~np.isnan(points).any(axis=1)]
    n, p = points.shape
    if n < p + 2:
        return None
    t_squared = p * (n**2 - 1) / (n * (n - p)) * fdtri(p, n - p, 1 - false_alarms)
    covariance = np.cov(points.T) + least_spread**2 * np.eye(p)
    precision = np.linalg.inv(min(t_squared, HOTELLING_CEILING**2) * covariance)
    return Ellipsoid(centre=points.mean(axis=0), precision=precision)


@dataclass(frozen=True)
class Surface:
    """A curved surface through points in three dimensions, and how far off it a point may lie.

    The height along the points' third principal axis is a polynomial in the first two. A point
    can leave the surface and still be well inside the points' ellipsoid.
    """

    centre: np.ndarray
    axes: np.ndarray
    weights: np.ndarray
    limit: float

    @classmethod
    def through(cls, points: np.ndarray, least_spread: float) -> Self | None:
        """Fit by least squares, or give None from under about three points for each term."""
        if len(points) < 20:
            return None
        centre = points.mean(axis=0)
        axes = np.linalg.svd(points - centre, full_matrices=False).Vh.T.copy()
        along = (points - centre) @ axes
        terms, height = _polynomial_terms(along), along[:, 2]
        inverse = np.linalg.pinv(terms, rtol=1e-6)
        weights = inverse @ height
        leverage = np.sum(terms * inverse.T, axis=1)
        left_out = (height - terms @ weights) / np.maximum(1 - leverage, 1e-3)
        spread = np.sqrt(np.mean(left_out**2) + least_spread**2)
        return cls(centre, axes, weights, limit=SURFACE_DEVIATIONS * float(spread))

    def outside(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is too far off the surface."""
        along = (points - self.centre) @ self.axes
        return np.abs(along[:, 2] - _polynomial_terms(along) @ self.weights) > self.limit


def _polynomial_terms(along: np.ndarray) -> np.ndarray:
    first, second = along[:, 0], along[:, 1]
    quadratic = [np.ones_like(first), first, second, first**2, first * second, second**2]
    return np.column_stack([*quadratic, first**3])


def robust_scale(residuals: ArrayLike, quantile: float = 0.8, axis: int | None = 0) -> np.ndarray:
    """The standard deviation of the normal error whose size has the same `quantile`.

    The largest residuals, a share of 1 − `quantile`, have no effect. Missing ones are left out.

    >>> float(robust_scale([0.6745, -0.6745, 0.1, 900.0, -0.6745], quantile=0.5).round(3))
    1.0
    """
    sizes = np.abs(np.asarray(residuals, dtype=float))
    return np.nanquantile(sizes, quantile, axis=axis) / ndtri((1 + quantile) / 2)


def robust_outliers(
    residuals: ArrayLike,
    least_scale: ArrayLike = 0.0,
    quantile: float = 0.8,
    axis: int | None = 0,
    deviations: float = OUTLIER_DEVIATIONS,
) -> np.ndarray:
    """Which residuals are over `deviations` times their `robust_scale`, or `least_scale` if more.

    Each column has its own scale, unless `axis` is None. For residuals that are already in
    standard deviations, give `least_scale=1`.
    """
    scale = np.maximum(robust_scale(residuals, quantile, axis), least_scale)
    return np.abs(np.asarray(residuals, dtype=float)) > deviations * scale


def deleted_residual_limit(n_samples: int) -> float:
    """The deleted residual, in standard deviations, past which an assay is taken as mistyped.

    It grows as the samples get fewer, since the standard deviation is then itself uncertain.
    """
    if n_samples < DELETED_RESIDUAL_LEAST_SAMPLES:
        return np.inf
    return DELETED_RESIDUAL_DEVIATIONS + DELETED_RESIDUAL_FEW_SAMPLES / n_samples


def worst_deleted_residual(
    y: np.ndarray,
    candidates: Iterable[int],
    predict_without: Callable[[int], tuple[float, float]],
) -> int | None:
    """The candidate, if any, whose assay is absurd given all the others.

    A flexible curve bends to meet a wrong assay, and so hides it. `predict_without(i)` fits the
    other samples afresh, and gives the mean and variance that they predict for sample i.
    """
    worst, largest = None, deleted_residual_limit(len(y))
    for candidate in map(int, candidates):
        mean, variance = predict_without(candidate)
        deviations = abs(y[candidate] - mean) / np.sqrt(variance)
        if deviations > largest:
            worst, largest = candidate, deviations
    return worst
