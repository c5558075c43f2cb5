"""A table of readings, checked: which case, which quantity, what value, and how sure."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from reelib.cascade.case import ELEMENTS, numbers
from reelib.cascade.quantities import PHASES, Quantities

if TYPE_CHECKING:
    from reelib.cascade.hybrid.estimator import HybridCascade

UNITS = {"fraction": 1.0, "percent": 0.01, "pct": 0.01, "%": 0.01}
# Half of the 5 % error that plants allow a photo model, at full scale.
SD_WITHOUT_INTERVAL = 0.025
_SYMBOL = "|".join(sorted(ELEMENTS, key=len, reverse=True))


class Readings(NamedTuple):
    """For each reading: its case's position, its place among `quantities`, its value and sd."""

    row: np.ndarray
    which: np.ndarray
    value: np.ndarray
    sd: np.ndarray
    quantities: Quantities

    def of(self, kept: np.ndarray) -> "Readings":
        """The readings that remain when only the cases marked in `kept` do."""
        row, which, value, sd = (column[kept[self.row]] for column in self[:4])
        return Readings(kept.cumsum()[row] - 1, which, value, sd, self.quantities)


def read_readings(table: pd.DataFrame, cases: pd.DataFrame, hybrid: "HybridCascade") -> Readings:
    """Check the readings that `reconcile` describes, and leave out those with a blank value."""
    if not isinstance(table, pd.DataFrame):
        raise TypeError(f"readings must be a DataFrame, not {type(table).__name__}")
    if any(str(name).endswith("_predicted") for name in table.columns):
        table = _from_photos(table, hybrid.elements_)
    needed = ["stage", "phase", "value", "sd"] + ["case"] * (len(cases) > 1)
    if missing := [name for name in needed if name not in table]:
        raise ValueError(
            f"the readings lack {missing}; for {len(cases)} case(s) they need {needed}"
        )
    table = table[_words(table, "value") != ""]

    def require(good: Any, column: str, cause: str) -> None:
        for k in np.flatnonzero(~np.asarray(good, bool))[:1]:
            where = f"readings, row {table.index[k]}, column {column}"
            raise ValueError(f"{where}: '{table[column].iloc[k]}' {cause}")

    stage, value, sd = numbers(table, ["stage", "value", "sd"]).T
    phase, unit = _words(table, "phase"), _words(table, "unit")
    stages = np.arange(1, hybrid.n_stages + 1)
    require(np.isin(stage, stages), "stage", f"is not a stage from 1 to {hybrid.n_stages}")
    require(np.isin(phase, PHASES), "phase", f"is not one of {PHASES}")
    require(np.isin(unit, ["", *UNITS]), "unit", f"is not one of {list(UNITS)}")
    require((sd > 0) & (sd < np.inf), "sd", "is not a positive number")
    unstated = 0.01 if np.all(value[unit == ""] > 1.5) else 1.0
    scale = np.array([UNITS.get(name, unstated) for name in unit])
    value, sd = value * scale, sd * scale
    cause = "is not a share; give fractions, or add a column `unit` that says percent"
    require(abs(value - 0.5) <= 0.5 + np.minimum(5 * sd, 0.2), "value", cause)

    names = _words(cases if "case" in cases else pd.DataFrame({"case": cases.index}), "case")
    named = _words(table, "case") if "case" in table else names.repeat(len(table))
    known = pd.Series(range(len(names)), names).loc[lambda rows: ~rows.index.duplicated(keep=False)]
    require(np.isin(named, known.index), "case", f"is not one case among {names[:8].tolist()}")

    elements, masks = [name.lower() for name in hybrid.elements_], []
    for column, default in [("element", hybrid.extracted), ("among", elements)]:
        words = [word or "+".join(default).lower() for word in _words(table, column)]
        parts = [re.findall("|".join([*sorted(elements, key=len)[::-1], r"\w"]), w) for w in words]
        good = [part and set(part) <= set(elements) for part in parts]
        require([bool(ok) for ok in good], column, f"is not among {list(hybrid.elements_)}")
        mask = np.array([np.isin(elements, part) for part in parts], dtype=bool)
        masks.append(mask.reshape(-1, len(elements)))
    inside, outside = masks[0], masks[1] & ~masks[0]
    proper = outside.any(axis=1) & (inside <= masks[1]).all(axis=1)
    blamed = "among" if "among" in table else "element"
    require(proper, blamed, "leaves no share: `element` must be a part of `among`, as Nd of Pr+Nd")

    keys = np.column_stack([phase == "organic", stage - 1, inside, outside]).astype(int)
    distinct, which = np.unique(keys, axis=0, return_inverse=True)
    shares = distinct[:, 2:].reshape(-1, 2, len(elements)).astype(bool)
    wanted = Quantities(distinct[:, 0], distinct[:, 1], shares[:, 0], shares[:, 1])
    return Readings(known[named].to_numpy(), which.ravel(), value, sd, wanted)


def _words(table: pd.DataFrame, column: str) -> np.ndarray:
    """A column as plain lower-case text, so that 3, 3.0 and "3" match; "" if blank or absent."""
    cells = table[column] if column in table else [None] * len(table)
    words = ["" if pd.isna(cell) else str(cell).strip().lower() for cell in cells]
    return np.array([re.sub(r"^(\d+)\.0$", r"\1", word) for word in words], dtype=str)


def _from_photos(table: pd.DataFrame, elements: Any) -> pd.DataFrame:
    """Turn a photo model's predictions into readings, taking the quantity from their name."""
    name, *others = (str(c)[:-10] for c in table.columns if str(c).endswith("_predicted"))
    pattern = rf"((?:{_SYMBOL})+)(?:_in_((?:_?(?:{_SYMBOL}))+))?[_ ]?({'|'.join(UNITS)})"
    match = re.fullmatch(pattern, name, re.IGNORECASE)
    if others or not match:
        raise ValueError(
            f"readings, column {name}_predicted: there must be one such column, and its name must "
            "say what was read and in which unit, such as nd_percent, nd_fraction or "
            "nd_in_prnd_percent; or give the columns stage, phase, value and sd"
        )
    among = match[2].replace("_", "+") if match[2] else table.get("among", "")
    table = table.assign(value=table[f"{name}_predicted"], element=match[1], among=among)
    if len(elements) > 2 and np.any(_words(table, "among") == ""):
        raise ValueError(
            f"readings, column {name}_predicted: with {', '.join(elements)} in the cascade this "
            "could be a share of Pr + Nd or of the total; add a column `among` that says which, "
            f"such as Pr+Nd or {'+'.join(elements)}"
        )
    sd = table.get("sd", SD_WITHOUT_INTERVAL / UNITS[match[3].lower()])
    if f"{name}_low" in table:
        sd = np.diff(numbers(table, [f"{name}_low", f"{name}_high"]))[:, 0] / (2 * 1.645)
    # Photos of one sample share their errors, so together they count as one reading.
    samples = pd.Series(np.where(table.value.isna(), "", _words(table, "sample")))
    groups = [samples, _words(table, "case"), _words(table, "stage")]
    repeats = np.where(samples == "", 1, samples.groupby(groups).transform("size"))
    phase = table.get("phase", "aqueous")
    return table.assign(sd=sd * np.sqrt(repeats), unit=match[3], phase=phase)
