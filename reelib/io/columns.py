"""The columns that reelib knows, and the spellings by which it recognises them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from reelib.io.elements import ELEMENTS, SYMBOL, symbols

SETTINGS = ["product_mode", "feed_mode", "extractant", "scrub", "feed_stage"]
EXPORTS = ["organic_fraction", "aqueous_fraction"]
METERS = ["feed_l_min", "feed_mol_l", "organic_l_min", "loading_mol_l", "scrub_l_min", "acid_mol_l"]
BOX = ["x", "y", "width", "height"]
OTHERS = ["time", "sample", "photo", "case", "stage", "phase", "value", "sd"]
PAPER = "feed_La feed_Ce feed_Pr feed_Nd beta_Ce_La beta_Pr_Ce beta_Nd_Pr".split()  # noqa: SIM905
PAPER += SETTINGS + EXPORTS

_ELEMENT = f"({'|'.join(ELEMENTS)})"
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        f"(feed|oxide){_ELEMENT}",
        f"(beta){_ELEMENT}{_ELEMENT}",
        rf"(organic|aqueous)0*(\d+){_ELEMENT}?",
    )
]


def key(header: str) -> str:
    """A header without its case, spaces and punctuation, for comparing two spellings."""
    text = unicodedata.normalize("NFKC", header).casefold().replace("β", "beta")
    return re.sub(r"[^\w%]|_", "", text)


_FIXED = {key(name): name for name in SETTINGS + EXPORTS + METERS + BOX + OTHERS}


def known(header: str) -> str:
    """reelib's name for a header, or "" for a column of the user's own.

    >>> [known(header) for header in ("Feed LA", "β Nd/Pr", "Aqueous 15 (%)", "scrub (L/h)")]
    ['feed_La', 'beta_Nd_Pr', 'aqueous_15', '']
    """
    squashed = re.sub("(wt)?%$", "", key(header))
    name = _FIXED.get(squashed, "")
    for pattern in _PATTERNS:
        if match := pattern.fullmatch(squashed):
            kind, *parts = filter(None, match.groups())
            name = "_".join([kind, *map(str.capitalize, parts)])
    takes_per_cent = name.startswith("oxide_") or is_fraction(name) and "wt%" not in key(header)
    return name if takes_per_cent or "%" not in key(header) else ""


def recognise(headers: Sequence[str]) -> list[str]:
    """`known` for a whole header row, which may use the paper's x1 to x14."""
    keys = [key(header) for header in headers]
    paper = {f"x{i}": name for i, name in enumerate(PAPER, 1)}
    if not {"x10", "x11"} <= set(keys) or {"x0", "x15"} & set(keys):
        paper = {}
    names = [paper.get(k) or known(header) for k, header in zip(keys, headers, strict=True)]
    # Without photos, Y is more likely yttrium than the edge of a box.
    return [name if "photo" in names or name not in BOX else "" for name in names]


_ASSAY = re.compile(rf"(aqueous|organic)_(\d+)(?:_((?:{SYMBOL})+)(?:_in_((?:{SYMBOL})+))?)?")


@dataclass(frozen=True)
class AssayName:
    """What an assay measures: the share of `elements` in `among`, in one phase of one stage.

    No `elements` means the extracted ones, and no `among` means all.
    """

    phase: str
    stage: int
    elements: tuple[str, ...] = ()
    among: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = f"{self.phase}_{self.stage}"
        name += f"_{''.join(self.elements)}" if self.elements else ""
        return name + (f"_in_{''.join(self.among)}" if self.among else "")


def parse_assay(name: str) -> AssayName | None:
    """The parts of an assay's standard name, or None for any other column.

    >>> parse_assay("aqueous_25_Nd_in_PrNd")
    AssayName(phase='aqueous', stage=25, elements=('Nd',), among=('Pr', 'Nd'))
    """
    match = _ASSAY.fullmatch(name)
    if not match:
        return None
    return AssayName(match[1], int(match[2]), symbols(match[3] or ""), symbols(match[4] or ""))


def is_assay(name: str) -> bool:
    return parse_assay(name) is not None


def is_fraction(name: str) -> bool:
    is_feed = name.startswith("feed_") and name[5:] in ELEMENTS
    return is_feed or name in EXPORTS or is_assay(name)


def is_operating(name: str) -> bool:
    """Whether a column describes a cascade's operating point."""
    return bool(name) and known(name) == name and not is_assay(name) and name not in BOX + OTHERS
