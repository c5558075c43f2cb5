"""MRAB-CNN on the outside photos: another program's bench, and real wells of dye."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict

import reelib
from reelib.metrics import rmse
from reelib.papers.mrab_cnn import MRABCNN, measure
from tools.validate.result import Result

SEEDS = range(5)


def check(data: Path) -> Iterator[Result]:
    train, test, new_lamp = (
        reelib.read_table(data / "bench-a" / f"{name}.csv")
        for name in ("train", "test", "test-new-lamp")
    )
    models = [MRABCNN(refuse=False, random_state=s).fit(train, train.nd_percent) for s in SEEDS]
    errors = [rmse(test.nd_percent, model.predict(test)) for model in models]
    miss = models[0].predict(new_lamp) - new_lamp.nd_percent
    models[0].set_params(refuse=True)
    refused, refused_new = (models[0].check(table) != "" for table in (test, new_lamp))

    def result(name: str, value: float, **limits: float) -> Result:
        return Result("bench-a", "MRAB-CNN", name, float(value), **limits)

    yield result("RMSE, points of Nd %, mean of 5 seeds", np.mean(errors), at_most=1.5)
    yield result("RMSE, points of Nd %, worst of 5 seeds", max(errors), at_most=1.5)
    yield result("good photos refused, %", 100 * refused.mean(), at_most=2)
    yield result("new lamp: RMSE if none is refused, points", np.sqrt(np.mean(miss**2)))
    safe = refused_new | (abs(miss) <= 3)
    yield result("new lamp: refused or within 3 points, %", 100 * safe.mean(), at_least=100)

    wells = reelib.read_table(data / "dye-plate" / "wells.csv")
    measured, folds = measure(wells), KFold(5, shuffle=True, random_state=0)
    for dye in ("red", "yellow", "green"):
        volume = wells[f"{dye}_ul"]
        predicted = cross_val_predict(MRABCNN(refuse=False), measured, volume, cv=folds)
        yield Result("dye-plate", "MRAB-CNN", f"five-fold R², {dye}", r2_score(volume, predicted))
