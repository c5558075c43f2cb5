"""`ColorSensor` on photos that the project did not make."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_predict

from reelib.metrics import errors, rmse
from reelib.photo import ColorSensor
from tools.validate.result import Result

MODEL = "ColorSensor"
DYE_TARGETS = {"red": 0.97, "yellow": 0.94, "green": 0.75}


def check(data: Path) -> Iterator[Result]:
    """Every figure, with its target where it has one."""
    yield from _bench(data / "bench-a")
    yield from _dye_plate(data / "dye-plate")


def _read(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path)
    return table.assign(photo=[str(path.parent / name) for name in table["photo"]])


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
