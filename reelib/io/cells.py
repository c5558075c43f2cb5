"""Numbers as people type them. A column is a Series of text, labelled by row."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pandas as pd

from reelib.io.assays import EXACT, split_bounds
from reelib.io.units import Unit, parse_unit

# What a workbook's reader puts in place of a formula that has no stored value.
UNCALCULATED = "#NOT CALCULATED"

# Each of these patterns runs once over a column's distinct cells, joined by line ends.
_MISSING = re.compile(r"^(?:#?n/?a|n\.a\.|nan|null|none|[-–—/]+)$", re.M | re.I)
_SPACED = re.compile(r"(?<=\d)[ '’](?=\d{3}\b)|(?<=[<>≤≥=]) +| +(?=%)")
_SIGN = r"^[<>≤≥]?=?[-+]?"
_NOT_NUMBER = re.compile(rf"^(?!$|{_SIGN}(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{{1,3}})?$)", re.M)
_GROUPED = {m: rf"[1-9]\d{{0,2}}(?:\{m}\d{{3}})" for m in ".,"}
_EITHER = {m: re.compile(rf"{_SIGN}{_GROUPED[m]}$", re.M) for m in ".,"}
_THOUSANDS = {
    m: re.compile(rf"{_SIGN}{_GROUPED[m]}(?:(?:\{m}\d{{3}})+|(?:\{m}\d{{3}})*\{other}\d+)$", re.M)
    for m, other in (".,", ",.")
}
_DECIMAL = {
    m: re.compile(rf"{_SIGN}(?!{_GROUPED[m]}%?$)\d*\{m}\d+(?:[eE][-+]?\d+)?%?$", re.M) for m in ".,"
}
_NOT_NUMERAL = re.compile(r"[^0-9\n.,eE+<>≤≥=-]")
_WITH_SUFFIX = re.compile(rf"({_SIGN}[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?) *(.*)")
# A status is any text without a digit, or a historian's that comes with a code. A spreadsheet's
# errors start with #, and a lone letter is more likely a mistyped digit.
_STATUS = re.compile(
    r"(?!#|[a-z]$)\D+$|.*(?:\bbad|no (?:good )?data|time ?out|error|fail|invalid)", re.I
)
_NUMBER = re.compile(rf"{_SIGN} ?[.,]?\d[\d.,' ]*(?:[eE][-+]?\d+)? ?[%‰]?")


@dataclass(frozen=True)
class Numbers:
    """A column's numbers, as written: NaN where there is none.

    `side` marks bounds, as in `Assays`. `units` gives the rows whose cells state each unit.
    `spelt` is each cell's text with a decimal point and no thousands separators.
    """

    values: pd.Series
    side: pd.Series
    units: dict[Unit, np.ndarray]
    spelt: pd.Series
    is_whole: bool
    status_words: dict[str, int]


def read_numbers(column: pd.Series, usual: set[str], allow_status: bool = False) -> Numbers:
    """Read a column of numbers and bounds, each perhaps followed by a unit.

    Whether 1,250 is above a thousand is settled by the column's other cells, or else by `usual`,
    the decimal marks of the rest of the file. With `allow_status`, a word such as "I/O Timeout"
    is counted, and taken for a blank.

    >>> read_numbers(pd.Series(["0,5", "1.234,5", "<0,01", "n/a"]), set()).spelt.tolist()
    ['0.5', '1234.5', '<0.01', '']
    """
    cells, codes = distinct(column)
    text = joined(cells)
    suffixes: dict[int, str] = {}
    statuses: dict[int, str] = {}
    if _NOT_NUMERAL.search(text):
        text, suffixes, statuses = _without_words(cells, text, allow_status)
    text = _with_points(cells, text, usual)
    lines = text.split("\n")
    values, side = split_bounds(lines)
    if np.isinf(values).any():
        reject(cells, int(np.isinf(values).argmax()), "is too large")

    places: dict[Unit, list[int]] = {}
    for position, suffix in suffixes.items():
        lines[position] += suffix if suffix == "%" else f" {suffix}"
        if unit := parse_unit(suffix):
            places.setdefault(unit, []).append(position)
    repeats = np.bincount(codes, minlength=len(cells))
    words: Counter[str] = Counter()
    for position, word in statuses.items():
        lines[position] = word
        words[word] += int(repeats[position])

    def by_row(of_distinct: np.ndarray) -> pd.Series:
        return pd.Series(of_distinct[codes], column.index, of_distinct.dtype, column.name)

    return Numbers(
        values=by_row(values),
        side=by_row(side),
        units={unit: np.isin(codes, found) for unit, found in places.items()},
        spelt=by_row(np.array(lines, dtype=object)),
        is_whole=not re.search("[.eE<>≤≥]", text) and bool((np.abs(values) < 2**53).all()),
        status_words=dict(words),
    )


def parse_numbers(text: str | float, name: str) -> list[float]:
    """The numbers in a parameter such as "60,220", where a comma only ever separates.

    >>> parse_numbers("60, 2.2e2", "limits")
    [60.0, 220.0]
    """
    parts = re.split(r"\s*[,;]\s*|\s+", unicodedata.normalize("NFKC", str(text)).strip("()[] "))
    values, side = split_bounds(parts)
    if parts != [""] and not (np.isfinite(values) & (side == EXACT)).all():
        raise ValueError(f"{name} is '{str(text)[:60]}'; give numbers with commas between")
    return values.tolist() if parts != [""] else []


def parse_fraction(text: str | float, name: str) -> float:
    """A parameter such as a purity: a fraction, unless it is marked as a per cent, ‰ or ppm.

    >>> parse_fraction("99.5 %", "purity"), parse_fraction(0.995, "purity")
    (0.995, 0.995)
    """
    match = _WITH_SUFFIX.fullmatch(unicodedata.normalize("NFKC", str(text)).strip())
    values, side = split_bounds([match[1] if match else ""])
    unit = parse_unit(match[2] or "fraction") if match else None
    if unit and unit.kind == "share" and side[0] == EXACT:
        fraction = float(f"{unit.to_standard(values[0]):.15g}")
        if 0 <= fraction <= 1:
            return fraction
    raise ValueError(
        f"{name} is {str(text)[:60]}; give a fraction such as 0.999, or a per cent with its sign, "
        "such as 99.9%"
    )


def is_number(cell: str) -> bool:
    """Whether one cell looks like a number or a bound, in any dialect."""
    return bool(_NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).strip()))


def first_unit(column: pd.Series) -> Unit | None:
    """The unit in a column's first number, such as the L/h of "20 L/h"."""
    for line in joined(column.iloc[:100]).split("\n"):
        if match := _WITH_SUFFIX.fullmatch(line):
            return parse_unit(match[2])
    return None


def reject(column: pd.Series, position: int, cause: str) -> NoReturn:
    """Stop at one cell, and name it."""
    cell = str(column.iloc[position])[:60]
    place = f"row {column.index[position]}, column {str(column.name)[:60]}"
    if cell == UNCALCULATED:
        raise ValueError(
            f"{place}: the formula has no stored value; open the workbook, recalculate and save it"
        )
    raise ValueError(f"{place}: '{cell}' {cause}")


def distinct(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Each different cell under the row where it first stands, and every row's place among them.

    A historian repeats its values and times, which are then read only once.
    """
    codes, _ = pd.factorize(column.to_numpy(dtype=object))
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    return column[is_first], codes


def decimal_marks(text: str) -> set[str]:
    """The marks that some line of the text can only be using as a decimal separator."""
    return {mark for mark in ".," if mark in text and _DECIMAL[mark].search(text)}


def joined(column: pd.Series) -> str:
    """A column's cells a line each, in plain digits, with "n/a" and its like made blank."""
    text = "\n".join(map(str.strip, column.tolist()))
    if text.count("\n") >= len(column):
        text = "\n".join(cell.strip().replace("\n", " ") for cell in column.tolist())
    if not text.isascii():
        text = re.sub("(?<=[0-9])[²³¹⁰-⁹]", "^", text)  # NFKC would make 10² into 102
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if re.search(r"[^\d\n.,eE+-]|-$", text, re.M):
        text = _SPACED.sub("", _MISSING.sub("", text))
    return text


def _without_words(
    cells: pd.Series, text: str, allow_status: bool
) -> tuple[str, dict[int, str], dict[int, str]]:
    """The bare numbers, then the units and the status words, each by its cell's position."""
    lines = text.split("\n")
    suffixes, statuses = {}, {}
    for position, line in enumerate(lines):
        if not _NOT_NUMERAL.search(line):
            continue
        match = _WITH_SUFFIX.fullmatch(line)
        if match and parse_unit(match[2]):
            lines[position], suffixes[position] = match[1], match[2]
        elif allow_status and _STATUS.match(line):
            lines[position], statuses[position] = "", line
    return "\n".join(lines), suffixes, statuses


def _with_points(cells: pd.Series, text: str, usual: set[str]) -> str:
    """Respell numbers with decimal points and no thousands separators."""
    if "," in text or usual != {"."}:
        decimals = decimal_marks(text)
        for mark in ".,":
            if mark not in text:
                continue
            if mark not in decimals and _THOUSANDS[mark].search(text):
                for pattern in (_THOUSANDS[mark], _EITHER[mark]):
                    text = pattern.sub(lambda found: found[0].replace(mark, ""), text)  # noqa: B023
            elif mark not in (decimals or usual) and (found := _EITHER[mark].search(text)):
                large, small = found[0].replace(mark, ""), found[0] + "0"
                cause = f"can be read in two ways; write {large} or {small}"
                reject(cells, text.count("\n", 0, found.start()), cause)
        text = text.replace(",", ".")
    if found := _NOT_NUMBER.search(text):
        position = text.count("\n", 0, found.start())
        cause = "is not a number; give one, or leave the cell blank"
        if not cells.iloc[position].isascii():
            cause += ". If the text is garbled, state the file's `encoding`"
        reject(cells, position, cause)
    return text
