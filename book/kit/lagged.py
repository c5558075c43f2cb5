"""A log as rows of lagged values, for models that know nothing of time."""

from collections.abc import Sequence

import pandas as pd

from reelib.virtual.running.disturbances import SHIFT_HOURS


def lagged_inputs(
    log: pd.DataFrame, assays: Sequence[str], extracted: Sequence[str], shifts: int = 3
) -> pd.DataFrame:
    """What was known just before each row of an hourly log, for an aqueous feed.

    It holds the last assays and their recent changes. For each recent shift, it also holds the
    scrub, and what the meters say went into the tank: F (z − f), with the feed's assay for z.
    """
    known = log.drop(columns="time").ffill().shift(1)
    fed = known.feed_l_min * known.feed_mol_l
    scrubbed = known.scrub_l_min * known.acid_mol_l / 3
    exported = known.organic_l_min * known.loading_mol_l - scrubbed
    gained = fed * known[[f"feed_{element}" for element in extracted]].sum(axis=1) - exported
    inputs = {name: known[name] for name in assays}
    for back in range(shifts):
        hours = back * SHIFT_HOURS
        changes = known[list(assays)].diff(SHIFT_HOURS).shift(hours)
        inputs |= {f"{name}_change_{back}": changes[name] for name in assays}
        inputs[f"gained_{back}"] = gained.rolling(SHIFT_HOURS).mean().shift(hours)
        inputs[f"scrubbed_{back}"] = scrubbed.rolling(SHIFT_HOURS).mean().shift(hours)
    return pd.DataFrame(inputs)
