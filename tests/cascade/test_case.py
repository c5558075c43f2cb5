import numpy as np
import pytest

from reelib.cascade.case import chain, cut_index
from reelib.cascade.front import FrontCoordinate

HEAVY = ["feed_Y", "feed_Tm", "feed_Er", "feed_Ho"]


@pytest.mark.parametrize(
    ("betas", "order", "expected"),
    [
        ([], None, "Ho Y Er Tm"),
        (["beta_Er_Y"], None, "Ho Y Er Tm"),
        (["beta_Ho_Y"], None, "Y Ho Er Tm"),
        (["beta_Y_Tm"], None, "Ho Er Tm Y"),
        (["beta_Er_Ho", "beta_Y_Er", "beta_Tm_Y"], None, "Ho Er Y Tm"),
        ([], ["Y", "Dy", "Ho", "Er", "Tm"], "Y Ho Er Tm"),
    ],
)
def test_the_order_follows_the_betas_then_the_given_order_then_p507(betas, order, expected):
    assert chain(HEAVY + betas, need_betas=False, order=order) == tuple(expected.split())


@pytest.mark.parametrize(
    ("betas", "order"),
    [
        (["beta_Er_Y", "beta_Y_Er"], None),
        (["beta_Er_Y", "beta_Tm_Y"], None),
        (["beta_Er_Y", "beta_Er_Ho"], None),
        (["beta_Lu_Tm"], None),
        (["beta_Y_Ho"], ["Y", "Ho", "Er", "Tm"]),
        ([], ["Ho", "Er", "Tm"]),
    ],
)
def test_an_order_that_contradicts_itself_is_refused(betas, order):
    with pytest.raises(ValueError, match="least to most extractable"):
        chain(HEAVY + betas, need_betas=False, order=order)


def test_the_extracted_elements_must_top_the_order():
    assert cut_index(["Ho", "Y", "Er"], ["Er", "Y"]) == 1
    for extracted in (["Y"], ["Ho", "Y", "Er"], [], ["Tm"]):
        with pytest.raises(ValueError, match="Ho < Y < Er; choose Er or Y,Er"):
            cut_index(["Ho", "Y", "Er"], extracted)


def test_the_fronts_coordinate_inverts_and_has_the_right_slope():
    front, export = FrontCoordinate(cut=np.array(0.25), scale=1e-5), np.array([0.1, 0.25001, 0.3])
    position = front.position(export)
    np.testing.assert_allclose(front.export(position), export)
    difference = (front.export(position + 1e-4) - front.export(position - 1e-4)) / 2e-4
    np.testing.assert_allclose(front.slope(position), difference, rtol=1e-6)
