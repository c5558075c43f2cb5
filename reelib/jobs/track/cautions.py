"""What the reader must know of the files and parameters before acting on the answer."""

import pandas as pd

from reelib.cascade.twin.history import FLOWS, STRENGTHS
from reelib.display import readable
from reelib.jobs.track.following import Followed
from reelib.jobs.track.inputs import Parameters

# Assumed: the days in which a twin finds the meters' biases again.
SHORT_LOG = pd.Timedelta(days=7)
# Assumed: a meter is silent after this many of its longer gaps, and more than a shift.
SILENT_GAPS, SHORTEST_SILENCE = 3, pd.Timedelta(hours=12)
# Assumed: several times a titration's error.
STRENGTH_AGREEMENT = 0.04


def cautions(plant: Followed, given: Parameters) -> list[str]:
    """Paragraphs for the answer; none if all is as usual."""
    return [
        *_silent_meters(plant),
        *_short_log(plant, given),
        *_doubted_strengths(plant),
        *_far_limits(plant, given),
    ]


def _silent_meters(plant: Followed) -> list[str]:
    """A flow holds until its next record, which is wrong if its tag or its export has stopped."""
    silent = []
    for name in FLOWS:
        times = plant.log.time[plant.log[name].notna()]
        usual_gap = times.diff().quantile(0.9)
        if plant.now - times.max() > max(SHORTEST_SILENCE, SILENT_GAPS * usual_gap):
            silent.append(f"the {name.removesuffix('_l_min')} on {times.max():%Y-%m-%d at %H:%M}")
    if not silent:
        return []
    return [
        f"A flow is taken to hold since its last record, which is old for {', '.join(silent)}. "
        "If the flows have changed since, so has the answer."
    ]


def _short_log(plant: Followed, given: Parameters) -> list[str]:
    if not given.model or plant.now - plant.log.time.min() >= SHORT_LOG:
        return []
    return [
        f"This log covers less than {SHORT_LOG.days} days. A saved twin keeps what "
        "it learned of the plant, but takes the profile, the meters' drift and the pumps' range "
        "from the log. Give it the last few weeks, and not only the newest rows."
    ]


def _doubted_strengths(plant: Followed) -> list[str]:
    present, found = plant.present, []
    believed = present.filter.inputs(present.belief)
    for name in plant.log.columns.intersection(STRENGTHS):
        recorded = pd.to_numeric(plant.log[name], errors="coerce")
        for last in recorded[recorded > 0].iloc[-1:]:
            if abs(last / believed[name] - 1) > STRENGTH_AGREEMENT:
                found.append(
                    f"The twin takes {name} to be {readable(believed[name], 3)}, though it was "
                    f"last given as {readable(last, 3)}. If it has changed, log the old and new "
                    "values with their times, and assay it again."
                )
    return found


def _far_limits(plant: Followed, given: Parameters) -> list[str]:
    """Limits that leave out the present flow are most often in the files' unit."""
    found = []
    for stream, flow in zip(("organic", "scrub"), plant.advice.flows_now[1:], strict=True):
        name = f"{stream}_l_min_limits"
        limits = getattr(given, name)
        if limits and not 0.9 * limits[0] <= flow <= 1.1 * limits[1]:
            found.append(
                f"The {stream} runs at {readable(flow, 3)} L/min, well outside {name}. Check "
                "that you gave those in L/min."
            )
    return found
