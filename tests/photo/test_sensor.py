import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pillow_heif
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

import reelib
from reelib.metrics import errors, rmse
from reelib.photo import ColorSensor, VirtualBench, drawing, optics, refusals
from reelib.photo.decoding import read_photo, remembering
from reelib.photo.limits import natural_limits
from reelib.photo.regions import find_liquid

BENCH = VirtualBench(size=(320, 240))
DYE = replace(BENCH, bands={"dye": [(520, 0.3, 150)]})


@pytest.fixture(scope="module")
def shoot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")

    def photos(count, seed=1, **changes):
        table = pd.DataFrame({"nd_percent": np.linspace(5, 100, count)})
        table = replace(BENCH, **changes).photograph(table, folder, seed)
        return table.assign(
            assay=table["nd_percent"] + np.random.default_rng(seed).normal(0, 0.1, count)
        )

    return photos


@pytest.fixture(scope="module")
def train(shoot):
    return shoot(63, seed=0)


@pytest.fixture(scope="module")
def sensor(train):
    return ColorSensor().fit(train, train["assay"])


def test_lossless_photos_meet_the_plants_limit(shoot):
    train, test = shoot(63, 0, file_format="png"), shoot(60, file_format="png")
    found = errors(test["nd_percent"], ColorSensor().fit(train, train["assay"]).predict(test))
    assert found["RMSE"].item() <= 0.15 and found["MaxRE"].item() <= 5


def test_intervals_cover_and_good_photos_are_answered(sensor, shoot):
    test = shoot(300)
    table = sensor.predict_table(test)
    assert (table["note"] != "").mean() <= 0.02
    assert 0.85 <= test["assay"].between(table["assay_low"], table["assay_high"]).mean() <= 0.96


@pytest.mark.parametrize(
    ("setup", "limit"),
    [
        ({"camera": "phone", "lamp": "LED-B2", "balanced_for": "LED-B2", "cuvette": "round"}, 0.6),
        ({"contrast": 0.6, "drift": 0.1, "background": "framed"}, 0.8),
        ({"background": "dark", "drift": 0.02}, 0.8),
        ({"background": "none", "drift": 0.02}, 0.8),
        (
            {"exposure": 1.02, "drift": 0.005, "path_cm": 3, "camera": "sigma", "vignetting": 0.02},
            1.0,
        ),
    ],
)
def test_other_benches(shoot, setup, limit):
    train, test = shoot(40, 0, **setup), shoot(20, **setup)
    readings = ColorSensor().fit(train, train["assay"]).predict_table(test)["assay_predicted"]
    assert readings.isna().mean() <= 0.05
    assert rmse(test["nd_percent"][readings.notna()], readings.dropna()) < limit


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"exposure": 1.5}, refusals.CLIPPED),
        ({"exposure": 0.1}, refusals.DARK),
        ({"exposure": 0.01}, refusals.DARK),
        ({"exposure": 0.0}, refusals.DARK),
        ({"path_cm": 0}, refusals.EMPTY),
        ({"haze": 0.2}, refusals.TURBID),
        ({"lamp": "D50"}, refusals.LAMP),
        ({"path_cm": 0.3}, refusals.WEAKER),
        ({"background": "dark"}, refusals.NO_PANEL),
    ],
)
def test_a_bad_photo_is_refused_with_its_cause(sensor, shoot, change, cause):
    photos = shoot(6, **change)
    assert list(sensor.check(photos)) == [cause] * 6
    with pytest.warns(UserWarning, match="6 of 6 rows refused"):
        assert np.isnan(sensor.predict(photos)).all()


@pytest.mark.parametrize("auto_white", [False, True])
def test_five_standards_mend_a_new_lamp(sensor, shoot, auto_white):
    lamp = {"lamp": "LED-B4", "auto_white": auto_white}
    standards, test = shoot(5, 2, **lamp), shoot(30, **lamp)
    mended = sensor.recalibrate(standards, standards["assay"].to_numpy())
    assert rmse(test["nd_percent"], mended.predict(test)) <= 1.5
    assert (sensor.check(test) != "").mean() >= 0.9
    assert (mended.check(shoot(10)) != "").mean() >= 0.8
    assert mended.outputs_ == ["assay"]


def test_a_box_reads_as_the_found_region(sensor, shoot):
    test = shoot(8)
    boxes = [find_liquid(read_photo(path)).box for path in test["photo"]]
    boxed = test.join(pd.DataFrame(boxes, columns=["x", "y", "width", "height"]))
    assert sensor.predict(boxed) == pytest.approx(sensor.predict(test), abs=0.3)


def test_a_photo_saved_again_is_still_read(sensor, shoot, tmp_path):
    test = shoot(12)
    for suffix in (".png", ".jpg", ".heic"):
        copies = [tmp_path / f"{k}{suffix}" for k in test.index]
        for source, copy in zip(test["photo"], copies, strict=True):
            image = Image.open(source).rotate(90, expand=True)
            (pillow_heif.from_pillow(image) if suffix == ".heic" else image).save(copy, quality=95)
        assert rmse(test["nd_percent"], sensor.predict(test.assign(photo=copies))) < 1
        assert (
            test["assay"].between(*sensor.predict_interval(test.assign(photo=copies))).mean() > 0.7
        )


@pytest.mark.parametrize("named", [True, False])
def test_repeat_photos_count_as_one(train, sensor, shoot, named):
    tripled = pd.concat([train] * 3)
    tripled = tripled.assign(sample=tripled.index) if named else tripled
    again, test = ColorSensor().fit(tripled, tripled["assay"]), shoot(5)
    assert again.samples_ == len(train)
    assert np.allclose(again.predict_interval(test), sensor.predict_interval(test), atol=0.01)


def test_no_worse_than_a_straight_line_on_a_dye(tmp_path):
    rng = np.random.default_rng(0)
    photos = DYE.photograph(pd.DataFrame({"dye_mol_l": rng.uniform(0, 1, 55)}), tmp_path)
    light = optics.Photometer().measure_table(photos)[0]
    absorbance, truth = (light.panel - light.liquid)[:, [1]], photos["dye_mol_l"]
    misses = []
    with remembering():
        for noise in rng.normal(0, 0.02, (4, 55)):
            assays = truth + noise
            line = LinearRegression().fit(absorbance[:15], assays[:15]).predict(absorbance[15:])
            readings = ColorSensor().fit(photos[:15], assays[:15]).predict(photos[15:])
            misses.append([rmse(assays[15:], values) for values in (readings, line)])
    ours, theirs = np.mean(misses, axis=0)
    assert ours <= 1.1 * theirs


def test_bad_standards_are_named(train, shoot):
    table = pd.concat([train, shoot(1, exposure=2)], ignore_index=True)
    table.loc[20, "assay"] += 10
    table.loc[30, ["assay", "photo"]] = np.nan, "never read.jpg"
    with pytest.warns(UserWarning, match="Row 20: its assay.*Row 63: the photo is clipped"):
        fitted = ColorSensor().fit(table, table["assay"])
    assert fitted.predict(train[20:21]) == pytest.approx(train["nd_percent"][20], abs=0.6)
    with pytest.raises(ValueError, match="row 30, column photo: there is no file"):
        clone(fitted).fit(table, table["nd_percent"])
    with pytest.raises(ValueError, match="5 usable samples are needed, and there are 3"):
        clone(fitted).fit(train[:3], train["assay"][:3])
    assert fitted.left_out_.values.tolist() == [
        [20, "assay", refusals.MISFIT],
        [63, "", refusals.CLIPPED],
    ]


@pytest.mark.parametrize("every", [2, 3])
def test_a_mistyped_assay_is_caught_among_few(train, every):
    table = train[::every].copy()
    table.loc[42, "assay"] /= 10
    with pytest.warns(UserWarning, match="1 of .* Row 42: its assay"):
        ColorSensor().fit(table, table["assay"])


def test_a_missing_photo_spoils_only_its_row(sensor, train):
    table = sensor.predict_table(train[:2].assign(photo=["gone.jpg", train["photo"][1]]))
    assert table["assay_predicted"].isna().tolist() == [True, False]
    assert "gone.jpg" in table["note"][0]
    assert sensor.predict(train[:0]).shape == (0,)


def test_a_saved_sensor_reads_alike_in_a_light_process(sensor, train, shoot, tmp_path):
    standards = shoot(5, 3)
    mended = sensor.recalibrate(standards, standards["assay"])
    reelib.save(mended, tmp_path / "sensor.reelib")
    code = """import sys, pandas, reelib
print(reelib.load(sys.argv[1]).predict(pandas.DataFrame({"photo": sys.argv[2:]}))[0])
assert not {"tensorflow", "colour", "numba", "matplotlib"} & set(sys.modules)"""
    command = [sys.executable, "-c", code, tmp_path / "sensor.reelib", train["photo"][9]]
    assert float(subprocess.check_output(command)) == mended.predict(train[9:10])[0]


def test_the_drawing_outlines_the_liquid_and_the_panel(sensor, train):
    picture = drawing.pictures(train[:1], sensor)[0][0]
    orange, blue = ((picture == colour).all(axis=2) for colour in ((213, 94, 0), (1, 115, 178)))
    assert blue[:, :3].any() and orange.any() and not orange[:, :80].any()
    assert len(sensor.draw(train[:3])) == 3


def covered_or_refused(sensor, photos, target="assay"):
    table = sensor.predict_table(photos)
    inside = photos[target].between(table[f"{target}_low"], table[f"{target}_high"])
    return (inside | (table["note"] != "")).mean()


@pytest.mark.parametrize(
    "fault", [{"haze": 0.02}, {"shadow": 0.1}, {"stray_light": 0.02}, {"path_cm": 0.6}]
)
def test_a_faint_fault_is_covered_or_refused(sensor, shoot, fault):
    assert covered_or_refused(sensor, shoot(30, **fault)) >= 0.9


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"haze": 0.08}, refusals.TURBID),
        ({"stray_light": 0.04}, refusals.STRAY_LIGHT),
        ({"shadow": 0.3}, refusals.UNEVEN),
        ({"path_cm": 0.5}, refusals.WEAKER),
        ({"path_cm": 2.5}, refusals.STRONGER),
        ({"lamp": "FL2", "auto_white": True}, refusals.ODD),
    ],
)
def test_a_subtler_fault_is_mostly_told_from_the_others(sensor, shoot, fault, cause):
    notes = sensor.check(shoot(16, **fault))
    assert (notes == cause).sum() >= max(6, 0.7 * (notes != "").sum())


def test_intervals_hold_with_five_standards(shoot):
    five, test = shoot(5, 2), shoot(30)
    low, high = ColorSensor(refuse=False).fit(five, five["assay"]).predict_interval(test)
    assert test["assay"].between(low, high).mean() >= 0.86
    assert np.median(high - low) < 50


def test_a_sample_weaker_than_any_standard_is_covered_and_never_negative(tmp_path):
    amounts = np.r_[np.linspace(0.3, 1, 10), np.linspace(0, 0.25, 10)]
    photos = DYE.photograph(pd.DataFrame({"dye_mol_l": amounts}), tmp_path, boxes=True)
    sensor = ColorSensor(refuse=False).fit(photos[:10], photos["dye_mol_l"][:10])
    low, high = sensor.predict_interval(photos[10:])
    assert photos["dye_mol_l"][10:].between(low, high).mean() >= 0.9
    assert low.min() == 0 and high.max() < 0.4


def test_one_sensor_reads_several_targets_with_gaps(tmp_path):
    rng = np.random.default_rng(0)
    amounts = pd.DataFrame(rng.uniform(0.2, 0.8, (45, 2)), columns=["Pr_mol_l", "Nd_mol_l"])
    photos = BENCH.photograph(amounts, tmp_path)
    y = amounts.assign(total_mol_l=amounts.sum(axis=1))
    known = y[:35].mask(rng.random((35, 3)) < 0.1)
    sensor = ColorSensor(refuse=False).fit(photos[:35], known)
    assert sensor.predict(photos[35:]) == pytest.approx(y[35:].to_numpy(), abs=0.05)
    again = sensor.recalibrate(photos[:6], y[:6].iloc[:, ::-1])
    assert again.predict(photos[35:]) == pytest.approx(y[35:].to_numpy(), abs=0.05)
    with pytest.raises(ValueError, match="y needs a column for each of Pr_mol_l, Nd_mol_l"):
        sensor.recalibrate(photos[:6], y["Nd_mol_l"][:6])
    with pytest.raises(ValueError, match="Nd_mol_l: 5 usable samples are needed"):
        sensor.fit(photos[:8], y[:8].assign(Nd_mol_l=y["Nd_mol_l"][:3]))


@pytest.mark.parametrize(
    ("name", "assays", "given", "limits"),
    [
        ("Nd (%)", [5, 100.1], None, (0, 100)),
        ("aqueous_25_Nd", [0.1, 0.9], None, (0, 1)),
        ("pH", [5, 8], None, (0, 14)),
        ("phosphate", [5, 80], None, (0, np.inf)),
        ("nd_fraction", [5, 80], None, (0, np.inf)),
        ("log_ppm", [1, 2], None, (-np.inf, np.inf)),
        ("redox", [-50, 200], None, (-np.inf, np.inf)),
        ("nd", [5, 80], {"nd": (0, 100)}, (0, 100)),
    ],
)
def test_natural_limits(name, assays, given, limits):
    assert natural_limits(name, np.array(assays), given) == limits


def test_readings_stay_within_the_limits(train, shoot):
    sensor = ColorSensor(refuse=False).fit(train[::3], train["nd_percent"][::3])
    assert sensor.predict_interval(shoot(2))[1].max() == 100
    with pytest.raises(ValueError, match="give a low and a high limit that hold every assay"):
        ColorSensor(limits=(0, 1)).fit(train, train["assay"])
