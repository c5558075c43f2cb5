import numpy as np
import pandas as pd
import pytest

from reelib.jobs.validation import splits, suspects

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"sample": RNG.permutation(np.repeat(np.arange(20), 3))})


def test_every_row_is_held_out_once_with_its_sample():
    table = TABLE.mask(TABLE < 2)
    pairs = splits(table, 5)
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(60))
    for train, test in pairs:
        assert not set(table["sample"][train].dropna()) & set(table["sample"][test])


def test_no_fit_sees_the_future():
    days = pd.to_timedelta(TABLE["sample"] + RNG.uniform(0, 3, 60), "D")
    time = pd.Timestamp("2024-01-20") + days.dt.round("min")
    for train, test in splits(TABLE.assign(time=time.dt.strftime("%d/%m/%Y %H:%M")), 5):
        assert len(train) > 20 and time[train].max() <= time[test].min()
        assert not set(TABLE["sample"][train]) & set(TABLE["sample"][test])


def test_a_blank_time_is_an_error():
    with pytest.raises(ValueError, match="row 2, column time"):
        splits(pd.DataFrame({"time": [1, 2, None, 4, 5]}), 2)


def test_only_the_slip_is_suspect():
    predicted = pd.DataFrame(RNG.uniform(size=(200, 2)), columns=["a", "b"])
    assayed = predicted + RNG.normal(0, 0.01, predicted.shape)
    assayed.loc[17, "b"] += 0.2
    assert suspects(assayed, predicted)[["row", "column"]].values.tolist() == [[17, "b"]]
