"""Units that are stated over the header: by a group of columns, or by a title for them all."""

import re
from collections.abc import Sequence

from reelib.io import cells, columns, units
from reelib.io.renaming import Renaming
from reelib.io.units import Unit
from reelib.io.vocabulary import parse_phrase, split_basis

# What announces the units of a whole table, as in "Unit: ppm" or "all results in %".
_LABEL = re.compile(
    r"(?<![a-z])units?(?![a-z])|单位|(?:values|results|assays|figures) (?:are )?in "
)
_SETTING = re.compile(r"[(\[][^()\[\]]*[)\]] *[:=] *\d")  # as in "Saponification (%): 35"
_PIECES = re.compile(r"[,;、()\[\]]")


def with_units_above(
    header: list[str], rows_above: Sequence[tuple[int, list[str]]], renaming: Renaming
) -> list[str]:
    """Give each column that states no unit the nearest one above it that it can have.

    `rows_above` have their numbers, and run from the top down.
    """
    header = list(header)
    has_unit_column = any(columns.key(name) in ("unit", "units", "单位") for name in header)
    for number, row in reversed(rows_above):
        for j, (name, stated) in enumerate(zip(header, _by_column(row), strict=False)):
            is_open = name and not (units.split_unit(name)[1] or renaming.stated(name))
            if not is_open or has_unit_column:
                continue
            fitting = [unit for unit in stated if _can_have(name, unit)]
            if len(fitting) > 1:
                raise ValueError(
                    f"row {number}: {name[:60]} could be in {fitting[0]} or in {fitting[1]}; state "
                    "its unit in its own header"
                )
            if fitting:
                header[j] = f"{name} ({fitting[0]})"
    return header


def is_element(header: str) -> bool:
    """Whether a header names elements, as a survey's does, and leaves the sample to the rows."""
    phrase = parse_phrase(header)
    return bool(phrase and phrase.elements and columns.known(f"aqueous 1 {header}"))


def _by_column(row: list[str]) -> list[list[Unit]]:
    """The units that a row states for each column."""
    line = units.plain(" ".join(row))
    if label := _LABEL.search(line):
        return [_stated(line[label.end() :])] * len(row)
    if any(map(cells.is_number, row)):  # a list of settings, each with its own unit
        return []
    found: list[list[Unit]] = []
    group: list[Unit] = []
    for cell in row:
        group = _stated(cell) if cell else group  # a merged cell is stored in its first column
        found.append(group)
    return found


def _stated(text: str) -> list[Unit]:
    """The units that end a text's phrases. That of a number, as in "purity 99.9 %", is its own."""
    text, basis = split_basis(text)
    found = []
    for piece in _PIECES.split(_SETTING.sub("", text)):
        words, unit = units.split_unit(piece)
        is_last = piece.strip().startswith(words)
        is_an_initial = unit == units.MOL_L and not re.search("mol|摩尔", piece)
        if unit and is_last and not is_an_initial and not words[-1:].isdigit():
            found.append(unit.of(basis))
    return list(dict.fromkeys(found))


def _can_have(name: str, unit: Unit) -> bool:
    header = f"{name} ({unit})"
    found = columns.meaning(header).name
    is_a_setting = columns.known(name) in columns.SETTINGS and unit.kind != "flow"
    return bool(found and found != "time" and not is_a_setting) or is_element(header)
