import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib.cascade import VirtualPlant
from reelib.papers.domain import Domain, inputs


def doubts(seen, rows):
    names = list(seen.columns)
    return Domain.of(inputs(seen, names), names).doubts(inputs(rows, names, gaps=True))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(15, 400), st.integers(1, 25), st.integers(0, 99), st.floats(1e-9, 1e9))
def test_ordinary_rows_pass_and_wild_ones_do_not(rows, columns, seed, unit):
    table = pd.DataFrame(np.random.default_rng(seed).uniform(1, 2, (rows + 100, columns)) * unit)
    table = table.rename(columns=str)
    seen, unseen = table[:rows], table[rows:]
    assert not any(doubts(seen, seen))
    assert np.mean([bool(why) for why in doubts(seen, unseen)]) <= 0.05
    assert all(doubts(seen, unseen.assign(**{"0": 4 * unit})))


@pytest.mark.parametrize("rows", [30, 1000])
def test_a_plant_is_answered_to_its_edges(rows):
    seen, unseen = VirtualPlant().cases(rows), VirtualPlant().cases(2000, seed=1)
    assert np.mean([bool(why) for why in doubts(seen, unseen)]) < 0.02
    assert not any(doubts(seen, seen.assign(beta_Ce_La=1.02 * seen.beta_Ce_La.max())))


def test_inputs_never_seen_together_are_doubted():
    seen = VirtualPlant().cases(500)
    [why] = doubts(seen, seen.nsmallest(1, "scrub").assign(extractant=seen.extractant.max()))
    assert "extractant" in why and "scrub" in why


def test_a_constant_input_may_not_change():
    seen = VirtualPlant().cases(50).assign(feed_stage=30)
    assert "feed_stage is 32" in doubts(seen, seen[:1].assign(feed_stage=32))[0]


@pytest.mark.parametrize("cell", [np.nan, np.inf, "n/a", None, pd.NA, pd.Timestamp(0)])
def test_a_cell_that_is_no_number_is_named(cell):
    table = pd.DataFrame({"a": [1.0, 2.0], "b": [1.0, cell]}, index=[7, 8])
    with pytest.raises(ValueError, match="row 8, column b"):
        inputs(table, ["a", "b"])
    assert np.isnan(inputs(table, ["b", "a"], gaps=True)).tolist() == [[0, 0], [1, 0]]
