"""`reelib run predict` from a cold process, beside the time allowed for it."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import reelib
from reelib.cascade import HybridCascade, VirtualPlant
from reelib.photo import ColorSensor, VirtualBench
from tools.bench.timing import Row, seconds

ALLOWED_S = 5.0


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        plant, rng = VirtualPlant(), np.random.default_rng(0)
        cases = plant.cases(1200)
        hybrid = HybridCascade(n_stages=60, extracted=("Pr", "Nd"))
        hybrid.fit(cases[:200], plant.assay(cases[:200]))
        samples = pd.DataFrame({"nd_percent": rng.uniform(5, 99, 160)})
        photos = VirtualBench().photograph(samples, folder)
        sensor = ColorSensor().fit(photos[:60], photos.nd_percent[:60])

        model_file, table_file = Path(folder, "model.reelib"), Path(folder, "table.csv")
        command = [Path(sys.executable).with_name("reelib"), "run", "predict", "--out", folder]
        command += ["-p", "model", model_file, "-p", "table", table_file]
        run = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
        for model, table in ((hybrid, cases[200:]), (sensor, photos[60:])):
            reelib.save(model, model_file)
            for rows in (1, len(table)):
                table[:rows].to_csv(table_file, index=False)
                work = f"reelib run predict, {type(model).__name__}, cold process"
                size = f"{rows:,} row{'s' * (rows > 1)}"
                yield Row(work, size, "the 5 s allowed", seconds(run, 2), ALLOWED_S, 1.0)
