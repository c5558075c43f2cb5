"""Writing a file so that it is either whole or unchanged, and naming a file in its errors."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Give a temporary path, which takes the place of `path` if the block ends without an error."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def naming(path: str | Path) -> Iterator[None]:
    """Put the file's name before the message of a ValueError, unless a file is already named."""
    try:
        yield
    except ValueError as error:
        if hasattr(error, "path"):
            raise
        joint = "," if re.match(r"(row|column) ", str(error)) else ":"
        named = ValueError(f"{Path(path).name}{joint} {error}")
        vars(named)["path"] = path
        raise named from error


def split_sheet(path: str | Path) -> tuple[Path, str]:
    """The file and the sheet in "assays.xlsx#March"."""
    file, _, sheet = str(path).rpartition("#")
    chosen = not Path(path).exists() and Path(file).is_file()
    return (Path(file), sheet) if chosen else (Path(path), "")


def new_folder(stem: str | Path) -> Path:
    """The first of `stem`, `stem-2`, `stem-3`, … that does not exist."""
    names = (Path(f"{stem}-{n}" if n > 1 else stem) for n in count(1))
    return next(name for name in names if not name.exists())
