# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # From readings to a profile
#
# Flow meters cannot say where the front is. How many samples can? About three. A hybrid model that
# is fed noisy flows predicts a cascade's assays with an RMSE of {glue:text}`without:.3f` in mole
# fraction. Given three readings from well-chosen stages, it comes to {glue:text}`with_three:.4f`,
# and it also says how far the meters were off.
#
# A **reading** is one measured content, with its uncertainty. It may be a laboratory's assay, or
# come from a photo. So this is where the book's two papers meet: one models the cascade, the other
# reads a sample, and `reconcile` combines the two. It takes the cascade to have settled. Every
# number here is **simulated**.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
n_cases = 60
sd = 0.002  # of one reading, as a mole fraction

# %% tags=["hide-input"]
from book import kit

kit.start()

import tempfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from book.kit import samples
from book.kit.didymium import PLANT, POINT, assayed, fitted
from reelib.cascade import HybridCascade, VirtualPlant, advise, reconcile
from reelib.cascade.readings import best_stages
from reelib.metrics import rmse
from reelib.photo import ColorSensor, VirtualBench
from reelib.plots import BLUE, COLORS, GREY, INK, ORANGE
from reelib.virtual.steady_plant import ASSAYS

rows, n_cases = (60, 5) if quick else (300, n_cases)

# %% [markdown]
# ## A good model, and the wrong profile
#
# Our plant now separates Nd from Pr, the pair whose colours a camera can tell apart. It has 60
# stages, worn mixers, and chemistry outside the theory. We fit the hybrid model to 300 of its
# steady states. Then the scrub's meter starts to read 0.2% low. We take three samples, and list
# each with its standard deviation, `sd`.

# %%
hybrid = fitted(rows=rows)
recorded = pd.DataFrame([POINT | {"scrub": 3.045}])
true = recorded.assign(scrub=recorded.scrub / 0.998)
readings = assayed(PLANT, true, stages=[10, 20, 40], sd=sd)
kit.table(readings, "Readings of Nd, as a mole fraction. Simulated.", "{:.3f}", index=False)

# %% [markdown]
# The model's physics is still right. What it has wrong is one number, the export fraction $f$. Call
# the true $f$ less the recorded one the **drift**. We could try every drift, solve the cascade for
# each, and keep those whose profiles pass near the readings. Bayes's rule says how much weight each
# deserves:
#
# $$ P(f \mid r) \propto P(f) \exp\left(-\sum_k \frac{(r_k - p_k(f))^2}{2\sigma_k^2}\right) $$
#
# $r_k$ is a reading, and $p_k(f)$ is the model's value for it. $\sigma_k$ is how far apart the two
# may be by chance, for the errors of both. $P(f)$ is what the meters alone say, widened to leave
# room for surprises. `reconcile` does this sum, with its trials spaced so that the front moves by
# the same distance from each to the next.

# %%
result = reconcile(hybrid, recorded, readings)
low, high = result.band
found = result.drift.iloc[0]
kit.say(
    f"The drift is {found.drift:.5f} moles per mole of feed, with a 90% range from "
    f"{found.drift_low:.5f} to {found.drift_high:.5f}. "
    f"The truth is {(recorded.scrub - true.scrub)[0]:.5f}."
)

# %% [markdown]
# A 90% range should miss now and then, and we test below how often this one does. First compare the
# model's profile from the meters alone with the reconciled one. Its own 90% range, the **band**, is
# too narrow to see at full scale, so the lower panel shows it as a difference from the truth. The
# error is largest near stages 19 and 20, whose mixers are worn: the training assays show that
# something between stages 15 and 25 is weak, but not what.

# %% tags=["hide-input"]
stage, truth = np.arange(1, 61), PLANT.profiles(true).aqueous[0, :, 1]
_, (top, bottom) = plt.subplots(2, figsize=(7, 4.8), sharex=True, height_ratios=[3, 2])
top.plot(stage, hybrid.predict_profile(recorded).aqueous[0, :, 1], color=GREY, label="meters alone")
top.plot(stage, result.aqueous[0, :, 1], color=BLUE, linewidth=2.5, label="reconciled")
top.plot(stage, truth, ":", color=INK, label="truth")
top.plot(readings.stage, readings.value, "o", color=ORANGE, label="readings")
top.set(ylabel="Nd fraction, aqueous phase")
top.legend()
ends = [profiles.aqueous[0, :, 1] - truth for profiles in (low, high)]
bottom.fill_between(stage, *ends, color=BLUE, alpha=0.2, linewidth=0)
bottom.plot(stage, result.aqueous[0, :, 1] - truth, color=BLUE)
bottom.axhline(0, color=INK, linestyle=":")
bottom.set(xlabel="Stage", ylabel="Reconciled less truth", xlim=(1, 60))
kit.figure(
    "The profile from the meters alone and with three readings, and its 90% band. Simulated.",
    "The curve from the meters has its front many stages too far right. The reconciled curve lies "
    "within a few points of the truth, with a narrow band.",
)

# %% [markdown]
# A richer feed would have moved the front the same way, so the drift does not say *which* of the
# two happened. Anything else, such as a failed mixer or a mislabelled sample, leaves readings that
# no drift explains. The table `result.drift` then shows a large `misfit` and a note, and the band
# widens.
#
# Assays need no table of their own. Put them in the case's row, under names such as `aqueous_20`,
# and each counts as a reading that is as noisy as such assays were in training.

# %%
in_row = recorded.assign(**{f"aqueous_{r.stage}": r.value for r in readings.itertuples()})
kit.say(f"From the row's own assays, the drift is {reconcile(hybrid, in_row).drift.drift[0]:.5f}.")

# %% [markdown]
# ## Which stages are worth sampling?
#
# A reading tells about the drift in proportion to its slope, $dp_k/df$. The slope is large at the
# front and almost nil elsewhere, and we do not know where the front is. So `best_stages` tries the
# front at every position, and adds, one at a time, the stage that narrows the drift most on
# average.

# %%
chosen = list(best_stages(hybrid, PLANT.cases(20, seed=2), count=5, sd=sd).stage)
kit.say(
    f"From the most useful down, the stages are {', '.join(map(str, chosen))}. "
    "The feed enters near stage 30."
)

# %% [markdown]
# We test that choice on new cases, recorded through meters with 0.5% of noise. Its rivals are the
# stages where an operator might look first: beside the feed, and at the two ends.

# %%
cases = PLANT.cases(n_cases, seed=3)
metered, truths = PLANT.meter(cases, noise=0.005), PLANT.profiles(cases).aqueous[..., 1]
plans = {f"best {count}": chosen[:count] for count in (1, 2, 3, 5)}
plans |= {"three beside the feed": [29, 30, 31], "the two ends": [1, 60]}
results = {
    name: reconcile(hybrid, metered, assayed(PLANT, cases, stages, sd))
    for name, stages in plans.items()
}

# %% tags=["hide-input"]
scores, drift = {}, cases.organic_fraction - metered.organic_fraction
for name, outcome in results.items():
    below, above = (profiles.aqueous[..., 1] for profiles in outcome.band)
    scores[name] = {
        "stages": ", ".join(map(str, sorted(plans[name]))),
        "profile RMSE": rmse(truths, outcome.aqueous[..., 1]),
        "drift, median error": (outcome.drift.drift - drift).abs().median(),
        "band covers": np.mean((below <= truths) & (truths <= above)),
        "drift's range covers": drift.between(
            outcome.drift.drift_low, outcome.drift.drift_high
        ).mean(),
    }
scores = pd.DataFrame.from_dict(scores, orient="index")
kit.table(
    scores,
    f"Sampling plans on {n_cases} cases. The RMSE is over all 60 stages, in mole fraction; the "
    "band and the range are meant to cover 90%. Simulated.",
    dict(zip(scores.columns[1:], ["{:.4f}", "{:.5f}", "{:.0%}", "{:.0%}"], strict=True)),
)
errors = scores["profile RMSE"]
assert quick or errors["best 2"] < errors[["three beside the feed", "the two ends"]].min()
assert quick or scores.loc["best 3"].filter(like="covers").min() > 0.9

# %% [markdown]
# Two chosen stages beat both rivals, and beyond three the model's own error is what is left. Beside
# the feed the composition is pinned by the feed itself, and at the ends the changes are smaller
# than a reading's error. The rule is one sample in each section, where the profile is steep, and a
# third for a front that has wandered.
#
# With three stages, both ranges cover more often than the 90% that they claim. They allow for a
# model that misses more of its plant than this one does.
#
# ## Readings from photos
#
# A photo model's predictions go in as they are, beside the table of photos. `reconcile` takes the
# element and the unit from the name `nd_percent`, and the standard deviation from the interval. It
# skips photos that were refused.

# %%
standards = samples.photographed()
sensor = ColorSensor().fit(standards, standards.nd_percent)
with tempfile.TemporaryDirectory() as folder:
    drawn = pd.DataFrame({"stage": [10, 20, 40], "nd_percent": 100 * truth[[9, 19, 39]]})
    photos = VirtualBench().photograph(drawn, folder, seed=4)[["stage", "photo"]]
    predictions = photos.join(sensor.predict_table(photos))
from_photos = reconcile(hybrid, recorded, predictions).drift.drift[0]
kit.say(f"From three photos, the drift is {from_photos:.5f}.")

# %% [markdown]
# A photo reads Nd as a share of Pr + Nd. In this cascade, that is also its share of the total. In
# the LaCe/PrNd cascade it is not, and it is a different thing again from the PrNd fraction that
# places the front. There `reconcile` asks for a column `among`, such as `Pr+Nd`, and computes that
# very quantity from the profile. In a case's row, its name is `aqueous_25_Nd_in_PrNd`.
#
# ## Winning back the accuracy
#
# Return to the LaCe/PrNd cascade of the first chapter. With exact flows the hybrid model predicts
# its ten assays almost perfectly. Now let the meters have 0.5% of noise, both in the training rows
# and in the cases to predict, and give it readings.

# %%
plant = VirtualPlant()
data = plant.paper_data()
train, test, exact = data.X_train[:rows], data.X_test[:n_cases], data.y_test[:n_cases]
noisy = HybridCascade().fit(plant.meter(train), data.y_train[:rows])
seen, order = plant.meter(test, seed=1), list(best_stages(noisy, train[:20], count=5, sd=sd).stage)
predicted = [noisy.predict(seen)]
for count in range(1, 6):
    profiles = reconcile(noisy, seen, assayed(plant, test, order[:count], sd, seed=1)).profiles
    predicted.append(profiles.table(ASSAYS, plant.extracted))
curve = [rmse(exact, values) for values in predicted]

# %% tags=["hide-input"]
headline = rmse(exact, HybridCascade().fit(train, data.y_train[:rows]).predict(test))
ax = plt.subplots()[1]
ax.semilogy(curve, "o-", color=COLORS["HybridCascade"], label="noisy meters")
ax.axhline(sd, color=GREY, linestyle="--", label="noise of one reading")
ax.axhline(headline, color=INK, linestyle=":", label="exact flows, no readings")
ax.set_xticks(range(6), ["none", *(f"{k}\n+ stage {j}" for k, j in enumerate(order, 1))])
ax.set(xlabel="Readings", ylabel="RMSE of the ten assays,\nmole fraction")
ax.legend()
kit.figure(
    f"The hybrid model's error on {n_cases} test cases, by the number of readings. Simulated.",
    "The error falls steeply with the second and third readings, to about the noise of one.",
)
assert quick or headline < curve[3] < curve[0] / 5
kit.glue(without=curve[0], with_three=curve[3], headline=headline)

# %% [markdown]
# One reading is little help, since it sees only one section of the cascade. It can even do worse
# than none: `predict` also counts on operators running near the cut, as they did in training, and
# `reconcile`, which is meant for upsets, does not. Three readings win back most of what the meters
# lost. They do not reach the RMSE of {glue:text}`headline:.4f` that exact flows give, since each
# case's front is now only as well known as its own few readings. But no plant has exact flows.
#
# ## From readings to set points
#
# `advise` takes the same table. It corrects the flows for the drift, and allows for not knowing
# whether the drift will grow with the flows, as a meter's does. We bias the Pr/Nd plant's scrub
# meter by 0.5%, ask for 99% at both ends, and apply the advice through that same meter.

# %%
few = cases[: n_cases // 3]
biased, outcomes = PLANT.meter(few, noise=0, bias=0.005), {}
for name, taken in {
    "meters alone": None,
    "three readings": assayed(PLANT, few, chosen[:3], sd),
}.items():
    advice = advise(hybrid, biased, 0.99, readings=taken).query("feasible")
    ends = PLANT.profiles(advice[list(POINT)].assign(scrub=advice.scrub / 1.005))
    pure = np.minimum(ends.organic[:, -1, 1], ends.aqueous[:, 0, 0]) >= 0.99
    outcomes[name] = {"called feasible": len(advice), "truly on specification": pure.sum()}
kit.table(pd.DataFrame(outcomes).T, f"Advice for {len(few)} cases with a biased meter. Simulated.")
assert quick or pure.mean() > 0.85

# %% [markdown]
# Without readings the model has no way to know of a bias that arose after its training, and its
# advice is confident and wrong. All of this supposes that the cascade has settled, which can take
# weeks. The next chapters follow [a plant that never does](unsteady.ipynb).
#
# ## Takeaway
#
# - Meters leave one number unknown, the true export fraction. A few readings fix it, and with it
#   the whole profile.
# - Sample where the profile is steep, on both sides of the feed. The feed stage and the products
#   say little.
# - A reading is a share of something. Say of what, and in which unit.
#
# ## Exercises
#
# **1.** Two of the three sample bottles are swapped. Does `reconcile` notice?

# %% tags=["hide-cell"]
swapped = reconcile(hybrid, recorded, readings.assign(stage=[20, 10, 40])).drift.iloc[0]
assert swapped.note
kit.say(
    f"Yes. The misfit rises from {found.misfit:.1f} to {swapped.misfit:.1f} standard deviations, "
    f"and the note reads: “{swapped.note}”."
)
