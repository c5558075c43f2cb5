"""The user's log and plan, read and checked."""

from collections.abc import Sequence
from datetime import timezone

import pandas as pd

from reelib.cascade import case, units
from reelib.cascade.quantities import is_quantity
from reelib.cascade.twin.history import FLOWS, STRENGTHS
from reelib.cascade.twin.model import Layout
from reelib.io import compositions
from reelib.io.account import Account
from reelib.io.logs import Log, open_log
from reelib.jobs.report import Report
from reelib.jobs.track.inputs import Parameters

SETTINGS = ("feed_stage", "feed_mode")
# Both assumed. No plant is turned up or down this far, and no pump is left unread this long.
MOST_FLOW_RATIO = 5
LONGEST_WITHOUT_FLOWS = pd.Timedelta(days=60)
MOST_IMPURITY = 0.95  # assumed: no upset leaves a product so impure for most of a log


def read_files(given: Parameters, report: Report[Parameters]) -> tuple[Log, pd.DataFrame]:
    """The files as read, and their table with the constants, on the plant's own clock."""
    read = open_log(given.log, given.columns, given.encoding)
    log = units.with_constants(read.on_clock(read.zone), given.constants)
    log = compositions.with_strengths(units.with_feed_in_moles(log), hold=True)
    lacking = [name for name in FLOWS if name not in log]
    if not given.model:
        lacking += [name for name in STRENGTHS if name not in log]
        lacking += ["feed"] * (len(case.feed_elements(list(log))) < 2)
    # A saved twin holds no profile, so it too needs assays to tell the plant's state from.
    read.require(["time", *lacking, "assay"], draft=report.draft)
    last = log.time[log.drop(columns="time").notna().any(axis=1)].max()
    last_flow = log.time[log[list(FLOWS)].notna().any(axis=1)].max()
    if last - last_flow > LONGEST_WITHOUT_FLOWS:
        raise ValueError(
            f"the log has a record on {last:%Y-%m-%d}, but its flows end on {last_flow:%Y-%m-%d}; "
            "is a date mistyped, or a file of flows missing?"
        )
    return read, log


def without_unfed(
    log: pd.DataFrame, fed: Sequence[str], report: Report[Parameters]
) -> pd.DataFrame:
    """The log less its traces of elements that the twin does not follow, with a warning."""
    names, query = compositions.unfed_traces(log, fed)
    if query:
        report.warn(query)
    return log.drop(columns=names)


def check_products(log: pd.DataFrame, n_stages: int) -> None:
    """Stop if a product's column counts the other elements, as a raffinate's purity does."""
    aqueous, organic = "aqueous_1", f"organic_{n_stages}"
    for name, share in compositions.usual_assays(log.filter([aqueous, organic])).items():
        if (share if name == aqueous else 1 - share) > MOST_IMPURITY:
            raise ValueError(
                f"column {name}: it is usually {share:.6g}, but it must be the share of the "
                "extracted elements, and stage 1 the raffinate's. If it counts the others, name "
                f"them in its header or in `columns`, as in {name}_LaCe"
            )


def check_flows(log: pd.DataFrame, layout: Layout) -> None:
    """Stop if a flow is of another size than in the log that a saved twin was fitted to."""
    for name, fitted in zip(FLOWS, layout.usual_flows, strict=True):
        flows = pd.to_numeric(log[name], errors="coerce")
        usual = flows[flows > 0].quantile(0.9)
        if fitted > 0 and (usual > MOST_FLOW_RATIO * fitted or usual < fitted / MOST_FLOW_RATIO):
            raise ValueError(
                f"column {name}: it runs at up to {usual:.3g} L/min, but the model was fitted at "
                f"{fitted:.3g}; check its unit"
            )


def check_settings(log: pd.DataFrame, layout: Layout) -> None:
    """Stop if the log records another feed stage or mode than the twin has."""
    for name in log.columns.intersection(SETTINGS):
        others = log[log[name].notna() & (log[name] != getattr(layout, name))]
        if len(others):
            last = others.iloc[-1]
            raise ValueError(
                f"{name} is {getattr(layout, name)}, but the log has {last[name]:g} as late as "
                f"{last.time:%Y-%m-%d %H:%M}; a twin follows one layout, so give only its period"
            )


def read_plan(
    given: Parameters,
    zone: timezone | None,
    now: pd.Timestamp,
    layout: Layout,
    report: Report[Parameters],
) -> tuple[pd.DataFrame, Account]:
    """The planned flows, on the log's clock, and how they were read."""
    read = open_log([given.plan], given.columns, given.encoding)
    with report.about(given.plan):
        read.require(["time"] + [FLOWS[1]] * (not set(FLOWS) & set(read.table)), draft=report.draft)
        if assays := [name for name in read.table if is_quantity(name)]:
            raise ValueError(f"column {assays[0]}: a plan holds flows and feed, and no assays")
        if zone and not read.zone:
            raise ValueError(
                f"column time: it states no time zone, and the log does; head it 'time ({zone})'"
            )
        if read.zone and not zone:
            raise ValueError("column time: it states a time zone, and the log does not; drop it")
        plan = read.on_clock(zone)
        if (first := plan.time.min()) < now:
            raise ValueError(
                f"it starts at {first:%Y-%m-%d %H:%M}, before the log ends at {now:%Y-%m-%d %H:%M}"
            )
        # The twin would take such a flow for a slip, and forecast as if it were not planned.
        for name, usual, most in zip(FLOWS, layout.usual_flows, layout.highest_flows, strict=True):
            if name in plan and plan[name].max() > most:
                unit = read.account.unit(name)
                raise ValueError(
                    f"column {name}: {unit.from_standard(plan[name].max()):g} {unit.label} is "
                    f"{plan[name].max() / usual:.0f} times the log's usual flow; check its unit"
                )
    return plan, read.account
