"""Error measures. An assay that was not taken (NaN) is left out; a refused row is not."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def errors(truth: ArrayLike, predicted: ArrayLike) -> pd.DataFrame:
    """MAE, RMSE, R², and mean and largest relative error in per cent, a row for each output.

    A missing prediction of an assayed value makes that output's measures NaN, so that a model
    cannot score well by refusing the hard rows. Relative errors leave out assays of zero.

    >>> errors([1.0, 2.0, np.nan, 4.0], [1.0, 2.0, 9.0, 5.0]).round(3)
         MAE   RMSE     R2  MeanRE  MaxRE
    0  0.333  0.577  0.786   8.333   25.0
    """
    table = pd.DataFrame(truth).astype(float)
    guesses = np.asarray(predicted, dtype=float).reshape(table.shape)
    rows = [_errors(*pair) for pair in zip(table.to_numpy().T, guesses.T, strict=True)]
    return pd.DataFrame(rows, table.columns, ["MAE", "RMSE", "R2", "MeanRE", "MaxRE"], dtype=float)


def rmse(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Root-mean-square error of each assayed output, averaged over the outputs."""
    assayed = pd.DataFrame(truth).notna().any().to_numpy()
    return float(errors(truth, predicted)["RMSE"].to_numpy()[assayed].mean())


def _errors(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    taken = ~np.isnan(truth)
    if not taken.any():
        return {}
    assays, misses = truth[taken], np.abs(predicted - truth)[taken]
    mean_square, variance = np.mean(misses**2), assays.var()
    measures = {
        "MAE": misses.mean(),
        "RMSE": np.sqrt(mean_square),
        "R2": 1 - mean_square / variance if variance else np.nan,
    }
    if assays.any():
        per_cents = 100 * misses[assays != 0] / np.abs(assays[assays != 0])
        measures |= {"MeanRE": per_cents.mean(), "MaxRE": per_cents.max()}
    return measures
