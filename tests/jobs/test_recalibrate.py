import re
import shutil

import numpy as np
import pandas as pd
import pytest

import reelib
from reelib.photo import ColorSensor, VirtualBench
from tests.jobs.photographs import folder_of
from tests.jobs.running import MODELS, run, words


def test_a_job_does_not_overwrite_its_input(tmp_path):
    model = shutil.copy(MODELS / "ColorSensor.reelib", tmp_path / "model.reelib")
    with pytest.raises(ValueError, match="overwrite its input"):
        run("recalibrate", tmp_path, model=model, standards=MODELS / "photos.csv")


def test_a_sensor_is_mended_from_a_folder_and_a_sheet(tmp_path):
    daylight = VirtualBench().photograph(pd.DataFrame({"nd_percent": range(5, 99, 3)}), tmp_path)
    reelib.save(ColorSensor().fit(daylight, daylight[["nd_percent"]]), tmp_path / "old.reelib")
    led, nd = VirtualBench(lamp="LED-B3", exposure=0.5), [5, 30, 55, 80, 99]
    folder = folder_of(tmp_path / "led", [f"{letter}.jpg" for letter in "abcde"], nd, led)
    sheet = pd.DataFrame({"sample": list("ABCDE"), "Nd": nd})
    given = {"model": tmp_path / "old.reelib", "photos": folder, "target": "Nd"}

    text = words(run("recalibrate", tmp_path / "out", standards=sheet, **given))
    mended, old = map(float, re.search(r"RMSE of ([\d.]+),.*? is ([\d.]+\d)", text).groups())
    assert mended < old / 2
    new = led.photograph(pd.DataFrame({"nd_percent": [20, 70]}), tmp_path, seed=1)
    read = reelib.load(tmp_path / "out/model.reelib").predict(new)
    np.testing.assert_allclose(read[:, 0], [20, 70], atol=3)
    assert "untested" in run("recalibrate", tmp_path / "out", standards=sheet[::2], **given)


def test_only_a_sensor_can_be_mended(tmp_path):
    given = {"model": MODELS / "HybridCascade.reelib", "standards": MODELS / "photos.csv"}
    with pytest.raises(ValueError, match="only a sensor"):
        run("recalibrate", tmp_path / "out", **given)
