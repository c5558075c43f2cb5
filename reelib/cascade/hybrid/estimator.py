"""The rigorous cascade, fitted to a plant."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri
from sklearn.utils.validation import check_is_fitted

from reelib.cascade.case import Points, chain, cut_index
from reelib.cascade.hybrid import learning, migration, noise, products
from reelib.cascade.hybrid.diagnosis import Diagnosis
from reelib.cascade.hybrid.plant import FittedPlant
from reelib.cascade.kernels import solver
from reelib.cascade.steady import FAULTS, Profiles, Solution
from reelib.estimator import Answer, IntervalModel, all_or_nothing, one_thread
from reelib.io.state import from_plain, to_plain

FLOWS = ("metered", "exact")


class HybridCascade(IntervalModel):
    """The rigorous cascade with fitted departures, and a learned correction for what is left.

    `fit` takes operating points as `simulate` does, and assays in mole fractions, named like
    `organic_15` or `aqueous_1_Nd`. An assay may be missing, or a bound such as "<0.01". Assays of
    the two products count on a log scale, and teach it any floor under their impurity. Separation
    factors without a column are fitted. Flows and export fractions are taken as measurements.
    A setting that never changed in training, such as `feed_stage`, may be left out afterwards.

    Parameters
    ----------
    n_stages
        The number of stages.
    extracted
        The elements meant for the organic product, which `organic_15` and the like count. They
        must be the most extractable ones.
    flows
        What the flows in a table to predict are: "metered" (as noisy and biased as in training) or
        "exact" (true flows, such as a what-if). With exact training flows the two agree.
    refuse
        Whether to refuse what the fit gives no ground for. If the physics does not fit, that is
        every profile and purity, and any row far from the training rows.
    order
        The elements from least to most extractable. By default the `beta_` columns decide, or
        else P507's order: by atomic number, with Y between Ho and Er.
    diagnose
        Whether a fit with odd values tries other numberings, stage counts, feed stages and orders,
        to find a mistake. That can take a few seconds.

    Attributes
    ----------
    plant_ : FittedPlant
        All that was learned about the plant.
    suspects_ : DataFrame
        Training assays that look mistyped, or that belong to a row that looks unsteady.
    exports_ : ndarray
        The true export fraction of each training row that had assays.
    """

    plant_: FittedPlant
    from_format_1 = staticmethod(migration.from_format_1)

    def __init__(
        self,
        n_stages: int = 60,
        extracted: Sequence[str] = ("Pr", "Nd"),
        flows: str = "metered",
        refuse: bool = True,
        *,
        order: Sequence[str] | None = None,
        diagnose: bool = True,
    ) -> None:
        self.n_stages = n_stages
        self.extracted = extracted
        self.flows = flows
        self.refuse = refuse
        self.order = order
        self.diagnose = diagnose

    @all_or_nothing
    @one_thread
    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        """Fit the plant's departures from the ideal to its assays, and diagnose the fit."""
        self._check_flows()
        assays = self._take_targets(X, y)
        elements = chain(list(getattr(X, "columns", ())), need_betas=False, order=self.order)
        cut_index(elements, self.extracted)
        learned = learning.learn(X, assays, self.n_stages, elements, self.extracted, self.diagnose)
        self.plant_ = learned.plant
        self.suspects_ = learned.suspects
        self.exports_ = learned.exports
        return self

    @property
    def diagnosis_(self) -> Diagnosis:
        """Whether the physics fits: a `verdict`, its likely `cause` and a `message`."""
        return self.plant_.diagnosis

    @property
    def betas_(self) -> dict[str, float]:
        """The separation factors that the plant achieves; NaN if the physics does not fit."""
        return dict(self.plant_.betas)

    @property
    def noise_(self) -> np.ndarray:
        """Each output's assay noise: in mole fraction, or relative to a product's impurity."""
        return self.plant_.errors.scatter / noise.unit_of(self.plant_.errors.knee)

    @property
    def meter_noise_(self) -> float:
        """The flow meters' relative noise; 0 if the flows look exact."""
        return self.plant_.meter_noise

    @property
    def verified_(self) -> dict[str, bool]:
        """For the `organic` and `aqueous` product: whether held-out assays bear the model out."""
        plant = self.plant_
        checks = {"aqueous": plant.aqueous_product, "organic": plant.organic_product}
        fits = plant.diagnosis.physics_fits
        return {name: check.verified and fits for name, check in checks.items()}

    @property
    def elements_(self) -> list[str]:
        """The elements, from least to most extractable."""
        return list(self.plant_.elements)

    @property
    def flow_range_(self) -> dict[str, tuple[float, float]]:
        """The least and greatest `extractant` and `scrub` in training."""
        return dict(self.plant_.flow_range)

    def predict_profile(self, X: pd.DataFrame) -> Profiles:
        """Give every stage, phase and element, like `simulate`, with NaN for refused rows."""
        check_is_fitted(self)
        plant = self.plant_

        def both_phases(solution: Solution) -> np.ndarray:
            profiles = plant.profiles(solution)
            return np.stack([profiles.aqueous, profiles.organic], axis=1)

        phases, notes = self._beyond_the_assays(X, both_phases, average=True)
        _warn_of_refusals(X, notes)
        return Profiles(plant.elements, aqueous=phases[:, 0], organic=phases[:, 1])

    def predict_purity(self, X: pd.DataFrame, coverage: float | None = None) -> pd.DataFrame:
        """Give `organic_purity` and `aqueous_purity`, with NaN for refused rows.

        With a `coverage` such as 0.9, each purity also has a `_low` and a `_high`, and each row
        has `purity_verified` and a `note`. The range allows for the meters, the fit, and the error
        on held-out assays. A product that is not verified has no range.
        """
        check_is_fitted(self)
        plant, columns = self.plant_, [f"{name}_purity" for name in products.NAMES]
        if coverage is not None and not 0 < coverage < 1:
            raise ValueError(f"coverage is {coverage}; it must lie between 0 and 1, such as 0.9")
        logits, notes = self._beyond_the_assays(X, plant.purity_logits)
        table = pd.DataFrame(expit(logits).mean(axis=1), X.index, columns)
        if coverage is None:
            _warn_of_refusals(X, notes)
            return table

        cases = self._read(X)
        reach_of = partial(plant.purity_reach, deviations=ndtri((1 + coverage) / 2))
        reach = cases.by_row(plant.at_exports(cases.points, cases.exports, reach_of))
        for end, level in (("low", (1 - coverage) / 2), ("high", (1 + coverage) / 2)):
            ends = expit(np.quantile(logits + np.sign(level - 0.5) * reach, level, axis=1))
            table[[f"{name}_{end}" for name in columns]] = ends
        unverified = "" if plant.verified else "purities unverified by held-out product assays"
        return table.assign(
            purity_verified=[plant.verified and not note for note in notes],
            note=[note or unverified for note in notes],
        )

    def efficiencies(self, width: int = 1) -> pd.DataFrame:
        """Give each block of `width` stages its efficiency, a 90 % range and a verdict.

        Efficiency is the share of an ideal stage's separation that a stage delivers. The verdict is
        "weak" (surely below the median stage, or below a half), "sound" (surely within 10 % of the
        median, and plausible) or "cannot tell". Stages between two assayed ones can seldom be told
        apart, and none can if the physics does not fit.
        """
        check_is_fitted(self)
        table = self.plant_.separations.table(width)
        if self.diagnosis_.physics_fits:
            return table
        return table.assign(efficiency=np.nan, low=np.nan, high=np.nan, verdict="cannot tell")

    def to_state(self) -> dict[str, Any]:
        """What a model file holds.

        - `plant`: the fields of `reelib.cascade.hybrid.plant.FittedPlant`, each by its name;
        - `suspects` and `exports`: the attributes of those names;
        - `flat`: whether `y` was one-dimensional.
        """
        return {
            "plant": to_plain(self.plant_),
            "flat": self.flat_,
            "suspects": self.suspects_,
            "exports": self.exports_,
        }

    @classmethod
    def from_state(cls, parameters: dict[str, Any], state: dict[str, Any]) -> Self:
        """The fitted model with these parameters and this state."""
        model = cls(**parameters)
        model.plant_ = from_plain(FittedPlant, state["plant"])
        model.outputs_ = list(model.plant_.outputs)
        model.flat_ = state["flat"]
        model.suspects_ = state["suspects"]
        model.exports_ = state["exports"]
        return model

    def _check_flows(self) -> None:
        if self.flows not in FLOWS:
            raise ValueError(
                f'flows is {self.flows!r}; choose "metered" for readings of the plant\'s meters, '
                'or "exact" for a what-if'
            )

    def _read(self, X: pd.DataFrame) -> _Cases:
        self._check_flows()
        plant = self.plant_
        points, faults = plant.points(X)
        possible = np.array([not fault for fault in faults], dtype=bool)
        if not possible.all():
            X, points = X[possible], points.take(possible)
        if self.flows == "exact":
            exports = points.export[:, None]
        else:
            exports = plant.meters.likely_exports(X, points, plant.cut(points))
        for row, refusal in zip(np.flatnonzero(possible), plant.refusals(points), strict=True):
            faults[row] = refusal
        return _Cases(possible, points, exports, faults)

    def _answer(self, X: pd.DataFrame) -> Answer:
        plant, cases = self.plant_, self._read(X)
        outputs = plant.at_exports(cases.points, cases.exports, plant.output_values)
        values = cases.by_row(outputs.mean(axis=1))

        def bounds(coverage: float) -> tuple[np.ndarray, np.ndarray]:
            middle = np.median(cases.exports, axis=1, keepdims=True)
            sd = plant.at_exports(cases.points, middle, plant.output_sd, average=True)
            low = cases.by_row(plant.errors.quantile(outputs, sd, (1 - coverage) / 2))
            high = cases.by_row(plant.errors.quantile(outputs, sd, (1 + coverage) / 2))
            return np.minimum(low, values), np.maximum(high, values)

        return Answer(values, cases.notes_for(values), bounds)

    def _beyond_the_assays(
        self, X: pd.DataFrame, read: Callable[[Solution], np.ndarray], average: bool = False
    ) -> tuple[np.ndarray, list[str]]:
        """Read what only the physics can give, with NaN and a reason for each refused row."""
        plant, cases = self.plant_, self._read(X)
        values = cases.by_row(plant.at_exports(cases.points, cases.exports, read, average))
        notes = cases.notes_for(values)
        if not self.refuse:
            return values, [
                note if bad else "" for note, bad in zip(notes, _blank(values), strict=True)
            ]
        if plant.diagnosis.assayed_only:
            notes = [note or plant.diagnosis.message for note in notes]
        values[[bool(note) for note in notes]] = np.nan
        return values, notes


@dataclass(frozen=True)
class _Cases:
    """A table to predict: which rows are possible, their points and equally likely exports."""

    possible: np.ndarray
    points: Points
    exports: np.ndarray
    doubts: list[str]

    def by_row(self, found: np.ndarray) -> np.ndarray:
        """Results for the possible rows, with NaN for the others."""
        values = np.full((len(self.possible), *found.shape[1:]), np.nan)
        values[self.possible] = found
        return values

    def notes_for(self, values: np.ndarray) -> list[str]:
        """For each row, "" or why it has no answer or a doubtful one."""
        notes = list(self.doubts)
        for row in np.flatnonzero(self.possible & _blank(values)):
            notes[row] = FAULTS[solver.FAILED]
        return notes


def _blank(values: np.ndarray) -> np.ndarray:
    return np.isnan(values).any(axis=tuple(range(1, values.ndim)))


def _warn_of_refusals(X: pd.DataFrame, notes: list[str]) -> None:
    refused = [row for row, note in enumerate(notes) if note]
    if refused:
        first = refused[0]
        message = f"{len(refused)} of {len(X)} rows refused. Row {X.index[first]}: {notes[first]}"
        warnings.warn(message, stacklevel=3)
