"""Prediction intervals, whose size and shape come from held-out residuals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, ndtri, stdtrit

from reelib.cascade.hybrid import noise

DEVIATES = np.linspace(0, 6, 61)  # model files hold a size of error for each of these
LEAST_RESIDUALS = 12  # for their own shape to say more than a normal curve's
_BISECTIONS = 20


@dataclass(frozen=True)
class AssayErrors:
    """How far a new assay falls from the model, on each output's `noise.to_scale`.

    Attributes
    ----------
    knee, scatter
        Each output's knee, and the standard deviation of an assay about the true value.
    tails
        The size of error, in standard deviations, that is as rare as each of `DEVIATES`.
    """

    knee: np.ndarray
    scatter: np.ndarray
    tails: np.ndarray

    def sd(self, logit: np.ndarray, logit_sd: np.ndarray | float) -> np.ndarray:
        """A new assay's standard deviation, given the model's own doubt about its logit."""
        fraction = expit(logit)
        slope = fraction * expit(-logit) * noise.scale_slope(fraction, self.knee)
        return np.hypot(self.scatter, slope * logit_sd)

    def quantile(self, fractions: np.ndarray, sd: np.ndarray, level: float) -> np.ndarray:
        """A quantile of a new assay, about equally likely values shaped (row, value, output)."""
        centres, deviate = noise.to_scale(fractions, self.knee), ndtri(level)
        shift = np.sign(deviate) * np.interp(abs(deviate), DEVIATES, self.tails) * sd
        low, high = centres.min(axis=1) + shift, centres.max(axis=1) + shift
        for _ in range(_BISECTIONS if centres.shape[1] > 1 else 0):
            middle = (low + high) / 2
            errors = (middle[:, None] - centres) / sd[:, None]
            deviates = np.sign(errors) * np.interp(np.abs(errors), self.tails, DEVIATES)
            too_low = ndtr(deviates).mean(axis=1) < level
            low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
        return noise.from_scale((low + high) / 2, self.knee)


def tails(standardised: np.ndarray, degrees_of_freedom: float) -> np.ndarray:
    """The size of error that is as rare as each of `DEVIATES`, from held-out errors.

    The k-th smallest of n errors exceeds a new one with probability k / (n + 1), as in conformal
    prediction. The noise and the priors were estimated from the same few rows, so the normal
    deviates first become Student's.
    """
    sizes = np.sort(np.abs(standardised[np.isfinite(standardised)]))
    student = -stdtrit(degrees_of_freedom, ndtr(-DEVIATES))
    if len(sizes) < LEAST_RESIDUALS:
        return student
    rarity = ndtri(0.5 + np.arange(1, len(sizes) + 1) / (2 * len(sizes) + 2))
    observed = np.interp(student, np.append(0, rarity), np.append(0, sizes))
    past_the_largest = np.maximum(student / rarity[-1], 1)
    return observed * past_the_largest + 1e-9 * DEVIATES  # strictly rising, so it has an inverse
