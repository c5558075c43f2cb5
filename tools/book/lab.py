"""The user's own copies of the notebooks, which neither the book nor the command ever reads."""

import hashlib
import json
import shutil
from pathlib import Path

import jupytext
import nbformat

from tools.book import BOOK, notebooks, pages, prose, runs, source

# For each copy, what the source and the copy were when it was made.
_RECORD = ".copies.json"
_SOURCE_FORMAT = {
    "notebook_metadata_filter": "kernelspec,-jupytext",
    "cell_metadata_filter": "tags,-all",
}


def refresh(folder: Path) -> list[str]:
    """Copy each notebook, unless the user has saved their copy since it was made.

    Give the names of the saved copies whose source has changed in the meantime.
    """
    record, behind = _read_record(folder), []
    for name in notebooks():
        copy, made = folder / f"{name}.ipynb", record.get(name, {})
        if copy.exists() and _digest(copy) != made.get("copy"):
            behind += [name] * (made.get("source") != _digest(source(name)))
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        # A job starts empty, so that no example's answer stands under the user's parameters.
        with_outputs = not name.startswith("jobs/") and runs.is_current(name)
        nbformat.write(pages.for_jupyterlab(name, with_outputs), copy)
        record[name] = {"source": _digest(source(name)), "copy": _digest(copy)}
    for page in BOOK.glob("*/[!_]*.md"):
        if not (target := folder / page.relative_to(BOOK)).exists() or _is_ours(target, record):
            shutil.copy(page, target)
            record[target.name] = {"copy": _digest(target)}
    (folder / _RECORD).write_text(json.dumps(record, indent=1), "utf-8")
    return behind


def keep(folder: Path, name: str) -> None:
    """Write an author's edits to a copy into the book's source."""
    record, copy = _read_record(folder), folder / f"{name}.ipynb"
    if not copy.exists():
        raise runs.BuildError(f"there is no {copy}")
    if source(name).exists() and record.get(name, {}).get("source") != _digest(source(name)):
        raise runs.BuildError(f"book/{name}.py has changed since {copy} was made from it")
    notebook = nbformat.read(copy, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = prose.for_the_source(cell.source)
    notebook.metadata.jupytext = dict(_SOURCE_FORMAT)
    jupytext.write(notebook, source(name), fmt="py:percent")
    record[name] = {**record.get(name, {}), "source": _digest(source(name))}
    (folder / _RECORD).write_text(json.dumps(record, indent=1), "utf-8")


def _is_ours(page: Path, record: dict[str, dict[str, str]]) -> bool:
    return record.get(page.name, {}).get("copy") == _digest(page)


def _read_record(folder: Path) -> dict[str, dict[str, str]]:
    path = folder / _RECORD
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
