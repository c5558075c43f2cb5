"""What a data-only model has seen: its inputs by name, their scale, and rows far outside them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reelib.cascade import case as flows

# Inputs that were tied in training may part by about this many standard deviations at no cost.
_SLACK = 0.1


def inputs(X: Any, names: list[str], gaps: bool = False) -> np.ndarray:
    """The named columns of a table, or all of an array. With `gaps`, a non-number becomes NaN."""
    if np.ndim(X) != 2 or not names:
        raise ValueError(f"the inputs have shape {np.shape(X)}; give a table of rows and columns")
    table = pd.DataFrame(X)
    if not isinstance(X, pd.DataFrame):
        if table.shape[1] != len(names):
            raise ValueError(f"the inputs have {table.shape[1]} columns, and not {len(names)}")
        table.columns = names
    values = flows.numbers(table, names)
    values[np.isinf(values)] = np.nan
    if not gaps and np.isnan(values).any():
        i, j = np.argwhere(np.isnan(values))[0]
        cell = table.rename(columns=str)[names[j]].iloc[i]
        raise ValueError(
            f"row {table.index[i]}, column {names[j]}: '{cell}' is not a number; "
            "fill it in, or leave out the row or the column"
        )
    return values


class Familiar(NamedTuple):
    """The region that the training rows cover.

    A row is far outside it if an input passes its training range by a quarter of that range (more
    when rows are few), or if its Mahalanobis distance is twice that of any training row from the
    others. The second catches inputs that are ordinary one by one, but were never seen together.
    """

    low: np.ndarray
    high: np.ndarray
    margin: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    precision: np.ndarray
    farthest: float

    @classmethod
    def of(cls, X: np.ndarray) -> "Familiar":
        rows, low, high, centre = len(X), X.min(axis=0), X.max(axis=0), X.mean(axis=0)
        varies = high - low > 1e-12 * np.abs(high)
        margin = np.where(varies, (0.25 + 5 / rows) * (high - low), 0.01 * np.abs(high))
        # An input that never varied taught nothing, so it scales to zero whatever its value.
        spread = np.where(varies, X.std(axis=0), np.inf)
        scaled = (X - centre) / spread
        precision = np.linalg.inv(scaled.T @ scaled / rows + _SLACK**2 * np.eye(len(low)))
        squares = (scaled @ precision * scaled).sum(axis=1)
        left_out = squares / np.maximum(1 - (squares + 1) / rows, 1e-9)
        return cls(low, high, margin, centre, spread, precision, float(np.sqrt(left_out.max())))

    def scaled(self, X: np.ndarray) -> np.ndarray:
        """Standardise the inputs, within bounds that single precision can hold."""
        return ((X - self.centre) / self.spread).clip(-1e6, 1e6)

    def doubts(self, X: np.ndarray, names: list[str]) -> list[str]:
        """For each row, "" or why it is far outside."""
        outside = ~((self.low - self.margin <= X) & (self.high + self.margin >= X))
        scaled = self.scaled(X)
        shares = scaled @ self.precision * scaled
        doubts = [""] * len(X)
        for i in np.flatnonzero(shares.sum(axis=1) > (2 * self.farthest) ** 2):
            odd = " and ".join(f"{names[j]} = {X[i, j]:.4g}" for j in np.argsort(-shares[i])[:2])
            doubts[i] = f"no training row is like this one; look first at {odd}"
        for i, j in np.argwhere(outside)[::-1]:
            seen = f"{self.low[j]:.4g} to {self.high[j]:.4g}"
            doubts[i] = f"{names[j]} is {X[i, j]:.4g}, far outside the training range of {seen}"
        for i, j in np.argwhere(np.isnan(X))[::-1]:
            doubts[i] = f"{names[j]} is blank or not a number"
        return doubts
