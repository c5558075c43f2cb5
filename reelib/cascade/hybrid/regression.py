"""Bayesian linear regression, which is each step of the hybrid's fit.

Residuals are in units of the assays' noise, and row r of the training table follows

    target[r] = by_weight[r] @ weights + by_export[r] × error[r] + unit noise,

where error[r] is the row's own unknown error in its export fraction: a random effect. The weights
have normal priors in groups, whose sizes are set by maximising the evidence (MacKay's automatic
relevance determination).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

HELD_SD = 1e-9  # the prior of a weight that is held at zero
_VALUES_AT_ONCE = 4_000_000  # bounds the memory that held-out residuals take


@dataclass(frozen=True)
class Prior:
    """Each weight's usual standard deviation, and the name of its group.

    A weight that `needs_close_fit` stays near zero until the model is close to the assays, since
    it would otherwise throw the front about. The evidence does not resize a `fixed` weight.
    """

    sd: np.ndarray
    group: np.ndarray
    needs_close_fit: np.ndarray
    fixed: np.ndarray

    @classmethod
    def of(
        cls, group: Any, sd: np.ndarray, needs_close_fit: Any = False, fixed: Any = False
    ) -> Self:
        """Each of the other arguments may be one value for all the weights, or one for each."""
        return cls(
            sd=sd,
            group=np.full(len(sd), group, dtype=object),
            needs_close_fit=np.full(len(sd), needs_close_fit),
            fixed=np.full(len(sd), fixed),
        )

    @classmethod
    def joined(cls, *priors: Prior) -> Self:
        """These priors' weights, one after another."""
        return cls(
            sd=np.concatenate([prior.sd for prior in priors]),
            group=np.concatenate([prior.group for prior in priors]),
            needs_close_fit=np.concatenate([prior.needs_close_fit for prior in priors]),
            fixed=np.concatenate([prior.fixed for prior in priors]),
        )

    def without(self, weights: np.ndarray) -> Self:
        """Hold the weights in this mask at zero."""
        return replace(self, sd=np.where(weights, HELD_SD, self.sd), fixed=self.fixed | weights)

    @cached_property
    def group_number(self) -> np.ndarray:
        """Each weight's group as a number."""
        return np.unique(self.group, return_inverse=True)[1]

    def group_sum(self, values: np.ndarray) -> np.ndarray:
        """For each weight, the sum of these values over its group."""
        return np.bincount(self.group_number, values)[self.group_number]


@dataclass(frozen=True)
class GroupHyperprior:
    """What restrains the evidence's choice of each group's size.

    The size is pulled towards the usual one as if by `pseudo_weights` weights of that size, and
    cannot pass `largest_sd`.
    """

    pseudo_weights: float
    largest_sd: np.ndarray


@dataclass(frozen=True)
class Posterior:
    """A normal distribution of the weights, and the prior that it came from.

    `log_occam` is ½ ln(det posterior covariance / det prior covariance).
    """

    mean: np.ndarray
    covariance: np.ndarray
    prior_sd: np.ndarray
    log_occam: float

    @property
    def sd(self) -> np.ndarray:
        """Each weight's standard deviation."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def determined(self) -> np.ndarray:
        """How far the data, not the prior, set each weight: MacKay's γ, from 0 to 1."""
        return 1 - self.covariance.diagonal() / self.prior_sd**2

    def log_odds_against_zero(self, which: np.ndarray) -> float:
        """ln of the Bayes factor for having these weights, by the Savage-Dickey density ratio."""
        block = self.covariance[np.ix_(which, which)]
        distance = self.mean[which] @ np.linalg.solve(block, self.mean[which])
        narrowing = np.linalg.slogdet(block)[1] - 2 * np.log(self.prior_sd[which]).sum()
        return float(distance + narrowing) / 2

    def with_zero(self, which: np.ndarray) -> Self:
        """Move the mean to where these weights are zero. The doubt about them is kept."""
        block = self.covariance[np.ix_(which, which)]
        mean = self.mean - self.covariance[:, which] @ np.linalg.solve(block, self.mean[which])
        mean[which] = 0
        return replace(self, mean=mean)


@dataclass(frozen=True)
class NormalEquations:
    """JᵀC⁻¹J and JᵀC⁻¹ target, for slopes J and a noise covariance C."""

    matrix: np.ndarray
    right: np.ndarray

    def posterior(self, prior_sd: np.ndarray) -> Posterior:
        """The posterior under independent normal priors about zero."""
        scales = np.outer(prior_sd, prior_sd)
        precision = self.matrix * scales + np.eye(len(prior_sd))
        factor, failed = lapack.dpotrf(precision, lower=True)
        if failed:
            # A fit far from its data has enormous slopes, and rounding then loses the prior's part.
            eigenvalues, eigenvectors = np.linalg.eigh(precision)
            least = max(1, 1e-12 * eigenvalues.max())
            precision = eigenvectors * eigenvalues.clip(least) @ eigenvectors.T
            factor, _ = lapack.dpotrf(precision, lower=True)
        lower, _ = lapack.dpotri(factor, lower=True)
        covariance = (lower + np.tril(lower, -1).T) * scales
        log_occam = -float(np.log(factor.diagonal()).sum())
        return Posterior(covariance @ self.right, covariance, prior_sd, log_occam)

    def tuned_posterior(
        self, prior: Prior, start_sd: np.ndarray, hyperprior: GroupHyperprior, updates: int
    ) -> Posterior:
        """The posterior after some of MacKay's updates: a group's variance becomes Σw² / Σγ."""
        posterior = self.posterior(start_sd)
        for _ in range(updates):
            squares = prior.group_sum((posterior.mean / prior.sd) ** 2) + hyperprior.pseudo_weights
            determined = prior.group_sum(posterior.determined).clip(0) + hyperprior.pseudo_weights
            sd = np.minimum(prior.sd * np.sqrt(squares / determined), hyperprior.largest_sd)
            posterior = self.posterior(np.where(prior.fixed, prior.sd, sd))
        return posterior


@dataclass(frozen=True)
class LeftOut:
    """What a fit that never saw a row makes of it, by row and assay, in units of the noise.

    `residual` has a variance of `free` + `doubt`. `doubt` comes from the weights. `free` is 1 if
    the flows are exact, and less for an assay that helps to set its own row's export.
    """

    residual: np.ndarray
    free: np.ndarray
    doubt: np.ndarray


@dataclass(frozen=True)
class LinearModel:
    """The model in this module's docstring. `by_weight` is shaped (row, assay, weight)."""

    target: np.ndarray
    by_weight: np.ndarray
    by_export: np.ndarray

    @cached_property
    def export_information(self) -> np.ndarray:
        """The inverse variance with which each row's assays alone would fix its export."""
        return np.sum(self.by_export**2, axis=1)

    @cached_property
    def _coupling(self) -> np.ndarray:
        return np.einsum("ra,raw->rw", self.by_export, self.by_weight)

    @cached_property
    def _with_exact_flows(self) -> NormalEquations:
        flat = self.by_weight.reshape(-1, self.by_weight.shape[2])
        return NormalEquations(flat.T @ flat, flat.T @ self.target.ravel())

    def export_variance(self, prior_variance: np.ndarray) -> np.ndarray:
        """The variance of each row's error after its assays, if the weights were known."""
        return prior_variance / (1 + prior_variance * self.export_information)

    def export_score(self, weights: np.ndarray) -> np.ndarray:
        """The slope of each row's log likelihood in its error, at an error of zero."""
        return np.sum(self.by_export * self.target, axis=1) - self._coupling @ weights

    def normal_equations(self, prior_variance: np.ndarray) -> NormalEquations:
        """Integrate out each row's error, which leaves a Schur complement in the weights alone."""
        exact = self._with_exact_flows
        if not prior_variance.any():
            return exact
        weighted = self._coupling.T * self.export_variance(prior_variance)
        score = np.sum(self.by_export * self.target, axis=1)
        return NormalEquations(
            exact.matrix - weighted @ self._coupling, exact.right - weighted @ score
        )

    def leave_one_row_out(
        self, residual: np.ndarray, covariance: np.ndarray, prior_variance: np.ndarray
    ) -> LeftOut:
        """Leave each row out of the weights' fit, without refitting.

        With H = J Σ Jᵀ for the row's slopes J, and P the inverse covariance of its noise, the
        fitted residuals r become (I − PH)⁻¹ r, with a covariance of (I − PH)⁻¹ P.
        """
        rows, n_assays = residual.shape
        left_out, free, total = np.empty((3, rows, n_assays))
        variance, identity = self.export_variance(prior_variance), np.eye(n_assays)
        for part in np.array_split(np.arange(rows), rows * n_assays**2 // _VALUES_AT_ONCE + 1):
            slopes, by_export = self.by_weight[part], self.by_export[part]
            spread = (slopes.reshape(-1, len(covariance)) @ covariance).reshape(slopes.shape)
            shared = variance[part, None, None] * by_export[:, :, None] * by_export[:, None]
            precision = identity - shared
            inverse = np.linalg.inv(identity - precision @ spread @ slopes.swapaxes(1, 2))
            left_out[part] = np.einsum("rab,rb->ra", inverse, residual[part])
            free[part] = np.einsum("raa->ra", precision)
            total[part] = np.einsum("rab,rba->ra", inverse, precision)
        return LeftOut(left_out, free.clip(0), (total - free).clip(0))
