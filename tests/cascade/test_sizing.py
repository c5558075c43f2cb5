import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reelib.cascade import design, simulate, sizing

BINARY = dict(feed_Pr=0.5, feed_Nd=0.5, beta_Nd_Pr=2.0)
LIGHT = dict(feed_La=0.3, feed_Ce=0.45, feed_Pr=0.06, feed_Nd=0.19)
LIGHT |= dict(beta_Ce_La=3.0, beta_Pr_Ce=2.0, beta_Nd_Pr=1.5)


def reaches(cases, n_stages, cut, organic, aqueous):
    profiles = simulate(cases, n_stages)
    pure = profiles.organic[:, -1, cut:].sum(axis=1) >= organic
    return pure & (profiles.aqueous[:, 0, :cut].sum(axis=1) >= aqueous)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    cut=st.integers(1, 3),
    mode=st.integers(0, 1),
    k=st.floats(0.2, 0.95),
    organic=st.floats(0.9, 0.99999),
    aqueous=st.floats(0.9, 0.99999),
)
def test_the_design_is_pure_and_no_shorter_cascade_is(cut, mode, k, organic, aqueous):
    extracted = ["La", "Ce", "Pr", "Nd"][cut:]
    sized = design(LIGHT | {"feed_mode": mode}, (organic, aqueous), extracted, k)
    n = sized.n_stages[0]
    assert reaches(sized, n, cut, organic, aqueous).all()
    if n > 2:
        shorter = sized.loc[[0] * (n - 1)].assign(feed_stage=range(1, n))
        assert not reaches(shorter, n - 1, cut, organic, aqueous).any()


def test_flows_follow_the_balance_and_xu_s_rule():
    sized = design(BINARY, {"aqueous": 0.9999, "organic": 0.999}).iloc[0]
    assert sized.organic_fraction == pytest.approx(0.4999 / 0.9989)
    assert sized.scrub == pytest.approx(1 / (2**0.7 - 1))
    assert design(BINARY | {"feed_mode": 1}).scrub[0] == pytest.approx(sized.scrub + 0.5)


def test_less_reagent_costs_stages_and_endless_reagent_gives_fenske_s_count():
    trade = design(BINARY, 0.999, k=[0.001, 0.5, 0.9])
    assert trade.n_stages[0] == np.ceil(2 * np.log2(999))
    assert trade.n_stages.is_monotonic_increasing and trade.scrub.is_monotonic_decreasing


def test_a_table_keeps_its_index_and_other_columns():
    cases = pd.DataFrame([BINARY | {"site": "a"}, BINARY | {"site": "b"}], index=[7, 3])
    assert design(cases).site.to_dict() == {7: "a", 3: "b"}


@pytest.mark.parametrize(
    ("case", "options", "message"),
    [
        (BINARY, {"purity": 99.9}, "purity is 99.9"),
        (BINARY, {"purity": {"organic": 0.99}}, "one for each product"),
        (BINARY, {"k": 0}, "k is 0"),
        (BINARY, {"k": 1.2}, "more than 5000 stages"),
        (LIGHT, {}, r"choose one of .*\['Pr', 'Nd'\]"),
        (LIGHT, {"extracted": ["Ce", "Nd"]}, "choose one of"),
        (BINARY | {"beta_Nd_Pr": 1.0}, {}, "separates nothing"),
        (BINARY | {"beta_Nd_Pr": 1.001}, {}, "more than 5000 stages"),
        (BINARY | {"feed_Pr": 0.0001, "feed_Nd": 0.9999}, {}, "already as pure"),
        (BINARY | {"feed_Pr": 50}, {}, "sum to 50.5"),
    ],
)
def test_impossible_requests_name_their_cause(case, options, message):
    with pytest.raises(ValueError, match=message):
        design(case, **options)


@pytest.mark.parametrize("k", [1.6, 2, 5])
def test_a_scrub_below_the_least_is_refused_after_a_few_short_cascades(k, monkeypatch):
    solved, solve = [], sizing.solve
    monkeypatch.setattr(sizing, "solve", lambda *given: solved.append(given[1]) or solve(*given))
    heavy = dict(feed_Ce=0.8, feed_Nd=0.17, feed_Sm=0.03, beta_Nd_Ce=1.2, beta_Sm_Nd=8)
    with pytest.raises(ValueError, match="at or below the least"):
        design(heavy, 0.9999, ["Sm"], k)
    assert len(solved) < 200 and max(solved) < 300
