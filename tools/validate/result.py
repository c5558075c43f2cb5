"""The row that each outside check reports."""

from typing import NamedTuple


class Result(NamedTuple):
    """One figure on one outside data set, and the range aimed for, if any."""

    dataset: str
    model: str
    measure: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
