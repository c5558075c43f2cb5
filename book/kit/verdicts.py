"""Verdicts on claims that hold only if several comparisons do."""

import pandas as pd

from book.kit import claims


def together(verdicts: list[str]) -> str:
    """One failure refutes the whole claim, and one tie leaves it within noise."""
    for verdict in (claims.NOT_REPRODUCED, claims.WITHIN_NOISE):
        if verdict in verdicts:
            return verdict
    return claims.REPRODUCED


def lowest(runs: pd.DataFrame, claimed: object) -> str:
    """Judge "this column is the lowest", from a row for each paired run."""
    return together([claims.lower(runs[claimed], runs[name]) for name in runs if name != claimed])
