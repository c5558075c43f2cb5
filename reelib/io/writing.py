"""CSV files that are safe to open in a spreadsheet."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from reelib.io.cells import is_number

# Excel's sheets hold 1,048,576.
SPREADSHEET_ROWS = 1_000_000


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        runs = isinstance(cell, str) and re.match(r"\s*[-=+@]\s*\S", cell)
        return f"'{cell}" if runs and not is_number(cell) else cell

    words = table.select_dtypes(exclude=["number", "bool", "datetime"])
    safe = table.copy(deep=False)
    for name, column in words.items():
        safe[name] = column.map(inert)
    # Excel takes a file for UTF-8 only if it has a byte-order mark.
    plain = "".join(map(str, [*table, *words.to_numpy().ravel()])).isascii()
    safe.rename(columns=inert).to_csv(
        path, index=False, lineterminator="\r\n", encoding="utf-8" if plain else "utf-8-sig"
    )
