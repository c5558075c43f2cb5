"""The twin on plant-d: fitted on its first 90 days, and scored on the last 30."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

import reelib
from reelib.cascade import CascadeTwin
from tools.validate.result import Result

FIRST_UNSEEN = "2026-05-30"
SAMPLED = {f"aqueous_{stage}": stage for stage in (10, 16, 25, 31)}
PRODUCTS = ["aqueous_1", "organic_40"]
AQUEOUS = [f"aqueous_{stage}" for stage in range(1, 41)]
MISTYPED_SHARE, MISTYPED_SEEDS = 0.04, range(3)


def fitted(log: pd.DataFrame) -> CascadeTwin:
    return CascadeTwin(40, ("Pr", "Nd"), feed_stage=21).fit(log[log.time < FIRST_UNSEEN])


def rmse(errors: pd.DataFrame | pd.Series | np.ndarray) -> float:
    """Over all the values together."""
    return float(np.sqrt(np.mean(np.square(np.asarray(errors)))))


def profile_error(twin: CascadeTwin, log: pd.DataFrame, truth: pd.DataFrame) -> float:
    tracked = twin.track(log, AQUEOUS, times=truth.index).filter(like="_predicted")
    return rmse(tracked.to_numpy() - truth[AQUEOUS].to_numpy())


def mistyped(log: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Slip the decimal point in some assays, and put any share at all in as many others."""
    rng, assays = np.random.default_rng(seed), log[[*SAMPLED, *PRODUCTS]]
    slipped = assays * rng.choice([0.1, 10], assays.shape)
    wrong = slipped.where(rng.random(assays.shape) < 0.5, rng.random(assays.shape))
    chosen = assays.notna() & (rng.random(assays.shape) < MISTYPED_SHARE)
    return log.assign(**assays.mask(chosen, wrong))


def check(folder: Path) -> Iterator[Result]:
    log = reelib.read_log(folder / "plant-d/flows.csv", folder / "plant-d/lab.csv")
    truth = pd.read_csv(folder / "plant-d/truth.csv", parse_dates=["time"], index_col="time")
    truth, twin = truth[FIRST_UNSEEN:], fitted(log)

    forecasts = twin.forecasts(log)
    forecasts["last"] = forecasts.groupby("column").assay.shift()
    forecasts = forecasts[forecasts.time >= FIRST_UNSEEN]
    moments = zip(forecasts.time, forecasts.column, strict=True)
    forecasts["truth"] = [truth.at[time, column] for time, column in moments]
    stages = forecasts[forecasts.column.isin(list(SAMPLED))]
    products = forecasts[forecasts.column.isin(PRODUCTS)]
    ours, last = rmse(stages.predicted - stages.truth), rmse(stages["last"] - stages.truth)

    held = log.set_index("time")[list(SAMPLED)].ffill().loc[truth.index]
    places = [1, *SAMPLED.values(), 40]
    lines = [np.interp(range(1, 41), places, [0, *row, 1]) for row in held.to_numpy()]
    error = profile_error(twin, log, truth)
    slipped = [mistyped(log, seed) for seed in MISTYPED_SEEDS]
    with_slips = np.mean([profile_error(fitted(one), one, truth) for one in slipped])
    impurity_error = rmse(logit(products.predicted) - logit(products.truth))
    covered = 100 * forecasts.assay.between(forecasts.low, forecasts.high).mean()

    def result(model: str, measure: str, value: float, **aim: float) -> Result:
        return Result("plant-d", model, measure, value, **aim)

    yield result("last assay", "next assay, RMSE", last)
    yield result("CascadeTwin", "next assay, RMSE", ours)
    yield result("CascadeTwin", "next assay, RMSE over the last assay's", ours / last, at_most=0.7)
    yield result("last assay", "all aqueous stages, RMSE", rmse(truth[AQUEOUS] - np.array(lines)))
    yield result("CascadeTwin", "all aqueous stages, RMSE", error, at_most=0.004)
    measure = "the same with 4% of assays mistyped, over that"
    yield result("CascadeTwin", measure, with_slips / error, at_most=1.25)
    measure = "products before their assay, RMSE of ln(impurity)"
    yield result("CascadeTwin", measure, impurity_error, at_most=0.12)
    yield result("CascadeTwin", "90% intervals cover, %", covered, at_least=85, at_most=96)
