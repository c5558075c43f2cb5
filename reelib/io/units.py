"""Units as headers and cells state them. A unit is stated, never guessed."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

Kind = Literal["flow", "molarity", "mass concentration", "share", "weight share"]
Basis = Literal["", "metal", "oxide"]

US_GALLON_L = 3.785411784  # exact, by definition


@dataclass(frozen=True)
class Unit:
    """A unit, of which `per_standard` make one L/min, mol/L, g/L or whole, according to its kind.

    `basis` says what a mass counts, where that was stated.
    """

    label: str
    kind: Kind
    per_standard: float = 1.0
    basis: Basis = ""

    def to_standard(self, values: Any) -> Any:
        return values / self.per_standard

    def from_standard(self, values: Any) -> Any:
        return values * self.per_standard

    def of(self, basis: Basis) -> Unit:
        """The same unit, counting metal or oxide. A per cent of oxide is one by weight."""
        if not basis or self.kind in ("flow", "molarity") or self.label == "mol%":
            return self
        kind = "weight share" if self.kind == "share" else self.kind
        return replace(self, kind=kind, basis=basis)

    def __str__(self) -> str:
        return f"{self.label} {self.basis}".strip()


L_MIN = Unit("L/min", "flow")
MOL_L = Unit("mol/L", "molarity")
FRACTION = Unit("fraction", "share")
PER_CENT = Unit("%", "share", 100)

# Each table gives a unit's usual label, its size, and a pattern for its lower-case spellings.
_LITRES = [
    ("L", 1.0, "l|lit(?:re|er)s?|dm3|升"),
    ("mL", 1e-3, "ml|cm3|cc|毫升"),
    ("m³", 1e3, r"m\^?3|立方米?|方"),
]
_MINUTES = [
    ("min", 1.0, "min(?:ute)?|分钟?"),
    ("h", 60.0, "h(?:r|our)?|小?时"),
    ("s", 1 / 60, "s(?:ec)?|秒"),
    ("d", 1440.0, "d(?:ay)?|天"),
]
_MOLES = [("mol", 1.0, "mol(?:es?)?|摩尔"), ("mmol", 1e-3, "mmol"), ("kmol", 1e3, "kmol")]
_GRAMS = [("g", 1.0, "g|克"), ("mg", 1e-3, "mg|毫克"), ("µg", 1e-6, "[uμ]g"), ("kg", 1e3, "kg")]
_WEIGHT = r"(?:wt|weight|mass|w/w|m/m|质量)"


def _per(top: str, bottom: str) -> str:
    """Spellings of a ratio: L/h, l_h, L per h and L·h⁻¹."""
    return rf"(?:{top})(?: */ *|[_ ]per[_ ]|[_ ·.•每-])(?:{bottom})(?:\^?-1)?"


def _spellings() -> list[tuple[str, Unit]]:
    known = []
    for volume, litres, spelt in _LITRES:
        for period, minutes, per in _MINUTES:
            known.append((_per(spelt, per), Unit(f"{volume}/{period}", "flow", minutes / litres)))
        for amount, moles, top in _MOLES:
            known.append((_per(top, spelt), Unit(f"{amount}/{volume}", "molarity", litres / moles)))
        for mass, grams, top in _GRAMS:
            unit = Unit(f"{mass}/{volume}", "mass concentration", litres / grams)
            known.append((_per(top, spelt), unit))
    per_cent = "(?:%|per[ _]?cent|pct)"
    return [
        *known,
        ("lpm", L_MIN),
        ("lph", Unit("L/h", "flow", 60)),
        ("m3h", Unit("m³/h", "flow", 0.06)),
        ("gpm", Unit("gpm", "flow", 1 / US_GALLON_L)),
        ("gpl", Unit("g/L", "mass concentration")),
        # Plants scrub with a monoprotic acid, whose normality is its molarity.
        ("m|n|molar", MOL_L),
        (rf"{_WEIGHT}[ ._-]*{per_cent}|% ?{_WEIGHT}", Unit("wt%", "weight share", 100)),
        (rf"{_WEIGHT}[ _]fraction", Unit("weight fraction", "weight share")),
        (_per("mg", "kg") + "|" + _per("[uμ]g", "g"), Unit("mg/kg", "weight share", 1e6, "metal")),
        (rf"ppmw|ppm {_WEIGHT}|{_WEIGHT} ppm", Unit("ppm by weight", "weight share", 1e6)),
        (rf"mole?[ ._-]*{per_cent}|% ?mol", Unit("mol%", "share", 100)),
        (per_cent, PER_CENT),
        ("‰|per[ _]?mille?", Unit("‰", "share", 1e3)),
        ("ppm", Unit("ppm", "share", 1e6)),
        ("ppb", Unit("ppb", "share", 1e9)),
        ("(?:mole?[ _])?frac(?:tion)?|mol/mol|摩尔分数", FRACTION),
    ]


_SPELLINGS = _spellings()
_ANY = "|".join(f"(?P<u{k}>{pattern})" for k, (pattern, _) in enumerate(_SPELLINGS))
_WHOLE = re.compile(_ANY)
# A unit stands apart from the letters before it, except for a sign such as %.
_WITHIN = re.compile(rf"(?:(?<![a-z0-9/])|(?=[%‰]))(?:{_ANY})(?![a-z0-9/])")


def plain(text: str) -> str:
    """Lower-case text, with full-width forms and superscripts as their ordinary characters."""
    return unicodedata.normalize("NFKC", text).casefold().replace("−", "-").strip()


@lru_cache(maxsize=1024)
def parse_unit(text: str) -> Unit | None:
    """The unit that a whole text spells, with or without brackets.

    >>> parse_unit("[m³/h]").to_standard(1.2)
    20.0
    """
    match = _WHOLE.fullmatch(plain(text).strip("()[]{}【】 "))
    return _unit(match) if match else None


def split_unit(header: str) -> tuple[str, Unit | None]:
    """A header's other words, and its unit.

    >>> words, unit = split_unit("Feed La（mg/L）")
    >>> words, unit.label
    ('feed la( )', 'mg/L')
    """
    text = plain(header)
    matches = list(_WITHIN.finditer(text))
    if not matches:
        return text, None
    last = matches[-1]
    return f"{text[: last.start()]} {text[last.end() :]}".strip(), _unit(last)


def find_units(text: str) -> list[tuple[str, Unit, str]]:
    """Each unit in a text, between the plain text before it and after it."""
    text = plain(text)
    return [(text[: one.start()], _unit(one), text[one.end() :]) for one in _WITHIN.finditer(text)]


def _unit(match: re.Match) -> Unit:
    return _SPELLINGS[int(str(match.lastgroup)[1:])][1]
