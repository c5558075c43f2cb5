"""Numbers and dates as people type them. A column is a Series of text, labelled by row."""

import re
import unicodedata
from typing import NoReturn

import numpy as np
import pandas as pd

# Each pattern runs once over a column's cells, joined by line ends.
_MISSING = re.compile(r"^(?:#?n/?a|n\.a\.|nan|null|none|[-–—/]+)$", re.M | re.I)
_SPACED = re.compile(r"(?<=\d)[ '’](?=\d{3}\b)|(?<=[<>≤≥=]) +| +(?=%)")
_SIGN = r"^[<>≤≥]?=?[-+]?"
_NOT_NUMBER = re.compile(rf"^(?!$|{_SIGN}(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{{1,2}}\d?)?%?$)", re.M)
_GROUPED = {m: rf"[1-9]\d{{0,2}}(?:\{m}\d{{3}})" for m in ".,"}
_EITHER = {m: re.compile(rf"{_SIGN}{_GROUPED[m]}%?$", re.M) for m in ".,"}
_THOUSANDS = {
    m: re.compile(rf"{_SIGN}{_GROUPED[m]}(?:(?:\{m}\d{{3}})+|(?:\{m}\d{{3}})*\{other}\d+)%?$", re.M)
    for m, other in (".,", ",.")
}
_DECIMAL = {
    m: re.compile(rf"{_SIGN}(?!{_GROUPED[m]}%?$)\d*\{m}\d+(?:[eE][-+]?\d+)?%?$", re.M) for m in ".,"
}
_DAY_MONTH = r"^(\d{1,2})([-/.])(\d{1,2})\2(\d{4}|\d{2})\b"


def reject(column: pd.Series, position: int, cause: str) -> NoReturn:
    cell = str(column.iloc[position])[:60]
    raise ValueError(f"row {column.index[position]}, column {column.name}: '{cell}' {cause}")


def decimal_marks(text: str) -> set[str]:
    """The marks that some line of the text can only be using as a decimal separator."""
    return {mark for mark in ".," if mark in text and _DECIMAL[mark].search(text)}


def joined(column: pd.Series) -> str:
    """A column's cells a line each, in plain digits, with "n/a" and its like made blank."""
    text = "\n".join([cell.strip().replace("\n", " ") for cell in column.tolist()])
    if re.search(r"[^\d\n.,eE+-]|[^\x00-\x7f]|-$", text, re.M):
        plain = re.sub("[²³¹⁰-⁹]", "^", text)  # NFKC would make 10² into 102
        plain = unicodedata.normalize("NFKC", plain).replace("−", "-")
        text = _SPACED.sub("", _MISSING.sub("", plain))
    return text


def with_points(column: pd.Series, usual: set[str]) -> list[str]:
    """Respell a column of numbers with decimal points and no thousands separators.

    Whether 1,250 is above a thousand is settled by the column's other cells, or else by `usual`,
    the decimal marks of the rest of the file.

    >>> with_points(pd.Series(["0,5", "1.234,5", "<0,01", "n/a"]), set())
    ['0.5', '1234.5', '<0.01', '']
    """
    text = joined(column)
    if "," in text or usual != {"."}:
        decimals = decimal_marks(text)
        for mark in ".,":
            if mark not in decimals and _THOUSANDS[mark].search(text):
                for pattern in (_THOUSANDS[mark], _EITHER[mark]):
                    text = pattern.sub(lambda found: found[0].replace(mark, ""), text)  # noqa: B023
            elif mark not in (decimals or usual) and (found := _EITHER[mark].search(text)):
                large, small = found[0].replace(mark, ""), found[0] + "0"
                cause = f"can be read in two ways; write {large} or {small}"
                reject(column, text.count("\n", 0, found.start()), cause)
        text = text.replace(",", ".")
    if found := _NOT_NUMBER.search(text):
        cause = "is not a number; give one without a unit, or leave the cell blank"
        reject(column, text.count("\n", 0, found.start()), cause)
    return text.split("\n")


def numbers(column: pd.Series, divisor: int = 1) -> pd.Series:
    """Turn `with_points` cells into numbers. A bound such as "<0.01" stays text."""
    text = "\n".join(column.tolist())
    cells = np.array(re.sub("[<>≤≥=%]", "", text).split("\n"), dtype=object)
    cells[cells == ""] = "nan"
    values = pd.Series(cells.astype(float) / divisor, column.index, name=column.name)
    if np.isinf(values).any():
        reject(column, int(np.isinf(values).argmax()), "is too large")
    if re.search("[<>≤≥]", text):
        sides = column.str[:1].map({"<": "<", "≤": "<", ">": ">", "≥": ">"})
        return values.astype(object).where(sides.isna(), sides + values.map("{:.12g}".format))
    whole = divisor == 1 and not re.search("[.eE]", text) and (values.abs() < 2**53).all()
    return values.astype("int64") if whole else values


def times(column: pd.Series) -> pd.Series:
    """Read dates, taking the order of day and month from the whole column. Numbers stay numbers.

    >>> times(pd.Series(["01/02/2024", "13/02/2024"])).dt.month.tolist()
    [2, 2]
    """
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = pd.Series(joined(column.fillna("")).split("\n"), column.index, dtype=str)
    text = text.str.replace("[年月]", "-", regex=True).str.replace("日", " ")
    parts = text.str.extract(_DAY_MONTH)
    first, second = parts[0].astype(float), parts[2].astype(float)
    day_first = (first > 12).any() or (parts[1] == ".").any()
    unclear = first.notna() & (first != second)
    if unclear.any() and not day_first and not (second > 12).any():
        reject(column, int(unclear.argmax()), "may give the day or the month first; use 2024-01-31")
    order = r"\4-\3-\1" if day_first else r"\4-\1-\3"
    text = text.str.replace(_DAY_MONTH, order, regex=True)
    text = text.mask(parts[3].str.len() == 2, "20" + text)
    # Without a year, the parser would supply today's.
    dated = text.str.match(r"\d{4}\D\d\d?\D\d|\d{8}|\d+\W*[^\W\d]{3,}\W+\d\d|[^\W\d]{3}.*\d{4}")
    dates = pd.to_datetime(text.where(dated), format="mixed", errors="coerce", utc=True)
    if (bad := dates.isna() & (text != "")).any():
        reject(column, int(bad.argmax()), "is not a date; write it like 2024-01-31 08:00")
    return dates.dt.tz_localize(None)
