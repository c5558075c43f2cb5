"""A log as the filter takes it: flows that hold until the next record, and timed measurements."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from reelib.cascade.kernels import compiled

FLOWS = ("feed_l_min", "organic_l_min", "scrub_l_min")
STRENGTHS = ("feed_mol_l", "loading_mol_l", "acid_mol_l")
HOUR = 3_600_000  # times are whole milliseconds since 1970, so that equal moments compare equal
UNSTATED_SD = 0.003  # assumed, for a laboratory's assay in a column of readings


@dataclass(frozen=True)
class Measurements:
    """Values in order of time, with a moment's strengths and feed before its assays.

    `source` is a place in `Columns.sources`. A strength or a feed fraction is held as its
    logarithm. `side` is −1 for "<value" and 1 for ">value". `stated` is a reading's own standard
    deviation, and 1 in a column that has none.
    """

    time: np.ndarray
    source: np.ndarray
    value: np.ndarray
    side: np.ndarray
    stated: np.ndarray

    def take(self, which: Any) -> Measurements:
        """Select or reorder measurements."""
        return Measurements(*[values[which] for values in vars(self).values()])


@dataclass(frozen=True)
class Columns:
    """What a log measures. `readings` are the assays that state their own standard deviation."""

    assays: tuple[str, ...]
    readings: tuple[str, ...]
    inputs: tuple[str, ...]

    @property
    def sources(self) -> tuple[str, ...]:
        return self.assays + self.inputs


@dataclass(frozen=True)
class History:
    """What a log records. For each of `flow_times`: a row of `FLOWS`, and whether the plant ran."""

    start: int
    flow_times: np.ndarray
    flows: np.ndarray
    running: np.ndarray
    columns: Columns
    measurements: Measurements

    @cached_property
    def end(self) -> int:
        """The time of the last record."""
        return int(max([self.start, *self.flow_times[-1:], *self.measurements.time[-1:]]))

    @cached_property
    def is_assay(self) -> np.ndarray:
        """For each measurement, whether it is of a stage rather than of the feed or a strength."""
        return self.measurements.source < len(self.columns.assays)

    @cached_property
    def hours_between_assays(self) -> float:
        """The usual time between the last assays, or 0 if there are not two."""
        gaps = np.diff(self.measurements.time[self.is_assay][-200:])
        gaps = np.sort(gaps[gaps > 0])
        return float(gaps[len(gaps) // 2] / HOUR) if len(gaps) else 0.0

    def of(self, name: str) -> Measurements:
        """One column's measurements."""
        return self.measurements.take(self.measurements.source == self.columns.sources.index(name))

    def until(self, time: int) -> History:
        """The records that bear on the plant's state at this time."""
        flows = slice(self.flow_times.searchsorted(time))
        measured = slice(self.measurements.time.searchsorted(time, side="right"))
        return replace(
            self,
            flow_times=self.flow_times[flows],
            flows=self.flows[flows],
            running=self.running[flows],
            measurements=self.measurements.take(measured),
        )

    def equals(self, other: History) -> bool:
        """Whether both hold the same records of the same columns."""
        mine, theirs = (
            [history.flow_times, history.flows, *vars(history.measurements).values()]
            for history in (self, other)
        )
        alike = self.start == other.start and self.columns == other.columns
        return alike and all(map(np.array_equal, mine, theirs, strict=True))

    def stated_at(self, name: str, times: np.ndarray) -> np.ndarray:
        """The standard deviation that a reading last stated by each time, or 1 for an assay."""
        if name not in self.columns.readings:
            return np.ones(len(times))
        readings = self.of(name)
        earlier = np.searchsorted(readings.time, times, side="right")
        return np.append(UNSTATED_SD, readings.stated)[earlier]

    def mean_flows(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The mean flows over each period. Before the first record, the plant stands still."""
        return _mean_flows(self.flow_times, self.flows, starts, ends)


@compiled
def _mean_flows(
    times: np.ndarray, flows: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> np.ndarray:
    # Each period is summed by itself, so that its mean does not depend on where a run began.
    means = np.zeros((len(ends), 3))
    for period in range(len(ends)):
        start, end = starts[period], ends[period]
        record = max(np.searchsorted(times, start, side="right") - 1, 0)
        while record < len(times) and times[record] < end:
            until = min(times[record + 1], end) if record + 1 < len(times) else end
            for k in range(3):
                means[period, k] += (until - max(times[record], start)) * flows[record, k]
            record += 1
        for k in range(3):
            means[period, k] /= max(end - start, 1)
    return means


def as_timestamps(milliseconds: Any, like: pd.DataFrame) -> pd.DatetimeIndex:
    """Times as the log gives its own, in its zone if it has one."""
    moments = pd.DatetimeIndex(np.asarray(milliseconds, "int64").astype("datetime64[ms]"))
    zone = getattr(like["time"].dtype, "tz", None)
    return moments.tz_localize("UTC").tz_convert(zone) if zone else moments
