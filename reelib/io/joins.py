"""Joining a log's tables on time or on case, so that no value is lost or counted twice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reelib.io import columns
from reelib.io.log_parts import KEYS
from reelib.io.units import plain

# A year of one-minute flows beside 380 columns of assays; 1.6 GB.
MAX_LOG_CELLS = 200_000_000


@dataclass(frozen=True)
class Table:
    """One file or sheet, in standard units. If it was wide, its index is its rows' numbers."""

    file: str
    rows: pd.DataFrame
    is_wide: bool
    has_zone: bool


def join(tables: Sequence[Table]) -> pd.DataFrame:
    """One table, sorted by time.

    Rows of different tables become one row if they share a time and case, unless they give one
    column two values. A table's own rows are never merged, since each may be a steady state. A
    lone row with no time or case, such as a sheet of settings, holds for all rows.
    """
    settings = [table for table in tables if _is_settings(table)]
    if len(settings) == len(tables):
        settings = settings[1:]
    tables = [table for table in tables if not any(table is other for other in settings)]
    if not tables:
        return pd.DataFrame()
    _check_times(tables)
    keys = [name for name in KEYS if all(name in table.rows for table in tables)]
    if len(tables) == 1:
        joined = tables[0].rows
    elif keys:
        joined = _on_keys([table.rows for table in tables], keys)
    else:
        joined = _stacked(tables)
    if "time" in joined:
        joined = joined.sort_values("time", kind="stable")
    for table in settings:
        for name, value in table.rows.iloc[0].dropna().items():
            joined = joined.assign(
                **{name: joined[name].fillna(value) if name in joined else value}
            )
    return joined if len(tables) == 1 and tables[0].is_wide else _labelled(joined)


def check_size(height: int, width: int) -> None:
    if height * width > MAX_LOG_CELLS:
        raise ValueError(
            f"the log would have {height:,} rows of {width:,} columns, over the limit of "
            f"{MAX_LOG_CELLS:,} cells; export the flows less often, or give a shorter period"
        )


def _is_settings(table: Table) -> bool:
    return len(table.rows) == 1 and all(map(columns.is_operating, table.rows))


def _check_times(tables: Sequence[Table]) -> None:
    """Stop where two tables' times may be on different clocks."""
    timed = [table for table in tables if "time" in table.rows and len(table.rows)]
    is_dated = [pd.api.types.is_datetime64_any_dtype(table.rows["time"]) for table in timed]
    if any(is_dated) and not all(is_dated):
        raise ValueError(
            f"{timed[is_dated.index(False)].file}, column time: it holds plain numbers, and "
            f"{timed[is_dated.index(True)].file} dates; name it 'time (excel)' or 'time (unix)'"
        )
    has_zone = [table.has_zone for table in timed]
    if any(has_zone) and not all(has_zone):
        raise ValueError(
            f"{timed[has_zone.index(False)].file}, column time: it states no time zone, and "
            f"{timed[has_zone.index(True)].file} does; name it with its zone, as in "
            "'time (UTC+8)', in the header or in `columns`"
        )


def _stacked(tables: Sequence[Table]) -> pd.DataFrame:
    """Tables with no time or case can only follow each other, and must then have one layout."""
    operating = [{name for name in table.rows if columns.is_operating(name)} for table in tables]
    if any(names != operating[0] for names in operating) or not operating[0]:
        lone = next((t for t in tables if not set(KEYS) & set(t.rows)), tables[-1])
        raise ValueError(
            f"{lone.file}: it has no column time or case in common with the other tables, so they "
            "cannot be joined; add one, or name yours in `columns`"
        )
    return pd.concat([table.rows for table in tables], ignore_index=True)


def _on_keys(tables: list[pd.DataFrame], keys: list[str]) -> pd.DataFrame:
    """Join on a label for each key, plus the number of keys for each time that it comes again."""
    everything = pd.concat([table[keys] for table in tables], ignore_index=True)
    if "case" in keys:
        everything["case"] = everything["case"].map(_case_label)
    codes = everything.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    n_keys = int(codes.max(initial=0)) + 1
    check_size(n_keys, len({name for table in tables for name in table}))

    joined: dict[str, pd.Series] = {}
    starts = np.cumsum([len(table) for table in tables])[:-1]
    for table, code in zip(tables, np.split(codes, starts), strict=True):
        labels = code + n_keys * pd.Series(code).groupby(code).cumcount().to_numpy()
        while (clashes := _clashes(joined, table.drop(columns=keys), labels)).any():
            labels += n_keys * np.isin(code, code[clashes])
        for name, column in table.set_axis(labels).items():
            recorded = column if name in keys else column.dropna()
            if name in joined:
                added = recorded[~recorded.index.isin(joined[name].index)]
                recorded = pd.concat([joined[name], added]) if len(added) else joined[name]
            joined[str(name)] = recorded
    labels = joined[keys[0]].index.to_numpy()
    index = pd.Index(labels[np.lexsort((labels, labels % n_keys))])
    order = sorted(joined, key=lambda name: name not in KEYS)
    return pd.DataFrame({name: joined[name].reindex(index) for name in order}, copy=False)


def _case_label(case: object) -> str:
    """A case as text, so that 7 and 7.0, or "Run A" and "run a", are one."""
    return plain(str(case)).removesuffix(".0")


def _clashes(joined: dict[str, pd.Series], table: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    """Whether each row of the table would land on another value of one of its columns."""
    clashes = np.zeros(len(table), dtype=bool)
    for name in joined.keys() & set(table):
        before, now = joined[name].reindex(labels), table[name].set_axis(labels)
        clashes |= (before.notna() & now.notna() & (before != now)).to_numpy()
    return clashes


def _labelled(joined: pd.DataFrame) -> pd.DataFrame:
    for name in reversed(KEYS):
        if name in joined and joined[name].is_unique and joined[name].notna().all():
            return joined.set_axis(pd.Index(joined[name]).rename(None))
    return joined.set_axis(pd.RangeIndex(1, len(joined) + 1))
