"""Whatever is wrong with a model, what it calls feasible must hold on the true plant."""

import warnings

import numpy as np
import pandas as pd
import pytest

from reelib.cascade import HybridCascade, VirtualPlant, advise, reconcile

N = 30
PLANT = VirtualPlant(n_stages=N, weak_stages={9: 0.6})
STAGES = [1, 7, 12, 16, 22]
ASSAYS = [*(f"aqueous_{stage}" for stage in STAGES), f"organic_{N}"]
WIDE = {"extractant_limits": (0.5, 4), "scrub_limits": (0.3, 5)}


def stage_count(n_stages):
    def mistake(X, y):
        return n_stages, X, y.rename(columns={f"organic_{N}": f"organic_{n_stages}"})

    return mistake


def feed_stage(X, y):
    return N, X.assign(feed_stage=X.feed_stage + 7), y


def numbering(X, y):
    names = [*(f"aqueous_{N + 1 - stage}" for stage in STAGES), "organic_1"]
    return N, X.assign(feed_stage=N + 1 - X.feed_stage), y.set_axis(names, axis=1)


def betas(X, y):
    return N, X.assign(beta_Pr_Ce=X.beta_Pr_Ce * 1.6), y


def floor(X, y):
    return N, X, y


MISTAKES = {
    "none": stage_count(N),
    "too few stages": stage_count(25),
    "too many stages": stage_count(40),
    "feed stage": feed_stage,
    "numbering": numbering,
    "betas": betas,
    "floor": floor,
}


def with_floor(assays, size):
    ends = {"aqueous_1": assays.aqueous_1 + size, f"organic_{N}": assays[f"organic_{N}"] - size}
    return assays.assign(**ends)


@pytest.mark.parametrize(("seed", "name"), list(enumerate(MISTAKES)))
def test_feasible_advice_holds_on_the_true_plant(seed, name):
    mistake, size = MISTAKES[name], 0.01 * (name == "floor")
    trials = PLANT.cases(60, seed)
    n_stages, X, y = mistake(trials, with_floor(PLANT.assay(trials, ASSAYS, seed=seed), size))
    with warnings.catch_warnings(action="ignore"):
        hybrid = HybridCascade(n_stages, diagnose=False).fit(X, y)
    true = PLANT.cases(8, seed + 100).drop(columns=["organic_fraction", "aqueous_fraction"])
    _, cases, _ = mistake(true, pd.DataFrame(columns=ASSAYS))

    promised = 0
    for purity, limits in [(0.98, WIDE), (0.995, {}), (0.999, WIDE)]:
        advice = advise(hybrid, cases, purity, **limits)
        good, bad = advice[advice.feasible], advice[~advice.feasible]
        assert (bad.note != "").all() and bad.scrub_low.isna().all()
        assert not good.note.str.contains("no flows|miss|does not fit|outside|purer").any()
        assert good.scrub.between(good.scrub_low, good.scrub_high).all()
        assert (good.filter(regex="purity(_low)?$") >= purity).all(axis=None)
        assert not any(hybrid.check(good))
        flows = true.loc[good.index].assign(extractant=good.extractant, scrub=good.scrub)
        ends = with_floor(PLANT.assay(flows, ASSAYS, noise=0), size)
        assert (ends[f"organic_{N}"] >= purity).all() and (ends.aqueous_1 <= 1 - purity).all()
        promised += len(good)
    if name in ("none", "floor"):
        assert promised >= 6

    if not hybrid.diagnosis_.physics_fits:
        found = reconcile(hybrid, cases.assign(aqueous_12=0.3))
        assert (
            not promised and np.isnan(found.aqueous).all() and np.isnan(found.band[0].organic).all()
        )
        assert found.drift.note.str.contains("does not fit").all()
