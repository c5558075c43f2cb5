# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Six models compared
#
# Is SAE-MBDFFN better than simpler models? {cite:t}`xu2024` compare six, and find that each added
# idea lowers the error: depth, then pretraining, then branches, then fusion. We repeat the
# comparison on the virtual plant with {glue:text}`repeats` seeds. SAE-MBDFFN has the lowest error,
# and {glue:text}`held` of the five steps in the published ranking are reproduced. It also beats two
# models that a researcher would try today, a Gaussian process and boosted trees.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seed = 0  # draws the rows for the model that this chapter fits
rerun = ""  # a folder: repeat this chapter's many-seed experiments there, and show those
scheduler = ""  # the address of a Dask scheduler, to repeat them on a cluster

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.ticker import LogLocator

from book.kit import claims, seeds
from reelib.cascade import VirtualPlant
from reelib.metrics import rmse
from reelib.plots import COLORS
from studies import verdicts
from studies.cascade import STUDY
from studies.cascade_claims import CLAIMS, PUBLISHED_RMSE, SIX, by_output
from studies.rivals import TunedGaussianProcess, standardised

study = STUDY.rerun(rerun, scheduler)

# %% [markdown]
# ## The six
#
# The first is support vector regression (SVR), which predicts a row from the training rows that
# resemble it. The other five are networks. Each adds something to the one before, except that MBDNN
# goes without pretraining.
#
# | model | what it is |
# |---|---|
# | SVR | a weighted sum of similarities to training rows |
# | BPNN | one hidden layer |
# | DNN | five hidden layers |
# | SAE-DNN | DNN, pretrained |
# | MBDNN | DNN with a branch at each layer, and dropout |
# | SAE-MBDFFN | MBDNN, pretrained, with input fusion and short connections |
#
# All five networks are settings of [one estimator](network.ipynb), listed in `NETWORKS`. They share
# the width of 64 units, and train until their validation loss stops falling. The paper gives
# dropout to the last two, and is silent on the others. We leave it out of those, since it
# [raises DNN's error](network.ipynb#what-the-paper-leaves-open). Of SVR the paper names only the
# measure of similarity, so we search for its other settings on each seed's training rows.
#
# The paper reports one run on one data set. A ranking from one run can be luck, in the rows or in
# the first weights, so each of our seeds draws both afresh. Within a seed, all models see the same
# rows. `make studies` recorded the scores, with a row for each seed and a column for each model.

# %%
scores = study.scores("RMSE", SIX)

# %% [markdown]
# ## The ranking
#
# The paper scores each output by three measures (its eqs. 9 to 11). With $y_i$ the true fraction in
# test row $i$, $\hat y_i$ the prediction and $\bar y$ the mean of the $n$ true values,
#
# $$
# \text{MAE} = \frac1n \sum_i |y_i - \hat y_i|, \qquad
# \text{RMSE} = \sqrt{\frac1n \sum_i (y_i - \hat y_i)^2},
# $$
#
# $$
# R^2 = 1 - \frac{\sum_i (y_i - \hat y_i)^2}{\sum_i (y_i - \bar y)^2}.
# $$
#
# The mean absolute error (MAE) is the typical miss, and RMSE gives more weight to the large ones.
# $R^2$ is 1 for a perfect model and 0 for one that always answers the mean.
# Unless we name a stage, a score is the mean over the ten assays.
#
# In the figure, look for rows of dots that overlap. There, one run could put either model first.

# %% tags=["hide-input"]
seeds.dots(scores, "Test RMSE, mole fraction")
kit.figure(
    "The six models: a dot for each seed, and a bar at their mean. Simulated.",
    "Rows of dots for six models. SVR's lie furthest to the right, and SAE-MBDFFN's furthest left.",
)

# %% [markdown]
# The paper's numbers come from another plant. So compare the order of the rows, and the ratios
# between them, more than the values.

# %% tags=["hide-input"]
ranking = pd.DataFrame({"published": PUBLISHED_RMSE[SIX], "simulated": seeds.spread(scores, 4)})
kit.table(
    ranking.rename_axis(None),
    "RMSE in mole fraction: Table 3 of the paper, averaged over the two phases, beside our mean ± "
    "standard deviation over the seeds.",
    "{:.4f}",
)

# %% [markdown]
# We judge each step of the published ranking by
# [one rule](../reference/claims.ipynb#how-a-verdict-is-reached). The first step is slight even in
# the paper, where BPNN beats SVR in the organic phase and loses to it in the aqueous.

# %% tags=["remove-input"]
steps = ["bpnn-beats-svr", "dnn-beats-bpnn", "sae-dnn-beats-dnn", "mbdnn-beats-sae-dnn"]
steps += ["sae-mbdffn-beats-mbdnn"]
claims.show(CLAIMS, study, *steps, "shallow-models-are-worst")

# %% tags=["remove-cell"]
means, last_epochs = scores.mean(), study.scores("best_epoch", ["BPNN", "DNN"]).median()
assert means.idxmin() == "SAE-MBDFFN" and means["BPNN"] < means["DNN"]
assert last_epochs["BPNN"] > 7000
assert study.curves("DNN").loc[200].mean() < study.curves("BPNN").loc[200].mean()
held = claims.verdicts(CLAIMS, study, *steps).count(verdicts.REPRODUCED)
kit.glue(
    repeats=len(scores),
    held=["none", "one", "two", "three", "four", "all"][held],
    deep_epochs=round(last_epochs["DNN"], -1),
    last_gain=1 - means["SAE-MBDFFN"] / means["MBDNN"],
    their_last_gain=1 - PUBLISHED_RMSE["SAE-MBDFFN"] / PUBLISHED_RMSE["MBDNN"],
)

# %% [markdown]
# Depth alone does not help here. DNN learns quickly, and is at its best after about
# {glue:text}`deep_epochs:,.0f` epochs. BPNN learns slowly and passes it. It was still improving
# when we stopped it at 8,000 epochs, so a longer run would only widen its lead. Stop both early,
# and the deep network wins: a ranking can be a ranking of patience.
#
# The last step, from MBDNN to SAE-MBDFFN, lowers the error by {glue:text}`last_gain:.0%` here and
# by {glue:text}`their_last_gain:.0%` in the paper. It adds three things at once, so this table
# cannot say which of them works. [The next chapter](ablations.ipynb) takes them apart.
#
# ## By stage and phase
#
# The paper says that SAE-MBDFFN is best by all three measures, in both phases, at every stage. That
# is 30 contests, each against five rivals. The scales below are logarithmic, so equal gaps are
# equal ratios. The last row shows $1 - R^2$, so that lower is better in every panel.

# %% tags=["hide-input"]
stages = [15, 25, 30, 35, 45]
labels = {"MAE": "MAE, mole fraction", "RMSE": "RMSE, mole fraction", "R2": "1 − R²"}
_, axes = plt.subplots(3, 2, figsize=(7, 7.6), sharex=True, sharey="row")
for pair, (measure, label) in zip(axes, labels.items(), strict=True):
    for name, marker in zip(SIX, "osv^Do", strict=True):
        mean = by_output(study, measure, name).mean().to_numpy()
        mean = 1 - mean if measure == "R2" else mean
        for ax, phase in zip(pair, (mean[::2], mean[1::2]), strict=True):
            ax.plot(stages, phase, marker=marker, ms=4, color=COLORS[name], label=name)
    for ax in pair:
        ax.set(yscale="log", xticks=stages, xlabel="Stage", ylabel=label)
        ax.yaxis.set_major_locator(LogLocator(subs=(1,) if measure == "R2" else (1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
        ax.label_outer()
axes[0, 0].set_title("Organic phase")
axes[0, 1].set_title("Aqueous phase")
plt.gcf().legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
kit.figure(
    "Test errors of the six models, averaged over the seeds. Simulated.",
    "Six panels of error against stage, for three measures and two phases, with a line for each "
    "model. SVR's lies highest.",
)

# %% [markdown]
# An operator is hurt by the occasional large miss more than by the average one. The paper looks at
# stage 30, near the feed, and says that SAE-DNN and MBDNN make large misses there that SAE-MBDFFN
# avoids. We take each run's largest miss at that stage, in either phase.

# %% tags=["remove-input"]
claims.show(CLAIMS, study, "best-everywhere", "largest-miss")

# %% [markdown]
# ## Rivals that the paper lacks
#
# Given a table of 1,000 rows today, a researcher would first try two other models. *Boosting* adds
# up many small decision trees, each fitted to what the earlier ones left unexplained. A *Gaussian
# process* draws a smooth surface through the training rows, and learns from them how quickly it may
# bend along each input. Both are tuned on the training rows alone. Here is the second.

# %%
data = VirtualPlant().paper_data(seed)
rows = 100 if quick else 1000
process = standardised(TunedGaussianProcess()).fit(data.X_train[:rows], data.y_train[:rows])
process_error = rmse(data.y_test, process.predict(data.X_test).clip(0, 1))

# %% [markdown]
# Its RMSE on this seed is {glue:text}`process_error:.4f`. The table adds two yardsticks. The
# training mean shows what no skill looks like. The ideal cascade is `simulate`, with nothing fitted
# and no assays at all.

# %% tags=["hide-input"]
names = ["training mean", "boosting", "Gaussian process", "ideal cascade", "SAE-MBDFFN"]
others = study.scores("RMSE", names)
kit.table(
    seeds.spread(others, 4).to_frame("RMSE"),
    "Mean ± standard deviation over the seeds, in mole fraction. Simulated.",
)

# %% tags=["remove-cell"]
if not quick:
    study.check("Gaussian process", seed, process_error)
contests = [(others["SAE-MBDFFN"], others[name]) for name in names[:-1]]
assert verdicts.lowest(contests) == verdicts.REPRODUCED
assert others["ideal cascade"].mean() < means[["SVR", "BPNN", "DNN", "SAE-DNN"]].min()
kit.glue(process_error=process_error)

# %% [markdown]
# The network beats them all. But the unfitted equations beat four of the paper's six models, though
# the paper sets such models aside as inaccurate and tests none. The virtual plant is close to the
# theory and its inputs are exact, so that contest could go differently on a real plant.
# [The hybrid](hybrid.ipynb) fits the equations to the assays.

# %% tags=["remove-input"]
claims.show(CLAIMS, study, "mechanism-is-inaccurate", "industrial-accuracy")

# %% [markdown]
# ## Takeaway
#
# - On the virtual plant SAE-MBDFFN has the lowest error of the six, and {glue:text}`held` of the
#   ranking's five steps are reproduced.
# - A ranking depends on the care given to the rivals: how long they train, and how they are tuned.
# - An $R^2$ near 1 is easy to reach when the profile swings from end to end. Read the RMSE, and set
#   it against what the plant needs.
#
# ## Exercises
#
# **1.** Had we run one seed only, how often would we have found exactly the order that the means
# give?

# %% tags=["hide-cell"]
same = (scores.rank(axis=1) == means.rank()).all(axis=1).sum()
kit.say(f"In {same} of the {len(scores)} seeds.")

# %% [markdown]
# **2.** By default, scikit-learn's SVR ignores errors below `epsilon=0.1`, a tenth of the whole
# range of a fraction. What does it score with its defaults?

# %% tags=["hide-cell"]
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

untuned = make_pipeline(StandardScaler(), MultiOutputRegressor(SVR()))
untuned.fit(data.X_train, data.y_train)
careless = rmse(data.y_test, untuned.predict(data.X_test).clip(0, 1))
kit.say(f"An RMSE of {careless:.3f}, where the tuned SVR averages {means['SVR']:.3f}.")
