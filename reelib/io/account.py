"""How each column of the user's files was read, and the way back to the user's units."""

from dataclasses import dataclass, field

import pandas as pd

from reelib.io import units
from reelib.io.units import Unit

# For each meter's column, the word by which a header with another unit names it.
_STREAMS = {"feed_l_min": "feed", "organic_l_min": "organic", "scrub_l_min": "scrub"}


@dataclass(frozen=True)
class ColumnRead:
    """One column, or one tag of a long table. `low` and `high` are in the user's own unit."""

    file: str
    header: str
    name: str
    unit: Unit | None
    count: int
    low: float | pd.Timestamp
    high: float | pd.Timestamp
    bounds: int = 0
    status_words: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Account:
    """What a report must tell about the reading of its tables.

    `queries` are sentences about values that were read but look wrong. `unused` are the headers,
    tags and sheets that reelib has no name for.
    """

    columns: list[ColumnRead]
    queries: list[str]
    unused: list[str]

    def table(self) -> pd.DataFrame:
        """A row of text for each column read: its file, header, name, unit, range and count."""
        rows = [
            {
                "file": column.file,
                "column": column.header,
                "read as": column.name,
                "unit": str(column.unit or ""),
                "range": _range(column),
                "values": _counts(column),
            }
            for column in self.columns
        ]
        table = pd.DataFrame(rows, columns=["file", "column", "read as", "unit", "range", "values"])
        return table if table["file"].nunique() > 1 else table.drop(columns="file")

    def unit(self, name: str) -> Unit:
        """The unit in which to give an answer for a flow, a strength or a share.

        It is the user's own, where a factor alone leads back to it.
        """
        standard = units.FRACTION
        if name.endswith(("_l_min", "_mol_l")):
            standard = units.L_MIN if name.endswith("_l_min") else units.MOL_L
        stated = [column.unit for column in self.columns if column.name == name and column.unit]
        return next((unit for unit in stated if unit.kind == standard.kind), standard)

    def with_user_units(self, answers: pd.DataFrame) -> pd.DataFrame:
        """The answers, with `scrub (m³/h)` beside `scrub_l_min` if the user's files had m³/h.

        A column such as `scrub_l_min_low` gains `scrub_low (m³/h)`.
        """
        columns = {}
        for header, values in answers.items():
            columns[header] = values
            for name, stream in _STREAMS.items():
                unit = self.unit(name)
                if str(header).startswith(name) and unit.per_standard != 1:
                    suffix = str(header).removeprefix(name)
                    columns[f"{stream}{suffix} ({unit.label})"] = unit.from_standard(values)
        return pd.DataFrame(columns, answers.index)


def _range(column: ColumnRead) -> str:
    if not column.count:
        return ""
    spec = "%Y-%m-%d %H:%M" if isinstance(column.low, pd.Timestamp) else ".6g"
    low, high = format(column.low, spec), format(column.high, spec)
    return low if low == high else f"{low} to {high}"


def _counts(column: ColumnRead) -> str:
    text = f"{column.count:,}"
    if column.bounds:
        text += f", with {column.bounds:,} as bounds"
    if column.status_words:
        commonest = sorted(column.status_words.items(), key=lambda pair: -pair[1])
        listed = [f"{word[:30]} ×{count:,}" for word, count in commonest[:3]]
        listed += ["…"] * (len(commonest) > 3)
        total = sum(column.status_words.values())
        text += f"; {total:,} missing by status ({', '.join(listed)})"
    return text
