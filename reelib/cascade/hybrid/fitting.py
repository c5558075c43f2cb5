"""Fit a plant's departures, its meters' bias and each row's true export fraction to its assays.

This is Gauss-Newton on the posterior. Between steps, the assays' noise, the meters' noise and the
size of each group of weights are set to their likeliest values.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from reelib.cascade.case import Points
from reelib.cascade.hybrid import meters, noise
from reelib.cascade.hybrid.departures import Departures, Priors
from reelib.cascade.quantities import Quantities
from reelib.cascade.steady import Solution, settle, solve

TOLERANCE = 1e-5


class Records(NamedTuple):
    """Training rows. The true export is `metered + causes @ bias`, give or take noise."""

    points: Points
    metered: np.ndarray
    causes: np.ndarray
    values: np.ndarray
    side: np.ndarray

    def take(self, rows: np.ndarray) -> "Records":
        """Select rows."""
        return Records(self.points.take(rows), *(part[rows] for part in self[1:]))


@dataclass
class Calibration:
    """A fit in progress. `weights` holds the departures' and then the meters' bias."""

    departures: Departures
    wanted: Quantities
    extracted: np.ndarray
    products: np.ndarray
    priors: Priors
    noisy_meters: bool = True
    meter_noise: float = field(init=False)

    def __post_init__(self) -> None:
        self.weights, self.size = np.zeros(len(self.priors.size)), self.priors.size
        self.floor = np.where(self.products, 1e-5, noise.PLAIN)
        self.meter_noise, self.n_departures = 0.01 * self.noisy_meters, len(self.departures.weights)

    def run(self, records: Records, steps: int = 18) -> None:
        """Carry the fit on with these rows, until a step gains less than the noise would."""
        self.records = records
        self.shrinkage = np.ones(records.values.shape)  # of each residual, by fitting it
        self.flow = np.hypot(records.points.extractant, records.points.scrub)
        self.solution = self._solve(self.weights, self._expected(self.weights), None)
        for _ in range(2):
            for step in range(steps):
                if self.meter_noise and step % 6 == 0:
                    self._find_fronts()
                if self._step() < 0.5 + len(self.flow) / 200:
                    break
            if not self.meter_noise:
                break
        self.departures = self._plant(self.weights)

    @property
    def logits(self) -> np.ndarray:
        """The fitted quantities of each row."""
        return self._logits(self.solution)

    @property
    def solved(self) -> np.ndarray:
        """Which rows have a steady state."""
        return ~np.isnan(self.solution.splits[:, 0])

    @property
    def poor(self) -> bool:
        """Whether the typical assay is missed by more than a laboratory's noise could explain."""
        return bool(np.median(self.sd / noise.stretch_slope(np.array(0.5), self.floor)) > 0.02)

    def stage_worth(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean and covariance of each stage's ln efficiency, with an open mind about every stage.

        The fit's own prior would call a stage sound just because the visible ones are.
        """
        size, n, n_stages = self.size.copy(), self.n_departures, self.departures.n_stages
        size[n - 2 * n_stages : n - n_stages] = 0.2
        weights, covariance = self._believe(size)
        worth, slopes = self.departures.worth(features)
        return worth + slopes @ (weights - self.weights)[:n], slopes @ covariance[:n, :n] @ slopes.T

    def _logits(self, solution: Solution) -> np.ndarray:
        return self.wanted.logits(solution)

    def _plant(self, weights: np.ndarray) -> Departures:
        return self.departures._replace(weights=weights[: self.n_departures])

    def _expected(self, weights: np.ndarray) -> np.ndarray:
        return self.records.metered + self.records.causes @ weights[self.n_departures :]

    def _solve(self, weights: np.ndarray, export: np.ndarray, start: Solution | None) -> Solution:
        plant = self._plant(weights)
        points = self.records.points.exporting(export)
        return settle(points, plant.n_stages, plant.chemistry, start, TOLERANCE)

    def _misses(self, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
        records = self.records
        return noise.misses(
            self._logits(solution), records.values, records.side, self.floor, self.sd
        )

    def _cost(self, weights: np.ndarray, solution: Solution) -> float:
        total = noise.cost(self._misses(solution)[0]).sum() + np.sum((weights / self.size) ** 2) / 2
        total += 100 * np.isnan(solution.splits[:, 0]).sum() * len(self.sd)
        if self.meter_noise:
            error = (solution.points.export - self._expected(weights)) / self.flow
            total += np.sum((error / self.meter_noise) ** 2) / 2
        return float(total)

    def _judge_assays(self) -> None:
        exact, logits = np.where(self.records.side == 0, self.records.values, np.nan), self.logits
        for j in np.flatnonzero(self.products):
            self.floor[j] = noise.best_floor(logits[:, j], exact[:, j])
        residuals = noise.stretch(exact, self.floor) - noise.stretch(expit(logits), self.floor)
        unit = noise.stretch_slope(np.array(0.5), self.floor)
        sd = noise.spread(residuals / self.shrinkage, self.floor)
        # No laboratory is better than this, and a column of bounds alone shows no noise at all.
        self.finest = np.where(self.products, 1e-3, 1e-5) * unit
        self.sd = np.where(np.isnan(sd), 100 * self.finest, np.maximum(sd, self.finest))

    def _find_fronts(self) -> None:
        """Search the export of each row that is far from its assays, where slopes are no guide."""

        def distance(solution: Solution, rows: np.ndarray) -> np.ndarray:
            miss = self.records.values[rows] - expit(self._logits(solution))
            beyond = miss * self.records.side[rows] < 0
            return np.nansum(np.abs(miss) * ~beyond, axis=1) + np.isnan(solution.splits[:, 0]) * 1e9

        export = self.solution.points.export
        least = distance(self.solution, np.arange(len(export)))
        rows = np.flatnonzero(least > 0.02 * np.isfinite(self.records.values).sum(axis=1))
        trial, least = self.solution.take(rows), least[rows] / 2
        gap, impurity = (part[rows] for part in self._cut())
        cut, reach = export[rows] - gap, np.arcsinh(0.03 / impurity)
        for place in np.linspace(-1, 1, 15):
            moved = cut + impurity * np.sinh(place * reach)
            points = trial.points.exporting(moved)
            trial = solve(points, self.departures.n_stages, trial.settings, trial.splits)
            better = (found := distance(trial, rows)) < least
            least[better], export[rows[better]] = found[better], moved[better]
        self.solution = self._solve(self.weights, export, self.solution)

    def _step(self) -> float:
        """Take one step, and return what the linear model expected it to gain, or inf to go on."""
        self._judge_assays()
        miss, jacobian, by_export = self._linearise()
        error = self.solution.points.export - self._expected(self.weights)
        # What is left to explain, to first order, if all weights and meter errors were zero.
        target = miss + by_export * error[:, None] + jacobian @ self.weights
        flat = jacobian.reshape(-1, len(self.weights))
        normal, pull = flat.T @ flat, flat.T @ target.ravel()
        cross, sharp = np.einsum("rm,rmw->rw", by_export, jacobian), np.sum(by_export**2, axis=1)
        along, before = np.sum(by_export * target, axis=1), self.meter_noise
        falling = False
        for turn in range(3):
            # Each row's meter error is integrated out, which leaves a system in the weights alone.
            variance = (self.meter_noise * self.flow) ** 2
            share = variance / (1 + variance * sharp)
            self.system = normal - (cross.T * share) @ cross, pull - cross.T @ (share * along)
            weights, used = self._posterior()
            left = along - cross @ weights
            if self.noisy_meters and turn < 2:
                # The noise falls by steps, so that each row's export can follow it down.
                least = before / 10 if before > 1e-5 else 0.0
                likeliest = _meter_noise(left, sharp, self.flow)
                self.meter_noise, falling = max(likeliest, least), likeliest < least
        spent = used / np.isfinite(self.records.values).sum()
        self.shrinkage = np.sqrt(((1 - spent) * (1 - share[:, None] * by_export**2)).clip(0.05))
        step, shift = weights - self.weights, share * left - error
        gain = np.sum((jacobian @ step + by_export * shift[:, None]) ** 2) / 2
        change = shift + self.records.causes @ step[self.n_departures :]
        forced = bool(before) and not self.meter_noise
        moved = self._move(step, change, share * sharp > 0.5, forced)
        return np.inf if falling or forced else float(gain * moved)

    def _linearise(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The misses and their slopes in the weights and exports, with wild assays played down."""
        miss, slope = self._misses(self.solution)
        trust = np.sqrt((noise.FREEDOM + 1) / (noise.FREEDOM + miss**2))
        by_weight, by_export = self._plant(self.weights).slopes(self.solution, self.wanted)
        by_weight *= (slope * trust)[..., None]
        by_export *= slope * trust
        broken = ~np.isfinite(by_weight.sum(axis=(1, 2)) + by_export.sum(axis=1))
        by_weight[broken], by_export[broken] = 0, 0
        by_bias = by_export[..., None] * self.records.causes[:, None]
        return miss * trust, np.dstack([by_weight, by_bias]), by_export

    def _move(self, step: np.ndarray, change: np.ndarray, free: np.ndarray, forced: bool) -> bool:
        """Go as far along the step as lowers the cost. `free` rows' assays set their exports."""
        # The front moves in step with asinh(gap / impurity), not with the gap itself.
        gap, impurity = self._cut()
        turn = np.clip(change / np.hypot(gap, impurity), -2, 2)
        now = np.inf if forced else self._cost(self.weights, self.solution)
        for length in (1, 0.4, 0.15, 0.05):
            curved = impurity * np.sinh(np.arcsinh(gap / impurity) + length * turn) - gap
            export = self.solution.points.export + np.where(free, curved, length * change)
            weights = self.weights + length * step
            export = export if self.meter_noise else self._expected(weights)
            solution = self._solve(weights, export, self.solution)
            if self._cost(weights, solution) < now:
                self.weights, self.solution = weights, solution
                return True
        return False

    def _posterior(self) -> tuple[np.ndarray, float]:
        """The weights of the linear model, and how many of them the data determine."""
        usual, group, fragile = self.priors
        most = np.where(fragile, 1e-4 if self.poor else 16, 100)
        for turn in range(3):
            weights, self.covariance = self._believe(self.size)
            used = 1 - self.covariance.diagonal() / self.size**2
            if turn < 2:
                # MacKay's evidence update, with a weak pull towards each group's usual size.
                squares = np.bincount(group, (weights / usual) ** 2) + 0.002
                ratio = squares / (np.bincount(group, used).clip(0) + 0.002)
                self.size = usual * np.sqrt(np.minimum(ratio[group], most))
        # The least bias moves the front, so there is none unless the odds for one are e⁴ or more.
        bias = slice(self.n_departures + meters.STATED, None)
        spread = self.covariance[bias, bias]
        pull = np.linalg.solve(spread, weights[bias])
        narrowing = np.linalg.slogdet(spread)[1] - 2 * np.log(self.size[bias]).sum()
        if pull @ weights[bias] + narrowing < 8:
            weights = weights - self.covariance[:, bias] @ pull
        return weights, float(used.sum())

    def _believe(self, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (normal, pull), scales = self.system, np.outer(size, size)
        covariance = np.linalg.inv(normal * scales + np.eye(len(pull))) * scales
        return covariance @ pull, covariance

    def _cut(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's export less its extracted feed, and the impurity there would be at zero."""
        points, splits = self.solution.points, np.nan_to_num(self.solution.splits)
        lost = (points.feed * expit(-splits)) @ self.extracted
        gained = (points.feed * expit(splits)) @ ~self.extracted
        return points.export - points.feed @ self.extracted, 2 * np.sqrt(lost * gained) + 1e-7


def _meter_noise(left: np.ndarray, sharp: np.ndarray, flow: np.ndarray) -> float:
    """The likeliest relative noise of the meters, or 0 without clear evidence of any."""
    levels = np.append(0, np.geomspace(1e-6, 0.05, 120))
    variance = 1 + np.outer(levels**2, flow**2 * sharp)
    squares = left**2 / np.maximum(sharp, 1e-300)
    # One row in thirty may be wild, whatever the meters are like.
    usual = -(squares / variance + np.log(variance)) / 2
    wild = -(np.log1p(squares / variance) * 2 + np.log(variance)) / 2 - np.log(30)
    likelihood = np.logaddexp(usual, wild).sum(axis=1)
    return float(levels[likelihood.argmax()] if likelihood.max() > likelihood[0] + 8 else 0)
