import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import RFECV
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from reelib.papers.forest import forest
from reelib.papers.selection import rf_rfecv

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.random((120, 5)), columns=list("abcde"))
Y = 4 * TABLE.d + 3 * TABLE.a + 2 * TABLE.c + rng.normal(0, 0.05, 120)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(2, 40), st.integers(2, 50))
def test_one_tree_equals_scikit_learns(seed, rows, levels):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(levels, size=(rows, 1)).astype(float), rng.normal(size=rows)
    new, draws = rng.uniform(-1, levels, (30, 1)), rng.multinomial(rows, np.ones(rows) / rows, 1)
    tree = DecisionTreeRegressor().fit(x, y, sample_weight=draws[0])
    importances, predicted = forest(x, y, new, draws.astype(float), rng)
    np.testing.assert_allclose(predicted, tree.predict(new))
    np.testing.assert_allclose(importances, tree.feature_importances_)


def test_forest_matches_scikit_learns_on_the_same_samples():
    x, y = TABLE.to_numpy(), Y.to_numpy()
    peer = RandomForestRegressor(200, random_state=0).fit(x[:90], y[:90])
    draws = np.array([np.bincount(rows, minlength=90) for rows in peer.estimators_samples_], float)
    importances, predicted = forest(x[:90], y[:90], x[90:], draws, np.random.default_rng(0))
    # Only the breaking of ties differs.
    np.testing.assert_allclose(importances, peer.feature_importances_, atol=0.002)
    np.testing.assert_allclose(predicted, peer.predict(x[90:]), atol=0.1)


def test_search_matches_scikit_learns_rfecv():
    cv = KFold(5, shuffle=True, random_state=0)
    peer = RFECV(RandomForestRegressor(40, random_state=0), cv=cv).fit(TABLE, Y)
    ours = rf_rfecv(TABLE, Y)
    assert ours.chosen == ["d", "a", "c"]
    assert set(ours.chosen) == set(peer.get_feature_names_out())
    np.testing.assert_allclose(
        ours.scores[5][1:], peer.cv_results_["mean_test_score"][1:], atol=0.06
    )


def test_scores_are_of_unseen_rows():
    noise = np.random.default_rng(1).normal(size=120)
    assert rf_rfecv(TABLE, noise, n_trees=20).scores.to_numpy().max() < 0.15


def test_units_change_nothing_and_the_seed_decides():
    first = rf_rfecv(TABLE, Y, n_trees=10)
    pd.testing.assert_frame_equal(first.scores, rf_rfecv(TABLE * 1e6, Y * 1e-12, n_trees=10).scores)
    assert not first.scores.equals(rf_rfecv(TABLE, Y, n_trees=10, random_state=1).scores)


def test_few_rows_a_constant_feature_and_a_least_count():
    found = rf_rfecv(TABLE.assign(b=1.0)[:6], Y[:6], min_features=4)
    assert found.ranking[-1] == "b"
    assert len(found.chosen) >= 4
    assert np.isfinite(found.scores.to_numpy()).all()


def test_bad_input():
    with pytest.raises(ValueError, match="finite value"):
        rf_rfecv(TABLE.assign(a=np.nan), Y)
    with pytest.raises(ValueError, match="every assay is 2"):
        rf_rfecv(TABLE, np.full(120, 2.0))
