import numpy as np
from numpy.testing import assert_allclose
from sklearn import metrics

from reelib.metrics import errors, rmse


def test_the_measures_match_scikit_learn():
    truth, predicted = np.random.default_rng(0).uniform(1, 2, (2, 30, 3))
    found = errors(truth, predicted).mean()
    assert_allclose(found.MAE, metrics.mean_absolute_error(truth, predicted))
    assert_allclose(found.R2, metrics.r2_score(truth, predicted))
    assert_allclose(found.MeanRE, 100 * metrics.mean_absolute_percentage_error(truth, predicted))
    assert_allclose(rmse(truth, predicted), metrics.root_mean_squared_error(truth, predicted))


def test_a_missing_assay_is_left_out_but_a_refused_row_is_not():
    assert rmse([1.0, np.nan], [3.0, 50.0]) == 2
    assert np.isnan(rmse([1.0, 2.0], [1.0, np.nan]))
