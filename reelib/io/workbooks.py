"""Workbooks as grids of text, with each cell as it would be saved in a CSV file.

calamine reads the values. It gives neither number formats nor formulas, and openpyxl, which does,
is many times slower, so the few cells that need them are looked up in the sheet's XML.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from reelib.io import grids
from reelib.io.cells import UNCALCULATED, is_number
from reelib.io.grids import Grid
from reelib.io.units import parse_unit

SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
MAX_UNPACKED_BYTES = 1_000_000_000
# The number formats that ECMA-376 builds in and that show a per cent.
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_LITERAL = r'"[^"]*"|\\.'
_CELL = rb"<(?:\w+:)?c\b"
_REFERENCE = re.compile(rb'\br="([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(_CELL + rb"([^>]*)(?<!/)>\s*<(?!/)")
_FORMULA_CELL = re.compile(_CELL + rb"([^>]*)(?<!/)>\s*<(?:\w+:)?f\b(.*?)</(?:\w+:)?c>", re.S)


def workbook_grids(file: Path, sheet: str) -> list[Grid]:
    """The named sheet, or else every visible one that is not empty."""
    try:
        package = _Package(file)
        with file.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            if sheet and sheet not in book.sheet_names:
                raise ValueError(f"there is no such sheet; it has {', '.join(book.sheet_names)}")
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            found = [_grid(book, name, package) for name in ([sheet] if sheet else shown)]
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise ValueError(f"the workbook cannot be read ({error}); save it again") from error
    return [grid for grid in found if grid.cells.size]


class _Package:
    """What an .xlsx file's XML says beyond its values. For other workbooks it is empty."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.parts: dict[str, str] = {}
        self.formats: dict[bytes, str] = {}
        self.is_stale = False
        if not zipfile.is_zipfile(file):
            return
        with zipfile.ZipFile(file) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                limit = MAX_UNPACKED_BYTES // 10**6
                raise ValueError(f"the workbook unpacks to over {limit} MB; split it")
            if "xl/workbook.xml" not in archive.namelist():
                return
            workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            targets = {link.get("Id"): link.attrib["Target"] for link in links}
            for sheet in workbook.iterfind(".//{*}sheet"):
                link = next(value for name, value in sheet.items() if name.endswith("}id"))
                self.parts[sheet.attrib["name"]] = posixpath.join("/xl", targets[link])[1:]
            # Programs that write formulas without calculating them ask Excel to do it on opening.
            self.is_stale = any(
                setting.get("fullCalcOnLoad") in ("1", "true")
                for setting in workbook.iterfind(".//{*}calcPr")
            )
            if "xl/styles.xml" in archive.namelist():
                self.formats = _formats_with_units(archive.read("xl/styles.xml"))

    def xml(self, sheet: str) -> Iterator[bytes]:
        """A sheet's XML, in pieces that end with a row."""
        if sheet not in self.parts:
            return
        with zipfile.ZipFile(self.file) as archive, archive.open(self.parts[sheet]) as part:
            rest = b""
            while piece := part.read(1 << 22):
                rows, end, rest = (rest + piece).rpartition(b"row>")
                yield rows + end


def _grid(book: CalamineWorkbook, name: str, package: _Package) -> Grid:
    _check_extent(package, name)
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    grids.check_size(sheet.total_height, sheet.total_width)
    margin = [""] * (sheet.start[1] if sheet.start else 0)
    rows = sheet.iter_rows(preserve_errors=True) if sheet.start else iter([])
    block, _ = grids.stack_rows(margin + [_text(cell) for cell in row] for row in rows)
    for xml in package.xml(name):
        _show_units(block, xml, package.formats)
        for row, column in _uncalculated(xml, package.is_stale):
            missing = np.maximum(np.add((row, column), 1) - block.shape, 0)
            if missing.any():
                block = np.pad(block, [(0, missing[0]), (0, missing[1])], constant_values="")
            block[row, column] = UNCALCULATED
    lengths = np.full(len(block), block.shape[1])
    return Grid(block, lengths, sheet=name, hides_formats=name not in package.parts)


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime) and cell.microsecond:
        # A workbook keeps days as floats, so hours filled down by a formula drift off the second.
        return str((cell + timedelta(seconds=0.5)).replace(microsecond=0))
    return str(getattr(cell, "value", cell))  # an error such as #DIV/0! has a value


def _check_extent(package: _Package, sheet: str) -> None:
    """Refuse a few cells so far apart that calamine's grid would fill the memory.

    A sheet's stated extent counts cells that are only shaded, so a large one is checked.
    """
    start = next(package.xml(sheet), b"")[:4096]
    corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', start)
    if corner and (_column(corner[1]) + 1) * int(corner[2]) <= grids.MAX_CELLS:
        return
    height = width = 0
    for xml in package.xml(sheet):
        for letters, digits in _REFERENCE.findall(b" ".join(_FILLED_CELL.findall(xml))):
            height, width = max(height, int(digits)), max(width, _column(letters) + 1)
        grids.check_size(height, width)


def _formats_with_units(xml: bytes) -> dict[bytes, str]:
    """The number format of each cell style that shows a unit."""
    styles = ElementTree.fromstring(xml)
    codes = _BUILT_IN_FORMATS | {
        custom.attrib["numFmtId"]: custom.attrib["formatCode"]
        for custom in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    formats = {}
    for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        code = codes.get(style.get("numFmtId", ""), "").split(";")[0]
        if _is_per_cent(code) or _written_unit(code):
            formats[str(number).encode()] = code
    return formats


def _is_per_cent(code: str) -> bool:
    """Whether a number format multiplies by 100, as a % does unless it is quoted."""
    return "%" in re.sub(rf"{_LITERAL}|[_*].", "", code)


def _written_unit(code: str) -> str:
    """The unit in a number format such as 0.0" ppm"."""
    text = re.sub(r'["\\]', "", "".join(re.findall(f"{_LITERAL}|‰", code))).strip()
    return text if parse_unit(text) else ""


def _show_units(block: np.ndarray, xml: bytes, formats: dict[bytes, str]) -> None:
    """Write each number whose format shows a unit as it is shown, with all of its digits."""
    for style, code in formats.items():
        if b's="%s"' % style not in xml:
            continue
        power, unit = (2, "%") if _is_per_cent(code) else (0, f" {_written_unit(code)}")
        pattern = _CELL + rb'([^>]*\bs="%s"[^>]*)(?<!/)>' % style
        for attributes in re.findall(pattern, xml):
            if re.search(rb'\bt="(?!n")', attributes):
                continue
            row, column = _place(attributes)
            if row < block.shape[0] and column < block.shape[1] and is_number(block[row, column]):
                block[row, column] = f"{Decimal(block[row, column]).scaleb(power):f}{unit}"


def _uncalculated(xml: bytes, is_stale: bool) -> list[tuple[int, int]]:
    """The formulas with no value, or with the 0 that stands in for one; the last one first."""
    places = []
    if re.search(rb"<(?:\w+:)?f\b", xml):
        for attributes, content in _FORMULA_CELL.findall(xml):
            value = re.search(rb"<(?:\w+:)?v>([^<]+)", content)
            is_empty_text = b't="str"' in attributes and not is_stale
            if (is_stale and value[1] == b"0") if value else not is_empty_text:
                places.append(_place(attributes))
    return places[::-1]


def _place(attributes: bytes) -> tuple[int, int]:
    """A cell's row and column, counted from 0."""
    reference = _REFERENCE.search(attributes)
    if not reference:
        raise ValueError("the workbook does not say where its cells are; open it and save it again")
    return int(reference[2]) - 1, _column(reference[1])


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters[::-1])) - 1
