"""Plant units: litres per minute, mol/L, oxide weights and per cents, to and from mole ratios."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from reelib.cascade.case import feed_elements, numbers
from reelib.io import columns
from reelib.io.assays import read_assays
from reelib.io.tables import Sheet

# IUPAC's standard atomic weights, abridged, in g/mol.
ATOMIC_WEIGHT = {
    **{"La": 138.91, "Ce": 140.12, "Pr": 140.91, "Nd": 144.24, "Pm": 145.0, "Sm": 150.36},
    **{"Eu": 151.96, "Gd": 157.25, "Tb": 158.93, "Dy": 162.50, "Ho": 164.93, "Er": 167.26},
    **{"Tm": 168.93, "Yb": 173.05, "Lu": 174.97, "Y": 88.906, "Sc": 44.956, "O": 15.999},
}
# Assays quote CeO2, Pr6O11 and Tb4O7, and the sesquioxide of every other element.
OXYGEN_PER_ATOM = {"Ce": 2, "Pr": 11 / 6, "Tb": 7 / 4}
# For each flow: its meter, its strength, and the moles of reagent that move a mole of rare earth.
PUMPS = {
    "extractant": ("organic_l_min", "loading_mol_l", 1),
    "scrub": ("scrub_l_min", "acid_mol_l", 3),
}


class Records(NamedTuple):
    """A plant's table: `given` in its own units, `cases` as the models take it, and row faults."""

    given: pd.DataFrame
    cases: pd.DataFrame
    faults: list[str]
    unused: list[str]

    def inputs(self, names: Sequence[str]) -> pd.DataFrame:
        """The named columns, with export fractions worked out from the flows if they are absent."""
        table = self.given.assign(**self.cases)
        if {"extractant", "scrub", "feed_mode"} <= set(table):
            export = table.extractant - table.scrub + table.feed_mode
            table = table.assign(organic_fraction=export, aqueous_fraction=1 - export)
        table = table.assign(**self.cases)
        if missing := [name for name in names if name not in table]:
            raise ValueError(
                f"there is no column {missing[0]}; add it, or give its value once, as in "
                f"-p {missing[0]} 1. Columns not used: {', '.join(self.unused) or 'none'}"
            )
        return table[list(names)]


def read_records(table: pd.DataFrame, constants: str = "") -> Records:
    """Convert a table's operating points to mole fractions, and moles per mole of feed.

    With F = feed flow × concentration, the extractant is organic flow × loading / F, and the scrub
    is scrub flow × acid / 3F. Oxide weights are divided by the oxide's mass per mole of metal.
    `constants` gives columns that never change, as in "feed_stage=30, beta_Nd_Pr=1.4".

    >>> meters = dict(feed_l_min=10, feed_mol_l=1.5, scrub_l_min=18, acid_mol_l=4)
    >>> read_records(pd.DataFrame([meters]), "organic_l_min=150, loading_mol_l=0.2").cases
       extractant  scrub
    0         2.0    1.6
    """
    given = _with_constants(table, constants)
    oxides = [f"oxide_{element}" for element in columns.ELEMENTS if f"oxide_{element}" in given]
    feeds = [f"feed_{element}" for element in feed_elements(list(given))]
    betas = [name for name in given if re.fullmatch("beta_[^_]+_[^_]+", name)]
    betas = [b for b in betas if columns.known(b) or f"feed_{b.split('_')[1]}" in feeds]
    feeds = [name for name in feeds if columns.known(name) or name[5:] in "_".join(betas)]
    names = feeds + betas + [name for name in columns.SETTINGS + columns.EXPORTS if name in given]
    cases = pd.DataFrame(numbers(given, names), given.index, names)
    faults, used = [""] * len(given), {*names, *oxides}

    def flag(bad: np.ndarray, cause: str) -> None:
        for row in np.flatnonzero(bad):
            faults[row] = faults[row] or f"column {cause}"

    def derive(name: str, values: np.ndarray, origins: list[str], slack: float) -> None:
        if name in cases:
            cause = f"{name}: it disagrees with {', '.join(origins)}; give one or the other"
            flag((cases[name] - values).abs().to_numpy() > slack, cause)
        cases[name] = (
            cases[name].fillna(pd.Series(values, given.index)) if name in cases else values
        )
        for source, amounts in zip(origins, numbers(given, origins).T, strict=True):
            valid = amounts > 0 if source.startswith("feed_") else amounts >= 0
            lacking = np.isnan(amounts) & cases[name].notna().to_numpy()
            flag(~valid & ~lacking, f"{source}: give a positive number")

    cases.loc[(cases[feeds].sum(axis=1) - 100).abs() <= 2, feeds] /= 100
    exports = [name for name in columns.EXPORTS if name in cases]
    cases.loc[cases[exports].max(axis=1) > 1.5, exports] /= 100
    with np.errstate(all="ignore"):
        weights = numbers(given, oxides)
        flag(weights.sum(axis=1) > 102, f"{' + '.join(oxides)}: they sum to over 100 %")
        moles = weights / [oxide_mass(name[6:]) for name in oxides]
        for name, share in zip(oxides, moles.T / moles.sum(axis=1), strict=True):
            derive(f"feed_{name[6:]}", share, oxides, slack=1e-3)
        for flow, (meter, *_) in PUMPS.items():
            if not (missing := [name for name in sources(flow) if name not in given]):
                flows = numbers(given, [meter])[:, 0] / litres_per_unit(given, flow)
                derive(flow, flows, sources(flow), slack=1e-4)
                used |= {*sources(flow)}
            elif meter in given and flow not in given:
                raise ValueError(f"column {meter}: it needs {' and '.join(missing)} beside it")
    cases[np.array(faults) != ""] = np.nan
    return Records(given, cases, faults, [name for name in table if name not in used])


def chosen_elements(text: str, elements: Sequence[str]) -> list[str]:
    """The feed's elements that a parameter such as "Pr,Nd", "pr + nd" or "PrNd" names."""
    spelt = {element.lower(): element for element in elements}
    words = re.findall(r"[A-Z][a-z]|\w+", text) if set(elements) <= set(columns.ELEMENTS) else []
    chosen = {spelt.get(word.lower(), word) for word in words or re.findall(r"\w+", text)}
    if not chosen < set(elements):
        raise ValueError(f"extracted is {text}; choose some, but not all, of {', '.join(elements)}")
    return [element for element in elements if element in chosen]


def oxide_mass(element: str) -> float:
    """Grams of the usual oxide that hold one mole of the element."""
    return ATOMIC_WEIGHT[element] + OXYGEN_PER_ATOM.get(element, 1.5) * ATOMIC_WEIGHT["O"]


def sources(flow: str) -> list[str]:
    """The columns in plant units that stand for `extractant` or `scrub`."""
    return [*PUMPS[flow][:2], "feed_l_min", "feed_mol_l"]


def litres_per_unit(given: pd.DataFrame, flow: str) -> np.ndarray:
    """The L/min that make one mole of `extractant` or `scrub` per mole of feed, in each row."""
    _, strength, valence = PUMPS[flow]
    feed_flow, concentration, reagent = numbers(given, ["feed_l_min", "feed_mol_l", strength]).T
    return valence * feed_flow * concentration / reagent


def assay_fractions(sheet: Sheet, names: Sequence[str]) -> pd.DataFrame:
    """The named assays as fractions. Unmarked per cents are recognised if every column shows it."""
    assays = sheet.values[list(names)].copy()
    bare = read_assays(assays.drop(columns=sheet.per_cent, errors="ignore"))
    values = pd.DataFrame(bare.values, assays.index, bare.names)
    # A few large values are slips of the pen, which the fit points out.
    large = (values > 1.5).sum() > values.count() / 8
    if not large.any():
        return assays
    if doubtful := [name for name in values if values[name].max() <= 1.05]:
        name = large.idxmax()
        raise ValueError(
            f"row {values[name].idxmax()}, column {name}: {values[name].max():g} looks like a per "
            f"cent, but {doubtful[0]} may hold fractions; add % to the header of each column that "
            "is in per cent"
        )
    for (name, column), side in zip((values / 100).items(), bare.side.T, strict=True):
        bounds = np.where(side < 0, "<", ">") + column.astype(str)
        assays[name] = column.astype(object).mask(side != 0, bounds) if side.any() else column
    return assays


def _with_constants(table: pd.DataFrame, constants: str) -> pd.DataFrame:
    given = table.copy()
    for pair in filter(str.strip, re.split(r"[,;](?!\d)", constants)):
        name, _, text = pair.partition("=")
        name = columns.known(name)
        if not columns.is_operating(name) or not re.fullmatch(r"\s*\d*\.?\d+(e-?\d+)?\s*", text):
            raise ValueError(f"the constant '{pair.strip()}' should be like beta_Nd_Pr=1.4")
        if name in table and (other := table[name].notna() & (table[name] != float(text))).any():
            raise ValueError(
                f"row {other.idxmax()}, column {name}: it differs from the constant {text.strip()}"
            )
        given[name] = float(text)
    return given
