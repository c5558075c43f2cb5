"""Reading the log, fitting or opening the twin, and asking it all that the report shows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from reelib import load
from reelib.cascade import CascadeTwin, case, units
from reelib.cascade.quantities import PHASES, is_quantity
from reelib.cascade.twin import advice as advising
from reelib.cascade.twin.follower import Present
from reelib.cascade.twin.history import FLOWS, as_timestamps
from reelib.io.account import Account
from reelib.io.columns import SAPONIFICATION
from reelib.jobs.report import Report
from reelib.jobs.track.inputs import CASCADE, Parameters
from reelib.jobs.track.reading import (
    SETTINGS,
    check_flows,
    check_products,
    check_settings,
    read_files,
    read_plan,
    without_unfed,
)

AFTER_THE_PLAN = pd.Timedelta(days=2)  # the plan's last flows are forecast for this long
OUTLOOK = pd.Timedelta(days=7)


@dataclass(frozen=True)
class Followed:
    """A plant, followed to the end of its log.

    `row` is the twin's advice, and `advice` the plan behind it. `profiles` runs through the log;
    `unchanged` and `planned` go on from `now`, at the present flows and at the user's own.
    """

    twin: CascadeTwin
    log: pd.DataFrame
    account: Account
    now: pd.Timestamp
    present: Present
    row: pd.Series
    advice: advising.Advice
    forecasts: pd.DataFrame
    profiles: pd.DataFrame
    unchanged: pd.DataFrame
    planned: pd.DataFrame | None

    @property
    def is_stopped(self) -> bool:
        return not self.present.history.running[-1]

    @property
    def now_in_words(self) -> str:
        """The log's last moment, with the zone of all the report's times if the files state one."""
        return f"{self.now:%Y-%m-%d %H:%M %Z}".strip()


def follow(given: Parameters, report: Report[Parameters]) -> Followed:
    """Read the files, fit the twin or open the saved one, and bring it up to the log's end."""
    read, log = read_files(given, report)
    with report.noting_warnings():
        if given.model:
            twin = _opened(given)
            check_products(log, twin.n_stages)
            check_flows(log, twin.model_.layout)
            log = without_unfed(log, twin.model_.layout.elements, report)
        else:
            check_products(log, given.n_stages)
            log = without_unfed(log, case.feed_elements(list(log)), report)
            twin = _fitted(log, given, report)
    layout = twin.model_.layout
    check_settings(log, layout)

    report.progress("Following the log")
    limits = given.organic_l_min_limits, given.scrub_l_min_limits
    row = twin.advise(log, given.purity, *limits, given.shift_hours).iloc[0]
    present = twin.present(log)
    advice = advising.advise(present, given.purity, limits, given.shift_hours)
    now = as_timestamps([present.time], log)[0]
    log = log[log.time <= now]

    stages = [f"{phase}_{j}" for phase in PHASES for j in range(1, layout.n_stages + 1)]
    held = pd.DataFrame([advice.flows_now], columns=list(FLOWS)).assign(time=now)
    # Each hourly record of the same set points has its own noise, as it will in the plant.
    held = held.merge(_hours(now, now + OUTLOOK), how="right").ffill()
    planned, accounts = None, [read.account]
    if given.plan:
        plan, plan_account = read_plan(given, read.zone, now, layout, report)
        accounts.append(plan_account)
        # Until the plan's first row a stopped plant stays so. A flow that it omits is as last run.
        hourly = plan.merge(_hours(now, plan.time.max() + AFTER_THE_PLAN), how="outer")
        flows = hourly.reindex(columns=list(FLOWS)).ffill().fillna(held.iloc[0][list(FLOWS)])
        if not present.history.running[-1]:
            flows.loc[hourly.time < plan.time.min()] = 0.0
        planned = _after(twin, log, hourly.assign(**flows), stages)
    unused = [name for account in accounts for name in account.unused]
    report.columns(*accounts, unused=unused + _unused(log, twin))
    return Followed(
        twin=twin,
        log=log,
        account=read.account,
        now=now,
        present=present,
        row=row,
        advice=advice,
        forecasts=twin.forecasts(log),
        profiles=_through(twin, log, stages),
        unchanged=_after(twin, log, held, layout.products),
        planned=planned,
    )


def _fitted(log: pd.DataFrame, given: Parameters, report: Report[Parameters]) -> CascadeTwin:
    elements = case.chain(list(log), need_betas=False, order=given.order or None)
    twin = CascadeTwin(
        n_stages=given.n_stages,
        extracted=tuple(units.chosen_elements(given.extracted, elements)),
        feed_stage=given.feed_stage,
        feed_mode=int(given.feed_mode),
        order=given.order or None,
        holdup_mol=given.holdup_mol or None,
    )
    report.progress(f"Fitting the twin to {np.ptp(log.time).days} days")
    return twin.fit(log)


def _opened(given: Parameters) -> CascadeTwin:
    twin = load(given.model)
    if not isinstance(twin, CascadeTwin):
        raise ValueError(
            f"model: it holds a {type(twin).__name__}; give one that track wrote, or leave it out"
        )
    layout = twin.model_.layout
    for name in filter(given.is_stated, CASCADE):
        stated, fitted = str(getattr(given, name)), getattr(layout, name)
        if name == "extracted":
            stated, fitted = (
                ",".join(units.chosen_elements(stated, layout.elements)),
                ",".join(fitted),
            )
        if stated != str(fitted):
            raise ValueError(f"{name} is {stated}, but the model was fitted with {fitted}")
    return twin


def _unused(log: pd.DataFrame, twin: CascadeTwin) -> list[str]:
    model = twin.model_
    used = {"time", "sample", *FLOWS, *SETTINGS, *SAPONIFICATION, *model.inputs, *model.betas}
    return [name for name in log if name not in used and not is_quantity(name.removesuffix("_sd"))]


def _hours(start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    return pd.DataFrame({"time": pd.date_range(start, end, freq="h")})


def _through(twin: CascadeTwin, log: pd.DataFrame, outputs: list[str]) -> pd.DataFrame:
    """Estimates at each hour's first row, at each time with an assay, and at the end."""
    assayed = log[[name for name in log if is_quantity(name)]].notna().any(axis=1)
    wanted = ~log.time.dt.floor("h").duplicated() | assayed | (log.time == log.time.max())
    return twin.track(log, outputs, times=log.time[wanted].drop_duplicates())


def _after(
    twin: CascadeTwin, log: pd.DataFrame, future: pd.DataFrame, outputs: list[str]
) -> pd.DataFrame:
    return twin.track(pd.concat([log, future], ignore_index=True), outputs, times=future.time)
