"""Scenes other than a large cuvette on a panel: finding the sample, boxes and reference cards."""

from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import reelib
from reelib.metrics import rmse
from reelib.photo import ColorSensor, VirtualBench, refusals
from reelib.photo.decoding import BOX_COLUMNS

BENCH = VirtualBench(size=(320, 240), bubbles=1, bands={"dye": [(520, 0.6, 120)]})
SCENES = {
    "tube": {"scene": "front-lit", "clutter": 3},
    "disc": {"scene": "dark-field", "clutter": 2, "auto_exposure": True},
    "strip": {"scene": "strip", "clutter": 4, "contrast": 0.5},
    "narrow cuvette": {"cuvette": "narrow", "clutter": 5},
}


def shoot(folder, count, seed=0, **changes):
    amounts = np.random.default_rng(seed).permutation(np.linspace(0.05, 1, count))
    bench = replace(BENCH, **changes)
    return bench.photograph(pd.DataFrame({"dye_mol_l": amounts}), folder, seed, boxes=True)


def centres(sensor, photos):
    def centre(photo, used):
        return photo.step * np.argwhere(used.sample).mean(axis=0)[::-1]

    return np.array(sensor.map_regions(photos, centre)[0])


@pytest.mark.parametrize("scene", SCENES)
def test_the_sample_is_found_and_followed(tmp_path, scene):
    train, test = shoot(tmp_path, 12, **SCENES[scene]), shoot(tmp_path, 8, 1, **SCENES[scene])
    sensor = ColorSensor().fit(train[["photo"]], train["dye_mol_l"])
    reelib.save(sensor, tmp_path / "sensor.reelib")
    sensor = reelib.load(tmp_path / "sensor.reelib")
    across, down = centres(sensor, test[["photo"]]).T
    assert ((test.x <= across) & (across <= test.x + test.width)).all()
    assert ((test.y - 5 <= down) & (down <= test.y + test.height)).all()
    assert rmse(test["dye_mol_l"], sensor.predict(test[["photo"]])) < 0.05


@pytest.mark.parametrize("scene", ["tube", "disc", "strip"])
def test_the_fit_stops_when_nothing_follows_the_assay(tmp_path, scene):
    photos = shoot(tmp_path, 12, **SCENES[scene])
    with pytest.raises(refusals.NeedsBox, match="the sample was not found"):
        ColorSensor().fit(photos[["photo"]], np.random.default_rng(5).random(12))


def test_daylight_that_fades_as_the_assays_rise_is_not_taken_for_the_sample(tmp_path):
    blank = pd.DataFrame({"dye_mol_l": [0.0]})
    benches = [replace(BENCH, **SCENES["strip"], drift=0, exposure=0.6 - k / 200) for k in range(9)]
    photos = pd.concat(bench.photograph(blank, tmp_path, k) for k, bench in enumerate(benches))
    with pytest.raises(refusals.NeedsBox):
        ColorSensor().fit(photos, np.arange(9))


def test_a_photo_of_something_else_is_refused(tmp_path):
    train = shoot(tmp_path, 10, **SCENES["strip"])
    sensor = ColorSensor().fit(train[["photo"]], train["dye_mol_l"])
    turned, bare = tmp_path / "turned.png", tmp_path / "bare.png"
    cv2.imwrite(turned, cv2.rotate(cv2.imread(train["photo"][0]), cv2.ROTATE_90_CLOCKWISE))
    cv2.imwrite(bare, np.full((240, 320, 3), 140, np.uint8))
    assert list(sensor.check(pd.DataFrame({"photo": [turned, bare]}))) == [refusals.MOVED] * 2


def test_a_rack_needs_boxes_and_takes_them_by_name(tmp_path):
    photos = shoot(tmp_path, 25, scene="rack").assign(box=list("ABCDE") * 5)
    named, y = photos[["photo", "box"]], photos["dye_mol_l"]
    for box in (None, (80, 130, 10, 40)):
        with pytest.raises(refusals.NeedsBox, match="row 0: the photo .* several different assays"):
            ColorSensor(box=box).fit(named, y)
    boxes = {row.box: (row.x, row.y, row.width, row.height) for row in photos.itertuples()}
    sensor = ColorSensor(box=boxes).fit(named[:20], y[:20])
    assert sensor.predict(named[20:]) == pytest.approx(y[20:], abs=0.04)
    by_row = ColorSensor().fit(photos[:20], y[:20])
    assert by_row.predict(photos[20:]) == pytest.approx(sensor.predict(named[20:]))
    assert list(by_row.check(named[:1])) == [refusals.NO_BOX]


def test_a_card_cancels_the_lamps_drift(tmp_path):
    bench = replace(
        BENCH, scene="strip", drift=0.15, exposure=0.5, bands={"dye": [(550, 0.5, 1e9)]}
    )
    photos = bench.photograph(
        pd.DataFrame({"dye_mol_l": np.arange(24) % 11 / 10}), tmp_path, 0, True
    )
    y = photos["dye_mol_l"]
    bare, carded = (
        ColorSensor(False, reference=card).fit(photos[:14], y[:14]) for card in (None, bench.card)
    )
    errors = [rmse(y[14:], sensor.predict(photos[14:])) for sensor in (bare, carded)]
    assert errors[1] < min(0.03, errors[0] / 2)
    with pytest.raises(ValueError, match="fitted with a reference card"):
        carded.set_params(reference=None).predict(photos)


def test_a_coloured_neighbour_is_not_another_lamp(tmp_path):
    plate = np.full((300, 900, 3), 200, np.uint8)
    plate[:130, 760:] = 150, 190, 235
    amounts = np.linspace(0, 1, 11)
    wells = pd.DataFrame({"x": 30 + 80 * np.arange(11), "y": 50, "width": 16, "height": 16})
    plate[np.arange(300) % 10 < 2] = 120  # ribs, which leave no even panel
    for x, amount in zip(wells["x"], np.roll(amounts, 5), strict=True):
        plate[46:70, x - 4 : x + 20] = 200, 200 - 120 * amount, 200
    cv2.imwrite(tmp_path / "plate.png", plate)
    wells["photo"] = tmp_path / "plate.png"
    sensor = ColorSensor().fit(wells[:9], np.roll(amounts, 5)[:9])
    assert refusals.LAMP not in sensor.check(wells)


# A strip's error is mostly its pad's uneven uptake, which no model can remove.
@pytest.mark.parametrize(("scene", "most"), [("tube", 0.9), ("strip", 1.1)])
def test_with_boxes_against_a_ridge_on_the_mean_colour(tmp_path, scene, most):
    photos = shoot(tmp_path, 32, **SCENES[scene], auto_exposure=True, path_cm=2)
    boxes, y = photos[BOX_COLUMNS].to_numpy(), photos["dye_mol_l"]
    means = [
        cv2.imread(path)[top : top + height, left : left + width].mean(axis=(0, 1))
        for path, (left, top, width, height) in zip(photos["photo"], boxes, strict=True)
    ]
    colours, ratios = np.array(means), []
    for rest, known in KFold(4).split(y):
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 3, 22)))
        theirs = ridge.fit(colours[known], y[known]).predict(colours[rest])
        ours = ColorSensor(False).fit(photos.loc[known], y[known]).predict(photos.loc[rest])
        ratios.append(rmse(y[rest], ours) / rmse(y[rest], theirs))
    assert np.mean(ratios) < most


def test_a_boxed_sample_is_still_read_where_its_backdrop_is_broken_up(tmp_path):
    photos = shoot(tmp_path, 13, scene="front-lit", file_format="png")
    sensor, last = ColorSensor().fit(photos[:12], photos["dye_mol_l"][:12]), photos.iloc[12]
    pixels = cv2.imread(last.photo)
    pixels[:, : last.x - 10][::6] //= 2  # tiles to its left, so no even backdrop is around it
    cv2.imwrite(last.photo, pixels)
    assert sensor.scene_.on_panel and not sensor.photometer_.measure_table(photos[12:])[0].on_panel
    assert sensor.predict(photos[12:]) == pytest.approx(last.dye_mol_l, abs=0.05)
