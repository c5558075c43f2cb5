"""Assay values as a laboratory reports them: a number, a bound such as "<0.01", or nothing."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Assays(NamedTuple):
    """Assays by row and output. `side` is -1 for "<value", +1 for ">value" and 0 otherwise."""

    names: list[str]
    values: np.ndarray
    side: np.ndarray

    @property
    def exact(self) -> np.ndarray:
        """The values, with each bound counted as an assay that was not taken."""
        return np.where(self.side == 0, self.values, np.nan)


def read_assays(y: Any) -> Assays:
    """Split targets into numbers and bounds.

    >>> read_assays(pd.DataFrame({"organic_15": ["<0.01", 0.2, None]})).side.ravel()
    array([-1,  0,  0])
    """
    table = pd.DataFrame(y)
    values, side = np.empty(table.shape), np.zeros(table.shape, dtype=int)
    for j, (name, column) in enumerate(table.items()):
        numbers = column
        if not pd.api.types.is_numeric_dtype(column):
            text = column.astype("string").str.strip().fillna("")
            side[:, j] = text.str.match("[>≥]").astype(int) - text.str.match("[<≤]").astype(int)
            numbers = pd.to_numeric(text.str.lstrip("<>≤≥= "), errors="coerce")
            column = text.mask(text == "")
        values[:, j] = numbers.to_numpy(dtype=float, na_value=np.nan)
        bad = np.flatnonzero(column.notna().to_numpy() & ~np.isfinite(values[:, j]))
        if bad.size:
            raise ValueError(
                f"row {table.index[bad[0]]}, column {name}: '{column.iloc[bad[0]]}' is not an "
                "assay; give a number, a bound such as <0.01, or leave it blank"
            )
    return Assays([str(name) for name in table.columns], values, side)
