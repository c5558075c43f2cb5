"""Run every benchmark, and record the ratios in data/speed.csv."""

import pandas as pd

from tools.bench import cascade, cascade_networks, dynamics, jobs, photo_networks, sensor
from tools.bench.timing import afresh, collect

areas = (cascade, dynamics, cascade_networks, photo_networks, sensor, jobs)
table = pd.DataFrame([row for area in areas for row in afresh(collect, area.measure)])
table.eval("ratio = peer_s / ours_s").to_csv("data/speed.csv", index=False, float_format="%.4g")
