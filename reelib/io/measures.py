"""One measured column in standard units, by one rule.

A unit comes from the cell, its format, the header or `columns`, in that order. A share that
states none is a fraction, and stops the reading if it cannot be one.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from reelib.io import cells, columns, units
from reelib.io.account import ColumnRead
from reelib.io.assays import EXACT
from reelib.io.columns import Meaning
from reelib.io.units import Unit

# All of these are assumed. Noise can take an assay of a pure product a little past 1.
LARGEST_FRACTION = 1.05
# A slip of the decimal point is tenfold, so it stands well above its column or its neighbours.
SLIP_RATIO = 3
MOST_SLIPS = 0.1
# A feed's per cents, rounded and without its traces, sum to within this of 100.
FEED_SUM_SLACK = 2
# Historians and loggers write -999, -9999 and the like for a failed reading.
SENTINEL = -999
# Two columns that state one thing in two units agree to the three digits that either may have.
AGREEMENT = 5e-3

_COUNTED = ["product_mode", "feed_mode", "feed_stage", "stage", *columns.BOX]
_STOPPED = re.compile(r"off|stop(ped)?|closed|idle|down|zero|no flow|停[车机泵产]?|关闭?", re.I)


@dataclass(frozen=True)
class Source:
    """What a column's reading needs to know of its table."""

    file: str
    usual_marks: set[str]
    is_timed: bool
    hides_formats: bool


@dataclass(frozen=True)
class Measure:
    """A column's values, in the standard unit of its unit's kind; oxides stay in per cent.

    `unit` is the user's, or None if none was stated. `side` marks bounds, and `rows` gives each
    value's row in its file. The three Series share an index, on which a table's measures align.
    """

    header: str
    name: str
    unit: Unit | None
    values: pd.Series
    side: pd.Series
    rows: pd.Series

    @property
    def is_by_weight(self) -> bool:
        return self.unit is not None and self.unit.kind == "weight share"

    def converted(self, name: str, values: pd.Series) -> Measure:
        """The measure with other values in its rows, under a name."""
        return replace(self, name=name, values=values.reindex(self.values.index))

    def take(self, kept: pd.Series | np.ndarray) -> Measure:
        return replace(self, values=self.values[kept], side=self.side[kept], rows=self.rows[kept])

    def labelled(self, index: pd.Index) -> Measure:
        values, side, rows = (part.set_axis(index) for part in (self.values, self.side, self.rows))
        return replace(self, values=values, side=side, rows=rows)

    def place(self, label: object) -> str:
        return f"row {self.rows[label]}, column {self.header[:60]}"


@dataclass(frozen=True)
class Reading:
    """A measure, with its entry in the account and its cells as they should be written back."""

    measure: Measure
    entry: ColumnRead
    numbers: cells.Numbers


def read_measure(text: pd.Series, found: Meaning, source: Source) -> Reading:
    """Read a column that reelib knows. The Series is named by its header."""
    name, header = found.name, str(text.name)
    is_recorded = name in columns.METERS + columns.SAPONIFICATION or columns.is_of_sample(name)
    is_recorded |= columns.is_feed(name) or name.startswith("oxide_")
    numbers = cells.read_numbers(text, source.usual_marks, source.is_timed and is_recorded)
    written, statuses = numbers.values, dict(numbers.status_words)
    for word in filter(_STOPPED.fullmatch, statuses if name.endswith("_l_min") else ()):
        position = int((numbers.spelt == word).argmax())
        cells.reject(text, position, "could be no flow or no reading; write 0, or leave it blank")
    if source.is_timed and is_recorded and (failed := written <= SENTINEL).any():
        statuses |= numbers.spelt[failed].value_counts().to_dict()
        written = written.mask(failed)
    if (is_bound := numbers.side != EXACT).any() and not _takes_bounds(name):
        cells.reject(text, int(is_bound.argmax()), "is a bound, which only an assay can be")

    unit = _unit_of(text, numbers, found)
    if numbers.units and unit:
        written = in_unit(numbers, unit).where(written.notna())
    check_formats(written, unit if not numbers.units else None, source)
    size = unit.per_standard if unit else 1
    values = written / (size / 100 if name.startswith("oxide_") else size)
    if size != 1:  # so that 35.2 % is 0.352, and not 0.35200000000000004
        values = values.mask(values.between(1e-3, 1), values.round(15))
    if numbers.is_whole and name in _COUNTED and values.notna().all():
        values = values.astype("int64")

    shown = unit or (units.FRACTION if columns.is_fraction(name) else None)
    entry = ColumnRead(
        file=source.file,
        header=header,
        name=name,
        unit=shown,
        count=int(written.count()),
        low=written.min(),
        high=written.max(),
        bounds=int(is_bound.sum()),
        status_words=statuses,
    )
    measure = Measure(header, name, unit, values, numbers.side, text.index.to_series())
    return Reading(measure, entry, numbers)


def in_unit(numbers: cells.Numbers, unit: Unit) -> pd.Series:
    """A column's numbers in one unit, whichever units of that kind its cells state."""
    factors = np.ones(len(numbers.values))
    for stated, rows in numbers.units.items():
        factors[rows] = stated.per_standard / unit.per_standard
    return numbers.values / factors


def check_formats(written: pd.Series, unit: Unit | None, source: Source) -> None:
    """Stop where a per cent cell, which holds 0.352 for 35.2 %, could pass for 0.352 %."""
    if source.hides_formats and unit and unit.per_standard == 100 and 0 < written.max() <= 1:
        raise ValueError(
            f"column {str(written.name)[:60]}: this kind of workbook does not show whether "
            f"{written.max():g} is formatted as a per cent; save it as .xlsx or CSV"
        )


def unit_of_total(total: Measure) -> Unit:
    """The unit of a total. Metal and oxide differ by a sixth, and neither is the custom."""
    unit = total.unit or units.MOL_L
    if unit.kind == "mass concentration" and not unit.basis:
        raise ValueError(
            f"column {total.header[:60]}: say what the grams count, as in '{unit} REO' or "
            f"'{unit} metal', in the header or in `columns`"
        )
    return unit


def feed_in_per_cent(feed: pd.DataFrame) -> pd.Series:
    """The rows in which a feed's unmarked shares sum to 100, and so are plainly per cents."""
    return (feed.sum(axis=1) - 100).abs() <= FEED_SUM_SLACK


def settle_unmarked(measures: Sequence[Measure], is_timed: bool) -> tuple[list[Measure], list[str]]:
    """Take the shares that state no unit for fractions, or stop. Also gives the queries."""
    unmarked_feed = [one for one in measures if columns.is_feed(one.name) and not one.unit]
    per_cents = feed_in_per_cent(pd.DataFrame({one.name: one.values for one in unmarked_feed}))
    units_of = {one.name: one.unit for one in measures}
    settled, queries = [], []
    for one in measures:
        if one.unit is None and columns.is_feed(one.name) and per_cents.any():
            one = replace(
                one, values=one.values.mask(per_cents[one.values.index], one.values / 100)
            )
        assay_unit = units_of.get(one.name.removesuffix("_sd"))
        if one.unit is None and assay_unit and assay_unit != units.FRACTION:
            raise ValueError(
                f"column {one.header[:60]}: its assay is in {assay_unit}; state its unit too"
            )
        if columns.is_fraction(one.name) and (one.unit is None or one.unit.kind == "share"):
            queries += _check_fraction(one, is_timed)
        settled.append(one)
    return settled, queries


def merged(measures: Sequence[Measure]) -> list[Measure]:
    """One measure for each name. Where two both have a value, they must agree."""
    by_name: dict[str, Measure] = {}
    for one in measures:
        first = by_name.setdefault(one.name, one)
        if first is one:
            continue
        mine, theirs = first.values.dropna().align(one.values.dropna(), join="inner")
        if (differs := (mine - theirs).abs() > AGREEMENT * mine.abs()).any():
            raise ValueError(
                f"{one.place(differs.idxmax())}: it gives {one.name}, and disagrees with "
                f"{first.header[:60]}; name one of them 'ignore' in `columns`"
            )
        first = first.take(first.values.notna())
        added = one.take(~one.values.index.isin(first.values.index))
        by_name[one.name] = replace(
            first,
            values=pd.concat([first.values, added.values]),
            side=pd.concat([first.side, added.side]),
            rows=pd.concat([first.rows, added.rows]),
        )
    return list(by_name.values())


def _takes_bounds(name: str) -> bool:
    return columns.is_of_sample(name) or name.startswith("oxide_") or columns.is_feed(name)


def _unit_of(text: pd.Series, numbers: cells.Numbers, found: Meaning) -> Unit | None:
    """The column's unit: its header's, or else its first marked cell's."""
    unit = found.unit or next(iter(numbers.units), None)
    is_marked = np.zeros(len(text), dtype=bool)
    for stated, rows in numbers.units.items():
        # A plain % under a header that says "by weight" is a per cent by weight.
        kinds = {stated.kind, stated.kind.replace("share", "weight share")}
        is_share = columns.is_fraction(found.name) or found.name in ("value", "sd")
        if not unit or unit.kind not in kinds or not (found.unit or is_share):
            what = "a per cent" if stated == units.PER_CENT else f"in {stated}"
            cells.reject(text, int(rows.argmax()), f"cannot be {what} in this column")
        is_marked |= rows
    is_bare = ~is_marked & (numbers.values.fillna(0) != 0).to_numpy()
    if numbers.units and is_bare.any() and not found.unit:
        mark = "% sign" if unit == units.PER_CENT else "unit"
        cells.reject(text, int(is_bare.argmax()), f"has no {mark}, though others in its column do")
    return unit


def _check_fraction(measure: Measure, is_timed: bool) -> list[str]:
    """Stop at an unmarked column that cannot hold fractions, and query a few values past 1."""
    values = measure.values.dropna()
    is_large = values > LARGEST_FRACTION
    if not is_large.any():
        return []
    large, first = values[is_large], is_large.idxmax()
    if measure.unit is None:
        if columns.is_operating(measure.name):
            # The jobs refuse a faulty operating point by itself, and go on with the others.
            are_slips = is_large.mean() < 0.5
        else:
            usual = pd.Series(values.quantile(1 - MOST_SLIPS), values.index)
            if is_timed:
                usual = np.minimum(usual, values.rolling(5, min_periods=1, center=True).median())
            stand_out = large > SLIP_RATIO * usual[is_large]
            are_slips = is_large.mean() <= MOST_SLIPS and stand_out.all()
        if not are_slips:
            raise ValueError(
                f"{measure.place(first)}: {values[first]:g} cannot be a fraction; state the unit, "
                f"as in '{measure.name} (%)' or ppm or g/L, in the header or in `columns`"
            )
    more = f", as are {len(large) - 1} more" if len(large) > 1 else ""
    advice = "" if measure.unit else " If the column is in per cent, say so in its header."
    shown = (measure.unit or units.FRACTION).from_standard(values[first])
    return [f"{measure.place(first)}: {shown:g} is more than the whole{more}.{advice}"]
