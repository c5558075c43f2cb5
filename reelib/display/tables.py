"""A table as HTML. Where the page is too narrow for its columns, each row becomes a card."""

import re
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from reelib.display.numbers import BLANK, readable
from reelib.display.output import render

Format = str | Callable[[Any], str]

# The widths, in em of the table's text, at which a table may turn into cards.
WIDTHS = (20, 25, 28, 32, 36, 42, 48, 54, 60, 70, 90)
EM_PER_CHARACTER = 0.62  # a digit of the widest common system font, DejaVu Sans, is 0.64 em
BOLD = 1.08
EM_OF_PADDING = 1.0
# A column of prose is unreadable if it is squeezed to its longest word.
CHARACTERS_OF_PROSE = 16


@dataclass(frozen=True)
class Column:
    """A column as text. `header` has an entry for each level of the table's header."""

    header: tuple[str, ...]
    cells: list[str]
    is_text: bool
    names_rows: bool = False

    @property
    def label(self) -> str:
        """What stands beside a value in a card."""
        return ", ".join(filter(None, self.header))

    @property
    def is_prose(self) -> bool:
        return self.is_text and max(map(len, self.cells), default=0) > CHARACTERS_OF_PROSE

    @property
    def least_width(self) -> float:
        """The width in em below which a word or a number would be cut."""
        unbroken = " ".join(self.cells).split(" ") if self.is_text else self.cells
        longest = max(map(len, unbroken), default=0) * (BOLD if self.names_rows else 1)
        header = max(map(len, self.header[-1].split(" "))) * BOLD
        characters = max(longest, header, CHARACTERS_OF_PROSE if self.is_prose else 0)
        return EM_PER_CHARACTER * characters + EM_OF_PADDING


def table_html(
    frame: pd.DataFrame,
    caption: str,
    formats: Format | Mapping[Any, Format] = readable,
    index: bool = False,
    default: Format = readable,
) -> Markup:
    """Lay a table out, with every text escaped.

    `formats` is one format for all floats, or a format for some columns, with `default` for the
    other floats. A format is a string such as "{:.2f}", or a function that gives the text.
    """
    own = formats if isinstance(formats, Mapping) else {}
    default = default if isinstance(formats, Mapping) else formats
    depth = frame.columns.nlevels
    columns = []
    for level, name in enumerate(frame.index.names if index else ()):
        cells = [_cell(label, None, "{:g}") for label in frame.index.get_level_values(level)]
        header = ("",) * (depth - 1) + (str(name or ""),)
        columns.append(Column(header, cells, is_text=True, names_rows=True))
    for name, values in frame.items():
        cells = [_cell(value, own.get(name), default) for value in values]
        is_number = pd.api.types.is_numeric_dtype(values) and values.dtype != bool
        columns.append(Column(_header(name, depth), cells, is_text=not is_number))
    needed = sum(column.least_width for column in columns)
    return render(
        "table.html",
        columns=columns,
        groups=[_spans(columns, level) for level in range(depth - 1)],
        n_rows=len(frame),
        width=next((width for width in WIDTHS if width >= needed), WIDTHS[-1]),
        caption=caption,
    )


def table_styles() -> Markup:
    """The CSS that goes with `table_html`."""
    return render("tables.css", widths=WIDTHS)


def _header(name: Hashable, depth: int) -> tuple[str, ...]:
    return tuple(map(str, name)) if isinstance(name, tuple) and depth > 1 else (str(name),)


def _spans(columns: list[Column], level: int) -> list[tuple[str, int]]:
    """One upper row of the header: each title, and the number of columns under it."""
    groups = groupby(columns, key=lambda column: column.header[: level + 1])
    return [(titles[-1], len(list(members))) for titles, members in groups]


def _cell(value: Any, own: Format | None, default: Format) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return BLANK
    chosen = own or (default if isinstance(value, float | np.floating) else None)
    if chosen:
        text = chosen.format(value) if isinstance(chosen, str) else chosen(value)
    elif isinstance(value, bool | np.bool_):
        text = "yes" if value else "no"
    elif isinstance(value, pd.Timestamp):
        text = value.strftime("%Y-%m-%d %H:%M")
    else:
        text = str(value)
    # A sign stays on the line of its number.
    return re.sub(r"([<>≤≥≈±]) (?=\d)", "\\1\u00a0", text.replace(" ± ", "\u00a0± "))
