"""Values that no plant has. They are read as they stand, and the report asks about them."""

import numpy as np
import pandas as pd

from reelib.io.compositions import VALENCE

# Assumed, and wide. Rare-earth chlorides saturate below 4 mol/L, and hydrochloric acid at about
# 12. Undiluted P507 is about 3 mol/L, and would hold a sixth of that if it could be pumped.
PLAUSIBLE_MOL_L = {
    "feed_mol_l": (0.005, 4.0),
    "loading_mol_l": (0.002, 0.6),
    "acid_mol_l": (0.01, 13.0),
    "extractant_mol_l": (0.01, 3.5),
}
# Assumed. A meter at rest reads a little below zero, and no pump runs at ten times its usual flow.
FLOW_RANGE = (-0.05, 10.0)
# Assumed. The share of the feed that leaves in the organic is from 0 to 1, which an aqueous feed
# puts at S - W and an organic one at S - W + 1. The rest allows for the meters' errors.
LARGEST_FLOW_GAP = 1.5


def implausible(table: pd.DataFrame) -> list[str]:
    """A sentence for each flow or strength, in standard units, that a plant would not have."""
    queries = []
    for name in table:
        if name in PLAUSIBLE_MOL_L:
            low, high = PLAUSIBLE_MOL_L[name]
            unit, usual = "mol/L", f"plants have {low:g} to {high:g}"
        elif name in ("feed_l_min", "organic_l_min", "scrub_l_min"):
            running = table[name][table[name] > 0].quantile(0.9)
            low, high = np.multiply(FLOW_RANGE, running)
            unit, usual = "L/min", f"it usually runs at up to {running:.3g}"
        else:
            continue
        odd = table[name][(table[name] < low) | (table[name] > high)]
        if len(odd):
            more = f", and {len(odd) - 1:,} more" if len(odd) > 1 else ""
            queries.append(
                f"{name} is {odd.iloc[0]:.4g} {unit} {_where(table, odd.index[0])}{more}; "
                f"{usual}. Check the value and its unit."
            )
    return queries or _unbalanced(table)


def _where(table: pd.DataFrame, label: object) -> str:
    moment = table["time"].get(label) if "time" in table else None
    return f"on {moment:%Y-%m-%d %H:%M}" if isinstance(moment, pd.Timestamp) else f"in row {label}"


def _unbalanced(table: pd.DataFrame) -> list[str]:
    """Query flows that are each plausible but cannot be one plant's, as when a unit is wrong."""
    flows = ["feed_l_min", "organic_l_min", "scrub_l_min"]
    strengths = ["feed_mol_l", "loading_mol_l", "acid_mol_l"]
    if not {*flows, *strengths} <= set(table):
        return []
    usual = {name: table[name][table[name] > 0].median() for name in flows + strengths}
    fed = usual["feed_l_min"] * usual["feed_mol_l"]
    extractant = usual["organic_l_min"] * usual["loading_mol_l"] / fed
    scrub = usual["scrub_l_min"] * usual["acid_mol_l"] / VALENCE / fed
    if not abs(extractant - scrub) > max(LARGEST_FLOW_GAP, 0.2 * scrub):
        return []
    return [
        f"For each mole of feed the organic carries {extractant:.3g} and the scrub returns "
        f"{scrub:.3g}, which in a plant differ by less than 1. Check the flows' units."
    ]
