"""Gaussian process regression, for the photo sensor and for the cascade's learned correction.

Equation numbers are those of Rasmussen and Williams, *Gaussian Processes for Machine Learning*.
scikit-learn's has no separate slope for each input, and can only be saved by pickling.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

# Matérn's correlation is p(r) exp(-r), with r = √(2ν) × distance (eq. 4.16). By smoothness ν: the
# coefficients of p, and those of q in -d(correlation)/dr = r q(r) exp(-r).
_CORRELATION = {1.5: (1, 1), 3.5: (1, 1, 2 / 5, 1 / 15)}
_DERIVATIVE = {1.5: (1,), 3.5: (1 / 5, 1 / 5, 1 / 15)}


@dataclass(frozen=True, eq=False)
class Kernel:
    """The covariance of a constant, a plane, a smooth curve and white noise.

    k(a, b) = offset² + Σ slopeᵢ² aᵢbᵢ + height² Matérn(‖(a − b) × inverse_lengths‖), and an
    observation adds noise². Each size is a standard deviation. `smoothness` is Matérn's ν, 1.5 or
    3.5. With no `slopes` there is no plane.

    >>> kernel = Kernel(inverse_lengths=np.ones(1), height=2.0)
    >>> kernel(np.zeros((1, 1)), np.array([[0.0], [1.0]])).round(2)
    array([[4.  , 2.18]])
    """

    inverse_lengths: np.ndarray
    height: float = 1.0
    noise: float = 0.0
    slopes: np.ndarray = field(default_factory=lambda: np.zeros(1))
    offset: float = 0.0
    smoothness: float = 3.5

    def __call__(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The covariance, without noise, between each row of `a` and each row of `b`."""
        covariance = self.offset**2 + (a * self.slopes**2) @ b.T
        if self.height:
            r = self.distance(a, b)
            covariance += self.height**2 * np.exp(-r) * polyval(r, _CORRELATION[self.smoothness])
        return covariance

    def variance(self, x: np.ndarray) -> np.ndarray:
        """The prior variance, without noise, at each row."""
        return self.offset**2 + ((x * self.slopes) ** 2).sum(axis=1) + self.height**2

    def distance(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The r of Matérn's formula, between each row of `a` and each row of `b`."""
        rates = np.sqrt(2 * self.smoothness) * self.inverse_lengths
        return cdist(a * rates, b * rates)


@dataclass(frozen=True)
class Hyperprior:
    """A log-normal prior on one of a kernel's sizes, centred on the size that `tune` starts from.

    `sd` is in natural logarithms, and infinite for no prior. `low` and `high` bound the size.
    """

    low: float
    high: float
    sd: float = np.inf


@dataclass(frozen=True, eq=False)
class Evidence:
    """The negative log marginal likelihood, and its gradient in the logarithm of each size."""

    cost: float
    gradient: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Tuned:
    """The likeliest kernel, and the negative log of its posterior density."""

    kernel: Kernel
    cost: float


def evidence(kernel: Kernel, x: np.ndarray, y: np.ndarray, free_scale: bool = False) -> Evidence:
    """How unlikely `y` is under the kernel (eq. 5.8 and 5.9), less the term in 2π.

    The columns of a two-dimensional `y` share the kernel, and the cost is their mean; a column of
    zeros does not count. With `free_scale`, the covariance is first multiplied by its likeliest
    factor, and the cost of pure noise is then len(y) / 2 × ln(mean of y²).
    """
    targets = y.reshape(len(y), -1)
    rows, outputs = len(targets), max(1, int(targets.any(axis=0).sum()))
    r = kernel.distance(x, x)
    decay = kernel.height**2 * np.exp(-r)
    curve = decay * polyval(r, _CORRELATION[kernel.smoothness])
    covariance = curve + replace(kernel, height=0.0)(x, x) + kernel.noise**2 * np.eye(rows)
    factor = linalg.cho_factor(covariance, check_finite=False)
    precision = linalg.cho_solve(factor, np.eye(rows), check_finite=False)
    weights = precision @ targets
    misfit = np.sum(weights * targets) / outputs
    scale = misfit / rows if free_scale else 1.0
    cost = (rows * np.log(scale) if free_scale else misfit) / 2 + np.log(factor[0].diagonal()).sum()

    # Twice the cost's derivative in each entry of the covariance.
    sensitivity = precision - weights @ weights.T / (scale * outputs)
    by_distance = sensitivity * decay * polyval(r, _DERIVATIVE[kernel.smoothness])
    by_input = ((by_distance @ x) * x).sum(axis=0) - by_distance.sum(axis=0) @ x**2
    gradient = {
        "noise": sensitivity.trace() * kernel.noise**2,
        "offset": sensitivity.sum() * kernel.offset**2,
        "slopes": ((sensitivity @ x) * x).sum(axis=0) * kernel.slopes**2,
        "height": (sensitivity * curve).sum(),
        "inverse_lengths": 2 * kernel.smoothness * by_input * kernel.inverse_lengths**2,
    }
    return Evidence(float(cost), gradient)


def tune(
    start: Kernel,
    x: np.ndarray,
    y: np.ndarray,
    priors: Mapping[str, Hyperprior],
    free_scale: bool = False,
    max_evaluations: int = 500,
    tolerance: float = 1e-6,
) -> Tuned:
    """Move the sizes named in `priors` to the highest posterior density. The rest stay fixed."""
    counts = [np.size(getattr(start, name)) for name in priors]
    first = np.log(np.hstack([getattr(start, name) for name in priors]))
    sd = np.repeat([prior.sd for prior in priors.values()], counts)
    bounds = np.repeat([(prior.low, prior.high) for prior in priors.values()], counts, axis=0)

    def kernel_at(logs: np.ndarray) -> Kernel:
        parts = zip(priors, np.split(np.exp(logs), np.cumsum(counts)[:-1]), strict=True)
        sizes: dict[str, Any] = {
            name: size if np.ndim(getattr(start, name)) else size.item() for name, size in parts
        }
        return replace(start, **sizes)

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        found, away = evidence(kernel_at(logs), x, y, free_scale), (logs - first) / sd
        gradient = np.hstack([found.gradient[name] for name in priors])
        return found.cost + away @ away / 2, gradient + away / sd

    best = optimize.minimize(
        cost,
        first,
        method="L-BFGS-B",
        jac=True,
        bounds=np.log(bounds),
        tol=tolerance,
        options={"maxfun": max_evaluations},
    )
    return Tuned(kernel_at(best.x), float(best.fun))


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A kernel conditioned on observations, with a prior mean of `centre` and sizes in `scale`s.

    `root` is the inverse of the Cholesky factor of the observations' covariance.

    >>> x = np.linspace(-1, 1, 9)[:, None]
    >>> process = GaussianProcess.fit(Kernel(np.ones(1), noise=0.001), x, x[:, 0] ** 2)
    >>> process.mean(np.array([[0.6]])).round(2)
    array([0.36])
    """

    kernel: Kernel
    x: np.ndarray
    weights: np.ndarray
    root: np.ndarray
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(
        cls, kernel: Kernel, x: np.ndarray, y: np.ndarray, centre: float = 0.0, scale: float = 1.0
    ) -> Self:
        """Condition on one output (algorithm 2.1)."""
        identity = np.eye(len(x))
        factor = linalg.cholesky(kernel(x, x) + kernel.noise**2 * identity, lower=True)
        # Contiguous, as when loaded from a file: NumPy rounds a strided product differently.
        root = np.ascontiguousarray(linalg.solve_triangular(factor, identity, lower=True))
        weights = root.T @ (root @ ((y - centre) / scale))
        return cls(kernel, np.ascontiguousarray(x), weights, root, float(centre), float(scale))

    @property
    def noise(self) -> float:
        """The standard deviation of an observation about the curve."""
        return self.scale * self.kernel.noise

    def mean(self, x: np.ndarray) -> np.ndarray:
        """The posterior mean at each row (eq. 2.25)."""
        return self.centre + self.scale * (self.kernel(x, self.x) @ self.weights)

    def variance(self, x: np.ndarray) -> np.ndarray:
        """The variance of a new observation at each row, noise included (eq. 2.26)."""
        explained = ((self.kernel(x, self.x) @ self.root.T) ** 2).sum(axis=1)
        return self.scale**2 * np.maximum(self.kernel.variance(x) - explained, 0) + self.noise**2

    def held_out_residuals(self) -> np.ndarray:
        """Each observation less its prediction from all the others (eq. 5.12)."""
        return self.scale * self.weights / (self.root**2).sum(axis=0)

    def held_out_sd(self) -> np.ndarray:
        """The standard deviation that the process expects of each of `held_out_residuals`."""
        return self.scale / np.linalg.norm(self.root, axis=0)


@dataclass(frozen=True, eq=False)
class Smoothed:
    """By row and output: the weights of the posterior mean, and the leave-one-out residuals."""

    weights: np.ndarray
    held_out_residuals: np.ndarray


def smooth(kernel: Kernel, x: np.ndarray, y: np.ndarray, noise_variances: np.ndarray) -> Smoothed:
    """Fit each column of `y` with whichever noise variance gives its least leave-one-out error.

    The posterior mean at new rows is `kernel(rows, x) @ weights`. One eigendecomposition serves
    every column and every variance.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(kernel(x, x))
    damped = 1 / (eigenvalues.clip(0)[:, None] + noise_variances)
    precisions = eigenvectors**2 @ damped
    weights, residuals = np.zeros((2, *y.shape))
    for output, column in enumerate(y.T):
        trials = eigenvectors @ (damped * (eigenvectors.T @ column)[:, None])
        best = np.square(trials / precisions).sum(axis=0).argmin()
        weights[:, output] = trials[:, best]
        residuals[:, output] = trials[:, best] / precisions[:, best]
    return Smoothed(weights, residuals)
