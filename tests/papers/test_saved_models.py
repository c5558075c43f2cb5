"""Users' files. Those named `*-1.reelib` are of format 1, and the CSV files hold what the release
that wrote them predicted, refusals included. Never remake either."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import reelib

MODELS = Path(__file__).parent / "models"
TABLES = {"branches": "cases", "trunk": "cases", "residual": "photos", "dense": "photos"}


def check(model, name):
    found = model.predict_table(reelib.read_table(MODELS / f"{TABLES[name]}.csv"))
    expected = pd.read_csv(MODELS / f"{name}.csv", dtype={"note": str}).fillna({"note": ""})
    pd.testing.assert_frame_equal(
        found.reset_index(drop=True), expected, check_dtype=False, rtol=1e-4
    )


@pytest.mark.parametrize("path", sorted(MODELS.glob("*.reelib")), ids=lambda path: path.stem)
def test_a_saved_file_predicts_and_refuses_as_it_did(path, tmp_path):
    name, _ = path.stem.split("-")
    model = reelib.load(path)
    check(model, name)
    reelib.save(model, tmp_path / "again.reelib")
    again = reelib.load(tmp_path / "again.reelib")
    check(again, name)
    assert again.get_params() == model.get_params()
    pd.testing.assert_frame_equal(again.history_, model.history_)


def test_the_users_keras_settings_change_no_reading(tmp_path):
    settings = {"image_data_format": "channels_first", "floatx": "float16", "backend": "jax"}
    (tmp_path / "keras.json").write_text(json.dumps(settings))
    code = (
        "import reelib\n"
        "model, photos = reelib.load('residual-1.reelib'), reelib.read_table('photos.csv')\n"
        "print(model.predict(photos[:1])[0])\n"
        "import keras\n"
        "assert keras.config.image_data_format() == 'channels_first'\n"
        "assert keras.config.floatx() == 'float16'"
    )
    environment = os.environ | {"KERAS_HOME": str(tmp_path)}
    said = subprocess.check_output([sys.executable, "-c", code], cwd=MODELS, env=environment)
    assert float(said) == pytest.approx(pd.read_csv(MODELS / "residual.csv").iloc[0, 0], rel=1e-4)
