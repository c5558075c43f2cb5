"""Assay values as a laboratory reports them: a number, a bound such as "<0.01", or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

BELOW, EXACT, ABOVE = -1, 0, 1


@dataclass(frozen=True)
class Assays:
    """Assays by row and output. `side` is -1 for "<value", +1 for ">value" and 0 otherwise."""

    names: list[str]
    values: np.ndarray
    side: np.ndarray

    @property
    def exact(self) -> np.ndarray:
        """The values, with each bound counted as an assay that was not taken."""
        return np.where(self.side == EXACT, self.values, np.nan)


def read_assays(y: Any) -> Assays:
    """Split targets into numbers and bounds.

    >>> read_assays(pd.DataFrame({"organic_15": ["<0.01", 0.2, None]})).side.ravel()
    array([-1,  0,  0], dtype=int8)
    """
    table = y if isinstance(y, pd.DataFrame) else pd.DataFrame(y)
    numeric = np.array([dtype.kind in "fiub" for dtype in table.dtypes.tolist()], bool)
    values = np.empty(table.shape, order="F")
    side = np.zeros(table.shape, dtype=np.int8, order="F")
    values[:, numeric] = (table if numeric.all() else table.loc[:, numeric]).to_numpy(float)
    for j in np.flatnonzero(~numeric):
        column = table.iloc[:, j]
        rows = np.flatnonzero(column.notna())
        text = np.array([str(cell).strip() for cell in column.iloc[rows]], dtype=object)
        rows, text = rows[text != ""], text[text != ""]
        read, side[rows, j] = split_bounds(text.tolist())
        values[:, j] = np.nan
        values[rows, j] = np.where(np.isnan(read), np.inf, read)
    if (unread := np.isinf(values)).any():
        j, row = np.argwhere(unread.T)[0]
        raise ValueError(
            f"row {table.index[row]}, column {table.columns[j]}: '{str(table.iloc[row, j])[:60]}' "
            "is not an assay; give a number, a bound such as <0.01, or leave it blank"
        )
    return Assays([str(name) for name in table.columns.tolist()], values, side)


def split_bounds(cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's number, or NaN if it has none, and the side of it on which the value lies."""
    first = np.array(cells, dtype="U1")
    side = ABOVE * np.isin(first, [">", "≥"]) + BELOW * np.isin(first, ["<", "≤"])
    return np.array([_number(cell) for cell in cells], dtype=float), side.astype(np.int8)


def join_bounds(values: pd.Series, side: pd.Series) -> pd.Series:
    """The inverse of `split_bounds`: numbers, with each bound as text.

    >>> join_bounds(pd.Series([0.01, 0.2]), pd.Series([-1, 0])).tolist()
    ['<0.01', 0.2]
    """
    is_bound = ((side != EXACT) & values.notna()).to_numpy()
    if not is_bound.any():
        return values
    cells = values.to_numpy(dtype=object, copy=True)
    cells[is_bound] = [
        f"{'<' if sign == BELOW else '>'}{value:.12g}"
        for value, sign in zip(values[is_bound], side[is_bound], strict=True)
    ]
    return pd.Series(cells, values.index, name=values.name, dtype=object)


def _number(cell: str) -> float:
    try:
        return float(cell.lstrip("<>≤≥= ")) if cell and "_" not in cell else np.nan
    except ValueError:
        return np.nan
