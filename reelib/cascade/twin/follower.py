"""Bringing the filter up to the end of a log, without starting again each time the log grows."""

from dataclasses import dataclass

from reelib.cascade.kernels.square_root import Belief
from reelib.cascade.twin.filter import Filter, Innovations
from reelib.cascade.twin.history import HOUR, History

CHECKPOINTS = 8  # a late assay or a correction sends the filter back to one before it


@dataclass(frozen=True)
class Present:
    """The filter at `time`, after all of `history`."""

    filter: Filter
    history: History
    time: int
    belief: Belief
    innovations: Innovations


class Follower:
    """One filter, with checkpoints on its clock. Its results are those of a run from the start."""

    def __init__(self, filter: Filter) -> None:
        self.filter = filter
        self._checkpoints: list[Present] = []

    def to_the_end(self, history: History) -> Present:
        """Filter the whole history, from the last checkpoint up to which it is unchanged."""
        step = self.filter.model.layout.step_minutes * HOUR // 60
        last_tick = max(history.end // step * step, history.start)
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
        return Present(self.filter, history, history.end, last.belief, last.innovations)

    def _carry_on(self, start: Present | None, history: History, until: int) -> Present:
        since = (start.time, start.belief) if start else None
        found = self.filter.follow(history, until, since)
        innovations = (
            start.innovations.followed_by(found.innovations) if start else found.innovations
        )
        return Present(self.filter, history.until(until), until, found.belief, innovations)
