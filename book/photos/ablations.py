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
# simulated photos the RMSE is {glue:text}`base:.2f` points as fitted, {glue:text}`moved:.1f` when
# the cascade's front moves, and up to {glue:text}`relit:.0f` under another lamp.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs
epochs = 350
repeats = 8  # each has 78 new photos and its own split
resplits = 12  # splits of one set of 78 photos
test_photos = 200  # for each condition
scheduler = ""  # the address of a Dask scheduler, to run the sweeps there

# %% tags=["hide-input"]
from book import kit

kit.start()

import numpy as np
import pandas as pd
from sklearn.isotonic import IsotonicRegression

from book.kit import claims, photos, samples
from reelib.metrics import rmse
from reelib.papers.baselines import LSSVM
from reelib.papers.features import COLOUR, TEXTURE
from reelib.photo import VirtualBench
from reelib.plots import BLUE, COLORS, GREY

size = {"epochs": epochs}
if quick:
    size, repeats, resplits, test_photos = {"epochs": 2, "units": 1}, 2, 2, 12

# %% [markdown]
# ## How much does one split say?
#
# Start with the yardstick. We keep one set of 78 photos, and change only which 15 are held out. For
# comparison, each fitted model also reads {glue:text}`test_photos` new photos, a luxury that only a
# simulation has.

# %%
fresh = photos.measured(test_photos, seed=1000)
one_set = photos.measured(78)
same_photos = [photos.divide(one_set, seed, held_out=0.19) for seed in range(resplits)]
refitted = photos.fit_networks({"all": size}, same_photos, scheduler)["all"]
pairs = zip(refitted, same_photos, strict=True)
on_15 = pd.Series([rmse(split.test.nd_percent, m.predict(split.test)) for m, split in pairs])
on_fresh = pd.Series([rmse(fresh.nd_percent, m.predict(fresh)) for m in refitted])

# %% [markdown]
# The same method on the same photos scores anywhere from {glue:text}`luckiest:.2f` to
# {glue:text}`unluckiest:.2f` points, a factor of {glue:text}`luck:.1f`. In the paper's Table 2, the
# factor between MRAB-CNN and the runner-up is 1.6.

# %% tags=["hide-input"]
photos.dots({"its 15 test photos": on_15, "new photos": on_fresh}, "RMSE, points of Nd %")
kit.figure(
    "MRAB-CNN on different splits of the same 78 simulated photos. Each dot is one split, and the "
    "bar is the mean.",
    "Two rows of dots. Those for fifteen test photos are spread more widely than those "
    "for new photos.",
)

# %% [markdown]
# The lower row shows how much the models really differ, and the rest of the upper row's spread is
# the luck of the test set. From here on we score on the new photos.
#
# ## One part at a time
#
# Each variant changes one thing. Three change the network: no attention, no global residual (which
# is RAB-CNN), and neither convolutions nor attention (the DNN). Three change its inputs: the six
# colour features alone, colour with the stage, and colour with texture.

# %%
variants = {
    "MRAB-CNN": {},
    "no attention": {"attention": False},
    "RAB-CNN": {"global_residual": False},
    "DNN": {"convolution": False},
    "colour": {"features": COLOUR},
    "colour + stage": {"features": [*COLOUR, "stage"]},
    "colour + texture": {"features": COLOUR + TEXTURE},
}
splits = [photos.split(seed) for seed in range(repeats)]
settings = {name: setting | size for name, setting in variants.items()}
fitted = photos.fit_networks(settings, splits, scheduler)

# %% [markdown]
# The paper ranks the stage as its most important feature, and never asks how well the stage does
# with no photo at all. That baseline is a rising curve through the training assays.


# %%
def read(name: str, seed: int, table: pd.DataFrame) -> np.ndarray:
    if name != "stage alone":
        return fitted[name][seed].predict(table)
    train = splits[seed].train
    curve = IsotonicRegression(out_of_bounds="clip").fit(train.stage, train.nd_percent)
    return curve.predict(table.stage)


def errors(name: str, table: pd.DataFrame) -> list[float]:
    return [rmse(table.nd_percent, read(name, seed, table)) for seed in range(repeats)]


scores = pd.DataFrame({name: errors(name, fresh) for name in [*variants, "stage alone"]})

# %% [markdown]
# Compare each of the three rows under MRAB-CNN with the top row, and the two rows under "colour"
# with that one. The stage alone comes within {glue:text}`stage_alone:.1f` points, an $R^2$ of
# {glue:text}`stage_r2:.3f`. That level reflects how steadily we run the simulated cascade, but the
# lesson is general: an $R^2$ near 1 is no evidence that a model has looked at the photo.

# %% tags=["hide-input"]
photos.dots(scores, "RMSE on new photos, points of Nd %")
kit.figure(
    "Each part switched alone. A dot is one simulated repeat, and the bar is the mean.",
    "Rows of dots for eight variants. Colour with texture and the stage alone have the "
    "largest errors.",
)

# %% tags=["remove-input"]
comparisons = {
    "Attention improves the accuracy": ("MRAB-CNN", "no attention", "never switched off"),
    "The global residual improves the accuracy": ("MRAB-CNN", "RAB-CNN", "RMSE 0.44 against 0.73"),
    "The stage supports the colour features": ("colour + stage", "colour", "never tested alone"),
    "Texture supports the colour features": ("colour + texture", "colour", "never tested alone"),
}
for claim, (having, lacking, published) in comparisons.items():
    ours = f"RMSE {scores[having].mean():.2f} with it and {scores[lacking].mean():.2f} without"
    ours += "; the bench decides this" if "texture" in having else ", on new photos"
    verdict = claims.lower(scores[having], scores[lacking])
    claims.record(photos.PAPER, claim, published, ours, verdict)

# %% [markdown]
# Attention changes the RMSE by {glue:text}`attention_gain:+.2f` points and the global residual by
# {glue:text}`residual_gain:+.2f`. Both effects are far too small for 15 test samples to show, and
# the choice of inputs matters more than either.
#
# ## Does texture carry any signal?
#
# A feature can hurt a small model and still hold information. So we ask directly: can a model tell
# the content from texture alone? Two of the eight statistics, the mean and the autocorrelation,
# [only restate the brightness](features.ipynb), so we try them apart from the other six. The model
# is an LSSVM, and the yardstick is to answer the training mean every time.

# %%
brightness = ["mean", "autocorrelation"]
groups = {"brightness": brightness, "true texture": [f for f in TEXTURE if f not in brightness]}
alone = pd.DataFrame(index=range(repeats))
for seed, (train, _, _) in enumerate(splits):
    for name, columns in groups.items():
        model = photos.standardised(LSSVM(C=1)).fit(train[columns], train.nd_percent)
        alone.loc[seed, name] = rmse(fresh.nd_percent, model.predict(fresh[columns]))
    guess = np.full(len(fresh), train.nd_percent.mean())
    alone.loc[seed, "mean predictor"] = rmse(fresh.nd_percent, guess)
kit.table(alone.agg(["mean", "std"]).T, "RMSE in points on new simulated photos.", "{:.1f}")

# %% [markdown]
# True texture knows next to nothing of the content. **The virtual bench decides this verdict**: it
# draws bubbles and glare without regard to what is dissolved. A clear solution has no texture of
# its own, but in a plant, droplets or crud might well vary along the cascade. A model that read
# them would be learning the state of that plant on that day, as it does from the stage.
#
# ## When the front moves
#
# A reading matters most when the cascade has left its usual profile. The front between Pr and Nd
# [moves with the flows](../cascade/process.ipynb), so we change the share of the feed that leaves
# as organic product, and photograph new samples. The models stay as they were fitted.

# %%
changes = [-0.03, -0.015, 0, 0.007, 0.011, 0.013]
middle = [np.interp(50, nd, np.arange(len(nd))) for nd in samples.profiles(np.array(changes))]
shifts = np.array(middle) - middle[changes.index(0)]
upset = [photos.measured(test_photos // 2, seed=1001, front=change) for change in changes]
names = ["stage alone", "MRAB-CNN", "colour"]
drift = pd.DataFrame({n: [np.mean(errors(n, table)) for table in upset] for n in names}, shifts)

# %% [markdown]
# The stage alone fails at once, as it must. The line to watch is MRAB-CNN's, which was given the
# stage, against that of the same network on colour only.

# %% tags=["hide-input"]
labels = {"colour": "MRAB-CNN, colour only", "MRAB-CNN": "MRAB-CNN, with stage"}
ax = drift.rename(columns=labels).plot(
    marker="o", color=[GREY, COLORS["MRAB-CNN"], BLUE], logy=True
)
ax.set_yticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
ax.set(xlabel="Shift of the front, stages", ylabel="RMSE, points of Nd %")
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
kit.figure(
    "Error after the front has moved, averaged over the simulated repeats.",
    "Three lines against the shift. Stage alone and the network with stage form a V; the "
    "network on "
    "colour only stays level.",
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
guarded = fitted["MRAB-CNN"][0]
rows = {}
for label, lamp in lamps.items():
    for balance in ("fixed", "automatic"):
        bench = VirtualBench(lamp=lamp, auto_white=balance == "automatic")
        table = photos.measured(test_photos // 4, seed=1002, bench=bench)
        refused = guarded.set_params(refuse=True).check(table) != ""
        guarded.set_params(refuse=False)
        rows[label, balance] = np.mean(errors("MRAB-CNN", table)), refused.mean()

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
kit.glue(
    base=scores["MRAB-CNN"].mean(),
    test_photos=test_photos,
    attention_gain=(scores["MRAB-CNN"] - scores["no attention"]).mean(),
    residual_gain=(scores["MRAB-CNN"] - scores["RAB-CNN"]).mean(),
    luckiest=on_15.min(),
    unluckiest=on_15.max(),
    luck=on_15.max() / on_15.min(),
    stage_alone=scores["stage alone"].mean(),
    stage_r2=1 - np.mean(scores["stage alone"] ** 2) / fresh.nd_percent.var(ddof=0),
    shift=shifts[-1],
    moved=drift["MRAB-CNN"].iloc[-1],
    moved_colour=drift.colour.iloc[-1],
    relit=relit.RMSE.max(),
)
if not quick:
    assert on_15.std() > 1.2 * on_fresh.std()
    assert np.ptp(scores[["MRAB-CNN", "no attention", "RAB-CNN"]].mean()) < 0.8 * on_15.std()
    assert alone["true texture"].mean() > 0.9 * alone["mean predictor"].mean()
    assert drift["MRAB-CNN"].iloc[-1] > 1.5 * drift.colour.iloc[-1]
    assert relit.RMSE["FL2", "automatic"] > 3 * scores["MRAB-CNN"].mean()
    # A front further up leaves less Nd in each stage, so a reading that lags behind is too high.
    assert (
        np.mean([read("MRAB-CNN", k, upset[-1]) - upset[-1].nd_percent for k in range(repeats)]) > 0
    )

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
    "as it is": VirtualBench(),
    "steady lamp": VirtualBench(drift=0),
    "no glare or bubbles": VirtualBench(glare=0, bubbles=0),
}
gains = {}
for name, bench in benches.items():
    table = photos.measured(63 + test_photos // 2, seed=1003, bench=bench)
    split = photos.divide(table, seed=0, held_out=test_photos // 2)
    gains[name] = rmse(split.test.nd_percent, photos.read(LSSVM(1000, 0.03), split, COLOUR))
kit.table(pd.DataFrame({"RMSE": gains}), "RMSE in points, on simulated photos.", "{:.2f}")
