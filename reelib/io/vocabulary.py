"""The words of which plants and laboratories make their headers, in English and Chinese."""

import re
from dataclasses import dataclass

from reelib.io.elements import ATOMIC_WEIGHT, ELEMENTS, SYMBOL, symbols
from reelib.io.units import Basis, Unit, plain, split_unit

# Each word, and what else it is called. The Chinese terms include all of the glossary's that
# can head a column.
_SYNONYMS = {
    "feed": "料液 进料 原料 给料",
    "organic": "org solvent 有机相 有机",
    "aqueous": "aq 水相",
    "raffinate": "萃余液",
    "scrub": "scrubbing wash 洗液 洗涤液 洗涤剂 洗涤量 洗涤",
    "acid": "acidity hcl hno3 洗酸 盐酸 酸度 酸",
    "loading": "负载量 负载",
    "extractant": "p507 pc88a 萃取量 萃取剂",
    "saponification": "皂化度 皂化率 皂化值 皂化",
    "beta": "β separationfactor 分离系数",
    "export": "出口分数",
    "stage": "stg 级数 级号 级",
    "mode": "方式",
    "flow": "flowrate rate 流量 流速",
    "concentration": "conc strength 浓度",
    "total": "re ree tre 总量 总 稀土",
    "in": "among",
    "sd": "stdev 标准差",
    "purity": "纯度",
    # These add nothing to the words around them.
    "": "phase content share assay degree of pv 第 相 组分含量 含量 化验 配分",
}
_MEANS = {other: word for word, others in _SYNONYMS.items() for other in [word, *others.split()]}
_WORD = "|".join(sorted(filter(None, _MEANS), key=len, reverse=True))
_TOKEN = re.compile(rf"(?P<word>{_WORD})|(?P<number>[0-9]+)|(?P<element>{SYMBOL.lower()})")
_PUNCTUATION = re.compile(r"[\s_.,:;/\\|+&#*'\"()\[\]{}【】、–—-]+")
# The elements' names, in the order of `ELEMENTS`.
_ENGLISH = (
    "lanthanum cerium praseodymium neodymium promethium samarium europium gadolinium terbium "
    "dysprosium holmium erbium thulium ytterbium lutetium yttrium scandium"
)
_CHINESE = "镧铈镨钕钷钐铕钆铽镝钬铒铥镱镥钇钪"
_SYMBOLS = {
    name: f" {symbol.lower()} "
    for names in (_ENGLISH.split(), _CHINESE)
    for name, symbol in zip(names, ELEMENTS, strict=True)
}
_NAME = re.compile("|".join(sorted(_SYMBOLS, key=len, reverse=True)))
_RATIO = re.compile(rf"(?:{SYMBOL.lower()}) */ *(?:{SYMBOL.lower()})(?![a-z])")
# An element's stable isotopes all lie within this of its atomic weight.
ISOTOPES_WITHIN = 8
_FORMULA = re.compile(rf"({SYMBOL.lower()})(?:2o3|o2|6o11|4o7)")
_OXIDE = re.compile(r"(?<![a-z])(?:as )?t?reo(?![a-z])|(?:as )?oxides?|氧化物?")
_METAL = re.compile(r"(?:as )?metal|金属")


@dataclass(frozen=True)
class Phrase:
    """A header taken apart. Its words and numbers may come in any order.

    `says_oxide` is true of "oxide La", the standard name for the feed, and not of "La2O3".
    """

    words: frozenset[str]
    numbers: tuple[int, ...]
    elements: tuple[str, ...]
    among: tuple[str, ...]
    unit: Unit | None
    basis: Basis
    says_oxide: bool


def parse_phrase(header: str) -> Phrase | None:
    """Take a header apart, or give None if any of it is not in the vocabulary.

    >>> phrase = parse_phrase("第25级水相 Nd2O3 (g/L)")
    >>> sorted(phrase.words), phrase.numbers, phrase.elements, str(phrase.unit)
    (['aqueous', 'stage'], (25,), ('Nd',), 'g/L oxide')
    """
    text, basis = split_basis(header)
    text, unit = split_unit(text.replace("separation factor", "beta"))
    text = _NAME.sub(lambda name: _SYMBOLS[name[0]], text)
    text = re.sub(r"/ *\((?= *[a-z])", " in ", text)  # Nd/(Pr+Nd)
    words: set[str] = set()
    numbers: list[int] = []
    elements: list[str] = []
    among: list[str] = []
    for chunk in _PUNCTUATION.split(text):
        tokens = list(_TOKEN.finditer(chunk))
        if "".join(token[0] for token in tokens) != chunk:
            return None
        for token in tokens:
            if token["word"]:
                words.add(_MEANS[token[0]])
            elif token["number"]:
                numbers.append(int(token[0]))
            else:
                (among if elements and "in" in words else elements).extend(symbols(token[0]))
    # "Nd/Pr" may be a ratio, or the two together.
    if _RATIO.search(text) and "beta" not in words or len(set(elements)) < len(elements):
        return None
    if len(elements) == 1 and len(numbers) == 2:  # a stage, and a spectrometer's "146Nd"
        mass = ATOMIC_WEIGHT[elements[0]]
        numbers = [number for number in numbers if abs(number - mass) > ISOTOPES_WITHIN]
    return Phrase(
        words=frozenset(words - {"", "in"}),
        numbers=tuple(numbers),
        elements=tuple(elements),
        among=tuple(among),
        unit=unit.of(basis) if unit else None,
        basis=basis,
        says_oxide=plain(header).startswith("oxide"),
    )


def split_basis(header: str) -> tuple[str, Basis]:
    """A header without the words that say whether its masses count oxide or metal, and which."""
    text, formulas = _FORMULA.subn(r"\1 ", plain(header))
    text, oxides = _OXIDE.subn(" ", text)
    text, metals = _METAL.subn(" ", text)
    return text, "oxide" if formulas or oxides else "metal" if metals else ""
