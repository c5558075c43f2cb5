"""The state of a fit: its rows, its weights, and the likelihood and slopes that they give."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit

from reelib.cascade.case import Points
from reelib.cascade.front import FrontCoordinate
from reelib.cascade.hybrid import meters, noise, products
from reelib.cascade.hybrid.departures import Departures
from reelib.cascade.hybrid.regression import (
    HELD_SD,
    LinearModel,
    NormalEquations,
    Posterior,
    Prior,
)
from reelib.cascade.quantities import Quantities
from reelib.cascade.steady import Solution
from reelib.io.assays import Assays

# A typical miss of more than this mole fraction is no laboratory's noise; assumed.
POOR_FIT = 0.02
# The evidence shrinks priors too boldly for their own uncertainty. So predictions keep
# OPEN_ROWS / (rows + OPEN_ROWS) of each usual prior, which holds coverage on virtual plants.
OPEN_ROWS = 15
UNSOLVED_COST = 100  # for each assay of a row that has no steady state


@dataclass(frozen=True)
class TrainingRows:
    """Operating points and their assays. `extracted` and `unknown_betas` are masks."""

    points: Points
    exports: meters.MeteredExports
    assays: Assays
    quantities: Quantities
    n_stages: int
    extracted: np.ndarray
    unknown_betas: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def take(self, rows: np.ndarray) -> Self:
        """Select rows."""
        assays = Assays(self.assays.names, self.assays.values[rows], self.assays.side[rows])
        points, exports = self.points.take(rows), self.exports.take(rows)
        return replace(self, points=points, exports=exports, assays=assays)

    def sample(self, size: int) -> Self:
        """At most this many rows, always the same ones."""
        return self.take(sample_rows(len(self), size))

    @cached_property
    def impurity_columns(self) -> np.ndarray:
        """Which assays measure each product's impurity, shaped (product, assay)."""
        return products.impurity_columns(self.quantities, self.extracted, self.n_stages)


def sample_rows(n_rows: int, size: int) -> np.ndarray:
    """At most `size` of the row numbers, always the same ones."""
    return np.random.default_rng(0).permutation(n_rows)[:size]


@dataclass(frozen=True)
class Parameters:
    """All that the rows share. As a vector, it runs in the order of the fields."""

    departures: Departures
    floors: np.ndarray
    bias: np.ndarray

    @cached_property
    def vector(self) -> np.ndarray:
        """All the weights."""
        return np.concatenate([self.departures.weights, self.floors, self.bias])

    @property
    def bias_places(self) -> np.ndarray:
        """Where the bias is in the vector."""
        return np.arange(len(self.vector) - len(self.bias), len(self.vector))

    @property
    def meter_bias_places(self) -> np.ndarray:
        """The same, without the weights of the stated export fractions."""
        return np.delete(self.bias_places, meters.STATED)

    @property
    def floor_places(self) -> np.ndarray:
        """Where the floors are in the vector."""
        return self.bias_places[0] - len(self.floors) + np.arange(len(self.floors))

    def with_vector(self, vector: np.ndarray) -> Parameters:
        """The inverse of `vector`."""
        return Parameters(
            departures=self.departures.with_weights(vector[: self.floor_places[0]]),
            floors=vector[self.floor_places].clip(0, noise.HIGHEST_KNEE),
            bias=vector[self.bias_places],
        )


@dataclass(frozen=True)
class Fit:
    """A fit, finished or in progress.

    Attributes
    ----------
    solution
        The rows' steady states, at their estimated true exports.
    prior_sd
        The present prior of each weight.
    meter_noise, noisy_meters
        The meters' relative noise, and whether the fit may find any.
    shrinkage
        The factor by which fitting has made each residual smaller than the noise.
    """

    rows: TrainingRows
    parameters: Parameters
    solution: Solution
    prior: Prior
    prior_sd: np.ndarray
    meter_noise: float
    noisy_meters: bool
    shrinkage: np.ndarray | float = 1.0

    @cached_property
    def logits(self) -> np.ndarray:
        """The fitted value of each assay."""
        floors, rows = self.parameters.floors, self.rows
        return rows.quantities.logits(products.with_floors(self.solution, floors, rows.extracted))

    @cached_property
    def assay_noise(self) -> noise.ColumnNoise:
        """The noise that the residuals show."""
        at_an_end = self.rows.quantities.is_product(self.rows.n_stages)
        return noise.ColumnNoise.estimate(self.rows.assays, self.logits, at_an_end, self.shrinkage)

    @cached_property
    def residuals(self) -> noise.Residuals:
        """The assays less the fit."""
        return self.assay_noise.residuals(self.rows.assays, self.logits)

    @property
    def poor(self) -> bool:
        """Whether the typical assay is missed by more than a laboratory's noise could explain."""
        slope = noise.scale_slope(expit(self.logits), self.assay_noise.knee)
        misses = np.nan_to_num(self.assay_noise.sd * self.shrinkage / slope, nan=1.0)
        return bool(np.median(np.median(misses, axis=0)) > POOR_FIT)

    @property
    def flow_size(self) -> np.ndarray:
        """Each row's `meters.flow_size`."""
        return meters.flow_size(self.rows.points)

    @property
    def export_errors(self) -> np.ndarray:
        """Each row's true export less what the meters say, after their bias."""
        return self.solution.points.export - self.rows.exports.corrected(self.parameters.bias)

    @cached_property
    def front(self) -> FrontCoordinate:
        """Each row's front. On the cut both products stray alike, by their geometric mean now."""
        feed, extracted = self.solution.points.feed, self.rows.extracted
        splits = np.nan_to_num(self.solution.splits)
        lost = (feed * expit(-splits)) @ extracted
        gained = (feed * expit(splits)) @ ~extracted
        return FrontCoordinate(cut=feed @ extracted, scale=2 * np.sqrt(lost * gained) + 1e-7)

    @cached_property
    def linear(self) -> LinearModel:
        """The fit to first order, with wild assays played down."""
        rows, parameters = self.rows, self.parameters
        weight = noise.robust_weight(self.residuals.values)
        by_logit = self.residuals.by_logit * weight
        stages = parameters.departures.slopes(self.solution, rows.quantities)
        floors = products.floor_slopes(
            self.solution, rows.quantities, parameters.floors, rows.extracted
        )
        through_floors = by_logit * floors.by_logit
        by_export = stages.by_export * through_floors
        blocks = [
            stages.by_weight * through_floors[..., None],
            floors.by_floor * by_logit[..., None] * rows.impurity_columns.any(axis=1),
            rows.exports.regressors[:, None] * by_export[..., None],
        ]
        by_weight = np.dstack(blocks)
        broken = ~np.isfinite(by_weight.sum(axis=(1, 2)))
        by_weight[broken], by_export[broken] = 0, 0
        # What would be left to explain, if all the weights and export errors were zero.
        target = self.residuals.values * weight + by_weight @ parameters.vector
        return LinearModel(target + by_export * self.export_errors[:, None], by_weight, by_export)

    @cached_property
    def equations(self) -> NormalEquations:
        """The normal equations of `linear`."""
        return self.linear.normal_equations(self.export_variance(self.meter_noise))

    @cached_property
    def posterior(self) -> Posterior:
        """Laplace's approximation to the posterior of the weights.

        Exact meters with no bias are taken at their word, here as in every prediction.
        """
        prior_sd, places = self.prior_sd.copy(), self.parameters.meter_bias_places
        if not self.meter_noise and not self.parameters.vector[places].any():
            prior_sd[places] = HELD_SD
        return self.equations.posterior(prior_sd)

    def cautious_covariance(self) -> np.ndarray:
        """The weights' covariance, allowing that the priors were chosen on these same rows."""
        least_sd = self.prior.sd * OPEN_ROWS / (len(self.rows) + OPEN_ROWS)
        prior_sd = self.posterior.prior_sd
        opened = np.where(prior_sd > HELD_SD, np.maximum(prior_sd, least_sd), prior_sd)
        return self.equations.posterior(opened).covariance

    def export_variance(self, meter_noise: float) -> np.ndarray:
        """The variance of each row's export error, before its assays."""
        return (meter_noise * self.flow_size) ** 2

    def cost(self, assay_noise: noise.ColumnNoise) -> float:
        """Minus the log posterior, for a fixed noise."""
        residuals = assay_noise.residuals(self.rows.assays, self.logits).values
        total = noise.cost(residuals).sum()
        total += np.sum((self.parameters.vector / self.prior_sd) ** 2) / 2
        total += UNSOLVED_COST * residuals[~self.solution.solved].size
        if self.meter_noise:
            total += np.sum(self.export_errors**2 / self.export_variance(self.meter_noise)) / 2
        return float(total)

    def log_evidence(self) -> float:
        """ln of the marginal likelihood, by Laplace's method, for comparing fits of one table."""
        narrowing = self.export_variance(self.meter_noise) * self.linear.export_information
        log_occam = self.posterior.log_occam - np.log1p(narrowing).sum() / 2
        log_width = self.assay_noise.log_width(self.rows.assays)
        return float(log_occam - self.cost(self.assay_noise) - log_width)
