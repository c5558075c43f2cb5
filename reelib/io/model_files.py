"""Model files: a zip archive of one JSON document and its `.npy` arrays, with nothing to run."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reelib.io.files import naming, replacing

VERSION = 1
MAX_UNPACKED = 256_000_000
HOMES = {
    "HybridCascade": "reelib.cascade",
    "SAEMBDFFN": "reelib.cascade",
    "ColorSensor": "reelib.photo",
    "MRABCNN": "reelib.photo",
}


def save(model: Any, path: str | Path) -> None:
    """Write a fitted model. An earlier file of that name stays whole until the new one is."""
    kind = type(model).__name__
    if kind not in HOMES:
        raise TypeError(f"cannot save a {kind}; the models are {', '.join(HOMES)}")
    fitted = {name: value for name, value in vars(model).items() if _is_fitted_name(name)}
    if not fitted:
        raise ValueError(f"this {kind} is not fitted; call fit before save")
    arrays: list[np.ndarray] = []
    state = {"parameters": model.get_params(deep=False), "fitted": fitted}
    document = {"format": "reelib", "version": VERSION, "model": kind}
    document |= {part: _pack(values, arrays) for part, values in state.items()}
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
            build = getattr(import_module(HOMES[document["model"]]), document["model"])
            model = build(**_unpack(document["parameters"], archive))
            fitted = _unpack(document["fitted"], archive)
            vars(model).update({name: fitted[name] for name in fitted if _is_fitted_name(name)})
    return model


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise
    except Exception as error:  # zipfile, zlib, json and NumPy each fail in several ways
        raise ValueError(f"this is not a reelib model, or it is damaged ({error})") from error


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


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
        case "index", [[labels], [name]]:
            return pd.Index(labels, name=name, tupleize_cols=False)
        case "index", [levels, names]:
            return pd.MultiIndex.from_arrays(levels, names=names)
        case "series", [data, index, name]:
            return pd.Series(data, index, name=name)
        case "table", [data, index, names]:
            return pd.DataFrame(dict(enumerate(data)), index).set_axis(names, axis=1)
    raise TypeError(f"unknown entry {kind}")
