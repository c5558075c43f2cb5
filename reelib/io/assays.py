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
    array([-1,  0,  0])
    """
    table = pd.DataFrame(y)
    values, side = np.full(table.shape, np.nan), np.zeros(table.shape, dtype=int)
    for j, (name, column) in enumerate(table.items()):
        rows = np.flatnonzero(column.notna())
        if pd.api.types.is_numeric_dtype(column):
            values[:, j] = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            text = np.array([str(cell).strip() for cell in column.iloc[rows]], dtype=object)
            rows, text = rows[text != ""], text[text != ""]
            values[rows, j], side[rows, j] = split_bounds(text.tolist())
        for row in rows[~np.isfinite(values[rows, j])]:
            raise ValueError(
                f"row {table.index[row]}, column {name}: '{str(column.iloc[row])[:60]}' is not an "
                "assay; give a number, a bound such as <0.01, or leave it blank"
            )
    return Assays([str(name) for name in table.columns], values, side)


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
