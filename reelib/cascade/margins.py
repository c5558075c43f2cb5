"""How safely flows meet the purities, and the searches for the flows that do it best.

A product's margin is ln(allowed impurity / feared impurity), with both as odds. The feared impurity
is the model's at the worst likely export fraction and separation factors, raised by the doubt in
its fitted weights and by its error on held-out assays.

The good flows are a sliver along S − W = constant. So each search fixes the extractant S and finds
the scrub W along the front's coordinate, where the two margins are smooth and move opposite ways.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize.elementwise import find_root
from scipy.special import expit, logit

from reelib.cascade.case import Points, export_fraction, extractant_for, scrub_for
from reelib.cascade.drift import MODEL_FORM_ERROR, Drift
from reelib.cascade.front import FrontCoordinate
from reelib.cascade.hybrid.fitting import TOLERANCE
from reelib.cascade.hybrid.plant import FittedPlant
from reelib.cascade.sizing import balanced_export
from reelib.cascade.stages import StageSettings
from reelib.cascade.steady import Solution, settle

# Standard deviations kept in hand, in the export fraction and again in the model's error. A normal
# error passes this on one side 6 times in 1,000.
SAFETY_DEVIATIONS = 2.5
# A search ends within this of its target margin: 0.4 % of the impurity.
MARGIN_TOLERANCE = 0.004
_UNSOLVED_MARGIN = -50.0
_SCANNED_FLOWS = 6


@dataclass(frozen=True)
class Span:
    """The lowest and highest value of something, for each case."""

    low: np.ndarray
    high: np.ndarray

    @property
    def middle(self) -> np.ndarray:
        """Half way between the ends."""
        return (self.low + self.high) / 2

    def clip(self, values: np.ndarray) -> np.ndarray:
        """The nearest values within the span."""
        return np.clip(values, self.low, self.high)

    def take(self, rows: Any) -> Span:
        """Select or repeat cases."""
        return Span(self.low[rows], self.high[rows])


@dataclass(frozen=True)
class ByProduct:
    """A value for each of the two products, for each case."""

    organic: np.ndarray
    aqueous: np.ndarray

    @property
    def least(self) -> np.ndarray:
        """The smaller of the two."""
        return np.minimum(self.organic, self.aqueous)


@dataclass(frozen=True)
class FlowProblem:
    """Cases for which to find flows. All flows are as the meters show them.

    Attributes
    ----------
    plant, points
        The model, and the cases at their present flows.
    impurity_limits
        The impurity allowed in the organic and in the aqueous product.
    extractant_limits, scrub_limits
        What the pumps can deliver.
    drift
        The true export fraction less the recorded one, at the present flows.
    bias, bias_slope
        The part of the drift that the fit put down to the meters, and its growth with both flows.
    flow_tolerance
        How far each flow may stray from its set point, as a fraction of it.
    cautious
        Whether the margins allow for uncertainty, or take the model at its word.
    """

    plant: FittedPlant
    points: Points
    impurity_limits: np.ndarray
    extractant_limits: Span
    scrub_limits: Span
    drift: Drift
    bias: np.ndarray
    bias_slope: np.ndarray
    flow_tolerance: float
    cautious: bool = True

    def take(self, rows: Any) -> FlowProblem:
        """Select or repeat cases."""
        return replace(
            self,
            points=self.points.take(rows),
            extractant_limits=self.extractant_limits.take(rows),
            scrub_limits=self.scrub_limits.take(rows),
            drift=self.drift.take(rows),
            bias=self.bias[rows],
            bias_slope=self.bias_slope[rows],
        )

    @property
    def nominal(self) -> FlowProblem:
        """The same problem, with the model and the likeliest drift taken as exact."""
        return replace(self, cautious=False)

    def drift_at(self, extractant: np.ndarray) -> Span:
        """The drift to fear once both flows have moved to this extractant.

        A drift that the readings found may come from the feed, and stay as it is, or from a meter,
        and grow at most as the smaller flow does. The span covers both.
        """
        points, drift = self.points, self.drift
        change = extractant - points.extractant
        growth = change / np.maximum(np.minimum(points.extractant, points.scrub), 1e-3)
        if_meter = (drift.median - self.bias) * growth
        centre = drift.median + self.bias_slope * change + if_meter / 2
        if not self.cautious:
            return Span(centre, centre)
        both_flows = np.maximum(points.extractant + points.scrub + 2 * change, 0)
        # Errors of the feed's meter and of the others, which cancel now, need not at other flows.
        hidden = SAFETY_DEVIATIONS * np.sqrt(2) * self.plant.meter_noise * points.export * growth
        either_way = np.abs(if_meter) / 2 + np.abs(hidden) + self.flow_tolerance * both_flows
        widening = np.maximum(1 + growth, 1)
        return Span(
            low=centre - (drift.median - drift.low) * widening - either_way,
            high=centre + (drift.high - drift.median) * widening + either_way,
        )

    def true_points(self, extractant: np.ndarray, scrub: np.ndarray) -> Points:
        """The likeliest true operating points, with the meters at these flows."""
        metered = self.points.replace(extractant=extractant, scrub=scrub)
        return metered.exporting(metered.export + self.nominal.drift_at(extractant).middle)

    def margins(self, extractant: np.ndarray, scrub: np.ndarray) -> ByProduct:
        """Both products' margins. Too high an export spoils the organic, too low the aqueous."""
        n = len(self.points)
        if not n:
            return ByProduct(np.empty(0), np.empty(0))
        metered = self.points.replace(extractant=extractant, scrub=scrub)
        drift = self.drift_at(extractant)
        drifts = [drift.high, drift.low] if self.cautious else [drift.middle]
        trials = metered.take(np.tile(np.arange(n), len(drifts)))
        exports = np.clip(trials.export + np.concatenate(drifts), 1e-6, 1 - 1e-6)
        solution = self._solve(trials.exporting(exports))
        response = self.plant.respond(solution, self.plant.products, spread=self.cautious)
        found = []
        for product, (rows, sign) in enumerate([(slice(n), 1), (slice(-n, None), -1)]):
            needed = -logit(self.impurity_limits[product])
            if response.sd is not None:
                held_out = self.held_out_error(product) * self.drift.inflation
                error = np.hypot(response.sd[rows, product], held_out)
                needed = needed + SAFETY_DEVIATIONS * error
            margin = sign * response.logit[rows, product] - needed
            found.append(np.nan_to_num(margin, nan=_UNSOLVED_MARGIN))
        return ByProduct(*found)

    def held_out_error(self, product: int) -> float:
        """The standard deviation of ln(assayed / predicted impurity) at the limit; 0 if unknown."""
        check = (self.plant.organic_product, self.plant.aqueous_product)[product]
        return float(np.nan_to_num(check.error_at(self.impurity_limits[product])))

    def purities(self, extractant: np.ndarray, scrub: np.ndarray) -> ByProduct:
        """The purities at which `margins` judges the products."""
        margins, limits = self.margins(extractant, scrub), logit(self.impurity_limits)
        return ByProduct(expit(margins.organic - limits[0]), expit(margins.aqueous - limits[1]))

    def best_scrub(self, extractant: np.ndarray) -> np.ndarray:
        """The scrub, within its pump's limits, that makes the smaller margin largest."""
        anywhere = self._possible_scrub(extractant)
        drift = self.drift_at(extractant).middle
        scrub = self._scrub_where(lambda m: m.organic - m.aqueous, extractant, drift, anywhere)
        return self.scrub_limits.clip(scrub)

    def best_margin(self, extractant: np.ndarray) -> np.ndarray:
        """The smaller margin at the best scrub."""
        return self.margins(extractant, self.best_scrub(extractant)).least

    def window(self, extractant: np.ndarray, safe_scrub: np.ndarray) -> Span:
        """From a safe scrub, down to where the organic product fails, and up to the aqueous."""
        steady, anywhere = replace(self, flow_tolerance=0.0), self._possible_scrub(extractant)
        drift = steady.drift_at(extractant)
        below, above = Span(anywhere.low, safe_scrub), Span(safe_scrub, anywhere.high)
        return Span(
            low=steady._scrub_where(lambda m: m.organic, extractant, drift.high, below),
            high=steady._scrub_where(lambda m: -m.aqueous, extractant, drift.low, above),
        )

    def centred_scrub(self, extractant: np.ndarray) -> tuple[np.ndarray, Span]:
        """The scrub in the middle of its window, and the window, for a safe extractant."""
        best = self.best_scrub(extractant)
        window = self.window(extractant, best)
        middle = self.scrub_limits.clip(window.middle)
        # Where the front is about to leave the cascade, the model's linearised error has a spike.
        in_spike = self.margins(extractant, middle).least < 0
        return np.where(in_spike, best, middle), window

    def candidates(self) -> np.ndarray:
        """Rising extractant flows at which both pumps can reach the cut, shaped (case, flow)."""
        points, cut = self.points, self.plant.cut(self.points)
        # At its lower limit, the scrub's pump should still leave room for the whole window.
        highest_export = cut / (1 - self.impurity_limits[0])
        low = extractant_for(highest_export, self.scrub_limits.low, points.feed_mode)
        usual_export = balanced_export(cut, self.impurity_limits)
        high = extractant_for(usual_export, self.scrub_limits.high, points.feed_mode)
        low = self.extractant_limits.clip(low - self.drift_at(low).middle)
        high = self.extractant_limits.clip(high - self.drift_at(high).middle)
        # More flow is not always purer, and what readings tell is surest at the present flow.
        present = np.clip(points.extractant, low, high)
        return np.sort(np.column_stack([*np.linspace(low, high, _SCANNED_FLOWS), present]))

    def scan(self, candidates: np.ndarray, stop_when_safe: bool) -> np.ndarray:
        """The best margin at each candidate; −inf where the scan had stopped."""
        margins = np.full(candidates.shape, -np.inf)
        for step, extractant in enumerate(candidates.T):
            rows = ~(stop_when_safe & (margins.max(axis=1) >= 0))
            margins[rows, step] = self.take(rows).best_margin(extractant[rows])
        return margins

    def least_extractant(self, unsafe: np.ndarray, safe: np.ndarray) -> np.ndarray:
        """The least safe extractant between an unsafe and a safe one."""

        def spare(extractant: np.ndarray, rows: np.ndarray) -> np.ndarray:
            # Aim high enough that the searches' tolerances cannot take the margin below zero.
            return self.take(rows).best_margin(extractant) - 3 * MARGIN_TOLERANCE

        return _root(spare, unsafe, safe)

    def _solve(self, points: Points) -> Solution:
        """The steady state; if cautious, with every ln β lowered for the error of the model's form.

        Near the least flow, a product is pure until the front suddenly leaves the cascade. Slopes
        taken short of that kink cannot see it, so this doubt is solved for and not linearised.
        """
        if not self.cautious:
            return self.plant.solve(points)

        def weaker(some: Points, aqueous: np.ndarray) -> StageSettings:
            settings = self.plant.chemistry(some, aqueous)
            power = 1 - SAFETY_DEVIATIONS * MODEL_FORM_ERROR
            return replace(settings, alpha=settings.alpha**power)

        return settle(points, self.plant.n_stages, weaker, tolerance=TOLERANCE)

    def _possible_scrub(self, extractant: np.ndarray) -> Span:
        """The scrubs that send all of the feed, and none of it, to the organic product."""
        drift, mode = self.drift_at(extractant), self.points.feed_mode
        return Span(
            scrub_for(1 - drift.low, extractant, mode), scrub_for(-drift.high, extractant, mode)
        )

    def _scrub_where(
        self,
        rising: Callable[[ByProduct], np.ndarray],
        extractant: np.ndarray,
        drift: np.ndarray,
        within: Span,
    ) -> np.ndarray:
        """The scrub at which a function of the margins, which must rise with it, is zero."""
        cut, mode = self.plant.cut(self.points), self.points.feed_mode
        # The root lies at an impurity near the limit, so a finer scale would only slow the search.
        scale = self.impurity_limits.min() / 20

        def position_of(scrub: np.ndarray) -> np.ndarray:
            export = export_fraction(extractant, scrub, mode) + drift
            return FrontCoordinate(cut, scale).position(export)

        def scrub_at(position: np.ndarray, rows: Any) -> np.ndarray:
            export = FrontCoordinate(cut[rows], scale).export(position)
            return scrub_for(export - drift[rows], extractant[rows], mode[rows])

        def miss(position: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return -rising(self.take(rows).margins(extractant[rows], scrub_at(position, rows)))

        root = _root(miss, position_of(within.high), position_of(within.low))
        return within.clip(scrub_at(root, slice(None)))


def _root(
    miss: Callable[[np.ndarray, np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Where each case's rising `miss(x, cases)` is zero (Chandrupatla), or else the nearer end."""
    if not len(low):
        return low
    tolerances = {"fatol": MARGIN_TOLERANCE, "xatol": 1e-6}
    found = find_root(miss, (low, high), args=(np.arange(len(low)),), tolerances=tolerances)
    return np.where(found.success, found.x, np.where(found.f_bracket[0] > 0, low, high))
