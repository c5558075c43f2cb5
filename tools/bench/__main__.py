"""Run every benchmark, and record the ratios in data/speed.csv."""

import pandas as pd
from joblib.externals.loky import ProcessPoolExecutor

from tools.bench import cascade, cascade_networks, jobs, photo_networks, sensor

rows = []
for area in (cascade, cascade_networks, photo_networks, sensor, jobs):
    # A fresh process each, so that none profits from what another has compiled.
    with ProcessPoolExecutor(1) as process:
        found = process.submit(lambda measure=area.measure: list(measure())).result()
    for row in found:
        print(f"{row.peer_s / row.ours_s:8.1f}×  {row.work}, {row.size}, against {row.peer}")
    rows += found
table = pd.DataFrame(rows).eval("ratio = peer_s / ours_s")
table.to_csv("data/speed.csv", index=False, float_format="%.4g")
