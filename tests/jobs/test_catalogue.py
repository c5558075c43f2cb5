"""What must hold for every job. A new job is tested here without being listed."""

import ast
import re

import jupytext
import nbformat
import papermill
import pytest

from reelib.jobs import catalogue
from reelib.jobs import command as cli

pytestmark = pytest.mark.parametrize(
    "job", sorted(path.stem for path in catalogue.NOTEBOOKS.glob("*.py"))
)


def test_a_job_runs_on_its_example(job, tmp_path, capsys):
    out = tmp_path / "结果 {1}"
    assert cli.main(["run", job, "--out", str(out), "--traceback"]) == 0
    assert "Simulated example." in capsys.readouterr().out
    page = (out / "report.html").read_text("utf-8")
    assert '</h1><p class="answer">Simulated example.' in page
    assert not re.search(r'<script|<link|src="(?!data:)', page) and str(tmp_path) not in page
    listed = re.findall('<dt><a href="(.+?)"', page)
    assert listed and all((out / name).stat().st_size for name in listed)
    text = re.sub("<[^>]*>", " ", page.partition("<body>")[2])
    assert not re.search(r"\de[-+]\d|\bdummy\b|\bnan\b", text)
    outputs = [
        o for c in nbformat.read(out / f"{job}.ipynb", 4).cells for o in c.get("outputs", ())
    ]
    assert not [output for output in outputs if output.get("name") == "stderr"]
    assert re.match('(?s)<p class="answer">.*Open the report', outputs[-1].data["text/html"])


def test_the_first_cell_agrees_with_the_declaration(job, tmp_path):
    kind = catalogue.parameters(job)
    nbformat.write(jupytext.read(catalogue.source(job)), tmp_path / "job.ipynb")
    seen = papermill.inspect_notebook(tmp_path / "job.ipynb")
    assert kind.job == job
    assert list(seen) == list(kind.declarations()) == catalogue.parameter_names(job)
    assert kind(**{name: ast.literal_eval(it["default"]) for name, it in seen.items()}) == kind()
    assert all(name in cli.list_jobs() and name in cli.describe(job) for name in seen)


def test_no_later_cell_changes_a_parameter(job):
    """If one did, running the cells again would take the example's files for the user's."""
    lines = ast.parse(catalogue.source(job).read_text("utf-8")).body
    nodes = [n for line in lines if not isinstance(line, ast.AnnAssign) for n in ast.walk(line)]
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    bound |= {n.asname or n.name for n in nodes if isinstance(n, ast.alias)}
    assert "report" in bound and not bound & set(catalogue.parameter_names(job))
