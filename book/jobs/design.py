# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Size a plant for an ore
#
# What would it take to split this ore into these products? This job chooses the order of cuts
# that needs the least acid and base, and gives each cascade's stages, flows, tanks and reagents.
# It needs no plant and no assays. [Sizing a cascade](../cascade/sizing.ipynb) explains the method.
#
# ```bash
# reelib run design -p ore La=27,Ce=51,Pr=5,Nd=17 -p products La,Ce,PrNd -p purity 0.999 \
#     -p tonnes_per_year 5000 --out results
# ```
#
# The ore may also be a file: one row with columns such as `oxide_La` and, if you have them,
# `beta_Ce_La`; or a row for each element, with its amount in oxide weight per cent or in a unit
# that the header or a column `unit` states. Elements that you put in no product leave together as
# by-products. Only La to Nd in P507 have default separation factors, which are measured. Every
# default from `efficiency` to `hours_per_year` is assumed.

# %% tags=["parameters"]
ore: str = ""  # oxide weight per cents: a file, or a list as in the command above
products: str = ""  # the products wanted, such as La,Ce,PrNd
purity: str = ""  # by weight of oxides: one for all the products, or one for each
tonnes_per_year: float = 0  # of rare-earth oxide in the feed
betas: str = ""  # separation factors such as beta_Sm_Nd, each with its value
model: str = ""  # a fitted hybrid or twin, whose separation factors to use
k: float = 0.7  # a larger k saves reagent and costs stages
efficiency: float = 0.9  # each stage's
margin: float = 0.1  # the share of stages added to each section
mixer_minutes: float = 5  # the residence time in a mixer
settler_minutes: float = 15  # the residence time in a settler
feed_mol_l: float = 1.5  # the rare earth in every cascade's feed
loading_mol_l: float = 0.18  # the rare earth in the loaded organic
acid_mol_l: float = 4  # the strength of the scrub and strip acid
strip_excess: float = 0.1  # the share of strip acid used in excess
hours_per_year: float = 7200  # the working hours
columns: str = ""  # what your own headers stand for: a dict, or a file with two columns
encoding: str = ""  # the encoding of a CSV file that is not UTF-8
out: str = ""  # folder for the results

# %%
from reelib.jobs import design as job
from reelib.jobs.notebook import start

given, report = start(job.Parameters, globals())

# %% [markdown]
# With no ore, the job splits a light one into its four elements. It sizes each cascade on the
# stream that really reaches it, so a product's purity counts what strays from upstream.

# %%
if report.is_example:
    given = job.example(report)
feed = job.read_feed(given, report)
plant = job.size(feed, given)

# %% [markdown]
# ## The flowsheet
#
# Each cascade makes one cut. Its less extractable elements leave in the aqueous product, and the
# rest in the organic product, which is stripped with acid.

# %%
job.show_flowsheet(plant, given, report)

# %% [markdown]
# ## The cascades

# %%
job.show_cascades(plant, report)

# %% [markdown]
# ## Stages against reagent
#
# Stages are paid for once, and reagent every day. The parameter `k` chooses between them.

# %%
job.show_trade(plant, given, report)

# %% [markdown]
# ## The ore and its separation factors
#
# Nothing moves a design as much as the separation factors, and published ones disagree.

# %%
job.show_factors(plant, given, report)

# %% [markdown]
# ## The answer
#
# Each row of `cascades.csv` is also a case for [simulate](simulate.ipynb), with its ideal
# `n_stages` and `feed_stage`. The stages to build are `built_stages` and `built_feed_stage`.

# %%
report.finish({"cascades.csv": plant.cascades, "products.csv": plant.products})
