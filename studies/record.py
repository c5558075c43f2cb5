"""A study's plan, and the record of its runs: one line of JSON for each fit."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd

from reelib.sweep import sweep

FOLDER = Path(__file__).parents[1] / "data" / "studies"
# Runs handed to a Dask cluster at once. The record is written after each batch.
CLUSTER_BATCH = 32
# A run made now may differ from the recorded one by this many of the seeds' standard deviations.
# Another processor rounds differently, and training then takes another path, as with a new seed.
LIVE_DEVIATIONS = 3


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
    """Named arms, in the order in which they are run, and the file that records their runs.

    With `on_demand`, asking for scores makes the runs that the record lacks.
    """

    name: str
    arms: Mapping[str, Arm]
    folder: Path = FOLDER
    on_demand: bool = False
    scheduler: str = ""

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}.jsonl"

    def rerun(self, folder: str | Path, scheduler: str = "") -> Self:
        """The same plan with a record in `folder`, filled as it is read. "" keeps this one."""
        if not folder:
            return self
        return replace(self, folder=Path(folder).expanduser(), on_demand=True, scheduler=scheduler)

    def runs(self) -> pd.DataFrame:
        """A row for each recorded run of the plan. A run with other settings does not count."""
        text = self.path.read_text(encoding="utf-8") if self.path.exists() else ""
        rows = [row for row in _parsed(text) if self._is_planned(row)]
        table = pd.DataFrame(rows) if rows else pd.DataFrame(columns=["arm", "seed"])
        return table.drop_duplicates(["arm", "seed"], keep="last").set_index(["arm", "seed"])

    def scores(self, measure: str, arms: Sequence[str]) -> pd.DataFrame:
        """One measure, with a row for each seed and a column for each arm."""
        missing = self.missing(arms)
        if missing and self.on_demand:
            list(self.run(arms, self.scheduler))
        elif missing:
            arm, seed = missing[0]
            raise LookupError(f"seed {seed} of '{arm}' is not recorded; run `make studies`")
        return self.runs()[measure].loc[list(arms)].unstack("arm")[list(arms)]

    def curves(self, arm: str) -> pd.DataFrame:
        """The recorded losses of an arm, with a row for each epoch and a column for each seed."""
        curves = pd.DataFrame(self.scores("curve", [arm])[arm].to_dict()).rename(index=int)
        return curves.sort_index().interpolate("index")

    def check(self, arm: str, seed: int, rmse: float) -> None:
        """Stop if a run made now is further from the recorded one than the seeds' spread allows."""
        recorded = self.scores("RMSE", [arm])[arm]
        expected = recorded.get(seed, recorded.median())
        if not abs(np.log(rmse / expected)) <= LIVE_DEVIATIONS * np.log(recorded).std():
            raise AssertionError(
                f"'{arm}' has an RMSE of {rmse:.4g} now, and {expected:.4g} in {self.path.name}. "
                "If the model or its data changed, delete that file and run `make studies`"
            )

    def recorded(self, arms: Iterable[str]) -> list[str]:
        """Those of these arms that can be read: every seed is recorded, or is made on demand."""
        return [arm for arm in arms if self.on_demand or not self.missing([arm])]

    def missing(self, arms: Sequence[str] | None = None) -> list[tuple[str, int]]:
        """The arm and seed of each planned run that the record lacks."""
        done = set(self.runs().index)
        names = self.arms if arms is None else arms
        planned = [(name, seed) for name in names for seed in range(self.arms[name].repeats)]
        return [run for run in planned if run not in done]

    def run(self, arms: Sequence[str] | None = None, scheduler: str = "") -> Iterator[dict]:
        """Make the missing runs, on every core or on a Dask cluster. Record and yield each."""
        waiting = self.missing(arms)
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

    def _is_planned(self, row: dict) -> bool:
        arm = self.arms.get(row["arm"])
        if arm is None:
            return False
        return row["seed"] < arm.repeats and row["settings"] == _plain(arm.settings)


@lru_cache(maxsize=4)
def _parsed(text: str) -> list[dict]:
    return [json.loads(line) for line in text.splitlines()]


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
