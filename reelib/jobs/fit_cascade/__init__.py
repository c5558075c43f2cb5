"""The `fit-cascade` job: a model of a plant's steady states, and how far to trust it."""

from reelib.jobs.fit_cascade.fitting import fit, results
from reelib.jobs.fit_cascade.profiles import show_profiles
from reelib.jobs.fit_cascade.records import Parameters, example, read_records
from reelib.jobs.fit_cascade.showing import (
    give_answer,
    show_errors,
    show_plant,
    show_suspects,
)

__all__ = [
    "Parameters",
    "example",
    "fit",
    "give_answer",
    "read_records",
    "results",
    "show_errors",
    "show_plant",
    "show_profiles",
    "show_suspects",
]
