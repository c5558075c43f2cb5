"""An ore's assay, from a table with a column or a row for each oxide."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reelib.io import units
from reelib.io.assays import ABOVE, BELOW, split_bounds
from reelib.io.elements import ATOMIC_WEIGHT, SYMBOL, oxide_mass
from reelib.io.vocabulary import split_basis

_LABEL = re.compile(rf"(?:oxide)?({SYMBOL})\d*(?:O\d*)?(?:[(\[](.*)[)\]]|(?:wt)?%)?", re.IGNORECASE)
_TOTAL = re.compile(r"\W*(?:σ|sum|total)? ?(?:t?re[oe]|rexoy|稀土总量|总量)\W*")
_UNIT = re.compile("units?|uom|单位")


@dataclass(frozen=True)
class Ore:
    """Each element's weight as oxide, any separation factors, and the unused columns."""

    weights: dict[str, float]
    betas: dict[str, float]
    unused: list[str]


def element_of(label: object) -> str:
    """The element that a label names, or "".

    >>> [element_of(label) for label in ("la", "CeO2", "oxide_Nd", "Pr₆O₁₁ (%)", "Fe")]
    ['La', 'Ce', 'Nd', 'Pr', '']
    """
    match = _LABEL.fullmatch(re.sub(r"[\s_.]", "", unicodedata.normalize("NFKC", str(label))))
    if match and match[2] and match[2].lower() not in ("%", "wt%"):
        raise ValueError(f"{label}: give the ore's oxides in weight per cent")
    return match[1].capitalize() if match else ""


def by_element(pairs: Iterable[tuple[Any, float]]) -> dict[str, float]:
    """Amounts by element, from pairs of a label and an amount."""
    amounts: dict[str, float] = {}
    for label, amount in pairs:
        if not (element := element_of(label)):
            raise ValueError(f"{label} is not a rare earth or its oxide")
        if element in amounts:
            raise ValueError(f"{element} is given twice")
        amounts[element] = float(amount)
    return amounts


def read_ore(table: pd.DataFrame) -> Ore:
    """Read one row of oxide weights or of `feed_` mole fractions, or a row for each element."""
    oxides = [name for name in table if element_of(name)]
    feeds = [name for name in table if name.startswith("feed_") and element_of(name[5:])]
    used = oxides or feeds
    if used and len(table) != 1:
        raise ValueError(f"it has {len(table)} rows; give one ore, in one row")
    weights = by_element((name.removeprefix("feed_"), _numbers(table, name)[0]) for name in used)
    if used and not oxides:
        grams = {element: share * oxide_mass(element) for element, share in weights.items()}
        weights = _scaled(grams, sum(weights.values()))
    if not used:
        used, weights = _by_rows(table)

    names = [name for name in table if name.startswith("beta_") and table[name].notna().any()]
    betas = {name: float(_numbers(table, name)[0]) for name in names}
    return Ore(weights, betas, unused=[name for name in table if name not in used + names])


def _by_rows(table: pd.DataFrame) -> tuple[list[str], dict[str, float]]:
    """The columns used, and the oxides' weights, from a row for each element."""
    text = table.astype(object).fillna("").map(lambda cell: str(cell).strip())
    labels = [name for name in text if text[name].map(element_of).any()]
    unit_columns = [name for name in text if _UNIT.fullmatch(units.plain(name))]
    amounts = [name for name in text if np.isfinite(split_bounds(text[name].tolist())[0]).any()]
    serial = np.arange(1, len(text) + 1)
    amounts = [name for name in amounts if not np.array_equal(table[name], serial)] or amounts
    if not labels or len(amounts) != 1:
        raise ValueError(
            "give the ore as one row with columns such as oxide_La, or as a column of oxides "
            "with one column of their weights"
        )
    label, amount = labels[0], amounts[0]
    text = text[[not _TOTAL.fullmatch(units.plain(cell)) for cell in text[label]]]
    values, side = split_bounds(text[amount].tolist())
    for row in text.index[~np.isfinite(values) | (side == ABOVE)]:
        raise ValueError(f"row {row}, column {amount}: give a number, a bound such as <0.01, or 0")
    values[side == BELOW] /= 2  # as for any feed below its detection limit
    given = by_element(zip(text[label], values, strict=True))

    cell_units = text[unit_columns[0]] if unit_columns else pd.Series("", text.index)
    sizes, weights, kinds = [], {}, set()
    for row, (element, value) in zip(text.index, given.items(), strict=True):
        words = f"{label} {text.at[row, label]} {amount} {cell_units[row]}"
        unit = units.split_unit(split_basis(cell_units[row] or amount)[0])[1]
        if cell_units[row] and not unit:
            raise ValueError(f"row {row}: '{cell_units[row][:60]}' is not a unit, such as % or ppm")
        kind, oxide_per_unit = _as_oxide(element, unit, words)
        kinds.add((kind, unit is None))
        if len(kinds) > 1:
            raise ValueError(f"row {row}: its unit is not of the same kind as the others'")
        sizes.append(100 * unit.to_standard(value) if unit else value)
        weights[element] = sizes[-1] * oxide_per_unit
    total = 100 if kind.endswith("a litre") else sum(sizes)
    return [label, amount, *unit_columns[:1]], _scaled(weights, total)


def _scaled(weights: dict[str, float], total: float) -> dict[str, float]:
    """Weights with the total that was given, so that an ore which misses the whole is noticed."""
    scale = total / (sum(weights.values()) or 1)
    return {element: scale * weight for element, weight in weights.items()}


def _as_oxide(element: str, unit: units.Unit | None, words: str) -> tuple[str, float]:
    """What an amount counts, and the weight of oxide in one of it. `words` may name its basis."""
    per_litre = " a litre" if unit and "share" not in unit.kind else ""
    if unit and (unit.kind == "molarity" or re.search("mol|摩尔", units.plain(words))):
        return f"moles{per_litre}", oxide_mass(element)
    usual_basis = "metal" if per_litre else unit.basis if unit else ""
    is_metal = (split_basis(words)[1] or usual_basis) == "metal"
    return f"grams{per_litre}", oxide_mass(element) / ATOMIC_WEIGHT[element] if is_metal else 1.0


def _numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    numbers = pd.to_numeric(table[name], errors="coerce").to_numpy(float)
    for row in table.index[~np.isfinite(numbers)]:
        raise ValueError(f"row {row}, column {name}: give a number, or 0")
    return numbers
