"""One sample's concentrations or shares by weight, as mole fractions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reelib.io import columns, units
from reelib.io.assays import ABOVE, BELOW, EXACT
from reelib.io.columns import AssayName
from reelib.io.elements import ELEMENTS
from reelib.io.feeds import Feed
from reelib.io.measures import Measure, merged, unit_of_total

# Assumed, as about an assay's own error. A remainder smaller than this share of a sample may have
# any molar mass, and an undetected element that may be larger leaves the sample's total in doubt.
NEGLIGIBLE = 0.02


def assay_of(measure: Measure) -> AssayName:
    """What a sample's measure is of, be it an assay, its standard deviation or the total."""
    assay = columns.parse_assay(measure.name.removesuffix("_sd").removesuffix("_total"))
    assert assay is not None
    return assay


@dataclass(frozen=True)
class _Total:
    """The moles that some rows' shares are of, the parts that were `summed` for it, and the
    elements that it is `among` if not all. Where `is_short`, the true total may be well above."""

    moles: pd.Series
    summed: list[str]
    among: tuple[str, ...]
    is_short: pd.Series


class Sample:
    """What was assayed in one phase of one stage, in moles, by row and part.

    A part is an element, or a group such as PrNd. The measures are all concentrations, or all
    shares by weight. `present` has the elements that the sample may hold.
    """

    def __init__(
        self, place: AssayName, measures: Sequence[Measure], present: set[str], feed: Feed
    ) -> None:
        self.place, self.present, self.feed = place, present, feed
        self.queries: dict[str, str] = {}
        in_moles = [self._in_moles(one) for one in measures if "_total" not in one.name]
        self.parts = merged([one for one in in_moles if not one.name.endswith("_sd")])
        self.elements = {part.name: set(assay_of(part).elements) for part in self.parts}
        self.moles = pd.DataFrame({part.name: part.values for part in self.parts})
        self.side = pd.DataFrame({part.name: part.side for part in self.parts}).fillna(EXACT)
        errors = merged([one for one in in_moles if one.name.endswith("_sd")])
        sd = pd.DataFrame({one.name.removesuffix("_sd"): one.values for one in errors})
        self.variance = sd.reindex_like(self.moles) ** 2

        # The amount of all rare earths together, in `whole_unit`, where it is known.
        self.whole = pd.Series(np.nan, self.moles.index)
        self.whole_unit = self.parts[0].unit or units.MOL_L
        if self.parts[0].is_by_weight:
            self.whole = self.whole.fillna(1.0)
        elif totals := merged([one for one in measures if one.name.endswith("_total")]):
            self.whole = totals[0].values.reindex(self.moles.index)
            self.whole_unit = unit_of_total(totals[0])

    def shares(self) -> list[Measure]:
        """The mole fractions. Rows that lack an element and the total give shares among the
        elements that they have, under another name."""
        is_above = self.side == ABOVE
        # An element that is over its range leaves the sum of the parts unknown.
        is_usable = self.moles.notna() & ~is_above.mul(self.whole.isna(), axis=0)
        kinds = is_usable.assign(whole=self.whole.notna(), above=is_above.any(axis=1))
        found = []
        for rows in kinds.groupby(list(kinds)).groups.values():
            parts = [part for part in self.parts if is_usable.at[rows[0], part.name]]
            total = self._total(rows, [part.name for part in parts]) if parts else None
            for part in parts:
                if total and self.elements[part.name] != set(total.among):
                    found += self._share(part, total)
        return found

    def _in_moles(self, measure: Measure) -> Measure:
        elements = assay_of(measure).elements
        if not elements:
            raise ValueError(
                f"column {measure.header[:60]}: a share by weight must name its elements, as in "
                f"'{self.place}_PrNd (wt%)', in the header or in `columns`"
            )
        mass = self.feed.molar_mass(elements, measure.unit or units.MOL_L)
        return measure.converted(measure.name, measure.values / mass)

    def _total(self, rows: pd.Index, names: list[str]) -> _Total | None:
        """The total for rows that all have the named parts, or None if they give no share."""
        groups = [self.elements[name] for name in names]
        summed = [n for n in names if not any(self.elements[n] < group for group in groups)]
        listed = set().union(*groups)
        unlisted = [element for element in ELEMENTS if element in self.present - listed]
        moles, side = self.moles.loc[rows, summed], self.side.loc[rows, summed]
        detected = moles.mask(side == BELOW, 0)
        total = detected.sum(axis=1)

        may_hold_more = self.feed.shares.empty and not self.place.among
        has_rest = unlisted or may_hold_more or (side == ABOVE).any(axis=None)
        if has_rest and self.whole[rows].notna().all():
            total += self._rest(detected, unlisted, listed)
            return _Total(total, summed, self.place.among, pd.Series(False, rows))
        if len(names) == 1:
            self._note_alone()
            return None
        among = self.place.among
        if unlisted:
            among = tuple(element for element in ELEMENTS if element in listed)
            self.queries["among"] = (
                f"{self.place} lacks {', '.join(unlisted)} and a total in some rows. Such samples "
                "give shares among the elements assayed."
            )
        undetected = moles.sum(axis=1) - total
        return _Total(total, summed, among, undetected > NEGLIGIBLE * total)

    def _rest(self, detected: pd.DataFrame, unlisted: list[str], listed: set[str]) -> pd.Series:
        """The moles of the whole that no part accounts for, at the feed's mean molar mass."""
        unit, whole = self.whole_unit, self.whole[detected.index]
        masses = [self.feed.molar_mass(sorted(self.elements[name]), unit) for name in detected]
        rest = (whole - detected @ masses).clip(lower=0)
        is_unknown = self.feed.shares.empty and not unlisted and unit.kind != "molarity"
        if is_unknown and (rest / whole).median() > NEGLIGIBLE:
            raise ValueError(
                f"column {self.parts[0].header[:60]}: a share by weight needs the sample's other "
                "elements, or the feed's composition"
            )
        return rest / self.feed.molar_mass(unlisted or sorted(listed), unit)

    def _note_alone(self) -> None:
        if len(self.parts) == 1 and self.whole.isna().all():
            raise ValueError(
                f"column {self.parts[0].header[:60]}: one concentration gives no share; add the "
                f"sample's other elements, or its total as '{self.place} total (g/L REO)'"
            )
        self.queries["alone"] = f"{self.place}: a concentration alone in its sample was left out."

    def _share(self, part: Measure, total: _Total) -> list[Measure]:
        """One part's share x = n / N, and its standard deviation if the part's own is given.

        To first order, N² var(x) = (1 - x)² var(n) + x² Σ var(the other parts).
        """
        rows, moles = total.moles.index, total.moles.where(total.moles > 0)
        name = str(replace(assay_of(part), among=total.among))
        part = part.take(part.values.index.isin(rows))
        share = self.moles.loc[rows, part.name] / moles
        side = part.side.mask(total.is_short[part.side.index], BELOW)
        # A detection limit above the sum of the rest says only that a share is below 1.
        share = share.mask(side[rows] == BELOW, share.clip(upper=1))
        found = [replace(part.converted(name, share), side=side)]
        variance = self.variance.loc[rows]
        if variance[part.name].notna().any():
            others = [other for other in total.summed if other != part.name]
            own = variance[part.name] * ((1 - share) ** 2 if others else 1)
            sd = np.sqrt(own + share**2 * variance[others].sum(axis=1)) / moles
            found.append(replace(part.converted(f"{name}_sd", sd), side=side * 0))
        return found
