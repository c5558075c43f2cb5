"""The experiment that the photo paper's chapters share: 78 photos, split 63 to 15."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from book.kit import samples
from reelib import plots
from reelib.metrics import errors
from reelib.papers.features import COLOUR, TEXTURE, hue_cut, unwrap_hue
from reelib.papers.mrab_cnn import LEAST_FEATURES, MRABCNN, measure
from reelib.papers.selection import Selection, rf_rfecv
from reelib.sweep import sweep

PAPER = "MRAB-CNN"
CANDIDATES = [*COLOUR, *TEXTURE, "stage"]
MEASURES = ["MeanRE", "MaxRE", "RMSE", "R2"]


class Split(NamedTuple):
    """Measured photos with their `nd_percent`, and the selection made on the training rows."""

    train: pd.DataFrame
    test: pd.DataFrame
    selection: Selection


def measured(count: int = 78, seed: int = 0, **conditions: Any) -> pd.DataFrame:
    """The features and assays of `samples.photographed`."""
    photos = samples.photographed(count, seed, **conditions)
    return measure(photos).assign(nd_percent=photos["nd_percent"])


def split(seed: int) -> Split:
    """Take 78 new photos, and hold out 19% of them."""
    return divide(measured(78, seed), seed, held_out=0.19)


def divide(table: pd.DataFrame, seed: int, held_out: float) -> Split:
    """Hold out a share or a number of rows; unwrap the hue and choose the features on the rest."""
    parts = train_test_split(table, test_size=held_out, random_state=seed)
    cut = hue_cut(parts[0]["h"].to_numpy())
    train, test = (part.assign(h=unwrap_hue(part["h"], cut)) for part in parts)
    found = rf_rfecv(train[CANDIDATES], train["nd_percent"], min_features=LEAST_FEATURES)
    return Split(train, test, found)


def fit_networks(
    settings: Mapping[Any, dict], splits: list[Split], scheduler: str = ""
) -> dict[Any, list[MRABCNN]]:
    """Fit each setting of `MRABCNN` to each split, by default on the split's chosen features."""

    def fit(setting: dict, seed: int) -> MRABCNN:
        train, _, selection = splits[seed]
        model = MRABCNN(features=selection.chosen, refuse=False, random_state=seed)
        return model.set_params(**setting).fit(train, train["nd_percent"])

    jobs = [{"setting": setting} for setting in settings.values()]
    return dict(zip(settings, sweep(fit, jobs, range(len(splits)), scheduler), strict=True))


def standardised(model: Any) -> TransformedTargetRegressor:
    """A regressor that scales its inputs and its target by the rows that it is fitted on."""
    inner = make_pipeline(StandardScaler(), model)
    return TransformedTargetRegressor(inner, transformer=StandardScaler())


def read(model: Any, split: Split, columns: list[str] | None = None) -> np.ndarray:
    """Fit a regressor to a split, by default on its chosen features, and read the test rows."""
    columns = columns or split.selection.chosen
    fitted = standardised(model).fit(split.train[columns], split.train["nd_percent"])
    return fitted.predict(split.test[columns])


def count_weights(model: MRABCNN) -> int:
    """The number of weights and biases in a fitted network."""
    return sum(weight.size for weight in model.weights_.values())


def score(table: pd.DataFrame, predicted: np.ndarray) -> pd.Series:
    """The paper's four measures."""
    return errors(table["nd_percent"], predicted).iloc[0][MEASURES]


def summary(runs: pd.DataFrame, by: Any) -> pd.DataFrame:
    """Each measure as "mean ± standard deviation" over the splits."""
    groups = runs.groupby(by, sort=False)[MEASURES]
    mean, spread = groups.mean(), groups.std()
    digits = dict(zip(MEASURES, (1, 1, 2, 4), strict=True))
    text = {
        name: [f"{m:.{n}f} ± {s:.{n}f}" for m, s in zip(mean[name], spread[name], strict=True)]
        for name, n in digits.items()
    }
    return pd.DataFrame(text, mean.index).rename(columns={"R2": "R²"})


def beside(published: pd.DataFrame, ours: pd.DataFrame) -> pd.DataFrame:
    """Put a published table's measures next to ours, row by row."""
    pair = {"published": published.rename(columns={"R2": "R²"}).astype(str), "simulated": ours}
    table = pd.concat(pair, names=["source"])
    return table.reorder_levels([*range(1, table.index.nlevels), 0]).loc[
        [(*np.atleast_1d(row), source) for row in published.index for source in pair]
    ]


def dots(results: Mapping[str, Any], label: str, ax: Axes | None = None) -> Axes:
    """Draw a row of dots for each name, one a split, with a bar at their mean."""
    table = pd.DataFrame(results)
    ax = ax or plt.subplots(figsize=(6, 0.8 + 0.42 * table.shape[1]))[1]
    palette = [plots.COLORS.get(name, plots.SKY) for name in table]
    sns.stripplot(table, orient="h", palette=palette, jitter=False, alpha=0.6, size=6, ax=ax)
    ax.scatter(table.mean(), range(table.shape[1]), s=260, marker="|", color=plots.INK, zorder=4)
    ax.set(xlabel=label, ylabel="", xlim=(0, None), ylim=(table.shape[1] - 0.5, -0.5))
    return ax
