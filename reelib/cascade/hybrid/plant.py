"""A fitted plant: what advice, readings and dynamics need of a `HybridCascade`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import expit

from reelib.cascade.case import Points, feed_elements, read_points
from reelib.cascade.front import FrontCoordinate
from reelib.cascade.hybrid import noise, products
from reelib.cascade.hybrid.correction import Correction, operating_inputs, spread_along
from reelib.cascade.hybrid.departures import STARTING_BETA, Departures
from reelib.cascade.hybrid.diagnosis import Diagnosis, StageSeparations
from reelib.cascade.hybrid.fitting import TOLERANCE
from reelib.cascade.hybrid.intervals import AssayErrors
from reelib.cascade.hybrid.meters import ExportBelief, Meters
from reelib.cascade.hybrid.products import SECANT_DEVIATIONS, ProductCheck
from reelib.cascade.quantities import Quantities
from reelib.cascade.stages import StageSettings
from reelib.cascade.steady import Profiles, Solution, settle
from reelib.outliers import Range

FEED_SLACK = 0.02  # how far from 1 a feed's assays may sum
FAR_OUTSIDE = "far outside the training rows, and the physics fits this plant badly"
_CASES_AT_ONCE = 2048  # bounds the memory


@dataclass(frozen=True)
class Response:
    """Quantities' logits by row, and their standard deviations if those were asked for."""

    logit: np.ndarray
    sd: np.ndarray | None


@dataclass(frozen=True, eq=False)
class FittedPlant:
    """One plant's cascade, meters and laboratory, as a fit found them. It never changes.

    Attributes
    ----------
    elements, extracted
        The elements from least to most extractable, and those meant for the organic product.
    outputs
        The names of the assays that it was fitted to.
    constants
        The settings that never changed in training, such as `feed_stage`. A table may omit them.
    unknown_betas, betas
        The separation factors that had no column; and all of them, as the plant achieves them at
        its usual operating point. They are NaN if the physics does not fit.
    flow_range
        The least and greatest `extractant` and `scrub` in training.
    departures, covariance
        The stages, and the covariance of their weights followed by the two products' floors.
    separations
        Each stage's share of an ideal stage's separation.
    organic_product, aqueous_product
        Each product's impurity floor, and its error on held-out assays.
    meters, errors
        The flow meters' errors, and the assays'.
    correction
        What was learned from the data alone, if the physics left a pattern.
    data_range
        The operating points that it answers for, if it leans on the data more than on the physics.
    diagnosis
        Whether the physics fits.
    """

    elements: tuple[str, ...]
    extracted: tuple[str, ...]
    outputs: tuple[str, ...]
    constants: dict[str, float]
    unknown_betas: tuple[str, ...]
    betas: dict[str, float]
    flow_range: dict[str, tuple[float, float]]
    departures: Departures
    covariance: np.ndarray
    separations: StageSeparations
    organic_product: ProductCheck
    aqueous_product: ProductCheck
    meters: Meters
    errors: AssayErrors
    correction: Correction | None
    data_range: Range | None
    diagnosis: Diagnosis

    @property
    def n_stages(self) -> int:
        """The number of stages."""
        return self.departures.n_stages

    @property
    def meter_noise(self) -> float:
        """The flow meters' relative noise; 0 if the flows look exact."""
        return self.meters.noise

    @property
    def verified(self) -> bool:
        """Whether the physics fits, and predicts held-out assays of both products."""
        checked = self.organic_product.verified and self.aqueous_product.verified
        return checked and self.diagnosis.physics_fits

    @cached_property
    def assayed(self) -> Quantities:
        """The quantities that `outputs` names."""
        return self.quantities(self.outputs)

    @cached_property
    def products(self) -> Quantities:
        """The extracted elements' share of the organic product, and then of the aqueous one."""
        return Quantities.products(self.elements, self.extracted, self.n_stages)

    def quantities(self, names: Sequence[str]) -> Quantities:
        """Read names such as `organic_15` and `aqueous_1_Nd`."""
        return Quantities.named(names, self.elements, self.extracted, self.n_stages)

    def completed(self, cases: pd.DataFrame) -> pd.DataFrame:
        """The table, with a column for each of the `constants` that it lacks."""
        missing = {name: value for name, value in self.constants.items() if name not in cases}
        if missing and feed_elements(list(cases)):
            # One feed is never patched with parts of another.
            feeds = {f"feed_{name}" for name in self.elements}
            missing = {name: value for name, value in missing.items() if name not in feeds}
        return cases.assign(**missing) if missing else cases

    def points(self, cases: pd.DataFrame) -> tuple[Points, list[str]]:
        """Read operating points as recorded, with "" or the fault for each row."""
        if isinstance(cases, pd.DataFrame):
            cases = self.completed(cases)
        return recorded_points(cases, self.n_stages, self.elements, self.unknown_betas)

    def refusals(self, points: Points) -> list[str]:
        """For each point, "" or why the model has no ground to answer there."""
        if self.data_range is None:
            return [""] * len(points)
        far = self.data_range.outside(operating_inputs(points, self.cut(points)))
        return [FAR_OUTSIDE if outside.any() else "" for outside in far]

    def cut(self, points: Points) -> np.ndarray:
        """The extracted elements' share of each feed."""
        return points.cut(self.extracted)

    def front(self, points: Points) -> FrontCoordinate:
        """The coordinate in which each point's front moves evenly. Floors do not move it."""
        cut = np.clip(self.cut(points), 1e-6, 1 - 1e-6)
        on_the_cut = self.solve(points.exporting(cut))
        organic_impurity = expit(-self.products.logits(on_the_cut)[:, 0])
        return FrontCoordinate(cut, scale=np.fmax(2 * organic_impurity * cut, 1e-12))

    def export_belief(self, cases: pd.DataFrame) -> ExportBelief:
        """The true export fraction, by the meters alone."""
        return self.meters.belief(cases, self.points(cases)[0])

    def chemistry(self, points: Points, aqueous: np.ndarray) -> StageSettings:
        """Every stage's fitted settings, given the aqueous profile."""
        return self.departures.chemistry(points, aqueous)

    def solve(self, points: Points, start: Solution | None = None) -> Solution:
        """The stages' steady state, with the flows taken as true. Read it with `profiles`."""
        return settle(points, self.n_stages, self.chemistry, start, TOLERANCE)

    def at_exports(
        self,
        points: Points,
        exports: np.ndarray,
        read: Callable[[Solution], np.ndarray],
        average: bool = False,
    ) -> np.ndarray:
        """Solve each point at each export in its row, and read the results: (row, export, ...)."""
        each, parts = exports.shape[1], []
        for rows in np.array_split(np.arange(len(exports)), exports.size // _CASES_AT_ONCE + 1):
            found = read(
                self.solve(points.take(rows.repeat(each)).exporting(exports[rows].ravel()))
            )
            found = found.reshape(len(rows), each, *found.shape[1:])
            parts.append(found.mean(axis=1) if average else found)
        return np.concatenate(parts)

    def output_values(self, solution: Solution) -> np.ndarray:
        """The `outputs` as mole fractions, with the floors and the correction."""
        fractions = expit(self.assayed.logits(self._with_floors(solution)))
        if self.correction is None:
            return fractions
        points, knee = solution.points, self.errors.knee
        inputs = np.hstack([operating_inputs(points, self.cut(points)), np.nan_to_num(fractions)])
        physics = noise.to_scale(fractions, knee)
        return noise.from_scale(physics + self.correction.shift(inputs, physics), knee)

    def output_sd(self, solution: Solution) -> np.ndarray:
        """The standard deviation of a new assay of each output, on the scale of `errors`."""
        # Where the model leans on the data, its held-out errors already include the physics'.
        response = self.respond(solution, self.assayed, spread=self.data_range is None)
        return self.errors.sd(response.logit, 0.0 if response.sd is None else response.sd)

    def profiles(self, solution: Solution) -> Profiles:
        """The profiles, with the floors, and the correction spread between the assayed stages."""
        profiles = self._with_floors(solution)
        if self.correction is None:
            return profiles
        return spread_along(profiles, self.assayed, self.output_values(solution))

    def respond(
        self,
        solution: Solution,
        wanted: Quantities,
        spread: bool = False,
        deviations: float = SECANT_DEVIATIONS,
    ) -> Response:
        """Each quantity's logit and, with `spread`, its doubt from the weights and the floors.

        A floor's part is not linear, and is exact at this many standard `deviations`.
        """
        logit = wanted.logits(self.profiles(solution))
        if not spread:
            return Response(logit, sd=None)
        by_stages = self.departures.slopes(solution, wanted).by_weight
        floors = products.floor_slopes(solution, wanted, self._floors, self._is_extracted)
        floor_sd = np.sqrt(self.covariance.diagonal()[-len(self._floors) :])
        by_floor = products.secant_slopes(floors.by_floor, floor_sd, deviations)
        slopes = np.dstack([by_stages * floors.by_logit[..., None], by_floor])
        flat = slopes.reshape(-1, len(self.covariance))
        variance = np.sum(flat @ self.covariance * flat, axis=1).reshape(logit.shape)
        return Response(logit, sd=np.sqrt(variance.clip(0)))

    def purity_logits(self, solution: Solution) -> np.ndarray:
        """ln(purity / impurity) of the organic and the aqueous product."""
        return self.respond(solution, self.products).logit * [1, -1]

    def purity_reach(self, solution: Solution, deviations: float) -> np.ndarray:
        """How far `purity_logits` may be off, held-out error included; NaN if unverified."""
        response = self.respond(solution, self.products, spread=True, deviations=deviations)
        assert response.sd is not None
        impurities = expit(response.logit * [-1, 1]).T + 1e-300
        checks = self.organic_product, self.aqueous_product
        each = zip(checks, impurities, response.sd.T, strict=True)
        return np.column_stack([check.reach(level, sd, deviations) for check, level, sd in each])

    @cached_property
    def _floors(self) -> np.ndarray:
        return np.array([self.organic_product.floor, self.aqueous_product.floor])

    @cached_property
    def _is_extracted(self) -> np.ndarray:
        return np.isin(self.elements, self.extracted)

    def _with_floors(self, solution: Solution) -> Profiles:
        return products.with_floors(solution, self._floors, self._is_extracted)


def recorded_points(
    cases: pd.DataFrame, n_stages: int, elements: Sequence[str], unknown_betas: Sequence[str]
) -> tuple[Points, list[str]]:
    """Read a plant's records. The departures turn a stand-in for an unknown β into the real one."""
    stand_ins = dict.fromkeys(unknown_betas, STARTING_BETA)
    return read_points(cases, n_stages, elements, stand_ins, FEED_SLACK)


def data_range(low: np.ndarray, high: np.ndarray) -> Range:
    """Where a model that leans on its data answers: one width of the training range past it."""
    return Range(low, high, margin=high - low + 1e-3)
