"""Readings, checked: which case, which quantity, what value, and how sure.

They come from the assays in the cases' own rows, from a table of readings, or from a photo model.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reelib.cascade.case import numbers
from reelib.cascade.hybrid.estimator import HybridCascade
from reelib.cascade.hybrid.plant import FittedPlant
from reelib.cascade.quantities import PHASES, Quantities, is_quantity
from reelib.io import photo_readings
from reelib.io.assays import read_assays
from reelib.io.columns import parse_assay
from reelib.io.units import FRACTION, parse_unit, plain

# Assumed for an assay of a kind that the model was not fitted on: in mole fraction inside the
# cascade, and relative to the impurity in a product.
UNFITTED_ASSAY_SD = 0.005
UNFITTED_PRODUCT_SD = 0.1
# No assay is taken as finer than this: the rounding of a purity that is given to 0.01 %.
FINEST_SD = 5e-5
# Noise can carry a fraction past 0 or 1, by five standard deviations but never by more than this.
MOST_OVERSHOOT = 0.2


@dataclass(frozen=True)
class Readings:
    """Each attribute but `names` and `quantities` has an entry for each reading.

    Attributes
    ----------
    case, quantity
        The position of its case among the cases, and of what it measures among `quantities`.
    value, side
        A fraction, and −1 if it is a bound "<value", +1 if ">value", or else 0.
    sd, logit_sd
        Its noise: a part that is constant, and a part that is relative to the smaller share.
    names, quantities
        What is measured, such as `aqueous_25_Nd`.
    """

    case: np.ndarray
    quantity: np.ndarray
    value: np.ndarray
    side: np.ndarray
    sd: np.ndarray
    logit_sd: np.ndarray
    names: Sequence[str]
    quantities: Quantities

    def __len__(self) -> int:
        return len(self.case)

    def label(self, reading: int) -> str:
        """The name of what one reading measures."""
        return self.names[self.quantity[reading]]

    def of(self, kept: np.ndarray) -> Readings:
        """The readings that remain when only the cases marked in `kept` do."""
        theirs = kept[self.case]
        used, quantity = np.unique(self.quantity[theirs], return_inverse=True)
        return Readings(
            case=kept.cumsum()[self.case[theirs]] - 1,
            quantity=quantity,
            value=self.value[theirs],
            side=self.side[theirs],
            sd=self.sd[theirs],
            logit_sd=self.logit_sd[theirs],
            names=[self.names[k] for k in used],
            quantities=self.quantities.take(used),
        )

    def spread(self, expected: np.ndarray, model_error: np.ndarray) -> np.ndarray:
        """The standard deviation of each reading less each expected value in its row.

        An error in a logit moves a fraction x by x(1 − x) times as much. Taking that slope as the
        geometric mean of the two values' makes a trace's miss count on a log scale.
        """
        read_slope = np.maximum(self.value * (1 - self.value), self.sd)[:, None]
        slope = np.sqrt(read_slope * expected * (1 - expected))
        return np.hypot(self.sd[:, None], np.hypot(self.logit_sd, model_error)[:, None] * slope)

    def misses(self, expected: np.ndarray, model_error: np.ndarray) -> np.ndarray:
        """Expected less read, in standard deviations. A bound that holds is no miss."""
        miss = (expected - self.value[:, None]) / self.spread(expected, model_error)
        return np.where(miss * self.side[:, None] > 0, 0, miss)


def assay_columns(cases: pd.DataFrame) -> list[Any]:
    """The cases' columns that hold assays, or their standard deviations."""
    return [name for name in cases if is_quantity(str(name).removesuffix("_sd"))]


def gather_readings(
    hybrid: HybridCascade, cases: pd.DataFrame, table: pd.DataFrame | None = None
) -> Readings:
    """The assays in the cases' own rows, and the readings of a table as `reconcile` describes."""
    parts = [_from_rows(hybrid, cases)]
    if table is not None:
        parts.append(_from_table(table, cases, hybrid.plant_))
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    names, quantity = np.unique(found.pop("name"), return_inverse=True)
    quantities = hybrid.plant_.quantities(names.tolist())
    return Readings(quantity=quantity, names=names.tolist(), quantities=quantities, **found)


def _from_rows(hybrid: HybridCascade, cases: pd.DataFrame) -> dict[str, np.ndarray]:
    names = [name for name in cases if is_quantity(name)]
    assays = read_assays(cases[names])
    in_product = hybrid.plant_.quantities(names).is_product(hybrid.plant_.n_stages)
    fitted_noise = dict(zip(hybrid.outputs_, hybrid.noise_, strict=True))
    # Below its knee, a product's noise stops falling with its impurity.
    knees = dict(zip(hybrid.outputs_, hybrid.plant_.errors.knee, strict=True))
    sd, logit_sd = np.zeros((2, len(cases), len(names)))
    for k, name in enumerate(names):
        if in_product[k]:
            logit_sd[:, k] = fitted_noise.get(name, UNFITTED_PRODUCT_SD)
            sd[:, k] = logit_sd[:, k] * knees.get(name, 0)
        else:
            sd[:, k] = fitted_noise.get(name, UNFITTED_ASSAY_SD)
        if f"{name}_sd" in cases:
            stated = numbers(cases, [f"{name}_sd"])[:, 0]
            sd[stated > 0, k], logit_sd[stated > 0, k] = stated[stated > 0], 0
    for row, k in np.argwhere(np.abs(assays.values - 0.5) > 0.5 + MOST_OVERSHOOT)[:1]:
        raise ValueError(
            f"row {cases.index[row]}, column {names[k]}: {assays.values[row, k]:g} is not a "
            "fraction; give assays as fractions, or state their unit in the file's header"
        )
    taken = np.isfinite(assays.values)
    case, column = np.nonzero(taken)
    return {
        "case": case,
        "name": np.array(names, dtype=str)[column],
        "value": assays.values[taken],
        "side": assays.side[taken],
        "sd": np.maximum(sd[taken], FINEST_SD),
        "logit_sd": logit_sd[taken],
    }


def _from_table(
    table: pd.DataFrame, cases: pd.DataFrame, plant: FittedPlant
) -> dict[str, np.ndarray]:
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"readings must be a DataFrame, not {type(table).__name__}")
    if photo_readings.targets(table):
        table = _from_photos(table, plant.elements)
    needed = ["stage", "phase", "value", "sd"] + ["case"] * (len(cases) > 1)
    if missing := [name for name in needed if name not in table]:
        raise ValueError(
            f"the readings lack {missing}; for {len(cases)} case(s) they need {needed}"
        )
    table = table[_words(table, "value") != ""]

    units = [parse_unit(word) if word else FRACTION for word in _words(table, "unit")]
    shares = [unit is not None and unit.kind == "share" for unit in units]
    _require(table, shares, "unit", "is not a unit of mole share: fraction, %, ‰ or ppm")
    per_fraction = np.array([unit.per_standard for unit in units if unit])
    assays = read_assays(table[["value"]])
    value, sd = assays.values[:, 0] / per_fraction, numbers(table, ["sd"])[:, 0] / per_fraction
    _require(table, (sd > 0) & (sd < np.inf), "sd", "is not a positive number")
    possible = np.abs(value - 0.5) <= 0.5 + np.minimum(5 * sd, MOST_OVERSHOOT)
    _require(table, possible, "value", "is not a fraction; add a column `unit` that says % or ppm")
    return {
        "case": _case_positions(table, cases),
        "name": _quantity_names(table, plant),
        "value": value,
        "side": assays.side[:, 0],
        "sd": sd,
        "logit_sd": np.zeros(len(table)),
    }


def _case_positions(table: pd.DataFrame, cases: pd.DataFrame) -> np.ndarray:
    labels = _words(cases if "case" in cases else pd.DataFrame({"case": cases.index}), "case")
    named = _words(table, "case") if "case" in table else labels.repeat(len(table))
    position = pd.Series(np.arange(len(labels)), labels)
    position = position[~position.index.duplicated(keep=False)]
    cause = f"is not one case among {labels[:8].tolist()}"
    _require(table, np.isin(named, position.index), "case", cause)
    return position[named].to_numpy()


def _quantity_names(table: pd.DataFrame, plant: FittedPlant) -> np.ndarray:
    """Name what each reading measures, as an assay's column would."""
    stage, phase = numbers(table, ["stage"])[:, 0], _words(table, "phase")
    stages = np.arange(1, plant.n_stages + 1)
    _require(table, np.isin(stage, stages), "stage", f"is not a stage from 1 to {plant.n_stages}")
    _require(table, np.isin(phase, PHASES), "phase", f"is not one of {PHASES}")
    counted = _element_lists(table, "element", plant.elements, default=plant.extracted)
    among = _element_lists(table, "among", plant.elements, default=plant.elements)
    proper = [set(part) < set(whole) for part, whole in zip(counted, among, strict=True)]
    cause = "leaves no share: `element` must be a part of `among`, as Nd of Pr+Nd"
    _require(table, proper, "among" if "among" in table else "element", cause)
    names = []
    for k, (part, whole) in enumerate(zip(counted, among, strict=True)):
        name = f"{phase[k]}_{stage[k]:.0f}"
        if len(whole) < len(plant.elements):
            name += f"_{''.join(part)}_in_{''.join(whole)}"
        elif set(part) != set(plant.extracted):
            name += f"_{''.join(part)}"
        names.append(name)
    return np.array(names, dtype=str)


def _element_lists(
    table: pd.DataFrame, column: str, elements: Sequence[str], default: Sequence[str]
) -> list[list[str]]:
    """The elements that each cell lists, such as "Pr+Nd" or "prnd", in the cascade's order."""
    spelt = {name.lower() for name in elements}
    pattern = "|".join([*sorted(spelt, key=len, reverse=True), r"\w"])
    words = [word or "+".join(default).lower() for word in _words(table, column)]
    listed = [set(re.findall(pattern, word)) for word in words]
    known = [bool(names) and names <= spelt for names in listed]
    _require(table, known, column, f"is not among {list(elements)}")
    return [[name for name in elements if name.lower() in names] for names in listed]


def _require(table: pd.DataFrame, good: Any, column: str, cause: str) -> None:
    for k in np.flatnonzero(~np.asarray(good, bool))[:1]:
        where = f"readings, row {table.index[k]}, column {column}"
        cell = table[column].iloc[k]
        raise ValueError(f"{where}: {'a blank' if pd.isna(cell) else repr(str(cell))} {cause}")


def _words(table: pd.DataFrame, column: str) -> np.ndarray:
    """A column as plain lower-case text, so that 3, 3.0 and "3" match; "" if blank or absent."""
    cells = table[column] if column in table else [None] * len(table)
    words = ["" if pd.isna(cell) else plain(str(cell)) for cell in cells]
    return np.array([re.sub(r"^(\d+)\.0$", r"\1", word) for word in words], dtype=str)


def _from_photos(table: pd.DataFrame, elements: Sequence[str]) -> pd.DataFrame:
    """Turn a photo model's predictions into readings, taking the quantity from their name."""
    targets = photo_readings.targets(table)
    # A sensor's shares of Pr and of Nd come from one colour, so they are a single reading.
    for target in targets:
        found = photo_readings.meaning(target)
        assay, unit = parse_assay(found.name), found.unit
        if assay and assay.elements and unit and unit.kind == "share":
            break
    else:
        raise ValueError(
            f"readings, column {targets[0]}_predicted: its name must say which share was read and "
            "in which unit, such as nd_percent, nd_fraction or nd_in_prnd_percent; or give the "
            "columns stage, phase, value and sd"
        )

    def column(name: str) -> pd.Series:
        return pd.Series(numbers(table, [name])[:, 0] if name in table else np.nan, table.index)

    sd = photo_readings.predicted_sd(column, target, found)
    among = "+".join(assay.among) or table.get("among", "")
    element = "+".join(assay.elements)
    table = table.assign(value=table[f"{target}_predicted"], element=element, among=among)
    if len(elements) > 2 and np.any(_words(table, "among") == ""):
        raise ValueError(
            f"readings, column {target}_predicted: with {', '.join(elements)} in the cascade this "
            "could be a share of Pr + Nd or of the total; add a column `among` that says which, "
            f"such as Pr+Nd or {'+'.join(elements)}"
        )
    # Photos of one sample share their errors, so together they count as one reading.
    samples = pd.Series(np.where(table.value.isna(), "", _words(table, "sample")))
    groups = [samples, _words(table, "case"), _words(table, "stage")]
    repeats = np.where(samples == "", 1, samples.groupby(groups).transform("size"))
    phase = table.get("phase", "aqueous")
    return table.assign(sd=sd * np.sqrt(repeats), unit=unit.label, phase=phase)
