# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The hybrid model
#
# Must a model of a cascade learn everything from assays? No. The balances are known, and only the
# ways in which a plant's stages fall short of the ideal need learning. `HybridCascade` does that.
# On a simulated plant whose chemistry it does not share, it predicts the paper's ten outputs with
# an RMSE of {glue:text}`hybrid:.5f` in mole fraction, where SAE-MBDFFN has
# {glue:text}`network:.4f`: an error {glue:text}`ratio:.0f` times smaller. It does well from 50
# rows, carries over to another ore, and gives every stage and element.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
rerun_in = ""  # a folder in which to repeat the recorded runs, which takes some minutes

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import pandas as pd

import studies.cascade
import studies.hybrid
from book import kit
from reelib import plots
from reelib.cascade import HybridCascade, VirtualPlant, simulate
from reelib.metrics import rmse
from reelib.virtual import RunningPlant
from reelib.virtual.steady_plant import ASSAYS

kit.start()
rows, all_rows = (20, 60) if quick else (200, 1000)
study, rivals = studies.hybrid.STUDY.rerun(rerun_in), studies.cascade.STUDY.rerun(rerun_in)

# %% [markdown]
# ## The naive try
#
# A fair test needs a plant that does not follow the model's own equations. `RunningPlant` works out
# each stage from the reaction itself, by the law of mass action, so its flows of rare earth and its
# acidity change from stage to stage. We run it to a steady state at the operating points of
# [the paper's data set](plant-data.ipynb), and add a laboratory's noise of 0.002 to the training
# assays.

# %%
plant, data = RunningPlant(n_stages=60), VirtualPlant().paper_data(seed=0)
X, X_test = data.X_train[:rows], data.X_test[:rows]
y = studies.hybrid.assayed(plant.profiles(X).table(ASSAYS, plant.extracted), seed=[0, 3])
true_profiles = plant.profiles(X_test)
y_test = true_profiles.table(ASSAYS, plant.extracted)

# %% [markdown]
# We have a rigorous solver, so why fit anything? Give it the test rows as they are.

# %%
ideal = simulate(X_test).table(ASSAYS, plant.extracted)
kit.say(f"The ideal cascade's RMSE is {rmse(y_test, ideal):.3f} (simulated).")

# %% [markdown]
# That is many times the assays' noise. Real stages fall short of equilibrium, and each separates a
# little less than the theory says. So the front between LaCe and PrNd settles a stage or two from
# where the ideal cascade puts it. The balances are right; the stages are not.
#
# ## What the model fits
#
# So keep the balances, and let each stage $j$ depart from the ideal in three ways:
#
# $$
# \beta_{j} = \beta^{\,p_j}, \qquad y_j = y_{j-1} + E_j\,(y^*_j - y_{j-1}), \qquad S_j = g_j S .
# $$
#
# - The power $p_j$ strengthens or weakens each separation factor $\beta$.
# - The Murphree efficiency $E_j$ is how far the organic phase gets from what it was, $y_{j-1}$, to
#   equilibrium with the stage's aqueous phase, $y^*_j$.
# - The loading $g_j$ scales the extractant's flow of rare earth, $S$. Above the feed it scales the
#   scrub instead. The products' flows stay as they are.
#
# We don't know what laws $p$, $E$ and $g$ follow. So each depends on a weighted sum of things that
# might matter: where the stage is, the flows, the separation factors, and what the stage holds.
# Each stage also has weights of its own, for a worn mixer. Fitting means adjusting the weights
# until the solved cascade meets the assays.
#
# That makes several hundred weights, and a given plant needs few of them. If all were free, they
# would fit the assays' noise. So they come in groups, such as "efficiency against flow", and each
# group is held towards zero. How firmly is decided by the assays: a group that explains nothing is
# held hard, and one that explains much is let go. Statisticians call this automatic relevance
# determination.

# %%
hybrid = HybridCascade(n_stages=60, extracted=("Pr", "Nd")).fit(X, y)
error = rmse(y_test, hybrid.predict(X_test))
kit.say(f"From {rows} rows, the RMSE is {error:.4f} (simulated).")
kit.say(hybrid.diagnosis_.message)

# %% [markdown]
# The second number is the model's own verdict, from assays that it left out of its fit. It is the
# larger because it includes those assays' noise. The first is against the plant's true values,
# which on a real plant nobody has. An error below the noise of one assay is no paradox: the model
# averages thousands of them.
#
# ## Against the network
#
# One data set could be a lucky one, so the comparison is recorded over several. The paper's network
# and a Gaussian process both learn from the data alone, and get all 1,000 rows. Look for how many
# rows the hybrid needs to pass them.

# %% tags=["hide-input"]
sizes = studies.hybrid.ROWS["mass action"]
ours = study.scores("RMSE", [f"mass action, {n} rows" for n in sizes]).set_axis(sizes, axis=1)
names = ["SAE-MBDFFN", "Gaussian process"]
theirs = rivals.scores("RMSE", [f"{name}, mass action" for name in names]).set_axis(names, axis=1)

_, ax = plt.subplots()
blue = plots.COLORS["HybridCascade"]
ax.plot(sizes, ours.mean(), "o-", color=blue, label="HybridCascade")
ax.fill_between(sizes, ours.min(), ours.max(), color=blue, alpha=0.2, linewidth=0)
for name, color in zip(names, [plots.RED, plots.GREEN], strict=True):
    ax.axhline(theirs[name].mean(), color=color, label=f"{name}, 1,000 rows")
ax.axhline(0.002, color=plots.GREY, linestyle=":", label="noise of one assay")
ax.set(xscale="log", yscale="log", xlabel="Training rows", ylabel="RMSE, mole fraction")
ax.set_xticks(sizes, [f"{size:,}" for size in sizes])
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
kit.figure(
    f"Error on the mass-action plant: the mean of {len(ours)} data sets, with the hybrid's range "
    "(simulated).",
    "The hybrid's error falls steadily with more rows. It passes the level lines of the network "
    "and the Gaussian process within a few dozen rows.",
)

# %% tags=["remove-cell"]
if not quick:
    study.check("mass action, 200 rows", seed=0, rmse=error)
network = theirs["SAE-MBDFFN"].mean()
kit.glue(hybrid=ours[1000].mean(), network=network, ratio=network / ours[1000].mean())
assert ours[50].max() < theirs.min(axis=None) / 2
assert quick or rmse(y_test, ideal) > 5 * 0.002

# %% [markdown]
# With 50 rows it is well ahead of both. They must learn the balances from examples, and it knows
# them already.
#
# ## Other plants, and another ore
#
# A model can suit one plant by chance. Here are four, which differ in form:
#
# - **usual** is the book's `VirtualPlant`. It departs from the ideal in much the ways that the
#   model allows, so it flatters the model.
# - **uneven** has a different efficiency in every stage, and a hot spot.
# - **composition** has separation factors and a loading that follow what each stage holds.
# - **mass action** is the plant above.
#
# Each fit is also asked about a much leaner ore, with 8% of PrNd where it was trained on 22%.

# %% tags=["hide-input"]
arms = {f"{name}, {n} rows": (name, n) for name in studies.hybrid.PLANTS for n in (50, 1000)}
table = pd.DataFrame(arms.values(), list(arms), ["Plant", "Rows"])
for title, measure in {"Same ore": "RMSE", "Lean ore": "RMSE_lean"}.items():
    runs = study.scores(measure, list(arms))
    table[title] = runs.mean().map("{:.5f}".format) + " ± " + runs.std().map("{:.5f}".format)
    assert runs.mean().max() < network / 2
caption = f"RMSE in mole fraction: mean ± standard deviation of {len(ours)} data sets (simulated)."
kit.table(table, caption, index=False)

# %% [markdown]
# The lean ore can cost some accuracy, since its stages hold mixtures that training never showed.
# But the model has learned what the *stages* are like, and they are the same stages.
#
# These tests are not blind. The model's features were chosen on other rows of the usual and the
# mass-action plant, and on plants much like the other two.
#
# ## The whole profile
#
# The training assays cover five stages, and count Pr and Nd together. The balances fill in the
# other 55 stages, and each element. Look for any gap between the dots and the lines.

# %% tags=["hide-input"]
ax = plots.profile(hybrid.predict_profile(X_test[:1]))
for i, element in enumerate(true_profiles.elements):
    dots = true_profiles.aqueous[0, ::2, i]
    ax.plot(range(1, 61, 2), dots, "o", ms=3.5, color=plots.COLORS[element])
for stage in (15, 25, 30, 35, 45):
    ax.axvline(stage, color=plots.GREY, linewidth=0.8, linestyle=":")
kit.figure(
    "A test case: the hybrid model (lines) and the truth (dots). Dotted lines mark the "
    "stages assayed in training (simulated).",
    "Four curves, one for each element, follow the true values along the sixty stages.",
)

# %% [markdown]
# The model is surest between the assayed stages. The ends of the profile are the products, and an
# impurity of one part in a million is a long way to extrapolate from assays with noise of 0.002. So
# `predict_purity` calls a purity verified only if the model was trained on that product's assays,
# and predicts the ones that it left out. [The next chapter](records.ipynb) shows why that matters.
#
# ## How sure it is
#
# `predict_interval` gives the range that should hold a *new assay*. It adds the assays' noise to
# the doubt about the weights, and takes its shape from the errors on rows left out of the fit. A
# 90% interval should hold about 90% of fresh assays, however few the training rows.

# %% tags=["hide-input"]
covered = {
    title: study.scores(measure, [f"mass action, {n} rows" for n in sizes]).mean().to_numpy()
    for title, measure in {"Same ore": "covered", "Lean ore": "covered_lean"}.items()
}
caption = "Per cent of new assays inside their 90% interval, on the mass-action plant (simulated)."
kit.table(pd.DataFrame({"Training rows": sizes} | covered), caption, "{:.0f}", index=False)
assert covered["Same ore"].min() > 85

# %% [markdown]
# ## What it learned about the plant
#
# The book's `VirtualPlant` has worn mixers at stages 19, 20 and 33, and nobody tells the model.
# `efficiencies` gives each stage's share of an ideal stage's separation, with a range and a
# verdict.

# %%
worn, X_worn = VirtualPlant(), data.X_train[:all_rows]
stages = HybridCascade().fit(X_worn, data.y_train[:all_rows]).efficiencies()

# %% [markdown]
# Compare the stages near the feed with those far from any assay.

# %% tags=["hide-input"]
_, ax = plt.subplots()
for verdict, color in [("weak", plots.RED), ("sound", plots.BLUE), ("cannot tell", plots.GREY)]:
    part = stages[stages.verdict == verdict]
    reach = [part.efficiency - part.low, part.high - part.efficiency]
    ax.errorbar(part["first"], part.efficiency, reach, fmt="o", ms=4, color=color, label=verdict)
ax.plot(*zip(*worn.weak_stages.items(), strict=True), "x", color=plots.INK, label="worn mixer")
ax.set(xlabel="Stage", ylabel="Efficiency, share of the ideal")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
verdicts = stages.set_index("first").verdict
assert quick or verdicts[33] == "weak" and set(verdicts[[19, 20]]) == {"cannot tell"}
kit.figure(
    "Each stage's fitted efficiency with its 90% range. Crosses give the worn mixers' true "
    "efficiency (simulated).",
    "Ranges are narrow near the feed, where stage 33 stands out as weak, and wide elsewhere.",
)

# %% [markdown]
# Stage 33 is caught, because the feed stage moves around it from row to row, and so shows it from
# both sides. Stages 19 and 20 are not. The assays at 15 and 25 show that the stages between them
# separate too little, but any of those could be the cause, and the model says that it cannot tell.
# The remedy is to move a sampling point, which is the first exercise.
#
# ## Takeaway
#
# Fit the departures, not the process. The balances carry a few dozen rows of assays to every stage,
# element and ore. But these records were kind: the flows were exact, no assay was mistyped, and the
# cascade was described rightly. [A plant's own records are worse](records.ipynb).
#
# ## Exercises
#
# **1.** Add assays at stages 18 and 20 of the worn plant, and refit. Does the model now find the
# worn mixers?

# %% tags=["hide-cell"]
more = worn.assay(X_worn, [*ASSAYS, "aqueous_18", "organic_18", "aqueous_20", "organic_20"])
pairs = HybridCascade().fit(X_worn, more).efficiencies(width=2)[7:12]
assert quick or pairs[pairs.verdict == "weak"]["first"].tolist() == [19]
kit.say("Yes. Stages 19 and 20 now lie between two sampling points, and that pair alone is weak.")
kit.table(pairs, "Pairs of stages from 15 to 24 (simulated).", "{:.2f}", index=False)

# %% [markdown]
# **2.** Sampling is costly. Train on the mass-action plant's `aqueous_25` and `aqueous_35` alone.
# How well are the other eight outputs predicted?

# %% tags=["hide-cell"]
two = HybridCascade(diagnose=False).fit(X, y[["aqueous_25", "aqueous_35"]])
rest = y_test.drop(columns=two.outputs_)
unseen = rmse(rest, two.predict_profile(X_test).table(rest.columns, plant.extracted))
kit.say(
    f"Their RMSE is {unseen:.4f} in mole fraction, against {error:.4f} with all ten outputs "
    f"assayed and {rmse(y_test, ideal):.3f} with none (simulated)."
)
