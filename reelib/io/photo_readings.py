"""A photo model's predictions, as a laboratory's long table with a standard deviation for each."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from reelib.io import cells, columns, dates
from reelib.io.elements import symbols
from reelib.io.renaming import Renaming
from reelib.io.sources import TimeColumn
from reelib.io.units import FRACTION

DEFAULT_COVERAGE = 0.9
# For a model that gives no interval: half of the 5 % error that plants allow one, at full scale.
SD_WITHOUT_INTERVAL = 0.025
# Assumed. Shares whose sum is usually this near to 1 are the parts of one whole.
WHOLE_WITHIN = 0.03
# Assumed. The longest waits between two photos of one sample, with a label and without.
LABELLED_PAUSE = pd.Timedelta(hours=2)
UNLABELLED_PAUSE = pd.Timedelta(minutes=2)


def targets(text: pd.DataFrame) -> list[str]:
    """What a table's photos were read for; nothing if it is not a photo model's predictions."""
    named = [header[:-10] for header in map(str, text) if header.lower().endswith("_predicted")]
    return [name for name in named if not columns.known(name)]


def interval_sd(value: Any, low: Any, high: Any, coverage: Any = DEFAULT_COVERAGE) -> Any:
    """The standard deviation behind a normal interval.

    One that a natural limit such as 100 % cut short keeps its true reach on the other side.

    >>> float(interval_sd(99.5, 97.54, 100, coverage=0.95).round(3))
    1.0
    """
    from scipy.special import ndtri  # slow to import, and few logs have photos

    return np.maximum(high - value, value - low) / ndtri(0.5 + coverage / 2)


def stated_name(target: str, renaming: Renaming) -> str:
    """What `columns` calls a target, or else its own name."""
    return renaming.stated(f"{target}_predicted") or renaming.stated(target) or target


def meaning(target: str) -> columns.Meaning:
    """What a target's name says was read, and in which unit, as if of the first stage's aqueous.

    >>> meaning("nd_in_prnd_percent").name
    'aqueous_1_Nd_in_PrNd'
    """
    return columns.meaning(f"aqueous 1 {target}")


def predicted_sd(
    numbers: Callable[[str], pd.Series], target: str, found: columns.Meaning
) -> pd.Series:
    """Each prediction's standard deviation: from its interval, a column `sd`, or else assumed.

    `numbers` gives a column of the predictions, or blanks if there is none of that name.
    """
    predicted, low, high = (numbers(f"{target}_{end}") for end in ("predicted", "low", "high"))
    coverage = numbers("coverage").fillna(DEFAULT_COVERAGE)
    sd = interval_sd(predicted, low, high, coverage).fillna(numbers("sd"))
    unit = found.unit or FRACTION
    return sd.fillna(unit.from_standard(SD_WITHOUT_INTERVAL)) if unit.kind == "share" else sd


def as_assays(
    text: pd.DataFrame, time: TimeColumn | None, renaming: Renaming, usual: set[str]
) -> tuple[pd.DataFrame, list[str]]:
    """A row of text for each sample, and the queries.

    Photos of one sample share their errors. So they give one reading, their mean, which is no
    surer than one of them. The phase is aqueous unless a column says otherwise.
    """
    text = text.rename(columns=lambda header: renaming.meaning(header).name or header.lower())
    text = text.loc[:, ~text.columns.duplicated()]
    blank = pd.Series("", text.index)
    if "stage" not in text:
        raise ValueError("a photo model's predictions need a column stage")
    place = pd.DataFrame({"stage": text["stage"].str.strip()})
    place["phase"] = text.get("phase", blank).str.strip().replace("", "aqueous")
    place = place.assign(**({} if time is None else {"time": time.text}), **text.filter(["case"]))
    among = text.get("among", blank).map(symbols)

    def numbers(header: str) -> pd.Series:
        return cells.read_numbers(text.get(header, blank), usual).values

    values: dict[str, pd.Series] = {}
    errors, shares = {}, {}
    for target in targets(text):
        name = stated_name(target, renaming)
        found = meaning(name)
        target = target.lower()
        if not found.name:
            continue
        predicted, sd = numbers(f"{target}_predicted"), predicted_sd(numbers, target, found)
        size = found.unit.per_standard if found.unit else 1
        is_share = found.unit is None or found.unit.kind == "share"
        for group in among.unique():
            is_stated = group and is_share and "_in_" not in found.name
            header = f"{name} in {''.join(group)}" if is_stated else name
            value = predicted.where(among.map(group.__eq__))
            values[header] = value.fillna(values.get(header, np.nan))
            errors[header] = sd
            if is_share:
                shares[header] = values[header] / size
    if not values:
        raise ValueError(
            f"column {targets(text)[0][:60]}_predicted: its name must say what was read and in "
            "which unit, as nd_percent does; or name it in `columns`, as in 'Nd in PrNd (%)'"
        )
    # n shares of one whole hold only n - 1 readings.
    n = len(shares)
    if n > 1 and abs(pd.DataFrame(shares).sum(axis=1, skipna=False).median() - 1) < WHOLE_WITHIN:
        errors |= {header: errors[header] * np.sqrt(n / (n - 1)) for header in shares}

    read = pd.DataFrame(values)
    for header, value in values.items():
        read[f"sd {header}"] = errors[header].where(value.notna())
    is_placed = (place.drop(columns="phase") != "").all(axis=1)
    has_value = read.notna().any(axis=1)
    queries = []
    if n_unplaced := int((has_value & ~is_placed).sum()):
        queries.append(f"{n_unplaced} photos have no time or no stage, and were left out.")
    has_phase = text.get("phase", blank).str.strip() != ""
    if has_phase.any() and (n_unsaid := int((has_value & is_placed & ~has_phase).sum())):
        queries.append(f"{n_unsaid} photos have no phase, though others do, and count as aqueous.")

    kept = is_placed & has_value
    samples = _samples(place[kept], text.get("sample", blank)[kept].str.strip(), time)
    means = read[kept].groupby(samples).transform("mean")
    # The mean is known only once its last photo is taken.
    is_last = ~samples.duplicated(keep="last")
    rows = samples.index[is_last]
    as_text = means.loc[rows].map(lambda number: "" if np.isnan(number) else f"{number:.12e}")
    table = place.loc[rows].join(as_text).astype(object).sort_index()
    return table.rename(columns={"time": f"time ({time.remark})"} if time else {}), queries


def _samples(place: pd.DataFrame, labels: pd.Series, time: TimeColumn | None) -> pd.Series:
    """A number for each photo's sample, in order of time.

    Photos of one place are of one sample if they share a label, or have none, and follow each
    other closely. A label alone is not enough, since "S1" may come again on another day.
    """
    keys = place.drop(columns="time", errors="ignore").assign(label=labels)
    places = keys.groupby(list(keys), sort=False).ngroup()
    if time is None or not len(place):
        return places
    moments = dates.read_times(place["time"], time.remark).values
    order = pd.DataFrame({"place": places, "time": moments}).sort_values(["place", "time"])
    longest = (labels[order.index] == "").map({True: UNLABELLED_PAUSE, False: LABELLED_PAUSE})
    is_new = order["time"].diff() > (0 if pd.api.types.is_numeric_dtype(moments) else longest)
    return (is_new | (order["place"].diff() != 0)).cumsum()
