import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.color import rgb2hsv
from skimage.feature import graycomatrix, graycoprops

from reelib.papers import features

seeded = settings(derandomize=True, deadline=None, max_examples=25)


@seeded
@given(st.integers(0, 999), st.integers(0, 60), st.integers(1, 40), st.integers(2, 30))
def test_texture_matches_scikit_image(seed, darkest, span, rows):
    grey = np.random.default_rng(seed).integers(darkest, darkest + span, (rows, 17), np.uint8)
    p = graycomatrix(grey, [1], np.radians([0, 45, 90, 135]), 100, symmetric=True, normed=True)
    ours = features.texture_features(grey)
    assert ours.pop("autocorrelation") == pytest.approx(
        np.einsum("i,j,ijda", np.arange(100), np.arange(100), p, optimize=False).mean()
    )
    for name, value in ours.items():
        expected = graycoprops(p, "ASM" if name == "energy" else name).mean()
        assert value == pytest.approx(expected, abs=1e-9), name


def test_texture_over_the_whole_8_bit_range():
    stripes = np.tile(np.array([0, 255], np.uint8), (8, 4))
    assert features.texture_features(stripes)["contrast"] == pytest.approx(0.75 * 255**2)


@seeded
@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_colour_matches_other_libraries(rgb):
    pixel = np.array([[rgb]], np.uint8)
    h, s, v, *yuv = features.colour_features(pixel).values()
    np.testing.assert_allclose([h / 360, s, v], rgb2hsv(pixel)[0, 0], atol=1e-9)
    # The paper's YUV is JPEG's YCbCr.
    np.testing.assert_allclose(
        yuv, cv2.cvtColor(pixel, cv2.COLOR_RGB2YCrCb)[0, 0, [0, 2, 1]], atol=1
    )


def test_pixels_on_both_sides_of_red_average_to_red():
    assert (
        features.colour_features(np.array([[[200, 90, 100], [200, 100, 90]]], np.uint8))["h"] == 0
    )


@seeded
@given(st.floats(0, 360), st.floats(1, 300))
def test_unwrapping_keeps_an_arc_of_hues_in_order(start, span):
    arc = start + np.linspace(0, span, 20)
    unwrapped = features.unwrap_hue(arc % 360, features.hue_cut(arc % 360))
    np.testing.assert_allclose(np.diff(unwrapped), np.diff(arc), atol=1e-9)


@pytest.mark.parametrize("box", [(10, 20, 2, 2), (10, 20, 30, 50), (0, 0, 400, 300)])
def test_the_crop_holds_only_the_box_and_the_filter_drops_specks(box):
    x, y, width, height = box
    rgb = np.zeros((300, 400, 3), np.float32)
    rgb[y : y + height, x : x + width] = 0.4
    square = features.crop(rgb, box)
    square[5::9, 5::9] = 255
    np.testing.assert_allclose(features.denoise(square), np.full((128, 128, 3), 102), rtol=1e-5)
