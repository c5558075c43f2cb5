"""A paper's claims, judged by the chapter that tests them and collected by the reference."""

from collections.abc import Iterable
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
from IPython.display import display
from numpy.typing import ArrayLike
from scipy import stats

REPRODUCED = "reproduced in simulation"
NOT_REPRODUCED = "not reproduced"
WITHIN_NOISE = "within noise"
NOT_TESTABLE = "not testable here"

_KEY = "claim"


def lower(claimed: ArrayLike, rival: ArrayLike) -> str:
    """Judge "`claimed` is lower than `rival`" from paired runs, by a t-test at the 5% level."""
    gaps = np.asarray(rival, dtype=float) - np.asarray(claimed, dtype=float)
    if len(gaps) < 2:
        return WITHIN_NOISE
    if abs(gaps.mean()) <= stats.t.ppf(0.975, len(gaps) - 1) * stats.sem(gaps):
        return WITHIN_NOISE
    return holds(gaps.mean() > 0)


def holds(condition: bool) -> str:
    """Judge a claim that is plainly true or false of the run."""
    return REPRODUCED if condition else NOT_REPRODUCED


def record(paper: str, claim: str, published: str, ours: str, verdict: str) -> None:
    """Show a verdict in the chapter, and keep it in the notebook's output for the claims page."""
    entry = {"paper": paper, "claim": claim, "published": published, "ours": ours}
    text = f"> **Claim: {claim}.** Published: {published}. Ours: {ours}. Verdict: **{verdict}**."
    bundle = {"text/markdown": text}
    display(bundle, raw=True, metadata={_KEY: entry | {"verdict": verdict}})


def collect(notebooks: Iterable[Path]) -> pd.DataFrame:
    """Gather the claims recorded in executed notebooks, with the chapter of each."""
    rows = [
        output.metadata[_KEY] | {"chapter": f"{path.parent.name}/{path.stem}"}
        for path in notebooks
        for cell in nbformat.read(path, as_version=4).cells
        for output in cell.get("outputs", ())
        if _KEY in output.get("metadata", ())
    ]
    return pd.DataFrame(rows, columns=["paper", "claim", "published", "ours", "verdict", "chapter"])
