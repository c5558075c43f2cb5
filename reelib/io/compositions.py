"""From grams and moles a litre, and shares by weight, to mole fractions and mol/L."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from reelib.io import columns
from reelib.io.assays import read_assays
from reelib.io.columns import AssayName
from reelib.io.elements import ELEMENTS
from reelib.io.feeds import FEED_SUM, Feed
from reelib.io.measures import Measure, merged, unit_of_total
from reelib.io.samples import NEGLIGIBLE, Sample, assay_of

# RE³⁺ takes the place of three protons, or of three cations of the base.
VALENCE = 3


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
            place = replace(assay_of(one), elements=())
            samples.setdefault((place, one.is_by_weight), []).append(one)
        elif kind == "mass concentration" and one.name in columns.METERS:
            converted.append(_strength(one, feed, [*measures, *beside]))
        else:
            converted.append(one)

    assayed = {e for group in samples.values() for one in group for e in assay_of(one).elements}
    present = set(feed.shares.index) or assayed
    queries: dict[str, str] = {}
    for (place, _), group in samples.items():
        if any(not one.name.endswith(("_total", "_sd")) for one in group):
            sample = Sample(place, group, set(place.among) or present, feed)
            converted += sample.shares()
            queries = sample.queries | queries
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


def usual_assays(table: pd.DataFrame) -> pd.Series:
    """The median of each column that has values, with a bound counted at its limit."""
    return pd.DataFrame(read_assays(table).values, columns=table.columns).median().dropna()


def unfed_traces(table: pd.DataFrame, fed: Sequence[str]) -> tuple[list[str], str]:
    """The assays of elements that the feed's analysis lacks, and a sentence on them.

    A product's certificate lists more rare earths than a feed's does. No balance can follow those,
    so they are left out if they are traces.
    """
    unfed = {}
    for name in table:
        assay = columns.parse_assay(name)
        if assay and assay.elements and set(fed) <= set(ELEMENTS) - set(assay.elements):
            unfed[name] = assay.elements
    usual = usual_assays(table[list(unfed)])
    if usual.empty:
        return list(unfed), ""
    if usual.max() > NEGLIGIBLE:
        name = str(usual.idxmax())
        raise ValueError(
            f"column {name}: it is usually {100 * usual.max():.2g} %, but the feed has no "
            f"{'+'.join(unfed[name])}; add that to the feed's composition"
        )
    elements = [e for e in ELEMENTS if any(e in counted for counted in unfed.values())]
    most = usual.groupby(lambda name: name.rpartition("_")[0]).sum().max()
    return list(unfed), (
        f"The feed's analysis has no {', '.join(elements)}, so those assays are not used, and the "
        f"purities do not count them. They come to as much as {1e6 * most:,.0f} ppm of a sample."
    )


def _strength(measure: Measure, feed: Feed, beside: Sequence[Measure]) -> Measure:
    """The feed's strength or the loading, from grams a litre of all rare earths together."""
    unit = unit_of_total(measure)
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
    return measure.converted(measure.name, measure.values / masses)
