"""The one rule by which every comparison gets its verdict.

A comparison is the ratio of two arms' scores, paired by seed. Seeds share no rows, photos or
weights, so the ratios are independent, and Student's interval on their logarithms applies with no
correction for overlapping splits. A paper's claims share one 5% chance of a false verdict, in
equal parts (Bonferroni's correction).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

REPRODUCED = "reproduced in simulation"
NOT_REPRODUCED = "not reproduced"
UNDECIDED = "undecided"
NOT_TESTABLE = "not testable here"

FALSE_VERDICTS = 0.05
# The most claims of one paper that may be judged by an interval.
CLAIMS_PER_PAPER = 20
RISK = FALSE_VERDICTS / CLAIMS_PER_PAPER
# A published ratio is reproduced if ours is surely within this factor of it. Assumed.
SIZE_TOLERANCE = 1.25


@dataclass(frozen=True)
class Ratio:
    """A geometric mean of paired ratios, and its confidence interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.2f} ({self.low:.2f} to {self.high:.2f})"


def ratio(claimed: ArrayLike, rival: ArrayLike, risk: float = RISK) -> Ratio:
    """`claimed` over `rival`, for the seeds that both have. The interval misses with `risk`."""
    logs = np.log(np.asarray(claimed, dtype=float) / np.asarray(rival, dtype=float))
    logs = logs[~np.isnan(logs)]
    margin = stats.t.isf(risk / 2, len(logs) - 1) * stats.sem(logs)
    return Ratio(*np.exp(logs.mean() + np.array([0, -margin, margin])))


def lowest(contests: Sequence[tuple[ArrayLike, ArrayLike]]) -> str:
    """Judge "the first is lower than the second, in every one of these pairs".

    To be reproduced it must win them all, which needs no further correction. One loss refutes it,
    so there the risk is divided among the pairs.
    """
    if all(ratio(*pair).high < 1 for pair in contests):
        return REPRODUCED
    if any(ratio(*pair, risk=RISK / len(contests)).low > 1 for pair in contests):
        return NOT_REPRODUCED
    return UNDECIDED


def size(claimed: ArrayLike, rival: ArrayLike, published: float) -> str:
    """Judge "the ratio is as published": is ours inside the band around it, or outside?"""
    ours = ratio(claimed, rival)
    least, most = published / SIZE_TOLERANCE, published * SIZE_TOLERANCE
    if least <= ours.low and ours.high <= most:
        return REPRODUCED
    if ours.high < least or ours.low > most:
        return NOT_REPRODUCED
    return UNDECIDED


def fact(holds: bool) -> str:
    """Judge a claim that one run can settle, such as a file's size."""
    return REPRODUCED if holds else NOT_REPRODUCED
