"""What reading one table and reading a log share: opening a file, and its times and labels."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from reelib.io import cells, columns, dates, grids, layout, units, workbooks
from reelib.io.account import ColumnRead, listed
from reelib.io.assays import join_bounds
from reelib.io.columns import Meaning
from reelib.io.files import naming, split_sheet
from reelib.io.grids import Grid
from reelib.io.measures import Source, check_formats, in_unit
from reelib.io.renaming import Columns, Renaming

_LABEL = re.compile(r"^(?:\+|0\d|\d{16,}$)|[<>≤≥]", re.M)


@dataclass(frozen=True)
class TimeColumn:
    """A table's times as text, the positions of the columns that gave them, and their remark.

    `date_rows` has the row in which each row's date is written, if that has a column of its own.
    `places` then say what each row is of.
    """

    text: pd.Series
    positions: list[int]
    remark: str
    date_rows: pd.Series | None = None
    places: pd.Series | None = None

    def read(self, usual_marks: set[str], rows: pd.Series | None = None) -> dates.Times:
        """The times of all the rows, or of those marked in `rows`."""
        text = self.text if rows is None else self.text[rows]
        found = dates.read_times(text, self.remark, usual_marks)
        if self.date_rows is None or self.places is None:
            return found
        return replace(found, values=dates.past_midnight(found.values, self.date_rows, self.places))


def open_grids(path: str | Path, renaming: Renaming, encoding: str | None) -> list[Grid]:
    """A text file's grid, or a workbook's. "assays.xlsx#March" chooses one sheet."""
    file, sheet = split_sheet(path)
    if file.stat().st_size > grids.MAX_BYTES:
        raise ValueError(f"the file is over the limit of {grids.MAX_BYTES // 10**6} MB; split it")
    if file.suffix.lower() in workbooks.SUFFIXES:
        found = workbooks.workbook_grids(file, sheet)
    else:
        found = [grids.text_grid(file, encoding, lambda row: layout.likeness(row, renaming))]
    if not any(grid.cells.size for grid in found):
        raise ValueError("the file is empty")
    return found


def read_renaming(given: Columns, encoding: str | None = None) -> Renaming:
    """`columns`, from a dict or from a file with a header and its name on each row."""
    if not given:
        return Renaming()
    if isinstance(given, Mapping):
        pairs = given.items()
        return Renaming({str(header).strip(): str(name).strip() for header, name in pairs if name})
    with naming(given):
        grid = open_grids(given, Renaming(), encoding)[0]
        rows = [[cell.strip() for cell in row] for row in grid.cells.tolist()]
        names: dict[str, str] = {}
        for number, (header, name, *_) in enumerate(([*row, ""] for row in rows), 1):
            header = re.sub("^'(?=[-=+@])", "", header)  # as `write_csv` guards a formula
            if not name or not names and columns.key(header) in ("header", "column", "tag", "from"):
                continue
            if names.setdefault(header, name) != name:
                raise ValueError(f"row {number}: {header[:60]} already has another name")
        if grid.cells.shape[1] < 2:
            raise ValueError("`columns` needs two columns: your header, and its name with a unit")
        return Renaming(names)


def with_cell_units(text: pd.Series, found: Meaning, header: str) -> Meaning:
    """The meaning of a header whose cells state the unit, as "20 L/h" does under "Scrub"."""
    unit = None if found.unit else cells.first_unit(text)
    if unit and unit.kind != "share" and (stated := columns.meaning(f"{header} ({unit})")).name:
        return stated
    return found


def find_time(text: pd.DataFrame, found: Sequence[Meaning]) -> TimeColumn | None:
    """The table's time: one column, or a date and a time of day in two."""
    positions = [j for j, one in enumerate(found) if one.name == "time"]
    if len(positions) > 1:
        clocks = [j for j in positions if holds(text.iloc[:, j], dates.is_clock)]
        dated = [j for j in positions if holds(text.iloc[:, j], dates.is_date)]
        with_clock = [j for j in dated if ":" in "".join(text.iloc[:100, j])]
        if len(clocks) == len(dated) == 1:
            joined = dates.with_clock(text.iloc[:, dated[0]], text.iloc[:, clocks[0]])
            remark = f"{found[dated[0]].remark} {found[clocks[0]].remark}".strip()
            is_dated = text.iloc[:, dated[0]].str.strip() != ""
            if is_dated.all():
                return TimeColumn(joined, [dated[0], clocks[0]], remark)
            date_rows = text.index.to_series().where(is_dated).ffill()
            return TimeColumn(
                joined, [dated[0], clocks[0]], remark, date_rows, _places(text, positions)
            )
        filled = [j for j in positions if holds(text.iloc[:, j], bool)]
        chosen = with_clock or filled
        if len(chosen) != 1:
            raise ValueError(
                f"the columns {listed([text.columns[j] for j in positions])} each give a time; "
                "write a time of day like 08:00, or name all but one 'ignore' in `columns`"
            )
        positions = chosen
    if not positions:
        return None
    return TimeColumn(text.iloc[:, positions[0]], positions, found[positions[0]].remark)


def _places(text: pd.DataFrame, time_positions: list[int]) -> pd.Series:
    """Each row's stage and other labels as one text. A blank label is the one above it."""
    places = pd.Series("", text.index)
    for j, (header, column) in enumerate(text.items()):
        is_label = columns.known(str(header)) == "stage" or not holds(column, cells.is_number)
        if is_label and j not in time_positions:
            places += "|" + column.mask(column == "").ffill().fillna("").astype(str)
    return places


def time_entry(file: str, text: pd.DataFrame, time: TimeColumn, read: dates.Times) -> ColumnRead:
    header = " + ".join(text.columns[j] for j in time.positions)
    name = "time (UTC)" if read.zone else "time"
    moments = read.values
    return ColumnRead(file, header, name, None, int(moments.count()), moments.min(), moments.max())


def holds(column: pd.Series, test: Callable[[str], bool]) -> bool:
    """Whether most of a column's first filled cells pass a test."""
    filled = [cell for cell in column.iloc[:200].tolist() if cell.strip()][:20]
    return 2 * sum(map(test, filled)) > len(filled)


def usual_marks(text: pd.DataFrame, measured: Collection[int], separator: str) -> set[str]:
    """The file's decimal mark, as reelib's columns show it, or else the others, or the format."""
    top = text.iloc[: 1000 if separator else 0]
    shown = [cells.decimal_marks(cells.joined(column)) for _, column in top.items()]
    if marks := {mark for j in measured for mark in shown[j]}:
        return marks if len(marks) == 1 else set()
    if set().union(*shown) == {","} and separator != ",":
        return {","}
    if separator == ";":  # where that separates, a point usually marks thousands
        return {","} | set().union(*shown)
    return {"."}


def own_numbers(column: pd.Series, source: Source) -> tuple[cells.Numbers, pd.Series]:
    """A column of the user's own, in the unit that its header states, or else its cells."""
    numbers = cells.read_numbers(column, source.usual_marks)
    stated = units.split_unit(str(column.name))[1]
    if not numbers.units:
        check_formats(numbers.values, stated, source)
        return numbers, numbers.values.astype("int64") if numbers.is_whole else numbers.values
    first = next(iter(numbers.units))
    is_share = stated is not None and "share" in stated.kind and first.kind == "share"
    unit = stated if stated and (stated.kind == first.kind or is_share) else first
    for other, rows in numbers.units.items():
        if other.kind != first.kind:
            cells.reject(column, int(rows.argmax()), f"is not in {unit}, as others here are")
    is_bare = (numbers.values.fillna(0) != 0) & (sum(numbers.units.values()) == 0)
    if unit is not stated and is_bare.any():
        cells.reject(column, int(is_bare.argmax()), "has no unit, though others in its column do")
    return numbers, in_unit(numbers, unit)


def asked_column(
    column: pd.Series, name: str, source: Source
) -> tuple[pd.Series, pd.Series, ColumnRead]:
    """A column of the user's own that a job needs as numbers or bounds: as it should be written
    back, its values, and its entry in the account."""
    numbers, values = own_numbers(column, source)
    entry = ColumnRead(
        file=source.file,
        header=str(column.name),
        name=name,
        unit=units.split_unit(str(column.name))[1] or next(iter(numbers.units), None),
        count=int(values.count()),
        low=values.min(),
        high=values.max(),
        bounds=int(numbers.side.abs().sum()),
    )
    return numbers.spelt, join_bounds(values, numbers.side), entry


def own_column(column: pd.Series, name: str, source: Source) -> tuple[pd.Series, pd.Series]:
    """A column that reelib does not compute with, as it should be written back, and as values:
    numbers if it holds nothing else, or text."""
    with suppress(ValueError):
        numbers, values = own_numbers(column, source)
        text = "\n".join(numbers.spelt.tolist())
        has_commas = "," in source.usual_marks
        # In a file with decimal points, "1,2" is a list.
        is_list = not has_commas and "," in cells.decimal_marks(cells.joined(column))
        # Samples 1.1 and 1.10 are two samples, and "3N" is a grade.
        is_label = name in ("sample", "case") and (values.dtype == float or numbers.units)
        is_label = is_label or any("share" not in unit.kind for unit in numbers.units)
        is_blank = not text.strip() and "".join(column)
        if not (is_list or is_label or is_blank or _LABEL.search(text)):
            return numbers.spelt.where(
                numbers.spelt != "", column
            ) if has_commas else column, values
    labels = column.str.strip() if name in columns.OTHERS else column
    return column, labels.where(labels != "").astype("str").where(labels != "")
