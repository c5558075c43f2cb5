"""The calibration's parts, on colours from Beer's law with no photos."""

import numpy as np
import pytest
from scipy import stats

from reelib.metrics import rmse
from reelib.photo import curve
from reelib.photo.calibration import Calibration
from reelib.photo.colours import Colours, slopes

PER_CENT, AMOUNT = np.array([0.0, 100.0]), np.array([0.0, np.inf])
WHITE = np.log([0.6, 0.62, 0.58])


def mixtures(count, seed):
    """Two solutes whose bands saturate, at strengths from 0.8 to 1.2."""
    rng = np.random.default_rng(seed)
    share, total = rng.permutation(np.linspace(0, 1, count)), rng.uniform(0.8, 1.2, count)
    depths = np.log1p(15 * total[:, None] * np.column_stack([1 - share, share])) / 4
    transmittance = -depths @ [[0.3, 0.1, 1.0], [0.3, 0.8, 0.1]] + rng.normal(0, 5e-4, (count, 3))
    return Colours.of(transmittance + WHITE, np.tile(WHITE, (count, 1))), 100 * share


def read(calibration, colours):
    return calibration.estimate(colours, np.zeros(len(colours), bool), np.zeros(len(colours)))


def test_a_colour_gives_back_the_light_that_it_was_made_from():
    liquid, white = np.random.default_rng(0).normal(size=(2, 4, 3))
    colours = Colours.of(liquid, white)
    assert colours.light == pytest.approx(liquid)
    squares = slopes(lambda c: np.square(c.transmittance).sum(axis=1), colours)
    assert squares == pytest.approx(2 * (liquid - white), abs=1e-3)


def test_the_evidence_of_a_logit_form_is_a_density_of_the_assays():
    colours, y = mixtures(20, 0)
    member, cost = curve._fit_member(
        curve.Form("levels", 3, True, logit=True), colours, y, PER_CENT
    )
    process, (low, high) = member.process, member.ends

    def standardised(values):
        return (np.log((values - low) / (high - values)) - process.centre) / process.scale

    plain_cost = curve.regress(process.x, standardised(y))[1]
    jacobian = (standardised(y + 1e-6) - standardised(y - 1e-6)) / 2e-6 * y.std()
    assert cost == pytest.approx(plain_cost - np.log(jacobian).sum(), abs=1e-2)


def test_limits_help_where_the_bands_saturate():
    (known, y), (new, truth) = mixtures(30, 0), mixtures(200, 1)
    bounded, free = (
        rmse(truth, curve.Curve.fit(known, y, limits).mean(new)) for limits in (PER_CENT, AMOUNT)
    )
    assert bounded < free


def test_a_straight_lines_interval_is_near_that_of_least_squares():
    rng = np.random.default_rng(0)
    x = np.linspace(0.1, 1, 60)
    y = 10 * x + rng.normal(0, 0.2, 60)
    colours = Colours.of(-np.outer(x, [0.2, 1, 0.4]), np.zeros((60, 3)))
    line, estimate = stats.linregress(x, y), read(Calibration.fit(colours, y, AMOUNT), colours)
    fitted = line.intercept + line.slope * x
    assert estimate.value == pytest.approx(fitted, abs=0.1)
    assert np.median(estimate.scale) == pytest.approx(np.std(y - fitted, ddof=2), rel=0.15)


def test_a_known_change_of_lamp_is_undone():
    (known, y), (five, assays), (new, truth) = mixtures(40, 0), mixtures(5, 2), mixtures(50, 1)
    mixing = np.array([[1.05, 0.02, 0], [0, 0.93, 0.03], [0.02, 0, 1.12]])

    def relit(colours):
        return Colours(colours.transmittance @ mixing, colours.white + 0.2)

    calibration = Calibration.fit(known, y, PER_CENT)
    mended = calibration.relit(relit(five), assays)
    before, after = (rmse(truth, read(c, relit(new)).value) for c in (calibration, mended))
    assert after < before / 5
