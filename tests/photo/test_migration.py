"""The sensors in format_1/ and their readings were written by the release that had format 1."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reelib
from reelib.photo import VirtualBench
from reelib.virtual.spectra import BANDS

FOLDER = Path(__file__).parent / "format_1"
READINGS = pd.read_csv(FOLDER / "readings.csv")
READINGS["photo"] = [FOLDER / name for name in READINGS["photo"]]


@pytest.mark.parametrize("name", READINGS["sensor"].unique())
def test_an_old_sensor_reads_as_it_did_and_again_when_saved(name, tmp_path):
    photos, sensor = READINGS.query("sensor == @name"), reelib.load(FOLDER / f"{name}.reelib")
    table = sensor.predict_table(photos)
    numbers = table.drop(columns="note")
    np.testing.assert_allclose(numbers, photos[list(numbers)], atol=1e-4)
    reelib.save(sensor, tmp_path / "new.reelib")
    pd.testing.assert_frame_equal(reelib.load(tmp_path / "new.reelib").predict_table(photos), table)


def test_an_old_sensor_can_be_recalibrated(tmp_path):
    bench = VirtualBench(size=(240, 180), lamp="LED-B3", auto_white=True)
    photos = bench.photograph(pd.DataFrame({"nd_percent": [8, 30, 55, 80, 98, 42]}), tmp_path)
    sensor = reelib.load(FOLDER / "recoded.reelib").recalibrate(photos[:5], photos.nd_percent[:5])
    assert sensor.predict(photos[5:]) == pytest.approx(42, abs=2)


def test_an_old_sensor_covers_or_refuses_room_light(tmp_path):
    # That release's Nd lacked the weak bands.
    strong = {ion: [band for band in bands if band[1] > 1] for ion, bands in BANDS.items()}
    bench = VirtualBench(size=(240, 180), bands=strong, stray_light=0.04)
    photos = bench.photograph(pd.DataFrame({"nd_percent": np.linspace(40, 90, 12)}), tmp_path)
    table = reelib.load(FOLDER / "recoded.reelib").predict_table(photos)
    covered = photos.nd_percent.between(table.nd_percent_low, table.nd_percent_high)
    assert covered.any() and (covered | (table.note != "")).mean() >= 0.75
