"""The steps that take a chapter from its `.py` source to a notebook with outputs.

`code` keeps only the code cells, and leaves its file untouched if they are unchanged, so that make
reruns nothing after an edit to the prose. `merge` puts the outputs back under the present prose.
"""

import sys
from pathlib import Path

import jupytext
import nbformat

KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}


def code(source: Path, target: Path) -> None:
    cells = [
        nbformat.v4.new_code_cell(cell.source, id=str(i), metadata=_parameters_tag(cell))
        for i, cell in enumerate(_code_cells(jupytext.read(source)))
    ]
    text = nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL}))
    if not target.exists() or target.read_text(encoding="utf-8") != text:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8")


def merge(source: Path, executed: Path, target: Path) -> None:
    notebook, run = jupytext.read(source), nbformat.read(executed, as_version=4)
    results = [cell for cell in _code_cells(run) if "injected-parameters" not in cell.metadata.tags]
    for cell, result in zip(_code_cells(notebook), results, strict=True):
        noise = [output.text for output in result.outputs if output.get("name") == "stderr"]
        if noise:
            sys.exit(f"{source}: a cell warned or wrote to stderr:\n{noise[0]}")
        cell.outputs, cell.execution_count = result.outputs, result.execution_count
        for output in cell.outputs:
            # myst-nb looks for a figure's description in the cell's metadata, not the output's.
            if alt := output.get("metadata", {}).get("image/png", {}).get("alt"):
                cell.metadata["mystnb"] = {"image": {"alt": alt}}
    notebook.metadata.update(kernelspec=KERNEL, language_info=run.metadata.language_info)
    nbformat.write(notebook, target)


def _code_cells(notebook: nbformat.NotebookNode) -> list[nbformat.NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _parameters_tag(cell: nbformat.NotebookNode) -> dict[str, list[str]]:
    return {"tags": [tag for tag in cell.metadata.get("tags", ()) if tag == "parameters"]}


if __name__ == "__main__":
    {"code": code, "merge": merge}[sys.argv[1]](*map(Path, sys.argv[2:]))
