"""Checking a log, and taking it apart into a `History`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from reelib.cascade.case import feed_elements, numbers
from reelib.cascade.kernels import compiled
from reelib.cascade.quantities import is_quantity
from reelib.cascade.twin.history import (
    FLOWS,
    HOUR,
    STRENGTHS,
    UNSTATED_SD,
    Columns,
    History,
    Measurements,
)
from reelib.io.assays import read_assays
from reelib.io.columns import parse_assay

MAX_YEARS = 20
MAX_SPAN = MAX_YEARS * 8766 * HOUR
TRACE = 1e-5  # stands for an element that the feed's assay did not find
# Repeated assays of a moment agree if they differ by less than both: in mole fraction, and as a
# share of the smaller side. Assumed. Otherwise one may be a slip, for the filter to set aside.
REPEAT_GAP, REPEAT_SHARE = 0.02, 0.3
# Times a flow's 90th percentile; both assumed. A record above the first is a slip or a spike, and
# no plant is run below the second.
HIGHEST_FLOW, STOPPED = 5, 0.05


def read_times(log: pd.DataFrame) -> np.ndarray:
    """Each row's time, in milliseconds."""
    if not isinstance(log, pd.DataFrame):
        raise TypeError(f"log is a {type(log).__name__}; give a DataFrame, as read_log returns")
    if "time" not in log or log.empty:
        raise ValueError("the log needs a column time, and at least one row")
    times = given = log["time"]
    if not pd.api.types.is_datetime64_any_dtype(times):
        times = pd.to_datetime(times.astype(str), format="ISO8601", errors="coerce", utc=True)
    milliseconds = times.array.as_unit("ms").asi8
    unread = (milliseconds == pd.NaT.value) | pd.api.types.is_numeric_dtype(given)
    if unread.any():
        row = int(unread.argmax())
        raise ValueError(
            f"row {log.index[row]}, column time: '{given.iloc[row]}' is not a moment such "
            "as 2026-03-01 08:00"
        )
    if np.ptp(milliseconds) > MAX_SPAN:
        raise ValueError(
            f"column time: it runs from {times.min():%F} to {times.max():%F}, past the limit of "
            f"{MAX_YEARS} years; is a year mistyped?"
        )
    return milliseconds


def highest_flows_of(log: pd.DataFrame) -> np.ndarray:
    """The most that each meter can credibly read."""
    _require_flows(list(log))
    highest = []
    for name, flow in zip(FLOWS, read_assays(log[list(FLOWS)]).values.T, strict=True):
        if not np.any(flow > 0):
            raise ValueError(f"column {name}: it has no flow above zero")
        highest.append(HIGHEST_FLOW * np.quantile(flow[flow > 0], 0.9))
    return np.array(highest)


def _require_flows(headers: list[str]) -> None:
    if missing := [name for name in FLOWS if name not in headers]:
        raise ValueError(f"the log has no column {missing[0]}; it needs {', '.join(FLOWS)}")


def read_history(log: pd.DataFrame, elements: Sequence[str], highest_flows: np.ndarray) -> History:
    """Check a log and take it apart. A flow above `highest_flows` counts as not recorded."""
    times = read_times(log)
    if np.any(times[1:] < times[:-1]):
        order = np.argsort(times, kind="stable")
        log, times = log.iloc[order], times[order]
    headers = [str(name) for name in log.columns.tolist()]
    _require_flows(headers)
    columns, unknown_feed = _sort_headers(tuple(headers), tuple(elements))
    for name in unknown_feed:
        if np.nansum(numbers(log, [name])) > 0:
            raise ValueError(f"column {name}: the twin knows only {', '.join(elements)}")

    assays, inputs = columns.assays, columns.inputs
    values, sides = _read_numbers(log, headers, FLOWS + inputs + assays)
    flows, values, sides = values[: len(FLOWS)], values[len(FLOWS) :], sides[len(FLOWS) :]
    _check_signs(flows, -STOPPED / HIGHEST_FLOW * highest_flows, FLOWS, log.index)
    _check_signs(values[: len(inputs)], np.zeros(len(inputs)), inputs, log.index)
    _check_shares(values[len(STRENGTHS) :], inputs[len(STRENGTHS) :] + assays)
    _drop_implied_shares(values[len(inputs) :], assays, tuple(elements))

    place, rows = _news_in_order(times, values, len(inputs))
    value, is_input = values[place, rows], place < len(inputs)
    value[is_input] = np.log(np.maximum(value[is_input], TRACE))
    found = Measurements(
        time=times[rows],
        source=np.where(is_input, place + len(assays), place - len(inputs)),
        value=value,
        side=sides[place, rows].astype(int),
        stated=np.ones(len(rows)),
    )
    for name in columns.readings:
        mine = found.source == assays.index(name)
        found.stated[mine] = _read_stated_sd(log, name)[rows[mine]]
    found = _with_repeats_averaged(found, len(assays))
    recorded, held, running = _held_flows(flows, highest_flows)
    return History(int(times[0]), times[recorded], held, running, columns, found)


@cache
def _sort_headers(headers: tuple[str, ...], elements: tuple[str, ...]) -> tuple[Columns, list[str]]:
    """What a log measures, and its columns for any other element in the feed."""
    assays = tuple(name for name in headers if is_quantity(name))
    readings = tuple(name for name in assays if f"{name}_sd" in headers)
    inputs = STRENGTHS + tuple(f"feed_{name}" for name in elements)
    others = [f"feed_{name}" for name in feed_elements(headers) if name not in elements]
    return Columns(assays, readings, inputs), others


def _read_numbers(
    log: pd.DataFrame, headers: list[str], names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Values and sides of bounds, shaped (name, row), and blank where a column is absent."""
    values = np.full((len(names), len(log)), np.nan)
    sides = np.zeros(values.shape, np.int8)
    present = [k for k, name in enumerate(names) if name in headers]
    if twice := [name for name in names if headers.count(name) > 1]:
        raise ValueError(f"column {twice[0]} appears twice")
    read = read_assays(log.take([headers.index(names[k]) for k in present], axis=1))
    values[present], sides[present] = read.values.T, read.side.T
    return values, sides


def _drop_implied_shares(
    values: np.ndarray, assays: tuple[str, ...], elements: tuple[str, ...]
) -> None:
    """Where a sample gives every element's share, blank the largest: it follows from the rest."""
    for places in _whole_samples(assays, elements):
        shares = values[places]
        complete = np.flatnonzero(np.isfinite(shares).all(axis=0))
        values[np.take(places, shares[:, complete].argmax(axis=0)), complete] = np.nan


@cache
def _whole_samples(assays: tuple[str, ...], elements: tuple[str, ...]) -> list[list[int]]:
    """The places, among the assays, of each set of shares that add up to 1."""
    samples: dict[tuple[str, int, tuple[str, ...]], list[int]] = {}
    for place, assay in enumerate(map(parse_assay, assays)):
        if assay and len(assay.elements) == 1:
            sample = assay.phase, assay.stage, assay.among or elements
            samples.setdefault(sample, []).append(place)
    return [places for (_, _, among), places in samples.items() if len(places) == len(among)]


@compiled
def _held_flows(flows: np.ndarray, highest: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows that record a flow, all three flows in each, and whether the plant ran."""
    size, count, last = flows.shape[1], 0, np.full(3, np.nan)
    recorded, held, running = np.empty(size, np.int64), np.empty((size, 3)), np.empty(size, np.bool)
    stopped = STOPPED / HIGHEST_FLOW
    for row in range(size):
        has_a_record = False
        for k in range(3):
            if flows[k, row] <= highest[k]:
                last[k], has_a_record = max(flows[k, row], 0.0), True
            held[count, k] = last[k]
        if has_a_record and not np.isnan(last[0] + last[1] + last[2]):
            recorded[count] = row
            running[count] = last[0] > stopped * highest[0] and last[1] > stopped * highest[1]
            count += 1
    return recorded[:count], held[:count], running[:count]


@compiled
def _news_in_order(times: np.ndarray, values: np.ndarray, n_inputs: int) -> tuple[np.ndarray, ...]:
    """The place and row of each measurement, by time and then by place. Inputs come first."""
    places, rows = [], []
    last, first = np.full(len(values), np.nan), 0
    for end in range(1, len(times) + 1):
        if end < len(times) and times[end] == times[first]:
            continue
        for place in range(len(values)):
            for row in range(first, end):
                value = values[place, row]
                if np.isnan(value):
                    continue
                copied_down = place < n_inputs and value == last[place]
                written_in_a_stop = place < len(STRENGTHS) and value == 0
                last[place] = value
                if not (copied_down or written_in_a_stop):
                    places.append(place)
                    rows.append(row)
        first = end
    return np.array(places), np.array(rows)


def _with_repeats_averaged(found: Measurements, n_assays: int) -> Measurements:
    """Assays of one sample share its sampling error, so together they are no surer than one."""
    is_repeat = (found.time[1:] == found.time[:-1]) & (found.source[1:] == found.source[:-1])
    if not is_repeat.any():
        return found
    gap, smaller_side = np.abs(np.diff(found.value)), np.minimum(found.value, 1 - found.value)[1:]
    is_repeat &= gap <= np.minimum(REPEAT_GAP, REPEAT_SHARE * np.abs(smaller_side))
    is_repeat &= (np.diff(found.side) == 0) & (np.diff(found.stated) == 0)
    is_first = np.append(True, ~is_repeat | (found.source[1:] >= n_assays))
    sample = is_first.cumsum() - 1
    means = np.bincount(sample, found.value) / np.bincount(sample)
    return replace(found.take(is_first), value=means)


def _read_stated_sd(log: pd.DataFrame, name: str) -> np.ndarray:
    """A reading's own standard deviations. A row without one is a laboratory's assay."""
    sd = numbers(log, [f"{name}_sd"])[:, 0]
    for row in np.flatnonzero(sd <= 0)[:1]:
        raise ValueError(f"row {log.index[row]}, column {name}_sd: {sd[row]:g} is not positive")
    return np.where(np.isnan(sd), UNSTATED_SD, sd)


def _check_signs(
    values: np.ndarray, lowest: np.ndarray, names: Sequence[str], labels: pd.Index
) -> None:
    """`lowest` is for each name, since a meter at rest may read a little below zero."""
    if (negative := values < lowest[:, None]).any():
        k, row = np.argwhere(negative)[0].tolist()
        raise ValueError(f"row {labels[row]}, column {names[k]}: {values[k, row]:g} is negative")


def _check_shares(values: np.ndarray, names: Sequence[str]) -> None:
    """One value above 1 is a slip, which the filter sets aside. Many are another unit."""
    too_large = values > 1.5
    for k in np.flatnonzero(too_large.any(axis=1)).tolist():
        if too_large[k].sum() > np.isfinite(values[k]).sum() / 4 + 1:
            raise ValueError(
                f"column {names[k]}: it reaches {np.nanmax(values[k]):g}, so it does not hold "
                f"mole fractions; give its unit to read_log, as in '{names[k]} (%)'"
            )
