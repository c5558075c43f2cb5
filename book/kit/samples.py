"""The photo paper's samples: drawn from a simulated Pr/Nd cascade, and photographed."""

import atexit
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from reelib.cascade import simulate
from reelib.photo import VirtualBench

N_STAGES = 56
ND_RANGE = (5.0, 99.965)  # per cent, as in the paper
CASCADE = {
    **{"feed_Pr": 0.5, "feed_Nd": 0.5, "beta_Nd_Pr": 1.5, "feed_mode": 0, "feed_stage": 19},
    **{"extractant": 3.885, "scrub": 3.4},
}

FOLDER = Path(tempfile.mkdtemp(prefix="reelib-photos-"))
atexit.register(shutil.rmtree, FOLDER, ignore_errors=True)


def profiles(export_shifts: np.ndarray) -> np.ndarray:
    """Nd in the aqueous phase, per cent by case and stage, for changes in the organic product."""
    cases = pd.DataFrame([CASCADE | {"scrub": CASCADE["scrub"] - d} for d in export_shifts])
    return 100 * simulate(cases, N_STAGES).aqueous[..., 1]


def draw(
    count: int = 78, seed: int = 0, front: float = 0.0, assay_noise: float = 0.1
) -> pd.DataFrame:
    """Sample stages whose Nd lies in the paper's range, on days whose flows differ a little.

    The columns are `stage`, `total_mol_l`, `nd_true`, and its assay `nd_percent`. `front` is
    added to the share of the feed that leaves as organic product: -0.03 moves the front between
    Pr and Nd towards stage 1, and 0.01 moves it the other way.
    """
    rng = np.random.default_rng(seed)
    nd = profiles(front + rng.normal(0, 0.002, count))
    inside = (nd >= ND_RANGE[0]) & (nd <= ND_RANGE[1])
    # Stages are sampled most often where the content changes fastest, and over the whole range.
    share = np.cumsum(inside * (1 + np.abs(np.gradient(nd, axis=1))), axis=1)
    place = rng.permutation((np.arange(count) + rng.random(count)) / count)
    stage = (share > place[:, None] * share[:, -1:]).argmax(axis=1)
    true = nd[np.arange(count), stage]
    assay = (true + rng.normal(0, assay_noise, count)).clip(0, 100)
    total = rng.uniform(0.8, 1.2, count)
    return pd.DataFrame(
        {"stage": stage + 1, "total_mol_l": total, "nd_true": true, "nd_percent": assay}
    )


def photographed(
    count: int = 78,
    seed: int = 0,
    bench: VirtualBench | None = None,
    front: float = 0.0,
    assay_noise: float = 0.1,
) -> pd.DataFrame:
    """`draw`'s table with a `photo` column. The files last until the process ends."""
    table = draw(count, seed, front, assay_noise)
    shot = (bench or VirtualBench()).photograph(
        table.assign(nd_percent=table["nd_true"]), FOLDER, seed=[seed, 1]
    )
    return table.assign(photo=shot["photo"])
