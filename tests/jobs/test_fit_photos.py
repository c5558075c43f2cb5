import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reelib
from reelib.photo import VirtualBench
from reelib.photo.boxes import Boxes
from tests.jobs.photographs import folder_of
from tests.jobs.running import MODELS, run, words

ND = np.linspace(10, 95, 20).round(2)
BOX = ["x", "y", "width", "height"]


@pytest.fixture(scope="module")
def standards(tmp_path_factory):
    names = [f"IMG_{number:04}.JPG" for number in range(1, 21)]
    return folder_of(tmp_path_factory.mktemp("standards") / "照片", names, ND)


def fit(out, **given):
    return words(run("fit-photos", out, **{"target": "nd_percent", "folds": 2} | given))


def test_no_example_value_stands_in(tmp_path):
    with pytest.raises(ValueError, match="target"):
        run("fit-photos", tmp_path / "out", train=MODELS / "photos.csv")
    assert not (tmp_path / "out").exists()


def test_a_sheet_of_paths_as_windows_writes_them(standards):
    paths = [f"照片\\{path.name}" for path in sorted(standards.iterdir())]
    train = pd.DataFrame({"PHOTO": paths, "ND_PERCENT": ND})
    page = run("fit-photos", standards.parent / "out", train=train, target="nd_percent", folds=2)
    assert page.count("data:image/jpeg") == 20
    assert "limit of ±5 % of the assay" in page and "the MRAB-CNN paper says" in page
    assert re.search(r"IMG_0020.JPG nd_percent: read 9\d[\d.]*, assay 95 ", words(page))


def test_a_sheet_finds_its_photos_in_a_folder(standards, tmp_path):
    sheet = pd.DataFrame({"No.": [*range(1, 20), 77], "nd_percent": ND, "by": "Li"})[::-1]
    text = fit(tmp_path / "out", train=sheet, photos=standards, limit="0.01")
    assert "19 photos were matched to the sheet by its column No." in text
    assert "IMG_0007.JPG No.: 7 " in text
    assert "no photo: 2 (77)." in text and "not used: IMG_0020.JPG." in text
    assert "limit of ±0.01 is not met" in text and "the one that you gave" in text
    found = pd.read_csv(tmp_path / "out/validation.csv").set_index("photo").sort_index()
    np.testing.assert_allclose(found.nd_percent_predicted, ND[:19], atol=2)
    rmse = np.sqrt(np.mean((found.nd_percent_predicted - found.nd_percent) ** 2))
    assert float(re.search(r"RMSE of ([\d.]*\d)", text)[1]) == pytest.approx(rmse, rel=0.01)


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ({"sample": [f"T{k}" for k in range(20)]}, "no column names the photos, such as IMG_0001"),
        ({"a": range(1, 21), "b": range(20, 0, -1)}, "columns a and b each fit"),
    ],
)
def test_an_unclear_match_stops_the_job(standards, tmp_path, sheet, message):
    with pytest.raises(ValueError, match=message):
        fit(tmp_path / "out", train=pd.DataFrame(sheet).assign(nd_percent=ND), photos=standards)


def test_the_headline_and_the_body_name_the_same_mistyped_assay(standards, tmp_path):
    sheet = pd.DataFrame({"sample": range(1, 21), "nd_percent": ND})
    sheet.loc[12, "nd_percent"] /= 10
    headline, _, body = fit(tmp_path / "out", train=sheet, photos=standards).partition("How good")
    named = r"\d+ \(IMG_\d+.JPG\)"
    assert re.findall(named, headline) == re.findall(named, body) == ["14 (IMG_0013.JPG)"]
    assert float(re.search(r"RMSE of ([\d.]*\d)", headline)[1]) < 1.5


def test_assays_that_belong_to_other_photos_are_not_called_a_sensor(standards, tmp_path):
    shuffled = np.random.default_rng(0).permutation(ND)
    sheet = pd.DataFrame({"sample": range(1, 21), "nd_percent": shuffled})
    text = fit(tmp_path / "out", train=sheet, photos=standards, box="150,100,20,40")
    assert "Do not use this model" in text and "is met" not in text


def test_five_standards_give_a_model_that_is_called_untested(standards, tmp_path):
    sheet = pd.DataFrame({"sample": range(1, 21), "nd_percent": ND})[::4]
    sheet = sheet.rename(columns={"nd_percent": "Nd, g/L"})
    text = fit(tmp_path / "out", train=sheet, photos=standards, target="Nd, g/L")
    assert "fitted, but untested on Nd, g/L:" in text
    assert reelib.load(tmp_path / "out/model.reelib").samples_ == 5


def test_repeat_photos_and_several_targets(tmp_path):
    total = np.random.default_rng(0).uniform(0.7, 1.3, 16).round(3)
    samples = pd.DataFrame({"nd_percent": ND[:16], "total_mol_l": total})
    for seed, repeat in enumerate("ab"):
        names = [f"s{k:02}_{repeat}.jpg" for k in range(16)]
        folder_of(tmp_path, names, samples, seed=seed)
    sheet = samples.assign(sample=[f"S-{k}" for k in range(16)])
    sheet.loc[5, "total_mol_l"] = np.nan
    text = fit(tmp_path / "out", train=sheet, target="nd_percent,total_mol_l", limit="3,10%")
    assert re.search("reads nd_percent.*?limit of ±3 is.*?reads total_mol_l.*?±10 % of the", text)
    model = reelib.load(tmp_path / "out/model.reelib")
    assert model.outputs_ == ["nd_percent", "total_mol_l"] and model.samples_ == 16


def test_a_rack_needs_boxes_and_then_remembers_them(tmp_path):
    bench = VirtualBench(scene="rack")
    samples = pd.DataFrame({"nd_percent": np.random.default_rng(0).permutation(ND)})
    taken = bench.photograph(samples, tmp_path / "racks", boxes=True)
    names = [f"stage {stage}" for stage in (10, 15, 20, 25, 30)]
    places = taken[BOX].groupby(np.arange(20) % 5).median().astype(int).to_numpy().tolist()
    Boxes(dict(zip(names, map(tuple, places), strict=True)), bench.card).write(tmp_path / "b.csv")
    sheet = taken[["photo", "nd_percent"]]
    with pytest.raises(ValueError, match="draw_boxes.*-p boxes boxes.csv"):
        fit(tmp_path / "out", train=sheet)
    fit(tmp_path / "out", train=sheet.assign(Box=names * 4), boxes=tmp_path / "b.csv")

    today = bench.photograph(pd.DataFrame({"nd_percent": [20, 35, 50, 65, 80]}), tmp_path, seed=1)
    model, photo = tmp_path / "out/model.reelib", Path(today.photo[0])
    run("predict", tmp_path / "read", model=model, photos=photo)
    found = pd.read_csv(tmp_path / "read/predictions.csv")
    assert found.box.tolist() == names and found.stage.tolist() == [10, 15, 20, 25, 30]
    np.testing.assert_allclose(found.nd_percent_predicted, today.nd_percent, atol=4)


def test_the_papers_network_reads_one_target(standards, tmp_path):
    sheet = pd.DataFrame({"sample": range(1, 21), "nd_percent": ND, "pr": 100 - ND})
    given = {"train": sheet, "photos": standards, "model": "mrab-cnn", "epochs": 1}
    with pytest.raises(ValueError, match="mrab-cnn reads one target"):
        fit(tmp_path / "out", **given, target="nd_percent,pr")
    assert "All 20 standards in the fit were tested" in fit(tmp_path / "out", **given)
