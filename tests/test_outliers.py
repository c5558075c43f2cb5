import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import mahalanobis

from reelib import outliers


def test_a_range_passes_new_rows_of_its_kind_and_no_change_of_a_constant():
    rng = np.random.default_rng(0)
    seen = outliers.Range.of(np.c_[rng.uniform(size=12), np.full(12, 30.0)])
    assert not seen.outside(np.c_[rng.uniform(size=1000), np.full(1000, 30.0)]).any()
    assert seen.outside(np.array([[2.0, 30], [0.5, 31]])).tolist() == [[1, 0], [0, 1]]


def test_an_ellipsoid_measures_scipys_mahalanobis_distance():
    rng = np.random.default_rng(0)
    root, centre, points = rng.normal(size=(3, 3)), rng.normal(size=3), rng.normal(size=(5, 3))
    region = outliers.Ellipsoid(centre, root @ root.T)
    expected = [mahalanobis(point, centre, root @ root.T) ** 2 for point in points]
    assert region.contributions(points).sum(axis=1) == pytest.approx(expected)


def test_inputs_never_seen_together_are_novel():
    rng = np.random.default_rng(0)
    first = rng.normal(size=200)
    tied = np.c_[first, first + 0.05 * rng.normal(size=200)]
    region = outliers.leave_one_out_ellipsoid(tied)
    assert not region.outside(tied).any()
    assert region.outside(np.array([[1.0, 1.0], [1.0, -1.0]])).tolist() == [False, True]


def test_hotellings_region_has_the_false_alarm_rate_asked_for():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(400):
        region = outliers.hotelling_ellipsoid(rng.normal(size=(10, 3)), 0, false_alarms=0.1)
        alarms.append(region.outside(rng.normal(size=(50, 3))).mean())
    assert np.mean(alarms) == pytest.approx(0.1, abs=0.015)
    assert outliers.hotelling_ellipsoid(rng.normal(size=(4, 3)), 0) is None


def test_a_point_off_a_curved_sheet_is_novel_though_inside_the_cloud():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 400)) * [[2], [1]]
    points = np.c_[a, b, 0.1 * a**2]
    sheet, lifted = outliers.Surface.through(points, 0.002), np.array([[0, 0, 0.1]])
    assert not sheet.outside(points).any()
    assert sheet.outside(lifted) and not outliers.hotelling_ellipsoid(points, 0).outside(lifted)


def test_robust_scales_agree_with_scipy_and_ignore_wild_values():
    values = np.random.default_rng(0).normal(0, [1, 10], (4000, 2))
    centred = values - np.median(values, axis=0)
    expected = stats.median_abs_deviation(values, scale="normal")
    assert outliers.robust_scale(centred, 0.5) == pytest.approx(expected)
    values[:20, 0], values[20, 1] = 8, np.nan
    assert outliers.robust_scale(values) == pytest.approx([1, 10], rel=0.05)
    assert np.argwhere(outliers.robust_outliers(values)).tolist() == [[row, 0] for row in range(20)]
    assert not outliers.robust_outliers(values, least_scale=2).any()


def test_only_an_assay_that_the_others_rule_out_is_mistyped():
    y = np.random.default_rng(0).normal(size=30)

    def from_the_others(i):
        others = np.delete(y, i)
        return others.mean(), others.var(ddof=1)

    assert outliers.worst_deleted_residual(y, range(30), from_the_others) is None
    y[7] = 50
    assert outliers.worst_deleted_residual(y, range(30), from_the_others) == 7
    assert outliers.worst_deleted_residual(y[:9], range(9), from_the_others) is None
