"""A log as the filter takes it: flows that hold until the next record, and timed measurements."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from reelib.cascade.case import feed_elements, numbers
from reelib.cascade.quantities import is_quantity
from reelib.io.assays import read_assays

FLOWS = ("feed_l_min", "organic_l_min", "scrub_l_min")
STRENGTHS = ("feed_mol_l", "loading_mol_l", "acid_mol_l")
HOUR = 3_600_000  # times are whole milliseconds since 1970, so that equal moments compare equal
MAX_YEARS = 20
TRACE = 1e-5  # stands for an element that the feed's assay did not find
UNSTATED_SD = 0.01  # assumed, for a reading before any has stated its own
STOPPED = 0.05  # of the usual feed flow; assumed to be below any rate that a plant is run at


@dataclass(frozen=True)
class Measurements:
    """Values in order of time, with a moment's strengths and feed before its assays.

    `source` is a place in `History.sources`. A strength or a feed fraction is held as its
    logarithm. `side` is −1 for "<value" and 1 for ">value". `stated` is a reading's own standard
    deviation, and 1 in a column that has none.
    """

    time: np.ndarray
    source: np.ndarray
    value: np.ndarray
    side: np.ndarray
    stated: np.ndarray

    def take(self, which: Any) -> "Measurements":
        """Select or reorder measurements."""
        return Measurements(*(getattr(self, field.name)[which] for field in fields(self)))


@dataclass(frozen=True)
class History:
    """What a log records. `flows` has a row of `FLOWS` for each of `flow_times`."""

    start: int
    flow_times: np.ndarray
    flows: np.ndarray
    assays: tuple[str, ...]
    with_stated_sd: tuple[str, ...]
    inputs: tuple[str, ...]
    measurements: Measurements

    @property
    def sources(self) -> tuple[str, ...]:
        """The names of all that is measured."""
        return self.assays + self.inputs

    @property
    def end(self) -> int:
        """The time of the last record."""
        return int(max([self.start, *self.flow_times[-1:], *self.measurements.time[-1:]]))

    @property
    def running(self) -> np.ndarray:
        """For each record of the flows, whether feed and organic were both flowing."""
        highest = np.quantile(self.flows, 0.9, axis=0) if len(self.flows) else np.zeros(3)
        return (self.flows > STOPPED * highest)[:, :2].all(axis=1)

    def of(self, name: str) -> Measurements:
        """One column's measurements."""
        return self.measurements.take(self.measurements.source == self.sources.index(name))

    def until(self, time: int) -> "History":
        """The records that bear on the plant's state at this time."""
        flows = slice(np.searchsorted(self.flow_times, time))
        measured = slice(np.searchsorted(self.measurements.time, time, side="right"))
        return replace(
            self,
            flow_times=self.flow_times[flows],
            flows=self.flows[flows],
            measurements=self.measurements.take(measured),
        )

    def equals(self, other: "History") -> bool:
        """Whether both hold the same records of the same columns."""
        mine, theirs = (
            [h.start, h.sources, h.with_stated_sd, h.flow_times, h.flows, *astuple(h.measurements)]
            for h in (self, other)
        )
        return all(map(np.array_equal, mine, theirs))

    def stated_at(self, name: str, times: np.ndarray) -> np.ndarray:
        """The standard deviation that a reading last stated by each time, or 1 for an assay."""
        if name not in self.with_stated_sd:
            return np.ones(len(times))
        readings = self.of(name)
        earlier = np.searchsorted(readings.time, times, side="right")
        return np.append(UNSTATED_SD, readings.stated)[earlier]

    def mean_flows(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The mean flows over each period. Before the first record, the plant stands still."""
        if not len(self.flows):
            return np.zeros((len(ends), 3))
        held = np.diff(self.flow_times)[:, None] * self.flows[:-1]
        totals = np.vstack([np.zeros(3), held.cumsum(axis=0)])

        def total_at(times: np.ndarray) -> np.ndarray:
            last = np.maximum(np.searchsorted(self.flow_times, times) - 1, 0)
            since = np.maximum(times - self.flow_times[last], 0)
            return totals[last] + since[:, None] * self.flows[last]

        return (total_at(ends) - total_at(starts)) / np.maximum(ends - starts, 1)[:, None]


def read_times(log: pd.DataFrame) -> np.ndarray:
    """Each row's time, in milliseconds."""
    if not isinstance(log, pd.DataFrame):
        raise TypeError(f"log is a {type(log).__name__}; give a DataFrame, as read_log returns")
    if "time" not in log or log.empty:
        raise ValueError("the log needs a column time, and at least one row")
    times = log["time"]
    if not pd.api.types.is_datetime64_any_dtype(times):
        times = pd.to_datetime(times.astype(str), format="ISO8601", errors="coerce", utc=True)
    if pd.api.types.is_numeric_dtype(log["time"]) or times.isna().any():
        row = int(times.isna().to_numpy().argmax())
        raise ValueError(
            f"row {log.index[row]}, column time: '{log['time'].iloc[row]}' is not a moment such "
            "as 2026-03-01 08:00"
        )
    milliseconds = pd.DatetimeIndex(times).as_unit("ms").asi8
    if np.ptp(milliseconds) > MAX_YEARS * 8766 * HOUR:
        raise ValueError(
            f"column time: it runs from {times.min():%F} to {times.max():%F}, past the limit of "
            f"{MAX_YEARS} years; is a year mistyped?"
        )
    return milliseconds


def as_timestamps(milliseconds: Any, like: pd.DataFrame) -> pd.DatetimeIndex:
    """Times as the log gives its own, in its zone if it has one."""
    moments = pd.DatetimeIndex(np.asarray(milliseconds, "int64").astype("datetime64[ms]"))
    zone = getattr(like["time"].dtype, "tz", None)
    return moments.tz_localize("UTC").tz_convert(zone) if zone else moments


def read_history(
    log: pd.DataFrame, elements: Sequence[str], highest_flows: np.ndarray | None = None
) -> History:
    """Check a log and take it apart. A flow above `highest_flows` counts as not recorded."""
    times = read_times(log)
    order = np.argsort(times, kind="stable")
    if np.any(np.diff(times) < 0):
        log, times = log.iloc[order], times[order]
    if missing := [name for name in FLOWS if name not in log]:
        raise ValueError(f"the log has no column {missing[0]}; it needs {', '.join(FLOWS)}")
    for name in set(feed_elements(list(log))) - set(elements):
        if np.nansum(numbers(log, [f"feed_{name}"])) > 0:
            raise ValueError(f"column feed_{name}: the twin knows only {', '.join(elements)}")

    flow_times, flows = _read_flows(log, times, highest_flows)
    assays = tuple(str(name) for name in log if is_quantity(name) and log[name].notna().any())
    with_stated_sd = tuple(name for name in assays if f"{name}_sd" in log)
    inputs = STRENGTHS + tuple(f"feed_{name}" for name in elements)

    read = read_assays(log[list(assays)])
    _check_shares(read.values, assays)
    stated = np.ones(read.values.shape)
    for name in with_stated_sd:
        stated[:, assays.index(name)] = _read_stated_sd(log, name)
    logs = _read_inputs(log, inputs)
    values = np.hstack([read.values, logs])
    rows, sources = np.nonzero(np.isfinite(values))
    measurements = Measurements(
        time=times[rows],
        source=sources,
        value=values[rows, sources],
        side=np.hstack([read.side, np.zeros(logs.shape, int)])[rows, sources],
        stated=np.hstack([stated, np.ones(logs.shape)])[rows, sources],
    )
    measurements = measurements.take(np.lexsort([sources < len(assays), measurements.time]))
    return History(int(times[0]), flow_times, flows, assays, with_stated_sd, inputs, measurements)


def _read_numbers(log: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """The columns as numbers, blank where absent. A bound counts as its limit."""
    values = np.full((len(log), len(names)), np.nan)
    present = [name for name in names if name in log]
    values[:, [names.index(name) for name in present]] = read_assays(log[present]).values
    return values


def _read_flows(
    log: pd.DataFrame, times: np.ndarray, highest: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    flows = _read_numbers(log, FLOWS)
    # A meter at rest may read a little below zero.
    scale = np.nan_to_num(flows).max(axis=0) if highest is None else highest
    for row, k in np.argwhere(flows < -STOPPED * scale)[:1]:
        raise ValueError(f"row {log.index[row]}, column {FLOWS[k]}: {flows[row, k]:g} is negative")
    if highest is not None:
        flows[flows > highest] = np.nan
    held = pd.DataFrame(flows).ffill().to_numpy()
    recorded = np.isfinite(flows).any(axis=1) & np.isfinite(held).all(axis=1)
    return times[recorded], np.maximum(held[recorded], 0)


def _read_inputs(log: pd.DataFrame, inputs: Sequence[str]) -> np.ndarray:
    """The strengths and the feed's fractions, as logarithms, each where it is news."""
    values = _read_numbers(log, inputs)
    strengths, feed = np.split(values, [len(STRENGTHS)], axis=1)
    for row, k in np.argwhere(values < 0)[:1]:
        raise ValueError(
            f"row {log.index[row]}, column {inputs[k]}: {values[row, k]:g} is negative"
        )
    _check_shares(feed, inputs[len(STRENGTHS) :])
    strengths[strengths == 0] = np.nan  # written during a stop
    feed[np.nansum(feed, axis=1) == 0] = np.nan
    feed[:] = np.maximum(feed, TRACE)
    for column in values.T:
        # A value that is copied down the sheet was measured only once.
        rows = np.flatnonzero(np.isfinite(column))
        column[rows[1:][np.diff(column[rows]) == 0]] = np.nan
    return np.log(values)


def _read_stated_sd(log: pd.DataFrame, name: str) -> np.ndarray:
    """A reading's own standard deviations. A row without one takes the last before it."""
    sd = _read_numbers(log, [f"{name}_sd"])[:, 0]
    for row in np.flatnonzero(sd <= 0)[:1]:
        raise ValueError(f"row {log.index[row]}, column {name}_sd: {sd[row]:g} is not positive")
    return pd.Series(sd).ffill().fillna(UNSTATED_SD).to_numpy()


def _check_shares(values: np.ndarray, names: Sequence[str]) -> None:
    """One value above 1 is a slip, which the filter sets aside. Many are another unit."""
    too_large = (values > 1.5).sum(axis=0)
    for k in np.flatnonzero(too_large > np.isfinite(values).sum(axis=0) / 4 + 1)[:1]:
        raise ValueError(
            f"column {names[k]}: it reaches {np.nanmax(values[:, k]):g}, so it does not hold mole "
            f"fractions; give its unit to read_log, as in '{names[k]} (%)'"
        )
