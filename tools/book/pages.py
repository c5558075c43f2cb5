"""A notebook's present prose with its run's outputs: as a page of the book, or for JupyterLab."""

import base64
import re

import jupytext
import nbformat
from nbformat import NotebookNode

from book.kit.computed import METADATA_KEY
from tools.book import prose, source
from tools.book.runs import BuildError, code_cells, run_path

_SOLUTION = {"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"}
# A job's last output links to its report, which the build does not keep.
_REPORT_LINK = re.compile('<p class="report-link">.*?</p>')


def for_the_book(name: str) -> NotebookNode:
    """The page that Sphinx renders."""
    notebook, computed = _with_outputs(name)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            try:
                cell.source = prose.for_the_book(cell.source, computed)
            except KeyError as error:
                raise BuildError(f"book/{name}.py quotes {error}, which it never glues") from None
            except ValueError as error:
                raise BuildError(f"book/{name}.py quotes a value wrongly: {error}") from None
        if "hide-cell" in cell.metadata.get("tags", ()):
            cell.metadata["mystnb"] = dict(_SOLUTION)
        for output in cell.get("outputs", ()):
            # myst-nb looks for a figure's description in the cell's metadata, not the output's.
            if alt := output.get("metadata", {}).get("image/png", {}).get("alt"):
                cell.metadata.setdefault("mystnb", {})["image"] = {"alt": alt}
    return notebook


def for_jupyterlab(name: str, with_outputs: bool) -> NotebookNode:
    """The notebook that a reader downloads, or opens with `make lab`."""
    notebook, computed = _with_outputs(name) if with_outputs else (_read(name), {})
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = prose.for_jupyterlab(cell.source, computed, source(name).parent)
        if "hide-cell" in cell.metadata.get("tags", ()):
            cell.metadata["jupyter"] = {"source_hidden": True, "outputs_hidden": True}
    return notebook


def first_figure(name: str) -> bytes:
    """The PNG of a notebook's first figure."""
    cells = nbformat.read(run_path(name), as_version=4).cells
    shown = (output.get("data", {}) for cell in cells for output in cell.outputs)
    return base64.b64decode(next(data["image/png"] for data in shown if "image/png" in data))


def _read(name: str) -> NotebookNode:
    notebook = jupytext.read(source(name))
    notebook.metadata.pop("jupytext", None)
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
    return notebook


def _with_outputs(name: str) -> tuple[NotebookNode, dict[str, str]]:
    """The notebook with its outputs, and apart from them the values that it hands to its prose."""
    notebook, done = _read(name), nbformat.read(run_path(name), as_version=4)
    notebook.metadata.language_info = done.metadata.language_info
    computed: dict[str, str] = {}
    for count, (cell, result) in enumerate(zip(code_cells(notebook), done.cells, strict=True), 1):
        cell.execution_count = count
        for output in result.outputs:
            if METADATA_KEY in output.get("metadata", ()):
                computed |= output.metadata[METADATA_KEY]
                continue
            if "text/html" in output.get("data", ()):
                output.data["text/html"] = _REPORT_LINK.sub("", output.data["text/html"])
            cell.outputs.append(output)
    return notebook, computed
