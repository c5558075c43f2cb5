# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Outside checks
#
# Do the models work on data that this project did not make? This page gives their results on seven
# such sets, and says of each whether the test was blind.
#
# ```{warning}
# **No real Pr/Nd photos and no real plant records have been tried.** The plants and the bench below
# are simulated, by programs other than ours. The only real photos are of dyes and pH strips. Before
# you act on a number, check the model against your own assays: each fitting job reports its error.
# ```
#
# The sets are not part of this project. `make validate DATA=<their folder>` runs the checks, writes
# `data/outside/`, which this page shows, and lists any aim that was missed. Models are fitted on
# training files or folds only, and all rows count unless the measure is about refusals. An aim is
# a figure that the project set itself.

# %% tags=["parameters", "remove-cell"]
quick = False  # this page only reads recorded results, so it has nothing to shrink

# %% tags=["remove-input"]
import pandas as pd

from book import kit

results = kit.outside_checks()


def aim(row: pd.Series) -> str:
    limits = {"≥": row.at_least, "≤": row.at_most}
    text = ", ".join(f"{sign} {limit:g}" for sign, limit in limits.items() if pd.notna(limit))
    missed = row.value < row.at_least or row.value > row.at_most or pd.isna(row.value)
    return text and f"{text}: {'missed' if missed else 'met'}"


def show(dataset: str, caption: str) -> None:
    rows = results[results.dataset == dataset]
    table = rows[["model", "measure", "value"]].assign(aim=rows.apply(aim, axis=1))
    kit.table(table if table.aim.any() else table.drop(columns="aim"), caption, "{:.3g}", False)


# %% [markdown]
# ## Column A
#
# Skogestad's benchmark is a distillation column with the cascade's equations: 40 stages, two
# components in equal parts, and a separation factor of 1.5. Its steady profile is from
# `github.com/StanfordASL/rompc` at commit `90ffe20`.

# %% tags=["remove-input"]
show("column-a", "Mole fractions against a published calculation.")

# %% [markdown]
# ## Plant D
#
# 120 days of a running 40-stage LaCe/PrNd cascade, simulated by a separate program with mass-action
# chemistry, which the twin does not have. Its log holds three noisy, drifting flow meters, four
# stages assayed each shift, and the feed and both products each day. Its separation factors, holdup
# and faults are not given. The twin is fitted on the first 90 days and scored on the last 30,
# against the true profile.
#
# The twin was developed on this book's own plants and on those first 90 days, so the score is blind
# for the month but not for the plant. A "next assay" is forecast just before it comes, for the four
# sampled stages together. For all stages, the last assays are joined by straight lines. The
# mistyped assays are ours, in three draws: a slipped decimal point, or any value at all.

# %% tags=["remove-input"]
show("plant-d", "RMSE is in mole fraction, over all the values together (simulated).")

# %% [markdown]
# ## Plant A
#
# A 60-stage LaCe/PrNd cascade in the sizes of the SAE-MBDFFN paper, simulated by a separate program
# whose departures from the ideal are not given. It has 1,000 training rows with assay noise of
# 0.002, and two sets of 200 test rows without noise, one on another ore. It follows the
# constant-flow theory closely and its flows are exact, which flatters a physical model.
#
# **This test is not blind.** The hybrid's form follows trials that were scored on these test rows.

# %% tags=["remove-input"]
show("plant-a", "RMSE is in mole fraction, averaged over the ten outputs (simulated).")

# %% [markdown]
# ## Bench A
#
# JPEG photos of Pr/Nd solutions in a back-lit cuvette, simulated by a separate program: 63 for
# training, 60 for testing, and 30 under two other lamps.
#
# **This test is not blind.** The sensor's form follows trials that were scored on these test
# photos, and its allowance for a change of file format was added after it refused copies of them.
#
# The sensor also decodes a JPEG more exactly than an ordinary decoder does. So the first four rows
# give both models the same pixels, each way, and credit the decoder and the model separately.

# %% tags=["remove-input"]
show("bench-a", "Errors are in points of Nd per cent (simulated).")

# %% [markdown]
# ## A plate of dyes
#
# Two real photos of 96 mixtures of three dyes, the second with the plate turned. They and the
# volumes are from `github.com/Jonpot/WetLabColorMatchingAI` at commit `55c0d4d` (MIT licence). The
# boxes around the wells are model-labelled, on a regular grid. This is not a blind test: the
# sensor was developed on both photos.
#
# The rival here and below is a ridge regression on each box's mean colour, tuned by
# cross-validation. Both get the same random sets of 8 to 50 standards, and read the other photos.

# %% tags=["remove-input"]
show("dye-plate", "Each dye's volume, predicted from the colour of its well (measured).")

# %% [markdown]
# ## pH strips
#
# 87 real phone photos of pH strips in a light box, in a clear, a red and a blue buffer. They are
# from `github.com/zyfccc`, repository
# Smartphone-Modulated-Colorimetric-Reader-with-Color-Subtraction-IEEE-Sensors-2019,
# at commit `262b2cb` (MIT licence). The pH and each pad's position are its
# authors'. The boxes' size, and the groups that keep repeats of one pH together, are
# model-labelled. The sensor was developed on the clear and red sets. **Only the blue set's errors
# are blind.** Its refusals and coverage are not: the rule for refusals was eased after a first run
# had refused a fifth of all three sets.
# The comparison with the ridge pools random sets of 8 and 15 standards with leaving out one pH.

# %% tags=["remove-input"]
show("ph-strips", "pH read from the colour of a strip's pad (measured).")

# %% [markdown]
# ## Measured equilibria
#
# The cascade theory takes each separation factor as constant. Is it? The LLEPE project
# (`github.com/ANL-CEEESA/LLEPE` at commit `010688d`, BSD licence) collects 215 published equilibria
# of PC88A in hydrochloric acid. We take those with two or more of La, Ce, Pr and Nd, and predict
# each one's organic phase from its aqueous phase, with the median factors of all the other
# mixtures.
#
# The running virtual plant rests on mass action instead. Its equilibrium predicts each element's
# per cent extracted in one study at a time, with the constants K of all the others.

# %% tags=["remove-input"]
show("equilibria", "Separation factors, and errors in mole fraction or per cent (measured).")

# %% tags=["remove-cell"]
error = results[results.measure.str.startswith("RMSE of organic")].set_index("model").value
kit.glue(constant=error["constant β"], none=error["no separation (β = 1)"])
assert 0.01 < error["constant β"] < error["no separation (β = 1)"] / 2

# %% [markdown]
# Constant factors cut the error from {glue:text}`none:.2f` to {glue:text}`constant:.3f`, so they
# catch most of the separation. What is left is still far above an assay's noise. These mixtures
# span studies, acidities and loadings, far more than one cascade does, but the lesson stands: a
# factor from the literature is a starting point, and a plant's own must be
# [fitted](../cascade/records.ipynb).
