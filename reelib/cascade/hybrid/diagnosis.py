"""Reading a hybrid fit: suspect assays, weak stages, and the spread of its errors."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from reelib.io.assays import Assays

_DEVIATES = np.linspace(0, 6, 61)


def suspects(
    index: pd.Index, assays: Assays, expected: np.ndarray, misses: np.ndarray
) -> pd.DataFrame:
    """List the assays that miss by more than five standard deviations, and far more than most."""
    size = np.abs(np.nan_to_num(misses))
    limit = max(5, 3 * np.quantile(size[np.isfinite(assays.values)], 0.9))
    wild = size > limit
    rows, columns = np.nonzero(wild)
    several = (size > 0.7 * limit).sum(axis=1)[rows] > 1
    return pd.DataFrame(
        {
            "row": index[rows].tolist(),
            "column": np.array(assays.names)[columns],
            "assay": assays.values[wild],
            "expected": expected[wild],
            "deviations": misses[wild],
            "cause": np.where(several, "unsteady row?", "mistyped assay?"),
        }
    )


def efficiencies(logs: np.ndarray, covariance: np.ndarray, width: int) -> pd.DataFrame:
    """Judge stretches of stages, given the mean and covariance of each stage's ln efficiency."""
    first = np.arange(0, len(logs), width)
    last = np.minimum(first + width, len(logs))
    means = np.add.reduceat(np.eye(len(logs)), first) / (last - first)[:, None]
    middle, sd = means @ logs, np.sqrt(np.sum(means @ covariance * means, axis=1))
    shortfall = np.median(logs) - middle
    weak, sound = shortfall > np.maximum(2 * sd, 0.05), shortfall + 2 * sd < 0.1
    low, efficiency, high = np.exp(middle + np.outer(ndtri([0.05, 0.5, 0.95]), sd))
    columns = {"first": first + 1, "last": last, "efficiency": efficiency, "low": low, "high": high}
    verdict = np.select([weak, sound], ["weak", "sound"], "cannot tell")
    return pd.DataFrame(columns | {"verdict": verdict})


def tails(misses: np.ndarray) -> np.ndarray:
    """The size of miss that is as rare as each of a ladder of normal deviates."""
    sizes = np.sort(np.abs(misses[np.isfinite(misses)]))
    if len(sizes) < 20:
        return 1.5 * _DEVIATES
    rarity = ndtri(0.5 + np.arange(1, len(sizes) + 1) / (2 * len(sizes) + 2))
    beyond = np.maximum(_DEVIATES / rarity[-1], 1)
    return (
        np.interp(_DEVIATES, np.append(0, rarity), np.append(0, sizes)) * beyond + 1e-9 * _DEVIATES
    )


def quantile(centres: np.ndarray, sd: np.ndarray, tails: np.ndarray, level: float) -> np.ndarray:
    """A quantile of errors with these tails about equally likely centres (row, centre, output)."""
    deviate = ndtri(level)
    shift = np.sign(deviate) * np.interp(abs(deviate), _DEVIATES, tails) * sd
    low, high = centres.min(axis=1) + shift, centres.max(axis=1) + shift
    for _ in range(20 if centres.shape[1] > 1 else 0):
        middle = (low + high) / 2
        misses = (middle[:, None] - centres) / sd[:, None]
        below = ndtr(np.sign(misses) * np.interp(np.abs(misses), tails, _DEVIATES)).mean(axis=1)
        low, high = np.where(below < level, middle, low), np.where(below < level, high, middle)
    return (low + high) / 2
