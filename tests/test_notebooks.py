"""Every chapter runs through papermill with small parameters. test_jobs.py runs the jobs."""

from pathlib import Path

import jupytext
import nbformat
import papermill
import pytest

from tools import notebook

BOOK = Path(__file__).parents[1] / "book"
CHAPTERS = sorted(path for path in BOOK.rglob("*.py") if path.parent.name not in ("kit", "jobs"))
SOURCE = (BOOK / "cascade" / "hybrid.py").read_text(encoding="utf-8")


@pytest.mark.parametrize("source", CHAPTERS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_chapter_runs(source, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # or each worker would import TensorFlow too
    start = tmp_path / "chapter.ipynb"
    jupytext.write(jupytext.read(source), start)
    assert "quick" in papermill.inspect_notebook(start)
    run = notebook.run(start, None, quick=True)
    assert any(cell.get("outputs") for cell in run.cells)


def test_an_edit_to_the_prose_leaves_the_code_alone(tmp_path):
    source, target = tmp_path / "chapter.py", tmp_path / "code.ipynb"
    source.write_text(SOURCE, encoding="utf-8")
    notebook.code(source, target)
    written = target.stat().st_mtime_ns
    source.write_text(SOURCE + "\n# %% [markdown]\n# One more thought.\n", encoding="utf-8")
    notebook.code(source, target)
    assert target.stat().st_mtime_ns == written
    source.write_text(SOURCE + "\n# %%\nprint(1)\n", encoding="utf-8")
    notebook.code(source, target)
    assert "print(1)" in target.read_text(encoding="utf-8")


def test_an_edit_to_the_paired_notebook_reaches_the_source(tmp_path):
    source = tmp_path / "chapter.py"
    (tmp_path / "jupytext.toml").write_bytes((BOOK / "jupytext.toml").read_bytes())
    source.write_text(SOURCE, encoding="utf-8")
    paired = jupytext.read(source)
    paired.metadata.pop("jupytext")
    paired.cells.append(nbformat.v4.new_code_cell("print(1)"))
    nbformat.write(paired, source.with_suffix(".ipynb"))
    notebook.sync(source)
    assert source.read_text(encoding="utf-8") == SOURCE + "\n# %%\nprint(1)\n"
