"""What noisy flow meters say about the true export fraction.

Operators hold the export close to the cut, on the main product's side. The training rows show how
close, and that prior is often sharper than the meters, so the two are combined by Bayes's rule.
The gap is the export less the cut.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from reelib.cascade.case import Points, numbers, stated_exports
from reelib.cascade.hybrid.regression import Prior

NEGLIGIBLE = 5e-5  # an error in the export fraction that does not move the front visibly
# Prior standard deviations of the bias's weights, all assumed: how far to follow a stated export
# fraction, a flow meter's relative error, and the error of the feed's assay.
STATED_SD, METER_SD, FEED_SD = 0.4, 0.005, 0.003
STATED = slice(2)
# The least bias or noise moves the front, so a fit has none unless ln of the odds for it is this.
BIAS_LOG_ODDS, NOISE_LOG_ODDS = 4, 8
NOISE_LEVELS = np.geomspace(1e-6, 0.05, 120)
# The model's own error in placing a row's front, in `FrontCoordinate`; about a unit for a stage.
FRONT_ERRORS = np.append(0, np.geomspace(3e-4, 0.3, 30))
WILD_ROWS = 1 / 30  # the share of rows that may be unsteady or mistyped, whatever the meters

_LEVELS = (np.arange(32) + 0.5) / 32  # a doubted export is stood for by these quantiles
_UNSEEN_SHARE, _UNSEEN_WIDTH = 0.02, 0.02  # a Cauchy tail, for gaps the plant was never run at
_LEAST_ROWS_OF_A_MODE = 8
_UNKNOWN_MODE = 2


@dataclass(frozen=True)
class MeteredExports:
    """The true export is `mean + regressors @ bias`, give or take the meters' noise.

    The regressors are how far each of the two stated fractions is from the flows', so that their
    weights say which to believe; then the two flows, and the feed's mole fractions.
    """

    mean: np.ndarray
    regressors: np.ndarray

    @classmethod
    def read(cls, cases: pd.DataFrame, points: Points) -> MeteredExports:
        """Give the flows half of the say, and the stated fractions the other half."""
        stated = list(stated_exports(cases).values()) or [points.export]
        apart = np.column_stack([stated[0], stated[-1]]) - points.export[:, None]
        apart = np.nan_to_num(np.where(np.isnan(apart), apart[:, ::-1], apart))
        regressors = np.column_stack([apart, points.extractant, points.scrub, points.feed])
        return cls(points.export + apart.mean(axis=1) / 2, regressors)

    def take(self, rows: np.ndarray) -> MeteredExports:
        """Select rows."""
        return MeteredExports(self.mean[rows], self.regressors[rows])

    def corrected(self, bias: np.ndarray) -> np.ndarray:
        """The expected true exports."""
        return self.mean + self.regressors @ bias


def bias_prior(n_elements: int) -> Prior:
    """The prior of the regressors' weights."""
    return Prior.joined(
        Prior.of("stated exports", np.full(2, STATED_SD), needs_close_fit=True),
        Prior.of("meter bias", np.full(2, METER_SD), needs_close_fit=True),
        Prior.of("feed bias", np.full(n_elements, FEED_SD), needs_close_fit=True),
    )


def flow_size(points: Points) -> np.ndarray:
    """The export's standard deviation for a unit of relative noise on both meters."""
    return np.hypot(points.extractant, points.scrub)


@dataclass(frozen=True)
class ExportBelief:
    """The true export fraction's mean and standard deviation, by the meters alone."""

    mean: np.ndarray
    sd: np.ndarray


@dataclass(frozen=True)
class Meters:
    """A plant's flow meters.

    Attributes
    ----------
    noise
        Each meter's relative standard deviation; 0 if the flows look exact.
    bias
        The weights of `MeteredExports.regressors`.
    stated_covariance
        The covariance of the two stated fractions' weights.
    gap_quantiles
        The prior of the gap, at even levels, for a `product_mode` of 0, 1 and unknown.
    """

    noise: float
    bias: np.ndarray
    stated_covariance: np.ndarray
    gap_quantiles: np.ndarray

    def belief(self, cases: pd.DataFrame, points: Points) -> ExportBelief:
        """What the recorded flows and fractions say."""
        metered = MeteredExports.read(cases, points)
        apart = metered.regressors[:, STATED]
        disagreement = np.sum(apart @ self.stated_covariance * apart, axis=1).clip(0)
        variance = (self.noise * flow_size(points)) ** 2 + disagreement
        return ExportBelief(metered.corrected(self.bias), np.sqrt(variance))

    def likely_exports(self, cases: pd.DataFrame, points: Points, cut: np.ndarray) -> np.ndarray:
        """Equally likely true exports, shaped (row, export). One each, if none is in doubt."""
        belief = self.belief(cases, points)
        doubted = np.flatnonzero(belief.sd > NEGLIGIBLE)
        if not doubted.size:
            return belief.mean[:, None]
        exports = np.repeat(belief.mean[:, None], len(_LEVELS), axis=1)
        priors = self.gap_quantiles[product_modes(cases)]
        for row in doubted:
            gaps = posterior_gaps(priors[row], belief.mean[row] - cut[row], belief.sd[row])
            exports[row] = cut[row] + gaps
        return exports


def product_modes(cases: pd.DataFrame) -> np.ndarray:
    """Each row's main product: 0 organic, 1 aqueous, or 2 if it is not given."""
    if "product_mode" not in cases:
        return np.full(len(cases), _UNKNOWN_MODE)
    modes = numbers(cases, ["product_mode"])[:, 0]
    return np.where((modes == 0) | (modes == 1), modes, _UNKNOWN_MODE).astype(int)


def gap_quantiles(gaps: np.ndarray, modes: np.ndarray) -> np.ndarray:
    """Quantiles of the training gaps for each product mode. A rare mode takes all the rows'."""
    levels = np.linspace(0, 1, int(np.clip(np.sqrt(len(gaps)), 3, 25)))
    quantiles = []
    for mode in range(_UNKNOWN_MODE + 1):
        own = gaps[modes == mode]
        quantiles.append(np.quantile(own if len(own) >= _LEAST_ROWS_OF_A_MODE else gaps, levels))
    return np.array(quantiles) + 1e-7 * levels  # strictly rising, so that the density is finite


def posterior_gaps(prior_quantiles: np.ndarray, metered: float, sd: float) -> np.ndarray:
    """Equally likely values of a gap with this prior, given one normal measurement of it."""
    edges = np.sort(np.append(metered + sd * np.linspace(-6, 6, 49), prior_quantiles))
    middles = (edges[1:] + edges[:-1]) / 2
    mass = gap_density(prior_quantiles, middles) * np.diff(ndtr((edges - metered) / sd))
    return np.interp(_LEVELS * mass.sum(), np.append(0, mass.cumsum()), edges)


def gap_density(prior_quantiles: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The prior's density: even between its quantiles, with a wide tail."""
    between = 1 / (np.diff(prior_quantiles) * (len(prior_quantiles) - 1))
    seen = np.pad(between, 1)[prior_quantiles.searchsorted(gaps)]
    unseen = _UNSEEN_WIDTH / (np.pi * (gaps**2 + _UNSEEN_WIDTH**2))
    return (1 - _UNSEEN_SHARE) * seen + _UNSEEN_SHARE * unseen


def likeliest_noise(
    score: np.ndarray, information: np.ndarray, flow: np.ndarray, front_slope: np.ndarray
) -> float:
    """The meters' relative noise, or 0 without clear evidence of any.

    By its assays, each row's export is off by `score / information`. A meter's error is as large
    whatever the gap. The model's own errors can also be mended by moving the export, but they move
    the front by a like distance in every row, so they grow with `front_slope`, the export's slope
    in the front's position. Only the first kind counts as noise.
    """
    squares = score**2 / np.maximum(information, 1e-300)

    def log_likelihood(noise: np.ndarray, front_error: np.ndarray) -> np.ndarray:
        by_cause = np.outer(noise, flow) ** 2 + np.outer(front_error, front_slope) ** 2
        variance = 1 + by_cause * information
        ratio = squares / variance
        density = (np.exp(-ratio / 2) + WILD_ROWS / (1 + ratio)) / np.sqrt(variance)
        return np.log(density + 1e-300).sum(axis=1)

    exact = log_likelihood(np.zeros(1), FRONT_ERRORS).max()
    # A coarser grid serves here, and errs towards exact flows.
    noisy = np.max([log_likelihood(NOISE_LEVELS, error) for error in FRONT_ERRORS[::6]], axis=0)
    return float(NOISE_LEVELS[noisy.argmax()]) if noisy.max() > exact + NOISE_LOG_ODDS else 0.0
