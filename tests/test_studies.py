import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from book.kit.show import ROOT
from studies import cascade, cascade_claims, photo_claims, photos, verdicts
from studies.claims import best_of_search
from studies.record import Arm, Study
from studies.rivals import TunedGaussianProcess

PAPERS = [(cascade.STUDY, cascade_claims.CLAIMS), (photos.STUDY, photo_claims.CLAIMS)]


def trial(seed, level):
    return {"RMSE": level * 1.1**seed}


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    arms = {"low": Arm(trial, 3, {"level": 1.0}), "high": Arm(trial, 2, {"level": 2.0})}
    return Study("toy", arms, tmp_path)


def test_an_interrupted_study_carries_on_and_makes_no_run_twice(study):
    next(study.run())
    with pytest.raises(LookupError, match="make studies"):
        study.scores("RMSE", ["low"])
    list(study.run())
    assert list(study.run()) == []
    assert len(study.path.read_text().splitlines()) == 5
    expected = [[2, 1], [2.2, 1.1], [np.nan, 1.21]]
    np.testing.assert_allclose(study.scores("RMSE", ["high", "low"]), expected)


def test_a_run_with_other_settings_does_not_count(study):
    list(study.run())
    changed = replace(study, arms=study.arms | {"high": Arm(trial, 2, {"level": 3.0})})
    assert changed.missing() == [("high", 0), ("high", 1)]


def test_a_rerun_makes_what_is_read_and_leaves_the_record_alone(study, tmp_path):
    mine = study.rerun(tmp_path / "mine")
    assert mine.scores("RMSE", ["high"]).high.tolist() == [2, 2.2]
    assert len(mine.missing()) == 3
    assert not study.path.exists()
    assert study.rerun("") is study


@pytest.mark.parametrize("live", [0.7, 1.4, np.nan])
def test_a_live_run_must_agree_with_the_record(study, live):
    list(study.run())
    study.check("low", 0, 1.2)
    with pytest.raises(AssertionError, match="make studies"):
        study.check("low", 0, live)


def test_a_search_with_an_arm_missing_cannot_pass(study):
    higher = Arm(trial, 2, {"level": 3.0})
    study = replace(study, arms=study.arms | {"higher": higher})
    judge = best_of_search("low", ["high", "higher"])
    list(study.run(["low", "high"]))
    assert judge(study).verdict == verdicts.UNDECIDED
    assert judge(study).ours.endswith("not run: higher")
    list(study.run())
    assert judge(study).verdict == verdicts.REPRODUCED


def test_the_interval_is_scipys():
    first, second = np.random.default_rng(0).lognormal(size=(2, 8))
    test = stats.ttest_rel(np.log(first), np.log(second))
    ours = verdicts.ratio([*first, 1], [*second, np.nan])
    assert np.log([ours.low, ours.high]) == pytest.approx(test.confidence_interval(0.9975))


def test_equal_models_rarely_get_a_verdict():
    """Of 60 papers whose 20 claims are all empty, 3 are expected to get a false verdict."""
    scores = np.random.default_rng(0).lognormal(size=(60, verdicts.CLAIMS_PER_PAPER, 2, 8))
    false = [
        any(verdicts.lowest([(a, b)]) != verdicts.UNDECIDED for a, b in paper) for paper in scores
    ]
    assert sum(false) <= 7


def test_each_verdict_can_be_reached():
    noise, one = np.exp(np.linspace(-0.05, 0.05, 8)), np.ones(8)
    win, tie, loss = ((level * noise, one) for level in (0.5, 1, 2))
    assert verdicts.lowest([win, win]) == verdicts.REPRODUCED
    assert verdicts.lowest([win, tie]) == verdicts.UNDECIDED
    assert verdicts.lowest([win, tie, loss]) == verdicts.NOT_REPRODUCED
    assert verdicts.size(*win, published=0.55) == verdicts.REPRODUCED
    assert verdicts.size(*win, published=0.62) == verdicts.UNDECIDED
    assert verdicts.size(*win, published=0.9) == verdicts.NOT_REPRODUCED


@pytest.mark.parametrize(("study", "claims"), PAPERS, ids=["cascade", "photos"])
def test_each_claim_can_be_judged_and_is_in_its_chapter_once(study, claims):
    for claim in claims:
        source = (ROOT / "book" / f"{claim.chapter}.py").read_text(encoding="utf-8")
        assert len(re.findall(f'"{claim.anchor}"', source)) == 1, claim.anchor
    judged = [claim for claim in claims if claim.judge(study).verdict != verdicts.NOT_TESTABLE]
    assert len(judged) <= verdicts.CLAIMS_PER_PAPER


def test_the_eleven_features_are_the_published_ones():
    published = pd.read_csv(ROOT / "data" / "published" / "mrab-cnn-features.csv")
    assert published.feature.tolist() == photos.ELEVEN


def test_the_rival_gaussian_process_is_no_weaker_than_scikit_learns():
    x = np.random.default_rng(0).normal(size=(260, 3))
    y = np.sin(2 * x[:, 0]) + x[:, 1] ** 2 / 2
    noisy = y[:60] + np.random.default_rng(1).normal(0, 0.05, 60)
    peer = GaussianProcessRegressor(1.0 * Matern([1, 1, 1], (1e-2, 1e9), nu=2.5), alpha=0.05**2)
    ours, theirs = (
        np.std(model.fit(x[:60], noisy).predict(x[60:]) - y[60:])
        for model in (TunedGaussianProcess(), peer)
    )
    assert ours < 1.1 * theirs
