"""What a fitted twin knows about its plant. These fields are also what its file holds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.case import beta_columns
from reelib.cascade.twin.history import HOUR

# The fixed parameters before the βs, in the order of `kernels.balances`.
SCALARS = (
    "log_holdup",  # of a stage, in hours of the usual feed
    "logit_organic_share",  # of the holdup
    "log_scrub_holdup",  # the scrub section's aqueous holdup over the extraction section's
    "logit_efficiency",
    "efficiency_by_flow",  # its slope in ln(throughput)
    "log_extraction_reflux",  # the flow between stages over what the theory gives
    "log_scrub_reflux",
    "reflux_by_heaviness",
    "power_by_heaviness",  # a power multiplies each ln β
    "power_by_section",
    "logit_aqueous_bypass",  # the share of a product that is unseparated feed
    "logit_organic_bypass",
)


@dataclass(frozen=True)
class Layout:
    """The cascade, and the scales of its log. `usual_flows` are feed, organic and scrub, L/min."""

    n_stages: int
    feed_stage: int
    feed_mode: int
    elements: tuple[str, ...]
    extracted: tuple[str, ...]
    usual_flows: np.ndarray
    highest_flows: np.ndarray
    usual_feed_mol_l: float
    step_minutes: int

    @property
    def products(self) -> list[str]:
        """The assays of the aqueous product, and of the organic one."""
        return ["aqueous_1", f"organic_{self.n_stages}"]

    @property
    def step(self) -> int:
        """The milliseconds between ticks of the filter's clock."""
        return self.step_minutes * HOUR // 60

    def last_tick(self, time: int, start: int) -> int:
        """The clock's last tick by this time, or the log's start if that is later."""
        return max(time // self.step * self.step, start)

    @property
    def usual_feed_mol_h(self) -> float:
        return float(60 * self.usual_flows[0] * self.usual_feed_mol_l)

    @property
    def stage_offsets(self) -> list[str]:
        """The names of the stages' offsets from the common logit of efficiency."""
        return [f"efficiency_{stage}" for stage in range(1, self.n_stages + 1)]

    @property
    def fixed_names(self) -> list[str]:
        """The fixed parameters. Each β is held as ln ln β, which keeps it above 1."""
        return [*SCALARS, *beta_columns(self.elements), *self.stage_offsets]


@dataclass(frozen=True)
class InputSeries:
    """How the logarithm of a strength or a feed fraction behaves, and is measured."""

    usual: float
    spread: float
    noise: float
    drift_per_root_day: float
    jumps_per_day: float
    jumps_per_measurement: float
    jump_size: float


@dataclass(frozen=True)
class AssayNoise:
    """A standard deviation in mole fraction, and one relative to an impurity; the larger rules.

    For a reading that states its own standard deviation, `absolute` is a factor on that.
    """

    absolute: float
    relative: float


@dataclass(frozen=True)
class ProcessNoise:
    """The process noise. Each default is assumed, and is only where the fit starts.

    Attributes
    ----------
    meter_noise
        Relative standard deviation of one record of a flow.
    move
        The operator's usual change of the export, relative to the extractant plus the scrub.
    bias_drift, power_drift, misfit
        Change in a day of each meter's bias, of each section's ln β (relative), and of the
        profile's logits beyond what the balances explain.
    meter_jumps_per_day
        How often each meter's bias changes at once.
    strength_drift, feed_drift
        Factors on the drift that each `InputSeries` shows by itself.
    jumps
        A factor on its rate of jumps, for those that come unannounced, between two of its assays.
    """

    meter_noise: float = 0.003
    move: float = 0.002
    bias_drift: float = 0.001
    power_drift: float = 0.003
    misfit: float = 0.02
    meter_jumps_per_day: float = 0.005
    strength_drift: float = 1.0
    feed_drift: float = 1.0
    jumps: float = 0.5


@dataclass(frozen=True)
class TwinModel:
    """A plant in time, as learned from its log.

    Attributes
    ----------
    fixed, covariance
        The fixed parameters, by `Layout.fixed_names`, and their posterior covariance.
    inputs, assay_noise
        By the log's column.
    noise_by_kind
        For columns that the fit did not see: of a "stage", a "product" and a "reading".
    readings
        The columns that stated their own standard deviations.
    mistyped
        The share of assays that have nothing to do with the plant.
    usual_bias, known_meters
        Each meter's ln(reading / true flow), about which it drifts; and those that the user gave.
    fitted_until
        The end of the log that was fitted, in milliseconds since 1970. Later assays still refine
        the fixed parameters as the filter meets them.
    misfit
        Empty, or why the balances do not describe the log.
    """

    layout: Layout
    fixed: pd.Series
    covariance: np.ndarray
    inputs: dict[str, InputSeries]
    assay_noise: dict[str, AssayNoise]
    noise_by_kind: dict[str, AssayNoise]
    readings: tuple[str, ...]
    mistyped: float
    disturbances: ProcessNoise
    usual_bias: dict[str, float]
    known_meters: tuple[str, ...]
    fitted_until: int
    misfit: str = ""

    @property
    def assays(self) -> list[str]:
        """The columns that the fit saw, other than readings."""
        return [name for name in self.assay_noise if name not in self.readings]

    @property
    def betas(self) -> dict[str, float]:
        """The separation factors of an ideal stage."""
        names = beta_columns(self.layout.elements)
        return {name: float(np.exp(np.exp(self.fixed[name]))) for name in names}

    @cached_property
    def holdup_hours(self) -> float:
        """The rare earth in the whole cascade, in hours of the usual feed."""
        scrub_stages = self.layout.n_stages - self.layout.feed_stage
        aqueous_share = expit(-self.fixed["logit_organic_share"])
        extra = scrub_stages * aqueous_share * np.expm1(self.fixed["log_scrub_holdup"])
        return float(np.exp(self.fixed["log_holdup"]) * (self.layout.n_stages + extra))
