"""A fit's verdict on itself, on its stages, and on its assays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from reelib.io.assays import Assays
from reelib.outliers import OUTLIER_DEVIATIONS, robust_scale

GOOD = "good"
METERS = "meters cannot place the front"
MISFIT = "physics does not fit"

# The limits below are assumed. "Surely" is by this many standard deviations.
SURELY = 2
# Against the median stage, ln(efficiency) is surely short, and by the first, in a weak stage. It
# is surely short by less than the second in a sound one.
WEAK_SHORTFALL, SOUND_SHORTFALL = 0.05, 0.1
FALSE_ALARMS = 0.1  # the chance that some stage of a sound cascade is called weak
# Whatever the other stages do, one outside this range is not sound.
SOUND_EFFICIENCIES = (0.5, 1.3)
# Residuals this share of the way to being suspects count towards calling their row unsteady.
NEARLY_SUSPECT = 0.7


@dataclass(frozen=True)
class Diagnosis:
    """What a fit makes of itself.

    Attributes
    ----------
    verdict
        "good", "meters cannot place the front" or "physics does not fit".
    message
        The verdict, its grounds and what to do, in whole sentences.
    cause
        Why the physics does not fit: "numbering", "stage count", "feed stage", "order", "betas" or
        "unknown". Otherwise "".
    assayed_only
        Whether only the assayed outputs may be predicted, and not profiles or purities.
    """

    verdict: str
    message: str
    cause: str = ""
    assayed_only: bool = False

    @property
    def physics_fits(self) -> bool:
        """Whether the stages' model explains the assays with plausible values."""
        return self.verdict != MISFIT


@dataclass(frozen=True)
class StageSeparations:
    """The mean and covariance of ln(each stage's share of an ideal stage's separation)."""

    log_mean: np.ndarray
    covariance: np.ndarray

    def table(self, width: int) -> pd.DataFrame:
        """Judge the stages in blocks of `width`."""
        n_stages = len(self.log_mean)
        first = np.arange(0, n_stages, width)
        last = np.minimum(first + width, n_stages)
        averaging = np.add.reduceat(np.eye(n_stages), first) / (last - first)[:, None]
        middle = averaging @ self.log_mean
        sd = np.sqrt(np.sum(averaging @ self.covariance * averaging, axis=1).clip(0))

        least, most = np.log(SOUND_EFFICIENCIES)
        shortfall = min(np.median(self.log_mean), 0) - middle
        # Among many blocks, one would look weak by chance (Bonferroni's correction).
        deviations = max(SURELY, -ndtri(FALSE_ALARMS / len(first)))
        weak = shortfall > np.maximum(deviations * sd, WEAK_SHORTFALL)
        weak |= middle + deviations * sd < least
        sound = (shortfall + SURELY * sd < SOUND_SHORTFALL) & (least < middle) & (middle < most)
        return pd.DataFrame(
            {
                "first": first + 1,
                "last": last,
                "efficiency": np.exp(middle),
                "low": np.exp(middle + ndtri(0.05) * sd),
                "high": np.exp(middle + ndtri(0.95) * sd),
                "verdict": np.select([weak, sound], ["weak", "sound"], "cannot tell"),
            }
        )


def suspects(
    index: pd.Index, assays: Assays, expected: np.ndarray, deviations: np.ndarray
) -> pd.DataFrame:
    """List the assays that miss by more than five standard deviations, and far more than most."""
    sizes = np.abs(np.nan_to_num(deviations))
    usual = robust_scale(sizes[np.isfinite(assays.values)], quantile=0.9)
    limit = OUTLIER_DEVIATIONS * max(1.0, float(usual))
    wild = sizes > limit
    rows, columns = np.nonzero(wild)
    several = (sizes > NEARLY_SUSPECT * limit).sum(axis=1)[rows] > 1
    return pd.DataFrame(
        {
            "row": index[rows].tolist(),
            "column": np.array(assays.names)[columns],
            "assay": assays.values[wild],
            "expected": expected[wild],
            "deviations": deviations[wild],
            "cause": np.where(several, "unsteady row?", "mistyped assay?"),
        }
    )
