# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Claims and errata
#
# Which of the two papers' claims hold here? Of the {glue:text}`total` listed below,
# {glue:text}`reproduced` are reproduced in simulation and {glue:text}`refuted` are not. Our runs
# leave {glue:text}`undecided` undecided, and cannot test {glue:text}`untestable`.
#
# Two limits apply to all of them. **Neither paper released data**, so our figures are simulated
# unless they say otherwise. A claim that fails on a virtual plant may be true of the authors' real
# one. And **our copies of the papers lack their figures**, so every claim is taken from the text
# or from a table.

# %% tags=["parameters", "remove-cell"]
quick = False  # this page only reads the record of the studies, so it has nothing to shrink

# %% tags=["remove-cell"]
from book import kit
from book.kit import claims
from studies import cascade, cascade_claims, photo_claims, photos, verdicts

kit.glue(
    cascade_repeats=cascade.REPEATS,
    width_repeats=cascade.WIDTH_REPEATS,
    photo_repeats=photos.REPEATS,
    deep_repeats=photos.DEEP_REPEATS,
    new_photos=photos.NEW_PHOTOS,
    false_verdicts=verdicts.FALSE_VERDICTS,
    most_claims=verdicts.CLAIMS_PER_PAPER,
    confidence=1 - verdicts.RISK,
    tolerance=verdicts.SIZE_TOLERANCE,
)

# %% [markdown]
# ## How a verdict is reached
#
# The rule and the numbers of repeats were fixed before the runs.
#
# 1. **Repeat.** The cascade's experiments have {glue:text}`cascade_repeats` seeds, and the photos'
#    {glue:text}`photo_repeats`. The two costly searches have fewer: {glue:text}`width_repeats` for
#    the width, and {glue:text}`deep_repeats` for five and six units. Each seed draws its own rows
#    or photos, and its own first weights. So no two splits overlap, and the repeats are
#    independent. A photo model is scored on {glue:text}`new_photos` new photos.
# 2. **Pair.** Within a seed, all models get the same data. We divide one model's score by the
#    other's, and take Student's $t$ interval for the mean logarithm of that ratio.
# 3. **Allow for many claims.** Each paper has a {glue:text}`false_verdicts:.0%` chance of a false
#    verdict to spend, shared equally among at most {glue:text}`most_claims` claims (Bonferroni's
#    correction). That makes each interval a {glue:text}`confidence:.2%` one. It is printed in
#    brackets after the ratio.
#
# | verdict | "A is lower than B" | "A is this share of B" |
# |---|---|---|
# | reproduced in simulation | the whole interval is below 1 | all of it is near that share |
# | not reproduced | the whole interval is above 1 | none of it is |
# | undecided | the interval holds 1 | part of it is |
#
# *Near* is within a factor of {glue:text}`tolerance`. *Undecided* does not mean equal: the interval
# says how large a difference may remain. A claim to
# beat several rivals must beat each, and its row quotes the rival that does best. One loss refutes
# it, so for that verdict the risk is divided again, among the rivals. A claim that needs no
# statistics, such as a file's size, is simply checked.
#
# A claim is *not testable here* if it rests on data that we lack, or if our own assumptions about
# the virtual plant or bench would decide it.
#
# `make studies` makes the runs, and records each one's scores in `data/studies`. The verdicts are
# computed from that record by `studies/verdicts.py`. Each chapter also trains a model afresh, and
# fails if its error is further from the recorded one than three standard deviations of the seeds.
# To repeat a chapter's experiments yourself, set its parameter `rerun` to a folder.
#
# ## The cascade paper: SAE-MBDFFN
#
# The claims of {cite:t}`xu2024`. Errors are mole fractions.

# %% tags=["remove-input"]
counts = claims.show_all(cascade_claims.CLAIMS, cascade.STUDY)

# %% [markdown]
# ### Errata and open choices in the cascade paper
#
# We implement what the paper means. These are its slips, and the choices that it leaves open.
#
# ```{include} _errata-cascade.md
# ```
#
# ## The photo paper: MRAB-CNN
#
# The claims of the paper on reading Nd from photos {cite:p}`mrabcnn`. An RMSE is in points of Nd %,
# and a relative error in per cent.

# %% tags=["remove-input"]
counts = counts.add(claims.show_all(photo_claims.CLAIMS, photos.STUDY), fill_value=0).astype(int)
kit.glue(
    total=counts.sum(),
    reproduced=counts[verdicts.REPRODUCED],
    refuted=counts[verdicts.NOT_REPRODUCED],
    undecided=counts[verdicts.UNDECIDED],
    untestable=counts[verdicts.NOT_TESTABLE],
)

# %% [markdown]
# ### Errata and open choices in the photo paper
#
# ```{include} _errata-photos.md
# ```
