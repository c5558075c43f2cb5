"""Run the solver and the models on outside data, record the results, and list the targets missed.

Each module here with a `check` function is an area, recorded in data/outside/<area>.csv.
"""

import argparse
from importlib import import_module
from pathlib import Path

import pandas as pd

RECORDS = Path("data/outside")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder of outside data")
parser.add_argument("areas", nargs="*", help="the areas to run; all of them by default")
options = parser.parse_args()

names = options.areas or sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
tables = []
for name in names:
    area = import_module(f"tools.validate.{name}")
    if hasattr(area, "check"):
        table = pd.DataFrame(area.check(options.data))
        table.to_csv(RECORDS / f"{name}.csv", index=False, float_format="%.4g")
        print(table.to_string(index=False), flush=True)
        tables.append(table)

results = pd.concat(tables).astype({"at_least": float, "at_most": float})
missed = results[(results.value < results.at_least) | (results.value > results.at_most)]
print(f"\nTargets missed: {len(missed) or 'none'}")
if len(missed):
    print(missed.to_string(index=False))
