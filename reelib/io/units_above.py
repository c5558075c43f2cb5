"""Units that are stated over the header: by a group of columns, or by a title for them all."""

import re
from collections.abc import Sequence

from reelib.io import cells, columns, units
from reelib.io.renaming import Renaming
from reelib.io.units import Unit
from reelib.io.vocabulary import parse_phrase, split_basis

# What announces a unit, as in "Unit: ppm" or "all results in %".
_ANNOUNCED = re.compile(r"(?<![a-z])units?(?![a-z])|单位|(?<![a-z])in $")
# A line that is about another quantity than the table's values.
_ASIDE = re.compile(
    r"detection|limit|\blo[dq]\b|target|\bspec|toleran|uncertain|precision|检出|指标|目标"
)
_AMOUNT = re.compile("content|assay|amount|grade|result|含量|配分|结果")


def with_units_above(
    header: list[str], rows_above: Sequence[list[str]], renaming: Renaming
) -> list[str]:
    """Give each column that states no unit its group's, or else the titles', if it can have it.

    `rows_above` run from the top down.
    """
    if any(columns.key(name) in ("unit", "units", "单位") for name in header):
        return header
    of_groups: list[list[Unit]] = [[] for _ in header]
    of_titles: list[Unit] = []
    for number, row in enumerate(rows_above, 1):
        line = units.plain(" ".join(row))
        is_announced = any(_ANNOUNCED.search(before) for before, _, _ in units.find_units(line))
        if any(map(cells.is_number, row)) and not is_announced:
            continue  # a list of settings, each with its own unit
        is_title = is_announced or not any(row[1:]) or number < len(rows_above)
        if is_title:
            of_titles += _stated(row)
        else:
            of_groups = _by_group(row, header)

    with_own_unit = {columns.known(name) for name in header if units.split_unit(name)[1]}
    found = []
    for name, of_group in zip(header, of_groups, strict=True):
        fitting = [unit for unit in of_group if _can_have(name, unit)]
        fitting = fitting or [unit for unit in dict.fromkeys(of_titles) if _can_have(name, unit)]
        is_sd_of_marked = columns.known(name).removesuffix("_sd") in with_own_unit - {""}
        if not fitting or units.split_unit(name)[1] or renaming.stated(name) or is_sd_of_marked:
            found.append(name)
        elif len(fitting) == 1:
            found.append(f"{name} ({fitting[0]})")
        else:
            raise ValueError(
                f"by the rows above the header, {name[:60]} could be in {fitting[0]} or in "
                f"{fitting[1]}; state its unit in its own header"
            )
    return found


def is_element(header: str) -> bool:
    """Whether a header names elements, as a survey's does, and leaves the sample to the rows."""
    phrase = parse_phrase(header)
    return bool(phrase and phrase.elements and columns.known(f"aqueous 1 {header}"))


def _by_group(row: list[str], header: list[str]) -> list[list[Unit]]:
    """Each column's units from a row of groups. A merged cell is stored in its first column."""
    found: list[list[Unit]] = []
    group: list[Unit] = []
    is_of_feed = False
    for cell, name in zip(row, header, strict=True):
        is_feed = columns.is_feed(columns.known(name))
        if cell:
            group, is_of_feed = _stated([cell]), is_feed
        found.append(group if is_feed == is_of_feed else [])
    return found


def _stated(row: list[str]) -> list[Unit]:
    """The units that a row announces, or ends a phrase with. That of a number is its own."""
    found, label = [], ""
    for cell in filter(None, row):
        text, basis = split_basis(f"{label} {cell}")
        label = cell if re.fullmatch(r"(units?|单位)\W*", units.plain(cell)) else ""
        for before, unit, after in units.find_units(text):
            phrase = re.split("[,;、]", before)[-1]
            is_last = re.match(r" *($|[,;、)\]])", after)
            has_a_value = re.search(r"\d *$", before) or re.match(r"[)\]]? *[:=] *[<>≤≥\d]", after)
            is_an_initial = unit == units.MOL_L and not re.search("mol|摩尔", text)
            is_other = has_a_value or is_an_initial or _ASIDE.search(phrase)
            if (is_last or _ANNOUNCED.search(before)) and not is_other:
                found.append(unit.of(basis))
    return found


def _can_have(name: str, unit: Unit) -> bool:
    header = f"{name} ({unit})"
    found = columns.meaning(header).name
    is_a_setting = columns.known(name) in columns.SETTINGS and unit.kind != "flow"
    is_an_amount = _AMOUNT.fullmatch(columns.key(name)) and unit.kind != "flow"
    return bool(
        found and found != "time" and not is_a_setting or is_an_amount or is_element(header)
    )
