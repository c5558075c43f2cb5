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
# Which of the two papers' claims hold here? Each verdict below was computed by the chapter that it
# links to, during this build. Neither paper released data, so every figure of ours is
# **simulated**. A claim that is not reproduced on a virtual plant may still be true of the authors'
# real one.
#
# reproduced in simulation
# : Our runs agree. For a ranking, the gap passes a paired $t$-test over seeds or splits at the 5%
#   level.
#
# not reproduced
# : Our runs disagree, by the same standard.
#
# within noise
# : The gap is smaller than the spread between runs.
#
# not testable here
# : The claim rests on data that we do not have.

# %% tags=["parameters", "remove-cell"]
quick = False  # this page only reads the chapters' results, so it has nothing to shrink

# %% tags=["remove-input"]
import re

from book import kit
from book.kit import claims
from book.kit.show import ROOT

order = re.findall(r"file: book/((?:cascade|photos)/\S+)", (ROOT / "_toc.yml").read_text())
runs = [ROOT / "_build" / "run" / f"{chapter}.ipynb" for chapter in order]
found = claims.collect(path for path in runs if path.exists())
assert quick or len(found), "run `make book` first: the verdicts come from the executed chapters"
counts = found.groupby(["verdict", "paper"]).size().unstack(fill_value=0)
kit.table(counts.reset_index(), "Claims by verdict.", index=False)


def show(paper: str) -> None:
    lines = ["| claim | verdict | published | ours (simulated) |", "|---|---|---|---|"]
    for row in found[found.paper == paper].itertuples():
        claim = f"[{row.claim}](../{row.chapter}.ipynb)"
        lines.append(f"| {claim} | **{row.verdict}** | {row.published} | {row.ours} |")
    kit.say("\n".join(lines))


# %% [markdown]
# ## The cascade paper: SAE-MBDFFN
#
# The claims of {cite:t}`xu2024`.

# %% tags=["remove-input"]
show("SAE-MBDFFN")

# %% [markdown]
# ### Errata and open choices
#
# We implement what the paper means. These are its slips, and the choices that it leaves open.
#
# ```{include} _errata-cascade.md
# ```
#
# ## The photo paper: MRAB-CNN
#
# The claims of the paper on reading Nd from photos {cite:p}`mrabcnn`.

# %% tags=["remove-input"]
show("MRAB-CNN")

# %% [markdown]
# ### Errata and open choices
#
# ```{include} _errata-photos.md
# ```
