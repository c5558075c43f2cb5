"""Which jobs there are. Each has a notebook, and a module of the same name."""

import ast
import importlib
import re
from pathlib import Path

from reelib.jobs.parameters import JobParameters, nearest

_PACKAGE = Path(__file__).parent
# The notebooks are inside the package when it is installed, and in the book in a checkout.
_INSTALLED = _PACKAGE / "notebooks"
NOTEBOOKS = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parents[1] / "book" / "jobs"


def jobs() -> list[str]:
    """The jobs' names. A user's own notebook, saved beside theirs, is not one."""
    found = sorted(path.stem for path in NOTEBOOKS.glob("*.py"))
    modules = {path.stem for path in _PACKAGE.iterdir()}
    return [job for job in found if job.replace("-", "_") in modules]


def source(job: str) -> Path:
    """A job's notebook, in jupytext's percent format."""
    if job not in jobs():
        raise ValueError(f"there is no job {job}{nearest(job, jobs())}")
    return NOTEBOOKS / f"{job}.py"


def parameters(job: str) -> type[JobParameters]:
    """A job's declaration of its parameters."""
    module = source(job).stem.replace("-", "_")
    return importlib.import_module(f"reelib.jobs.{module}").Parameters


def title(job: str) -> str:
    """The heading of a job's notebook."""
    return re.findall("^# # (.+)", source(job).read_text("utf-8"), re.MULTILINE)[0]


def parameter_names(job: str) -> list[str]:
    """The names in a job's first cell, found without the seconds that importing a model takes."""
    lines = ast.parse(source(job).read_text("utf-8")).body
    return [ast.unparse(line.target) for line in lines if isinstance(line, ast.AnnAssign)]
