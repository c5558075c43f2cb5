"""A plant's log: any number of files and sheets, joined into one table in standard units."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from reelib.io import cells
from reelib.io import columns as names
from reelib.io.account import Account, ColumnRead
from reelib.io.assays import read_assays
from reelib.io.elements import oxide_mass
from reelib.io.tables import read_sheet, write_csv


@dataclass(frozen=True)
class Log:
    """A log, with the account of how its files were read."""

    table: pd.DataFrame
    account: Account

    def held(self) -> pd.DataFrame:
        """The table with each row's operating point filled in from the last one recorded."""
        operating = [name for name in self.table if names.is_operating(name)]
        return self.table.assign(**self.table[operating].ffill())

    def require(self, needed: Sequence[str], draft: str | Path | None = None) -> None:
        """Stop if a column is missing, and write a draft of the `columns` file to `draft`."""
        if missing := [name for name in needed if name not in self.table]:
            if draft:
                write_csv(pd.DataFrame({"header": self.account.unused, "name": ""}), draft)
            raise ValueError(f"there is no column {missing[0]}")


def read_log(
    *files: str | Path,
    columns: Mapping[str, str] | str | Path | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a plant's files into one table, sorted by `time`, in the standard columns and units."""
    return open_log(files, columns=columns, encoding=encoding).table.reset_index(drop=True)


def open_log(
    files: str | Sequence[str | Path],
    columns: Mapping[str, str] | str | Path | None = None,
    encoding: str | None = None,
    numeric: Collection[str] = (),
) -> Log:
    """Read a log for a job. `files` may be one text, with commas between the paths."""
    if columns or encoding:
        raise NotImplementedError("columns and encoding are not read yet")
    tables, read, unused = [], [], []
    for file in files.split(",") if isinstance(files, str) else files:
        table = read_sheet(file, numeric).values
        unused += [name for name in table if not names.known(name) and name not in numeric]
        table = table.drop(columns=unused, errors="ignore")
        for name in table.columns.difference(names.OTHERS, sort=False):
            values = pd.Series(read_assays(table[name]).values[:, 0])
            extent = values.count(), values.min(), values.max()
            read.append(ColumnRead(Path(file).name, name, name, None, *extent))
        oxides = [name for name in table if name.startswith("oxide_")]
        moles = table[oxides] / [oxide_mass(name[6:]) for name in oxides]
        feed = moles.div(moles.sum(axis=1), axis=0).rename(columns=lambda n: f"feed_{n[6:]}")
        table = table.drop(columns=oxides).assign(**feed)
        tables.append(table.assign(time=cells.times(table["time"])) if "time" in table else table)
    joined = tables[0]
    if len(tables) > 1:
        joined = pd.concat(tables).groupby("time", as_index=False).first()
    return Log(joined, Account(read, [], unused))
