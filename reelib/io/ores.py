"""An ore's assay, from a table with a column or a row for each oxide."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reelib.io.elements import SYMBOL, oxide_mass

_LABEL = re.compile(rf"(?:oxide)?({SYMBOL})\d*(?:O\d*)?(?:[(\[](.*)[)\]]|(?:wt)?%)?", re.IGNORECASE)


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
    """Read one row of oxide weights or of `feed_` mole fractions, or a column of oxide weights."""
    oxides = [name for name in table if element_of(name)]
    feeds = [name for name in table if name.startswith("feed_") and element_of(name[5:])]
    used = oxides or feeds
    if used and len(table) != 1:
        raise ValueError(f"it has {len(table)} rows; give one ore, in one row")
    weights = by_element((name.removeprefix("feed_"), _numbers(table, name)[0]) for name in used)
    if used and not oxides:
        grams = {element: share * oxide_mass(element) for element, share in weights.items()}
        # Scaled to the fractions' own total, so that a feed which misses 1 is still noticed.
        scale = sum(weights.values()) / (sum(grams.values()) or 1)
        weights = {element: scale * mass for element, mass in grams.items()}
    if not used:
        labels = [name for name in table if table[name].map(element_of).any()]
        amounts = list(table.select_dtypes("number").dropna(axis=1, how="all"))
        if not labels or len(amounts) != 1:
            raise ValueError(
                "give the ore as one row with columns such as oxide_La, or as a column of oxides "
                "with one column of their weights"
            )
        used = [labels[0], amounts[0]]
        weights = by_element(zip(table[labels[0]], _numbers(table, amounts[0]), strict=True))

    names = [name for name in table if name.startswith("beta_") and table[name].notna().any()]
    betas = {name: float(_numbers(table, name)[0]) for name in names}
    return Ore(weights, betas, unused=[name for name in table if name not in used + names])


def _numbers(table: pd.DataFrame, name: str) -> np.ndarray:
    numbers = pd.to_numeric(table[name], errors="coerce").to_numpy(float)
    for row in table.index[~np.isfinite(numbers)]:
        raise ValueError(f"row {row}, column {name}: give a number, or 0")
    return numbers
