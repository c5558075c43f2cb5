"""How a job's notebook starts, whether JupyterLab, papermill or the command is running it."""

import ast
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import TracebackType
from typing import Any

from reelib import plots
from reelib.jobs.parameters import Interface, JobParameters
from reelib.jobs.report import Report

# papermill and the command put the values that they were given in a cell with this first line.
INJECTED = "# Parameters\n"


def start[P: JobParameters](kind: type[P], namespace: Mapping[str, Any]) -> tuple[P, Report[P]]:
    """Check the notebook's parameters and its results folder, and begin the report.

    `namespace` is the notebook's `globals()`.
    """
    if "get_ipython" in namespace:
        namespace["get_ipython"]().set_custom_exc((ValueError, OSError), _show_one_line)
    cells = _parameter_cells(namespace.get("In", ()))
    names = [*kind.declarations(), *(name for cell in cells for name in _assigned(cell))]
    interface: Interface = "command" if cells and cells[-1].startswith(INJECTED) else "notebook"
    values = {name: namespace[name] for name in names if name in namespace}
    given = kind.from_values(values, interface)
    plots.use_theme()
    return given, Report(given)


def _parameter_cells(history: Sequence[str]) -> list[str]:
    """The latest run of the notebook's first cell, and any cell of values injected after it."""
    found: list[str] = []
    for cell in history:
        if cell.startswith(INJECTED):
            found = [*found[:1], cell]
        elif {"out"} < set(_assigned(cell)):
            found = [cell]
    return found


def _assigned(cell: str) -> list[str]:
    """The names to which a cell gives a value as it is written, such as `n_stage = 60`."""
    names = []
    with suppress(SyntaxError):
        for line in ast.parse(cell).body:
            if isinstance(line, ast.AnnAssign):
                names.append(ast.unparse(line.target))
            elif isinstance(line, ast.Assign) and isinstance(line.value, ast.Constant):
                names.append(ast.unparse(line.targets[0]))
    return names


def _show_one_line(
    shell: Any, kind: type, error: BaseException, trace: TracebackType, tb_offset: int | None = None
) -> None:
    """Show reelib's own refusals as the command does. `%tb` still gives the traceback."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(trace)]
    if any(module.startswith("reelib.") for module in modules):
        vars(error)["_render_traceback_"] = lambda: [f"reelib: {error}"]
    shell.showtraceback((kind, error, trace), tb_offset=tb_offset)
    vars(error).pop("_render_traceback_", None)
