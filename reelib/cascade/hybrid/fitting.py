"""Fit a plant's departures, floors and meters, and each row's true export, to its assays.

This is Gauss-Newton's method on the posterior. Between steps, the assays' noise, the meters' noise
and the size of each group of weights are set to their likeliest values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from reelib.cascade.front import FrontCoordinate
from reelib.cascade.hybrid import features, meters, noise, products
from reelib.cascade.hybrid.departures import Departures
from reelib.cascade.hybrid.estimate import POOR_FIT, Fit, Parameters, TrainingRows
from reelib.cascade.hybrid.regression import (
    GroupHyperprior,
    Posterior,
    Prior,
)
from reelib.cascade.steady import Solution, settle, solve

# The constants below were set on virtual plants of several forms, and none is delicate.
TOLERANCE = 1e-5  # of the stages' settings, far below any assay's noise
MOST_STEPS = 18
STEP_LENGTHS = (1, 0.4, 0.15, 0.05)
# A fit stops when a step would gain less log likelihood than this, plus this for each row.
LEAST_GAIN, LEAST_GAIN_PER_ROW = 0.5, 0.005
LEAST_FREE_SHARE = 0.05  # of a residual's variance; with less, fitting has used the assay up

# How far the evidence may widen a prior: as a rule; and for weights that need a close fit, with
# and without one.
WIDEST, WIDEST_IF_CLOSE, WIDEST_IF_POOR = 10, 4, 0.01
# A handful of rows would shrink most priors to nothing, and the intervals with them. So the pull
# towards the usual sizes is that of (FEW_ROWS / rows)² weights, and fades to the least.
FEW_ROWS, LEAST_PSEUDO_WEIGHTS = 1.5, 0.001
EVIDENCE_UPDATES = 2  # of the priors' sizes, at each step
# The second-order features join a fit if they raise ln of its evidence by this much.
MORE_LOG_ODDS = 4
LEAST_ROWS_FOR_MORE = 25  # with fewer, curves through the rows go astray between them
MOST_WEIGHTS = 1500  # a step's time grows with the cube of this
# A floor joins a fit if it gains this much log likelihood, and stays while it is this many
# standard deviations above zero.
FLOOR_GAIN, FLOOR_DEVIATIONS = 4, 2

STARTING_METER_NOISE = 0.01
LEAST_METER_NOISE = 1e-5
STEPS_BETWEEN_SEARCHES = 6
SEARCHED_GAP, SEARCHED_POSITIONS = 0.03, 15
LONGEST_FRONT_MOVE = 2  # in `FrontCoordinate`, at one step


def start(
    rows: TrainingRows,
    noisy_meters: bool,
    families: Sequence[str] = tuple(features.FIRST_ORDER),
    stage_offsets: bool = True,
) -> Fit:
    """A fit with every weight at zero."""
    parameters = Parameters(
        departures=Departures.none(rows.points, rows.n_stages, families),
        floors=np.zeros(len(products.NAMES)),
        bias=np.zeros(rows.exports.regressors.shape[1]),
    )
    prior = _prior(rows, parameters.departures)
    if not stage_offsets:
        prior = prior.without(np.isin(prior.group, ["stage power", "stage efficiency"]))
    return Fit(
        rows=rows,
        parameters=parameters,
        solution=_solve(rows, parameters, rows.exports.mean),
        prior=prior,
        prior_sd=prior.sd,
        meter_noise=STARTING_METER_NOISE * noisy_meters,
        noisy_meters=noisy_meters,
    )


def unfitted(rows: TrainingRows) -> Fit:
    """The cascade as it was described, with every weight held at zero."""
    fit = start(rows, noisy_meters=False)
    prior = fit.prior.without(np.ones(len(fit.prior_sd), dtype=bool))
    return replace(fit, prior=prior, prior_sd=prior.sd)


def with_rows(fit: Fit, rows: TrainingRows) -> Fit:
    """Carry a fit over to other rows."""
    solution = _solve(rows, fit.parameters, rows.exports.corrected(fit.parameters.bias))
    return replace(fit, rows=rows, solution=solution, shrinkage=1.0)


def converge(fit: Fit, most_steps: int = MOST_STEPS) -> Fit:
    """Take steps until one gains less than the noise would."""
    least_gain = LEAST_GAIN + LEAST_GAIN_PER_ROW * len(fit.rows)
    # With noisy meters, a better plant may find the fronts that the first round missed.
    for _ in range(2):
        for number in range(most_steps):
            if fit.meter_noise and number % STEPS_BETWEEN_SEARCHES == 0:
                fit = _search_fronts(fit)
            fit, gain = _step(_search_floors(fit))
            if gain < least_gain:
                break
        if not fit.meter_noise:
            break
    return fit


def complete(fit: Fit) -> Fit:
    """Converge, and again with the second-order features if the residuals call for them."""
    fit = converge(fit)
    unused = [name for name in features.FAMILIES if name not in fit.parameters.departures.families]
    if not unused or fit.poor or len(fit.rows) < LEAST_ROWS_FOR_MORE:
        return fit
    richer = _with_families(fit, unused)
    if len(richer.prior_sd) > MOST_WEIGHTS:
        return fit
    posterior = richer.equations.tuned_posterior(
        richer.prior, richer.prior_sd, _hyperprior(richer), updates=3 * EVIDENCE_UPDATES
    )
    family = richer.parameters.departures.family_of_each(fit.rows.points)
    if posterior.log_odds_against_zero(np.flatnonzero(np.isin(family, unused))) < MORE_LOG_ODDS:
        return fit
    return converge(replace(richer, prior_sd=posterior.prior_sd))


def _with_families(fit: Fit, more: list[str]) -> Fit:
    """Add families. The groups that the fit has already keep their sizes."""
    departures = fit.parameters.departures.with_families(more, fit.rows.points)
    prior = _prior(fit.rows, departures)
    scales = dict(zip(fit.prior.group, fit.prior_sd / fit.prior.sd, strict=True))
    prior_sd = prior.sd * np.array([scales.get(group, 1.0) for group in prior.group])
    parameters = replace(fit.parameters, departures=departures)
    return replace(fit, parameters=parameters, prior=prior, prior_sd=prior_sd)


def _prior(rows: TrainingRows, departures: Departures) -> Prior:
    floor = np.array([products.FLOOR_SD])
    return Prior.joined(
        departures.prior(rows.points, rows.unknown_betas),
        *(Prior.of(f"{name} floor", floor, fixed=True) for name in products.NAMES),
        meters.bias_prior(len(rows.points.elements)),
    )


def _hyperprior(fit: Fit) -> GroupHyperprior:
    if_delicate = WIDEST_IF_POOR if fit.poor else WIDEST_IF_CLOSE
    delicate = fit.prior.needs_close_fit.copy()
    if fit.meter_noise:  # the exports are then free, and a bias only moves their prior
        delicate[fit.parameters.bias_places] = False
    return GroupHyperprior(
        pseudo_weights=LEAST_PSEUDO_WEIGHTS + (FEW_ROWS / len(fit.rows)) ** 2,
        largest_sd=fit.prior.sd * np.where(delicate, if_delicate, WIDEST),
    )


def _solve(
    rows: TrainingRows, parameters: Parameters, exports: np.ndarray, near: Solution | None = None
) -> Solution:
    points = rows.points.exporting(exports)
    return settle(points, rows.n_stages, parameters.departures.chemistry, near, TOLERANCE)


@dataclass(frozen=True)
class _Direction:
    """A full Gauss-Newton step, and the log likelihood that the linear model expects it to gain.

    `set_by_assays` marks the rows whose export their assays fix better than the meters do.
    """

    weights: np.ndarray
    exports: np.ndarray
    set_by_assays: np.ndarray
    gain: float


def _step(fit: Fit) -> tuple[Fit, float]:
    """One step, and its expected gain: infinity, while the meters' noise is still falling."""
    posterior, meter_noise, falling = _hyperparameters(fit)
    export_variance = fit.linear.export_variance(fit.export_variance(meter_noise))
    spent = posterior.determined.sum() / np.isfinite(fit.rows.assays.values).sum()
    free = (1 - spent) * (1 - export_variance[:, None] * fit.linear.by_export**2)
    shrinkage = np.sqrt(free.clip(LEAST_FREE_SHARE))
    tuned = replace(fit, prior_sd=posterior.prior_sd, meter_noise=meter_noise, shrinkage=shrinkage)

    direction = _direction(fit, posterior.mean, export_variance)
    if fit.meter_noise and not meter_noise:
        # The meters have turned out to be exact, so the exports go back to them at any cost.
        return _moved(tuned, direction, length=1), np.inf
    if meter_noise:
        tuned, direction = _bias_first(tuned, direction, fit.assay_noise)
    to_beat = tuned.cost(fit.assay_noise)
    for length in STEP_LENGTHS:
        trial = _moved(tuned, direction, length)
        if trial.cost(fit.assay_noise) < to_beat:
            return trial, np.inf if falling else direction.gain
    return tuned, np.inf if falling else 0.0


def _hyperparameters(fit: Fit) -> tuple[Posterior, float, bool]:
    """The linear model's posterior, the meters' noise, and whether that has further to fall."""
    meter_noise, falling = fit.meter_noise, False
    posterior = _next_posterior(fit, meter_noise, fit.prior_sd)
    # The noise falls tenfold at most, so that each row's export can follow it down.
    least = fit.meter_noise / 10 if fit.meter_noise > LEAST_METER_NOISE else 0.0
    for _ in range(EVIDENCE_UPDATES if fit.noisy_meters else 0):
        likeliest = _likeliest_meter_noise(fit, posterior.mean)
        if fit.poor:  # its misses would hide any noise
            likeliest = max(likeliest, fit.meter_noise)
        falling = likeliest < least
        if max(likeliest, least) != meter_noise:
            meter_noise = max(likeliest, least)
            posterior = _next_posterior(fit, meter_noise, posterior.prior_sd)
    return posterior, meter_noise, falling


def _direction(fit: Fit, weights: np.ndarray, export_variance: np.ndarray) -> _Direction:
    """The step to these weights, and to the exports that suit them."""
    linear = fit.linear
    weight_step = weights - fit.parameters.vector
    error_step = export_variance * linear.export_score(weights) - fit.export_errors
    bias_step = fit.rows.exports.regressors @ weight_step[fit.parameters.bias_places]
    change = linear.by_weight @ weight_step + linear.by_export * error_step[:, None]
    return _Direction(
        weights=weight_step,
        exports=error_step + bias_step,
        set_by_assays=export_variance * linear.export_information > 0.5,
        gain=float(np.sum(change**2) / 2),
    )


def _bias_first(
    fit: Fit, direction: _Direction, assay_noise: noise.ColumnNoise
) -> tuple[Fit, _Direction]:
    """Take the bias's part of a step by itself, if that helps.

    With the exports free, the bias moves no front. Its gain must not excuse a step that does.
    """
    places, bias_step = fit.parameters.bias_places, np.zeros(len(direction.weights))
    bias_step[places] = direction.weights[places]
    moved = replace(fit, parameters=fit.parameters.with_vector(fit.parameters.vector + bias_step))
    if moved.cost(assay_noise) < fit.cost(assay_noise):
        return moved, replace(direction, weights=direction.weights - bias_step)
    return fit, direction


def _next_posterior(fit: Fit, meter_noise: float, prior_sd: np.ndarray) -> Posterior:
    """The linear model's posterior, with no floor or bias that lacks clear evidence."""
    equations = fit.linear.normal_equations(fit.export_variance(meter_noise))
    posterior = equations.tuned_posterior(
        fit.prior, prior_sd, _hyperprior(fit), updates=EVIDENCE_UPDATES
    )
    parameters = fit.parameters
    places = parameters.floor_places
    unclear = posterior.mean[places] < FLOOR_DEVIATIONS * posterior.sd[places]
    absent = list(places[unclear | (parameters.floors == 0)])
    meter_bias = parameters.meter_bias_places
    if posterior.log_odds_against_zero(meter_bias) < meters.BIAS_LOG_ODDS:
        absent.extend(meter_bias)
    return posterior.with_zero(np.array(absent, dtype=int))


def _likeliest_meter_noise(fit: Fit, weights: np.ndarray) -> float:
    front = fit.front
    return meters.likeliest_noise(
        score=fit.linear.export_score(weights),
        information=fit.linear.export_information,
        flow=fit.flow_size,
        front_slope=front.slope(front.position(fit.solution.points.export)),
    )


def _moved(fit: Fit, direction: _Direction, length: float) -> Fit:
    """Take part of a step. An export that its assays set moves evenly in the front's coordinate."""
    parameters = fit.parameters.with_vector(fit.parameters.vector + length * direction.weights)
    exports = fit.rows.exports.corrected(parameters.bias)
    if fit.meter_noise:
        now, front = fit.solution.points.export, fit.front
        position, step = front.position(now), length * direction.exports
        move = np.clip(step / front.slope(position), -LONGEST_FRONT_MOVE, LONGEST_FRONT_MOVE)
        exports = np.where(direction.set_by_assays, front.export(position + move), now + step)
    solution = _solve(fit.rows, parameters, exports, fit.solution)
    return replace(fit, parameters=parameters, solution=solution)


def _search_floors(fit: Fit) -> Fit:
    """Try a floor for each product that has none, since slopes at zero are no guide to one."""
    for product, columns in enumerate(fit.rows.impurity_columns):
        assayed = fit.rows.assays.exact[:, columns]
        if fit.parameters.floors[product] or np.isnan(assayed).all():
            continue
        best, least = fit, fit.cost(fit.assay_noise) - FLOOR_GAIN
        for floor in products.candidate_floors(np.minimum(assayed, 1 - assayed)):
            floors = fit.parameters.floors.copy()
            floors[product] = floor
            trial = replace(fit, parameters=replace(fit.parameters, floors=floors))
            if (cost := trial.cost(fit.assay_noise)) < least:
                best, least = trial, cost
        fit = best
    return fit


def _search_fronts(fit: Fit) -> Fit:
    """Scan the export of each row that is far from its assays, where slopes are no guide."""

    def distance(rows: TrainingRows, solution: Solution) -> np.ndarray:
        profiles = products.with_floors(solution, fit.parameters.floors, rows.extracted)
        miss = rows.assays.values - expit(rows.quantities.logits(profiles))
        within_bound = miss * rows.assays.side < 0
        return np.where(solution.solved, np.nansum(np.abs(miss) * ~within_bound, axis=1), np.inf)

    present = distance(fit.rows, fit.solution)
    far = np.flatnonzero(present > POOR_FIT * np.isfinite(fit.rows.assays.values).sum(axis=1))
    if not far.size:
        return fit
    rows, trial = fit.rows.take(far), fit.solution.take(far)
    front = FrontCoordinate(fit.front.cut[far], np.asarray(fit.front.scale)[far])
    reach = front.position(front.cut + SEARCHED_GAP)
    exports, to_beat = fit.solution.points.export, present[far] / 2
    for share in np.linspace(-1, 1, SEARCHED_POSITIONS):
        tried = front.export(share * reach)
        trial = solve(trial.points.exporting(tried), rows.n_stages, trial.settings, trial.splits)
        found = distance(rows, trial)
        better = found < to_beat
        to_beat[better], exports[far[better]] = found[better], tried[better]
    return replace(fit, solution=_solve(fit.rows, fit.parameters, exports, fit.solution))
