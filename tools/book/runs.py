"""Execute the notebooks through papermill, each only if something that it read has changed."""

import hashlib
import json
import re
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import jupytext
import nbformat
import papermill
from nbformat import NotebookNode
from traitlets.config import Config

from tools.book import BUILD, ROOT, source

# Chapters that train a network take longest. Started first, they leave no core idle at the end.
_TRAINS_A_NETWORK = re.compile("SAEMBDFFN|MRABCNN|reelib.papers")
_KERNEL_OPTIONS = [
    # As it shuts down, a kernel sometimes logs that one of its own tasks was still pending.
    "--IPKernelApp.log_level=CRITICAL",
    "--IPKernelApp.exec_lines=__import__('logging').getLogger('asyncio').setLevel('CRITICAL')",
    "--HistoryManager.enabled=False",
]
_FOLDERS_READ = ("reelib/", "book/kit/", "studies/", "tools/", "_toc.yml")
# These two cells stand around a notebook's own, to learn which files it reads.
_WATCH_FILES = """import sys as _sys
_opened = set()
_sys.addaudithook(lambda event, given: event == "open" and _opened.add(str(given[0])))"""
_LIST_FILES = """_ours = ("reelib", "book.", "studies", "tools.")
_loaded = [module for name, module in _sys.modules.items() if name.startswith(_ours)]
print(*_opened, *(getattr(module, "__file__", "") for module in _loaded), sep="\\n")"""


class BuildError(Exception):
    """A notebook failed, or broke a rule of the book."""


def run_path(name: str) -> Path:
    """Where a notebook's executed code cells are kept."""
    return BUILD / "run" / f"{name}.ipynb"


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def is_current(name: str, parameters: Mapping[str, object] | None = None) -> bool:
    """Whether a notebook's run still stands. An edit to its prose does not end that."""
    if not run_path(name).exists():
        return False
    record = json.loads(run_path(name).read_text("utf-8"))["metadata"].get("build")
    return bool(record) and record["digest"] == _digest(name, record["files"], parameters or {})


def run_all(names: Sequence[str], workers: int, **parameters: object) -> None:
    """Run the notebooks that are out of date, and say how far along that is."""
    stale = [name for name in names if not is_current(name, parameters)]
    stale.sort(key=lambda name: not _TRAINS_A_NETWORK.search(source(name).read_text("utf-8")))
    started, failures = time.monotonic(), []
    print(f"Notebooks to run: {len(stale)} of {len(names)}", flush=True)
    with ProcessPoolExecutor(workers) as pool:
        try:
            jobs = {pool.submit(run, name, parameters): name for name in stale}
            for finished, job in enumerate(as_completed(jobs), 1):
                minutes, seconds = divmod(round(time.monotonic() - started), 60)
                outcome = "FAILED" if job.exception() else f"{job.result():.0f} s"
                count = f"[{finished:2}/{len(stale)}]"
                print(f"{count} {minutes}:{seconds:02}  {jobs[job]}, {outcome}", flush=True)
                if job.exception():
                    failures.append(f"book/{jobs[job]}.py: {job.exception()}")
        finally:
            pool.shutdown(cancel_futures=True)
    if failures:
        raise BuildError("\n\n".join(failures))


def run(name: str, parameters: Mapping[str, object]) -> float:
    """Execute one notebook's code cells and keep them. Give the seconds that it took."""
    started = time.monotonic()
    original = jupytext.read(source(name))
    cells = [_bare(cell) for cell in code_cells(original)]
    cells = [
        nbformat.v4.new_code_cell(_WATCH_FILES),
        *cells,
        nbformat.v4.new_code_cell(_LIST_FILES),
    ]
    metadata = {"kernelspec": original.metadata.kernelspec}
    done = execute(nbformat.v4.new_notebook(cells=cells, metadata=metadata), parameters)
    _, *cells, listing = done.cells
    done.cells = [cell for cell in cells if "injected-parameters" not in cell.metadata.tags]
    for output in (output for cell in done.cells for output in cell.outputs):
        if output.get("name") == "stderr":
            raise BuildError(f"a cell warned or wrote to stderr:\n{output.text}")
    files = _project_files("".join(output.text for output in listing.outputs).splitlines())
    done.metadata.build = {"files": files, "digest": _digest(name, files, parameters)}
    run_path(name).parent.mkdir(parents=True, exist_ok=True)
    draft = run_path(name).with_suffix(".part")
    nbformat.write(done, draft)
    draft.replace(run_path(name))
    return time.monotonic() - started


def execute(notebook: NotebookNode, parameters: Mapping[str, object]) -> NotebookNode:
    """Run a notebook through papermill, in a folder that is then thrown away."""
    with tempfile.TemporaryDirectory() as folder:
        # Kernels that start together can race for a TCP port, but not for a private socket.
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{folder}/kernel"}})
        try:
            return papermill.execute_notebook(
                notebook,
                None,
                dict(parameters),
                cwd=folder,
                config=config,
                extra_arguments=_KERNEL_OPTIONS,
                progress_bar=False,
                request_save_on_cell_execute=False,
            )
        except papermill.PapermillExecutionError as error:
            raise BuildError(str(error)) from None


def _bare(cell: NotebookNode) -> NotebookNode:
    tags = [tag for tag in cell.metadata.get("tags", ()) if tag == "parameters"]
    return nbformat.v4.new_code_cell(cell.source, metadata={"tags": tags})


def _project_files(opened: Iterable[str]) -> list[str]:
    """The project's own files among those that a run opened."""
    found = {"constraints.txt"}
    for path in (Path(text) for text in opened if text.startswith(f"{ROOT}/")):
        relative = path.relative_to(ROOT).as_posix()
        if relative.startswith("data/"):
            # A notebook may read every file of a folder, so a new one there counts too.
            found.add(relative if path.parent == ROOT / "data" else f"{Path(relative).parent}/*")
        elif relative.startswith(_FOLDERS_READ):
            found.add(relative)
    return sorted(name for name in found if "__pycache__" not in name)


def _digest(name: str, patterns: Iterable[str], parameters: Mapping[str, object]) -> str:
    code = [cell.source for cell in code_cells(jupytext.read(source(name)))]
    digest = hashlib.sha256(json.dumps([code, dict(parameters)]).encode())
    for path in (path for pattern in patterns for path in sorted(ROOT.glob(pattern))):
        digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()
