"""How the assays and the twin have got on: intervals, suspects, disagreements, and weak stages."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from reelib.cascade.twin.filter import Filter, Innovations
from reelib.cascade.twin.history import as_timestamps
from reelib.cascade.twin.model import AssayNoise, TwinModel

# Page's CUSUM on the standardised innovations, each held to ±3 so that slips cannot trip it. With
# these values, sound assays trip it about once in 10,000 (simulated), and three wild ones in a row do.
CUSUM_ALLOWANCE, CUSUM_ALARM, CUSUM_CLIP = 1.0, 5.0, 3.0
WEAK = 0.9  # of the median stage's efficiency


def assay_interval(
    logits: np.ndarray, sd: np.ndarray, absolute: np.ndarray, relative: np.ndarray, coverage: float
) -> tuple[np.ndarray, np.ndarray]:
    """The range of a new assay: the estimate's own and the noise's, added in quadrature."""
    z, shares = ndtri((1 + coverage) / 2), expit(logits)
    slope = 1 / np.hypot(2 * absolute, relative * shares)
    slope += 1 / np.hypot(2 * absolute, relative * (1 - shares))
    noise = z / slope
    below = np.hypot(shares - expit(logits - z * sd), noise)
    above = np.hypot(expit(logits + z * sd) - shares, noise)
    return np.maximum(shares - below, 0), np.minimum(shares + above, 1)


def forecasts(filter: Filter, innovations: Innovations, log: pd.DataFrame) -> pd.DataFrame:
    """A row for each assay, beside what the twin expected just before it came."""
    history = filter.history
    measured = history.measurements.take(slice(len(innovations.expected)))
    noises = [filter.noise(name) for name in history.assays]
    noises += [AssayNoise(1.0, 1.0)] * len(history.inputs)
    absolute = np.array([noise.absolute for noise in noises])[measured.source] * measured.stated
    relative = np.array([noise.relative for noise in noises])[measured.source]
    low, high = assay_interval(
        innovations.expected, innovations.expected_sd, absolute, relative, coverage=0.9
    )
    table = pd.DataFrame(
        {
            "time": as_timestamps(measured.time, log),
            "column": np.array(history.sources)[measured.source],
            "assay": measured.value,
            "bound": np.array(["<", "", ">"])[measured.side + 1],
            "predicted": expit(innovations.expected),
            "low": low,
            "high": high,
            "deviations": innovations.score / np.sqrt(innovations.curvature + 1e-300),
            "suspect": innovations.mistyped > 0.5,
        }
    )
    return table[measured.source < len(history.assays)].reset_index(drop=True)


def disagreements(forecasts: pd.DataFrame) -> pd.DataFrame:
    """The periods in which a column's assays kept missing the twin on one side."""
    periods = []
    for column, assays in forecasts.groupby("column", sort=False):
        times = pd.DatetimeIndex(assays.time)
        deviations = assays.deviations.clip(-CUSUM_CLIP, CUSUM_CLIP).to_numpy()
        for sign, side in ((1, "above"), (-1, "below")):
            for first, peak, ongoing in _alarms(sign * deviations):
                periods.append((column, side, times[first], times[peak], ongoing))
    table = pd.DataFrame(periods, columns=["column", "side", "since", "until", "ongoing"])
    return table.astype({"ongoing": bool}).sort_values("since", ignore_index=True)


def _alarms(deviations: np.ndarray) -> list[tuple[int, int, bool]]:
    """For each alarm of the one-sided CUSUM: its first and last miss, and whether it still holds."""
    alarms, total, first, last, alarmed = [], 0.0, 0, 0, False
    for k, excess in enumerate((deviations - CUSUM_ALLOWANCE).tolist()):
        if total == 0:
            first = k
        # The sum is capped, so that an alarm clears soon after its cause does.
        total = min(max(total + excess, 0.0), CUSUM_ALARM)
        if total == CUSUM_ALARM:
            last, alarmed = k, True
        if alarmed and total == 0:
            alarms.append((first, last, False))
            alarmed = False
    return alarms + [(first, last, True)] * alarmed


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
        verdict = "cannot tell"
        if np.mean(mean < median) > 0.95 and np.median(mean / median) < WEAK:
            verdict = "weak"
        elif np.mean(mean > WEAK * median) > 0.95:
            verdict = "sound"
        low, middle, high = np.quantile(mean, [0.05, 0.5, 0.95])
        rows.append((stages[group][0], stages[group][-1], middle, low, high, verdict))
    return pd.DataFrame(rows, columns=["first", "last", "efficiency", "low", "high", "verdict"])
