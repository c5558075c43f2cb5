"""Each part of the hybrid's inference, against an answer that is found another way."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import block_diag
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import expit, ndtr
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from reelib.cascade import VirtualPlant
from reelib.cascade.case import checked_points
from reelib.cascade.hybrid import correction, features, intervals, meters, noise, products
from reelib.cascade.hybrid.departures import Departures
from reelib.cascade.hybrid.diagnosis import StageSeparations
from reelib.cascade.hybrid.regression import GroupHyperprior, LinearModel, NormalEquations, Prior
from reelib.cascade.quantities import Quantities
from reelib.cascade.steady import solve
from reelib.io.assays import Assays, read_assays

N_STAGES = 12
POINTS = checked_points(VirtualPlant(n_stages=N_STAGES).cases(3, seed=1), N_STAGES)
NAMES = ["aqueous_1", "organic_4_Ce", "aqueous_9_Nd_in_PrNd", "organic_12", "aqueous_1_Pr"]
WANTED = Quantities.named(NAMES, POINTS.elements, ["Pr", "Nd"], N_STAGES)
EXTRACTED = np.array([False, False, True, True])


def central_difference(function, step=1e-6):
    return (function(step) - function(-step)) / (2 * step)


@pytest.fixture(scope="module")
def departures():
    plain = Departures.none(POINTS, N_STAGES, features.FAMILIES)
    return plain.with_weights(np.random.default_rng(0).normal(0, 0.03, len(plain.weights)))


def test_slopes_in_the_weights_and_the_export_match_finite_differences(departures):
    aqueous = solve(POINTS, N_STAGES).aqueous
    settings = departures.chemistry(POINTS, aqueous)
    # The slopes hold the composition features still, so both sides take them from one profile.
    slopes = departures.slopes(replace(solve(POINTS, N_STAGES, settings), aqueous=aqueous), WANTED)

    for direction in np.random.default_rng(1).normal(size=(4, len(departures.weights))):

        def logits(step, direction=direction):
            moved = departures.with_weights(departures.weights + step * direction)
            return WANTED.logits(solve(POINTS, N_STAGES, moved.chemistry(POINTS, aqueous)))

        assert_allclose(slopes.by_weight @ direction, central_difference(logits), rtol=1e-4)

    def exporting(step):
        return WANTED.logits(solve(POINTS.exporting(POINTS.export + step), N_STAGES, settings))

    # The solver's slope leaves out the small effect of the flows that change with the export.
    assert_allclose(slopes.by_export, central_difference(exporting), rtol=0.1)


@pytest.mark.parametrize("method", ["log_separation", "log_powers"])
def test_a_stages_summaries_have_the_slopes_of_their_values(departures, method):
    mean_features = departures.features(POINTS, solve(POINTS, N_STAGES).aqueous).mean(axis=0)
    direction = np.random.default_rng(2).normal(size=len(departures.weights))

    def values(step):
        moved = departures.with_weights(departures.weights + step * direction)
        return getattr(moved, method)(mean_features).values

    slopes = getattr(departures, method)(mean_features).by_weight
    assert_allclose(slopes @ direction, central_difference(values), rtol=1e-6)


def test_more_families_leave_the_plant_as_it_was():
    few = Departures.none(POINTS, N_STAGES, features.FIRST_ORDER)
    few = few.with_weights(np.random.default_rng(0).normal(0, 0.1, len(few.weights)))
    many, aqueous = few.with_families(list(features.SECOND_ORDER), POINTS), np.ones((3, 12, 4)) / 4
    assert_allclose(
        many.chemistry(POINTS, aqueous).packed(), few.chemistry(POINTS, aqueous).packed()
    )


def test_a_floor_adds_its_own_size_to_the_impurity_and_has_the_right_slopes():
    solution, floors = solve(POINTS, N_STAGES), np.array([0.02, 0.005])
    floored = products.with_floors(solution, floors, EXTRACTED)
    assert_allclose(floored.organic.sum(axis=2), 1)
    organic_impurity = solution.organic[:, -1, :2].sum(axis=1)
    assert_allclose(floored.organic[:, -1, :2].sum(axis=1), 0.02 + 0.98 * organic_impurity)
    assert_allclose(floored.aqueous[:, 1:], solution.aqueous[:, 1:])

    slopes = products.floor_slopes(solution, WANTED, floors, EXTRACTED)
    for product, direction in enumerate(np.eye(2)):

        def by_floor(step, direction=direction):
            moved = floors + step * direction
            return WANTED.logits(products.with_floors(solution, moved, EXTRACTED))

        assert_allclose(slopes.by_floor[..., product], central_difference(by_floor), atol=1e-5)

    def logits(step, floors):
        moved = solve(POINTS.exporting(POINTS.export + step), N_STAGES)
        return WANTED.logits(products.with_floors(moved, floors, EXTRACTED))

    with_floor = central_difference(lambda step: logits(step, floors))
    without = central_difference(lambda step: logits(step, np.zeros(2)))
    assert_allclose(slopes.by_logit * without, with_floor, rtol=1e-5)


def test_only_an_assay_of_a_products_impurity_can_verify_it():
    names = {
        "organic_12": "organic",
        "organic_12_Ce": "organic",
        "aqueous_1_Pr": "aqueous",
        "aqueous_1_LaCe": "aqueous",
        "aqueous_1_La": "",
        "aqueous_1_Nd": "",
        "organic_12_Nd_in_PrNd": "",
        "organic_12_Ce_in_LaCe": "",
        "aqueous_12": "",
    }
    wanted = Quantities.named(list(names), POINTS.elements, ["Pr", "Nd"], N_STAGES)
    organic, aqueous = products.impurity_columns(wanted, EXTRACTED, N_STAGES)
    found = np.select([organic, aqueous], ["organic", "aqueous"], "")
    assert found.tolist() == list(names.values())


def test_the_purest_assay_counts_a_bound_only_on_its_pure_side():
    assays = read_assays(pd.DataFrame({"organic_12": [0.99, ">0.9999", "<0.999999", None]}))
    column = assays.values[:, 0], assays.side[:, 0]
    check = products.ProductCheck.of(*column, np.full(4, np.nan), knee=1e-5, floor=0.0)
    assert check.purest == pytest.approx(1e-4) and not check.verified


@pytest.fixture(scope="module")
def linear():
    """Seven rows of three assays, with five weights; and the same as one dense system."""
    rng = np.random.default_rng(3)
    model = LinearModel(
        rng.normal(size=(7, 3)), rng.normal(size=(7, 3, 5)), rng.normal(size=(7, 3))
    )
    design = np.hstack([model.by_weight.reshape(21, 5), block_diag(*model.by_export[:, :, None])])
    return model, design, rng.uniform(0.5, 2, 5), rng.uniform(0.1, 3, 7)


def test_integrating_out_the_exports_matches_a_dense_solve(linear):
    model, design, prior_sd, export_variance = linear
    variances = np.append(prior_sd**2, export_variance)
    covariance = np.linalg.inv(design.T @ design + np.diag(1 / variances))
    mean = covariance @ design.T @ model.target.ravel()

    posterior = model.normal_equations(export_variance).posterior(prior_sd)
    assert_allclose(posterior.mean, mean[:5])
    assert_allclose(posterior.covariance, covariance[:5, :5])
    errors = model.export_variance(export_variance) * model.export_score(posterior.mean)
    assert_allclose(errors, mean[5:])


def test_the_posterior_stays_finite_when_rounding_spoils_the_equations():
    spoiled = NormalEquations(np.array([[1e18, 1e18], [1e18, 0.99e18]]), np.ones(2))
    posterior = spoiled.posterior(np.ones(2))
    assert np.isfinite(posterior.log_occam) and (posterior.sd <= 1).all()


def log_likelihood(linear, prior_sd):
    model, design, _, export_variance = linear
    covariance = design * np.append(prior_sd**2, export_variance) @ design.T + np.eye(21)
    return stats.multivariate_normal(cov=covariance).logpdf(model.target.ravel())


def test_the_odds_for_some_weights_are_a_ratio_of_marginal_likelihoods(linear):
    model, _, prior_sd, export_variance = linear
    equations, without = model.normal_equations(export_variance), prior_sd * [1, 0, 1, 0, 1]
    posterior, absent = equations.posterior(prior_sd), np.array([1, 3])
    ratio = log_likelihood(linear, prior_sd) - log_likelihood(linear, without)
    assert posterior.log_odds_against_zero(absent) == pytest.approx(ratio)
    assert_allclose(posterior.with_zero(absent).mean, equations.posterior(without).mean, atol=1e-12)

    whole = log_likelihood(linear, prior_sd) - log_likelihood(linear, 0 * prior_sd)
    assert equations.right @ posterior.mean / 2 + posterior.log_occam == pytest.approx(whole)


def test_mackays_updates_find_the_likeliest_prior(linear):
    model, design, _, export_variance = linear
    model = replace(model, target=model.target + model.by_weight @ [2, -1, 3, 0.5, -2])
    linear = model, design, None, export_variance
    best = minimize_scalar(lambda sd: -log_likelihood(linear, np.full(5, sd)), bounds=(0.01, 20)).x
    prior, free = Prior.of("all", np.ones(5)), GroupHyperprior(0, np.full(5, np.inf))
    tuned = model.normal_equations(export_variance).tuned_posterior(prior, prior.sd, free, 30)
    assert_allclose(tuned.prior_sd, best, rtol=1e-4)


@pytest.mark.parametrize("noisy_meters", [0, 1])
def test_leaving_a_row_out_matches_fitting_without_it(linear, noisy_meters):
    model, _, prior_sd, export_variance = linear
    export_variance = export_variance * noisy_meters

    def residuals(weights):
        errors = model.export_variance(export_variance) * model.export_score(weights)
        return model.target - model.by_weight @ weights - model.by_export * errors[:, None]

    posterior = model.normal_equations(export_variance).posterior(prior_sd)
    found = model.leave_one_row_out(
        residuals(posterior.mean), posterior.covariance, export_variance
    )
    for row in range(7):
        rest = np.arange(7) != row
        others = LinearModel(model.target[rest], model.by_weight[rest], model.by_export[rest])
        refit = others.normal_equations(export_variance[rest]).posterior(prior_sd)
        assert_allclose(found.residual[row], residuals(refit.mean)[row])
        if not noisy_meters:
            slopes = model.by_weight[row]
            assert_allclose(found.doubt[row], np.diag(slopes @ refit.covariance @ slopes.T))


def test_the_noises_scale_has_an_inverse_and_the_stated_slope():
    fractions, knees = np.array([[1e-7], [0.003], [0.5], [0.999]]), np.array([1e-6, 0.01, 100])
    back = noise.from_scale(noise.to_scale(fractions, knees), knees)
    assert_allclose(back, np.tile(fractions, 3), rtol=1e-6)
    slopes = central_difference(lambda step: noise.to_scale(fractions + step, knees), 1e-9)
    assert_allclose(noise.scale_slope(fractions, knees), slopes, rtol=1e-4)


def test_a_bound_counts_by_its_probability():
    assays = Assays(["a", "b", "c"], np.full((1, 3), 0.3), np.array([[0, -1, 1]]))
    level = noise.ColumnNoise(np.full(3, noise.LINEAR_KNEE), sd=np.full(3, 0.02 * 0.01))
    logits = np.full((1, 3), np.log(0.31 / 0.69))
    found = level.residuals(assays, logits)
    exact, below, above = found.values[0]
    assert exact == pytest.approx(-1, rel=1e-3)
    assert_allclose(np.exp(-np.square([below, above]) / 2), [ndtr(-1), ndtr(1)], rtol=1e-3)
    slopes = central_difference(lambda step: level.residuals(assays, logits + step).values)
    assert_allclose(found.by_logit, -slopes, rtol=1e-5)


def test_the_cost_is_students_t_and_the_weights_give_its_slope():
    residuals, student = np.array([-30, -1, 0.2, 4.0]), stats.t(noise.DEGREES_OF_FREEDOM)
    assert_allclose(noise.cost(residuals), student.logpdf(0) - student.logpdf(residuals))
    slopes = central_difference(lambda step: noise.cost(residuals + step))
    assert_allclose(noise.robust_weight(residuals) ** 2 * residuals, slopes, rtol=1e-6)


@pytest.mark.parametrize(("absolute", "knees"), [(0, (0, 1e-6)), (1e-4, (2e-4, 0.02))])
def test_the_knee_is_where_a_products_noise_stops_being_relative(absolute, knees):
    rng = np.random.default_rng(4)
    true = np.exp(rng.uniform(np.log(1e-6), np.log(0.05), 300))
    assayed = true + rng.normal(0, np.hypot(0.05 * true, absolute))
    assert knees[0] < noise.likeliest_knee(true, assayed) < knees[1]


def test_the_gaps_posterior_matches_rejection_sampling():
    rng, prior = np.random.default_rng(5), np.array([-0.01, -0.002, 0.0, 0.001, 0.008])
    gaps = np.interp(rng.random(400_000), np.linspace(0, 1, 5), prior)
    gaps = np.where(rng.random(len(gaps)) < 0.02, 0.02 * rng.standard_cauchy(len(gaps)), gaps)
    kept = gaps[rng.random(len(gaps)) < np.exp(-(((gaps - 0.004) / 0.003) ** 2) / 2)]
    expected = np.quantile(kept, (np.arange(32) + 0.5) / 32)
    assert_allclose(meters.posterior_gaps(prior, 0.004, 0.003), expected, atol=1e-4)


@pytest.mark.parametrize(("meter_noise", "front_error"), [(0, 0), (0, 0.05), (0.002, 0.05)])
def test_meter_noise_is_told_from_the_models_own_error(meter_noise, front_error):
    rng, flow = np.random.default_rng(6), np.full(300, 2.0)
    gaps = np.exp(rng.uniform(np.log(3e-4), np.log(1e-2), 300))
    information = (100 / gaps) ** 2
    sd = np.sqrt((meter_noise * flow) ** 2 + (front_error * gaps) ** 2 + 1 / information)
    found = meters.likeliest_noise(rng.normal(0, sd) * information, information, flow, gaps)
    assert found == pytest.approx(meter_noise, rel=0.15)


def test_intervals_follow_heavy_tails_and_mixtures():
    rng = np.random.default_rng(7)
    tails = intervals.tails(rng.standard_t(3, 20_000), degrees_of_freedom=1e6)
    errors = intervals.AssayErrors(np.array([noise.LINEAR_KNEE]), np.array([0.02 * 0.01]), tails)
    centres = np.array([0.4, 0.42, 0.5])
    draws = rng.choice(centres, 400_000) + 0.01 * rng.standard_t(3, 400_000)
    for level in (0.02, 0.5, 0.95):
        found = errors.quantile(centres[None, :, None], errors.scatter[None], level)
        assert found.item() == pytest.approx(np.quantile(draws, level), abs=0.001)


def test_a_few_residuals_give_students_interval():
    tails = intervals.tails(np.ones(4), degrees_of_freedom=3)
    assert np.interp(1.645, intervals.DEVIATES, tails) == pytest.approx(2.353, abs=0.01)


def test_the_correction_is_scikit_learns_gaussian_process_and_ignores_pure_noise():
    rng = np.random.default_rng(8)
    inputs, new = rng.normal(size=(60, 2)), rng.normal(size=(9, 2))
    physics, scatter = rng.normal(size=(60, 1)), rng.normal(0, 0.1, (60, 1))
    assert correction.learn(inputs, physics, scatter)[0] is None

    residuals = np.sin(2 * inputs[:, :1]) + scatter
    found, held_out = correction.learn(inputs, physics, residuals)
    assert 0.08 < held_out.std() < 0.2
    order = cdist(found.inputs * found.scale + found.centre, inputs).argmin(axis=1)
    inputs, targets = inputs[order], (residuals - found.intercept - found.slope * physics)[order]
    left = targets - found.kernel(found.inputs, found.inputs) @ found.weights
    kernel = Matern(found.scale / found.kernel.inverse_lengths, nu=1.5)
    peer = GaussianProcessRegressor(kernel, alpha=np.median(left / found.weights), optimizer=None)
    expected = peer.fit(inputs, targets).predict(new) + found.intercept
    assert_allclose(found.shift(new, np.zeros((9, 1)))[:, 0], expected, atol=1e-6)


def test_a_corrected_profile_meets_its_targets_and_still_sums_to_one():
    profiles, assayed = solve(POINTS, N_STAGES).profiles, WANTED.take([1, 2])
    targets = expit(assayed.logits(profiles) + 0.2)
    moved = correction.spread_along(profiles, assayed, targets)
    assert_allclose(assayed.shares(moved), targets)
    assert_allclose([moved.aqueous.sum(axis=2), moved.organic.sum(axis=2)], 1)
    assert_allclose(moved.organic[:, -1], profiles.organic[:, -1])


@pytest.mark.parametrize(
    ("efficiency", "verdict"), [(4e-12, "weak"), (0.3, "weak"), (0.9, "sound"), (3, "cannot tell")]
)
def test_stages_that_are_all_alike_are_sound_only_if_they_are_plausible(efficiency, verdict):
    separations = StageSeparations(np.log(np.full(6, efficiency)), 1e-4 * np.eye(6))
    assert set(separations.table(width=2).verdict) == {verdict}
