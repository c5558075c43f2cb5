"""The folder of a job's results: checked before the work, and changed only once all is whole."""

import html
import re
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from reelib.io.files import new_folder, replacing, split_sheet
from reelib.io.writing import write_csv
from reelib.jobs import console
from reelib.jobs.parameters import JobParameters

REPORT = "report.html"


def choose_folder(given: JobParameters) -> Path:
    """The folder for this run's results. It is not made yet, but it could be written."""
    folder = Path(given.out or new_folder(f"{given.job}-results"))
    _check_writable(folder)
    elsewhere = f"choose another folder, as in {given.how('out', new_folder(folder.absolute()))}"
    for target in (folder / name for name in [*given.writes, REPORT]):
        for path in given.input_paths:
            if target.exists() and target.samefile(split_sheet(path)[0]):
                raise ValueError(f"this would overwrite its input {path}; {elsewhere}")
        if target.is_dir():
            raise ValueError(f"{target} is a folder, and a result needs its name; {elsewhere}")
    earlier = _earlier_job(folder)
    if earlier not in (None, given.job):
        raise ValueError(f"{folder} holds the results of '{earlier}'; {elsewhere}")
    for model in (folder / name for name in given.writes if name.endswith(".reelib")):
        if earlier is None and zipfile.is_zipfile(model):
            raise ValueError(f"{model} is a model with no report of {given.job}; {elsewhere}")
    return folder


def publish(given: JobParameters, folder: Path, results: Mapping[str, Any]) -> None:
    """Write the results. None replaces a file until all are whole."""
    is_rerun = _earlier_job(folder) == given.job
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:
        for name, contents in results.items():
            write(contents, drafts.enter_context(replacing(folder / name)))
        console.point_of_no_return()
    if is_rerun:
        # An earlier run's advice must not pass for this one's.
        for name in given.writes.keys() - results.keys():
            (folder / name).unlink(missing_ok=True)


def write(contents: Any, path: Path) -> None:
    """Write a text, a table or a model."""
    if isinstance(contents, str):
        path.write_text(contents, encoding="utf-8", errors="replace")
    elif isinstance(contents, pd.DataFrame):
        write_csv(contents, path)
    else:
        from reelib.io.model_files import save  # here, since scikit-learn takes a second to import

        save(contents, path)


def _check_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise ValueError(f"the results need a folder, and {nearest} is a file")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ValueError(f"the results cannot be written in {nearest}: {error.strerror}") from None


def _earlier_job(folder: Path) -> str | None:
    """The job whose report is in the folder. A report's title is the name of its job."""
    if not (folder / REPORT).is_file():
        return None
    with (folder / REPORT).open(encoding="utf-8", errors="replace") as page:
        title = re.search("<title>(.*?)</title>", page.read(10_000), re.IGNORECASE | re.DOTALL)
    return html.unescape(title[1]) if title else None
