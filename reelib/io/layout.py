"""Where the table is in a grid: its header, and the rows under it that hold data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reelib.io import cells, columns, dates, units
from reelib.io.grids import HEADER_WITHIN, Grid
from reelib.io.renaming import Renaming
from reelib.io.units_above import is_element, with_units_above
from reelib.io.vocabulary import split_basis

FOOTER_WITHIN = 30
# Rows of units and descriptions that may lie between the header and the data.
MAX_SUBHEADERS = 4

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|合计|总计|小计)\W*", re.I)
_MEAN = re.compile(r"(mean|average|avg|平均值?)\W*", re.I)
_STATISTIC = re.compile(
    r"(min(imum)?|max(imum)?|median|count|r?sd|st\w*\W*dev\w*|最[大小]值?)\W*", re.I
)
_NOTE = re.compile(
    r"\W*(?:(?:printed|page|end of|exported|generated|created|notes?|source|signed|approved|checked"
    r"|prepared|\d+ (?:rows?|records?))\b|备注|注[:：]|说明|制表|审核|打印)|[#*$]\s*[^\W\d]",
    re.I,
)
_NUMBER_STARTS = list("0123456789-+.,<>≤≥０１２３４５６７８９＜＞")


@dataclass(frozen=True)
class Body:
    """A table as text, under its headers, labelled by the row numbers that a spreadsheet shows.

    `titles` are the rows above the header.
    """

    text: pd.DataFrame
    grid: Grid
    queries: list[str]
    titles: list[str]


def likeness(row: Sequence[str], renaming: Renaming) -> tuple[int, int]:
    """How much a row looks like the header: its known names, then its words less its values."""
    filled = [cell.strip() for cell in row if cell.strip()]
    if not filled:
        return 0, -(10**9)
    values = [cell for cell in filled if _is_value(cell)]
    # A whole number may head a column, but a date or a decimal shows a row of data.
    n_known = sum(bool(found.name) for found in renaming.recognise(filled))
    if not all(cell.isdigit() for cell in values) and n_known <= 2 * len(values):
        return 0, min(len(filled) - 2 * len(values), 0)
    return n_known, len(filled) - 2 * len(values)


def best_likeness(grid: Grid, renaming: Renaming) -> tuple[int, int]:
    return max(likeness(row, renaming) for row in grid.cells[:HEADER_WITHIN].tolist())


def find_table(grid: Grid, renaming: Renaming) -> Body:
    """Find the header, and leave out titles, blank rows, repeats of the header and footers."""
    starts = np.zeros(len(grid.cells), dtype=bool)
    for column in grid.cells.T:
        starts[~starts] = np.isin(column[~starts].astype("U1"), _NUMBER_STARTS)
    wordy = np.flatnonzero(~starts)
    is_filled = np.ones(len(grid.cells), dtype=bool)
    is_filled[wordy] = [bool("".join(row).strip()) for row in grid.cells[wordy].tolist()]
    filled = np.flatnonzero(is_filled)
    if not filled.size:
        raise ValueError("the file is empty")

    top = _header_row(grid, filled, renaming)
    header, rows = _whole_header(grid, top, filled, renaming)
    if not rows.size:
        raise ValueError(f"there are no rows under the header in row {top + 1}")
    holds_values = _value_columns(grid, rows[starts[rows]])
    rows, queries = _without_footer(grid, rows, holds_values, header)
    rows = _without_repeated_headers(grid, rows, ~starts, top, holds_values)
    _check_lengths(grid, rows, header)

    kept = [j for j, name in enumerate(header) if name or "".join(grid.cells[rows, j]).strip()]
    is_whole = rows[-1] - rows[0] == len(rows) - 1 and kept[-1] == len(kept) - 1
    # A slice shares the grid's memory.
    block = np.s_[rows[0] : rows[-1] + 1, : len(kept)] if is_whole else np.ix_(rows, np.array(kept))
    text = pd.DataFrame(grid.cells[block], rows + 1, dtype=object, copy=False)
    text.columns = pd.Index([header[j] or f"column_{j + 1}" for j in kept])
    _check_decoding(list(text), renaming, grid)
    titles = [" ".join(filter(None, _row(grid, row))) for row in filled[filled < top]]
    return Body(text, grid, queries, titles)


def _is_value(cell: str) -> bool:
    return cells.is_number(cell) or dates.is_date(cell) or dates.is_clock(cell)


def _row(grid: Grid, row: int) -> list[str]:
    return [cell.strip() for cell in grid.cells[row]]


def _header_row(grid: Grid, filled: np.ndarray, renaming: Renaming) -> int:
    candidates = filled[:HEADER_WITHIN].tolist()
    scores = {row: likeness(_row(grid, row), renaming) for row in candidates}
    top = max(candidates, key=scores.__getitem__)
    header = _row(grid, top)
    # With no header to show the separator, a row of data may have been taken for one word.
    is_unsplit = not scores[top][0] and any(
        _is_value(piece)
        for cell in header
        if len(header) == 1 or ";" in cell
        for piece in re.split("[,;\t]", cell)
    )
    if scores[top] <= (0, 0) or is_unsplit:
        raise ValueError(
            f"row {candidates[0] + 1}: none of the first {HEADER_WITHIN} rows holds the columns' "
            "names; add a header row"
        )
    named = max(j for j, name in enumerate(header, 1) if name)
    for row in candidates[: candidates.index(top)]:
        above = _row(grid, row)
        is_data = 2 * sum(map(_is_value, above)) > sum(map(bool, above))
        if sum(map(dates.is_date, above)) > max(2, sum(map(bool, above)) / 2):
            raise ValueError(f"row {row + 1}: the dates run across; give each date a row")
        if is_data and sum(map(bool, above)) >= named:
            raise ValueError(
                f"row {row + 1}: it holds data, but the header is below, in row {top + 1}"
            )
    return top


def _whole_header(
    grid: Grid, top: int, filled: np.ndarray, renaming: Renaming
) -> tuple[list[str], np.ndarray]:
    """The header, joined with a row of groups or of units beside it, and the rows below."""
    header, rows, last_names = _row(grid, top), filled[filled > top], top
    if top - 1 in filled[:HEADER_WITHIN]:
        header = _stacked(_row(grid, top - 1), header, renaming) or header
    for _ in range(MAX_SUBHEADERS):
        if len(rows) < 2 or any(map(_is_value, below := _row(grid, rows[0]))):
            break
        holds_values = _value_columns(grid, rows[1:])
        over_values = np.array(below, dtype=object)[holds_values]
        if not cells.joined(pd.Series(over_values, dtype=object)).strip():
            break
        are_bracketed = all(re.fullmatch(r"|-|[(\[].*[)\]]", cell) for cell in over_values)
        if are_bracketed or any(_is_unit(cell) for cell in over_values):
            header = [_with_unit(name, unit) for name, unit in zip(header, below, strict=True)]
        elif joined := _stacked(header, below, renaming):
            header, last_names = joined, rows[0]
        elif below != _row(grid, top) and not _is_description(header, below, renaming):
            if len(set(over_values) - {""}) > 1 or len(over_values) == 1:
                raise ValueError(_second_header(rows[0]))
            break
        rows = rows[1:]
    above = [_row(grid, row) for row in filled[filled < last_names]]
    header = with_units_above(header, above, renaming)
    return header[: max(grid.lengths[top], len(np.trim_zeros([*map(bool, header)], "b")))], rows


def _is_unit(cell: str) -> bool:
    return units.parse_unit(split_basis(cell)[0]) is not None


def _with_unit(name: str, unit: str) -> str:
    unit = unit.strip("()[]（） ")
    is_label = columns.key(unit) in ("", "unit", "units", "engunits", "单位")
    return (
        name if is_label or units.plain(unit) == units.plain(name) else f"{name} ({unit})".strip()
    )


def _stacked(upper: list[str], lower: list[str], renaming: Renaming) -> list[str] | None:
    """Two rows as one header, such as "Aqueous 25" over "La" and "Ce", if that makes more sense."""
    if any(map(_is_value, upper)):
        return None
    joined, group = [], ""
    for over, under in zip(upper, lower, strict=True):
        group = over or group  # a merged cell is stored in its first column
        both = f"{group} {under}"
        joined.append(both if under and _makes_sense(both, renaming) else under or over)
    scores = [
        (sum(_makes_sense(cell, renaming) for cell in row), sum(map(is_element, row)))
        for row in (joined, upper, lower)
    ]
    return joined if scores[0] > max(scores[1:]) else None


def _makes_sense(header: str, renaming: Renaming) -> bool:
    """Whether reelib knows a header, or would with a stage from a long table's rows."""
    return bool(header and (renaming.meaning(header).name or columns.known(f"{header} 1")))


def _is_description(header: list[str], below: list[str], renaming: Renaming) -> bool:
    """Whether a row only describes a historian's tags, and so cannot change how one is read."""
    found = renaming.recognise(header)
    if any(one.name in ("stage", "phase") for one in found):
        return False
    return any(one.name == "time" for one in found) and all(
        not cell or one.name in ("", "time") or one.unit
        for cell, one in zip(below, found, strict=True)
    )


def _second_header(row: int) -> str:
    return f"row {row + 1}: it looks like a second header; keep one row of names over one table"


def _value_columns(grid: Grid, rows: np.ndarray) -> np.ndarray:
    """Whether each column holds mostly numbers or dates, judging by its first rows."""
    mostly = []
    for column in grid.cells[rows[:20]].T.tolist():
        filled = [cell for cell in column if cell.strip()]
        mostly.append(bool(filled) and 2 * sum(map(_is_value, filled)) >= len(filled))
    return np.array(mostly)


def _without_footer(
    grid: Grid, rows: np.ndarray, holds_values: np.ndarray, header: list[str]
) -> tuple[np.ndarray, list[str]]:
    """Leave out the notes and the totals at the table's end. Rows with numbers are reported."""
    queries: list[str] = []
    for _ in range(min(FOOTER_WITHIN, len(rows) - 1)):
        row = _row(grid, rows[-1])
        place = next(j for j, cell in enumerate(row) if cell)
        word = row[place]
        has_numbers = any(map(cells.is_number, row))
        is_misplaced = holds_values[place] and not _is_value(word)
        is_statistic = _MEAN.fullmatch(word) or _STATISTIC.fullmatch(word)
        if _TOTAL.fullmatch(word) or is_statistic and is_misplaced:
            queries.insert(0, f"row {rows[-1] + 1}: '{word}' is a summary, and was left out.")
        elif _MEAN.fullmatch(word):
            raise ValueError(f"row {rows[-1] + 1}: '{word}' looks like a summary; delete the row")
        else:
            is_prose = re.search(r"[^\W\d]{2}.*[ :：]|[\u4e00-\u9fff]{4}", word)
            is_short = grid.lengths[rows[-1]] < len(header)
            is_note = is_prose and not _is_value(word) and (is_misplaced or is_short)
            is_rule = not re.search(r"\w", "".join(row))
            if has_numbers and not (_NOTE.match(word) and (is_misplaced or is_short)):
                break
            # Under a column of names, "note 1.jpg" is a name, and "Note: …" is a note.
            is_marked = is_misplaced or is_short or re.search(r"[:：]|(?i:page \d|end of)", word)
            if not (_NOTE.match(word) and is_marked or is_note or is_rule and len(word) > 2):
                break
        rows = rows[:-1]
    return rows, queries


def _without_repeated_headers(
    grid: Grid, rows: np.ndarray, is_wordy: np.ndarray, top: int, holds_values: np.ndarray
) -> np.ndarray:
    """Leave out the header where a new page or file repeats it, and stop at any other header."""
    header = np.array(_row(grid, top), dtype=object)
    repeats_first = grid.cells[rows, 0] == grid.cells[top, 0] if header[0] else False
    subheaders = [_row(grid, row) for row in range(top, rows[0])]
    repeats = []
    for row in rows[is_wordy[rows] | repeats_first]:
        found = np.array(_row(grid, row), dtype=object)
        if found.tolist() in subheaders:
            repeats.append(row)
            continue
        words = [cell for cell in found[holds_values] if re.search(r"[^\W\d]", cell)]
        shares_a_name = ((found == header) & (header != "")).any()
        is_header = shares_a_name or len(set(words)) == holds_values.sum() > 1
        if words and is_header and not any(map(_is_value, found)):
            raise ValueError(_second_header(row))
    return rows[~np.isin(rows, repeats)]


def _check_lengths(grid: Grid, rows: np.ndarray, header: list[str]) -> None:
    lengths = grid.lengths[rows]
    named = max(j for j, name in enumerate(header, 1) if name)
    is_short = lengths < named
    # A separator at the end of every row is harmless.
    is_long = lengths > max(len(header), lengths.min())
    for column in grid.cells.T[len(header) :]:
        is_long |= np.char.strip(column[rows].astype("U8")) != ""
    for position in np.flatnonzero(is_short | is_long)[:1]:
        if is_short[position]:
            raise ValueError(
                f"row {rows[position] + 1}, column {header[lengths[position]][:60]}: the row ends "
                "before this column; add its missing separators, or delete it if it is a note"
            )
        raise ValueError(
            f"row {rows[position] + 1}: there are cells past the last column, "
            f"{header[named - 1][:60]}; look for a decimal comma, or for a separator in text that "
            "has no quotes"
        )


def _check_decoding(headers: list[str], renaming: Renaming, grid: Grid) -> None:
    """Stop at a known header with garbled characters, which may have been its unit."""
    foreign = r"[^\x00-\x7f]" if grid.guessed_encoding else r"[\x80-\u024f\u2000-\u21ff\ufffd]"
    for header in headers:
        rest = re.sub(foreign, "", header)
        if rest == header or renaming.stated(header) or columns.known(header):
            continue
        name = columns.known(rest) or columns.known(f"beta {rest}")
        if name and name not in columns.OTHERS + columns.BOX:
            raise ValueError(
                f"column {header[:60]}: part of this header makes no sense; save the file as "
                "UTF-8, or state its `encoding`"
            )
