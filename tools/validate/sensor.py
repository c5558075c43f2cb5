"""`ColorSensor` on photos that the project did not make."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from reelib.metrics import errors, rmse
from reelib.photo import MRABCNN, ColorSensor
from reelib.photo.decoding import Box, Photo, measure_photos, remembering
from reelib.photo.optics import UsedPixels
from reelib.photo.regions import within
from reelib.virtual.copies import decoded_copies
from tools.validate.result import Result

MODEL = "ColorSensor"
DYE_TARGETS = {"red": 0.97, "yellow": 0.94, "green": 0.75}
BUFFERS = ("clear", "red", "blue")
DRAWS = 8  # random sets of standards, for each size
NETWORK_SEEDS = 3

Split = tuple[np.ndarray, np.ndarray]


def check(data: Path) -> Iterator[Result]:
    """Every figure, with its target where it has one."""
    yield from _same_pixels(data / "bench-a")
    for part, name in ((_bench, "bench-a"), (_dye_plate, "dye-plate"), (_strips, "ph-strips")):
        with remembering():
            results = list(part(data / name))
        yield from results


def _read(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path)
    return table.assign(photo=[str(path.parent / name) for name in table["photo"]])


def _same_pixels(folder: Path) -> Iterator[Result]:
    """Both models on each decoding, so that the decoder and the model are credited apart."""
    photos = [_read(folder / f"{name}.csv") for name in ("train", "test")]
    networks = [MRABCNN(refuse=False, random_state=seed) for seed in range(NETWORK_SEEDS)]
    for decoding, exact in (("an ordinary decoder's", False), ("exactly decoded", True)):
        with tempfile.TemporaryDirectory() as copies, remembering():
            train, test = (decoded_copies(table, copies, exact) for table in photos)
            for name, models in (("MRAB-CNN", networks), (MODEL, [ColorSensor(refuse=False)])):
                readings = [model.fit(train, train["nd_percent"]).predict(test) for model in models]
                error = np.mean([rmse(test["nd_percent"], values) for values in readings])
                yield Result("bench-a", name, f"RMSE on {decoding} pixels", float(error))


def _bench(folder: Path) -> Iterator[Result]:
    def result(measure: str, value: float, **aim: float) -> Result:
        return Result("bench-a", MODEL, measure, float(value), **aim)

    train, test, relit = (_read(folder / f"{n}.csv") for n in ("train", "test", "test-new-lamp"))
    sensor = ColorSensor(refuse=False).fit(train, train["nd_percent"])
    truth, readings = test["nd_percent"], sensor.predict(test)
    yield result("RMSE, points of Nd", rmse(truth, readings), at_most=0.25)
    yield result("largest relative error, %", errors(truth, readings)["MaxRE"].iloc[0], at_most=5)
    low, high = sensor.predict_interval(test)
    yield result("90% intervals cover, % of 60 photos", 100 * truth.between(low, high).mean())
    close = np.abs(sensor.predict(relit) - relit["nd_percent"]) <= 3

    for lamp, photos in relit.groupby("lamp"):
        ranked = photos.sort_values("nd_percent")
        standards = ranked.iloc[np.linspace(0, len(ranked) - 1, 5).round().astype(int)]
        rest = photos.drop(standards.index)
        mended = sensor.recalibrate(standards, standards["nd_percent"])
        before, after = (rmse(rest["nd_percent"], m.predict(rest)) for m in (sensor, mended))
        yield result(f"RMSE under {lamp}, were it not refused", before)
        yield result(f"RMSE under {lamp}, recalibrated on five standards", after, at_most=1.5)
        refused = mended.set_params(refuse=True).check(rest) != ""
        yield result(f"refused under {lamp}, recalibrated, %", 100 * refused.mean())

    sensor.set_params(refuse=True)
    yield result("good photos refused, %", 100 * (sensor.check(test) != "").mean(), at_most=2)
    safe = (sensor.check(relit) != "") | close
    yield result("new lamp: refused or within 3 points, %", 100 * safe.mean(), at_least=100)


def _dye_plate(folder: Path) -> Iterator[Result]:
    for name, plate in (("wells", "plate"), ("wells-turned", "turned plate")):
        wells = _read(folder / f"{name}.csv")
        for dye, target in DYE_TARGETS.items():
            volumes, folds = wells[f"{dye}_ul"], KFold(5, shuffle=True, random_state=0)
            readings = cross_val_predict(ColorSensor(refuse=False), wells, volumes, cv=folds)
            score = float(errors(volumes, readings)["R2"].iloc[0])
            aim = target if name == "wells" else None
            yield Result("dye-plate", MODEL, f"five-fold R², {dye} dye, {plate}", score, aim)
            if name == "wells":
                splits = _draws(np.arange(len(wells)), sizes=(8, 15, 30, 50))
                label = f"{dye} dye, 8 to 50 standards"
                yield from _against_ridge("dye-plate", label, wells, volumes, splits)


def _strips(folder: Path) -> Iterator[Result]:
    strips = _read(folder / "strips.csv")
    for buffer in BUFFERS:
        photos = strips[strips["buffer"] == buffer].reset_index(drop=True)
        ph, groups = photos["ph"], photos["group"].to_numpy()
        one_out = list(LeaveOneGroupOut().split(photos, groups=groups))
        splits = [*_draws(groups, sizes=(8, 15)), *one_out]
        yield from _against_ridge("ph-strips", f"{buffer} buffer", photos, ph, splits)

        given, found = np.full((2, len(photos)), np.nan)
        on_pad = np.zeros(len(photos), bool)
        for known, rest in one_out:
            boxed = ColorSensor(refuse=False).fit(photos.iloc[known], ph.iloc[known])
            given[rest] = boxed.predict(photos.iloc[rest])
            bare = photos[["photo"]]
            sensor = ColorSensor(refuse=False).fit(bare.iloc[known], ph.iloc[known])
            found[rest] = sensor.predict(bare.iloc[rest])
            centres = np.array(sensor.map_regions(bare.iloc[rest], _centre)[0])
            sizes = photos[["width", "height"]].to_numpy()[rest]
            offsets = centres - (photos[["x", "y"]].to_numpy()[rest] + sizes / 2)
            # A pad is about twice as wide and as high as the box that is given inside it.
            on_pad[rest] = (np.abs(offsets) <= sizes).all(axis=1)
        for how, readings in (("with boxes", given), ("with no box", found)):
            measure = f"{buffer} buffer: RMSE of pH {how}, one level left out"
            yield Result("ph-strips", MODEL, measure, rmse(ph, readings))
        measure = f"{buffer} buffer: pad found with no box, %"
        yield Result("ph-strips", MODEL, measure, 100 * on_pad.mean(), at_least=95)


def _centre(photo: Photo, used: UsedPixels) -> np.ndarray:
    return photo.step * np.argwhere(used.sample).mean(axis=0)[::-1]


def _draws(groups: np.ndarray, sizes: tuple[int, ...]) -> list[Split]:
    """Random sets of standards, each of whole groups until it has the size, and the other rows."""
    rng, splits = np.random.default_rng(0), []
    for size in np.repeat(sizes, DRAWS):
        known = np.zeros(len(groups), bool)
        for group in rng.permutation(np.unique(groups)):
            known |= (groups == group) & (known.sum() < size)
        splits.append((np.flatnonzero(known), np.flatnonzero(~known)))
    return splits


def _against_ridge(
    dataset: str, label: str, photos: pd.DataFrame, y: pd.Series, splits: list[Split]
) -> Iterator[Result]:
    """Pool the splits' test rows. The peer is a tuned ridge on each box's mean sRGB."""

    def mean_colour(photo: Photo, box: Box | None) -> np.ndarray:
        assert box
        return photo.rgb[within(box)].mean(axis=(0, 1))

    colours, tables = np.array(measure_photos(photos, mean_colour)[0]), []
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 3, 22)))
    for known, rest in splits:
        sensor = ColorSensor().fit(photos.iloc[known], y.iloc[known])
        refused = sensor.check(photos.iloc[rest]) != ""
        table = sensor.set_params(refuse=False).predict_table(photos.iloc[rest])
        table.columns = table.columns.str.removeprefix(f"{y.name}_")
        peer = ridge.fit(colours[known], y.iloc[known]).predict(colours[rest])
        tables.append(table.assign(assay=y, ridge=peer, refused=refused))
    rows = pd.concat(tables, ignore_index=True)
    ratio = rmse(rows["assay"], rows["predicted"]) / rmse(rows["assay"], rows["ridge"])
    covered = rows["assay"].between(rows["low"], rows["high"])[~rows["refused"]].mean()
    refusals = rows["refused"].mean()
    yield Result(dataset, MODEL, f"{label}: RMSE over a ridge's", ratio, at_most=0.9)
    yield Result(dataset, MODEL, f"{label}: good photos refused, %", 100 * refusals, at_most=5)
    yield Result(dataset, MODEL, f"{label}: 90% intervals cover, %", 100 * covered, at_least=86)
