"""Reading a year of one-minute flows, beside the script that a user would write with pandas.

The script is told each file's dialect, date format and layout, and checks nothing.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from reelib import read_log
from tools.bench.timing import Row, seconds

FLOWS = {"feed_l_min": 11, "organic_l_min": 205, "scrub_l_min": 23}
DATES = "%d.%m.%Y %H:%M:%S"


def year_of_flows() -> pd.DataFrame:
    moments = pd.date_range("2025-01-01", "2026-01-01", freq="min", inclusive="left")
    noise = np.random.default_rng(0).normal(1, 0.01, (len(moments), len(FLOWS)))
    flows = pd.DataFrame(noise * list(FLOWS.values()), columns=list(FLOWS)).round(4)
    return flows.assign(time=moments.strftime(DATES))


def by_script(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, sep=";", decimal=",")
    table["time"] = pd.to_datetime(table["time"], format=DATES)
    return table.pivot(index="time", columns="tag", values="value") if "tag" in table else table


def measure() -> Iterator[Row]:
    wide = year_of_flows()
    layouts = {
        "a column for each flow": wide,
        "a row for each tag": wide.melt("time", var_name="tag"),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "flows.csv"
        for layout, table in layouts.items():
            table.to_csv(path, sep=";", decimal=",", index=False)
            assert read_log(path)[list(FLOWS)].equals(wide[list(FLOWS)])
            times = seconds(partial(read_log, path)), seconds(partial(by_script, path))
            yield Row("read_log", f"a year of minutes, {layout}", "a pandas script", *times)
