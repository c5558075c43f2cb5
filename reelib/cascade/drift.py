"""The drift: how far the true export fraction is from the recorded one, by Bayes's rule.

The flow meters give the prior and the readings the likelihood. There is one unknown for each case,
so the posterior is integrated on a grid, along the front's coordinate.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import pchip_interpolate
from scipy.special import entr, expit, ndtri, softmax

from reelib.cascade.case import Points
from reelib.cascade.front import FrontCoordinate
from reelib.cascade.hybrid.plant import FittedPlant
from reelib.cascade.reading_table import Readings
from reelib.cascade.steady import Solution
from reelib.outliers import OUTLIER_DEVIATIONS

# The prior is a Student's t, whose tails leave room for an upset. Its scale is assumed: two meters
# that are each 0.25 % off move a typical export fraction (S + W = 4) by this much.
USUAL_DRIFT = 0.01
PRIOR_DEGREES_OF_FREEDOM = 4
# What a fit has no term for is taken as this relative error in every ln β. It compounds from stage
# to stage, so a trace's logit errs by the same share. The size is assumed; with it, the bands cover
# and the advice holds on `VirtualPlant(coupling=1)`, whose chemistry the model does not share.
MODEL_FORM_ERROR = 0.012

_SOLVED_AT = np.linspace(0, 1, 17)  # places in a span at which the cascade is solved
_SUMMED_AT = np.linspace(0, 1, 513)  # and at which its interpolated profile is weighed
_PADDINGS = (1 / 32, 1 / 128)  # the share of each grid's span by which the next is widened
_NEGLIGIBLE_TAIL = 1e-6
_READINGS_AT_ONCE = 4000  # bounds the memory


@dataclass(frozen=True)
class Drift:
    """Each case's true export fraction less its recorded one, and how well its readings fit.

    Attributes
    ----------
    median, low, high
        The posterior's median, and the ends of its central interval.
    misfit
        The readings' root-mean-square miss at the best drift, in standard deviations. It is NaN
        for a case without readings.
    objection
        "" or why the readings are not those of a steady plant like the model.
    """

    median: np.ndarray
    low: np.ndarray
    high: np.ndarray
    misfit: np.ndarray
    objection: np.ndarray

    @property
    def inflation(self) -> np.ndarray:
        """The Birge ratio: readings that miss by more than they should widen every error."""
        return np.fmax(self.misfit, 1)

    def take(self, rows: Any) -> Drift:
        """Select or repeat cases."""
        return Drift(**{name: values[rows] for name, values in vars(self).items()})


def estimate_drift(
    plant: FittedPlant,
    points: Points,
    metered: np.ndarray,
    metered_sd: np.ndarray,
    readings: Readings,
    coverage: float,
    usual_drift: float = USUAL_DRIFT,
) -> Drift:
    """Combine the meters' export fraction, and its standard deviation, with the readings.

    P(f | r) ∝ P(f) exp(−Σ (r − p(f))² / 2σ²), where p(f) is the model's value of reading r at the
    export fraction f. A case without readings has only its meters.
    """
    bias = metered - points.export
    reach = ndtri(0.5 + coverage / 2) * metered_sd
    drift = Drift(
        median=bias,
        low=bias - reach,
        high=bias + reach,
        misfit=np.full(len(points), np.nan),
        objection=np.full(len(points), "", dtype=object),
    )
    counts = np.bincount(readings.case, minlength=len(points))
    batch = counts.cumsum() // _READINGS_AT_ONCE
    prior_scale = np.hypot(metered_sd, usual_drift)
    for number in np.unique(batch[counts > 0]):
        rows = (batch == number) & (counts > 0)
        prior = _Prior(centre=metered[rows, None], scale=prior_scale[rows, None])
        found = _posterior(plant, points.take(rows), prior, readings.of(rows), coverage)
        for name, values in vars(found).items():
            getattr(drift, name)[rows] = values
    return drift


def solve_at(plant: FittedPlant, points: Points, exports: np.ndarray) -> Solution:
    """Solve each point at each export fraction in its row of `exports`."""
    repeated = points.take(np.arange(len(exports)).repeat(exports.shape[1]))
    return plant.solve(repeated.exporting(np.clip(exports.ravel(), 1e-6, 1 - 1e-6)))


def front_by_row(plant: FittedPlant, points: Points) -> FrontCoordinate:
    """The front's coordinate, for arrays that have a row for each point."""
    front = plant.front(points)
    return FrontCoordinate(np.reshape(front.cut, (-1, 1)), np.reshape(front.scale, (-1, 1)))


def model_sd(logit: np.ndarray, fitted_sd: np.ndarray | None) -> np.ndarray:
    """The standard deviation of a predicted logit: the fitted weights', and the model's form's."""
    assert fitted_sd is not None
    return np.hypot(fitted_sd, MODEL_FORM_ERROR * logit)


@dataclass(frozen=True)
class _Prior:
    centre: np.ndarray
    scale: np.ndarray

    def log_density(self, export: np.ndarray) -> np.ndarray:
        squares = ((export - self.centre) / self.scale) ** 2
        return -(PRIOR_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squares / PRIOR_DEGREES_OF_FREEDOM)


@dataclass(frozen=True)
class _Grid:
    """Export fractions for each case, with the model's value of each of its readings there."""

    position: np.ndarray
    export: np.ndarray
    log_prior: np.ndarray
    expected: np.ndarray

    def squares(self, readings: Readings, model_error: np.ndarray) -> np.ndarray:
        """χ² of each case's readings, at each export."""
        total = np.zeros(self.export.shape)
        np.add.at(total, readings.case, readings.misses(self.expected, model_error) ** 2)
        return total

    def cumulative(self, readings: Readings, model_error: np.ndarray) -> np.ndarray:
        """The posterior probability below each export. Readings that fit badly count for less."""
        squares = self.squares(readings, model_error)
        variance = np.maximum(squares.min(axis=1) / np.bincount(readings.case), 1)
        weights = softmax(self.log_prior - squares / (2 * variance[:, None]), axis=1)
        return weights.cumsum(axis=1) - weights / 2

    def quantile(self, cumulative: np.ndarray, level: float) -> np.ndarray:
        """Each case's export with this posterior probability below it."""
        return np.array(
            [np.interp(level, *row) for row in zip(cumulative, self.export, strict=True)]
        )

    def likely_span(self, cumulative: np.ndarray, padding: float) -> tuple[np.ndarray, np.ndarray]:
        """The positions between which the posterior lies, as columns."""
        cases, low, high = np.arange(len(cumulative)), self.position[:, 0], self.position[:, -1]
        first = self.position[cases, (cumulative > _NEGLIGIBLE_TAIL).argmax(axis=1)]
        last = self.position[cases, (cumulative < 1 - _NEGLIGIBLE_TAIL).sum(axis=1) - 1]
        room = padding * (high - low)
        return np.maximum(low, first - room)[:, None], np.minimum(high, last + room)[:, None]


def _posterior(
    plant: FittedPlant, points: Points, prior: _Prior, readings: Readings, coverage: float
) -> Drift:
    """Integrate for cases that all have readings. Each grid closes in on the likely span."""
    front = front_by_row(plant, points)

    def grid_between(low: np.ndarray, high: np.ndarray) -> _Grid:
        solved_at = front.export(low + (high - low) * _SOLVED_AT)
        logits = plant.respond(solve_at(plant, points, solved_at), readings.quantities).logit
        logits = logits.reshape(*solved_at.shape, -1)[readings.case, :, readings.quantity]
        curves = pchip_interpolate(_SOLVED_AT, np.nan_to_num(logits), _SUMMED_AT, axis=1)
        position = low + (high - low) * _SUMMED_AT
        export = front.export(position)
        log_prior = prior.log_density(export) + np.log(front.slope(position))
        return _Grid(position, export, log_prior, expected=expit(curves))

    # The first grid spans all but the last hundredth of either product.
    grid = grid_between(front.position(front.cut / 100), front.position(0.99 + front.cut / 100))
    rough = grid.quantile(grid.cumulative(readings, np.zeros(len(readings))), 0.5)
    own_error, shared_error = _model_errors(
        plant, solve_at(plant, points, rough[:, None]), readings
    )
    for padding in _PADDINGS:
        grid = grid_between(*grid.likely_span(grid.cumulative(readings, shared_error), padding))

    best = grid.squares(readings, own_error).argmin(axis=1)
    misses = readings.misses(grid.expected, own_error)[
        np.arange(len(readings)), best[readings.case]
    ]
    misfit = np.sqrt(np.bincount(readings.case, misses**2) / np.bincount(readings.case))
    cumulative = grid.cumulative(readings, shared_error)
    found = Drift(
        median=grid.quantile(cumulative, 0.5) - points.export,
        low=grid.quantile(cumulative, 0.5 - coverage / 2) - points.export,
        high=grid.quantile(cumulative, 0.5 + coverage / 2) - points.export,
        misfit=misfit,
        objection=_objections(readings, misses, misfit, plant.n_stages),
    )
    return _with_form_error(plant, points, found, coverage)


def _model_errors(
    plant: FittedPlant, solution: Solution, readings: Readings
) -> tuple[np.ndarray, np.ndarray]:
    """The standard deviation of the model's logit for each reading: alone, and among the others.

    The model errs in the same way for all the readings of a case, so its error does not average
    out over them. Each of n readings that it limits therefore counts √n times that error.
    """
    response = plant.respond(solution, readings.quantities, spread=True)
    own = np.nan_to_num(model_sd(response.logit, response.sd)[readings.case, readings.quantity])
    at_value = readings.value[:, None].clip(0, 1)
    noise_share = readings.spread(at_value, 0 * own) / readings.spread(at_value, own)
    limited = 1 - noise_share[:, 0] ** 2
    sharing = np.bincount(readings.case, limited * (readings.side == 0))
    return own, own * np.sqrt(np.maximum(sharing, 1))[readings.case]


def _objections(
    readings: Readings, misses: np.ndarray, misfit: np.ndarray, n_stages: int
) -> np.ndarray:
    """Object to readings that miss as a whole, or in a product, since advice is about those."""
    in_product = readings.quantities.is_product(n_stages)[readings.quantity]
    objections = np.full(len(misfit), "", dtype=object)
    product_misses = np.abs(misses) * in_product > OUTLIER_DEVIATIONS
    suspect = (misfit > OUTLIER_DEVIATIONS) | (np.bincount(readings.case, product_misses) > 0)
    for case in np.flatnonzero(suspect):
        worst = int(np.argmax(np.abs(misses) * (readings.case == case)))
        objections[case] = (
            f"the readings miss every steady profile, most of all {readings.label(worst)}, by "
            f"{abs(misses[worst]):.0f} sd; check their values, units and stages, or use track if "
            "the plant has not settled"
        )
    return objections


def _with_form_error(plant: FittedPlant, points: Points, drift: Drift, coverage: float) -> Drift:
    """Readings place the front. The export that puts it there is only as sure as the impurities.

    The gap between export and cut is the flow u of impurity, and ln u errs in proportion to itself
    over the half of the cascade that lies between the front and the product: δu = ½ c u |ln u|.
    """
    export = points.export + drift.median
    organic, aqueous = plant.respond(
        solve_at(plant, points, export[:, None]), plant.products
    ).logit.T
    impurity_flow = expit(-organic) * export + expit(aqueous) * (1 - export)
    reach = ndtri(0.5 + coverage / 2) * MODEL_FORM_ERROR / 2 * entr(np.nan_to_num(impurity_flow))
    return replace(
        drift,
        low=drift.median - np.hypot(drift.median - drift.low, reach),
        high=drift.median + np.hypot(drift.high - drift.median, reach),
    )
