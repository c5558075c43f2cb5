"""A study's plan, and the record of its runs: one line of JSON for each fit."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from reelib.sweep import sweep

FOLDER = Path(__file__).parents[1] / "data" / "studies"
# Runs handed to a Dask cluster at once. The record is written after each batch.
CLUSTER_BATCH = 32


@dataclass(frozen=True)
class Arm:
    """One model under one condition: `trial(seed=seed, **settings)` gives a run's scores.

    Seed k draws the same data in every arm, and other data than any other seed.
    """

    trial: Callable[..., Mapping[str, Any]]
    repeats: int
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """Named arms, in the order in which they are run, and the file that records their runs."""

    name: str
    arms: Mapping[str, Arm]
    folder: Path = FOLDER

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}.jsonl"

    def runs(self) -> pd.DataFrame:
        """A row for each recorded run of the plan. A run with other settings does not count."""
        lines = self.path.read_text(encoding="utf-8").splitlines() if self.path.exists() else []
        rows = [row for row in map(json.loads, lines) if self._is_planned(row)]
        table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=["arm", "seed"])
        return table.drop_duplicates(["arm", "seed"], keep="last").set_index(["arm", "seed"])

    def scores(self, measure: str, arms: Sequence[str]) -> pd.DataFrame:
        """One measure, with a row for each seed and a column for each arm."""
        if missing := self.missing(arms):
            arm, seed = missing[0]
            raise LookupError(f"seed {seed} of '{arm}' is not recorded; run `make studies`")
        return self.runs()[measure].unstack("arm")[list(arms)].dropna(how="all")

    def missing(self, arms: Sequence[str] | None = None) -> list[tuple[str, int]]:
        """The arm and seed of each planned run that the record lacks."""
        done = set(self.runs().index)
        return [run for run in self._plan(arms) if run not in done]

    def run(
        self, arms: Sequence[str] | None = None, again: bool = False, scheduler: str = ""
    ) -> Iterator[dict]:
        """Make the missing runs, or with `again` all of them; record and yield each."""
        waiting = self._plan(arms) if again else self.missing(arms)
        size = CLUSTER_BATCH if scheduler else joblib.cpu_count()
        self.folder.mkdir(parents=True, exist_ok=True)
        for first in range(0, len(waiting), size):
            batch = [
                {"name": name, "arm": self.arms[name], "repeat": seed}
                for name, seed in waiting[first : first + size]
            ]
            rows = [row for (row,) in sweep(_attempt, batch, scheduler=scheduler)]
            with self.path.open("a", encoding="utf-8") as record:
                record.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
            yield from rows

    def _plan(self, arms: Sequence[str] | None) -> list[tuple[str, int]]:
        names = self.arms if arms is None else arms
        return [(name, seed) for name in names for seed in range(self.arms[name].repeats)]

    def _is_planned(self, row: dict) -> bool:
        arm = self.arms.get(row["arm"])
        if arm is None:
            return False
        return row["seed"] < arm.repeats and row["settings"] == _plain(arm.settings)


def _attempt(name: str, arm: Arm, repeat: int, **_: Any) -> dict:
    start = time.process_time()
    scores = arm.trial(seed=repeat, **arm.settings)
    seconds = round(time.process_time() - start, 1)
    row = {"arm": name, "seed": repeat, "settings": arm.settings, "seconds": seconds}
    return _plain({**row, **scores})


def _plain(value: Any) -> Any:
    """The value as JSON holds it, with six significant digits."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray | pd.Series):
        return [_plain(item) for item in value]
    if isinstance(value, float | np.floating):
        return float(f"{value:.6g}")
    return value.item() if isinstance(value, np.generic) else value


def learning_curve(losses: pd.Series) -> dict[int, float]:
    """The losses at epochs 0 to 20, at every 20th to 200, and then at steps of a tenth."""
    later = np.rint(200 * 1.1 ** np.arange(1, 40)).astype(int)
    marks = {*range(21), *range(20, 201, 20), 25, 30, 35, 50, 70, *later, losses.index[-1]}
    return losses[losses.index.isin(marks)].to_dict()
