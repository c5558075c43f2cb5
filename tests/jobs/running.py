"""What the jobs' tests share: running a job's notebook in this process, and a plant's table."""

import html
import re
from pathlib import Path

import pandas as pd

from reelib.cascade import VirtualPlant, units
from reelib.jobs import runner

PLANT = VirtualPlant()
MODELS = Path(__file__).parents[1] / "models"
ASSAYS = ["aqueous_1", "aqueous_25", "aqueous_35", "organic_60"]


def run(job, out, **given):
    """Run a job's notebook, and return its report. A DataFrame is saved as `<parameter>.csv`."""
    for name, value in given.items():
        if isinstance(value, pd.DataFrame):
            given[name] = out.parent / f"{name}.csv"
            value.to_csv(given[name], index=False, sep=";", decimal=",")
    given = {name: str(v) if isinstance(v, Path) else v for name, v in given.items()}
    return (runner.run(job, given | {"out": str(out)}) / "report.html").read_text("utf-8")


def words(page):
    """A report as its reader sees it, with " | " after each cell of a table."""
    body = re.sub(r"</t[dh]>", " | ", page.partition("<body>")[2])
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def in_plant_units(cases):
    table = cases.filter(regex="^beta|mode|stage").assign(feed_l_min=8.0, feed_mol_l=1.25)
    table = table.assign(organic_l_min=cases.extractant * 10 / 0.2, loading_mol_l=0.2)
    oxides = pd.DataFrame(
        {f"oxide_{e}": cases[f"feed_{e}"] * units.oxide_mass(e) for e in PLANT.ore}
    )
    return table.assign(scrub_l_min=cases.scrub * 30 / 4, acid_mol_l=4, **oxides / 1.8)
