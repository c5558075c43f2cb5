"""Run a job's notebook in this process, and keep the executed notebook beside its report.

A job's cells are plain Python and show their results through `reelib.display`, so they need no
kernel. That saves starting a second interpreter, and leaves none to race with Ctrl-C.
"""

import io
import sys
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from reelib.display import recording
from reelib.io.files import replacing
from reelib.jobs import catalogue
from reelib.jobs.notebook import INJECTED

# jsonschema takes a second to load this optional grammar, which no notebook needs.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]

import jupytext  # noqa: E402
import nbformat  # noqa: E402


def run(job: str, values: Mapping[str, Any]) -> Path:
    """Run a job with these parameters, which must be plain data. Give the folder of its results."""
    import matplotlib

    matplotlib.use("agg")
    source = catalogue.source(job)
    notebook = jupytext.read(source, fmt="py:percent")
    _inject(notebook, values)
    namespace: dict[str, Any] = {"__name__": "__main__", "In": []}
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate(code_cells, 1):
        namespace["In"].append(cell.source)
        cell.outputs = _execute(cell.source, f"{source.name}, cell {count}", namespace)
        cell.execution_count = count
    folder: Path = namespace["report"].folder
    notebook.metadata.pop("jupytext", None)
    with replacing(folder / f"{job}.ipynb") as draft:
        nbformat.write(notebook, draft)
    return folder


def _inject(notebook: nbformat.NotebookNode, values: Mapping[str, Any]) -> None:
    """Put the values in a cell after the defaults, as papermill does."""
    tags = [cell.metadata.get("tags", ()) for cell in notebook.cells]
    defaults = next(i for i, its_tags in enumerate(tags) if "parameters" in its_tags)
    lines = "".join(f"{name} = {value!r}\n" for name, value in values.items())
    cell = nbformat.v4.new_code_cell(INJECTED + lines, metadata={"tags": ["injected-parameters"]})
    notebook.cells.insert(defaults + 1, cell)


def _execute(code: str, name: str, namespace: dict[str, Any]) -> list[nbformat.NotebookNode]:
    outputs: list[dict[str, Any]] = []
    streams = {"stdout": io.StringIO(), "stderr": io.StringIO()}
    with recording(outputs), redirect_stdout(streams["stdout"]), redirect_stderr(streams["stderr"]):
        exec(compile(code, name, "exec"), namespace)
    for stream, printed in streams.items():
        if printed.getvalue():
            outputs.append({"output_type": "stream", "name": stream, "text": printed.getvalue()})
    return [nbformat.from_dict(output) for output in outputs]
