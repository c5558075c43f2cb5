import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import reelib
from reelib.io import model_files as storage
from reelib.photo import ColorSensor

MODELS = Path(__file__).parents[1] / "models"
TABLES = {"HybridCascade": "cases", "SAEMBDFFN": "cases", "ColorSensor": "photos"}
TABLES["MRABCNN"] = "photos"
SENSOR = MODELS / "ColorSensor.reelib"


def round_trip(value, folder):
    """Send any value through a file, as one of a real model's parameters."""
    reelib.save(reelib.load(SENSOR).set_params(limits=value), folder / "m.reelib")
    return reelib.load(folder / "m.reelib").limits


def rewritten(path, changes):
    with zipfile.ZipFile(SENSOR) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in ({name: old.read(name) for name in old.namelist()} | changes).items():
            new.writestr(name, data)
    return path


@pytest.mark.parametrize("kind", TABLES)
def test_a_file_saved_earlier_predicts_as_it_did(kind, tmp_path):
    model, X = (
        reelib.load(MODELS / f"{kind}.reelib"),
        reelib.read_table(MODELS / f"{TABLES[kind]}.csv"),
    )
    expected = pd.read_csv(MODELS / f"{kind}.csv")
    np.testing.assert_allclose(model.predict_table(X)[list(expected)], expected, 1e-3, 1e-6)
    reelib.save(model, tmp_path / "again.reelib")
    np.testing.assert_array_equal(
        reelib.load(tmp_path / "again.reelib").predict(X), model.predict(X)
    )


@pytest.mark.parametrize("kind", storage.HOMES)
def test_a_file_of_todays_format_predicts_as_it_did_and_has_documented_keys(kind):
    folder = MODELS / f"format-{storage.VERSION}"
    model, expected = reelib.load(folder / f"{kind}.reelib"), pd.read_csv(folder / f"{kind}.csv")
    if kind == "CascadeTwin":
        found = model.track(reelib.read_log(folder / "log.csv"), outputs=["aqueous_6"]).tail(3)
    else:
        found = model.predict_table(reelib.read_table(MODELS / f"{TABLES[kind]}.csv"))
    np.testing.assert_allclose(found[list(expected)], expected, 1e-3, 1e-6)
    assert [key for key in model.to_state() if f"`{key}`" not in model.to_state.__doc__] == []


def test_a_hybrid_and_a_sensor_predict_without_tensorflow():
    code = (
        "import sys, reelib\n"
        "for kind, table in ('HybridCascade', 'cases'), ('ColorSensor', 'photos'):\n"
        "    reelib.load(f'{kind}.reelib').predict(reelib.read_table(f'{table}.csv'))\n"
        "sys.exit('tensorflow' in sys.modules or 'keras' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=MODELS, check=True)


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["array", "dict", "é"]), inner)
    ),
)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(PLAIN, arrays(st.sampled_from(["f4", "f8", "i8", "?", "U3"]), (2, 3)))
def test_plain_data_comes_back_exactly(tmp_path_factory, plain, array):
    found = round_trip([plain, array, array[0, 0]], tmp_path_factory.mktemp("m"))
    assert repr(found[0]) == repr(plain) and repr(found[2]) == repr(array[0, 0])
    np.testing.assert_array_equal(found[1], array, strict=True)


def test_tables_come_back_exactly(tmp_path):
    table = pd.DataFrame({"a": [1.5, np.nan], "b": ["x", None], 3: [True, False]})
    table = table.set_axis(pd.MultiIndex.from_tuples([(1, "p"), (2, "q")], names=["i", None]))
    found = round_trip([table, table.a, table[:0]], tmp_path)
    pd.testing.assert_frame_equal(found[0], table)
    pd.testing.assert_series_equal(found[1], table.a)
    assert found[2].shape == (0, 3)


def test_times_come_back_exactly(tmp_path):
    times = [pd.Timestamp("2026-03-04 08:15:30.5"), pd.Timedelta(hours=-8, milliseconds=1)]
    assert round_trip(times, tmp_path) == times


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    round_trip(1, tmp_path)
    with pytest.raises(TypeError, match="plain data"):
        round_trip(print, tmp_path)
    monkeypatch.setattr(storage, "MAX_UNPACKED", 100_000)
    with pytest.raises(ValueError, match="limit"):
        round_trip(np.zeros(100_000), tmp_path)
    with pytest.raises(ValueError, match="not fitted"):
        reelib.save(ColorSensor(), tmp_path / "m.reelib")
    assert [reelib.load(path).limits for path in tmp_path.iterdir()] == [1]


def test_damage_is_reported_or_harmless(tmp_path):
    whole, path, rng = SENSOR.read_bytes(), tmp_path / "m.reelib", np.random.default_rng(0)
    sound = repr(vars(reelib.load(SENSOR)))
    for place in rng.integers(len(whole), size=60):
        flipped = whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :]
        for data in (whole[:place], flipped):
            path.write_bytes(data)
            try:
                assert repr(vars(reelib.load(path))) == sound
            except ValueError as error:
                assert str(error).startswith("m.reelib: ")


def test_newer_foreign_pickled_and_huge_files_are_refused(tmp_path, monkeypatch):
    document, pickled = json.loads(zipfile.ZipFile(SENSOR).read("model.json")), io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    monkeypatch.setattr(storage, "MAX_UNPACKED", 1_000_000)
    for changes, message in [
        ({"model.json": json.dumps(document | {"version": 99})}, "version 99.*upgrade"),
        ({"model.json": json.dumps(document | {"model": "Popen"})}, "not a reelib model"),
        ({"0.npy": pickled.getvalue()}, "damaged"),
        ({"0.npy": bytes(2_000_000)}, "limit of 1 MB"),
    ]:
        with pytest.raises(ValueError, match=message):
            reelib.load(rewritten(tmp_path / "m.reelib", changes))
