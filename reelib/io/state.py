"""Frozen dataclasses as the plain data that a model file holds, and back.

A field's name becomes a key in users' files. To rename one, migrate the files that have the old.

>>> from dataclasses import dataclass
>>> @dataclass(frozen=True)
... class Meter:
...     bias: float
>>> @dataclass(frozen=True)
... class Plant:
...     meters: list[Meter]
>>> state = to_plain(Plant([Meter(bias=0.01)]))
>>> state
{'meters': [{'bias': 0.01}]}
>>> from_plain(Plant, state)
Plant(meters=[Meter(bias=0.01)])
"""

from dataclasses import fields, is_dataclass
from types import NoneType
from typing import Any, Union, get_args, get_origin, get_type_hints


def to_plain(value: Any) -> Any:
    """Turn each dataclass, at any depth, into a dict of its fields. Arrays are not copied."""
    if is_dataclass(value):
        given = [field.name for field in fields(value) if field.init]
        return {name: to_plain(getattr(value, name)) for name in given}
    if isinstance(value, dict):
        return {name: to_plain(item) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(to_plain(item) for item in value)
    return value


def from_plain[T](kind: type[T], state: Any) -> T:
    """Rebuild a dataclass from `to_plain`'s dict, by its fields' annotations.

    An inner dataclass `D` may be annotated as `D`, `D | None`, `list[D]`, `tuple[D, ...]` or
    `dict[str, D]`. A key that is absent takes the field's default.
    """
    return _rebuild(kind, state)


def _rebuild(annotation: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(annotation, type) and is_dataclass(annotation):
        hints = get_type_hints(annotation)
        return annotation(**{name: _rebuild(hints[name], item) for name, item in value.items()})
    container, inner = get_origin(annotation), get_args(annotation)
    if container is Union:
        options = [option for option in inner if option is not NoneType]
        return _rebuild(options[0], value) if len(options) == 1 else value
    if container is dict:
        return {name: _rebuild(inner[1], item) for name, item in value.items()}
    if container is list or (container is tuple and inner[-1] is Ellipsis):
        return container(_rebuild(inner[0], item) for item in value)
    if container is tuple:
        return tuple(_rebuild(*pair) for pair in zip(inner, value, strict=True))
    return value
