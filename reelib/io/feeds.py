"""The feed's composition: from oxides and concentrations to mole fractions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reelib.io import columns
from reelib.io.assays import BELOW
from reelib.io.elements import ATOMIC_WEIGHT, oxide_mass
from reelib.io.measures import Measure, merged
from reelib.io.units import Unit

# The feed's strength as the sum of its elements, which serves if no column gives it.
FEED_SUM = "feed_sum_mol_l"


@dataclass(frozen=True)
class Feed:
    """The feed's usual mole fractions, by element. Empty if no table gives the feed."""

    shares: pd.Series

    @classmethod
    def of(cls, measures: Iterable[Measure]) -> Feed:
        """The median of each element's mole fraction, from measures that `convert_feed` gave."""
        found: dict[str, list[pd.Series]] = {}
        for one in measures:
            if columns.is_feed(one.name):
                found.setdefault(one.name.removeprefix("feed_"), []).append(one.values)
        medians = {element: pd.concat(parts).median() for element, parts in found.items()}
        return cls(pd.Series(medians, dtype=float).dropna())

    def molar_mass(self, elements: Sequence[str], unit: Unit) -> float:
        """Grams, of the metal or oxide that `unit` counts, in a mole of these elements as fed.

        A mass concentration counts the metal and a share by weight the oxide, unless it says.
        """
        if unit.kind == "molarity":
            return 1.0
        is_oxide = unit.basis == "oxide" or unit.kind == "weight share" and not unit.basis
        masses = [oxide_mass(name) if is_oxide else ATOMIC_WEIGHT[name] for name in elements]
        weights = self.shares.reindex(elements).fillna(0).to_numpy()
        return float(np.average(masses, weights=weights if weights.sum() > 0 else None))


NO_FEED = Feed(pd.Series(dtype=float))


def convert_feed(measures: Sequence[Measure]) -> tuple[list[Measure], list[str]]:
    """Turn the feed's oxides and concentrations into mole fractions. Also gives the queries."""
    converted, amounts = [], []
    for one in measures:
        is_amount = columns.is_feed(one.name) and one.unit and one.unit.kind != "share"
        if is_amount or one.name.startswith("oxide_"):
            amounts.append(one)
        elif columns.is_feed(one.name):
            converted.append(without_bounds(one))
        else:
            converted.append(one)
    queries = []
    for by_weight in (True, False):
        family = [one for one in amounts if one.is_by_weight == by_weight]
        parts = merged([_feed_moles(without_bounds(one)) for one in family])
        if not parts:
            continue
        if len(parts) == 1:
            raise ValueError(f"column {parts[0].header[:60]}: give the feed's other elements too")
        moles = pd.DataFrame({one.name: one.values for one in parts})
        total = moles.sum(axis=1, skipna=False)
        for one in parts:
            converted.append(one.converted(one.name, moles[one.name] / total.where(total > 0)))
        if not by_weight:
            converted.append(parts[0].converted(FEED_SUM, total))
        if (partial := total.isna() & moles.notna().any(axis=1)).any():
            given = next(one for one in parts if pd.notna(one.values.get(partial.idxmax())))
            queries.append(
                f"row {given.rows[partial.idxmax()]}: the feed lacks an element, so its analysis "
                f"was left out ({partial.sum()} in all). Write 0 for an element that is absent."
            )
    return converted, queries


def without_bounds(measure: Measure) -> Measure:
    """A feed needs numbers, so a trace below a detection limit counts as half of the limit."""
    if not measure.side.any():
        return measure
    values = measure.values.mask(measure.side == BELOW, measure.values / 2)
    return replace(measure, values=values, side=measure.side * 0)


def _feed_moles(measure: Measure) -> Measure:
    element = measure.name.partition("_")[2]
    mass = NO_FEED.molar_mass([element], measure.unit or columns.OXIDE_PER_CENT)
    return measure.converted(f"feed_{element}", measure.values / mass)
