"""Telling a running plant's log from a table of steady states.

A cascade holds days of feed, so a running plant's assays say more about its past than about
today's flows. Two signs must agree: the rows follow one another, and a steady model then fails.
"""

import numpy as np
import pandas as pd

from reelib.io.assays import read_assays

LEAST_ROWS = 12
# Independent rows have a lag-one autocorrelation of 0 ± 1/√n. It must pass three times that, and
# also the level at which the last value explains a quarter of the variance of the next.
AUTOCORRELATION_DEVIATIONS = 3
LEAST_AUTOCORRELATION = 0.5
# Rows no further apart than this cannot each be a new steady state.
SETTLING_TIME = pd.Timedelta(days=1)
# Assumed: a model must cut a baseline's error by a tenth to count as better, and its 90 %
# intervals must hold three held-out assays in four.
CLEAR_LEAD = 0.9
LEAST_COVERAGE = 0.75


def has_memory(table: pd.DataFrame, y: pd.DataFrame, cases: pd.DataFrame) -> bool:
    """Whether the assays follow their own past, or close rows follow their operating point's."""
    if "time" not in table:
        return False
    time = table["time"]
    assays = pd.DataFrame(read_assays(y).exact, y.index)
    if _follows_itself(assays, time):
        return True
    if not pd.api.types.is_datetime64_any_dtype(time):
        return False
    is_close = time.drop_duplicates().sort_values().diff().median() <= SETTLING_TIME
    return bool(is_close) and _follows_itself(
        cases.filter(regex="^(extractant|scrub|feed_[A-Z])"), time
    )


def _follows_itself(values: pd.DataFrame, time: pd.Series) -> bool:
    """Whether half of the columns or more are autocorrelated. Ranks keep a slip from hiding it."""
    follows = []
    for _, column in values.groupby(time).mean().items():
        series = column.dropna()
        if (
            len(series) >= LEAST_ROWS
            and min(series.iloc[1:].nunique(), series.iloc[:-1].nunique()) > 1
        ):
            least = max(AUTOCORRELATION_DEVIATIONS / np.sqrt(len(series)), LEAST_AUTOCORRELATION)
            follows.append(series.rank().autocorr() > least)
    return bool(follows) and 2 * sum(follows) >= len(follows)
