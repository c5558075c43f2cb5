"""The rigorous cascade, fitted to a plant."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from reelib.cascade.case import Points, beta_columns, chain, raise_first, read_points
from reelib.cascade.hybrid import correction, meters, noise
from reelib.cascade.hybrid import diagnosis as review
from reelib.cascade.hybrid.departures import Departures, conditions, priors
from reelib.cascade.hybrid.fitting import Calibration, Records
from reelib.cascade.kernels import solver
from reelib.cascade.quantities import Quantities
from reelib.cascade.stages import StageSettings
from reelib.cascade.steady import FAULTS, Profiles, Solution, settle
from reelib.estimator import Answer, IntervalModel, one_thread
from reelib.io.assays import Assays

FLOWS = ("auto", "exact", "metered")
_BATCH = 2048  # cases solved at a time, which bounds the memory


class HybridCascade(IntervalModel):
    """The rigorous cascade with fitted departures, and a learned correction for what is left.

    `fit` takes operating points as `simulate` does, and assays in mole fractions, named like
    `organic_15` or `aqueous_1_Nd`. An assay may be missing, or a bound such as "<0.01". Assays of
    the two products count on a log scale. Separation factors without a column are fitted, with the
    elements in order of atomic number. Flows and export fractions are taken as measurements.

    Parameters
    ----------
    n_stages
        The number of stages.
    extracted
        The elements that `organic_15` and the like count.
    flows
        What the flows in a table to predict are: "metered" (as noisy and biased as in training),
        "exact" (true flows, such as a what-if), or "auto": metered, unless the table as a whole
        holds closer to the cut than the meters could. With exact training flows all three agree.
    refuse
        Whether to refuse rows far from the training rows, if the physics needed a large correction.

    Attributes
    ----------
    suspects_ : DataFrame
        Training assays that look mistyped, or that belong to a row that looks unsteady.
    noise_ : ndarray
        Each output's assay noise: in mole fraction, or relative to the impurity for a product.
    meter_noise_ : float
        The flow meters' relative noise; 0 if the flows look exact.
    betas_ : dict
        The separation factors that the plant achieves at its usual operating point.
    """

    def __init__(
        self,
        n_stages: int = 60,
        extracted: Sequence[str] = ("Pr", "Nd"),
        flows: str = "auto",
        refuse: bool = True,
    ) -> None:
        self.n_stages, self.extracted, self.flows, self.refuse = n_stages, extracted, flows, refuse

    @one_thread
    def fit(self, X: pd.DataFrame, y: Any) -> "HybridCascade":
        """Fit the plant's departures from the ideal to its assays."""
        assays = self._take_targets(X, y)
        self.elements_ = list(chain(list(getattr(X, "columns", ())), need_betas=False))
        if not set() < set(self.extracted) < set(self.elements_):
            raise ValueError(f"extracted is {self.extracted!r}; list some of {self.elements_}")
        self.unknown_betas_ = [name for name in beta_columns(self.elements_) if name not in X]
        points, faults = self.points(X)
        assayed = np.isfinite(assays.values).any(axis=1)
        raise_first(X, [fault if used else "" for fault, used in zip(faults, assayed, strict=True)])
        X, points = X[assayed], points.take(assayed)
        assays = Assays(assays.names, assays.values[assayed], assays.side[assayed])
        records = Records(points, *meters.readings(X, points), *noise.as_fractions(assays))
        # Wrong physics can pass for meter noise, or bend the departures out of all sense. So while
        # a fit is in doubt, a plainer one is tried, and the best is kept.
        best = np.inf
        for freedom in ("meters", "departures", "none"):
            trial = copy(self)
            fit = trial._calibrate(X, records, freedom)
            error, doubtful = trial._correct(X, assays, fit)
            if error < best or freedom == "meters":
                best = error
                self.__dict__.update(vars(trial))
            if not doubtful:
                break
        return self

    def predict_profile(self, X: pd.DataFrame) -> Profiles:
        """Give every stage, phase and element, like `simulate`, with NaN for refused rows."""
        refused = np.isnan(self._screened(X, warn=True).values).any(axis=1)
        _, rows, points, exports = self._scenarios(X)
        phases = np.full((len(X), 2, self.n_stages, len(self.elements_)), np.nan)
        phases[rows] = self._over(
            points, exports, lambda found: np.stack(self.profiles_of(found)[1:], axis=1), mean=True
        )
        phases[refused] = np.nan
        return Profiles(tuple(self.elements_), phases[:, 0], phases[:, 1])

    def predict_purity(self, X: pd.DataFrame) -> pd.DataFrame:
        """Give both products' purities. `verified_` says whether training assayed each product."""
        ends = [f"organic_{self.n_stages}", "aqueous_1"]
        organic, aqueous = self.predict_profile(X).table(ends, self.extracted).to_numpy().T
        purities = {"organic_purity": organic, "aqueous_purity": 1 - aqueous}
        return pd.DataFrame(purities, index=X.index)

    def efficiencies(self, width: int = 1) -> pd.DataFrame:
        """Give each stretch of `width` stages its efficiency, a 90 % range and a verdict.

        Efficiency is the share of an ideal stage's separation that a stage delivers. The verdict is
        "weak" (surely below the median stage), "sound" (surely within 10 % of it, or above) or
        "cannot tell". Stages between two assayed ones can seldom be told apart.
        """
        check_is_fitted(self)
        return review.efficiencies(*self.stage_worth_, width)

    def points(self, cases: pd.DataFrame) -> tuple[Points, list[str]]:
        """Read operating points as recorded, with "" or the fault for each row."""
        start = dict.fromkeys(self.unknown_betas_, 2.0)
        return read_points(cases, self.n_stages, self.elements_, start, feed_slack=0.02)

    def chemistry(self, points: Points, aqueous: np.ndarray) -> StageSettings:
        """Every stage's fitted settings, as `steady.solve` takes them."""
        return self._departures().chemistry(points, aqueous)

    def solve(self, points: Points, start: Solution | None = None) -> Solution:
        """The fitted cascade's steady state, with the flows taken as true."""
        return settle(points, self.n_stages, self.chemistry, start, tolerance=1e-5)

    def profiles_of(self, solution: Solution) -> Profiles:
        """A solution's profiles, with the learned correction spread between the assayed stages."""
        if not self.correction_:
            return solution.profiles
        return correction.bend(solution.profiles, self._quantities(), self._outputs(solution))

    def respond(
        self, solution: Solution, wanted: Quantities, spread: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Each quantity's logit and, if asked, its standard deviation from the fitted weights."""
        logits = wanted.logits(self.profiles_of(solution))
        if not spread:
            return logits, None
        slopes = self._departures().slopes(solution, wanted)[0]
        n = slopes.shape[2]
        return logits, np.sqrt(np.sum(slopes @ self.covariance_[:n, :n] * slopes, axis=2).clip(0))

    def export_belief(self, cases: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the true export fraction, by the meters alone."""
        return self._belief(cases, self.points(cases)[0])

    def _belief(self, cases: pd.DataFrame, points: Points) -> tuple[np.ndarray, np.ndarray]:
        metered, causes = meters.readings(cases, points)
        stated = slice(len(self.weights_), len(self.weights_) + meters.STATED)
        apart = causes[:, : meters.STATED]
        doubt = np.sum(apart @ self.covariance_[stated, stated] * apart, axis=1).clip(0)
        variance = self.meter_noise_**2 * (points.extractant**2 + points.scrub**2) + doubt
        return metered + causes @ self.bias_, np.sqrt(variance)

    def _calibrate(self, X: pd.DataFrame, records: Records, freedom: str) -> Calibration:
        """Fit the departures and the meters' noise, the departures alone, or neither."""
        points, names, wanted = records.points, beta_columns(self.elements_), self._quantities()
        prior = priors(self.n_stages, [name not in self.unknown_betas_ for name in names])
        self.typical_ = np.median(conditions(points), axis=0)
        plant = Departures(self.n_stages, self.typical_, np.zeros(len(prior.size)))
        phase, stage = wanted.phase, wanted.stage
        products = stage == phase * (self.n_stages - 1)
        prior = prior.followed_by(*meters.bias_priors(len(self.elements_)), fragile=True)
        prior = prior._replace(size=prior.size * (1e-6 if freedom == "none" else 1))
        fit = Calibration(plant, wanted, self._cut(), products, prior, freedom == "meters")
        if len(X) > 300:  # most steps are as well taken on a sample
            fit.run(records.take(np.random.default_rng(0).permutation(len(X))[:150]))
        fit.run(records)
        self.weights_, self.bias_ = np.split(fit.weights, [len(plant.weights)])
        self.covariance_, self.floor_ = fit.covariance, fit.floor
        self.meter_noise_, self.exports_ = fit.meter_noise, fit.solution.points.export
        gaps = self.exports_ - points.feed @ self._cut()
        self.habits_ = meters.habits(gaps, meters.product_modes(X))
        self.biased_ = bool(np.median(np.abs(self.exports_ - points.export)) > meters.NEGLIGIBLE)
        sample = fit.solution.take(np.flatnonzero(fit.solved)[:500])
        features = plant.features(sample.points, sample.profiles.aqueous)
        self.stage_worth_ = fit.stage_worth(features.mean(axis=0))
        betas = np.exp(sample.settings.log_beta.mean(axis=(0, 1)))
        self.betas_ = dict(zip(names, betas.tolist(), strict=True))
        inputs = self._features(points)
        self.input_range_ = np.array([inputs.min(axis=0), inputs.max(axis=0)])
        flows = {"extractant": points.extractant, "scrub": points.scrub}
        self.flow_range_ = {name: (float(v.min()), float(v.max())) for name, v in flows.items()}
        assayed = products & (np.isfinite(records.values).sum(axis=0) >= 5)
        self.verified_ = {"aqueous": bool(assayed[phase == 0].any())}
        self.verified_["organic"] = bool(assayed[phase == 1].any())
        return fit

    def _correct(self, X: pd.DataFrame, assays: Assays, fit: Calibration) -> tuple[float, bool]:
        """Learn the correction. Returns the error to expect, and whether the fit is in doubt."""
        exact = np.where(fit.records.side == 0, fit.records.values, np.nan)
        points, fractions = fit.solution.points, expit(fit.logits)
        left = noise.stretch(exact, self.floor_) - noise.stretch(fractions, self.floor_)
        self.correction_: dict[str, Any] | None = None
        if fit.meter_noise:
            # From the recorded flows alone, true meter noise leaves errors without a pattern.
            rows = np.random.default_rng(0).permutation(len(X))[: correction.SEARCH_ROWS]
            _, _, points, exports = self._scenarios(X.iloc[rows], "metered")
            some = exports[:, min(2, exports.shape[1] - 1) :: 4]
            fractions, exact = self._over(points, some, self._outputs, mean=True), exact[rows]
        physics = noise.stretch(np.nan_to_num(fractions, nan=0.5), self.floor_)
        errors = noise.stretch(exact, self.floor_) - physics
        found, held_out = correction.learn(self._features(points, fractions), physics, errors)

        def size(residuals: np.ndarray) -> float:
            missed = noise.unstretch(physics + errors - residuals, self.floor_) - exact
            return float(np.sqrt(np.nansum(missed**2)) / np.sqrt(len(exact)))

        if not fit.meter_noise:
            self.correction_, left = found, held_out
        self._study_errors(X.index, assays, fit, left)
        patterned = bool(fit.meter_noise) and size(held_out) < 0.85 * size(errors)
        return size(errors if fit.meter_noise else held_out), patterned or fit.poor

    def _study_errors(
        self, index: pd.Index, assays: Assays, fit: Calibration, left: np.ndarray
    ) -> None:
        """Set the intervals' size and shape, and list the suspects, from what the fit left."""
        values, side = fit.records.values, fit.records.side
        scatter = noise.spread(left / fit.shrinkage, self.floor_)
        self.scatter_ = np.where(np.isnan(scatter), fit.sd, np.maximum(scatter, 1e-9))
        self.noise_ = self.scatter_ / np.where(fit.products, 1, 2 / noise.PLAIN)
        self.tails_ = review.tails(left / fit.shrinkage / self.scatter_)
        self.leans_on_data_ = bool(self.correction_ and np.median(fit.sd / self.scatter_) > 2)
        past_bound = noise.misses(fit.logits, values, side, self.floor_, fit.sd)[0]
        misses = np.where(side == 0, left / np.maximum(self.scatter_, 20 * fit.finest), past_bound)
        corrected = noise.unstretch(noise.stretch(values, self.floor_) - left, self.floor_)
        expected = np.where(side == 0, corrected, expit(fit.logits))
        self.suspects_ = review.suspects(index, assays, expected, misses)

    def _scenarios(
        self, X: pd.DataFrame, flows: str | None = None
    ) -> tuple[list[str], np.ndarray, Points, np.ndarray]:
        """Each row's fault; the possible rows, their points, and equally likely exports of each."""
        flows = flows or self.flows
        if flows not in FLOWS:
            raise ValueError(f"flows is {flows!r}; choose among {FLOWS}")
        points, faults = self.points(X)
        rows = np.array([not fault for fault in faults], dtype=bool)
        X, points = (X, points) if rows.all() else (X[rows], points.take(rows))
        export, sd = self._belief(X, points)
        doubted, exports = sd > meters.NEGLIGIBLE, export[:, None]
        if len(X) and (self.biased_ or doubted.any()):
            cut, habits = points.feed @ self._cut(), self.habits_[meters.product_modes(X)]
            gaps, evidence = meters.weigh(habits, export - cut, sd, points.export - cut)
            if flows == "auto" and self.biased_ and evidence > meters.CONVINCING:
                flows = "exact"
            exports = np.where(doubted[:, None], cut[:, None] + gaps, exports)
            exports = exports if doubted.any() else exports[:, :1]
        return faults, rows, points, points.export[:, None] if flows == "exact" else exports

    def _over(
        self,
        points: Points,
        exports: np.ndarray,
        read: Callable[[Solution], np.ndarray],
        mean: bool = False,
    ) -> np.ndarray:
        """Solve each row at each of its exports, and read the results: (row, export, ...)."""
        each, parts = exports.shape[1], []
        for rows in np.array_split(np.arange(len(exports)), exports.size // _BATCH + 1):
            cases = points.take(rows.repeat(each)).exporting(exports[rows].ravel())
            found = read(self.solve(cases))
            found = found.reshape(len(rows), each, *found.shape[1:])
            parts.append(found.mean(axis=1) if mean else found)
        return np.concatenate(parts)

    def _answer(self, X: pd.DataFrame) -> Answer:
        faults, rows, points, exports = self._scenarios(X)
        outputs = self._over(points, exports, self._outputs)
        values = np.full((len(X), len(self.outputs_)), np.nan)
        values[rows] = outputs.mean(axis=1)
        for row in np.flatnonzero(rows & np.isnan(values).any(axis=1)):
            faults[row] = FAULTS[solver.FAILED]
        if self.leans_on_data_:
            low, high = self.input_range_
            far = np.abs(self._features(points) - (low + high) / 2) > 1.5 * (high - low) + 1e-3
            for row in np.flatnonzero(rows)[far.any(axis=1)]:
                faults[row] = "far outside the training rows, and the physics fits this plant badly"

        def bounds(coverage: float) -> tuple[np.ndarray, np.ndarray]:
            middle = np.median(exports, axis=1, keepdims=True)
            sd = self._over(points, middle, self._assay_spread, mean=True)
            centres, ends = noise.stretch(outputs, self.floor_), np.array([values, values])
            for end, level in zip(ends, ((1 - coverage) / 2, (1 + coverage) / 2), strict=True):
                stretched = review.quantile(centres, sd, self.tails_, level)
                end[rows] = noise.unstretch(stretched, self.floor_)
            return np.minimum(ends[0], values), np.maximum(ends[1], values)

        return Answer(values, faults, bounds)

    def _assay_spread(self, solution: Solution) -> np.ndarray:
        """A new assay's standard deviation, on the stretched scale."""
        logit, doubt = self.respond(solution, self._quantities(), spread=True)
        slope = expit(logit) * expit(-logit) * noise.stretch_slope(expit(logit), self.floor_)
        # The correction's held-out errors already include those of the physics under it.
        return np.hypot(self.scatter_, slope * doubt * (not self.leans_on_data_))

    def _outputs(self, solution: Solution) -> np.ndarray:
        fractions = expit(self._quantities().logits(solution))
        if not self.correction_:
            return fractions
        physics = noise.stretch(fractions, self.floor_)
        shift = correction.apply(
            self.correction_, self._features(solution.points, fractions), physics
        )
        return noise.unstretch(physics + shift, self.floor_)

    def _features(self, points: Points, *fractions: np.ndarray) -> np.ndarray:
        """What the correction sees: the operating point, and what the physics makes of it."""
        gap = points.export - points.feed @ self._cut()
        inputs = [points.feed, conditions(points), points.feed_mode, points.feed_stage, gap]
        return np.column_stack([*inputs, np.arcsinh(gap / 5e-4), *map(np.nan_to_num, fractions)])

    def _departures(self) -> Departures:
        return Departures(self.n_stages, self.typical_, self.weights_)

    def _quantities(self) -> Quantities:
        return Quantities.named(self.outputs_, self.elements_, self.extracted, self.n_stages)

    def _cut(self) -> np.ndarray:
        return np.array([name in self.extracted for name in self.elements_])
