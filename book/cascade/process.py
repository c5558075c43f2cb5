# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The process
#
# How do you separate elements whose chemistry is nearly the same? You take a step that separates
# them a little, and repeat it many times, with two liquids flowing against each other. In this
# chapter one step turns a feed with 25% of the wanted elements into a liquid with
# {glue:text}`one_step:.0%`, and sixty steps give {glue:text}`sixty_steps:.5%`.
#
# The price is a plant that balances on a knife's edge. A change of about half a per cent in one
# flow takes the middle of our cascade from {glue:text}`before:.0%` of those elements to
# {glue:text}`after:.0%`. Everything later in the book, from the networks to the photos, is a way of
# living with that. All numbers here are **simulated**, unless they are marked otherwise.

# %% tags=["parameters"]
quick = False  # True shrinks the experiments, to check that the notebook runs

# %% tags=["hide-input"]
from book import kit

kit.start()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from reelib import plots
from reelib.cascade import simulate
from reelib.plots import COLORS, GREY, INK

# %% [markdown]
# ## One stage
#
# Ore is dissolved in acid, and gives a watery solution of mixed rare earths: the **aqueous phase**.
# Ours holds the four lightest, lanthanum (La), cerium (Ce), praseodymium (Pr) and neodymium (Nd).
# The last two make magnets, and we want them apart from the first two. The pairs are written PrNd
# and LaCe.
#
# The tool is an oil that does not mix with water: the **organic phase**, kerosene with an
# **extractant** such as P507 dissolved in it. The extractant binds rare earths, and binds the
# heavier ones a little more firmly. A **mixer-settler** stirs the two phases together in one
# chamber, and lets them part in the next, where the organic phase floats and each leaves over its
# own weir. One mixer-settler is one **stage**.
#
# Write $x_i$ for element $i$'s share of the rare earths in the aqueous phase, by mole, and $y_i$
# for its share in the organic phase. The **separation factor** of two elements says how much the
# organic phase favours one:
#
# $$ \beta_{\mathrm{Pr/Ce}} = \frac{y_\mathrm{Pr} / y_\mathrm{Ce}}{x_\mathrm{Pr} / x_\mathrm{Ce}} $$
#
# With P507, the medians of [measured values](../reference/outside.ipynb) are 2.5 for Ce/La, 2.4 for
# Pr/Ce, and only 1.4 for Nd/Pr. They vary from study to study, so this chapter assumes the round
# values 3, 2 and 1.5. Multiplying along the series gives each element's preference $\alpha_i$ over
# La, and with it the **equilibrium**, the state that the two phases reach if stirred long enough:
#
# $$ y_i = \frac{\alpha_i x_i}{\sum_k \alpha_k x_k} $$

# %%
feed = pd.Series({"La": 0.30, "Ce": 0.45, "Pr": 0.06, "Nd": 0.19})
alpha = np.cumprod([1, 3, 2, 1.5])
organic = alpha * feed / (alpha * feed).sum()
stage = pd.DataFrame({"α": alpha, "aqueous, x": feed, "organic, y": organic})
kit.table(stage.T, "One stage at equilibrium, in mole fractions. Simulated.", "{:.3g}")

# %% [markdown]
# The organic phase is richer in PrNd, but far from pure. And it has taken only a part of the PrNd:
# the rest is still in the water.
#
# ## Many stages
#
# A **cascade** mends both faults. The organic phase flows through the stages from left to right,
# the aqueous phase from right to left, and the feed enters in between. To the left of the feed, in
# the **extraction section**, the organic phase takes the remaining PrNd out of the water. To the
# right, in the **scrubbing section**, an acid called the **scrub** washes the stray LaCe back out
# of the organic phase.

# %% tags=["hide-input"]
ax = plt.subplots(figsize=(7, 3.1))[1]
ax.set(xlim=(-1.75, 7.25), ylim=(-1.25, 2.15))
ax.axis("off")


def flow(start: tuple[float, float], end: tuple[float, float], color: str) -> None:
    look = {"arrowstyle": "-|>", "color": color, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
    ax.annotate("", end, start, arrowprops=look)


for left, name in enumerate(["1", "⋯", "$n$", "$n+1$", "⋯", "$N$"]):
    for bottom, phase in enumerate(["aqueous", "organic"]):
        tint = {"fc": (COLORS[phase], 0.12 if name == "⋯" else 0.4), "ec": GREY}
        ax.add_patch(plt.Rectangle((left - 0.05, bottom / 2), 0.6, 0.5, **tint))
    ax.text(left + 0.25, 1.1, name, ha="center")
for left in range(-1, 6):
    flow((left + 0.55, 0.75), (left + 0.95, 0.75), COLORS["organic"])
    flow((left + 0.95, 0.25), (left + 0.55, 0.25), COLORS["aqueous"])
flow((2.25, -0.6), (2.25, 0), INK)
ax.text(2.25, -0.68, "Feed, 1 mole\nLa, Ce, Pr, Nd", ha="center", va="top")
ax.text(-0.52, 0.62, "Fresh\nextractant, $S$", ha="right", va="bottom")
ax.text(-0.52, 0.38, "Aqueous\nproduct: LaCe", ha="right", va="top", weight="bold")
ax.text(6.02, 0.62, "Organic\nproduct: PrNd", va="bottom", weight="bold")
ax.text(6.02, 0.38, "Scrub, $W$", va="top")
for left, name in [(0, "Extraction section"), (3, "Scrubbing section")]:
    ax.plot([left - 0.05, left + 2.55], [1.55, 1.55], color=INK, linewidth=1)
    ax.text(left + 1.25, 1.67, name, ha="center")
kit.figure(
    "A cascade of N mixer-settlers, fed at stage n. The organic phase (top) flows right, and the "
    "aqueous phase (bottom) left.",
    "A row of tanks. Extractant enters on the left and leaves on the right with PrNd; scrub enters "
    "on the right and leaves on the left with LaCe; the feed enters in the middle.",
)

# %% [markdown]
# This is the plant that {cite:t}`xu2024` model. Its classical description is Xu Guangxian's theory
# of countercurrent extraction, which counts every flow in moles of rare earth for each mole of
# feed. The extractant can carry $S$ moles, and the scrub can wash back $W$. In between, a mole that
# enters the organic phase pushes another out, so the flows are constant along each section.
#
# What the scrub does not wash back leaves as the organic product. Its share of the feed is the
# **export fraction**:
#
# $$ f = S - W $$
#
# The rest, $1 - f$, is the aqueous product. If the feed arrives in the organic phase, from an
# earlier cascade, it adds to the organic flow and $f = S + 1 - W$.
#
# If the feed and the flows are held long enough, the cascade stops changing. In this **steady
# state**, as much of each element leaves a stage as enters it. Write $O_j$ and $A_j$ for the
# organic and aqueous flows out of stage $j$, and $F_{i,j}$ for the feed of element $i$, which is
# zero except at stage $n$:
#
# $$ O_{j-1}\, y_{i,j-1} + A_{j+1}\, x_{i,j+1} + F_{i,j} = O_j\, y_{i,j} + A_j\, x_{i,j} $$
#
# `simulate` solves these balances with the equilibrium. It takes a **case**, or **operating
# point**: one choice of feed, separation factors and flows. It gives that case's **profile**, which
# is every element's fraction in every stage. A table with a case in each row gives many at once.

# %%
point = dict(feed.add_prefix("feed_"), beta_Ce_La=3, beta_Pr_Ce=2, beta_Nd_Pr=1.5)
point |= dict(feed_mode=0, feed_stage=30, extractant=2.0, scrub=1.75)
profiles = simulate(point, n_stages=60)

# %% [markdown]
# Follow Ce from the left in the figure, and Nd from the right. The place where LaCe gives way to
# PrNd is the **front**. The lower panel shows the same numbers on a logarithmic scale.

# %% tags=["hide-input"]
_, (top, bottom) = plt.subplots(2, figsize=(7, 5), sharex=True)
plots.profile(profiles, ax=top).set(xlabel="", ylabel="Mole fraction")
plots.profile(profiles, ax=bottom).set(yscale="log", ylim=(1e-8, 2), ylabel="Mole fraction")
bottom.get_legend().remove()
kit.figure(
    "The aqueous phase along 60 stages, with the feed at stage 30. Simulated.",
    "Two panels of four curves. La and Ce fill the left of the cascade, and Pr and Nd the right. "
    "On the log scale each impurity falls along a straight line towards its end.",
)

# %% [markdown]
# An impurity falls along a straight line on the log scale: each stage divides it by the same
# factor. That is why a small separation factor is enough, given stages. Notice also that Ce and Pr,
# the two that are hardest to send to the right ends, pile up inside the cascade, far above their
# share of the feed.
#
# ## The knife's edge
#
# The scrub flow decides how much PrNd leaves with the organic phase. Raise it by about half a per
# cent, and watch where the front settles.

# %%
scrubs = [1.75, 1.76]
pair = simulate(point | {"scrub": scrubs})
plots.profile(pair, labels=[f"W = {scrub}" for scrub in scrubs], phase="organic")
kit.figure(
    "The organic phase for two scrub flows. Simulated.",
    "With the larger scrub flow, Pr fills the cascade almost down to its first stages.",
)

# %% [markdown]
# The cause is plain bookkeeping. The feed is 25% PrNd: call that share the **cut**. With
# $W = 1.75$ the export fraction is 0.25, just enough room for it. With $W = 1.76$ it is 0.24, so
# 0.01 moles of PrNd cannot leave on the right. They pile up, stage after stage, until they reach
# the other end and spoil the aqueous product. No number of stages can prevent that.
#
# So what matters is the **gap** between the export fraction and the cut. Sweep it from one side to
# the other, in steps that are finest near zero. `table` picks quantities by name: `organic_25` is
# the share of the `extracted` elements in the organic phase of stage 25.

# %%
gaps = 1e-6 * np.sinh(np.linspace(-10, 10, 201))
sweep = simulate(point | {"scrub": 1.75 - gaps})
prnd = sweep.table(["organic_25", "organic_60", "aqueous_1"], extracted=["Pr", "Nd"])

# %% tags=["hide-input"]
_, (left, right) = plt.subplots(1, 2, figsize=(7, 3.2))
left.plot(gaps, prnd.organic_25, color=INK)
left.set_xticks([-0.01, 0, 0.01])
right.set_xticks([-0.01, 0, 0.01])
left.set(xlabel="Gap, mol per mol of feed", ylabel="PrNd in organic, stage 25")
right.plot(gaps, 1 - prnd.organic_60, color=COLORS["organic"], label="organic product")
right.plot(gaps, prnd.aqueous_1, color=COLORS["aqueous"], label="aqueous product")
right.set(xlabel="Gap, mol per mol of feed", ylabel="Impurity, mole fraction", yscale="log")
right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, columnspacing=1, handlelength=1)
kit.figure(
    "One stage's content (left) and both products' impurities (right), against the gap between "
    "the export fraction and the cut. Simulated.",
    "The content of stage 25 drops like a step at a gap of zero. Each product is pure on one side "
    "of zero only.",
)

# %% tags=["remove-cell"]
fine = np.linspace(-0.002, 0.002, 801)
ends = simulate(point | {"scrub": 1.75 - fine})
ends = ends.table(["organic_60", "aqueous_1"], ["Pr", "Nd"])
window = np.ptp(fine[(ends.organic_60 >= 0.999) & (ends.aqueous_1 <= 0.001)])
middle = pair.table(["organic_25"], ["Pr", "Nd"]).organic_25
kit.glue(one_step=organic[["Pr", "Nd"]].sum(), sixty_steps=profiles.organic[0, -1, 2:].sum())
kit.glue(before=middle[0], after=middle[1], window=window, window_share=window / 1.75)
assert window / 1.75 < 0.001

# %% [markdown]
# Both products are 99.9% pure only in a window of {glue:text}`window:.4f` moles per mole of feed,
# which is {glue:text}`window_share:.2%` of the scrub flow. A flow meter that is good to half a per
# cent cannot find it. Operators therefore lean to one side, to keep the *main* product pure. And
# they watch the front, by sending samples from the middle stages for an **assay**, a laboratory's
# analysis. Those stages change long before the products do, and by far more.
#
# In JupyterLab, this notebook has sliders here for the scrub, the feed stage and the separation
# factor; the figures above are stills from them.

# %% tags=["remove-cell"]
import io

import ipywidgets as widgets

sliders = {
    "scrub": widgets.FloatSlider(1.75, min=1.74, max=1.76, step=0.0002, readout_format=".4f"),
    "feed_stage": widgets.IntSlider(30, min=5, max=55),
    "beta_Pr_Ce": widgets.FloatSlider(2, min=1.4, max=2.4, step=0.05),
}
picture = widgets.Image(format="png", layout={"max_width": "700px"})


def redraw(change: object = None) -> None:
    case = point | {name: slider.value for name, slider in sliders.items()}
    ax, png = plots.profile(simulate(case)), io.BytesIO()
    ax.set(ylim=(0, 1))
    ax.figure.savefig(png, format="png")
    plt.close(ax.figure)
    picture.value = png.getvalue()


for name, slider in sliders.items():
    slider.description, slider.continuous_update = name, False
    slider.observe(redraw, "value")
redraw()
widgets.VBox([*sliders.values(), picture])

# %% [markdown]
# ## How the solver works
#
# The rest of the book does not depend on this section. Sixty stages and four elements make 240
# unknowns. The usual tool is Newton's method, which improves a guess by following its slopes, but
# the step above has no useful slope on either side. `simulate` works with four unknowns only: each
# element's **split**, the logarithm of its flow in the organic product over that in the aqueous
# one.
#
# 1. The splits give both products. All are shifted alike until the export fraction is right.
# 2. From each product, equilibrium and a balance give the next stage inwards, and the next, up to
#    the feed. These steps add positive numbers, so a trace of $10^{-100}$ keeps its digits.
# 3. The two sections must agree at the feed stage. Newton's method corrects the splits until they
#    do, for each element and in logarithms.
#
# If that fails, it solves a cascade with weaker separation factors, and strengthens them step by
# step. It returns a converged profile or an error, never a guess.
#
# A distillation column obeys the same equations, which gives an outside check. Skogestad's
# benchmark "Column A" has 40 stages, and a published top product of 0.98999996.

# %%
column = dict(feed_A=0.5, feed_B=0.5, beta_B_A=1.5, feed_mode=0, feed_stage=21)
column |= dict(extractant=3.20629, scrub=2.70629)
top_product = simulate(column, n_stages=40).organic[0, -1, 1]
assert abs(top_product - 0.98999996) < 1e-7
kit.say(f"`simulate` gives {top_product:.8f}.")

# %% [markdown]
# A real plant is less tidy. Its stages fall short of equilibrium, and its separation factors move
# with acidity and temperature. [The next chapter](plant-data.ipynb) adds such faults, to make the
# data on which models are trained. Nor is a real plant
# [ever quite steady](../control/unsteady.ipynb).
#
# ## Takeaway
#
# - A stage separates a little. A countercurrent cascade multiplies that, stage by stage.
# - The gap between the export fraction and the cut decides where the front settles, and which
#   product is pure.
# - That gap is a small difference of large flows, so meters alone cannot hold it. A plant needs
#   assays from inside the cascade.
#
# ## Exercises
#
# **1.** With $W = 1.76$, work out the aqueous product's purity from the balance alone. Then check
# it with 60 stages, and with 120.

# %% tags=["hide-cell"]
kit.say(f"0.01 moles of PrNd leave in 0.76 moles of product: a purity of {1 - 0.01 / 0.76:.5f}.")
for n_stages in (60, 120):
    case = point | {"scrub": 1.76, "feed_stage": n_stages // 2}
    purity = simulate(case, n_stages).aqueous[0, 0, :2].sum()
    kit.say(f"With {n_stages} stages the solver gives {purity:.5f}.")

# %% [markdown]
# **2.** Without moving a pipe, make the same cascade deliver Nd alone as its organic product. Which
# flow changes, and how pure is the product?

# %% tags=["hide-cell"]
purity = simulate(point | {"scrub": 2 - 0.19}).organic[0, -1, 3]
kit.say(
    f"The scrub rises. The cut is now the feed's Nd, 0.19, so W is 1.81, and the product is "
    f"{purity:.3%} Nd. "
    "It is less pure than the PrNd was, since the separation factor across this cut is 1.5, not 2."
)
