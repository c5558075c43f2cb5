"""Bringing the filter up to the end of a log, without starting again each time the log grows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelib.cascade.kernels.square_root import Belief
from reelib.cascade.twin.excursions import Excursion, Judge, estimates_as_known, without
from reelib.cascade.twin.filter import Estimates, Filter, Innovations
from reelib.cascade.twin.history import HOUR, History

CHECKPOINTS = 8  # a late assay or a correction sends the filter back to one before it


@dataclass(frozen=True)
class Present:
    """The filter at `time`, after all of `history`, from which the flows' slips are gone."""

    filter: Filter
    history: History
    time: int
    belief: Belief
    innovations: Innovations
    excursions: Sequence[Excursion] = ()


class Follower:
    """One filter, with checkpoints on its clock. Its results are those of a run from the start."""

    def __init__(self, filter: Filter) -> None:
        self.filter = filter
        self._judge = Judge(filter)
        self._checkpoints: list[Present] = []

    def to_the_end(self, history: History) -> Present:
        """Filter the whole history, from the last checkpoint up to which it is unchanged."""
        excursions = self._judge.excursions(history)
        history = without(history, [one for one in excursions if one.is_slip])
        last_tick = self.filter.model.layout.last_tick(history.end, history.start)
        kept = [point for point in self._checkpoints if point.time <= last_tick]
        while kept and not history.until(kept[-1].time).equals(kept[-1].history):
            kept.pop()
        if not kept:
            day_before = max(last_tick - 24 * HOUR, history.start)
            kept.append(self._carry_on(None, history, day_before))
        if kept[-1].time < last_tick:
            kept.append(self._carry_on(kept[-1], history, last_tick))
        self._checkpoints = kept[-CHECKPOINTS:]
        last = (
            kept[-1] if last_tick == history.end else self._carry_on(kept[-1], history, history.end)
        )
        return Present(self.filter, history, history.end, last.belief, last.innovations, excursions)

    def estimates(self, history: History, moments: np.ndarray, outputs: Sequence[str]) -> Estimates:
        """What was known at each moment."""
        slips = [one for one in self._judge.excursions(history) if one.is_slip]
        return estimates_as_known(self.filter, history, slips, moments, outputs)

    def _carry_on(self, start: Present | None, history: History, until: int) -> Present:
        since = (start.time, start.belief) if start else None
        found = self.filter.follow(history, until, since)
        innovations = (
            start.innovations.followed_by(found.innovations) if start else found.innovations
        )
        return Present(self.filter, history.until(until), until, found.belief, innovations)
