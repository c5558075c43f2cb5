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
# Do the models work on data that this project did not make? This page gives the solver's and the
# four models' results on five such sets.
#
# ```{warning}
# **No real Pr/Nd photos and no real plant records have been tried.** The plant and the bench below
# are simulated, by programs other than ours. The only real photos are of dyes. Before you act on a
# number, check the model against your own assays: each fitting job reports its held-out error.
# ```
#
# The sets are not part of this project. `make validate DATA=<their folder>` runs the checks and
# writes `data/outside/`, which this page shows. Models are fitted on training files or folds
# only, and all rows count unless the measure is about refusals.

# %% tags=["parameters", "remove-cell"]
quick = False  # this page only reads recorded results, so it has nothing to shrink

# %% tags=["remove-input"]
import pandas as pd

from book import kit

results = pd.concat(map(pd.read_csv, sorted(kit.DATA.glob("outside/*.csv"))), ignore_index=True)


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
# ## Plant A
#
# A 60-stage LaCe/PrNd cascade in the sizes of the SAE-MBDFFN paper, simulated by a separate program
# whose departures from the ideal are not given. It has 1,000 training rows with assay noise of
# 0.002, and two sets of 200 test rows without noise, one on another ore. It follows the
# constant-flow theory closely and its flows are exact, which flatters a physical model.

# %% tags=["remove-input"]
show("plant-a", "RMSE is in mole fraction, averaged over the ten outputs (simulated).")

# %% [markdown]
# ## Bench A
#
# JPEG photos of Pr/Nd solutions in a back-lit cuvette, simulated by a separate program: 63 for
# training, 60 for testing, and 30 under two other lamps. The errors are blind, but the refusals are
# not quite: the sensor's allowance for a change of file format was added after it refused PNG
# copies of these test photos.

# %% tags=["remove-input"]
show("bench-a", "Errors are in points of Nd per cent (simulated).")

# %% [markdown]
# ## A plate of dyes
#
# Two real photos of 96 mixtures of three dyes, the second with the plate turned. They and the
# volumes are from `github.com/Jonpot/WetLabColorMatchingAI` at commit `55c0d4d` (MIT licence). The
# boxes around the wells are model-labelled, on a regular grid. This is not a blind test: the
# sensor's handling of small boxes was developed on the turned plate, which holds the same mixtures.

# %% tags=["remove-input"]
show("dye-plate", "Each dye's volume, predicted from the colour of its well (measured).")

# %% [markdown]
# ## Measured equilibria
#
# The cascade theory takes each separation factor as constant. Is it? The LLEPE project
# (`github.com/ANL-CEEESA/LLEPE` at commit `010688d`, BSD licence) collects 215 published equilibria
# of PC88A in hydrochloric acid. We take those with two or more of La, Ce, Pr and Nd, and predict
# each one's organic phase from its aqueous phase, with the median factors of all the other
# mixtures.

# %% tags=["remove-input"]
show("equilibria", "Separation factors, and errors in mole fraction (measured).")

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
