import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from reelib.photo import VirtualBench
from tests.jobs.running import MODELS, run


def test_no_example_value_stands_in(tmp_path):
    with pytest.raises(ValueError, match="target"):
        run("fit-photos", tmp_path / "out", train=MODELS / "photos.csv")
    assert not (tmp_path / "out").exists()


def test_photos_from_fit_to_reading(tmp_path):
    samples = pd.DataFrame({"nd_percent": np.linspace(10, 95, 20)})
    photos = VirtualBench().photograph(samples, tmp_path / "照片")
    photos["photo"] = [f"照片\\{Path(path).name}" for path in photos.photo]
    train = photos.rename(columns=str.upper)
    page = run("fit-photos", tmp_path / "out", train=train, target="nd_percent", folds=2)
    assert page.count("data:image/jpeg") == 20 and "5 % limit" in page and "dummy" in page
    (tmp_path / photos.photo[0].replace("\\", "/")).write_text("broken")
    run("predict", tmp_path / "out", model=tmp_path / "out/model.reelib", table=photos[:4])
    found = pd.read_csv(tmp_path / "out/predictions.csv")
    np.testing.assert_allclose(found.nd_percent_predicted[1:], samples.nd_percent[1:4], atol=1)
    assert "not a JPEG" in found.note[0] and found.photo[1] == photos.photo[1]


def test_a_mistyped_assay_is_pointed_out(tmp_path):
    samples = pd.DataFrame({"nd_percent": np.linspace(10, 95, 60)})
    photos = VirtualBench().photograph(samples, tmp_path).rename(columns={"nd_percent": "nd"})
    photos.loc[40, "nd"] /= 10
    page = run("fit-photos", tmp_path / "out", train=photos.assign(stage="S1"), target="nd")
    cleaned = re.search(r"suspect rows \(42\b.*?\), the RMSE is ([\d.]+\d)", page)[1]
    assert "not met" in page and float(cleaned) < 1
