"""What the twin believes before it has filtered anything: priors, and first looks at the log."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logit

from reelib.cascade.case import beta_columns, export_fraction
from reelib.cascade.flowsheet.factors import MEASURED
from reelib.cascade.twin.history import FLOWS, HOUR, STRENGTHS, History, Measurements
from reelib.cascade.twin.model import InputSeries, Layout
from reelib.cascade.twin.reading import TRACE

# Mean and standard deviation. All are assumed, and wide enough for the data to overrule.
_SCALARS = {
    "log_holdup": (0.0, 2.0),
    "logit_organic_share": (0.0, 0.7),
    "log_scrub_holdup": (0.0, 0.3),
    "logit_efficiency": (2.2, 0.8),  # 90 %, and most likely from 80 to 95
    "efficiency_by_flow": (-0.5, 0.5),  # −1 for a stirred tank with first-order transfer
    "log_extraction_reflux": (0.0, 0.04),
    "log_scrub_reflux": (0.0, 0.04),
    "reflux_by_heaviness": (0.0, 0.06),
    "power_by_heaviness": (0.0, 0.05),
    "power_by_section": (0.0, 0.02),
    "logit_aqueous_bypass": (-16.0, 2.0),
    "logit_organic_bypass": (-16.0, 2.0),
}
STAGE_OFFSET_SD = 0.6  # of a stage's logit of efficiency, as the scale of a Student's t
# Of ln ln β, about its measured median in P507; a pair with none starts from a β of 2.
_MEASURED_BETA_SD, _OTHER_BETA_SD, _OTHER_BETA = 0.35, 0.6, 2.0
LARGEST_BIAS = 0.15  # of both meters at once; more is taken for a mistake in describing the plant
_STEP_MINUTES = (4, 20, 60, 120, 240)  # each divides a shift
_LEAST_STEPS = 120
_MAD_TO_SD = 1.4826


@dataclass(frozen=True)
class Known:
    """What the user says of the plant; see `CascadeTwin`."""

    betas: Mapping[str, float]
    holdup_mol: float | None
    efficiency: float | Mapping[int, float] | None
    meter_bias: Mapping[str, float]
    assay_noise: Mapping[str, float]


@dataclass(frozen=True)
class FixedPrior:
    """Normal priors on the fixed parameters. A standard deviation of 0 marks a known one."""

    mean: pd.Series
    sd: pd.Series


def fixed_prior(layout: Layout, history: History, known: Known) -> FixedPrior:
    """The priors of the fixed parameters, with what the user knows put in."""
    table = pd.DataFrame(0.0, layout.fixed_names, ["mean", "sd"])
    table.loc[list(_SCALARS)] = list(_SCALARS.values())
    table.loc[layout.stage_offsets[1:], "sd"] = STAGE_OFFSET_SD
    for name in beta_columns(layout.elements):
        if name in MEASURED:
            table.loc[name] = np.log(np.log(MEASURED[name].median)), _MEASURED_BETA_SD
        else:
            table.loc[name] = np.log(np.log(_OTHER_BETA)), _OTHER_BETA_SD
    for name, phase in zip(layout.products, ("aqueous", "organic"), strict=True):
        # A floor can only be found if it starts within sight of the purest assays.
        if name in history.columns.assays and len(values := history.of(name).value):
            impurity = values if phase == "aqueous" else 1 - values
            purest = np.clip(np.quantile(impurity, 0.1), 1e-6, 0.02)
            table.loc[f"logit_{phase}_bypass", "mean"] = np.log(0.05 * purest)

    for name, beta in known.betas.items():
        table.loc[name] = np.log(np.log(beta)), 0.0
    if known.holdup_mol:
        table.loc["log_holdup"] = np.log(known.holdup_mol / layout.usual_feed_mol_h), 0.0
        table.loc["log_scrub_holdup", "sd"] = 0.0
    if isinstance(known.efficiency, Mapping):
        # An offset is from the common efficiency, so that must stay put as well.
        common = table.loc["logit_efficiency", "mean"]
        table.loc["logit_efficiency", "sd"] = 0.0
        for stage, efficiency in known.efficiency.items():
            table.loc[f"efficiency_{stage}"] = logit(min(efficiency, 0.9999)) - common, 0.0
    elif known.efficiency:
        table.loc["logit_efficiency"] = logit(min(known.efficiency, 0.9999)), 0.0
    return FixedPrior(table["mean"], table["sd"])


def step_minutes(history: History) -> int:
    """The filter's longest step: four hours, or less for a log of under a few weeks."""
    minutes = 60 * (history.end - history.start) / HOUR / _LEAST_STEPS
    return max(step for step in _STEP_MINUTES if step <= max(minutes, _STEP_MINUTES[0]))


def usual_bias(
    layout: Layout, history: History, inputs: Mapping[str, InputSeries], known: Known
) -> dict[str, float]:
    """The biases with which the log's flows export, on the whole, what its feed brings.

    A cascade cannot do otherwise for long. The organic and scrub meters share the difference.
    """
    bias = {name: float(np.log1p(known.meter_bias.get(name, 0.0))) for name in FLOWS}
    flows = history.mean_flows(np.array([history.start]), np.array([history.end]))[0]
    strengths = [
        inputs[name].usual - bias[flow] for name, flow in zip(STRENGTHS, FLOWS, strict=True)
    ]
    feed, extractant, scrub = flows * np.exp(strengths) / (1, 1, 3)
    shares = {element: np.exp(inputs[f"feed_{element}"].usual) for element in layout.elements}
    extracted = sum(shares[element] for element in layout.extracted) / sum(shares.values())
    export = export_fraction(extractant / feed, scrub / feed, layout.feed_mode)
    excess = (export - extracted) * feed / (extractant + scrub)
    if not abs(excess) < LARGEST_BIAS:
        raise ValueError(
            f"by the log's flows and strengths, the organic takes {export:.2f} of the feed, but "
            f"{'+'.join(layout.extracted)} is {extracted:.2f} of it; check feed_mode, "
            "extracted, and the units of the flows and strengths"
        )
    unknown = [name for name in FLOWS[1:] if name not in known.meter_bias]
    for name in unknown:
        bias[name] = float((1 if name == "organic_l_min" else -1) * 2 * excess / len(unknown))
    return bias


def meter_noise(history: History) -> float:
    """The relative scatter from one record of the organic and scrub flows to the next."""
    flows = history.flows[history.running][:, 1:]
    changes = np.diff(np.log(flows + 1e-9), axis=0)
    scatter = _MAD_TO_SD * np.median(np.abs(changes)) / np.sqrt(2) if changes.size else 0.0
    return float(np.clip(scatter, 0.0005, 0.02))


def input_series(history: History) -> dict[str, InputSeries]:
    """Each strength's and feed fraction's behaviour, from its own measurements."""
    series = {}
    for name in history.columns.inputs:
        measured = history.of(name)
        if name in STRENGTHS and not len(measured.value):
            raise ValueError(f"the log has no {name}; give it in at least one row")
        series[name] = _series(measured, usual_jump=0.02 if name in STRENGTHS else 0.05)
    return series


def _series(measured: Measurements, usual_jump: float) -> InputSeries:
    """A local-level model with jumps, by the method of moments on its changes.

    A change without a jump has variance 2 noise² + drift², and covariance −noise² with the next.
    """
    if not len(measured.value):
        return InputSeries(np.log(TRACE), 1.0, 0.1, 0.01, 0.01, 0.1, usual_jump)
    usual = float(np.median(measured.value))
    spread = float(np.hypot(_MAD_TO_SD * np.median(np.abs(measured.value - usual)), usual_jump))
    changes, days = np.diff(measured.value), np.diff(measured.time) / (24 * HOUR)
    if len(changes) < 8 or not days.sum():
        return InputSeries(usual, spread, usual_jump / 6, usual_jump / 6, 0.1, 0.1, usual_jump)

    # 0.524 is the normal's quantile for the smallest 40 %, which leaves room for many jumps.
    scale = np.quantile(np.abs(changes), 0.4) / 0.524
    for _ in range(3):
        calm = np.abs(changes) <= 3 * scale
        scale = max(np.sqrt(np.mean(changes[calm] ** 2)), 1e-5)
    pairs = (changes[1:] * changes[:-1])[calm[1:] & calm[:-1]]
    noise_share = np.clip(-pairs.sum() / max(len(pairs), 1) / scale**2, 0.15, 0.45)
    drift = scale * np.sqrt((1 - 2 * noise_share) / max(np.mean(days), 1e-3))
    jumps = np.append(np.abs(changes[~calm]), max(usual_jump, 4 * scale))
    return InputSeries(
        usual=usual,
        spread=spread,
        noise=float(scale * np.sqrt(noise_share)),
        drift_per_root_day=float(drift),
        jumps_per_day=float(len(jumps) / max(days.sum(), 10)),
        jumps_per_measurement=len(jumps) / len(changes),
        jump_size=float(1.2 * np.median(jumps)),
    )
