# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Following a running plant
#
# Where is the front now, on the stages that nobody samples, and where will it be next shift? A
# model that runs beside the plant, and is corrected by every assay, can tell. We call it a
# **twin**. It foresees the sampled stages to {glue:text}`twin_error:.2f` points, where the last
# assay gives {glue:text}`last_error:.2f`, a linear model {glue:text}`linear_error:.2f` and the
# paper's network {glue:text}`network_error:.2f`. From four stages it draws all forty, to
# {glue:text}`profile_error:.2f` points. A point is one per cent of PrNd.
#
# The log comes from the mass-action plant of [the last chapter](unsteady.ipynb), whose equations
# the twin does not share. Everything here is **simulated**. The
# [outside checks](../reference/outside.ipynb) repeat the test on another program's log.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seed = 0
training_days = 90
test_months = 3

# %% tags=["hide-input"]
from book import kit

kit.start()

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from book.kit.lagged import lagged_inputs
from reelib.cascade import SAEMBDFFN, CascadeTwin
from reelib.plots import BLUE, GREY, INK, RED
from reelib.virtual import Disturbances, Laboratory, RunningPlant

if quick:
    training_days, test_months = 6, 1

# %% [markdown]
# We run the plant, learn from the first part of its log, and keep the later months for the test.

# %%
plant = RunningPlant()
run = plant.run(days=training_days + 30 * test_months, seed=seed)
log, day = run.log, run.hours.day
assays = plant.laboratory.stage_assays(plant.n_stages)
is_training = day < training_days

# %% [markdown]
# ## Predict, then correct
#
# The idea is easiest to see on one stage. Suppose that we hold an estimate $\hat x$ of its PrNd,
# with variance $P$. Each shift has two steps. First we **predict**: a model $g$ carries the
# estimate forward with the flows $u$, and the variance grows by $Q$, since the model is not
# perfect.
#
# $$ \hat x \leftarrow g(\hat x, u), \qquad P \leftarrow P + Q $$
#
# Then an assay $y$ arrives, with variance $R$, and we **correct**. The estimate moves towards the
# assay by the share $G$, the gain, which is large when we were unsure and the assay is good.
#
# $$ G = \frac{P}{P + R}, \qquad \hat x \leftarrow \hat x + G\,(y - \hat x), \qquad
#    P \leftarrow (1 - G)\,P $$
#
# That is the **Kalman filter**. Here it is with the laziest model, in which nothing moves.


# %%
def foresee(values: pd.Series, q: float, r: float) -> pd.Series:
    estimate, p, foreseen = values.iloc[0], r, []
    for y in values:
        p += q
        foreseen.append(estimate)
        gain = p / (p + r)
        estimate, p = estimate + gain * (y - estimate), (1 - gain) * p
    return pd.Series(foreseen, values.index)


# %% tags=["hide-input"]
middle = log.aqueous_24[is_training].dropna()
lazy = {q: foresee(middle, q**2, 0.003**2) for q in (0.001, 0.003, 0.01, 0.03)}
lazy = {f"√Q = {100 * q:g} points": (x - middle) for q, x in lazy.items()}
lazy = pd.DataFrame(lazy | {"the last assay": middle.diff()})
lazy = 100 * np.sqrt((lazy**2).mean())
kit.table(lazy.to_frame("RMSE, points"), "Foreseeing stage 24's next assay. Simulated.", "{:.2f}")
assert quick or lazy.min() > 0.95 * lazy["the last assay"]

# %% [markdown]
# No setting does better than simply trusting the last assay. A filter can only smooth away the
# laboratory's noise, and this stage moves by more than that in a shift. To do better, the model has
# to know *why* it moves.
#
# ## The twin
#
# `CascadeTwin` takes the same two steps with the cascade's balances for $g$. Its $\hat x$ holds
# every element on every stage, and also the things that drift unseen: the feed, the reagents'
# strengths and each meter's bias. $P$ is then a matrix, which records how their errors go together.
# That is how one stage's assay corrects its neighbours. It is also how a front that keeps arriving
# early corrects a *meter*. The balances are not linear, so they are linearised at each step, which
# makes this an **extended** Kalman filter.
#
# Some things do not drift, and nobody knows them: the separation factors, the holdup, each stage's
# efficiency, and the sizes of $Q$ and $R$. `fit` finds the values under which the log's assays are
# least surprising. We give it only the cascade's layout.

# %%
twin = CascadeTwin(n_stages=40, extracted=("Pr", "Nd"), feed_stage=20, feed_mode=0)
twin = twin.fit(log[is_training])

# %% tags=["hide-input"]
held = run.settlers[is_training, :, :, :-1].sum(axis=(1, 3)) @ [plant.aqueous_l, plant.organic_l]
fed = 60 * (log.feed_l_min[is_training].median() * plant.feed_mol_l)
learned = {
    f"β {name[5:].replace('_', '/')}": (twin.betas_[name], plant.betas[name])
    for name in plant.betas
}
learned["holdup, hours of feed"] = twin.holdup_hours_, held.mean() / fed
learned["noise of stage 17's assay, points"] = (
    100 * twin.noise_.absolute["aqueous_17"],
    100 * plant.laboratory.noise,
)
kit.table(
    pd.DataFrame(learned, ["the twin", "the plant"]).T,
    f"What the twin learned from {training_days} days. Simulated.",
    "{:.3g}",
)

# %% [markdown]
# The assays count Pr and Nd together, so they say most about the pair across the cut, Pr/Ce. The
# other two factors matter less to the profile, and are known less well. A twin's parameters are
# those that make its own equations follow the plant, so they need not be quite the plant's.
#
# ## Three rivals
#
# The first rival is the last assay. The other two learn the *change* from it, given **lagged
# values**: the last three shifts' assays and flows. We hand them the tank's balance ready worked
# out, so that they need not discover it. One is a linear model, which we refit before each month of
# the test. The other is the paper's [SAE-MBDFFN](../cascade/network.ipynb), trained once.

# %%
X = lagged_inputs(log, assays, plant.extracted)
change = log[assays] - X[assays]
rows = X.notna().all(axis=1) & change.notna().any(axis=1)
month = ((day - training_days) // 30).clip(upper=test_months - 1)
test = log.index[rows & ~is_training]

# %% tags=["hide-input"]
linear = pd.DataFrame(index=test, columns=assays, dtype=float)
for number in range(test_months):
    for name in assays:
        past, now = rows & (month < number) & change[name].notna(), test[month[test] == number]
        model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 4, 25)))
        linear.loc[now, name] = model.fit(X[past], change[name][past]).predict(X.loc[now])

# %% [markdown]
# The network's outputs are changes, not fractions, so we name them to say so. The twin's forecasts
# come from `forecasts`, which gives each assay beside what was expected just before it came.

# %%
network = SAEMBDFFN(epochs=5 if quick else 5000, refuse=False)
network.fit(X[rows & is_training], change[rows & is_training].add_prefix("change_"))
forecasts = twin.forecasts(log)
expected = forecasts.pivot(index="time", columns="column", values="predicted")
expected = expected.reindex(log.time).set_axis(log.index)


# %% tags=["hide-input"]
def by_month(errors: pd.DataFrame) -> pd.Series:
    """The root-mean-square of each month's errors."""
    return np.sqrt((errors**2).stack().groupby(lambda label: month[label[0]]).mean())


foreseen = {
    "the last assay": X.loc[test, assays],
    "linear, on lagged values": X.loc[test, assays] + linear,
    "SAE-MBDFFN, on lagged values": X.loc[test, assays] + np.asarray(network.predict(X.loc[test])),
    "CascadeTwin": expected.loc[test, assays],
}
truth, scores = run.truth(assays).where(log[assays].notna()).loc[test], {}
for name, values in foreseen.items():
    errors = 100 * by_month(values - truth)
    scores[name] = {
        "against the truth": errors.mean(),
        "best month": errors.min(),
        "worst month": errors.max(),
        "against the assay": 100 * by_month(values - log.loc[test, assays]).mean(),
    }
scores = pd.DataFrame(scores).T
kit.table(
    scores,
    f"RMSE in points on the four sampled stages, just before each assay, over {test_months} test "
    "months. Simulated.",
    "{:.2f}",
)
errors = scores["against the truth"]
assert quick or errors.idxmin() == "CascadeTwin" and errors.iloc[1] < errors.iloc[0]
kit.glue(
    **dict(zip(["last_error", "linear_error", "network_error", "twin_error"], errors, strict=True))
)
kit.glue(lab_noise=100 * plant.laboratory.noise, training_rows=int((rows & is_training).sum()))

# %% [markdown]
# The twin is the closest. A real plant can only use the last column, where the assay's own noise of
# {glue:text}`lab_noise:.1f` points is a floor under every model. The linear model is a strong
# rival, because over one shift a tank *is* nearly linear. The network has
# {glue:text}`training_rows` rows to learn from, since a plant makes only three a day.
#
# ## What no rival can do
#
# The rivals know only the columns that they were trained on. The twin can be asked for any stage,
# phase and element. Without it, an engineer would join the assays with straight lines.

# %%
stages = np.arange(1, plant.n_stages + 1)
names = [f"aqueous_{stage}" for stage in stages]
tracked = twin.track(log, outputs=names, coverage=0.9)

# %% tags=["hide-input"]
profile = tracked[[f"{name}_predicted" for name in names]].set_axis(names, axis=1).loc[test]
sampled = [1, *(int(name[8:]) for name in assays), plant.n_stages]
latest = log[assays].ffill().loc[test].to_numpy()
lines = pd.DataFrame([np.interp(stages, sampled, [0, *row, 1]) for row in latest], test, names)
true_profile, last = run.truth(names).loc[test], test[-1]

ax = plt.subplots()[1]
ax.plot(stages, 100 * lines.loc[last], color=GREY, linestyle="--", label="straight lines")
ax.plot(stages, 100 * profile.loc[last], color=BLUE, label="twin")
ax.plot(stages, 100 * true_profile.loc[last], ".", color=INK, label="the plant")
ax.plot(sampled[1:-1], 100 * latest[-1], "o", ms=9, mfc="none", color=RED, label="assays")
ax.set(xlabel="Stage", ylabel="PrNd, aqueous, %")
ax.legend()
kit.figure(
    "The profile at the end of the test. Simulated.",
    "The twin's S-shaped curve passes through the plant's points, while straight lines between "
    "the four assays cut its corners.",
)
kit.glue(
    profile_error=100 * by_month(profile - true_profile).mean(),
    worst_stage=1 + int(((profile - true_profile) ** 2).mean().argmax()),
    lines_error=100 * by_month(lines - true_profile).mean(),
)

products = ["aqueous_1", "organic_40"]
impurities = {"plant": run.truth(products), "twin": expected[products]}
impurities["last"] = log[products].ffill().shift(1)
logs = {
    k: np.log(np.minimum(v, 1 - v)).where(log[products].notna())[~is_training]
    for k, v in impurities.items()
}
kit.glue(
    **{f"{k}_purity_error": by_month(logs[k] - logs["plant"]).mean() for k in ("twin", "last")}
)
later = forecasts[forecasts.time >= log.time[test[0]]]
kit.glue(covered=later.assay.between(later.low, later.high).mean())

# %% [markdown]
# Over the test months, the twin's profile is right to {glue:text}`profile_error:.2f` points, and
# the straight lines to {glue:text}`lines_error:.1f`. It is furthest off at stage
# {glue:text}`worst_stage`: a worn mixer puts a kink in the profile, and assays on either side
# cannot say just where.
#
# The twin also foresees each product's
# impurity, a few parts in a hundred thousand, to about {glue:text}`twin_purity_error:.0%` of
# itself; yesterday's assay gives {glue:text}`last_purity_error:.0%`. And it knows how sure it is:
# its 90% intervals held {glue:text}`covered:.0%` of the assays that followed.
#
# ## A bad month
#
# Real logs are not this tidy. We run the same plant again, and spoil the first test month in three
# ways. One stage assay in twenty-five is mistyped. The scrub's meter jumps by 2% on the fifth day.
# And from the fifteenth day to the twenty-second, the laboratory takes no samples at all. The twin
# is not refitted, and is told nothing.

# %%
jump = Disturbances(meter_jumps={"scrub_l_min": (training_days + 5, 0.02)})
faulty = replace(plant, disturbances=jump, laboratory=Laboratory(mistyped=0.04))
bad = faulty.run(days=training_days + 30, seed=seed)
since = bad.hours.day - training_days
bad_log = bad.log.copy()
bad_log.loc[since.between(15, 22), "feed_mol_l":] = np.nan

# %% [markdown]
# Watch the band open when the assays stop, and close at the first one after.

# %% tags=["hide-input"]
followed = 100 * twin.track(bad_log, ["aqueous_24"]).drop(columns="time")[since >= 0]
judged = twin.forecasts(bad_log)
judged["day"] = (judged.time - bad_log.time[0]).dt.total_seconds() / 86400 - training_days
judged = judged[(judged.day >= 0) & judged.column.isin(assays)]
one, days = judged[judged.column == "aqueous_24"], since[since >= 0]

ax = plt.subplots()[1]
ax.fill_between(
    days, followed.aqueous_24_low, followed.aqueous_24_high, color=BLUE, alpha=0.2, label="90% band"
)
ax.plot(days, followed.aqueous_24_predicted, color=BLUE, label="twin")
ax.plot(
    days, 100 * bad.truth(["aqueous_24"])[since >= 0], color=INK, linewidth=1, label="the plant"
)
ax.plot(one.day[~one.suspect], 100 * one.assay[~one.suspect], ".", color=GREY, label="assays")
ax.plot(one.day[one.suspect], 100 * one.assay[one.suspect], "x", color=RED, label="set aside")
ax.set(
    xlabel="Day of the bad month",
    ylabel="PrNd on stage 24, aqueous, %",
    xlim=(0, 30),
    ylim=(0, 100),
)
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    "One stage through a month of faults. Simulated.",
    "The twin's line follows the plant and ignores stray assays. Its band is narrow, except for a "
    "widening fan in the week without assays.",
)
true_values = bad.truth(assays).set_axis(bad_log.time).stack()
wrong = (
    np.abs(
        judged.assay.to_numpy()
        - true_values[zip(judged.time, judged.column, strict=True)].to_numpy()
    )
    > 0.03
)
kit.glue(
    wrong=int(wrong.sum()),
    caught=int(judged.suspect[wrong].sum()),
    accused=int(judged.suspect[~wrong].sum()),
)

# %% [markdown]
# Over all four stages, {glue:text}`wrong` assays were wrong by more than three points, and the twin
# set aside {glue:text}`caught` of them, with {glue:text}`accused` others. The meter's jump is taken
# up as a bias, as the first exercise shows.
#
# ## Takeaway
#
# - A filter is only as good as its model. With the cascade's balances inside it, it beats the last
#   assay and models fitted to lagged values.
# - The same balances give what nobody measures: every stage, the products between their assays,
#   and the meters' net error.
# - The [track job](../jobs/track.ipynb) does this for your own log. [The next chapter](loop.ipynb)
#   lets the twin set the flows.
#
# ## Exercises
#
# **1.** The scrub's meter jumped by 2%. Does `meter_biases` blame the right one?

# %% tags=["hide-cell"]
biases = twin.meter_biases(bad_log).filter(like="predicted")
moved = biases[since.between(12, 15)].mean() - biases[since.between(2, 5)].mean()
feed, organic, scrub = moved
usual = plant.usual_scrub
net = scrub - (organic * (usual + 0.28) - feed * 0.28) / usual
kit.say(
    f"In ten days it moves the scrub's bias by {scrub:+.1%}, the organic's by {organic:+.1%} and "
    f"the feed's by {feed:+.2%}, which together act as {net:+.1%} on the scrub. The tank feels "
    "only the net flow. So the forecasts recover quickly, but the blame is shared with the other "
    "meters, the strengths and the feed. Take it as a hint of which meter to check."
)

# %% [markdown]
# **2.** The plant's mixers 14 and 28 are worn. Can four sampled stages find them?

# %% tags=["hide-cell"]
found = twin.efficiencies(width=5)
kit.table(
    found, "Each group of stages' efficiency, with its 90% range. Simulated.", "{:.2f}", index=False
)
kit.say(
    f"Of the {len(found)} groups, the twin calls {(found.verdict == 'weak').sum()} weak and cannot "
    f"tell for {(found.verdict == 'cannot tell').sum()}. The assays see only the separation "
    "between one sampled stage and the next. To name a mixer, survey every stage once."
)
