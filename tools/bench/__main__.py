"""Run every benchmark, record the ratios in data/speed.csv, and list the targets missed."""

from importlib import import_module
from pathlib import Path

import pandas as pd

from tools.bench.timing import afresh, collect

names = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
modules = [import_module(f"tools.bench.{name}") for name in names]
areas = [module for module in modules if hasattr(module, "measure")]
table = pd.DataFrame([row for area in areas for row in afresh(collect, area.measure)])
table["ratio"] = table.peer_s / table.ours_s
table.to_csv("data/speed.csv", index=False, float_format="%.4g")

missed = table[table.ratio < table.target]
print(f"\nTargets missed: {len(missed) or 'none'}")
for row in missed.itertuples():
    print(f"  {row.work}; {row.size}; {row.peer}: {row.ratio:.2f}×, against {row.target:g}×")
