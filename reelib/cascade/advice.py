"""Set points: the flows that meet both purities with the least extractant."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize.elementwise import find_root
from scipy.special import expit, logit, ndtr
from sklearn.utils.validation import check_is_fitted

from reelib.cascade.case import Points
from reelib.cascade.reading_table import read_readings
from reelib.cascade.readings import MISFIT, UNMODELLED, products, wanted_share, weigh
from reelib.cascade.sizing import PRODUCTS, Purity, balanced_export, impurity_limits

if TYPE_CHECKING:
    from reelib.cascade.hybrid.estimator import HybridCascade

SIGMAS = 2.5
CLOSE = 0.004
Limits = tuple[float, float] | None


def advise(
    hybrid: "HybridCascade",
    cases: pd.DataFrame,
    purity: Purity = 0.999,
    readings: pd.DataFrame | None = None,
    flow_tolerance: float = 0.0,
    extractant_limits: Limits = None,
    scrub_limits: Limits = None,
) -> pd.DataFrame:
    """Find the flows that meet the purity at both ends, at steady state, with the least extractant.

    The margin is 2.5 standard deviations of the true export fraction and of the model's error,
    which is taken to be at least 1.2 % of ln(impurity).
    A drift that readings reveal may come from the feed, and stay as it is, or from a meter, and
    grow with the flows; the advice holds in both cases.

    Parameters
    ----------
    hybrid, cases
        A fitted `HybridCascade`, and the operating points with their present flows.
    purity
        One mole fraction for both products, a pair (organic, aqueous), or a dict with those keys.
    readings
        Readings taken at the present flows, once the cascade has settled, as for `reconcile`.
    flow_tolerance
        How far each flow may stray from its set point, as a fraction of it: 0.001 is 0.1 %.
    extractant_limits, scrub_limits
        Each pump's (lowest, highest) flow for a mole of feed; by default, the training rows' range.

    Returns
    -------
    DataFrame
        The cases with new `extractant` and `scrub`, as the meters should show them, and:

        - `feasible`; where it is false, the flows are those of the best reachable purities;
        - `extractant_change` and `scrub_change`, from the present flows;
        - `scrub_low` and `scrub_high`, the window that stays on specification at the advised
          extractant, and `extractant_low` and `extractant_high`, the same at the advised scrub;
        - `organic_purity` and `aqueous_purity`, as predicted, and `purity_verified`, which is true
          only if the model was fitted on assays of both products;
        - `drift`, the true export fraction less the recorded one, and a `note`.

        An impossible case gets NaN for its flows, and the cause in its note.
    """
    check_is_fitted(hybrid)
    limits = impurity_limits(purity)
    if not 0 <= flow_tolerance < 0.1:
        raise ValueError(f"flow_tolerance is {flow_tolerance}; give a fraction, 0.001 for 0.1 %")
    points, faults = hybrid.points(cases)
    pumps = np.array(
        [_pump(hybrid, "extractant", extractant_limits), _pump(hybrid, "scrub", scrub_limits)]
    )
    sound = np.array([not fault for fault in faults], dtype=bool)
    taken = None if readings is None else read_readings(readings, cases, hybrid).of(sound)
    points, meters = points.take(sound), hybrid.export_belief(cases[sound])
    belief = weigh(hybrid, points, meters, taken, 2 * ndtr(SIGMAS) - 1)
    raised = cases[sound].assign(extractant=points.extractant + 1, scrub=points.scrub + 1)
    drift = np.array([meters[0], hybrid.export_belief(raised)[0], *belief[:3]]) - points.export
    careful = _Search(hybrid, points, limits, pumps, drift, flow_tolerance, 1.0)
    rows, hopeful = np.arange(len(points.feed)), careful._replace(caution=0.0)
    flows, margins = careful.scan(rows)
    feasible, extractant = margins.max(axis=1) >= 0, careful.least_extractant(flows, margins)
    window = np.full((2, len(rows)), np.nan)
    window[:, feasible] = careful.window(rows[feasible], extractant[feasible])
    scrub, rest = np.clip(window.mean(axis=0), *pumps[1]), rows[~feasible]

    # Failing that, the safest flows that should reach the purity, or else the purest.
    flows, hopes = hopeful.scan(rest)
    best = np.where(hopes >= 0, 1000 + margins[rest], hopes).argmax(axis=1)
    extractant[rest], near = flows[np.arange(len(rest)), best], rest[(hopes >= 0).any(axis=1)]
    scrub[rest] = hopeful.best_scrub(rest, extractant[rest])[0]
    scrub[near] = np.clip(hopeful.window(near, extractant[near]), *pumps[1]).mean(axis=0)
    margins = hopeful.margins(rows, extractant, scrub)
    purities, hope = expit(margins - logit(limits)), margins.min(axis=1) >= 0
    verified = all(hybrid.verified_.values())
    verdicts = [
        "no flows within the pump limits reach the purity; these come closest",
        "these flows should reach the purity, but not with a margin for the flows' and the "
        "model's uncertainty; take readings, fit on product assays, or allow more flow",
        "",
    ]
    unverified = "" if verified else "purities unverified: fit on assays of both products"
    notes = [
        "; ".join(filter(None, [doubt, verdicts[2 if sure else int(likely)], unverified]))
        for doubt, sure, likely in zip(belief.notes, feasible, hope, strict=True)
    ]
    export = extractant - scrub + points.feed_mode
    columns = {
        "extractant": extractant,
        "scrub": scrub,
        "organic_fraction": export,
        "aqueous_fraction": 1 - export,
        "feasible": feasible & ~(belief.misfit > MISFIT),
        "extractant_change": extractant - points.extractant,
        "scrub_change": scrub - points.scrub,
        "extractant_low": np.maximum(extractant + scrub - window[1], pumps[0, 0]),
        "extractant_high": np.minimum(extractant + scrub - window[0], pumps[0, 1]),
        "scrub_low": np.maximum(window[0], pumps[1, 0]),
        "scrub_high": np.minimum(window[1], pumps[1, 1]),
        **{f"{name}_purity": purities[:, k] for k, name in enumerate(PRODUCTS)},
        "purity_verified": np.full(len(rows), verified),
        "drift": drift[3],
    }
    whole = {}
    for name, values in columns.items():
        if name in cases or not name.endswith("_fraction"):
            whole[name] = np.full(len(cases), False if values.dtype == bool else np.nan)
            whole[name][sound] = values
    answers = iter(notes)
    return cases.assign(**whole, note=[fault or next(answers) for fault in faults])


def _pump(hybrid: "HybridCascade", name: str, given: Limits) -> np.ndarray:
    ends = np.asarray(hybrid.flow_range_[name] if given is None else given, float)
    if ends.shape != (2,) or not 0 <= ends[0] <= ends[1] < np.inf:
        raise ValueError(f"{name}_limits is {given}; give the lowest and highest flow, as (1, 4)")
    return ends


class _Search(NamedTuple):
    """The cases' purity margins as functions of the flows. Methods take the rows to work on."""

    hybrid: "HybridCascade"
    points: Points
    limits: np.ndarray
    pumps: np.ndarray
    # By the meters' fitted bias, now and with both flows 1 higher; then its low, middle and high.
    drift: np.ndarray
    tolerance: float
    caution: float

    def offsets(self, rows: np.ndarray, extractant: np.ndarray) -> np.ndarray:
        """The highest and lowest excess of the true export over the meters', at a new flow."""
        bias, raised, low, middle, high = self.drift[:, rows]
        change = extractant - self.points.extractant[rows]
        present = np.array([self.points.extractant[rows], self.points.scrub[rows]])
        growth = change / np.maximum(present.min(axis=0), 1e-3)
        # Drift from the feed stays; drift from a meter grows, at most as the smaller flow does.
        grown = (middle - bias) * growth / 2
        reach = np.array([high - middle, middle - low]) * np.maximum(1 + growth, 1) + abs(grown)
        reach += self.tolerance * np.maximum(present.sum(axis=0) + 2 * change, 0)
        return middle + (raised - bias) * change + grown + self.caution * reach * [[1], [-1]]

    def margins(self, rows: np.ndarray, extractant: np.ndarray, scrub: np.ndarray) -> np.ndarray:
        """ln(allowed / feared impurity), as odds, by row and product (organic, aqueous)."""
        if not len(rows):
            return np.empty((0, 2))
        points = self.points.take(np.tile(rows, 2))
        points = points.replace(extractant=np.tile(extractant, 2), scrub=np.tile(scrub, 2))
        export = np.clip(points.export + self.offsets(rows, extractant).ravel(), 1e-6, 1 - 1e-6)
        solution = self.hybrid.solve(points.exporting(export))
        shares, sd = self.hybrid.respond(solution, products(self.hybrid), spread=self.caution > 0)
        needed = -logit(self.limits)
        if sd is not None:
            needed = needed + SIGMAS * np.hypot(sd, UNMODELLED * needed)
        safe = shares * [1, -1] - needed
        return np.nan_to_num(safe.reshape(2, -1, 2)[[0, 1], :, [0, 1]].T, nan=-50)

    def scrub_where(
        self, weights: list[int], rows: np.ndarray, extractant: np.ndarray
    ) -> np.ndarray:
        """The scrub at which a weighted sum of the margins, which must rise with it, is zero."""
        points, scale = self.points.take(rows), self.limits.min() / 20
        cut, offset = wanted_share(self.hybrid, points), self.offsets(rows, extractant)
        centre = (
            extractant + points.feed_mode - cut + np.abs(weights) @ offset / np.abs(weights).sum()
        )

        def miss(position: np.ndarray, k: np.ndarray) -> np.ndarray:
            scrub = centre[k] + scale * np.sinh(position)
            return self.margins(rows[k], extractant[k], scrub) @ weights

        ends = np.arcsinh(np.array([cut - 1, cut]) / scale)
        return centre + scale * np.sinh(_root(miss, ends[0], ends[1]))

    def best_scrub(self, rows: np.ndarray, extractant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scrub that makes the smaller margin largest, and that margin."""
        scrub = np.clip(self.scrub_where([1, -1], rows, extractant), *self.pumps[1])
        return scrub, self.margins(rows, extractant, scrub).min(axis=1)

    def window(self, rows: np.ndarray, extractant: np.ndarray) -> np.ndarray:
        """The least scrub that keeps the organic product pure, and the most for the aqueous."""
        exact = self._replace(tolerance=0.0)
        return np.array([exact.scrub_where(end, rows, extractant) for end in ([1, 0], [0, -1])])

    def scan(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Extractant flows that both pumps allow, and their margins up to the first safe one."""
        points = self.points.take(rows)
        cut = wanted_share(self.hybrid, points)
        # At its lower limit, the scrub's pump should still leave room for the whole window.
        exports = np.array([cut / (1 - self.limits[0]), balanced_export(cut, self.limits)])
        ends = self.pumps[1, :, None] + exports - points.feed_mode
        low, high = np.clip([end - self.offsets(rows, end).mean(0) for end in ends], *self.pumps[0])
        # More flow is not always purer, and what readings tell is surest at the present flow.
        present = np.clip(points.extractant, low, high)
        flows = np.sort(np.column_stack([np.linspace(low, high, 6).T, present]))
        margins = np.full(flows.shape, -np.inf)
        for flow, margin in zip(flows.T, margins.T, strict=True):
            unmet = (margins.max(axis=1) < 0) | (self.caution == 0)
            margin[unmet] = self.best_scrub(rows[unmet], flow[unmet])[1]
        return flows, margins

    def least_extractant(self, flows: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """Refine a scan of all rows to the least extractant with no negative margin."""
        first = (margins >= 0).argmax(axis=1)
        least, inner = flows[np.arange(len(flows)), first], np.flatnonzero(first)

        def miss(extractant: np.ndarray, k: np.ndarray) -> np.ndarray:
            return self.best_scrub(inner[k], extractant)[1] - CLOSE

        least[inner] = _root(miss, flows[inner, first[inner] - 1], least[inner])
        return least


def _root(miss: Callable[..., np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Where each rising `miss(x, its place)` is zero, or else the nearer end."""
    if not len(low):
        return low
    close = {"fatol": CLOSE, "xatol": 1e-6}
    found = find_root(miss, (low, high), args=(np.arange(len(low)),), tolerances=close)
    return np.where(found.success, found.x, np.where(found.f_bracket[0] > 0, low, high))
