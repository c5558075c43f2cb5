"""A plant's log: any number of files and sheets, joined into one table in standard units."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, timezone
from pathlib import Path

import pandas as pd

from reelib.io import columns as names
from reelib.io import compositions, feeds, joins, layout, missing, sources
from reelib.io.account import Account, listed
from reelib.io.assays import join_bounds
from reelib.io.elements import ELEMENTS
from reelib.io.files import naming, split_sheet
from reelib.io.log_parts import Part, PartReader
from reelib.io.queries import implausible
from reelib.io.renaming import Columns, Renaming


@dataclass(frozen=True)
class Log:
    """A log, with the account of how its files were read.

    The table's index names its rows in messages: a lone wide table's row numbers, or else each
    row's time or case where those are all different. If the files state a zone, the times are in
    UTC, and `zone` is the plant's own.
    """

    table: pd.DataFrame
    account: Account
    renaming: Renaming
    zone: timezone | None = None

    def on_clock(self, zone: timezone | None) -> pd.DataFrame:
        """The table with its times in a zone, if the files state theirs."""
        if self.zone is None:
            return self.table
        return self.table.assign(time=self.table["time"].dt.tz_localize(UTC).dt.tz_convert(zone))

    def held(self) -> pd.DataFrame:
        """The table with each row's operating point filled in from the last one recorded.

        Rows that have a `case` take only from their own case, and rows with no time from none.
        """
        operating = self.table[[name for name in self.table if names.is_operating(name)]]
        if "case" in self.table and self.table["case"].notna().all():
            return self.table.assign(**operating.groupby(self.table["case"]).ffill())
        return self.table.assign(**operating.ffill()) if "time" in self.table else self.table

    def require(self, needed: Sequence[str], draft: str | Path | None = None) -> None:
        """Stop if a column is missing, and write a draft of the `columns` file to `draft`.

        Besides names, "feed" asks for the feed's composition, and "assay" for any assay.
        """
        recorded = [name for name in self.table if self.table[name].notna().any()]
        missing.require(needed, recorded, self.account.unused, self.renaming, draft)
        if "time" in needed and pd.api.types.is_numeric_dtype(self.table["time"]):
            raise ValueError(
                "column time: it holds plain numbers; say what they count, as in 'time (h)', "
                "'time (unix)' or 'time (excel)', in the header or in `columns`"
            )


def read_log(
    *files: str | Path, columns: Columns = None, encoding: str | None = None
) -> pd.DataFrame:
    """Read a plant's files into one table, sorted by `time`, in the standard columns and units.

    Every sheet of every file is read, long tables are pivoted, and all are joined on `time` or
    `case`. Flows become L/min, strengths mol/L, and compositions mole fractions, with a bound
    such as "<0.01" as text. A blank is "not recorded". A time comes twice where two values of one
    column share it. Columns that reelib has no name for are left out; they, and values that no
    plant has, give a warning.

    Parameters
    ----------
    *files
        CSV, TSV or Excel files, or a photo model's predictions. "lab.xlsx#March" is one sheet.
    columns
        Your headers or tags, each with a standard name and a unit, as in
        ``{"FIC-204.PV": "scrub (m3/h)"}``; or a file with the two in its first two columns.
    encoding
        That of the text files that are not UTF-8, such as "gbk" or "cp1252".

    Raises
    ------
    ValueError
        Where a file can be read in two ways, or not at all. It names the file, row and column.
    """
    log = open_log(files, columns=columns, encoding=encoding)
    unused = log.account.unused
    if not len(log.table):
        raise ValueError(
            f"reelib knows none of the columns or tags ({listed(unused)}); name them in `columns`, "
            "as in {'FIC-204.PV': 'scrub (m3/h)'}"
        )
    notes = [f"Not recognised, and left out: {listed(unused)}. Name them in `columns`."]
    for query in log.account.queries + notes * bool(unused):
        warnings.warn(query, stacklevel=2)
    return log.table.reset_index(drop=True)


def open_log(
    files: str | Path | Sequence[str | Path],
    columns: Columns = None,
    encoding: str | None = None,
    numeric: Collection[str] = (),
) -> Log:
    """Read a log for a job. `files` may be one text, with commas between the paths.

    The columns of the user's own that are named in `numeric` are kept, and must be there.
    """
    renaming = sources.read_renaming(columns, encoding)
    account = Account()
    parts = []
    for path in _paths(files):
        parts += _read_file(path, renaming, encoding, numeric, account)
    table = joins.join(_in_standard_units(parts, account))
    _check_photo_shares(parts, table)
    table = compositions.with_strengths(table, hold="time" in table)
    if "loading_mol_l" in table:
        table = table.drop(columns=names.SAPONIFICATION, errors="ignore")
    account.queries.extend(implausible(table) + _without_hours(parts))
    account.unused[:] = dict.fromkeys(account.unused)
    log = Log(table, account, renaming, _plant_zone(parts))
    log.require(list(numeric))
    return log


def _plant_zone(parts: list[Part]) -> timezone | None:
    """The latest record's zone. Historians keep UTC anywhere, so any other zone comes first."""
    zoned = [part for part in parts if part.zone]
    if not zoned:
        return None
    return max(zoned, key=lambda part: (part.zone != UTC, part.others["time"].max())).zone


def _without_hours(parts: list[Part]) -> list[str]:
    """Query the tables that have only dates, where the others have times of day."""
    is_daily = {}
    for part in parts:
        if pd.api.types.is_datetime64_any_dtype(times := part.others.get("time")):
            is_daily[part.file] = (times == times.dt.normalize()).all()
    if all(is_daily.values()):
        return []
    daily = [file for file in is_daily if is_daily[file]]
    return [f"{file}: its dates have no time of day, and are taken as midnight." for file in daily]


def _check_photo_shares(parts: list[Part], table: pd.DataFrame) -> None:
    """A camera sees Pr and Nd but not La and Ce, so its "Nd %" may be a share of either total."""
    fed = [element for element in ELEMENTS if f"feed_{element}" in table]
    read = [(part.file, one.name) for part in parts if part.is_from_photos for one in part.measures]
    for file, name in read:
        assay = names.parse_assay(name)
        if name in table and assay and len(assay.elements) == 1 and not assay.among and fed[2:]:
            element = assay.elements[0]
            raise ValueError(
                f"{file}: with {', '.join(fed)} in the feed, the photos' {element} could be a "
                "share of Pr + Nd or of the total; say which in a column `among`, or in `columns` "
                f"as '{element} in PrNd (%)' or '{element} in {''.join(fed)} (%)'"
            )


def _paths(files: str | Path | Sequence[str | Path]) -> list[str | Path]:
    if isinstance(files, str) and not split_sheet(files)[0].is_file():
        files = [name.strip() for name in files.split(",") if name.strip()]
    paths = [files] if isinstance(files, str | Path) else list(files)
    if not paths:
        raise ValueError("give one or more files")
    for path in paths:
        if not isinstance(path, str | Path):
            raise TypeError(f"give each file as its own path, not as a {type(path).__name__}")
    return paths


def _read_file(
    path: str | Path,
    renaming: Renaming,
    encoding: str | None,
    numeric: Collection[str],
    account: Account,
) -> list[Part]:
    """The tables in a file. A workbook's sheets of notes and the like are passed over."""
    file = split_sheet(path)[0]
    with naming(path):
        grids = sources.open_grids(path, renaming, encoding)
    hits = [layout.best_likeness(grid, renaming)[0] for grid in grids]
    parts = []
    for grid, n_known in zip(grids, hits, strict=True):
        label = f"{file.name}#{grid.sheet}" if grids[1:] else Path(path).name
        title = grid.sheet or file.stem
        is_doubtful = n_known < min(2, max(hits))
        if is_doubtful and not n_known and grid.cells.shape[1] < 2:
            continue
        reader = PartReader(label, title, renaming, numeric, Account())
        try:
            with naming(label):
                parts += reader.read(layout.find_table(grid, renaming))
        except ValueError as error:
            if not is_doubtful:
                raise
            account.queries.extend([f"A sheet was left out. {error}."] if n_known else [])
        else:
            account.columns.extend(reader.account.columns)
            account.queries.extend(reader.account.queries)
            account.unused.extend(reader.account.unused)
    return parts


def _in_standard_units(parts: list[Part], account: Account) -> list[joins.Table]:
    """Convert each table, the feed's first, since the others' conversions may need it."""
    for number, part in enumerate(parts):
        with naming(part.file):
            measures, queries = feeds.convert_feed(part.measures)
        parts[number] = replace(part, measures=measures)
        account.queries.extend(f"{part.file}: {query}" for query in queries)
    feed = feeds.Feed.of(one for part in parts for one in part.measures)
    tables = []
    for part in parts:
        with naming(part.file):
            measures, queries = compositions.convert_others(part.measures, feed)
        account.queries.extend(f"{part.file}: {query}" for query in queries)
        values = {one.name: join_bounds(one.values, one.side) for one in measures}
        joins.check_size(len(part.others), len(values))
        rows = pd.concat([part.others, pd.DataFrame(values, part.others.index)], axis=1)
        tables.append(joins.Table(part.file, rows, part.is_wide, part.zone is not None))
    return tables
