import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from reelib.cascade import VirtualPlant, simulate
from reelib.cascade.case import Points, checked_points
from reelib.cascade.kernels import solver
from reelib.cascade.quantities import Quantities
from reelib.cascade.stages import StageSettings
from reelib.cascade.steady import solve

FEED = {"feed_La": 0.30, "feed_Ce": 0.45, "feed_Pr": 0.06, "feed_Nd": 0.19}
BETAS = {"beta_Ce_La": 3.0, "beta_Pr_Ce": 2.0, "beta_Nd_Pr": 1.5}
POINT = FEED | BETAS | {"feed_mode": 0, "feed_stage": 30, "extractant": 2.0, "scrub": 1.75}


def binary(beta, feed_stage, extractant, scrub):
    flows = {"feed_stage": feed_stage, "extractant": extractant, "scrub": scrub, "feed_mode": 0}
    return pd.DataFrame([{"feed_Pr": 0.5, "feed_Nd": 0.5, "beta_Nd_Pr": beta} | flows])


def worst_imbalance(points, aqueous, organic):
    """Xu's stage balances, written out apart from the solver, relative to each element's flow."""
    stage, fed = np.arange(1, aqueous.shape[1] + 1), points.feed_stage[:, None]
    up = points.extractant[:, None] + points.feed_mode[:, None] * (stage >= fed)
    down = points.scrub[:, None] + (1 - points.feed_mode[:, None]) * (stage <= fed)
    up[:, -1], down[:, 0] = points.export, 1 - points.export
    rising, falling = up[..., None] * organic, down[..., None] * aqueous
    inflow = (stage == fed)[..., None] * points.feed[:, None]
    inflow[:, 1:] += rising[:, :-1]
    inflow[:, :-1] += falling[:, 1:]
    counted = np.minimum(aqueous, organic) > 1e-250
    return np.abs(inflow[counted] / (rising + falling)[counted] - 1).max(initial=0)


def test_skogestads_column_a():
    profiles = simulate(binary(1.5, 21, 3.20629, 2.70629), n_stages=40)
    assert_allclose(profiles.aqueous[0, :3, 1], [0.01000004, 0.01426097, 0.01972367], atol=1e-7)
    assert_allclose(profiles.organic[0, -1, 1], 0.98999996, atol=1e-7)


def test_a_sharp_binary_split():
    profiles = simulate(binary(2.0, 24, 1.708645, 1.208194), n_stages=45)
    purities = [profiles.organic[0, -1, 1], profiles.aqueous[0, 0, 0]]
    assert_allclose(purities, [0.998993, 0.999893], atol=2e-6)


def test_the_front_jumps_with_the_scrub():
    cases = pd.DataFrame([POINT | {"scrub": scrub} for scrub in (1.75, 1.76)])
    found = simulate(cases).table(["organic_25"], ["Pr", "Nd"]).organic_25
    assert_allclose(found, [0.010460, 0.753919], atol=1e-6)


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.integers(2, 15), st.integers(2, 300), st.integers(0, 2**32))
def test_every_feasible_case_converges_and_balances(n, n_stages, seed):
    rng, rows = np.random.default_rng(seed), 24
    feed = rng.dirichlet(np.full(n, rng.choice([0.3, 1, 5])), rows) + 1e-12
    feed[::4, rng.integers(n)] = 0
    feed /= feed.sum(axis=1, keepdims=True)
    log_beta = np.exp(rng.uniform(*np.log(np.log([1.02, 10])), (rows, n)))
    log_alpha = log_beta.cumsum(axis=1) - log_beta[:, :1]
    cut = feed[:, ::-1].cumsum(axis=1)[np.arange(rows), rng.integers(0, n - 1, rows)]
    near = cut + rng.choice([-1, 1], rows) * 10 ** rng.uniform(-12, -1, rows)
    export = np.where(rng.random(rows) < 0.4, rng.random(rows), near).clip(1e-4, 1 - 1e-4)
    mode, least = rng.integers(0, 2, rows), 10 ** rng.uniform(-2, 2, rows)
    extractant = least + (1 - mode) * export
    flows = mode, extractant, extractant + mode - export, rng.integers(1, n_stages + 1, rows)
    points = Points(tuple(map(str, range(n))), feed, log_alpha, *flows)

    solution = solve(points, n_stages)

    _, aqueous, organic = solution.profiles
    assert (solution.status == solver.SOLVED).all()
    assert worst_imbalance(points, aqueous, organic) < 1e-9
    ideal = np.exp(log_alpha)[:, None] * aqueous
    assert_allclose(organic, ideal / ideal.sum(axis=2, keepdims=True), rtol=1e-9, atol=1e-250)
    assert_allclose(aqueous.sum(axis=2), 1, atol=1e-10)
    assert not aqueous.transpose(0, 2, 1)[feed == 0].any()


def test_a_real_plant_balances_and_obeys_murphree():
    plant = VirtualPlant()
    solution = plant.solve(checked_points(plant.cases(20), 60))
    _, aqueous, organic = solution.profiles
    assert worst_imbalance(solution.points, aqueous, organic) < 1e-9
    ideal = solution.settings.alpha * aqueous
    ideal /= ideal.sum(axis=2, keepdims=True)
    efficiency = solution.settings.efficiency[:, 1:, None]
    reached = organic[:, :-1] + efficiency * (ideal[:, 1:] - organic[:, :-1])
    assert_allclose(organic[:, 1:], reached, rtol=1e-9)


def test_slopes_match_finite_differences():
    plant = VirtualPlant(coupling=1)
    base = plant.solve(checked_points(plant.cases(4), 60))
    names = ["aqueous_1", "organic_15", "aqueous_33_Pr", "aqueous_40_Nd_in_PrNd", "organic_60"]
    wanted = Quantities.named(names, base.points.elements, plant.extracted, 60)

    def logits(points, settings):
        return wanted.logits(solve(points, 60, settings))

    rng, now = np.random.default_rng(0), base.settings
    alpha, (efficiency, circulation) = (
        rng.normal(0, 1e-6, (4, 60, 4)),
        rng.normal(0, 1e-6, (2, 4, 60)),
    )
    moved = StageSettings(
        now.alpha * np.exp(alpha),
        now.efficiency + efficiency,
        now.circulation * np.exp(circulation),
    )
    slopes, start = base.slopes(wanted), logits(base.points, now)
    expected = np.einsum("rqje,rje->rq", slopes.log_alpha, alpha)
    expected += np.einsum("rqj,rj->rq", slopes.efficiency, efficiency)
    expected += np.einsum("rqj,rj->rq", slopes.log_circulation, circulation)
    assert_allclose(logits(base.points, moved) - start, expected, rtol=1e-3, atol=1e-9)
    shifted = base.points.exporting(base.points.export + 1e-9)
    assert_allclose(logits(shifted, now) - start, slopes.export * 1e-9, rtol=0.05, atol=1e-8)


def test_a_dict_is_one_case_or_a_case_for_each_entry_of_its_lists():
    table = pd.DataFrame([POINT, POINT | {"scrub": 1.76}])
    assert_allclose(simulate(POINT).organic, simulate(table[:1]).organic)
    assert_allclose(simulate(POINT | {"scrub": [1.75, 1.76]}).organic, simulate(table).organic)


def test_a_share_may_be_of_some_elements_only():
    profiles = simulate(POINT)
    _, ce, pr, nd = profiles.aqueous[0, 24]
    names = ["aqueous_25_Nd_in_PrNd", "aqueous_25_PrNd", "aqueous_25_CePr_in_NdPrCe"]
    expected = [nd / (pr + nd), pr + nd, (ce + pr) / (ce + pr + nd)]
    assert_allclose(profiles.table(names).iloc[0], expected)
    for name in ("aqueous_25_Nd_in_LaCe", "aqueous_25_Nd_in_Nd", "aqueous_25_Nd_in_NdSm"):
        with pytest.raises(ValueError, match=f"column {name}"):
            profiles.table([name])


def test_columns_are_found_by_name_and_elements_ordered_by_the_betas():
    cases = pd.DataFrame([POINT])
    shuffled = simulate(cases[cases.columns[::-1]].assign(remark="new ore", feed_tank=3))
    assert shuffled.elements == ("La", "Ce", "Pr", "Nd")
    assert_allclose(shuffled.organic, simulate(cases).organic)


def test_a_batch_gives_each_case_its_own_answer():
    cases = VirtualPlant().cases(300)
    assert_allclose(simulate(cases).aqueous[[0, 299]], simulate(cases.iloc[[0, 299]]).aqueous)
    assert simulate(cases[:0]).aqueous.shape == (0, 60, 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scrub": 2.5}, "column scrub: .* organic fraction of -0.5"),
        ({"extractant": 3.0}, "column extractant: .* between 0 and 1"),
        ({"feed_La": -0.1}, "column feed_La: -0.1 is negative"),
        ({"feed_La": 30}, "column feed_La .* sum to 30.7"),
        ({"feed_La": 0.2801}, "column feed_La .* sum to 0.9801"),
        ({"beta_Nd_Pr": 0.7}, "column beta_Nd_Pr: 0.7 is not from 1"),
        ({"feed_stage": 61}, "column feed_stage: 61 is not a whole number from 1 to 60"),
        ({"feed_stage": 2.5}, "column feed_stage"),
        ({"feed_mode": 2}, "column feed_mode"),
        ({"scrub": np.nan}, "column scrub: is blank"),
        ({"scrub": "high"}, "column scrub: is blank or not a number"),
        ({"organic_fraction": 0.2531}, "column organic_fraction: 0.2531 disagrees"),
        ({"aqueous_fraction": 0.7}, "column aqueous_fraction: 0.7 disagrees"),
    ],
)
def test_an_impossible_case_names_its_row_column_and_cause(change, message):
    with pytest.raises(ValueError, match=f"row b, {message}"):
        simulate(pd.DataFrame([POINT, POINT | change], index=["a", "b"]))


def test_rounded_fractions_are_accepted():
    rounded = POINT | {"scrub": 1.74623, "organic_fraction": 0.254, "feed_La": 0.29}
    assert_allclose(simulate(pd.DataFrame([rounded])).aqueous.sum(axis=2), 1)


def test_a_broken_chain_of_betas_says_what_is_needed():
    with pytest.raises(ValueError, match="such as beta_Ce_La, beta_Pr_Ce, beta_Nd_Pr"):
        simulate(pd.DataFrame([POINT]).drop(columns="beta_Pr_Ce"))


def test_a_front_that_rounding_would_place_is_refused():
    with pytest.raises(ValueError, match="rounding would decide"):
        simulate(binary(5.0, 100, 2.5, 2.0), n_stages=200)


@pytest.mark.parametrize("n_stages", [1, 60.5, 10**9])
def test_a_bad_stage_count_is_refused(n_stages):
    with pytest.raises(ValueError, match="n_stages"):
        simulate(pd.DataFrame([POINT]), n_stages)
