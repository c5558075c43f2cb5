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
    return pd.DataFrame(rows, table.columns, ["MAE", "RMSE", "R2", "MeanRE", "MaxRE"])


def rmse(truth: ArrayLike, predicted: ArrayLike) -> float:
    """Root-mean-square error of each assayed output, averaged over the outputs."""
    assayed = pd.DataFrame(truth).notna().any().to_numpy()
    return float(errors(truth, predicted)["RMSE"].to_numpy()[assayed].mean())


def _errors(truth: np.ndarray, predicted: np.ndarray) -> list[float]:
    taken = ~np.isnan(truth)
    if not taken.any():
        return [np.nan] * 5
    truth, miss = truth[taken], np.abs(predicted - truth)[taken]
    square, variance = np.mean(miss**2), truth.var()
    relative = 100 * miss[truth != 0] / np.abs(truth[truth != 0]) if truth.any() else [np.nan]
    explained = 1 - square / variance if variance else np.nan
    return [miss.mean(), np.sqrt(square), explained, np.mean(relative), np.max(relative)]
