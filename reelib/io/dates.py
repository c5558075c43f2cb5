"""Dates and times as people and historians write them.

Cells are grouped by shape, which is the text with every digit made 0. A column has few shapes, so
each is matched once, and its cells' digits are then read from the same places all together.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import UTC, timedelta, timezone

import numpy as np
import pandas as pd

from reelib.io import cells
from reelib.io.units import plain

# A column of at least this many days that runs in order under one reading of its dates, and out
# of order under the others, is read that way. Eight shuffled days are in order once in 20,000.
DAYS_TO_TRUST_ORDER = 8
LONGEST_CELL = 60
FARTHEST_ZONE = 14 * 60  # minutes from UTC
SAMPLING_ROUND = pd.Timedelta(hours=2)  # assumed: the longest walk along the cascade
_CELLS_AT_ONCE = 50_000

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = "(?P<day>00?)(?:st|nd|rd|th)?"
_DATES = [
    r"(?P<year>0000)[-/. ](?P<month>00?)[-/. ](?P<day>00?)",
    r"(?P<year>0000|00)年 ?(?P<month>00?)月 ?(?P<day>00?)[日号]",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)",
    r"(?P<first>00?)(?P<mark>[-/.])(?P<middle>00?)(?P=mark)(?P<last>0000|00?)",
    rf"(?P<year>0000)[-/ ]{_MONTH}[-/ ]{_DAY}",
    rf"{_DAY}[-/. ]*{_MONTH}[-/, ]*(?P<year>0000|00)",
    rf"{_MONTH}[-/ ]*{_DAY}[-/, ]+(?P<year>0000|00)",
]
_CLOCK = (
    r"(?P<before>上午|下午)? ?(?P<hour>00?)"
    r"(?:[:.h时点]?(?P<minute>00)分?(?:[:.]?(?P<second>00)秒?(?:[.,:](?P<fraction>0+))?)?"
    r"|[h时点]|(?= ?[ap]))"
    r" ?(?P<after>[ap]\.?m\.?)?"
)
_ZONE = r"(?P<zone> ?\(?(?:z|utc|gmt)? ?(?:(?P<sign>[-+])(?P<hours>00?):?(?P<minutes>00)?)?\)?)"
_PATTERNS = [
    re.compile(rf"{_WEEKDAY}{date}(?:(?:[ t,_:-]+|(?<=[日号])|(?=0{{6}}$)){_CLOCK})?{_ZONE}")
    for date in _DATES
]
_ZEROS = str.maketrans("123456789", "0" * 9)
_ORDERS = {
    "day first": r"day first|d+\W*m+\W*y+",
    "month first": r"month first|m+\W*d+\W*y+",
    "year first": r"year first|y+\W*m+\W*d+",
}
# For times that are plain numbers: the seconds in one unit, and the moment that 0 stands for.
# Excel's day 0 allows for the 29 February 1900 that it wrongly counts.
_COUNTS = {
    "excel": (86400.0, "1899-12-30"),
    "unix ms|ms": (1e-3, "1970-01-01"),
    "unix|unix s|epoch|s|sec|seconds?": (1.0, "1970-01-01"),
    "min|minutes?": (60.0, "1970-01-01"),
    "h|hr|hours?": (3600.0, "1970-01-01"),
    "d|days?": (86400.0, "1970-01-01"),
}


@dataclass(frozen=True)
class Times:
    """A column's moments, or its plain numbers. Moments with a zone are converted to UTC.

    `zone` is that of the latest moment, as it was written.
    """

    values: pd.Series
    zone: timezone | None = None


@dataclass(frozen=True)
class _Fields:
    """The parts of each cell's date. Where `is_loose`, day, month and year are only the first,
    middle and last numbers. `offset` is the zone's, in minutes, or NaN."""

    year: np.ndarray
    month: np.ndarray
    day: np.ndarray
    microseconds: np.ndarray
    offset: np.ndarray
    is_loose: np.ndarray
    is_filled: np.ndarray


def times(column: pd.Series) -> pd.Series:
    """Read dates, taking the order of day and month from the whole column. Numbers stay numbers.

    >>> times(pd.Series(["01/02/2024", "13/02/2024"])).dt.month.tolist()
    [2, 2]
    """
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column
    return read_times(column.astype(object).fillna("").map(str)).values


def read_times(column: pd.Series, remark: str = "", usual: set[str] | None = None) -> Times:
    """Read a column of text. `remark` is the header's, such as "UTC+8", "day first" or "h"."""
    texts, codes = cells.distinct(column)
    first = next((line for cell in texts for line in _plain_lines([cell]) if line), "")
    if cells.is_number(first) and not is_date(first):
        return _counted(cells.read_numbers(column, usual or {"."}), remark)

    parts, orders = _take_apart(texts)
    if stated := [order for order, spelt in _ORDERS.items() if re.search(spelt, remark)]:
        orders = stated
    days = _days(texts, parts, orders)
    _check_half_converted(texts, parts, days)
    offset = np.where(np.isnan(parts.offset), _stated_offset(remark), parts.offset)
    has_zone = ~np.isnan(offset)
    if has_zone.any() and (lacking := ~has_zone & parts.is_filled).any():
        cells.reject(texts, int(lacking.argmax()), "has no time zone, though others here do")
    if (is_too_far := np.abs(offset) > FARTHEST_ZONE).any():
        cells.reject(texts, int(is_too_far.argmax()), "is in no time zone; write one like UTC+8")
    shift = parts.microseconds - np.nan_to_num(offset).astype(np.int64) * 60_000_000
    moments = days.astype("M8[us]") + shift.astype("m8[us]")
    zone = None
    if (is_zoned := has_zone & parts.is_filled).any():
        zone = timezone(timedelta(minutes=offset[is_zoned][moments[is_zoned].argmax()]))
    return Times(pd.Series(moments[codes], column.index, name=column.name), zone)


def is_date(cell: str) -> bool:
    """Whether one cell has the shape of a date, with or without a time of day."""
    text = plain(cell)
    if text.isdigit():
        return bool(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?", text))
    return _match(text.translate(_ZEROS)) is not None and not re.fullmatch(r"\d+\.\d+", text)


def is_clock(cell: str) -> bool:
    """Whether one cell has the shape of a time of day without a date."""
    shape = plain(cell).translate(_ZEROS)
    return not cells.is_number(cell) and bool(re.fullmatch(_CLOCK + _ZONE, shape))


def with_clock(dates: pd.Series, clocks: pd.Series) -> pd.Series:
    """One column of text from a date column and a time-of-day column.

    A date that is written only on its day's first row holds for the rows below.
    """
    joined, date = [], ""
    for day, clock in zip(map(str.strip, dates), map(str.strip, clocks), strict=True):
        date = day.removesuffix(" 00:00:00") or date
        joined.append(f"{date} {clock}".strip() if day or clock else "")
    return pd.Series(joined, dates.index, dtype=object, name="time")


def past_midnight(moments: pd.Series, date_rows: pd.Series, places: pd.Series) -> pd.Series:
    """Add a day wherever the clock falls back by half a day or more, under one written date.

    `places` say what each row is of, such as its stage: a sheet may give one place's whole day,
    and then start again with the next. A table with the newest date first is left as it is.
    """
    known = moments.dropna()
    if not pd.api.types.is_datetime64_any_dtype(moments) or known.empty:
        return moments
    date_rows, places = date_rows[known.index], places[known.index]
    first = known.groupby(date_rows).transform("first")
    if first.iloc[-1] < first.iloc[0]:
        return moments
    is_new_place = ~pd.concat([date_rows, places], axis=1).duplicated()
    runs = (is_new_place & (known >= first - SAMPLING_ROUND)).cumsum()
    falls_back = known.groupby(runs).diff() <= pd.Timedelta(hours=-12)
    days = falls_back.groupby(runs).cumsum().reindex(moments.index, fill_value=0)
    return moments + days.to_numpy().astype("m8[D]")


def _plain_lines(texts: list[str]) -> list[str]:
    """Cells in lower case and plain characters, with "n/a" and its like made blank."""
    text = "\n".join(cell.strip().replace("\n", " ") for cell in texts)
    text = text.lower() if text.isascii() else plain(f"|{text}|")[1:-1]
    text = re.sub(" +", " ", text) if "  " in text else text
    return ["" if line in ("-", "n/a", "na", "nat", "null") else line for line in text.split("\n")]


def _match(shape: str) -> re.Match | None:
    if len(shape) > LONGEST_CELL:
        return None
    return next(filter(None, (pattern.fullmatch(shape) for pattern in _PATTERNS)), None)


def _by_shape(texts: pd.Series) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each shape, with the positions and the plain text of cells that have it."""
    for start in range(0, len(texts), _CELLS_AT_ONCE):
        lines = _plain_lines(texts.iloc[start : start + _CELLS_AT_ONCE].tolist())
        shapes = pd.Series("\n".join(lines).translate(_ZEROS).split("\n"), dtype=object)
        block = np.array(lines, dtype=object)
        for shape, rows in shapes.groupby(shapes, sort=False).indices.items():
            if shape:
                yield str(shape), start + rows, block[rows]


def _take_apart(texts: pd.Series) -> tuple[_Fields, list[str]]:
    """Every cell's fields, and the orders of day, month and year that the shapes allow."""
    n = len(texts)
    year, month, day = np.zeros((3, n), dtype=np.int32)
    is_loose, is_filled = np.zeros((2, n), dtype=bool)
    parts = _Fields(
        year, month, day, np.zeros(n, np.int64), np.full(n, np.nan), is_loose, is_filled
    )
    orders = list(_ORDERS)
    for shape, rows, lines in _by_shape(texts):
        match = _match(shape)
        if not match:
            cells.reject(texts, int(rows[0]), "is not a date; write it like 2024-01-31 08:00")
        of_shape = _read_shape(match, lines)
        for field in fields(parts):
            getattr(parts, field.name)[rows] = getattr(of_shape, field.name)
        if "first" in match.re.groupindex:
            possible = {
                "day first": len(match["last"]) > 1,
                # No country writes the month first with points.
                "month first": len(match["last"]) > 1 and match["mark"] != ".",
                "year first": len(match["first"]) == 2 and len(match["last"]) <= 2,
            }
            orders = [order for order in orders if possible[order]]
    return parts, orders or ["day first"]


def _read_shape(match: re.Match, lines: np.ndarray) -> _Fields:
    """The fields of cells that all have the shape that was matched."""
    characters = lines.astype(f"U{len(match.string)}").view(np.uint32).reshape(len(lines), -1)
    found = match.groupdict()

    def number(*groups: str, digits: int = 4) -> np.ndarray:
        total = np.zeros(len(lines), dtype=np.int64)
        for group in filter(found.get, groups):
            start, end = match.span(group)
            for place in range(start, min(end, start + digits)):
                total = 10 * total + (characters[:, place] - ord("0"))
        return total

    month = number("month", "middle")
    if found.get("name"):
        month += _MONTHS.index(found["name"]) + 1
    hour, minute, second = number("hour"), number("minute"), number("second")
    is_valid = (minute < 60) & (second <= 60) & (60 * hour + minute <= 24 * 60)
    if half := found["before"] or found["after"]:
        is_afternoon = half[0] in "p下"
        is_valid &= (hour <= 12) | is_afternoon
        hour = hour % 12 + 12 * is_afternoon
    fraction = number("fraction", digits=6) * 10 ** max(6 - len(found["fraction"] or ""), 0)
    offset = np.full(len(lines), np.nan)
    if found["zone"].strip():
        # East of Greenwich is positive, as people write it. POSIX has the opposite sign.
        offset = (60.0 * number("hours") + number("minutes")) * (-1 if found["sign"] == "-" else 1)
    return _Fields(
        year=number("year", "last"),
        month=month * is_valid,
        day=number("day", "first"),
        microseconds=((60 * hour + minute) * 60 + second) * 1_000_000 + fraction,
        offset=offset,
        is_loose=np.full(len(lines), "first" in found),
        is_filled=np.full(len(lines), True),
    )


def _days(texts: pd.Series, parts: _Fields, orders: list[str]) -> np.ndarray:
    """Each cell's day, under the one order of day, month and year that suits the whole column."""
    filled = parts.is_filled
    readings = {order: _calendar(parts, order) for order in orders}
    failures = {order: np.isnat(days) & filled for order, days in readings.items()}
    valid = {order: days for order, days in readings.items() if not failures[order].any()}
    if not valid:
        position = max(int(failed.argmax()) for failed in failures.values())
        cells.reject(texts, position, "is not a date; write it like 2024-01-31 08:00")
    first, *others = valid.values()
    differs = filled & np.any([days != first for days in others], axis=0)
    if not differs.any():
        return first
    in_order = [days for days in valid.values() if _is_in_order(days[filled])]
    if len(in_order) == 1 and len(np.unique(first[filled])) >= DAYS_TO_TRUST_ORDER:
        return in_order[0]
    choices = " or the ".join(order.removesuffix(" first") for order in valid)
    cells.reject(
        texts,
        int(differs.argmax()),
        f"may give the {choices} first; write 2024-01-31, or name the column "
        f"'time ({next(iter(valid))})' in its header or in `columns`",
    )


def _check_half_converted(texts: pd.Series, parts: _Fields, days: np.ndarray) -> None:
    """A spreadsheet that expects the other order swaps the dates that it can, and no others."""
    filled = parts.is_filled
    converted = filled & ~parts.is_loose
    if not (converted.any() and parts.is_loose.any()) or _is_in_order(days[filled]):
        return
    swapped = _calendar(replace(parts, is_loose=converted), "month first")
    mended = np.where(converted, swapped, days)[filled]
    if not np.isnat(mended).any() and _is_in_order(mended):
        cause = (
            "is out of order, and would not be with its day and month swapped; a spreadsheet may "
            "have swapped them, so use the original export"
        )
        cells.reject(texts, int((converted & (swapped != days)).argmax()), cause)


def _calendar(parts: _Fields, order: str) -> np.ndarray:
    """The days that the fields make in one order, or NaT where there is no such day."""
    year, month, day = parts.year, parts.month, parts.day
    if order == "month first":
        month, day = np.where(parts.is_loose, [day, month], [month, day])
    if order == "year first":
        year, day = np.where(parts.is_loose, [day, year], [year, day])
    # POSIX's rule for a year of two digits: 69 is 1969, and 68 is 2068.
    year = np.where(year < 100, year + np.where(year < 69, 2000, 1900), year)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    exists = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    return np.where(exists & (year >= 1900) & (year < 2200), days, np.datetime64("NaT", "D"))


def _is_in_order(days: np.ndarray) -> bool:
    steps = np.diff(days.astype(np.int64))
    return bool((steps >= 0).all() or (steps <= 0).all())


def _stated_offset(remark: str) -> float:
    """The minutes east of UTC in a remark such as "UTC+8" or "+05:30", or NaN."""
    if match := re.search(r"(?<![a-z]-)([-+])(\d\d?):?(\d\d)?\b", remark):
        return (60 * int(match[2]) + int(match[3] or 0)) * (-1 if match[1] == "-" else 1)
    return 0.0 if re.search("utc|gmt", remark) else np.nan


def _counted(numbers: cells.Numbers, remark: str) -> Times:
    """Numbers as moments if the remark says what they count, and otherwise as they are."""
    for spelt, (seconds, origin) in _COUNTS.items():
        if re.fullmatch(spelt, remark):
            elapsed = pd.to_timedelta((numbers.values * seconds).round(3), unit="s")
            moments = (pd.Timestamp(origin) + elapsed).dt.round("ms").astype("M8[us]")
            return Times(moments, UTC if remark.startswith(("unix", "epoch")) else None)
    return Times(numbers.values.astype("int64") if numbers.is_whole else numbers.values)
