"""Add a saved model of each kind in today's format: `python tests/models/make.py`.

The files stand for users' own, so those that exist are never remade. If a change makes them fail,
it breaks users' files too: raise `reelib.io.model_files.VERSION`, convert the older format, and
then run this. The files of format 1 are in this folder, and each later format has its own.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import reelib
from reelib.cascade import SAEMBDFFN, CascadeTwin, HybridCascade
from reelib.io.model_files import VERSION
from reelib.photo import MRABCNN, ColorSensor
from reelib.virtual import RunningPlant, VirtualBench, VirtualPlant

HERE = Path(__file__).parent
FOLDER = HERE / f"format-{VERSION}"


def keep(model, answers):
    name, numbers = type(model).__name__, answers.select_dtypes("number")
    assert numbers.notna().all(axis=None)
    reelib.save(model, FOLDER / f"{name}.reelib")
    numbers.to_csv(FOLDER / f"{name}.csv", index=False, float_format="%.8g")


def main():
    FOLDER.mkdir()

    plant, cases = VirtualPlant(n_stages=10, weak_stages={}), reelib.read_table(HERE / "cases.csv")
    X = plant.cases(40)
    y = plant.assay(X, ["organic_4", "aqueous_7"])
    for model in (HybridCascade(n_stages=10), SAEMBDFFN(epochs=20, width=8, branch_width=4)):
        keep(model, model.fit(X, y).predict_table(cases))

    photos = reelib.read_table(HERE / "photos.csv")
    with tempfile.TemporaryDirectory() as folder:
        y = pd.DataFrame({"nd_percent": np.linspace(5, 99, 30)})
        X = VirtualBench().photograph(y, folder)
        for model in (ColorSensor(refuse=False), MRABCNN(epochs=20, units=1, refuse=False)):
            keep(model, model.fit(X, y).predict_table(photos))

    running = RunningPlant(n_stages=12)
    running.run(days=4).log.to_csv(FOLDER / "log.csv", index=False, float_format="%.6g")
    log = reelib.read_log(FOLDER / "log.csv")
    twin = CascadeTwin(12, running.extracted, running.fed_stage, running.feed_mode).fit(log)
    keep(twin, twin.track(log, outputs=["aqueous_6"]).tail(3))


if __name__ == "__main__":
    main()
