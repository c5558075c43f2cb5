"""How the assays and the twin have got on: intervals, suspects, disagreements, and weak stages."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from reelib.cascade.kernels import compiled
from reelib.cascade.quantities import Quantities
from reelib.cascade.twin.filter import Filter, Innovations
from reelib.cascade.twin.follower import Present
from reelib.cascade.twin.history import FLOWS, History, as_timestamps
from reelib.cascade.twin.model import Layout, TwinModel
from reelib.cascade.twin.reading import read_times
from reelib.io.assays import read_assays

# In standard deviations. Each miss is clipped, so that one or two slips raise no alarm and three
# in a row do. Siegmund's formula gives one false alarm in about 50,000 sound assays.
CUSUM_ALLOWANCE, CUSUM_ALARM, CUSUM_CLIP = 1.0, 5.0, 3.0
MOST_SET_ASIDE = 0.15  # assumed: no laboratory mistypes more
MOST_HOURS_IN_A_STAGE = 24  # of feed; a mixer-settler holds a few
FIRST_ASSAYS = 3
ROOM_FOR_A_WEAK_STAGE = 0.2  # of one stage's work, lost in a whole group; assumed
WEAK = 0.9  # of the median stage's efficiency


def assay_interval(
    logits: np.ndarray,
    sd: np.ndarray,
    absolute: np.ndarray,
    relative: np.ndarray | float,
    coverage: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The range of a new assay: the estimate's own and the noise's, added in quadrature."""
    z, shares = ndtri((1 + coverage) / 2), expit(logits)
    noise = z * np.hypot(absolute, relative * shares * (1 - shares))
    below = np.hypot(shares - expit(logits - z * sd), noise)
    above = np.hypot(expit(logits + z * sd) - shares, noise)
    return np.maximum(shares - below, 0), np.minimum(shares + above, 1)


def forecasts(
    filter: Filter, history: History, innovations: Innovations, log: pd.DataFrame
) -> pd.DataFrame:
    """A row for each assay, beside what the twin expected just before it came."""
    measured = history.measurements
    low, high = assay_interval(
        innovations.expected,
        innovations.expected_sd,
        absolute=filter.sources.absolute[measured.source] * measured.stated,
        relative=filter.sources.relative[measured.source],
        coverage=0.9,
    )
    table = pd.DataFrame(
        {
            "time": as_timestamps(measured.time, log),
            "column": np.array(history.columns.sources)[measured.source],
            "assay": measured.value,
            "bound": np.array(["<", "", ">"])[measured.side + 1],
            "predicted": expit(innovations.expected),
            "low": low,
            "high": high,
            "deviations": innovations.deviations,
            "suspect": innovations.suspect,
        }
    )
    return table[history.is_assay].reset_index(drop=True)


def against_the_last_assay(
    forecasts: pd.DataFrame, since: pd.Timestamp | None = None
) -> pd.DataFrame:
    """By column: the RMSE of the `twin`'s forecast and the `last_assay`, and the share `covered`.

    Bounds and suspects are left out, and so is a column's start, from which the twin must find the
    profile.
    """
    exact = forecasts[(forecasts.bound == "") & ~forecasts.suspect]
    by_column = exact.groupby("column", sort=False)
    errors = pd.DataFrame(
        {
            "twin": (exact.assay - exact.predicted) ** 2,
            "last_assay": by_column.assay.diff() ** 2,
            "covered": exact.assay.between(exact.low, exact.high),
        }
    )
    scored = by_column.cumcount() >= FIRST_ASSAYS
    if since is not None:
        scored &= exact.time > since
    groups = errors[scored].groupby(exact.column, sort=False)
    scores = groups.mean().assign(count=groups.size())
    return scores.assign(twin=np.sqrt(scores.twin), last_assay=np.sqrt(scores.last_assay))


def suspect_inputs(present: Present, log: pd.DataFrame) -> pd.DataFrame:
    """The flows, strengths and feed assays that the twin did not believe."""
    history, times = present.history, read_times(log)
    measured = history.measurements.take(present.innovations.suspect & ~history.is_assay)
    names = np.array(history.columns.sources)[measured.source]
    found = list(zip(measured.time, names, np.exp(measured.value), strict=True))
    flows = read_assays(log[list(FLOWS)]).values
    too_high = np.argwhere(flows > present.filter.model.layout.highest_flows)
    found += [(times[row], FLOWS[meter], flows[row, meter]) for row, meter in too_high]
    found += [(one.time, FLOWS[one.meter], one.value) for one in present.excursions if one.is_slip]
    table = pd.DataFrame(sorted(found), columns=["time", "column", "value"])
    return table.astype({"column": str, "value": float}).assign(time=as_timestamps(table.time, log))


@dataclass(frozen=True)
class Disagreement:
    """A period in which a column's assays kept to one side, "above" or "below", of the twin."""

    column: str
    side: str
    since: pd.Timestamp
    until: pd.Timestamp
    ongoing: bool


def disagreements(
    history: History, innovations: Innovations, log: pd.DataFrame, only_ongoing: bool = False
) -> list[Disagreement]:
    """The alarms of Page's two-sided CUSUM, on each column's standardised innovations."""
    measured, periods = history.measurements, []
    deviations = innovations.deviations.clip(-CUSUM_CLIP, CUSUM_CLIP)
    for sign, side in ((1, "above"), (-1, "below")):
        alarms = _alarms(measured.source, sign * deviations, len(history.columns.assays))
        for first, last, ongoing in alarms:
            if ongoing or not only_ongoing:
                column = history.columns.assays[measured.source[first]]
                since, until = as_timestamps(measured.time[[first, last]], log)
                periods.append(Disagreement(column, side, since, until, ongoing))
    return sorted(periods, key=lambda period: period.since)


@compiled
def _alarms(
    sources: np.ndarray, deviations: np.ndarray, n_assays: int
) -> list[tuple[int, int, bool]]:
    """For each alarm of the one-sided CUSUM: its first and last miss, and whether it holds yet."""
    alarms = []
    for source in range(n_assays):
        total, first, last = 0.0, 0, -1
        for k in range(len(sources)):
            if sources[k] != source:
                continue
            if total == 0:
                first = k
            # The sum is capped, so that an alarm clears soon after its cause does.
            total = min(max(total + deviations[k] - CUSUM_ALLOWANCE, 0.0), CUSUM_ALARM)
            if total == CUSUM_ALARM:
                last = k
            if total == 0 and last >= first:
                alarms.append((first, last, False))
        if total > 0 and last >= first:
            alarms.append((first, last, True))
    return alarms


def check_numbering(history: History, assayed: Quantities, layout: Layout) -> None:
    """Stop if the extracted elements are richest at the cascade's low end."""
    is_extracted = np.isin(layout.elements, layout.extracted)
    counts_them = (assayed.inside == is_extracted).all(axis=1) & (assayed.phase == 0)
    shares = sorted(
        (stage, np.median(history.of(name).value), name)
        for name, stage, chosen in zip(
            history.columns.assays, assayed.stage, counts_them, strict=True
        )
        if chosen
    )
    if shares and shares[0][1] > shares[-1][1] + 0.2:
        raise ValueError(
            f"{shares[0][2]} is richer in {'+'.join(layout.extracted)} than {shares[-1][2]}; "
            "number the stages from the end that the aqueous product leaves, and let each assay "
            "count the extracted elements"
        )


def misfit(model: TwinModel, history: History, innovations: Innovations) -> str:
    """Why the balances do not describe the log, or "" if they do."""
    measured, ratios = history.measurements, []
    for source in range(len(history.columns.assays)):
        mine = (measured.source == source) & (measured.side == 0) & ~innovations.suspect
        values, expected = measured.value[mine], expit(innovations.expected[mine])
        changes = np.abs(np.diff(values))[np.diff(measured.time[mine]) > 0]
        if len(changes) >= 9 and (change := changes.mean()) > 0:
            ratios.append(np.abs(values - expected)[FIRST_ASSAYS:].mean() / change)
    set_aside = innovations.suspect[history.is_assay].mean()
    if set_aside > MOST_SET_ASIDE:
        fault = f"It had to set aside {100 * set_aside:.0f} % of the assays"
    elif model.holdup_hours > MOST_HOURS_IN_A_STAGE * model.layout.n_stages:
        fault = "The profile did not move as the flows say that it should"
    # A sound twin misses by 0.5 to 0.8 times the change between assays; a short log gets leeway.
    elif ratios and np.mean(ratios) > 1 + 2 / np.sqrt(history.is_assay.sum()):
        fault = "Its forecasts were worse than taking the last assay"
    else:
        return ""
    return (
        f"The twin does not fit this log. {fault}. Check n_stages, feed_stage, feed_mode, "
        "extracted, and the units of the flows and strengths."
    )


def efficiencies(model: TwinModel, width: int) -> pd.DataFrame:
    """Each group of stages' mean Murphree efficiency, from draws of the posterior."""
    layout = model.layout
    draws = np.random.default_rng(0).multivariate_normal(
        model.fixed, model.covariance, 2000, method="eigh", check_valid="ignore"
    )
    drawn = pd.DataFrame(draws, columns=model.fixed.index)
    by_stage = expit(drawn[layout.stage_offsets[1:]].add(drawn.logit_efficiency, axis=0).to_numpy())
    median, stages, rows = np.median(by_stage, axis=1), np.arange(2, layout.n_stages + 1), []
    for start in range(0, len(stages), width):
        group = slice(start, start + width)
        mean = by_stage[:, group].mean(axis=1)
        lost, verdict = (1 - mean / median) * len(stages[group]), "cannot tell"
        if np.mean(mean < median) > 0.95 and np.median(mean / median) < WEAK:
            verdict = "weak"
        elif np.mean(lost < ROOM_FOR_A_WEAK_STAGE) > 0.95:
            verdict = "sound"
        low, middle, high = np.quantile(mean, [0.05, 0.5, 0.95])
        rows.append((stages[group][0], stages[group][-1], middle, low, high, verdict))
    return pd.DataFrame(rows, columns=["first", "last", "efficiency", "low", "high", "verdict"])
