"""A column that a job needs and did not find: what would do, and a draft of `columns`."""

from collections.abc import Collection, Sequence
from itertools import count
from pathlib import Path

import pandas as pd

from reelib.io import columns
from reelib.io.account import listed
from reelib.io.renaming import Renaming
from reelib.io.writing import write_csv

# The columns in plant units that together stand for each mole ratio.
PLANT_UNITS = {
    "extractant": ["organic_l_min", "loading_mol_l", "feed_l_min", "feed_mol_l"],
    "scrub": ["scrub_l_min", "acid_mol_l", "feed_l_min", "feed_mol_l"],
}
# Two needs that no one name meets.
FEED, ASSAY = "feed", "assay"
_UNNAMED = {FEED: "for the feed's composition", ASSAY: "of assays"}
_WOULD_DO = {
    "time": "a Timestamp, or a Date and a Time,",
    "feed_l_min": "feed in L/h or m3/h",
    "organic_l_min": "organic in L/h or m3/h",
    "scrub_l_min": "scrub in L/h or m3/h",
    "feed_mol_l": "feed in g/L REO",
    "loading_mol_l": "extractant_mol_l with saponification",
    FEED: "feed_La, oxide_La or feed La in g/L, for each element,",
    ASSAY: "aqueous_25 or organic_40_Nd",
}


def lacking(needed: Sequence[str], present: Collection[str]) -> list[str]:
    """The needs that the columns do not meet, in any unit."""

    def is_met(name: str) -> bool:
        if name == FEED:
            return any(columns.is_feed(one) or one.startswith("oxide_") for one in present)
        if name == ASSAY:
            return any(map(columns.is_assay, present))
        return name in present or name in PLANT_UNITS and not lacking(PLANT_UNITS[name], present)

    return [name for name in needed if not is_met(name)]


def describe(missing: Sequence[str], present: Collection[str]) -> str:
    """Say which columns are missing, and what would do for the first."""
    first = missing[0]
    instead = _WOULD_DO.get(FEED if columns.is_feed(first) else first)
    if first in PLANT_UNITS and (needed := lacking(PLANT_UNITS[first], present)):
        instead = " with ".join(needed)
        instead += (
            f", or {_WOULD_DO[needed[0]]}," if needed[0] in _WOULD_DO and not needed[1:] else ""
        )
    text = f"there is no column {_UNNAMED.get(first, first[:60])}"
    text += f" ({instead} would do)" if instead else ""
    return text + (f", nor {listed(missing[1:], 6)}" if missing[1:] else "")


def require(
    needed: Sequence[str],
    present: Collection[str],
    unused: Sequence[str],
    renaming: Renaming,
    draft: str | Path | None,
) -> None:
    """Stop if a column is missing. With `draft`, first write a `columns` file to fill in."""
    if not (missing := lacking(needed, present)):
        return
    message = describe(missing, present)
    if not unused:
        raise ValueError(message)
    message += f". Not recognised: {listed(unused, 6)}. "
    if draft:
        written = _write_draft(Path(draft), renaming, unused)
        raise ValueError(
            f"{message}Write a name and unit beside yours in {written}, and give that file as "
            "`columns`"
        )
    raise ValueError(f"{message}Name yours in `columns`, as in {unused[0][:40]!r}: 'scrub (L/h)'")


def _write_draft(path: Path, renaming: Renaming, unused: Sequence[str]) -> Path:
    """Write the names given so far, then the headers without one. An edited draft is kept."""
    names = dict.fromkeys(unused, "") | dict(renaming.names)
    path.parent.mkdir(parents=True, exist_ok=True)
    places = (path.with_stem(f"{path.stem}-{n}") if n > 1 else path for n in count(1))
    free = next(place for place in places if not place.exists() or _is_unedited(place))
    write_csv(pd.DataFrame({"header": list(names), "name": list(names.values())}), free)
    return free


def _is_unedited(draft: Path) -> bool:
    header, *rows = draft.read_bytes().splitlines() or [b""]
    return header.endswith(b"header,name") and all(row.endswith(b",") for row in rows)
