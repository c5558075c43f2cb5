"""How well a photo model reads standards that it did not see."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from reelib.display import readable, span
from reelib.jobs.photos.options import Limit
from reelib.metrics import rmse

# With n of n readings inside a limit, the share outside may still be 3 / n (the rule of three).
# Below this many, that is over one in seven.
FEW_READINGS = 20


@dataclass(frozen=True)
class HeldOutReadings:
    """Each standard's reading by a copy of the model that was fitted without its sample.

    `answers` has `predict_table`'s columns. Its numbers are given even where its `note` says that
    the copy would refuse. `average` is the mean of the assays that the copy learned from. Rows
    that no copy could read are left out.
    """

    answers: pd.DataFrame
    average: pd.DataFrame

    def readings(self, targets: Sequence[str]) -> pd.DataFrame:
        """The readings alone, under the targets' names."""
        wanted = [f"{target}_predicted" for target in targets]
        return self.answers.reindex(columns=wanted).set_axis(targets, axis=1).astype(float)


@dataclass(frozen=True)
class Score:
    """One target's held-out readings beside its assays, and the limit that they are held to."""

    target: str
    assayed: pd.Series
    read: pd.Series
    limit: Limit

    @classmethod
    def of(cls, assayed: pd.Series, read: pd.Series, limit: Limit) -> Score:
        """Pair the rows that have both an assay and a reading."""
        both = pd.DataFrame({"assayed": assayed, "read": read}, assayed.index).dropna()
        return cls(str(assayed.name), both["assayed"], both["read"], limit)

    @property
    def rmse(self) -> float:
        return rmse(self.assayed, self.read)

    def verdict(self) -> str:
        """A sentence on whether the limit is met."""
        within = self.limit.met(self.assayed, self.read)
        if within.empty:
            return f"The limit of {self.limit} cannot be judged on assays of zero."
        counted = f"{within.sum()} of {len(within)} readings are within it"
        if not within.all():
            return f"The limit of {self.limit} is not met: {counted}."
        few = ", which is too few to promise it" if len(within) < FEW_READINGS else ""
        return f"The limit of {self.limit} is met in this test: {counted}{few}."

    def by_range(self) -> pd.DataFrame:
        """The errors in the lowest, middle and highest third of the assays."""
        order = np.argsort(self.assayed.to_numpy(), kind="stable")
        rows = []
        for part in np.array_split(order, min(3, len(order))):
            assayed, read = self.assayed.iloc[part], self.read.iloc[part]
            within = self.limit.met(assayed, read)
            row = {
                "target": self.target,
                "assays": span([readable(assayed.min()), readable(assayed.max())]),
                "RMSE": rmse(assayed, read),
                "largest error": (read - assayed).abs().max(),
                "within the limit": f"{within.sum()} of {len(within)}",
            }
            rows.append(row)
        return pd.DataFrame(rows)


def samples(rows: pd.DataFrame) -> pd.DataFrame:
    """A column `sample` that numbers the rows' samples. A row that names none is one of its own."""
    names = rows["sample"] if "sample" in rows else pd.Series(None, rows.index, dtype=object)
    codes = pd.factorize(names)[0]
    own = len(rows) + np.arange(len(rows))
    return pd.DataFrame({"sample": np.where(codes < 0, own, codes)}, rows.index)


def hold_out(
    fit: Callable[[pd.DataFrame, pd.DataFrame], Any],
    X: pd.DataFrame,
    y: pd.DataFrame,
    splits: Sequence[tuple[np.ndarray, np.ndarray]],
    progress: Callable[[str], None],
) -> HeldOutReadings:
    """Call `fit` on each split's training rows, and read its test rows."""
    answers, averages = [], []
    for number, (train, test) in enumerate(splits, 1):
        progress(f"Validating, {number} of {len(splits)}")
        with warnings.catch_warnings(action="ignore"):  # the fit to all rows gives them
            try:
                fitted = fit(X.iloc[train], y.iloc[train])
            except ValueError:  # too few standards are left; the report counts the untested
                continue
        answers.append(forced_answers(fitted, X.iloc[test]))
        averages.append(pd.DataFrame(y.iloc[train].mean().to_dict(), X.index[test]))
    if not answers:
        return HeldOutReadings(pd.DataFrame(columns=["note"]), y[:0])
    return HeldOutReadings(pd.concat(answers), pd.concat(averages))


def forced_answers(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """`predict_table` with a number for each row that can be read, beside any refusal's note."""
    answers = model.predict_table(X)
    refused = (answers["note"] != "").to_numpy()
    if refused.any():
        forced = copy.copy(model).set_params(refuse=False).predict_table(X[refused])
        answers.iloc[refused, :-1] = forced.iloc[:, :-1]
    return answers


def whose_limit(is_stated: bool, how_to_state: str) -> str:
    """A sentence on where the limit came from."""
    if is_stated:
        return "The limit is the one that you gave."
    return (
        "The limit is the one that the MRAB-CNN paper says plants require. It is hardest to meet "
        f"at low contents, and says little at high ones. Set your own as in {how_to_state}."
    )
