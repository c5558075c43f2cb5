from dataclasses import replace

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern, WhiteKernel

from reelib.gaussian_process import GaussianProcess, Hyperprior, Kernel, evidence, smooth, tune

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(30, 3)), RNG.normal(size=(8, 3))
Y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * RNG.normal(size=30)
KERNEL = Kernel(np.array([0.9, 0.3, 0.1]), height=1.3, noise=0.2, slopes=np.full(3, 0.7), offset=2)


@pytest.mark.parametrize("smoothness", [1.5, 3.5])
def test_mean_variance_and_evidence_are_scikit_learns(smoothness):
    kernel = replace(KERNEL, smoothness=smoothness)
    curve = 1.3**2 * Matern(1 / kernel.inverse_lengths, nu=smoothness)
    theirs = curve + 0.7**2 * DotProduct(2 / 0.7) + WhiteKernel(0.2**2)
    peer = GaussianProcessRegressor(theirs, optimizer=None).fit(X, Y)
    mean, sd = peer.predict(NEW, return_std=True)
    process = GaussianProcess.fit(kernel, X, Y)
    assert process.mean(NEW) == pytest.approx(mean)
    assert process.variance(NEW) == pytest.approx(sd**2)
    cost = evidence(kernel, X, Y).cost + len(Y) / 2 * np.log(2 * np.pi)
    assert cost == pytest.approx(-peer.log_marginal_likelihood_value_)


@pytest.mark.parametrize("smoothness", [1.5, 3.5])
@pytest.mark.parametrize("free_scale", [False, True])
def test_the_gradient_matches_finite_differences(smoothness, free_scale):
    kernel, y = replace(KERNEL, smoothness=smoothness), np.c_[Y, X[:, 2] ** 2, 0 * Y]
    for name, gradient in evidence(kernel, X, y, free_scale).gradient.items():
        size = np.asarray(getattr(kernel, name))
        for step, slope in zip(1e-5 * np.eye(size.size), np.ravel(gradient), strict=True):
            moved = [size * np.exp(sign * step).reshape(size.shape) for sign in (1, -1)]
            up, down = (evidence(replace(kernel, **{name: m}), X, y, free_scale) for m in moved)
            assert slope == pytest.approx((up.cost - down.cost) / 2e-5, abs=1e-5), name


def test_tuning_reaches_scikit_learns_optimum():
    free = dict.fromkeys(["height", "noise", "inverse_lengths"], Hyperprior(1e-3, 1e3))
    start = Kernel(np.ones(2), noise=0.3, smoothness=1.5)
    tuned = tune(start, X[:, :2], Y, free)
    peer = GaussianProcessRegressor(1.0 * Matern([1, 1]) + WhiteKernel(0.09)).fit(X[:, :2], Y)
    cost = tuned.cost + len(Y) / 2 * np.log(2 * np.pi)
    assert cost == pytest.approx(-peer.log_marginal_likelihood_value_, abs=1e-3)


def test_held_out_residuals_are_those_of_refits():
    process = GaussianProcess.fit(KERNEL, X, Y, centre=1, scale=2)
    for row in range(3):
        others = GaussianProcess.fit(KERNEL, np.delete(X, row, 0), np.delete(Y, row), 1, 2)
        assert process.held_out_residuals()[row] == pytest.approx(Y[row] - others.mean(X)[row])
        assert process.held_out_sd()[row] ** 2 == pytest.approx(others.variance(X)[row])


def test_smoothing_picks_each_columns_best_noise():
    y, variances = np.c_[Y, RNG.normal(size=30)], np.array([1e-4, 0.04, 100])
    smoothed = smooth(KERNEL, X, y, variances)
    for output, column in enumerate(y.T):
        fits = [GaussianProcess.fit(replace(KERNEL, noise=v**0.5), X, column) for v in variances]
        best = min(fits, key=lambda fit: np.square(fit.held_out_residuals()).sum())
        assert smoothed.weights[:, output] == pytest.approx(best.weights)
        assert smoothed.held_out_residuals[:, output] == pytest.approx(best.held_out_residuals())
