# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the photo paper leaves out
#
# Which parts of MRAB-CNN earn their place, and what breaks it? The paper {cite:p}`mrabcnn` tests
# its model whole, once, under the conditions in which it was fitted. Here we switch its parts off
# one at a time, and then change the conditions. The parts matter little beside the conditions. On
# simulated photos its typical error (RMSE) is {glue:text}`base:.2f` points of Nd % as fitted,
# {glue:text}`moved:.1f` when the cascade's front moves, and up to {glue:text}`relit:.0f` under
# another lamp.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
seed = 0  # draws the photos and their split, and the first weights
rerun = ""  # a folder: repeat this chapter's many-seed experiments there, and show those
scheduler = ""  # the address of a Dask scheduler, to repeat them on a cluster

# %% tags=["hide-input"]
from book import kit

kit.start()

import numpy as np
import pandas as pd
from sklearn.isotonic import IsotonicRegression

from book.kit import claims, samples, seeds
from reelib.metrics import rmse
from reelib.papers.baselines import LSSVM
from reelib.papers.features import COLOUR, TEXTURE, hue_cut, unwrap_hue
from reelib.photo import MRABCNN, VirtualBench
from reelib.plots import BLUE, COLORS, GREY
from studies import photos, verdicts
from studies.photo_claims import CLAIMS, TABLE_2
from studies.rivals import standardised

study = photos.STUDY.rerun(rerun, scheduler)
size, n_photos = ({"epochs": 2, "units": 1}, 4) if quick else ({}, 50)

# %% [markdown]
# ## How much do 15 test photos say?
#
# Start with the yardstick. `make studies` scores each of its {glue:text}`repeats` fits twice: on 15
# test photos, as the paper did, and on {glue:text}`new_photos` new ones, a luxury that only a
# simulation has.

# %% tags=["hide-input"]
on_15, on_new = (study.scores(name, ["MRAB-CNN"])["MRAB-CNN"] for name in ("RMSE_15", "RMSE"))
luck = pd.DataFrame({"15 test photos": on_15, f"{photos.NEW_PHOTOS} new photos": on_new})
seeds.dots(luck, "RMSE, points of Nd %")
kit.figure(
    "The same fits of MRAB-CNN, scored twice: a dot for each seed, and a bar at their mean. "
    "Simulated.",
    "Two rows of dots. Those for fifteen test photos are spread more widely.",
)

# %% [markdown]
# On 15 photos the same method scores anywhere from {glue:text}`luckiest:.2f` to
# {glue:text}`unluckiest:.2f` points, a factor of {glue:text}`luck:.1f`. In the paper's Table 2, the
# factor between MRAB-CNN and the runner-up is {glue:text}`published_lead:.1f`. That is why all our
# verdicts use the new photos.
#
# ## One part at a time
#
# An *ablation* changes one thing and holds the rest. Three variants change the network: no
# attention, no global residual (which is RAB-CNN), and neither convolutions nor attention (the
# DNN). Three change its inputs: the six colour features alone, colour with the stage, and the
# paper's eleven, which add texture to those.
#
# The paper ranks the stage as its most important feature, and never asks how well the stage does
# with no photo at all. So the last variant is a rising curve through the training assays.

# %% tags=["hide-input"]
inputs = {"HSV + YUV": "colour", "colour + stage": "colour + stage", "eleven": "the paper's eleven"}
labels = {f"MRAB-CNN, {name}": label for name, label in inputs.items()}
arms = ["MRAB-CNN", "no attention", "RAB-CNN", "DNN", *labels, "stage alone"]
scores = study.scores("RMSE", arms).rename(columns=labels)
seeds.dots(scores, "RMSE on new photos, points of Nd %")
kit.figure(
    "Each part switched alone: a dot for each seed, and a bar at their mean. Simulated.",
    "Rows of dots for eight variants. The first four overlap.",
)

# %% [markdown]
# The first four rows overlap, and the choice of inputs matters more. [The
# comparison](comparison.ipynb#global-residual) has the verdict on the global residual. The stage
# alone comes within {glue:text}`stage_alone:.1f` points, an $R^2$ of {glue:text}`stage_r2:.3f`.
# That level reflects how steadily we run the simulated cascade, but the lesson is general: an $R^2$
# near 1 is no evidence that a model has looked at the photo.

# %% tags=["remove-input"]
claims.show(CLAIMS, study, "attention-helps", "stage-helps")

# %% [markdown]
# ## Does attention suppress noise?
#
# The paper's reason for attention is that the surroundings disturb the colour features, and that
# attention turns that noise down. To test it, we add random noise to each colour feature, in
# training and in reading. Its size is {glue:text}`noise:.0%` of the feature's own spread. If the
# claim holds, the noise does less harm to the network with attention.

# %% tags=["hide-input"]
pair = ["MRAB-CNN", "no attention"]
noisy = study.scores("RMSE", [f"{arm}, noisy" for arm in pair]).set_axis(pair, axis=1)
kit.table(
    pd.DataFrame({"as measured": seeds.spread(scores[pair], 2), "noisy": seeds.spread(noisy, 2)}),
    "RMSE in points, as mean ± standard deviation over the seeds. Simulated.",
)
noise_claim = "attention-and-noise"
claims.show(CLAIMS, study, noise_claim)
damped, undamped = study.scores("RMSE_train", [f"{arm}, noisy" for arm in pair]).mean()
assert claims.verdicts(CLAIMS, study, noise_claim) == [verdicts.REPRODUCED] and damped > undamped
kit.glue(damped=damped, undamped=undamped)

# %% [markdown]
# The claim holds, though perhaps not for the paper's reason. Attention weighs *channels*, and each
# channel runs along all the features, so it cannot turn down one noisy feature and leave the next.
# But its small shares [damp every block](network.ipynb#the-residual-attention-block), and the
# network memorises less. On its own noisy training samples its RMSE is {glue:text}`damped:.2f`
# points with attention, and {glue:text}`undamped:.2f` without.
#
# ## Does texture carry any signal?
#
# A feature can hurt a small model and still hold information. So we ask directly: can a model tell
# the content from texture alone? Two of the eight statistics, the mean and the autocorrelation,
# [only restate the brightness](features.ipynb), so we try them apart from the other six. The model
# is an LSSVM, and the yardstick is to answer the training mean every time.

# %%
data = photos.split(seed, new_photos=5 if quick else photos.NEW_PHOTOS)
train, new = data.train, data.new
brightness = ["mean", "autocorrelation"]
groups = {"brightness": brightness, "true texture": [f for f in TEXTURE if f not in brightness]}
alone = {"training mean": rmse(new.nd_percent, np.full(len(new), train.nd_percent.mean()))}
for name, columns in groups.items():
    model = standardised(LSSVM(C=1)).fit(train[columns], train.nd_percent)
    alone[name] = rmse(new.nd_percent, model.predict(new[columns]))
kit.table(
    pd.DataFrame({"RMSE": alone}), "In points, on one seed's new photos. Simulated.", "{:.1f}"
)

# %% [markdown]
# True texture knows next to nothing of the content. **The virtual bench decides this**: it
# draws bubbles and glare without regard to what is dissolved. A clear solution has no texture of
# its own, but in a plant, droplets or crud might well vary along the cascade. A model that read
# them would be learning the state of that plant on that day, as it does from the stage.

# %% tags=["remove-input"]
claims.show(CLAIMS, study, "texture-helps")

# %% [markdown]
# ## When the front moves
#
# From here on we follow one seed's models: MRAB-CNN as usual, the same on colour only, and the
# curve that knows only the stage.

# %%
settings = {"refuse": False, "random_state": seed, **size}
with_stage = MRABCNN(features=data.selection.chosen, **settings).fit(train, train.nd_percent)
colour_only = MRABCNN(features=COLOUR, **settings).fit(train, train.nd_percent)
curve = IsotonicRegression(out_of_bounds="clip").fit(train.stage, train.nd_percent)

# %% [markdown]
# A reading matters most when the cascade has left its usual profile. The front between Pr and Nd
# [moves with the flows](../cascade/process.ipynb), so we change the share of the feed that leaves
# as organic product, and photograph new samples. The models stay as they were fitted.

# %%
changes = [-0.03, -0.015, 0, 0.007, 0.011, 0.013]
middle = [np.interp(50, nd, np.arange(len(nd))) for nd in samples.profiles(np.array(changes))]
shifts = np.array(middle) - middle[changes.index(0)]
upset = [photos.measured(n_photos, seed=2001, front=change) for change in changes]
readers = {
    "stage alone": lambda table: curve.predict(table.stage),
    "MRAB-CNN, with stage": with_stage.predict,
    "MRAB-CNN, colour only": colour_only.predict,
}
drift = {name: [rmse(t.nd_percent, read(t)) for t in upset] for name, read in readers.items()}
drift = pd.DataFrame(drift, shifts)

# %% [markdown]
# The stage alone fails at once, as it must. The line to watch is MRAB-CNN's, which was given the
# stage, against that of the same network on colour only.

# %% tags=["hide-input"]
ax = drift.plot(marker="o", color=[GREY, COLORS["MRAB-CNN"], BLUE], logy=True)
ax.set_yticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
ax.minorticks_off()
ax.set(xlabel="Shift of the front, stages", ylabel="RMSE, points of Nd %")
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    "Error after the front has moved, for one seed. Simulated.",
    "Three lines against the shift. Stage alone and the network with stage form a V; the "
    "network on colour only stays level.",
)

# %% [markdown]
# With the front {glue:text}`shift:.0f` stages from its usual place, the network that knows the
# stage is off by {glue:text}`moved:.1f` points, and the one that does not by
# {glue:text}`moved_colour:.1f`. The error has a direction, too. The stage pulls each reading
# towards what that stage usually holds, so the model understates the very upset that it is there to
# detect. For control, leave the `stage` column out.
#
# ## Another lamp
#
# Lamps age and are replaced. The bench's is D65, a standard daylight. We photograph new samples
# under a slightly warmer daylight (D55), a cool white LED (LED-B5) and a fluorescent tube (FL2).
# Each is tried with the camera's white balance left alone, and with the camera balancing it so that
# the panel looks the same as before.

# %%
lamps = {"D65, as fitted": "D65", "D55": "D55", "LED-B5": "LED-B5", "FL2": "FL2"}
rows = {}
for label, lamp in lamps.items():
    for balance in ("fixed", "automatic"):
        bench = VirtualBench(lamp=lamp, auto_white=balance == "automatic")
        table = photos.measured(n_photos, seed=2002, bench=bench)
        refused = with_stage.set_params(refuse=True).check(table) != ""
        readings = with_stage.set_params(refuse=False).predict(table)
        rows[label, balance] = rmse(table.nd_percent, readings), refused.mean()

# %% [markdown]
# The RMSE counts every photo. The last column is the share that `MRABCNN` refuses by default, when
# it finds the colour of the panel or of the liquid far from those that it was fitted on. That check
# is ours: the paper's model answers regardless.

# %% tags=["hide-input"]
relit = pd.DataFrame(rows, ["RMSE", "refused"]).T
caption = "MRAB-CNN by lamp and white balance, simulated. RMSE is in points of Nd %."
kit.table(relit, caption, {"RMSE": "{:.1f}", "refused": "{:.0%}"})

# %% [markdown]
# White balance makes the panel grey again, but it cannot restore the liquid's colour. The ions
# absorb in narrow bands, so their colour depends on how much light the lamp gives at just those
# wavelengths. Balancing also hides the change from the check on the panel, and lets some wrong
# readings through, so keep it switched off.
# [The colour sensor](sensor.ipynb) is built for this problem: it measures against the panel, and
# can be recalibrated with a few standards.

# %% tags=["remove-cell"]
base = rmse(new.nd_percent, with_stage.predict(new))
_, moved, moved_colour = drift.iloc[-1]
kit.glue(
    base=base,
    repeats=len(scores),
    new_photos=photos.NEW_PHOTOS,
    noise=photos.FEATURE_NOISE,
    luckiest=on_15.min(),
    unluckiest=on_15.max(),
    luck=on_15.max() / on_15.min(),
    published_lead=TABLE_2.RMSE["RAB-CNN"] / TABLE_2.RMSE["MRAB-CNN"],
    stage_alone=scores["stage alone"].mean(),
    stage_r2=study.scores("R2", ["stage alone"]).mean(axis=None),
    shift=shifts[-1],
    moved=moved,
    moved_colour=moved_colour,
    relit=relit.RMSE.max(),
)
assert on_15.std() > 1.2 * on_new.std()
assert np.ptp(scores.mean().iloc[:4]) < np.ptp(scores.mean().iloc[4:7])
if not quick:
    study.check("MRAB-CNN", seed, base)
    assert alone["true texture"] > 0.9 * alone["training mean"]
    assert moved > 1.5 * moved_colour
    assert relit.RMSE["FL2", "automatic"] > 3 * base
    assert relit.refused[:, "automatic"].mean() < relit.refused[:, "fixed"].mean()
    # A front further up leaves less Nd in each stage, so a reading that lags behind is too high.
    assert np.mean(with_stage.predict(upset[-1]) - upset[-1].nd_percent) > 0

# %% [markdown]
# ## Takeaway
#
# - The luck of a 15-sample test set is as large as the gaps that the paper reports between models.
# - The stage looks valuable while the cascade is steady, and misleads when it is not.
# - The model is a calibration of one lamp and one camera. A new lamp costs far more than any choice
#   of architecture gains.
#
# ## Exercises
#
# **1.** Fix the rig instead of the model. Fit an LSSVM to the colour features on a bench whose lamp
# does not drift, and on one with no glare or bubbles. Which fault costs more?

# %% tags=["hide-cell"]
benches = {
    "both faults": VirtualBench(),
    "a steady lamp": VirtualBench(drift=0),
    "no glare or bubbles": VirtualBench(glare=0, bubbles=0),
}
errors = {}
for name, bench in benches.items():
    table = photos.measured(3 * n_photos, seed=2003, bench=bench)
    table["h"] = unwrap_hue(table.h, hue_cut(table.h.to_numpy()))
    taught, tested = table[:n_photos], table[n_photos:]
    model = standardised(LSSVM(1000, 0.03)).fit(taught[COLOUR], taught.nd_percent)
    errors[name] = rmse(tested.nd_percent, model.predict(tested[COLOUR]))
caption = (
    f"RMSE in points, simulated. The best bench is the one with {min(errors, key=errors.get)}."
)
kit.table(pd.DataFrame({"RMSE": errors}), caption, "{:.2f}")
