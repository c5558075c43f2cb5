"""Operating points in plant units: from litres a minute, mol/L and oxides to mole ratios."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reelib.cascade.case import export_fraction, feed_elements, numbers
from reelib.io import cells, columns, missing
from reelib.io.account import listed
from reelib.io.assays import EXACT, split_bounds
from reelib.io.compositions import VALENCE, with_strengths
from reelib.io.elements import ELEMENTS, oxide_mass, symbols
from reelib.io.measures import FEED_SUM_SLACK, feed_in_per_cent

# How far a mole fraction or a flow ratio may lie from the one that the plant's units give, when a
# table has both. These allow for three and four written decimals.
FEED_AGREEMENT = 1e-3
FLOW_AGREEMENT = 1e-4


@dataclass(frozen=True)
class Pump:
    """A flow's meter, its strength, and the moles of reagent that move a mole of rare earth."""

    meter: str
    strength: str
    moles_per_mole: int


PUMPS = {
    "extractant": Pump("organic_l_min", "loading_mol_l", 1),
    "scrub": Pump("scrub_l_min", "acid_mol_l", VALENCE),
}


@dataclass(frozen=True)
class Records:
    """A plant's table: `given` as it was read, and `cases` as the models take it.

    `faults` has "" or the cause for each row; a faulty row of `cases` is blank. `unused` names the
    columns that are no part of the operating point.
    """

    given: pd.DataFrame
    cases: pd.DataFrame
    faults: list[str]
    unused: list[str]

    def inputs(self, names: Sequence[str]) -> pd.DataFrame:
        """The named columns, with export fractions worked out from the flows if they are absent."""
        table = self.given.assign(**self.cases)
        if {"extractant", "scrub", "feed_mode"} <= set(table):
            export = export_fraction(table.extractant, table.scrub, table.feed_mode)
            table = table.assign(organic_fraction=export, aqueous_fraction=1 - export)
        table = table.assign(**self.cases)
        if absent := [name for name in names if name not in table]:
            raise ValueError(self._absent(absent))
        return table[list(names)]

    def _absent(self, names: list[str]) -> str:
        message = missing.describe(names, list(self.given))
        message += ". If it never changes, give its value once among the constants"
        unknown = [name for name in self.unused if not columns.known(name)]
        return message + (f". Not recognised: {listed(unknown, 6)}" if unknown else "")


def read_records(
    table: pd.DataFrame, constants: str = "", require: Callable[[list[str]], None] | None = None
) -> Records:
    """Convert a table's operating points to mole fractions, and moles per mole of feed.

    With F = feed flow × concentration, the extractant is organic flow × loading / F, and the scrub
    is scrub flow × acid / 3F. Oxide weights are divided by the oxide's mass per mole of metal.
    `constants` gives columns that never change, as in "feed_stage=30, beta_Nd_Pr=1.4".
    `require` is a sheet's or a log's, which reports the strengths that a meter lacks.

    >>> meters = dict(feed_l_min=10, feed_mol_l=1.5, scrub_l_min=18, acid_mol_l=4)
    >>> read_records(pd.DataFrame([meters]), "organic_l_min=150, loading_mol_l=0.2").cases
       extractant  scrub
    0         2.0    1.6
    """
    given = with_strengths(with_constants(table, constants))
    feeds, betas = _feeds_and_betas(given)
    stated = feeds + betas + [name for name in columns.SETTINGS + columns.EXPORTS if name in given]
    conversion = _Conversion(given, stated)
    conversion.cases.loc[feed_in_per_cent(conversion.cases[feeds]), feeds] /= 100
    with np.errstate(all="ignore"):
        conversion.add_feed_from_oxides()
        for flow in PUMPS:
            conversion.add_flow_from_meter(flow, require)
    conversion.cases[np.array(conversion.faults) != ""] = np.nan
    unused = [name for name in table if name not in conversion.used]
    return Records(given, conversion.cases, conversion.faults, unused)


def with_constants(table: pd.DataFrame, constants: str) -> pd.DataFrame:
    """The table with the columns in a text such as "feed_stage=30, scrub (L/h)=120"."""
    given = table.copy()
    for pair in filter(str.strip, re.split(r"[,;](?!\d)", constants)):
        name, value = _constant(pair)
        if name in table and (other := table[name].notna() & (table[name] != value)).any():
            raise ValueError(
                f"row {other.idxmax()}, column {name}: it differs from the constant {value:g}"
            )
        given[name] = value
    return given


def with_feed_in_moles(log: pd.DataFrame) -> pd.DataFrame:
    """A log whose constants gave the feed as oxides or in per cent, with it as mole fractions."""
    given = [name for name in log if columns.is_feed(name) or name.startswith("oxide_")]
    if not given or log[given].nunique(dropna=False).max() > 1:
        if oxides := [name for name in given if name.startswith("oxide_")]:
            raise ValueError(f"the constant {oxides[0]}: the log already gives the feed")
        return log
    records = read_records(log[given].iloc[:1])
    if records.faults[0]:
        raise ValueError(records.faults[0])
    return log.drop(columns=given).assign(**records.cases.iloc[0])


def chosen_elements(text: str, elements: Sequence[str]) -> list[str]:
    """The feed's elements that a parameter such as "Pr,Nd", "pr + nd" or "PrNd" names."""
    spelt = {element.lower(): element for element in elements}
    words = symbols(text) if set(elements) <= set(ELEMENTS) else ()
    chosen = {spelt.get(word.lower(), word) for word in words or re.findall(r"\w+", text)}
    if not chosen < set(elements):
        raise ValueError(f"extracted is {text}; choose some, but not all, of {', '.join(elements)}")
    return [element for element in elements if element in chosen]


def sources(flow: str) -> list[str]:
    """The columns in plant units that stand for `extractant` or `scrub`."""
    return list(missing.PLANT_UNITS[flow])


def litres_per_unit(given: pd.DataFrame, flow: str) -> np.ndarray:
    """The L/min that make one mole of `extractant` or `scrub` per mole of feed, in each row."""
    pump = PUMPS[flow]
    feed_flow, feed_strength, strength = numbers(
        given, ["feed_l_min", "feed_mol_l", pump.strength]
    ).T
    return pump.moles_per_mole * feed_flow * feed_strength / strength


class _Conversion:
    """Adds to the stated columns those that the plant's units give, and notes each row's fault."""

    def __init__(self, given: pd.DataFrame, stated: list[str]) -> None:
        self.given = given
        self.cases = pd.DataFrame(numbers(given, stated), given.index, stated)
        self.faults = [""] * len(given)
        self.used = {*stated, *columns.SAPONIFICATION}

    def add_feed_from_oxides(self) -> None:
        elements = [element for element in ELEMENTS if f"oxide_{element}" in self.given]
        oxides = [f"oxide_{element}" for element in elements]
        weights = numbers(self.given, oxides)
        is_over = weights.sum(axis=1) > 100 + FEED_SUM_SLACK
        self._flag(is_over, f"{' + '.join(oxides)}: they sum to over 100 %")
        moles = weights / [oxide_mass(element) for element in elements]
        shares = moles.T / moles.sum(axis=1)
        for element, share in zip(elements, shares, strict=True):
            self._derive(f"feed_{element}", share, oxides, FEED_AGREEMENT)

    def add_flow_from_meter(self, flow: str, require: Callable[[list[str]], None] | None) -> None:
        meter = PUMPS[flow].meter
        if absent := missing.lacking(sources(flow), list(self.given)):
            if meter in self.given and flow not in self.given:
                if require:
                    require(absent)
                lacks = missing.describe(absent, list(self.given))
                raise ValueError(f"column {meter}: it needs {absent[0]} beside it, and {lacks}")
            return
        ratios = numbers(self.given, [meter])[:, 0] / litres_per_unit(self.given, flow)
        self._derive(flow, ratios, sources(flow), FLOW_AGREEMENT)

    def _derive(self, name: str, values: np.ndarray, origins: list[str], agreement: float) -> None:
        """Fill a column's blanks with `values`, which were worked out from `origins`."""
        derived = pd.Series(values, self.given.index)
        if name in self.cases:
            differs = (self.cases[name] - derived).abs() > agreement
            cause = f"{name}: it disagrees with {', '.join(origins)}; give one or the other"
            self._flag(differs.to_numpy(), cause)
            derived = self.cases[name].fillna(derived)
        self.cases[name] = derived
        self.used |= set(origins)
        for origin, amounts in zip(origins, numbers(self.given, origins).T, strict=True):
            is_valid = amounts > 0 if origin.startswith("feed_") else amounts >= 0
            is_not_needed = np.isnan(amounts) & derived.notna().to_numpy()
            self._flag(~is_valid & ~is_not_needed, f"{origin}: give a positive number")

    def _flag(self, is_faulty: np.ndarray, cause: str) -> None:
        for row in np.flatnonzero(is_faulty):
            self.faults[row] = self.faults[row] or f"column {cause}"


def _feeds_and_betas(given: pd.DataFrame) -> tuple[list[str], list[str]]:
    """The feed's columns and the βs. A component that is no rare earth must have both."""
    feeds = [f"feed_{element}" for element in feed_elements(list(given))]
    betas = [name for name in given if re.fullmatch("beta_[^_]+_[^_]+", name)]
    betas = [name for name in betas if columns.known(name) or f"feed_{name.split('_')[1]}" in feeds]
    chained = {f"feed_{component}" for name in betas for component in name.split("_")[1:]}
    return [name for name in feeds if columns.known(name) or name in chained], betas


def _constant(pair: str) -> tuple[str, float]:
    """The column and the value, in standard units, that a text such as "feed_stage=30" gives."""
    header, _, text = (part.strip() for part in pair.partition("="))
    found = columns.meaning(header)
    name, unit = found.name, found.unit
    if columns.is_operating(name):
        if name == "saponification" and not unit:
            return name, cells.parse_fraction(text, name)
        values, side = split_bounds([text])
        if side[0] == EXACT and 0 <= values[0] < np.inf:
            if unit in (None, columns.OXIDE_PER_CENT):
                return name, float(values[0])
            if unit and unit.kind in ("flow", "molarity", "share"):
                return name, float(unit.to_standard(values[0]))
            if unit and unit.kind == "mass concentration":
                raise ValueError(
                    f"the constant '{pair.strip()[:60]}' is by mass; give it in mol/L, or as a "
                    "column of a file"
                )
    raise ValueError(f"the constant '{pair.strip()[:60]}' should be like beta_Nd_Pr=1.4")
