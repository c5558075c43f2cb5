"""The columns that reelib knows, and what a header means."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from reelib.io import units
from reelib.io.elements import ELEMENTS, SYMBOL, symbols
from reelib.io.units import Unit
from reelib.io.vocabulary import Phrase, parse_phrase, split_basis

SETTINGS = ["product_mode", "feed_mode", "extractant", "scrub", "feed_stage"]
EXPORTS = ["organic_fraction", "aqueous_fraction"]
METERS = ["feed_l_min", "feed_mol_l", "organic_l_min", "loading_mol_l", "scrub_l_min", "acid_mol_l"]
# These can stand for the loading.
SAPONIFICATION = ["extractant_mol_l", "saponification", "saponification_mol_l"]
BOX = ["x", "y", "width", "height"]
OTHERS = ["time", "sample", "photo", "case", "stage", "phase", "value", "sd"]
PAPER = "feed_La feed_Ce feed_Pr feed_Nd beta_Ce_La beta_Pr_Ce beta_Nd_Pr".split()  # noqa: SIM905
PAPER += SETTINGS + EXPORTS
PHASES = ("aqueous", "organic")

OXIDE_PER_CENT = Unit("wt%", "weight share", 100, "oxide")
# The quantity that a stream's name and the kind of its unit make together.
_METERS = {
    ("feed", "flow"): "feed_l_min",
    ("feed", "molarity"): "feed_mol_l",
    ("feed", "mass concentration"): "feed_mol_l",
    ("organic", "flow"): "organic_l_min",
    ("extractant", "flow"): "organic_l_min",
    ("extractant", "molarity"): "extractant_mol_l",
    ("loading", "molarity"): "loading_mol_l",
    ("loading", "mass concentration"): "loading_mol_l",
    ("loading organic", "molarity"): "loading_mol_l",
    ("loading organic", "mass concentration"): "loading_mol_l",
    ("saponification", "share"): "saponification",
    ("saponification", "molarity"): "saponification_mol_l",
    ("export organic", "share"): "organic_fraction",
    ("export", "share"): "organic_fraction",
    ("aqueous export", "share"): "aqueous_fraction",
    **{(words, "flow"): "scrub_l_min" for words in ("scrub", "acid", "acid scrub")},
    **{(words, "molarity"): "acid_mol_l" for words in ("scrub", "acid", "acid scrub")},
}
_WITHOUT_UNIT = {
    "extractant": "extractant",
    "scrub": "scrub",
    "feed stage": "feed_stage",
    "feed mode": "feed_mode",
    "saponification": "saponification",
    "export organic": "organic_fraction",
    "export": "organic_fraction",
    "aqueous export": "aqueous_fraction",
    "stage": "stage",
}
_LABELS = {
    "sample": "样品 样品号 样品编号",
    "photo": "照片",
    "case": "工况",
    "stage": "stageno stagenumber",
    "phase": "相 相别",
}
_TIME = re.compile(
    "(?:sampl(?:e|ed|ing)|local|event|取样|采样|记录)?"
    "(?:time(?:stamp|string)?|date(?:and)?(?:time)?|timedate|时间戳?|时刻|日期(?:时间)?)"
)
_ASSAY = re.compile(rf"(aqueous|organic)_(\d+)(?:_((?:{SYMBOL})+)(?:_in_((?:{SYMBOL})+))?)?")


@dataclass(frozen=True)
class Meaning:
    """What a header stands for. `name` is "" for a column of the user's own.

    `unit` is None where none is stated. For a time, `remark` holds what the header adds in
    brackets, such as its zone.
    """

    name: str = ""
    unit: Unit | None = None
    remark: str = ""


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


def key(header: str) -> str:
    """A header without its case, spaces and punctuation, for comparing two spellings."""
    return re.sub(r"[\s!-$&-/:-@\[-`{-~]", "", units.plain(header))


_FIXED = {key(name): name for name in SETTINGS + EXPORTS + METERS + SAPONIFICATION + BOX + OTHERS}
_FIXED |= {other: name for name, others in _LABELS.items() for other in others.split()}


@lru_cache(maxsize=16384)
def meaning(header: str) -> Meaning:
    """reelib's name for a header, and the unit that the header states.

    >>> found = meaning("洗液流量 (L/h)")
    >>> found.name, found.unit.label
    ('scrub_l_min', 'L/h')
    """
    if len(header) > 200:
        return Meaning()
    if name := _FIXED.get(key(header)):
        return Meaning(name, standard_unit(name))
    words, remark = _split_remark(header)
    if _TIME.fullmatch(key(words)):
        return Meaning("time", remark=remark)
    phrase = parse_phrase(header)
    if phrase and (found := _of_sample(phrase) or _of_feed(phrase) or _of_stream(phrase)):
        return found
    # A standard name followed by another unit, as in "scrub_l_min (m3/h)".
    text, basis = split_basis(header)
    words, unit = units.split_unit(text)
    name = _FIXED.get(key(words), "")
    if unit and (name in _kinds_of(unit) or name in ("value", "sd") and unit.kind == "share"):
        return Meaning(name, unit.of(basis))
    return Meaning()


def known(header: str) -> str:
    """reelib's name for a header, or "" for a column of the user's own.

    >>> [known(header) for header in ("Feed LA", "β Nd/Pr", "Aqueous 15 (%)", "scrub (kg/h)")]
    ['feed_La', 'beta_Nd_Pr', 'aqueous_15', '']
    """
    return meaning(header).name


def recognise(headers: Sequence[str]) -> list[Meaning]:
    """`meaning` for a whole header row, which may use the paper's x1 to x14."""
    keys = [key(header) for header in headers]
    paper = {f"x{i}": Meaning(name) for i, name in enumerate(PAPER, 1)}
    if not {"x10", "x11"} <= set(keys) or {"x0", "x15"} & set(keys):
        paper = {}
    found = [paper.get(k) or meaning(header) for k, header in zip(keys, headers, strict=True)]
    # Without photos, Y is more likely yttrium than the edge of a box.
    has_photos = Meaning("photo") in found
    return [one if has_photos or one.name not in BOX else Meaning() for one in found]


def standard_unit(name: str) -> Unit | None:
    """The unit that a standard name states by itself."""
    if name.endswith("_l_min"):
        return units.L_MIN
    return units.MOL_L if name.endswith("_mol_l") else None


def is_assay(name: str) -> bool:
    return parse_assay(name) is not None


def is_feed(name: str) -> bool:
    return name.startswith("feed_") and name.removeprefix("feed_") in ELEMENTS


def is_of_sample(name: str) -> bool:
    """Whether a column is an assay, its standard deviation, or its sample's total rare earth."""
    return is_assay(re.sub("(_total)?(_sd)?$", "", name))


def is_fraction(name: str) -> bool:
    is_share = name in [*EXPORTS, "saponification"] or is_feed(name)
    return is_share or is_assay(name.removesuffix("_sd"))


def is_operating(name: str) -> bool:
    """Whether a column describes a cascade's operating point."""
    is_standard = bool(name) and known(name) == name
    return is_standard and not is_of_sample(name) and name not in BOX + OTHERS


def _kinds_of(unit: Unit) -> set[str]:
    return {name for (_, kind), name in _METERS.items() if kind == unit.kind}


def _split_remark(header: str) -> tuple[str, str]:
    """Split "Time (UTC+8)" or "timestamp_utc" into the word and the remark."""
    match = re.fullmatch(r"(.*?)(?:[(\[](.*)[)\]]|((?:utc|gmt).*))", units.plain(header))
    return (match[1], match[2] or match[3] or "") if match else (header, "")


def _of_sample(phrase: Phrase) -> Meaning | None:
    """An assay such as "Aqueous 25 Nd (g/L)", its standard deviation, or its sample's total."""
    words = phrase.words - {"stage", "concentration", "total", "sd"}
    # A raffinate's purity is not the share of the extracted elements, so it must name its own.
    words -= {"purity"} if phrase.elements else set()
    stages = phrase.numbers
    if words - {"aqueous"} == {"raffinate"} and not stages:
        words, stages = frozenset({"aqueous"}), (1,)
    if len(words) != 1 or not words <= set(PHASES) or len(stages) != 1:
        return None
    unit = phrase.unit
    if unit is None and phrase.basis:
        unit = units.FRACTION.of(phrase.basis)
    kind = unit.kind if unit else "share"
    is_concentration = kind in ("molarity", "mass concentration")
    if kind == "flow" or "total" in phrase.words and not (is_concentration or phrase.elements):
        return None
    if unit is None and "concentration" in phrase.words:
        return None
    elements = sorted(phrase.elements, key=ELEMENTS.index)
    among = sorted(phrase.among, key=ELEMENTS.index)
    name = str(AssayName(min(words), stages[0], tuple(elements), tuple(among)))
    if is_concentration and not phrase.elements:
        name += "_total"
    return Meaning(name + ("_sd" if "sd" in phrase.words else ""), unit)


def _of_feed(phrase: Phrase) -> Meaning | None:
    """One element of the feed, or a separation factor."""
    words, unit = phrase.words - {"concentration", "total"}, phrase.unit
    if phrase.numbers or phrase.among:
        return None
    if words == {"beta"} and len(phrase.elements) == 2 and not unit:
        return Meaning("beta_" + "_".join(phrase.elements))
    if len(phrase.elements) != 1 or unit and unit.kind == "flow":
        return None
    element = phrase.elements[0]
    if words != {"feed"} and (words or not phrase.says_oxide):
        return None
    if unit is None and phrase.basis == "oxide":
        return Meaning(f"oxide_{element}", OXIDE_PER_CENT)
    if unit and unit.kind == "weight share" and unit.basis != "metal":
        return Meaning(f"oxide_{element}", replace(unit, basis="oxide"))
    if unit is None and (phrase.basis or "concentration" in phrase.words):
        return None
    return Meaning(f"feed_{element}", unit)


def _of_stream(phrase: Phrase) -> Meaning | None:
    """A flow, a strength or a setting."""
    if phrase.numbers or phrase.elements:
        return None
    if phrase.unit is None:
        name = _WITHOUT_UNIT.get(" ".join(sorted(phrase.words)))
        return Meaning(name) if name and not phrase.basis else None
    words = " ".join(sorted(phrase.words - {"flow", "concentration", "total"}))
    name = _METERS.get((words, phrase.unit.kind))
    if words in PHASES and phrase.unit == units.FRACTION:
        name = f"{words}_fraction"
    return Meaning(name, phrase.unit) if name else None
