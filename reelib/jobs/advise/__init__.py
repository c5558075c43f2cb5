"""The `advise` job: the flows that meet a purity, in the plant's own units."""

from reelib.jobs.advise.advising import find_flows, tables
from reelib.jobs.advise.cases import Parameters, example, read_cases
from reelib.jobs.advise.showing import give_answer, show_advice, show_profiles, show_window

__all__ = [
    "Parameters",
    "example",
    "find_flows",
    "give_answer",
    "read_cases",
    "show_advice",
    "show_profiles",
    "show_window",
    "tables",
]
