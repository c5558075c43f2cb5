"""What a photo's or a box's name says of its sample: the stage, the phase and the time."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from reelib.photo.folders import is_photo

_PHASES = {"aqueous": "aqueous|aq|水相", "organic": "organic|org|有机相|有机"}
_PHASE = "|".join(_PHASES.values())
_STAGE = r"\d{1,3}"
# A date with its year first, then a time of day. A date alone does not place a sample.
_TIME = r"(20\d\d)\D?(\d\d)\D?(\d\d)(?:\D{1,4})?(\d\d)\D?(\d\d)(?:\D?(\d\d))?"
_FIELDS = {"stage": _STAGE, "phase": _PHASE, "time": _TIME}
# Only a word marks a stage, since the S of S12 is as likely to stand for "sample".
_MARKED_STAGES = [
    rf"(?<![a-z])(?:stage|stg)[ _#.-]*({_STAGE})(?!\d)",
    rf"(?<!\d)({_STAGE})级",
    rf"(?<![a-z])(?:{_PHASE})[ _-]*({_STAGE})(?!\d)",
]


@dataclass(frozen=True)
class Origin:
    """Where and when a sample was taken. None is "the name does not say"."""

    stage: int | None = None
    phase: str | None = None
    time: pd.Timestamp | None = None


def read_name(name: str, pattern: str = "") -> Origin:
    """Read a name without its suffix, by its own words or else by a `pattern`.

    A pattern has the fields {stage}, {phase} and {time}, and * for any other text.

    >>> read_name("Stage 25 org_20260304_0815")
    Origin(stage=25, phase='organic', time=Timestamp('2026-03-04 08:15:00'))
    >>> read_name("S12_b").stage, read_name("S12_b", "S{stage}_*").stage
    (None, 12)
    """
    text = _plain(name)
    if pattern:
        match = compile_pattern(pattern).fullmatch(text)
        parts = match.groupdict() if match else {}
    else:
        time = _first([rf"(?<!\d)({_TIME})"], text)
        stage = _first(_MARKED_STAGES, text)
        phase = _first([rf"(?<![a-z])({_PHASE})(?![a-z])"], text)
        parts = {"stage": stage, "phase": phase, "time": time}
    phases = (phase for phase, spelt in _PHASES.items() if parts.get("phase") in spelt.split("|"))
    return Origin(
        stage=int(parts["stage"]) if parts.get("stage") else None,
        phase=next(phases, None),
        time=_time(parts.get("time") or ""),
    )


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """The regular expression for a pattern of names, or a ValueError that shows a good one."""
    stem = Path(pattern).stem if is_photo(pattern) else pattern
    pieces = re.split(r"(\{\w*\}|\*+)", _plain(stem))
    fields = [piece[1:-1] for piece in pieces[1::2] if piece.startswith("{")]
    if not fields or not set(fields) <= set(_FIELDS) or len(set(fields)) < len(fields):
        raise ValueError(
            f"'{pattern}' is not a pattern of names; use {{stage}}, {{phase}} or {{time}}, once "
            "each, and * for other text, as in S{stage}_*"
        )
    expression = ""
    for piece in pieces:
        if piece.startswith("*"):
            expression += ".*?"
        elif piece == "{stage}":
            expression += rf"(?<!\d)(?P<stage>{_STAGE})(?!\d)"
        elif piece in ("{phase}", "{time}"):
            expression += f"(?P<{piece[1:-1]}>{_FIELDS[piece[1:-1]]})"
        else:
            expression += re.escape(piece)
    return re.compile(expression)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()


def _first(patterns: list[str], text: str) -> str:
    matches = (re.search(pattern, text) for pattern in patterns)
    return next((match[1] for match in matches if match), "")


def _time(text: str) -> pd.Timestamp | None:
    if not (match := re.fullmatch(_TIME, text)):
        return None
    time = pd.to_datetime("".join(match.groups("00")), format="%Y%m%d%H%M%S", errors="coerce")
    return None if pd.isna(time) else time
