"""How each column of the user's files was read, and the way back to the user's units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from reelib.io import units
from reelib.io.columns import is_of_sample
from reelib.io.units import Unit

# Past this many assays, the account gives a row to each element and not to each stage.
MOST_ASSAYS_LISTED = 24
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

    columns: list[ColumnRead] = field(default_factory=list)
    queries: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)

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
            for column in _condensed(self.columns)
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


def listed(names: Sequence[object], most: int = 8) -> str:
    """Names for a message, which stays short however many there are.

    >>> listed(range(12), most=2)
    '0, 1 and 10 more'
    """
    shown = ", ".join(str(name)[:40] for name in names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def _condensed(columns: list[ColumnRead]) -> list[ColumnRead]:
    """The columns, with a survey's many stages taken together for each phase and element."""
    if sum(is_of_sample(column.name) for column in columns) <= MOST_ASSAYS_LISTED:
        return columns
    groups: dict[object, list[ColumnRead]] = {}
    for number, column in enumerate(columns):
        like = column.file, re.sub(r"\d+", "", column.name), column.unit
        groups.setdefault(like if is_of_sample(column.name) else number, []).append(column)
    return [_together(group) if group[1:] else group[0] for group in groups.values()]


def _together(group: list[ColumnRead]) -> ColumnRead:
    first, last = group[0], group[-1]
    return replace(
        first,
        header=f"{first.header} and {len(group) - 1} like it",
        name=f"{first.name} … {last.name}",
        count=sum(column.count for column in group),
        low=pd.Series([column.low for column in group]).min(),
        high=pd.Series([column.high for column in group]).max(),
        bounds=sum(column.bounds for column in group),
        status_words=dict(sum((Counter(column.status_words) for column in group), Counter())),
    )


def _range(column: ColumnRead) -> str:
    if not column.count:
        return ""
    low, high = _written(column.low), _written(column.high)
    return low if low == high else f"{low} to {high}"


def _written(value: float | pd.Timestamp) -> str:
    """To the minute or to six figures, with no exponent."""
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d %H:%M}"
    return np.format_float_positional(float(f"{round(value, 12):.6g}"), trim="-")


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
