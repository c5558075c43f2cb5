"""From grams and moles a litre, and shares by weight, to mole fractions and mol/L.

An element's mass concentration counts the metal, and a share by weight counts oxides, unless the
header says otherwise.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reelib.io import columns, units
from reelib.io.assays import ABOVE, BELOW, EXACT
from reelib.io.columns import AssayName
from reelib.io.elements import ATOMIC_WEIGHT, ELEMENTS, oxide_mass
from reelib.io.measures import Measure, merged
from reelib.io.units import Unit

# RE³⁺ takes the place of three protons, or of three cations of the base.
VALENCE = 3
# The feed's strength as the sum of its elements, which serves if no column gives it.
FEED_SUM = "feed_sum_mol_l"
# Shares by weight that sum to at least this leave so little that its molar mass does not matter.
NEARLY_WHOLE = 0.98


@dataclass(frozen=True)
class Feed:
    """The feed's usual mole fractions, by element. Empty if no table gives the feed."""

    shares: pd.Series

    @classmethod
    def of(cls, measures: Iterable[Measure]) -> "Feed":
        """The median of each element's mole fraction, from measures that `convert_feed` gave."""
        found: dict[str, list[pd.Series]] = {}
        for one in measures:
            if columns.is_feed(one.name):
                found.setdefault(one.name.removeprefix("feed_"), []).append(one.values)
        medians = {element: pd.concat(parts).median() for element, parts in found.items()}
        return cls(pd.Series(medians, dtype=float).dropna())

    def molar_mass(self, elements: Sequence[str], unit: Unit) -> float:
        """Grams, of the metal or oxide that `unit` counts, in a mole of these elements as fed."""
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
        family = [one for one in amounts if _is_by_weight(one) == by_weight]
        parts = merged([_feed_moles(without_bounds(one)) for one in family])
        if not parts:
            continue
        if len(parts) == 1:
            raise ValueError(f"column {parts[0].header[:60]}: give the feed's other elements too")
        moles = pd.DataFrame({one.name: one.values for one in parts})
        total = moles.sum(axis=1, skipna=False)
        for one in parts:
            converted.append(_as(one, one.name, moles[one.name] / total.where(total > 0)))
        if not by_weight:
            converted.append(_as(parts[0], FEED_SUM, total))
        if (partial := total.isna() & moles.notna().any(axis=1)).any():
            given = next(one for one in parts if pd.notna(one.values.get(partial.idxmax())))
            queries.append(
                f"row {given.rows[partial.idxmax()]}: the feed lacks an element, so its analysis "
                f"was left out ({partial.sum()} in all). Write 0 for an element that is absent."
            )
    return converted, queries


def convert_others(
    measures: Sequence[Measure], feed: Feed, beside: Sequence[Measure] = ()
) -> tuple[list[Measure], list[str]]:
    """Turn assays into mole fractions, and strengths into mol/L. Also gives the queries.

    `beside` has the feed's mole fractions in the same rows, if the measures do not.
    """
    converted = []
    samples: dict[tuple[AssayName, bool], list[Measure]] = {}
    for one in measures:
        kind = one.unit.kind if one.unit else "share"
        if columns.is_of_sample(one.name) and kind != "share":
            sample = replace(_assay(one), elements=())
            samples.setdefault((sample, _is_by_weight(one)), []).append(one)
        elif kind == "mass concentration" and one.name in columns.METERS:
            converted.append(_strength(one, feed, [*measures, *beside]))
        else:
            converted.append(one)

    assayed = {e for group in samples.values() for one in group for e in _assay(one).elements}
    present = set(feed.shares.index) or assayed
    queries: dict[str, str] = {}
    for (sample, by_weight), group in samples.items():
        shares = _shares(sample, group, by_weight, set(sample.among) or present, feed, queries)
        converted += shares
    return merged(converted), list(queries.values())


def with_strengths(table: pd.DataFrame, hold: bool = False) -> pd.DataFrame:
    """Work out the loading and the feed's strength from what stands for them.

    loading = extractant (as monomer) × degree of saponification / 3. With `hold`, one of the two
    that is recorded alone goes with the last record of the other.
    """
    if FEED_SUM in table:
        total = table[FEED_SUM]
        table = table.drop(columns=FEED_SUM).assign(feed_mol_l=table.get("feed_mol_l", total))
    if "saponification_mol_l" in table:
        neutralised = table["saponification_mol_l"]
    elif {"extractant_mol_l", "saponification"} <= set(table):
        pair = table[["extractant_mol_l", "saponification"]]
        neutralised = (pair.ffill() if hold else pair).prod(axis=1, skipna=False)
        neutralised = neutralised.where(pair.notna().any(axis=1))
    else:
        return table
    loading = neutralised / VALENCE
    if "loading_mol_l" in table:
        loading = table["loading_mol_l"].fillna(loading)
    return table.assign(loading_mol_l=loading)


def _is_by_weight(measure: Measure) -> bool:
    return measure.unit is not None and measure.unit.kind == "weight share"


def _assay(measure: Measure) -> AssayName:
    assay = columns.parse_assay(measure.name.removesuffix("_sd").removesuffix("_total"))
    assert assay is not None
    return assay


def _as(measure: Measure, name: str, values: pd.Series) -> Measure:
    """A measure's converted values, under a name."""
    return replace(measure, name=name, values=values.reindex(measure.values.index))


def without_bounds(measure: Measure) -> Measure:
    """A feed needs numbers, so a trace below a detection limit counts as half of the limit."""
    if not measure.side.any():
        return measure
    values = measure.values.mask(measure.side == BELOW, measure.values / 2)
    return replace(measure, values=values, side=measure.side * 0)


def _feed_moles(measure: Measure) -> Measure:
    element = measure.name.partition("_")[2]
    mass = NO_FEED.molar_mass([element], measure.unit or columns.OXIDE_PER_CENT)
    return _as(measure, f"feed_{element}", measure.values / mass)


def _strength(measure: Measure, feed: Feed, beside: Sequence[Measure]) -> Measure:
    """The feed's strength or the loading, from grams a litre of all rare earths together."""
    unit = _stated_basis(measure)
    if feed.shares.empty:
        raise ValueError(
            f"column {measure.header[:60]}: {unit} needs the feed's composition, such as oxide_La"
        )
    own = {one.name[5:]: one.values for one in beside if columns.is_feed(one.name)}
    masses = pd.Series(feed.molar_mass(list(feed.shares.index), unit), measure.values.index)
    if own and measure.name == "feed_mol_l":
        shares = pd.DataFrame(own)
        of_rows = shares @ [feed.molar_mass([name], unit) for name in own] / shares.sum(axis=1)
        masses = of_rows.reindex(masses.index).fillna(masses)
    return _as(measure, measure.name, measure.values / masses)


def _stated_basis(total: Measure) -> Unit:
    """The unit of a total. Metal and oxide differ by a sixth, and neither is the custom."""
    unit = total.unit or units.MOL_L
    if unit.kind == "mass concentration" and not unit.basis:
        raise ValueError(
            f"column {total.header[:60]}: say what the grams count, as in '{unit} REO' or "
            f"'{unit} metal', in the header or in `columns`"
        )
    return unit


@dataclass(frozen=True)
class _Sample:
    """The elements assayed in one phase of one stage: moles, bounds and errors, by row and part.

    A part is an element, or a group such as PrNd.
    """

    parts: list[Measure]
    moles: pd.DataFrame
    side: pd.DataFrame
    sd: pd.DataFrame

    @property
    def elements(self) -> dict[str, tuple[str, ...]]:
        return {part.name: _assay(part).elements for part in self.parts}


def _sample(group: Sequence[Measure], feed: Feed) -> _Sample:
    in_moles = []
    for one in group:
        mass = feed.molar_mass(_assay(one).elements, one.unit or units.MOL_L)
        in_moles.append(_as(one, one.name, one.values / mass))
    parts = merged([one for one in in_moles if not one.name.endswith("_sd")])
    errors = merged([one for one in in_moles if one.name.endswith("_sd")])
    moles = pd.DataFrame({one.name: one.values for one in parts})
    side = pd.DataFrame({one.name: one.side for one in parts}).fillna(EXACT)
    sd = pd.DataFrame({one.name.removesuffix("_sd"): one.values for one in errors})
    return _Sample(parts, moles, side, sd.reindex_like(moles))


def _shares(
    place: AssayName,
    group: Sequence[Measure],
    by_weight: bool,
    present: set[str],
    feed: Feed,
    queries: dict[str, str],
) -> list[Measure]:
    """One sample's mole fractions. Rows that lack an element and the total give shares among the
    elements that they have, under another name."""
    totals = merged([one for one in group if one.name.endswith("_total")])
    group = [one for one in group if "_total" not in one.name]
    for one in group:
        if not _assay(one).elements:
            raise ValueError(
                f"column {one.header[:60]}: a share by weight must name its elements, as in "
                f"'{place}_PrNd (wt%)', in the header or in `columns`"
            )
    if all(one.name.endswith("_sd") for one in group):
        return []
    sample = _sample(group, feed)
    whole, whole_unit = pd.Series(np.nan, sample.moles.index), units.MOL_L
    if by_weight:
        whole, whole_unit = whole.fillna(1.0), group[0].unit or whole_unit
    elif totals:
        whole, whole_unit = totals[0].values.reindex(whole.index), _stated_basis(totals[0])

    # An element that is over its range leaves the sum of the parts unknown.
    is_known = sample.moles.notna() & ((sample.side != ABOVE) | by_weight)
    found = []
    patterns = is_known.assign(whole=whole.notna())
    for rows in patterns.groupby(list(patterns)).groups.values():
        names = [name for name in sample.moles if is_known.at[rows[0], name]]
        if not names:
            continue
        elements = {name: set(sample.elements[name]) for name in names}
        summed = [name for name in names if not any(elements[name] < e for e in elements.values())]
        counted = sample.moles.loc[rows, summed].mask(sample.side.loc[rows, summed] == BELOW, 0)
        listed = set().union(*elements.values())
        unlisted = [element for element in ELEMENTS if element in present - listed]
        total, among = counted.sum(axis=1), place.among
        if whole[rows].notna().all() and (unlisted or feed.shares.empty and not place.among):
            masses = [feed.molar_mass(sample.elements[name], whole_unit) for name in summed]
            rest = (whole[rows] - counted @ masses).clip(lower=0)
            if not unlisted and whole_unit.kind != "molarity":
                _check_nearly_whole(rest / whole[rows], group[0])
            total += rest / feed.molar_mass(unlisted or sorted(listed), whole_unit)
        elif len(summed) == 1 and len(names) == 1:
            if len(sample.parts) == 1 and not totals:
                raise ValueError(
                    f"column {group[0].header[:60]}: one concentration gives no share; add the "
                    f"sample's other elements, or its total as '{place} total (g/L REO)'"
                )
            queries["alone"] = f"{place}: a concentration alone in its sample was left out."
            continue
        elif unlisted:
            among = tuple(element for element in ELEMENTS if element in listed)
            queries.setdefault(
                "among",
                f"{place} lacks {', '.join(unlisted)} and a total in some rows. Such samples give "
                "shares among the elements assayed.",
            )
        for part in sample.parts:
            if part.name in names and elements[part.name] != set(among):
                name = str(replace(_assay(part), among=among))
                found += _share(sample, part, name, total.where(total > 0), summed)
    return found


def _check_nearly_whole(rest: pd.Series, measure: Measure) -> None:
    if rest.median() > 1 - NEARLY_WHOLE:
        raise ValueError(
            f"column {measure.header[:60]}: a share by weight needs the sample's other elements, "
            "or the feed's composition"
        )


def _share(
    sample: _Sample, part: Measure, name: str, total: pd.Series, summed: list[str]
) -> list[Measure]:
    """One part's share x = n / N in some rows, and its standard deviation if its own is given.

    To first order, N² var(x) = (1 - x)² var(n) + x² Σ var(the other parts).
    """
    part = part.take(part.values.index.isin(total.index))
    share = sample.moles.loc[total.index, part.name] / total
    variance = sample.sd.loc[total.index] ** 2
    if variance[part.name].isna().all():
        return [_as(part, name, share)]
    others = variance[[other for other in summed if other != part.name]].sum(axis=1)
    own = variance[part.name] * ((1 - share) ** 2 if len(summed) > 1 else 1)
    sd = np.sqrt(own + share**2 * others) / total
    return [_as(part, name, share), replace(_as(part, f"{name}_sd", sd), side=part.side * 0)]
