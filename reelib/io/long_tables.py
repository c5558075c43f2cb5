"""Long tables, in which cells say what a row's values are: a tag, or a stage and a phase.

A row's labels and a column's header together read as one header, so "aqueous", "25" and
"Nd (g/L)" mean what "aqueous 25 Nd (g/L)" would in a wide table.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from reelib.io import cells, columns
from reelib.io.columns import Meaning
from reelib.io.renaming import Renaming
from reelib.io.sources import holds, with_cell_units
from reelib.io.vocabulary import parse_phrase

MAX_SERIES = 20_000
# Assumed. With fewer blanks than this in a column of labels, a blank is an omission.
BLANKS_BY_HABIT = 0.2
# The headers, as `columns.key` spells them, of the columns that have a part in a long table.
_ROLES = {
    "tag": "tag(name|id|path)?|(var|point|item|signal)?name|variable|parameter|signal|item|channel"
    "|(sampl(e|ing))?(point|location)|stream|位号|点名|测点|变量名?|标签名?|名称|取样点",
    "element": "element|analyte|component|元素|组分|(检测|分析)?项目",
    "unit": "(eng|engineering)?units?|uom|单位",
    "quality": "(opc|data)?quality|validity|valid|isgood|status|质量码?|状态",
    "value": "(var|tag|real|float)?val(ue)?|result|reading|pv|avg|average|数?值|(检测|分析)?结果",
}
_BAD = re.compile(
    r".*(bad|uncertain|questionable|doubtful|invalid|false|error|fail|reject|cancel|坏|无效|异常).*",
    re.I,
)
# OPC DA's quality byte is good when its top two bits are set.
OPC_GOOD = range(192, 256)


@dataclass(frozen=True)
class Series:
    """The cells of one tag, or of one element in one stage and phase, named by their header.

    `rejected` counts the rows left out for each quality code.
    """

    text: pd.Series
    found: Meaning
    rejected: dict[str, int]
    is_ignored: bool


@dataclass(frozen=True)
class LongLayout:
    """The positions of a long table's columns. `labels` are in the order that they read in."""

    labels: list[int]
    values: list[int]
    unit: int | None
    quality: int | None
    by_stage: bool

    @property
    def positions(self) -> set[int]:
        return {
            *self.labels,
            *self.values,
            *(j for j in (self.unit, self.quality) if j is not None),
        }


def role(header: str, renaming: Renaming) -> str:
    """A column's part in a long table, or its standard name, or ""."""
    header = renaming.apply(header)
    bare = columns.key(re.sub(r"[(\[（].*", "", header))
    return next(
        (name for name, spelt in _ROLES.items() if re.fullmatch(spelt, bare)), columns.known(header)
    )


def find_plan(text: pd.DataFrame, renaming: Renaming) -> LongLayout | None:
    """How a table is long, or None if it is wide."""
    roles = [role(header, renaming) for header in text]

    def having(*wanted: str) -> list[int]:
        return [j for name in wanted for j, found in enumerate(roles) if found == name]

    def names_things(j: int) -> bool:
        column = text.iloc[:, j]
        if holds(column, cells.is_number) and roles[j] != "tag":
            return False
        labels = pd.unique(column.to_numpy())[:MAX_SERIES]
        return any(_is_label(label, renaming) for label in labels)

    has_value = bool(having("value"))
    unknown = [j for j in having("") if renaming.apply(text.columns[j])]
    pieces = [j for j in unknown if parse_phrase(renaming.apply(text.columns[j]))]
    is_wide = any(columns.is_operating(name) or columns.is_assay(name) for name in roles)
    labels = having("phase", "stage")
    if has_value or pieces:
        labels += filter(names_things, having("tag", "sample") + unknown)
    elif not is_wide and len(numeric := [j for j in unknown if _is_numeric(text, j)]) == 1:
        tags = having("tag") + [j for j in unknown if j not in numeric]
        labels += filter(names_things, tags)
        pieces = numeric if len(labels) > len(having("phase", "stage")) else []
    if has_value and not labels and not is_wide:
        labels = having("tag")[:1] or [j for j in unknown if not _is_numeric(text, j)][:1]
    labels = _without_repeats(text, labels + having("element"), roles, renaming)
    values = having("value") + (having("sd") if has_value else []) or pieces
    if not labels or not values:
        return None
    return LongLayout(
        labels=labels,
        values=values,
        unit=next(iter(having("unit")), None),
        quality=next(iter(having("quality")), None),
        by_stage=bool(having("phase", "stage", "element"))
        or any(
            parse_phrase(renaming.apply(text.columns[j])) for j in values if roles[j] != "value"
        ),
    )


def split(text: pd.DataFrame, plan: LongLayout, renaming: Renaming, phase: str) -> Iterator[Series]:
    """Every series in a long table. One that reelib does not know has a meaning with no name.

    `phase` is that of the whole table, if its sheet's name gives one.
    """
    grouped = [*plan.labels, *([] if plan.unit is None else [plan.unit])]
    keys = [text.iloc[:, j].to_numpy() for j in grouped]
    groups = pd.Series(0, text.index).groupby(keys if keys[1:] else keys[0], sort=False).indices
    if len(groups) * len(plan.values) > MAX_SERIES:
        raise ValueError(f"the table is over the limit of {MAX_SERIES:,} tags or samples")
    is_good = np.ones(len(text), dtype=bool)
    if plan.quality is not None:
        is_good = is_good_quality(text.iloc[:, plan.quality], renaming)

    for rows in sorted(groups.values(), key=lambda rows: rows[0]):
        first = [cell.strip() for cell in text.iloc[rows[0]]]
        label = " ".join(filter(None, (first[j] for j in plan.labels)))
        unit = f" ({first[plan.unit]})" if plan.unit is not None and first[plan.unit] else ""
        rejected = {}
        if plan.quality is not None:
            rejected = count_codes(text.iloc[rows[~is_good[rows]], plan.quality])
        for j in plan.values:
            header = _value_header(text.columns[j], renaming, only=len(plan.values) == 1)
            shown = f"{label} {header and text.columns[j]}".strip() + unit
            if renaming.stated(shown) or not plan.labels[1:] and not header:
                read_as = shown
            else:
                parts = [_label(first[k], text.columns[k], renaming) for k in plan.labels]
                read_as = "" if None in parts else " ".join([*map(str, parts), header]) + unit
            if phase and read_as and not renaming.meaning(read_as).name:
                read_as = f"{phase} {renaming.apply(read_as)}"
            column = text.iloc[rows[is_good[rows]], j].rename(shown)
            found = with_cell_units(column, renaming.meaning(read_as), renaming.apply(read_as))
            found = Meaning() if found.name in columns.OTHERS + columns.BOX else found
            yield Series(column, found, rejected, is_ignored=not renaming.apply(read_as))


def fill_down(column: pd.Series) -> pd.Series:
    """A column with each blank as the cell above, if it is kept that way, as by merged cells."""
    is_blank = column.str.strip() == ""
    if is_blank.mean() < BLANKS_BY_HABIT:
        return column
    return column.mask(is_blank).ffill().fillna("").astype(object)


def filled_down(text: pd.DataFrame, plan: LongLayout, renaming: Renaming) -> pd.DataFrame:
    """A survey with its case, stage and phase on every row, and its stages as plain numbers.

    A row with no label at all, such as a blank or a standard, takes none. Nor does a row of the
    feed or the raffinate take a stage.
    """
    roles = [role(header, renaming) for header in text]
    is_labelled = (text.iloc[:, plan.labels] != "").any(axis=1)
    stands_alone = pd.Series(False, text.index)
    for j in (j for j in plan.labels if roles[j] != "stage"):
        column = text.iloc[:, j]
        stands_alone |= column.isin([c for c in column.unique() if _is_place(renaming.apply(c))])
    text = text.copy()
    for j, found in enumerate(roles):
        column = text.iloc[:, j]
        if j in plan.labels or found == "case":
            takes = is_labelled & ~(stands_alone & (found in ("stage", "phase")))
            column = fill_down(column).where(takes, column)
        if found == "stage":
            column = _without_prefix(column, renaming)
        text.isetitem(j, column)
    return text


def _is_place(label: str) -> bool:
    phrase = parse_phrase(label)
    return bool(
        phrase and (phrase.words & {"feed", "raffinate"} or phrase.numbers and phrase.words)
    )


def _without_prefix(stages: pd.Series, renaming: Renaming) -> pd.Series:
    """Stages such as "MS-12" as numbers, unless prefixes differ, as those of two sections do."""
    labels = [cell for cell in stages.unique() if re.search(r"\d", cell)]
    if len({re.sub(r"\d+", "0", cell) for cell in labels}) != 1 or any(
        map(renaming.stated, labels)
    ):
        return stages
    return stages.str.replace(r"^\D*(\d+)\D*$", r"\1", regex=True).astype(object)


def _is_numeric(text: pd.DataFrame, position: int) -> bool:
    return holds(text.iloc[:, position], cells.is_number)


def _is_label(cell: str, renaming: Renaming) -> bool:
    """Whether a cell is named in `columns`, or says something of a stream or a sample."""
    if renaming.stated(cell) or columns.is_operating(columns.known(cell)):
        return True
    phrase = parse_phrase(cell)
    return phrase is not None and bool(phrase.words)


def _without_repeats(
    text: pd.DataFrame, labels: list[int], roles: list[str], renaming: Renaming
) -> list[int]:
    """The label columns, less any that only repeats another, as a tag's description does."""
    free = [j for j in labels if roles[j] not in ("phase", "stage", "element")]
    placed = {roles[j] for j in labels} >= {"phase", "stage"}
    named = [j for j in free if any(map(renaming.stated, pd.unique(text.iloc[:1000, j])))]
    kept = [] if placed else (named or free)[:1]
    for j in (j for j in free if kept and j not in kept):
        pairs = text.iloc[:10_000, [kept[0], j]].drop_duplicates()
        if roles[j] == "tag" and pairs.iloc[:, 0].duplicated().any():
            kept.append(j)
    return [j for j in labels if j in kept or j not in free]


def _value_header(header: str, renaming: Renaming, only: bool) -> str:
    """What a value column's header adds to its rows' labels: an element, a unit, or nothing."""
    renamed = renaming.apply(header)
    if role(header, renaming) == "value" or only and not parse_phrase(renamed):
        return "".join(re.findall(r"[(\[（].*", renamed))
    return renamed


def _label(cell: str, header: str, renaming: Renaming) -> str | None:
    """A label as reelib reads it, or None if `columns` says to ignore it."""
    renamed = renaming.apply(cell)
    if cell and not renamed:
        return None
    if role(header, renaming) == "phase":
        return {"a": "aqueous", "o": "organic", "水": "aqueous"}.get(renamed.lower(), renamed)
    return re.sub(r"^(\d+)[.,]0+$", r"\1", renamed)


def count_codes(quality: pd.Series) -> dict[str, int]:
    return {f"{quality.name} {code}": int(n) for code, n in quality.value_counts().items()}


def is_good_quality(quality: pd.Series, renaming: Renaming) -> np.ndarray:
    """Whether each row's quality is good.

    Historians disagree on whether 0 is good or bad, so of plain codes the commonest is taken as
    good. A reading that is wrongly left out costs little, and the account counts it.
    """
    texts, codes = cells.distinct(quality)
    words = [cell.strip() for cell in texts]
    numbers = [int(word) if word.isdecimal() else None for word in words]
    commonest = words[int(np.bincount(codes).argmax())]
    says_valid = columns.key(renaming.apply(str(quality.name))) in ("validity", "valid", "isgood")
    is_opc = any(number in OPC_GOOD for number in numbers if number is not None)

    def judge(word: str, number: int | None) -> bool:
        if number is None:
            return not _BAD.fullmatch(word)
        if is_opc or says_valid:
            return number in OPC_GOOD if is_opc else number == 1
        return word == commonest

    return np.array(list(map(judge, words, numbers, strict=True)))[codes]
