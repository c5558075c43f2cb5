"""CSV, TSV and Excel tables as people save them, and CSV files that are safe to open."""

import csv
import io
import re
import zipfile
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from reelib.io import cells, columns
from reelib.io.files import naming, split_sheet

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
MAX_CELLS = 20_000_000
HEADER_WITHIN = 50
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252"]
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}

_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?%?\s*")
_LABEL = re.compile(r"^(?:\+|0\d|\d{16,}$)|[%<>≤≥]", re.M)
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|mean|average|avg|合计|总计|平均值?)\W*", re.I)

Rows = list[list[str]]


class Sheet(NamedTuple):
    """A table, labelled by the row numbers that a spreadsheet shows for its file.

    `written` has the same cells as text, to be passed on unchanged. `per_cent` names the columns
    that were marked with a % sign, and are fractions in `values`.
    """

    values: pd.DataFrame
    written: pd.DataFrame
    per_cent: list[str]

    def beside(self, results: pd.DataFrame) -> pd.DataFrame:
        """The file's rows, then the results. A column whose name they take gains `_given`."""
        taken = [*self.written, *results]

        def free(name: str) -> str:
            return free(f"{name}_given") if name in taken else name

        marked = self.written.rename(columns={name: f"{name} %" for name in self.per_cent})
        return marked.rename(columns={name: free(name) for name in results}).join(results)


def read_table(path: str | Path) -> pd.DataFrame:
    """Read a CSV, TSV or Excel table, or raise a ValueError that names the file, row and column.

    Title rows and blank rows are skipped, reelib's columns get their usual names whatever their
    spelling, `time` becomes dates, and `photo` is resolved against the file's folder. A bound such
    as "<0.01" stays text, as do labels such as "007". Give "assays.xlsx#March" to choose a sheet.
    """
    sheet = read_sheet(path)
    if "time" in sheet.values:
        with naming(path):
            sheet.values["time"] = cells.times(sheet.values["time"])
    return sheet.values.reset_index(drop=True)


def read_sheet(path: str | Path, numeric: Collection[str] = ()) -> Sheet:
    """Read a table for a job. The columns named in `numeric` must be there, and hold numbers."""
    file, tab = split_sheet(path)
    with naming(path):
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"the file is over the limit of {MAX_BYTES // 10**6} MB; split it")
        is_workbook = file.suffix.lower() in WORKBOOKS
        rows, separator = (_workbook_rows(file, tab), "") if is_workbook else _text_rows(file)
        written = _body(rows)
        headers, known = list(written), columns.recognise(list(written))
        asked = {columns.key(name): name for name in numeric}
        names = [asked.get(columns.key(h)) or k or h for h, k in zip(headers, known, strict=True)]
        if twice := [h for h, name in zip(headers, names, strict=True) if names.count(name) > 1]:
            raise ValueError(f"the columns {' and '.join(twice)} share a name; rename one")
        if missing := [name for name in numeric if name not in names]:
            raise ValueError(f"there is no column {missing[0]}; it has {', '.join(headers)}")
        written.columns = names

        measured = {*known} - {"", *columns.OTHERS, *columns.BOX} | {*numeric}
        measured |= {*columns.BOX} if "photo" in names else set()
        measured |= {"stage", "value", "sd"} if "phase" in names else set()
        usual = _usual_marks(written, measured, separator)
        values, per_cent = {}, []
        for header, name in zip(headers, names, strict=True):
            if name not in measured:
                written[name], values[name] = _own_column(written[name], usual)
                continue
            written[name] = cells.with_points(written[name], usual)
            if _in_per_cent(written[name], header) and columns.is_fraction(name):
                per_cent.append(name)
            values[name] = cells.numbers(written[name], 100 if name in per_cent else 1)
    if "photo" in names:
        paths = written["photo"].str.strip().str.strip('"').str.replace("\\", "/")
        folder = file.absolute().parent
        values["photo"] = paths.where(paths != "").map(lambda p: str(folder / p), "ignore")
    return Sheet(pd.DataFrame(values), written, per_cent)


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        runs = isinstance(cell, str) and re.match(r"\s*[-=+@]\s*\S", cell)
        return f"'{cell}" if runs and not _NUMBER.fullmatch(cell) else cell

    words = table.select_dtypes(exclude=["number", "bool", "datetime"])
    safe = table.copy(deep=False)
    for name, column in words.items():
        safe[name] = column.map(inert)
    # Excel takes a file for UTF-8 only if it has a byte-order mark.
    plain = "".join(map(str, [*table, *words.to_numpy().ravel()])).isascii()
    safe.rename(columns=inert).to_csv(
        path, index=False, lineterminator="\r\n", encoding="utf-8" if plain else "utf-8-sig"
    )


def _text_rows(file: Path) -> tuple[Rows, str]:
    # A table has few words among its numbers, and the default five short samples miss them.
    text = charset_normalizer.from_path(
        file, steps=1, chunk_size=100_000, threshold=1, cp_isolation=ENCODINGS
    ).best()
    if text is None or "\0" in str(text):
        raise ValueError("this is not a table; save it as CSV (UTF-8) or as .xlsx")

    def top(separator: str) -> Rows:
        lines = list(islice(io.StringIO(str(text)[:500_000], newline=""), HEADER_WITHIN))
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))

    rows: Rows = []
    try:
        separator = max(",;\t", key=lambda mark: max(map(_likeness, top(mark)), default=()))
        lines = io.StringIO(str(text), newline="")
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            rows.append(row)
            _check_size(len(rows), len(row))
    except csv.Error as error:
        raise ValueError(f"row {len(rows) + 1}: {error}; look for a stray quote") from error
    return rows, separator


def _workbook_rows(file: Path, tab: str) -> Rows:
    try:
        _check_packed_size(file)
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            if tab and tab not in book.sheet_names:
                raise ValueError(f"there is no such sheet; it has {', '.join(book.sheet_names)}")
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            found = {}
            for name in [tab] if tab else shown:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                _check_size(sheet.total_height, sheet.total_width)
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                if text := [list(map(_cell_text, row)) for row in rows]:
                    found[name] = text
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"the workbook cannot be read ({error}); save it again") from error
    hits = {name: max(map(_likeness, rows[:HEADER_WITHIN]))[0] for name, rows in found.items()}
    likely = [name for name in found if hits[name] >= min(2, max(hits.values()))]
    if len(likely) > 1:
        raise ValueError(
            f"the sheets {', '.join(likely)} each hold a table; choose one, as in "
            f"{file.name}#{likely[0]}"
        )
    return found[likely[0]] if likely else []


def _check_packed_size(file: Path) -> None:
    """Refuse a small workbook that would unpack, or spread over the grid, past the limits."""
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        if sum(part.file_size for part in archive.infolist()) > 5 * MAX_BYTES:
            raise ValueError(f"the workbook unpacks to over {5 * MAX_BYTES // 10**6} MB; split it")
        for name in archive.namelist():
            start = archive.open(name).read(4096) if "worksheets/" in name else b""
            if corner := re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', start):
                width = sum((c - 64) * 26**i for i, c in enumerate(corner[1][::-1]))
                _check_size(int(corner[2]), width)


def _check_size(height: int, width: int) -> None:
    if height > MAX_ROWS + HEADER_WITHIN or height * width > MAX_CELLS:
        raise ValueError(f"the table is over the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell))  # an error such as #DIV/0! has a value


def _likeness(row: list[str]) -> tuple[int, int]:
    """How much a row looks like the header: its known names, then its words less its numbers."""
    words = [cell for cell in row if cell.strip()]
    score = len(words) - 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in words)
    return sum(map(bool, columns.recognise(words))), score if words else -MAX_CELLS


def _body(rows: Rows) -> pd.DataFrame:
    """The rows under the header, as text."""
    filled = {number: row for number, row in enumerate(rows, 1) if "".join(row).strip()}
    if not filled:
        raise ValueError("the file is empty")
    top = max(islice(filled, HEADER_WITHIN), key=lambda number: _likeness(filled[number]))
    header = [cell.strip() for cell in filled[top]]
    if _likeness(header) <= (0, 0):
        raise ValueError(f"none of the first {HEADER_WITHIN} rows holds the columns' names")
    body = {number: row for number, row in filled.items() if number > top}
    if not body:
        raise ValueError(f"there are no rows under the header in row {top}")
    named = max(j for j, name in enumerate(header, 1) if name)
    for number, row in islice(filled.items(), len(filled) - len(body) - 1):
        if _likeness(row) < (0, 0) and sum(map(bool, row)) >= named:
            raise ValueError(f"row {number}: it holds data, but the header is below, in row {top}")
    width = max(len(header), min(map(len, body.values())))
    for number, row in body.items():
        if len(row) < named:
            raise ValueError(
                f"row {number}, column {header[len(row)]}: the row ends before this column; "
                "add its missing separators, or delete it if it is a note"
            )
        if len(row) > width or "".join(row[len(header) :]).strip():
            raise ValueError(
                f"row {number}: there are cells past the last column, {header[named - 1]}; "
                "look for a decimal comma, or for a separator in text that has no quotes"
            )
    for number in list(body)[-3:]:
        if _SUMMARY.fullmatch(word := next(filter(None, map(str.strip, body[number])))):
            raise ValueError(f"row {number}: '{word}' looks like a summary; delete the row")
    table = pd.DataFrame(body.values(), list(body), dtype=object).fillna("")
    kept = [j for j in table if j < len(header) and (header[j] or "".join(table[j]).strip())]
    names = [header[j] or f"column_{j + 1}" for j in kept]
    return table[kept].set_axis(names, axis=1)


def _usual_marks(written: pd.DataFrame, measured: set[str], separator: str) -> set[str]:
    """The file's decimal mark, as reelib's columns show it, or else the others, or the format."""
    top = written.iloc[: 1000 if separator else 0]
    shown = {name: cells.decimal_marks(cells.joined(column)) for name, column in top.items()}
    if marks := {mark for name in measured & set(shown) for mark in shown[name]}:
        return marks if len(marks) == 1 else set()
    if set().union(*shown.values()) == {","} and separator != ",":
        return {","}
    return {".", ","} if separator == ";" else {"."}


def _in_per_cent(column: pd.Series, header: str) -> bool:
    if "%" in columns.key(header) or "%" not in "".join(column.tolist()):
        return "%" in columns.key(header)
    marked = column.str.endswith("%")
    name = str(column.name)
    if columns.known(name) and not columns.known(name + "%"):
        cells.reject(column, int(marked.argmax()), "cannot be a per cent")
    if (bare := ~marked & column.str.contains("[1-9]")).any():
        cells.reject(column, int(bare.argmax()), "has no % sign, though others in its column do")
    return True


def _own_column(column: pd.Series, usual: set[str]) -> tuple[pd.Series, pd.Series]:
    """A column that reelib does not compute with: numbers if it holds nothing else, or text."""
    with suppress(ValueError):
        spelt = pd.Series(cells.with_points(column, usual), column.index, name=column.name)
        text = "\n".join(spelt.tolist())
        # In a file with decimal points, "1,2" is a list.
        is_list = "," not in usual and "," in cells.decimal_marks(cells.joined(column))
        if not is_list and not _LABEL.search(text) and (text.strip() or not "".join(column)):
            written = spelt.where(spelt != "", column) if "," in usual else column
            values = cells.numbers(spelt)
            # Samples 1.1 and 1.10 are two samples.
            if column.name not in ("sample", "case") or values.dtype != float:
                return written, values
    text = column.str.strip() if column.name in columns.OTHERS else column
    return column, text.where(text != "").astype("str").where(text != "")
