"""The `columns` parameter: the user's own headers and tags, and what each stands for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from reelib.io import columns, units
from reelib.io.columns import Meaning
from reelib.io.vocabulary import parse_phrase, split_basis

Columns = Mapping[str, str] | str | Path | None

IGNORE = "ignore"
# A key that gives one unit to every assay that states none.
ALL_ASSAYS = "assays"
# What the columns of a long table can be named, besides `time`, `stage`, `phase` and `value`.
ROLES = ("tag", "element", "unit", "quality")


@dataclass(frozen=True)
class Renaming:
    """The user's `columns`. Each name is written as a header would be, such as "scrub (m3/h)"."""

    names: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for header, name in self.names.items():
            is_unit = units.parse_unit(split_basis(name)[0])
            is_word = columns.key(name) in (IGNORE, *ROLES)
            if not (is_unit or is_word or columns.known(name) or parse_phrase(name)):
                raise ValueError(
                    f"`columns` names {header[:60]} '{name[:60]}', which reelib does not know; "
                    "give a name with its unit, such as 'scrub (m3/h)' or 'aqueous_25_Nd (%)'"
                )

    @cached_property
    def _loose(self) -> dict[str, str]:
        return {columns.key(given): name for given, name in self.names.items()}

    def stated(self, header: str) -> str:
        """The name given to a header, which may be spelt loosely or lack the header's unit."""
        if not self.names:
            return ""
        bare = re.sub(r"\s*[(\[][^(\[]*[)\]]$", "", header)
        return (
            self.names.get(header)
            or self._loose.get(columns.key(header))
            or self._loose.get(columns.key(bare), "")
        )

    def apply(self, header: str) -> str:
        """The header as reelib should read it: "" if it is to be ignored."""
        name = self.stated(header)
        if not name:
            return header
        if columns.key(name) == IGNORE:
            return ""
        words, unit = units.split_unit(header)
        if units.parse_unit(split_basis(name)[0]):
            return f"{header if columns.known(header) in columns.METERS else words} ({name})"
        states_unit = units.split_unit(split_basis(name)[0])[1] is not None
        # The m or N of a tag such as "FT-2.M" is no unit.
        is_bracketed = header.rstrip()[-1:] in ")]）"
        if unit and (unit != units.MOL_L or is_bracketed or "mol" in header.lower()):
            is_standard = name in columns.METERS and is_bracketed
            if is_bracketed and not is_standard:
                self._check_same_unit(header, unit, name)
            if not states_unit or is_standard:
                return f"{name} ({unit.of(split_basis(header)[1])})"
        return name

    def meaning(self, header: str) -> Meaning:
        """What a header means, once renamed."""
        return self._with_assay_unit(columns.meaning(self.apply(header)))

    def recognise(self, headers: Sequence[str]) -> list[Meaning]:
        """What each header of a row means, once renamed."""
        found = columns.recognise([self.apply(header) for header in headers])
        return [self._with_assay_unit(one) for one in found]

    def check_unread(self, header: str) -> None:
        """Stop at a header that was given a name and still means nothing."""
        name = self.stated(header)
        if name and columns.key(name) not in (IGNORE, *ROLES):
            raise ValueError(
                f"`columns` names {header[:60]} '{name[:60]}', which is not enough; give the "
                "stream or the stage, and a unit, as in 'scrub (m3/h)' or 'aqueous_25_Nd (%)'"
            )

    def _check_same_unit(self, header: str, unit: units.Unit, name: str) -> None:
        """Only a key that spells out the header's unit may overrule it."""
        given = units.split_unit(split_basis(name)[0])[1]
        is_spelt = columns.key(header) in self._loose
        if given and given.per_standard != unit.per_standard and not is_spelt:
            raise ValueError(
                f"column {header[:60]}: the file says {unit}, and `columns` says {given}; remove "
                "the unit from `columns`, or give the whole header there"
            )

    def _with_assay_unit(self, found: Meaning) -> Meaning:
        unit = self.stated(ALL_ASSAYS)
        if unit and not found.unit and columns.is_of_sample(found.name):
            return columns.meaning(f"{found.name} ({unit})")
        return found
