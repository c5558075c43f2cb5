"""A running cascade's digital twin."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from reelib.cascade.case import beta_columns, chain, cut_index, numbers
from reelib.cascade.quantities import Quantities, is_quantity
from reelib.cascade.twin import advice, notes, priors, review
from reelib.cascade.twin.excursions import Judge, find_excursions, without
from reelib.cascade.twin.filter import Estimates, Filter
from reelib.cascade.twin.fitting import fit_twin
from reelib.cascade.twin.follower import Follower, Present
from reelib.cascade.twin.history import FLOWS, History
from reelib.cascade.twin.model import InputSeries, Layout, TwinModel
from reelib.cascade.twin.reading import (
    MAX_SPAN,
    MAX_YEARS,
    highest_flows_of,
    read_history,
    read_times,
)
from reelib.estimator import all_or_nothing, one_thread
from reelib.io.state import from_plain, to_plain

MAX_STAGES = 300
MAX_VALUES = 200_000_000  # rows × outputs in `track`
LEAST_ASSAY_TIMES = 6


class CascadeTwin(BaseEstimator):
    """Follows a running cascade from its log, and says which flows to set.

    It is an extended Kalman filter and a predictive controller on the cascade's balances in time.
    `fit` learns the separation factors, the holdup, each stage's efficiency and every kind of
    noise. The filter then follows the profile, the feed and each meter's drifting bias.

    A log is a table from `reelib.read_log`. It has `time`, the flows `feed_l_min`,
    `organic_l_min` and `scrub_l_min`, the strengths `feed_mol_l`, `loading_mol_l` and
    `acid_mol_l`, the feed as `feed_La`, …, and assays such as `aqueous_25`. A blank is "not
    recorded". A flow holds until its next record; any other value is a noisy measurement of its
    moment. An assay may be a bound, such as "<0.01", and may have its own `aqueous_25_sd`.
    Repeated assays of one moment count as one, their mean, if they agree. A flow that leaps by
    itself is believed, unless the next assays show that it did not.

    Parameters
    ----------
    n_stages, feed_stage
        Stages count from 1, where the aqueous product leaves. There may be up to 300.
    extracted
        The elements meant for the organic product, which `aqueous_25` and the like count.
    feed_mode
        0 for an aqueous feed, and 1 for an organic one.
    order
        The elements from least to most extractable, if not P507's order.
    betas, holdup_mol, efficiency, meter_bias, assay_noise
        What you know already; the rest is learned. They are separation factors, such as
        {"beta_Nd_Pr": 1.4}; the rare earth in one stage; the usual Murphree efficiency, or some
        stages', such as {12: 0.5}; meters' relative errors, such as {"scrub_l_min": 0.01} for one
        that reads 1 % high; and assays' standard deviations, such as {"aqueous_25": 0.003}, which
        for a product is relative to its impurity.

    Attributes
    ----------
    betas_ : dict
        The separation factors of an ideal stage.
    holdup_hours_ : float
        The rare earth in the whole cascade, in hours of the log's usual feed.
    noise_ : DataFrame
        Each assay's standard deviation: `absolute`, and `relative` to an impurity.
    """

    def __init__(
        self,
        n_stages: int,
        extracted: Sequence[str],
        feed_stage: int,
        feed_mode: int = 0,
        *,
        order: Sequence[str] | None = None,
        betas: Mapping[str, float] | None = None,
        holdup_mol: float | None = None,
        efficiency: float | Mapping[int, float] | None = None,
        meter_bias: Mapping[str, float] | None = None,
        assay_noise: Mapping[str, float] | None = None,
    ) -> None:
        self.n_stages = n_stages
        self.extracted = extracted
        self.feed_stage = feed_stage
        self.feed_mode = feed_mode
        self.order = order
        self.betas = betas
        self.holdup_mol = holdup_mol
        self.efficiency = efficiency
        self.meter_bias = meter_bias
        self.assay_noise = assay_noise
        self._follower: Follower | None = None

    @all_or_nothing
    @one_thread
    def fit(self, log: pd.DataFrame, y: None = None) -> CascadeTwin:
        """Learn the plant from its log. A few weeks with assays each shift are a good start."""
        self._check_stages()
        read_times(log)  # so that what is no log is refused as that, and not for its columns
        elements = chain([*log, *(self.betas or ())], need_betas=False, order=self.order)
        extracted = elements[cut_index(elements, self.extracted) :]
        unused = [name for name in log if is_quantity(name) and log[name].isna().all()]
        highest_flows = highest_flows_of(log)
        history = read_history(log.drop(columns=unused), elements, highest_flows)
        if not history.running.any():
            raise ValueError("the log has no row in which the feed and the organic both flow")
        assay_times = len(np.unique(history.measurements.time[history.is_assay]))
        if assay_times < LEAST_ASSAY_TIMES:
            raise ValueError(
                f"the log has assays, such as aqueous_25, at {assay_times} times; a fit needs at "
                f"least {LEAST_ASSAY_TIMES}"
            )
        inputs = priors.input_series(history)
        layout = Layout(
            n_stages=int(self.n_stages),
            feed_stage=int(self.feed_stage),
            feed_mode=int(self.feed_mode),
            elements=elements,
            extracted=extracted,
            usual_flows=np.median(history.flows[history.running], axis=0),
            highest_flows=highest_flows,
            usual_feed_mol_l=float(np.exp(inputs["feed_mol_l"].usual)),
            step_minutes=priors.step_minutes(history),
        )
        assayed = Quantities.named(history.columns.assays, elements, extracted, layout.n_stages)
        review.check_numbering(history, assayed, layout)
        self.model_ = _fit_without_slips(layout, history, inputs, self._known(log, layout, history))
        if self.model_.misfit:
            warnings.warn(self.model_.misfit, stacklevel=4)
        return self

    def track(
        self,
        log: pd.DataFrame,
        outputs: Sequence[str] | None = None,
        coverage: float = 0.9,
        times: ArrayLike | None = None,
    ) -> pd.DataFrame:
        """Give `time` and each output's `_predicted`, `_low` and `_high`, for each row of the log.

        An estimate uses the log up to and including its own time. So a row with only a time asks
        for an estimate, and later rows with planned flows ask for a forecast.

        Parameters
        ----------
        outputs
            Names such as `organic_40` or `aqueous_25_Nd`. By default, those assayed and both
            products.
        coverage
            The chance that a new assay, with its noise, falls between `_low` and `_high`.
        times
            The moments wanted, in place of the log's rows.
        """
        if not 0 < coverage < 1:
            raise ValueError(f"coverage is {coverage}; it must lie between 0 and 1, such as 0.9")
        history = self._history(log)
        if outputs is None:
            outputs = [*history.columns.assays, *self.model_.assays, *self.model_.layout.products]
        outputs = list(dict.fromkeys([outputs] if isinstance(outputs, str) else outputs))
        asked = log if times is None else pd.DataFrame({"time": times})
        estimates = self._estimates(history, asked, outputs)
        filter = self._follower_of(history).filter
        moments, columns = read_times(asked), {"time": asked["time"].array}
        for name, logits, sd in zip(outputs, estimates.logits.T, estimates.sd.T, strict=True):
            noise = filter.noise(name)
            absolute = noise.absolute * history.stated_at(name, moments)
            low, high = review.assay_interval(logits, sd, absolute, noise.relative, coverage)
            columns[f"{name}_predicted"] = expit(logits)
            columns[f"{name}_low"], columns[f"{name}_high"] = low, high
        return pd.DataFrame(columns, index=asked.index)

    @one_thread
    def advise(
        self,
        log: pd.DataFrame,
        purity: float = 0.999,
        organic_l_min_limits: Sequence[float] | None = None,
        scrub_l_min_limits: Sequence[float] | None = None,
        shift_hours: float = 8.0,
    ) -> pd.DataFrame:
        """Give the flows to set now, and to hold for a shift, as one row.

        They start the plan that brings both products to the purity and holds them there with the
        least organic. Ask again each shift: no fixed flows hold a running cascade for long.

        Parameters
        ----------
        purity
            The mole fraction that each product must reach.
        organic_l_min_limits, scrub_l_min_limits
            Each pump's lowest and highest flow. Without them, the flows per unit of feed stay
            within what the log has seen.
        shift_hours
            How long the flows will be held.

        Returns
        -------
        DataFrame
            `organic_l_min` and `scrub_l_min` are meter readings to three digits, for the last
            recorded `feed_l_min`. `feasible` says that the plan reaches and holds the purity, and
            that the log backs this: both products are assayed, and the twin is following them.
            `on_specification`, `aqueous_purity` and `organic_purity` describe the plant at the
            log's last record. If nothing is changed, it stays on specification for about
            `hours_left`; infinity means over 30 days. On the plan, it is there to stay after
            `hours_to_specification`. `note` holds the conditions.
        """
        present = self.present(log)
        limits = (organic_l_min_limits, scrub_l_min_limits)
        found = advice.advise(present, purity, limits, shift_hours)
        products = notes.assayed_impurities(present)
        doubts = notes.doubts(present, products, purity) + notes.doubtful_flows(present, log)
        conditions = notes.conditions(present, products, found, purity)
        alarms, grave = notes.alarms(present, log)
        backed = not (doubts or grave)
        outcome = notes.outcome(found, all(pair is not None for pair in limits), backed)
        row = {
            "organic_l_min": found.plan.flows[0, 0],
            "scrub_l_min": found.plan.flows[0, 1],
            "feasible": found.holds and backed,
            "hours_left": found.hours_left,
            "hours_to_specification": found.hours_to_specification,
            "on_specification": found.hours_left > 0,
            "aqueous_purity": found.purities_now[0],
            "organic_purity": found.purities_now[1],
            "feed_l_min": found.feed_l_min,
            "note": " ".join([*doubts, *outcome, *alarms, *conditions]),
        }
        return pd.DataFrame({name: np.array([value]) for name, value in row.items()}, copy=False)

    def present(self, log: pd.DataFrame) -> Present:
        """The filter at the log's end. After a first call, only what the log has gained is run."""
        history = self._history(log)
        return self._follower_of(history).to_the_end(history)

    def forecasts(self, log: pd.DataFrame) -> pd.DataFrame:
        """Give a row for each assay, beside what the twin expected just before it came.

        The columns are `time`, `column`, `assay` (with `bound`, if it is "<" or ">"), `predicted`
        with its 90 % range from `low` to `high`, the miss in standard `deviations`, and whether
        the assay is `suspect`, and so was set aside as mistyped.
        """
        present = self.present(log)
        return review.forecasts(present.filter, present.history, present.innovations, log)

    def disagreements(self, log: pd.DataFrame) -> pd.DataFrame:
        """Give the periods in which a `column`'s assays kept to one `side` of the twin.

        Each has `since`, `until`, and whether it is `ongoing` at the log's end.
        """
        present = self.present(log)
        periods = review.disagreements(present.history, present.innovations, log)
        names = [field.name for field in fields(review.Disagreement)]
        return pd.DataFrame(map(asdict, periods), columns=names).astype({"ongoing": bool})

    def suspect_inputs(self, log: pd.DataFrame) -> pd.DataFrame:
        """Give the `time`, `column` and `value` of each flow, strength or feed assay set aside."""
        present = self.present(log)
        return review.suspect_inputs(present, log)

    def meter_biases(self, log: pd.DataFrame, times: ArrayLike | None = None) -> pd.DataFrame:
        """Give how much too high each meter reads, with a 90 % range, for each row of the log.

        The plant feels only the flows' net effect, so one meter's bias is far less sure than the
        three together. It includes any error in the calibration of its stream's strength.
        """
        asked = log if times is None else pd.DataFrame({"time": times})
        estimates = self._estimates(self._history(log), asked, outputs=[])
        columns = {"time": asked["time"].array}
        for name, bias, sd in zip(FLOWS, estimates.biases.T, estimates.bias_sd.T, strict=True):
            for part, deviations in (("predicted", 0.0), ("low", -1.645), ("high", 1.645)):
                columns[f"{name}_{part}"] = np.expm1(bias + deviations * sd)
        return pd.DataFrame(columns, index=asked.index)

    def efficiencies(self, width: int = 1) -> pd.DataFrame:
        """Give each group of `width` stages its Murphree efficiency, a 90 % range and a verdict.

        The verdict is "weak" (surely below the median stage), "sound" (the group surely loses
        less than a fifth of one stage's work) or "cannot tell". Stages between two assayed ones can
        seldom be told apart.
        """
        check_is_fitted(self)
        if not (isinstance(width, int | np.integer) and width >= 1):
            raise ValueError(f"width is {width!r}; give a whole number of stages, such as 5")
        return review.efficiencies(self.model_, width)

    @property
    def betas_(self) -> dict[str, float]:
        return self.model_.betas

    @property
    def holdup_hours_(self) -> float:
        return self.model_.holdup_hours

    @property
    def noise_(self) -> pd.DataFrame:
        noises = {name: asdict(noise) for name, noise in self.model_.assay_noise.items()}
        return pd.DataFrame(noises).T

    def to_state(self) -> dict[str, Any]:
        """The fields of `twin.model.TwinModel`.

        They are `layout`, `fixed`, `covariance`, `inputs`, `assay_noise`, `noise_by_kind`,
        `readings`, `mistyped`, `disturbances`, `usual_bias`, `known_meters`, `fitted_until` and
        `misfit`.
        """
        check_is_fitted(self)
        return dict(to_plain(self.model_))

    @classmethod
    def from_state(cls, parameters: dict[str, Any], state: dict[str, Any]) -> CascadeTwin:
        """Rebuild a twin from its parameters and `to_state`'s dict."""
        twin = cls(**parameters)
        twin.model_ = from_plain(TwinModel, state)
        return twin

    def _history(self, log: pd.DataFrame) -> History:
        if not hasattr(self, "model_"):
            check_is_fitted(self)
        layout = self.model_.layout
        return read_history(log, layout.elements, layout.highest_flows)

    @one_thread
    def _estimates(self, history: History, asked: pd.DataFrame, outputs: list[str]) -> Estimates:
        """The filter's estimates at the `time` of each row of `asked`."""
        if len(asked) * len(outputs) > MAX_VALUES:
            raise ValueError(
                f"{len(asked):,} rows × {len(outputs)} outputs is past the limit of {MAX_VALUES:,}"
            )
        moments = read_times(asked)
        if not history.start <= moments.min() <= moments.max() <= history.start + MAX_SPAN:
            raise ValueError(f"times must lie within {MAX_YEARS} years after the log's first row")
        return self._follower_of(history).estimates(history, moments, outputs)

    def _follower_of(self, history: History) -> Follower:
        old = self._follower
        if old and old.filter.model is self.model_ and old.filter.columns == history.columns:
            return old
        self._follower = Follower(Filter(self.model_, history.columns))
        return self._follower

    def _check_stages(self) -> None:
        whole = int | np.integer
        if not (isinstance(self.n_stages, whole) and 3 <= self.n_stages <= MAX_STAGES):
            raise ValueError(
                f"n_stages is {self.n_stages!r}; give a whole number from 3 to {MAX_STAGES}"
            )
        if not (isinstance(self.feed_stage, whole) and 1 <= self.feed_stage <= self.n_stages):
            raise ValueError(
                f"feed_stage is {self.feed_stage!r}; give a whole number from 1 to {self.n_stages}"
            )
        if self.feed_mode not in (0, 1):
            raise ValueError(f"feed_mode is {self.feed_mode!r}; give 0 (aqueous) or 1 (organic)")

    def _known(self, log: pd.DataFrame, layout: Layout, history: History) -> priors.Known:
        """What the user gave, checked. A β may also be a column of the log."""
        names = beta_columns(layout.elements)
        logged = [name for name in names if name in log and log[name].notna().any()]
        betas = dict(zip(logged, np.nanmedian(numbers(log, logged), axis=0).tolist(), strict=True))
        known = priors.Known(
            betas=betas | dict(self.betas or {}),
            holdup_mol=self.holdup_mol,
            efficiency=self.efficiency,
            meter_bias=self.meter_bias or {},
            assay_noise=self.assay_noise or {},
        )
        _check_each("betas", known.betas, names, 1, 1e4)
        _check_each("meter_bias", known.meter_bias, FLOWS, -0.5, 0.5)
        _check_each("assay_noise", known.assay_noise, history.columns.assays, 0, 1)
        if isinstance(self.efficiency, Mapping):
            _check_each("efficiency", self.efficiency, range(1, self.n_stages + 1), 0, 1)
        elif self.efficiency is not None and not 0 < self.efficiency <= 1:
            raise ValueError(f"efficiency is {self.efficiency}; it must be above 0 and at most 1")
        if self.holdup_mol is not None and not 0 < self.holdup_mol < np.inf:
            raise ValueError(f"holdup_mol is {self.holdup_mol}; give a positive number")
        return known


def _fit_without_slips(
    layout: Layout, history: History, inputs: dict[str, InputSeries], known: priors.Known
) -> TwinModel:
    """It takes a model to tell a slip from an upset, so a first fit takes lone leaps for slips."""
    lone = [one for one in find_excursions(history, inputs) if len(one.balanced) == 1]
    model = fit_twin(layout, without(history, lone), known)
    judged = Judge(Filter(model, history.columns)).excursions(history)
    slips = [one for one in judged if one.is_slip]
    if [one.records for one in slips] == [one.records for one in lone]:
        return model
    return fit_twin(layout, without(history, slips), known)


def _check_each(
    parameter: str, values: Mapping[Any, float], keys: Sequence[Any], above: float, most: float
) -> None:
    for key, value in values.items():
        if key not in keys:
            choices = f"1 to {len(keys)}" if isinstance(keys, range) else ", ".join(keys)
            raise ValueError(f"{parameter} has {key!r}; choose among {choices}")
        if not above < value <= most:
            raise ValueError(
                f"{parameter} has {value} for {key}; give above {above:g}, up to {most:g}"
            )
