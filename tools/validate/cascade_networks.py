"""SAE-MBDFFN, with its defaults, on a plant that a separate program simulated."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from reelib.cascade import SAEMBDFFN
from reelib.metrics import rmse
from tools.validate.result import Result


def check(data: Path) -> Iterator[Result]:
    train, unlabelled, test, new_feed = (
        pd.read_csv(data / "plant-a" / f"{name}.csv")
        for name in ("train", "unlabelled", "test", "test-new-feed")
    )
    X, y = train[unlabelled.columns], train.drop(columns=unlabelled.columns)
    models = [SAEMBDFFN(random_state=n, refuse=False).fit(X, y, unlabelled) for n in range(5)]
    usual, unusual = (
        [rmse(rows[y.columns], model.predict(rows)) for model in models]
        for rows in (test, new_feed)
    )
    careful = models[0].set_params(refuse=True)

    def result(measure: str, value: float, at_most: float | None = None) -> Result:
        return Result("plant-a", "SAE-MBDFFN", measure, float(value), at_most=at_most)

    yield result("RMSE, mean of five seeds", np.mean(usual), 0.028)
    yield result("RMSE, worst of five seeds", max(usual), 0.028)
    yield result("test rows refused, %", 100 * np.mean(careful.check(test) != ""), 2)
    yield result("RMSE on another ore, mean of five seeds", np.mean(unusual))
    yield result("rows refused on another ore, %", 100 * np.mean(careful.check(new_feed) != ""))
