"""The square-root filter's parts, against the textbook's dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from reelib.cascade.kernels import likelihood, square_root
from reelib.cascade.twin.filter import Filter, copy
from reelib.cascade.twin.reading import read_history


def a_belief(rank=6, rows=6):
    """Two columns of jumps, three of slopes and nine of spread."""
    columns = np.zeros((rows, 16))
    columns[:, :14] = np.random.default_rng(0).normal(0, 0.3, (rows, 14))
    return square_root.Belief(
        np.zeros(rows),
        columns,
        4,
        5,
        rank,
        np.array([14]),
        np.zeros(2),
        np.zeros(1, int),
        np.ones(3),
    )


@pytest.mark.parametrize("learning", [False, True])
def test_an_update_is_kalmans(learning):
    belief, slope, miss = a_belief(), np.arange(6.0), 0.7
    counted = slice(2 if learning else 5, None)
    covariance = belief.columns[:, counted] @ belief.columns[:, counted].T
    variance = 1 + slope @ covariance @ slope
    gain = covariance @ slope / variance
    square_root.update(belief, slope @ belief.columns, miss / variance, 1 / variance, learning)
    after = belief.columns[:, counted] @ belief.columns[:, counted].T
    np.testing.assert_allclose(belief.state, gain * miss)
    np.testing.assert_allclose(after, covariance - np.outer(gain, slope @ covariance), atol=1e-12)


def test_fewer_columns_keep_the_covariance():
    belief = a_belief()
    before = copy(belief).columns
    square_root.make_room(belief, 5)
    assert belief.in_use[0] == 11
    np.testing.assert_allclose(belief.columns @ belief.columns.T, before @ before.T, atol=1e-9)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_bound_gives_the_moments_of_a_truncated_normal(side):
    miss, variance = 0.8, 2.5
    ends = (miss / variance**0.5, np.inf) if side > 0 else (-np.inf, miss / variance**0.5)
    truncated = stats.truncnorm(*ends, scale=variance**0.5)
    chance, score, curvature = likelihood.score_miss(miss, side, variance)
    assert chance == pytest.approx(np.diff(stats.norm.cdf(ends))[0])
    assert variance * score == pytest.approx(truncated.mean())
    assert variance - variance**2 * curvature == pytest.approx(truncated.var())


@pytest.mark.parametrize(("absolute", "relative"), [(0.003, 0.01), (1e-6, 0.1), (0.002, 0.05)])
def test_the_stabilised_scale_has_the_stated_noise(absolute, relative):
    for share in (0, 1e-4, 0.02, 0.5, 0.9999):
        stated = np.hypot(absolute, relative * share * (1 - share))
        assert 1 / likelihood._stabilised(share, absolute, relative)[1] == pytest.approx(
            stated, rel=0.2
        )


def test_the_gradient_is_the_likelihoods(twin, log):
    model, layout = twin.model_, twin.model_.layout
    history = read_history(log[: 24 * 12], layout.elements, layout.highest_flows)
    direction = (model.fixed.index == "beta_Pr_Ce").astype(float)

    def run(shift, slopes):
        shifted = replace(model, fixed=model.fixed + shift * direction)
        return Filter(shifted, history.columns, slopes).follow(history, history.end)

    none = np.zeros((len(direction), 0))
    up, down = (run(shift, none).innovations.log_density.sum() for shift in (0.031, 0.029))
    # The gradient leaves out how the gains depend on the parameter, which averages to nothing.
    assert run(0.03, direction[:, None]).gradient[0] == pytest.approx((up - down) / 0.002, rel=0.2)
