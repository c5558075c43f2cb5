"""The inputs of SAE-MBDFFN, and the rows that it refuses. The paper has no such check."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from reelib.cascade.case import numbers
from reelib.outliers import Ellipsoid, Range, leave_one_out_ellipsoid
from reelib.papers.training import Scale


def as_table(X: Any) -> pd.DataFrame:
    """A table as it is, or an array of rows and columns as a table."""
    if issparse(X):
        raise ValueError("the inputs are a sparse matrix; give X.toarray()")
    rows = X if isinstance(X, pd.DataFrame) else np.asarray(X)
    if rows.ndim != 2 or not rows.shape[1]:
        raise ValueError(f"the inputs have shape {rows.shape}; give a table of rows and columns")
    if isinstance(rows, np.ndarray) and np.iscomplexobj(rows):
        raise ValueError("Complex data not supported; give real numbers")
    return pd.DataFrame(rows)


def inputs(X: Any, names: list[str], gaps: bool = False) -> np.ndarray:
    """The named columns of a table, or all of an array. With `gaps`, a non-number becomes NaN."""
    table = as_table(X)
    if not isinstance(X, pd.DataFrame):
        if table.shape[1] != len(names):
            raise ValueError(f"the inputs have {table.shape[1]} columns, and not {len(names)}")
        table.columns = names
    values = numbers(table, names)
    values[np.isinf(values)] = np.nan
    if not gaps and np.isnan(values).any():
        i, j = np.argwhere(np.isnan(values))[0]
        cell = table.rename(columns=str)[names[j]].iloc[i]
        raise ValueError(
            f"row {table.index[i]}, column {names[j]}: '{cell}' is not a number; "
            "fill it in, or leave out the row or the column"
        )
    return values


@dataclass(frozen=True)
class Domain:
    """The applicability domain: the region that the training rows cover, and their scale.

    A row is far outside it if an input passes its training `range`, or if, once standardised, it
    leaves the `ellipsoid`. The second catches inputs that are ordinary one by one, but were never
    seen together.
    """

    names: list[str]
    scale: Scale
    range: Range
    ellipsoid: Ellipsoid

    @classmethod
    def of(cls, X: np.ndarray, names: list[str]) -> Self:
        """The domain of these training rows."""
        scale = Scale.of(X)
        return cls(names, scale, Range.of(X), leave_one_out_ellipsoid(scale.standardise(X)))

    def doubts(self, X: np.ndarray) -> list[str]:
        """For each row, "" or why it is far outside."""
        outside, standardised = self.range.outside(X), self.scale.standardise(X)
        doubts = [""] * len(X)
        for i in np.flatnonzero(self.ellipsoid.outside(standardised)):
            most = np.argsort(-self.ellipsoid.contributions(standardised[i]))[:2]
            odd = " and ".join(f"{self.names[j]} = {X[i, j]:.4g}" for j in most)
            doubts[i] = f"no training row is like this one; look first at {odd}"
        # Backwards, so that a row's first fault is the one that stays.
        for i, j in np.argwhere(outside)[::-1]:
            seen = f"training range of {self.range.low[j]:.4g} to {self.range.high[j]:.4g}"
            doubts[i] = f"{self.names[j]} is {X[i, j]:.4g}, far outside the {seen}"
        for i, j in np.argwhere(np.isnan(X))[::-1]:
            doubts[i] = f"{self.names[j]} is blank or not a number"
        return doubts
