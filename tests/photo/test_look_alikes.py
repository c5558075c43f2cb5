"""With no box, nothing beside the sample may be read in its place. The photos are drawn here."""

import cv2
import numpy as np
import pandas as pd
import pytest

from reelib.photo import ColorSensor

ABSORBANCE = np.array([0.004, 0.012, 0.002])  # in each channel, for a unit of content
STANDARDS = np.linspace(40, 90, 12)


def drawn(folder, scene, contents, **changes):
    paths = []
    for k, content in enumerate(contents):
        random = np.random.default_rng([k, int(content)])
        light = np.full((300, 400, 3), 0.7)
        shift = random.integers(-5, 6) + changes.get("shift", 0)
        for (x, y, width, height), held in scene(content, shift, changes.get("missing", False)):
            light[y - 3 : y + height + 3, x - 3 : x + width + 3] = 0.2
            light[y : y + height, x : x + width] = 0.63 * 10 ** -(held * ABSORBANCE)
        levels = 255 * light ** (1 / 2.2) + random.normal(0, 1, light.shape)
        paths.append(str(folder / f"{len(list(folder.iterdir()))}.png"))
        cv2.imwrite(paths[-1], levels.round().astype(np.uint8))
    return pd.DataFrame({"photo": paths})


def beside_a_comparison(content, shift, _):
    return [((110 + shift, 70, 90, 160), content), ((260, 80, 70, 140), 25)]


def under_a_cap(content, shift, _):
    return [((150 + shift, 100, 100, 160), content), ((155 + shift, 45, 90, 48), 60)]


def in_a_rack(content, shift, missing):
    tubes = [
        ((110 + 70 * k + shift, 90, 30, 120), held) for k, held in enumerate([45, content, 70])
    ]
    return tubes[::2] if missing else tubes


def fitted(folder, scene):
    return ColorSensor().fit(drawn(folder, scene, STANDARDS), STANDARDS)


@pytest.mark.parametrize("scene", [beside_a_comparison, under_a_cap])
def test_a_pale_sample_is_not_passed_over_for_a_coloured_thing(tmp_path, scene):
    sensor = fitted(tmp_path, scene).set_params(refuse=False)
    readings = sensor.predict(drawn(tmp_path, scene, [0, 3, 65]))
    assert readings == pytest.approx([0, 3, 65], abs=8)


@pytest.mark.parametrize("shift", [-60, 40])
def test_a_rack_that_has_moved_is_followed_as_a_whole(tmp_path, shift):
    sensor = fitted(tmp_path, in_a_rack)
    readings = sensor.predict(drawn(tmp_path, in_a_rack, [55, 85], shift=shift))
    assert readings == pytest.approx([55, 85], abs=1)


def test_a_missing_tube_is_not_its_neighbour(tmp_path):
    sensor = fitted(tmp_path, in_a_rack)
    assert sensor.check(drawn(tmp_path, in_a_rack, [55], missing=True))[0]
