"""Test a fit on each row as if it had never seen it.

The residuals come from the linear model of the fit's last step, so nothing is fitted again. They
set the intervals, verify the products, and show which assays are suspect.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.hybrid import diagnosis, intervals, noise
from reelib.cascade.hybrid.estimate import Fit
from reelib.cascade.hybrid.fitting import LEAST_FREE_SHARE
from reelib.cascade.hybrid.products import ProductCheck

# A row's assays share the model's errors, so for the intervals they count as this many at most.
DEGREES_PER_ROW = 2
SUSPECT_FINEST_FACTOR = 20  # no assay is suspect for a miss near the finest that a laboratory sees


@dataclass(frozen=True)
class HeldOut:
    """A fit's residuals by row and output, on each output's `noise.to_scale`.

    Attributes
    ----------
    fitted
        With the row in the fit of the weights.
    residuals
        With the row left out. NaN for a bound, and for an assay that only sets its row's export.
    doubt
        The part of their standard deviation that comes from the weights.
    """

    fit: Fit
    fitted: np.ndarray
    residuals: np.ndarray
    doubt: np.ndarray

    @classmethod
    def of(cls, fit: Fit, fitted: np.ndarray, leans_on_data: bool) -> Self:
        """Give back to each residual what its row's pull on the weights has taken from it."""
        sd, weight = fit.assay_noise.sd, noise.robust_weight(fit.residuals.values)
        weighted = fit.residuals.values * weight
        variance = fit.export_variance(fit.meter_noise)
        found = fit.linear.leave_one_row_out(weighted, fit.posterior.covariance, variance)
        pull = (found.residual - weighted) / weight * sd
        free = np.where(found.free > LEAST_FREE_SHARE, found.free, np.nan)
        doubt = np.sqrt(found.doubt / free) / weight * sd
        # A model that leans on its data has its whole error in the scatter.
        return cls(fit, fitted, (fitted + pull) / np.sqrt(free), doubt * (not leans_on_data))

    @cached_property
    def errors(self) -> intervals.AssayErrors:
        """The size and shape of a new assay's error."""
        knee, sd = self.fit.assay_noise.knee, self.fit.assay_noise.sd
        scatter = noise.pooled_sd(self.residuals * sd / np.hypot(sd, self.doubt), pools=knee)
        scatter = np.where(np.isnan(scatter), sd, np.maximum(scatter, 1e-9))
        standardised = self.residuals / np.hypot(scatter, self.doubt)
        degrees = max(np.isfinite(standardised).sum(axis=1).clip(max=DEGREES_PER_ROW).sum(), 1)
        return intervals.AssayErrors(knee, scatter, intervals.tails(standardised, degrees))

    def product_checks(self) -> list[ProductCheck]:
        """Check each product by the column of its impurity that has the most held-out assays."""
        rows, checks = self.fit.rows, []
        for columns, floor in zip(rows.impurity_columns, self.fit.parameters.floors, strict=True):
            if not columns.any():
                checks.append(ProductCheck())
                continue
            column = np.argmax(columns * (1 + np.isfinite(self.residuals).sum(axis=0)))
            check = ProductCheck.of(
                values=rows.assays.values[:, column],
                side=rows.assays.side[:, column],
                residuals=self.residuals[:, column],
                knee=float(self.errors.knee[column]),
                floor=float(floor),
            )
            checks.append(check)
        return checks

    def suspects(self, index: pd.Index) -> pd.DataFrame:
        """The assays that are far from the fit. A wild one has almost no pull on the weights."""
        assays, knee = self.fit.rows.assays, self.errors.knee
        sd = np.maximum(self.errors.scatter, SUSPECT_FINEST_FACTOR * noise.finest(knee))
        exact = assays.side == 0
        corrected = noise.from_scale(noise.to_scale(assays.values, knee) - self.fitted, knee)
        return diagnosis.suspects(
            index,
            assays,
            expected=np.where(exact, corrected, expit(self.fit.logits)),
            deviations=np.where(exact, self.fitted / sd, self.fit.residuals.values),
        )


def rms_miss(residuals: np.ndarray, assays: np.ndarray, knee: np.ndarray) -> float:
    """The root mean square of these assays' residuals, in mole fraction."""
    misses = noise.from_scale(noise.to_scale(assays, knee) - residuals, knee) - assays
    return float(np.sqrt(np.nansum(misses**2) / max(np.isfinite(misses).sum(), 1)))
