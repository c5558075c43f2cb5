"""Remake the saved models that the tests load: `python tests/models/make.py`.

They stand for users' old files. If a change makes them fail, it breaks those files too, so raise
`reelib.io.model_files.VERSION` before remaking them.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import reelib
from reelib.cascade import SAEMBDFFN, HybridCascade, VirtualPlant
from reelib.photo import MRABCNN, ColorSensor, VirtualBench

HERE = Path(__file__).parent


def keep(model, table):
    name = type(model).__name__
    reelib.save(model, HERE / f"{name}.reelib")
    expected = model.predict_table(reelib.read_table(HERE / table)).drop(columns="note")
    assert expected.notna().all(axis=None)
    expected.to_csv(HERE / f"{name}.csv", index=False)


def main():
    plant = VirtualPlant(n_stages=10, weak_stages={})
    cases = plant.cases(43)
    cases[40:].to_csv(HERE / "cases.csv", index=False)
    X, y = cases[:40], plant.assay(cases[:40], ["organic_4", "aqueous_7"])
    keep(HybridCascade(n_stages=10, extracted=("Pr", "Nd")).fit(X, y), "cases.csv")
    keep(SAEMBDFFN(epochs=20, width=8, branch_width=4).fit(X, y), "cases.csv")

    with tempfile.TemporaryDirectory() as folder:
        samples = pd.DataFrame({"nd_percent": [*np.linspace(5, 99, 30), 40]})
        photos = VirtualBench().photograph(samples, folder)
        (HERE / "photo.jpg").write_bytes(Path(photos.photo[30]).read_bytes())
        (HERE / "photos.csv").write_text("photo\nphoto.jpg\n")
        X, y = photos[["photo"]][:30], photos[["nd_percent"]][:30]
        keep(ColorSensor().fit(X, y), "photos.csv")
        keep(MRABCNN(epochs=20, units=1, global_residual=False).fit(X, y), "photos.csv")


if __name__ == "__main__":
    main()
