"""Model files: a zip archive of one JSON document and its `.npy` arrays, with nothing to run.

The document holds the format's `version`, the `model`'s class, its `parameters` and its `state`.
Each model says what its state is: see `Savable`. Format 1 held `fitted`, the model's attributes
by name, in place of `state`. A model of that time has a static method
`from_format_1(parameters, fitted)`, which returns today's parameters and state.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from reelib.io.files import naming, replacing

VERSION = 2
MAX_UNPACKED = 256_000_000
HOMES = {
    "CascadeTwin": "reelib.cascade",
    "HybridCascade": "reelib.cascade",
    "SAEMBDFFN": "reelib.cascade",
    "ColorSensor": "reelib.photo",
    "MRABCNN": "reelib.photo",
}


class Savable(Protocol):
    """What `save` and `load` need of a model.

    Parameters and state are plain data: None, numbers, text, times, lists, tuples, dicts with text
    keys, arrays and tables. Arrays should be contiguous, as they will be when loaded, since NumPy
    rounds a product with a strided one differently.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, as in scikit-learn."""

    def to_state(self) -> dict[str, Any]:
        """All that `fit` learned, under keys that the method's docstring lists."""

    @classmethod
    def from_state(cls, parameters: dict[str, Any], state: dict[str, Any]) -> Self:
        """The fitted model with these parameters and this state."""


def save(model: Savable, path: str | Path) -> None:
    """Write a fitted model. An earlier file of that name stays whole until the new one is."""
    kind = type(model).__name__
    if kind not in HOMES:
        raise TypeError(f"cannot save a {kind}; the models are {', '.join(HOMES)}")
    check_is_fitted(model, msg=f"this {kind} is not fitted; call fit before save")
    arrays: list[np.ndarray] = []
    document = {"format": "reelib", "version": VERSION, "model": kind}
    document["parameters"] = _pack(model.get_params(deep=False), arrays)
    document["state"] = _pack(model.to_state(), arrays)
    with replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.json", json.dumps(document, indent=1))
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)
        _check_size(archive)


def load(path: str | Path) -> Any:
    """Read a model that `save` wrote. A damaged or newer file raises a ValueError."""
    with Path(path).open("rb") as file, naming(path):
        with _as_damage():
            archive = zipfile.ZipFile(file)
        _check_size(archive)
        with _as_damage():
            document = json.loads(archive.read("model.json"))
            version = int(document["version"])
        if version > VERSION:
            raise ValueError(
                f"its format, version {version}, is newer than {VERSION}; upgrade reelib"
            )
        with _as_damage():
            kind = getattr(import_module(HOMES[document["model"]]), document["model"])
            parameters = _unpack(document["parameters"], archive)
            if version == 1:
                fitted = _unpack(document["fitted"], archive)
                parameters, state = kind.from_format_1(parameters, fitted)
            else:
                state = _unpack(document["state"], archive)
            return kind.from_state(parameters, state)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise
    except Exception as error:  # zipfile, zlib, json and NumPy each fail in several ways
        raise ValueError(f"this is not a reelib model, or it is damaged ({error})") from error


def _check_size(archive: zipfile.ZipFile) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
        raise ValueError(f"the model unpacks to over the limit of {MAX_UNPACKED // 10**6} MB")


def _pack(value: Any, arrays: list[np.ndarray]) -> Any:
    """Plain data as JSON. What JSON lacks becomes {kind: contents}, and arrays join `arrays`."""
    match value:
        case np.ndarray() if value.dtype == object:
            return {"objects": [_pack(value.ravel().tolist(), arrays), value.shape]}
        case np.ndarray():
            arrays.append(value)
            return {"array": len(arrays) - 1}
        case np.generic():
            return {"scalar": _pack(np.asarray(value), arrays)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_pack(item, arrays) for item in value]
        case tuple() | range():
            return {"tuple": _pack(list(value), arrays)}
        case dict() if all(isinstance(name, str) for name in value):
            return {"dict": {name: _pack(item, arrays) for name, item in value.items()}}
        case pd.Timestamp():
            return {"time": value.isoformat()}
        case pd.Timedelta():
            return {"duration": value.isoformat()}
        case np.random.RandomState():
            return {"random": _pack(value.get_state(), arrays)}
        case pd.Index():
            levels = [value.get_level_values(i).to_numpy() for i in range(value.nlevels)]
            return {"index": _pack([levels, list(value.names)], arrays)}
        case pd.Series():
            return {"series": _pack([value.to_numpy(), value.index, value.name], arrays)}
        case pd.DataFrame():
            data = [column.to_numpy() for _, column in value.items()]
            return {"table": _pack([data, value.index, value.columns], arrays)}
    raise TypeError(f"cannot save a {type(value).__name__}: a model file holds plain data only")


def _unpack(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_unpack(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    [(kind, contents)] = value.items()
    if kind == "dict":
        return {name: _unpack(item, archive) for name, item in contents.items()}
    match kind, _unpack(contents, archive):
        case "array", number:
            return np.load(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)
        case "objects", [items, shape]:
            return np.fromiter(items, dtype=object).reshape(shape)
        case "scalar", array:
            return array[()]
        case "tuple", items:
            return tuple(items)
        case "time", text:
            return pd.Timestamp(text)
        case "duration", text:
            return pd.Timedelta(text)
        case "random", position:
            generator = np.random.RandomState()
            generator.set_state(position)
            return generator
        case "index", [[labels], [name]]:
            return pd.Index(labels, name=name, tupleize_cols=False)
        case "index", [levels, names]:
            return pd.MultiIndex.from_arrays(levels, names=names)
        case "series", [data, index, name]:
            return pd.Series(data, index, name=name)
        case "table", [data, index, names]:
            return pd.DataFrame(dict(enumerate(data)), index).set_axis(names, axis=1)
    raise TypeError(f"unknown entry {kind}")
