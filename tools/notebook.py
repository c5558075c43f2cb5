"""The steps that take a chapter from its `.py` source to a notebook with outputs.

`sync` carries edits made to an `.ipynb` back to its source. `code` keeps only the code cells, and
leaves its file untouched if they are unchanged, so that make reruns nothing after an edit to the
prose. `run` executes them. `merge` puts the outputs back under the present prose.
"""

import base64
import sys
import tempfile
from pathlib import Path

# As in the command: this optional grammar would add a second to each step of a build.
sys.modules.setdefault("rfc3987_syntax", None)

import jupytext
import nbformat
import papermill
from jupytext.config import load_jupytext_config
from nbformat import NotebookNode
from traitlets.config import Config

# Appended to each run, so that make learns which modules the notebook depends on.
LIST_MODULES = """import sys
packages = [module for name, module in sys.modules.items() if name.startswith(("reelib", "book."))]
print(*(module.__file__ for module in packages if module.__file__), sep="\\n")"""
# As it shuts down, a kernel sometimes logs that one of its own tasks was still pending.
QUIET_KERNEL = [
    "--IPKernelApp.log_level=CRITICAL",
    "--IPKernelApp.exec_lines=__import__('logging').getLogger('asyncio').setLevel('CRITICAL')",
]
SOLUTION = {"code_prompt_show": "Show the solution", "code_prompt_hide": "Hide the solution"}


def sync(*sources: Path) -> None:
    for source in sources:
        paired = source.with_suffix(".ipynb")
        if paired.exists() and paired.stat().st_mtime > source.stat().st_mtime:
            edited = nbformat.read(paired, as_version=4)
            if _inputs(edited) != _inputs(jupytext.read(source)):
                config = load_jupytext_config(str(source))
                jupytext.write(edited, source, fmt="py:percent", config=config)


def code(source: Path, target: Path) -> None:
    notebook = jupytext.read(source)
    cells = [
        nbformat.v4.new_code_cell(cell.source, id=f"cell-{i}", metadata=_parameters_tag(cell))
        for i, cell in enumerate(_code_cells(notebook))
    ]
    cells.append(nbformat.v4.new_code_cell(LIST_MODULES, id="modules"))
    metadata = {"kernelspec": notebook.metadata.kernelspec}
    text = nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata=metadata))
    if not target.exists() or target.read_text(encoding="utf-8") != text:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8")


def run(start: Path, target: Path | None, **parameters: object) -> NotebookNode:
    # Kernels that start together can race for a TCP port, but not for a private socket.
    with tempfile.TemporaryDirectory() as folder:
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{folder}/kernel"}})
        quiet = {"progress_bar": False, "request_save_on_cell_execute": False}
        return papermill.execute_notebook(
            start,
            target,
            parameters,
            cwd=folder,
            config=config,
            extra_arguments=QUIET_KERNEL,
            **quiet,
        )


def merge(source: Path, executed: Path, target: Path) -> None:
    notebook, done = jupytext.read(source), nbformat.read(executed, as_version=4)
    *results, modules = _code_cells(done)
    for cell, result in zip(_code_cells(notebook), results, strict=True):
        cell.outputs, cell.execution_count = result.outputs, result.execution_count
        if "hide-cell" in cell.metadata.get("tags", ()):
            cell.metadata["mystnb"] = dict(SOLUTION)
        for output in cell.outputs:
            if output.get("name") == "stderr":
                sys.exit(f"{source}: a cell warned or wrote to stderr:\n{output.text}")
            # myst-nb looks for a figure's description in the cell's metadata, not the output's.
            if alt := output.get("metadata", {}).get("image/png", {}).get("alt"):
                cell.metadata.setdefault("mystnb", {})["image"] = {"alt": alt}
    notebook.metadata.language_info = done.metadata.language_info
    notebook.metadata.pop("jupytext", None)
    nbformat.write(notebook, target)
    files = "".join(output.text for output in modules.outputs).split("\n")
    used = " ".join(Path(file).relative_to(Path.cwd()).as_posix() for file in files if file)
    executed.with_suffix(".d").write_text(f"{executed}: {used}\n{used}:\n" if used else "")


def figure(executed: Path, target: Path) -> None:
    """Save a notebook's first figure."""
    cells = _code_cells(nbformat.read(executed, as_version=4))
    shown = [output.get("data", {}) for cell in cells for output in cell.outputs]
    target.write_bytes(base64.b64decode(next(d["image/png"] for d in shown if "image/png" in d)))


def _inputs(notebook: NotebookNode) -> list[tuple]:
    return [(cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in notebook.cells]


def _code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _parameters_tag(cell: NotebookNode) -> dict[str, list[str]]:
    return {"tags": [tag for tag in cell.metadata.get("tags", ()) if tag == "parameters"]}


if __name__ == "__main__":
    steps = {step.__name__: step for step in (sync, code, run, merge, figure)}
    try:
        steps[sys.argv[1]](*map(Path, sys.argv[2:]))
    except papermill.PapermillExecutionError as error:
        sys.exit(f"{sys.argv[2]}: {error}")
