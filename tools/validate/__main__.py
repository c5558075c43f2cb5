"""Run the solver and the models on outside data, and record the results in data/outside.csv."""

import sys
from pathlib import Path

import pandas as pd

from tools.validate import cascade, cascade_networks, photo_networks, sensor

areas = (cascade, cascade_networks, photo_networks, sensor)
table = pd.DataFrame([result for area in areas for result in area.check(Path(sys.argv[1]))])
print(table.to_string(index=False))
table.to_csv("data/outside.csv", index=False, float_format="%.4g")
