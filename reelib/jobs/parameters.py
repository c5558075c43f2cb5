"""A job's parameters: declared once, and checked alike whichever way the job is run.

A job subclasses `JobParameters`, and declares each field with a function of this module, such as
`file` or `whole`. A value may come as text from the command line or as a Python object from a
notebook; the field ends up with one type. A blank ("" or None) stands for the default.
"""

import difflib
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from reelib.io import columns
from reelib.io.files import split_sheet

Interface = Literal["command", "notebook"]

_COMMA = re.compile("[,，]")
# A purity or a coverage is spoken of in per cent, and in this range it can be nothing else. Any
# other per cent needs its sign: if 2 were 2 %, then 0.5 would look like half a per cent.
_PLAIN_PER_CENTS = (50, 100)


@dataclass(frozen=True)
class Declaration:
    """What a job says of one parameter. `parse` raises a ValueError that says what to give."""

    help: str
    kind: str
    parse: Callable[[Any], Any]
    default: Any
    needed: bool = False
    sample: str = "..."
    is_input: bool = False


def parameter(
    help: str, kind: str, parse: Callable[[Any], Any], default: Any, **options: Any
) -> Any:
    """Declare a parameter of any kind. `parse` must also accept what it returns.

    Every declaration takes `needed=True`, for a parameter that must be stated once the user gives
    a file, and `sample`, the value that a message shows when it is missing.
    """
    declaration = Declaration(help, kind, parse, default, **options)
    return field(default=default, metadata={"declaration": declaration})


def file(help: str, folders: bool = False, **options: Any) -> Any:
    """One input file, or with `folders` a folder too: an absolute path as a `str`, or ""."""
    kind = "file or folder" if folders else "file"
    return parameter(help, kind, lambda value: _path(value, folders), "", is_input=True, **options)


def files(help: str, folders: bool = False, **options: Any) -> Any:
    """Input files, as a list or separated by commas: a `tuple[str, ...]` of absolute paths."""

    def parse(value: Any) -> tuple[str, ...]:
        # One file's name may hold a comma.
        is_one = isinstance(value, str | os.PathLike) and _expanded(value)[0].exists()
        return tuple(_path(item, folders) for item in ([value] if is_one else _items(value)))

    return parameter(help, "files", parse, (), is_input=True, **options)


def column_map() -> Any:
    """The field `columns`: a `dict[str, str]`, the path of a file with two columns, or None.

    The command line takes the file, or a dict in braces.
    """

    def parse(value: Any) -> dict[str, str] | str:
        if isinstance(value, str) and value.lstrip().startswith("{"):
            value = _dict_in_braces(value)
        if not isinstance(value, Mapping):
            return _path(value, folders=False)
        if not all(isinstance(name, str) for name in value.values()):
            raise ValueError('give a name for each header, as in {"FIC-204": "scrub (m3/h)"}')
        return {str(header): name for header, name in value.items()}

    help = "what your own headers or tags stand for, such as FIC-204 for scrub (m3/h)"
    return parameter(help, "file or dict", parse, None, is_input=True)


def file_encoding() -> Any:
    """The field `encoding`: the name of a text encoding, or None."""

    def parse(value: Any) -> str:
        try:
            "".encode(str(value))
        except LookupError:
            raise ValueError(f"{value!r} is not an encoding, such as gb18030 or cp1252") from None
        return str(value)

    return parameter("the encoding of a CSV file that is not UTF-8", "text", parse, None)


def whole(help: str, default: int = 0, least: int = 0, **options: Any) -> Any:
    """An `int`, no less than `least` unless it is the default."""

    def parse(value: Any) -> int:
        amount = _number(value)
        if amount is None or not amount.is_integer():
            raise ValueError(f"{value!r} is not a whole number, such as 60")
        if amount < least and amount != default:
            raise ValueError(f"{value} is too small; give a whole number from {least} up")
        return int(amount)

    return parameter(help, "whole number", parse, default, **options)


def number(help: str, default: float = 0, most: float = math.inf, **options: Any) -> Any:
    """A `float` from 0 to `most`."""

    def parse(value: Any) -> float:
        amount = _not_negative(value)
        if amount > most:
            raise ValueError(f"{value} is too large; give a number up to {most:g}")
        return amount

    return parameter(help, "number", parse, default, **options)


def fraction(help: str, default: float = 0, **options: Any) -> Any:
    """A share, as a `float` below 1. It may be written 0.995 or "99.5%", and from 50 up, 99.5."""
    return parameter(help, "fraction", as_fraction, default, **options)


def numbers(help: str, count: int | None = None, **options: Any) -> Any:
    """Numbers, as a list or separated by commas: a `tuple[float, ...]`, of `count` if given."""

    def parse(value: Any) -> tuple[float, ...]:
        items = _items(value)
        if count and len(items) != count:
            raise ValueError(f"{value!r} is not {count} numbers with commas between")
        return tuple(_not_negative(item) for item in items)

    return parameter(help, "numbers", parse, (), **options)


def limits(help: str, **options: Any) -> Any:
    """The lowest and the highest value, such as "5,25": a `tuple[float, float]`, or None."""

    def parse(value: Any) -> tuple[float, ...]:
        ends = tuple(_not_negative(item) for item in _items(value))
        if len(ends) != 2 or ends[0] > ends[1]:
            raise ValueError(f"{value!r} should be two numbers, the lower first, such as 1.5,4")
        return ends

    return parameter(help, "lowest,highest", parse, None, **options)


def text(help: str, default: str = "", **options: Any) -> Any:
    """A `str`. A list is joined with commas."""
    return parameter(help, "text", lambda value: ",".join(_texts(value)), default, **options)


def names(help: str, **options: Any) -> Any:
    """Names, as a list or separated by commas: a `tuple[str, ...]`."""
    return parameter(help, "names", lambda value: tuple(map(str, _items(value))), (), **options)


def choice(help: str, among: Sequence[str], default: str = "", **options: Any) -> Any:
    """One of `among`, in any letter case: a `str`."""

    def parse(value: Any) -> str:
        word = str(value).strip().lower()
        if word not in among:
            raise ValueError(f"it cannot be {value}{nearest(word, among)}")
        return word

    return parameter(help, "|".join(among), parse, default, **options)


def flag(help: str, default: bool = False, **options: Any) -> Any:
    """A `bool`, written as true, false, yes or no."""
    meanings = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

    def parse(value: Any) -> bool:
        if str(value).lower() not in meanings:
            raise ValueError(f"it cannot be {value}; give true or false")
        return meanings[str(value).lower()]

    return parameter(help, "true|false", parse, default, **options)


def constant_columns() -> Any:
    """The field `constants`: a `str` such as "feed_stage=30, beta_Nd_Pr=1.45".

    In a job that has it, such a column may also be given as a parameter of its own.
    """
    return parameter("columns that never change, as in feed_stage=30", "text", _constants, "")


def _folder(value: Any) -> str:
    if not isinstance(value, str | int | float | os.PathLike):
        raise ValueError(f"{value!r} is not the name of a folder")
    return os.path.expanduser(str(value))


@dataclass(frozen=True, kw_only=True)
class JobParameters:
    """The checked parameters of one run.

    A subclass names its `job`, and lists in `writes` each file that it may write, with the words
    that describe it in the report. It checks one parameter against another in `check`.
    """

    job: ClassVar[str]
    writes: ClassVar[Mapping[str, str]]

    out: str = parameter("folder for the results; by default a new one", "folder", _folder, "")
    interface: Interface = "notebook"

    def __post_init__(self) -> None:
        for name, declared in self.declarations().items():
            value = getattr(self, name)
            is_blank = value is None or isinstance(value, str | tuple | list | dict) and not value
            try:
                parsed = declared.default if is_blank else declared.parse(value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            object.__setattr__(self, name, parsed)
        if not self.is_example:
            self.require(*(name for name, it in self.declarations().items() if it.needed))
        self.check()

    def check(self) -> None:
        """Raise a ValueError if the parameters do not go together. It runs for the example too."""

    @classmethod
    def declarations(cls) -> dict[str, Declaration]:
        """The parameters in the order of the notebook's first cell, with `out` last."""
        found = {it.name: it.metadata["declaration"] for it in fields(cls) if it.metadata}
        return dict(sorted(found.items(), key=lambda item: item[0] == "out"))

    @classmethod
    def from_values(cls, values: Mapping[str, Any], interface: Interface) -> Self:
        """Check what a user gave. A column's name, such as feed_stage, joins `constants`."""
        declared = cls.declarations()
        takes_columns = "constants" in declared
        given = {name: value for name, value in values.items() if name in declared}
        for name in (name for name in values if name not in declared):
            if not (takes_columns and columns.is_operating(columns.known(name))):
                also = [*columns.PAPER, *columns.METERS] if takes_columns else []
                hint = nearest(name, declared, also)
                raise ValueError(f"{cls.job} has no parameter {name}{hint}")
            earlier = _constants(given.get("constants") or "")
            given["constants"] = ", ".join(filter(None, [earlier, _constant(name, values[name])]))
        return cls(**given, interface=interface)

    @property
    def input_paths(self) -> list[str]:
        """The paths of all the files and folders that the user gave."""
        values = [getattr(self, name) for name, it in self.declarations().items() if it.is_input]
        return [path for v in values if v and not isinstance(v, dict) for path in _texts(v)]

    @property
    def is_example(self) -> bool:
        """Whether the job is to run on its example, as it does when it is given no file."""
        return not self.input_paths

    def is_stated(self, name: str) -> bool:
        """Whether a parameter differs from its default."""
        return getattr(self, name) != self.declarations()[name].default

    def require(self, *wanted: str) -> None:
        """Stop unless these parameters are stated, saying how to state the first that is not."""
        for name in wanted:
            if not self.is_stated(name):
                declared = self.declarations()[name]
                raise ValueError(
                    f"{self.job} needs the parameter {name} ({declared.help}); "
                    f"give it as in {self.how(name, declared.sample)}"
                )

    def how(self, name: str, value: object) -> str:
        """How this user sets a parameter: `-p n_stages 60`, or in a notebook `n_stages = 60`."""
        if self.interface == "command":
            return f'-p {name} "{value}"' if " " in str(value) else f"-p {name} {value}"
        return f"{name} = {value}" if _number(value) is not None else f'{name} = "{value}"'


def as_fraction(value: Any) -> float:
    """A share below 1, from a fraction or a per cent.

    >>> as_fraction(0.995), as_fraction("99.95"), as_fraction("1 %")
    (0.995, 0.9995, 0.01)
    """
    from reelib.io.cells import parse_fraction

    amount = _number(value)
    is_per_cent = amount is not None and _PLAIN_PER_CENTS[0] <= amount <= _PLAIN_PER_CENTS[1]
    try:
        share = parse_fraction(f"{amount} %" if is_per_cent else value, "it")
    except ValueError:
        wanted = "a number below 1, such as 0.995, or a per cent with its sign, such as 99.5%"
        raise ValueError(f"it cannot be {value}; give {wanted}") from None
    if share >= 1:
        raise ValueError(f"{value} is too large; give a fraction below 1, such as 0.995, or 99.5%")
    return share


def nearest(name: str, among: Iterable[str], also: Sequence[str] = ()) -> str:
    """The end of a message about a wrong name: the likeliest one meant, and the choices."""
    close = difflib.get_close_matches(name, [*among, *also], n=1, cutoff=0.5)
    return (f"; did you mean {close[0]}?" if close else ".") + f" Choose from {', '.join(among)}."


def _number(value: Any) -> float | None:
    """A finite number, from a number or its text."""
    from reelib.io.cells import parse_numbers  # here, so that `reelib run` lists without pandas

    try:
        [amount] = parse_numbers(value, "it")
    except ValueError:
        return None
    return amount


def _not_negative(value: Any) -> float:
    amount = _number(value)
    if amount is None:
        raise ValueError(f"{value!r} is not a number, such as 0.5")
    if amount < 0:
        raise ValueError(f"{value} is below zero; give a number that is not negative")
    return amount


def _texts(value: Any) -> list[str]:
    return [str(item).strip() for item in (value if isinstance(value, list | tuple) else [value])]


def _items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in _COMMA.split(value) if item.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def _expanded(value: str | os.PathLike[str]) -> tuple[Path, str]:
    return split_sheet(os.path.expanduser(value))


def _path(value: Any, folders: bool) -> str:
    if isinstance(value, int) and not isinstance(value, bool):
        value = str(value)  # papermill reads a folder named 2027 as a number
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"give the path of a file, not a {type(value).__name__}")
    path = _expanded(value)[0]
    if path.is_dir() and not folders:
        raise ValueError(f"'{value}' is a folder; give a file")
    if not path.exists():
        where = "" if path.is_absolute() else f" in {Path.cwd()}"
        raise ValueError(f"there is no file '{value}'{where}")
    return str(Path(os.path.expanduser(value)).absolute())


def _dict_in_braces(value: str) -> Any:
    import yaml

    try:
        return yaml.safe_load(value)
    except yaml.YAMLError:
        raise ValueError('write a dict as in {"FIC-204": "scrub (m3/h)"}') from None


def _constant(name: str, value: Any) -> str:
    try:
        is_per_cent = str(value).strip().endswith("%")
        return f"{name}={value if is_per_cent else _not_negative(value)}"
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _constants(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(_constant(name, amount) for name, amount in value.items())
    return ", ".join(_texts(value))
