# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Speed
#
# How does `reelib` compare with what you could use in its place? `make bench` times each piece of
# work beside its peer, in one run on one machine, and writes `data/speed.csv`. Trust the ratios
# more than the times. These were **measured** on two cores of a shared AMD EPYC server, with
# Python 3.14 on Linux.

# %% tags=["parameters", "remove-cell"]
quick = False  # this page only reads recorded results, so it has nothing to shrink

# %% tags=["remove-input"]
import numpy as np
import pandas as pd

from book import kit

rows = pd.read_csv(kit.DATA / "speed.csv")
verdict = np.where(rows.ratio >= rows.target, "met", "missed")
aims = (rows.target.map("≥ {:g}: ".format) + verdict).where(rows.target.notna(), "")
work = rows.work + ": " + rows["size"] + ". Against " + rows.peer + "."
table = pd.DataFrame(
    {"work": work, "ours": rows.ours_s, "theirs": rows.peer_s, "ratio": rows.ratio, "aim": aims}
)
caption = "Seconds, unless the row names another unit. The ratio is theirs over ours (measured)."
kit.table(table, caption, "{:.3g}", index=False)

# %% [markdown]
# ## Method
#
# Short pieces of work are timed several times, and the best time is kept. The scripts are in
# `tools/bench/`, and each area runs in a fresh process.
#
# The solver
# : The peer is `stages-thermo`, a column solver in Rust, given the same equations. It starts from
#   the ideal split in each of its two ways, and only the faster one that converges is counted. Its
#   profiles are checked against ours. Both sides are timed in processor time, so the ratio is for
#   one core. Ours includes reading and checking the table; the peer's leaves out building the
#   column.
#
# The cascade in time
# : The peer is SciPy's LSODA with a banded Jacobian, on the same balances written in NumPy. It gets
#   the loosest tolerance at which it is as accurate as ours.
#
# The twin
# : The peer is `do-mpc`'s moving-horizon estimator and predictive controller, on the same kind of
#   balances, started warm and told the plant's true constants. Each runs the mass-action plant in a
#   closed loop, and the row gives how well. The time is the median from one new assay to one
#   advice, in each side's best of three rounds; ours includes reading the whole log. The fit is
#   timed once its code has been compiled, which the first use after an install does.
#
# The networks
# : The peer is the same Keras model, trained for the same epochs by Keras's own `fit`, as it comes
#   and when tuned for speed. Our time includes compilation, and neither side's includes importing
#   TensorFlow. For one row or one photo the peer is a compiled call, since Keras's `predict` would
#   mostly time its own overhead. The photo peer also extracts features with scikit-image and
#   selects them with scikit-learn's `RFECV`.
#
# Reading a log
# : The peer is a pandas script that is told the file's layout, and checks nothing.
#
# Scaling and limits
# : Where there is no peer, the row is set against its own time on a tenth of the work, or against a
#   fixed allowance. A ratio near 1 then means that the work scales in proportion, or just fits.
