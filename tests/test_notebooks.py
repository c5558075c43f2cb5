"""Every chapter runs at its small size. tests/jobs/test_catalogue.py runs the jobs.

They run in this process, so that TensorFlow is imported once. One also runs through papermill.
"""

import jupytext
import matplotlib
import matplotlib.pyplot as plt
import pytest

from book.kit.computed import METADATA_KEY, ROLE, formatted
from reelib.display import recording
from tools.book import notebooks, runs, source

CHAPTERS = [name for name in notebooks() if not name.startswith("jobs/")]


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_runs_and_computes_what_its_prose_quotes(name, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # or each worker would import TensorFlow too
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    cells = runs.code_cells(jupytext.read(source(name)))
    namespace, outputs = {"__name__": "__main__"}, []
    with recording(outputs), matplotlib.rc_context():
        for number, cell in enumerate(cells, 1):
            exec(compile(cell.source, f"{name}, cell {number}", "exec"), namespace)
            if "parameters" in cell.metadata.get("tags", ()):
                assert namespace["quick"] is False
                namespace["quick"] = True
    plt.close("all")
    assert namespace["quick"] and outputs
    computed = {k: v for it in outputs for k, v in it["metadata"].get(METADATA_KEY, {}).items()}
    assert all(
        formatted(quote, computed) for quote in ROLE.findall(source(name).read_text("utf-8"))
    )


def test_papermill_sets_a_chapter_s_parameters():
    done = runs.execute(jupytext.read(source("reference/speed")), {"quick": True})
    assert any("quick = True" in cell.source for cell in done.cells)
    assert any(cell.get("outputs") for cell in done.cells)
