import json
import os
import re
import shutil
import signal
import site
import subprocess
import sys
from pathlib import Path

import jupytext
import nbformat
import papermill
import pytest

from reelib.jobs import command as cli

ROOT, BIN = Path(__file__).parents[2], Path(sys.executable).parent
MODELS = ROOT / "tests" / "models"
PREDICT = ["run", "predict", "-p", "model", str(MODELS / "ColorSensor.reelib")]
PREDICT += ["-p", "table", str(MODELS / "photos.csv")]
RESULTS = {"simulate": "profiles.csv", "predict": "predictions.csv", "advise": "advice.csv"}


@pytest.mark.parametrize("job", cli.JOBS)
def test_each_job_runs_on_its_example(job, tmp_path, monkeypatch, capsys):
    # A registered kernel of the same name must not be the one that runs.
    (tmp_path / "kernels/python3").mkdir(parents=True)
    spec = {"argv": ["false"], "display_name": "other", "language": "python"}
    (tmp_path / "kernels/python3/kernel.json").write_text(json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    out = tmp_path / "结果 {1}"
    assert cli.main(["run", job, "--out", str(out)]) == 0
    assert (out / RESULTS.get(job, "model.reelib")).stat().st_size
    page = (out / "report.html").read_text("utf-8")
    assert '</h1><p class="answer">Simulated example.' in page
    assert "Simulated example." in capsys.readouterr().out
    assert (
        not re.search(r'<script|<link|src="(?!data:)|import ', page) and str(tmp_path) not in page
    )
    cells = nbformat.read(out / f"{job}.ipynb", 4).cells
    assert not [o for cell in cells for o in cell.get("outputs", ()) if o.get("name") == "stderr"]


@pytest.mark.parametrize("job", cli.JOBS)
def test_papermill_and_the_listing_see_every_parameter(job, tmp_path):
    notebook = jupytext.read(cli.source(job))
    nbformat.write(notebook, tmp_path / "job.ipynb")
    [cell] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    names = re.findall(r"^\w+", cell.source, re.M)
    assert list(papermill.inspect_notebook(tmp_path / "job.ipynb")) == names
    assert list(cli.parameters(job)) == names
    assert all(name in cli.describe() and name in cli.describe(job) for name in names)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("simulat", "did you mean simulate?"),
        ("simulate -p n_stage 60", "did you mean n_stages?"),
        ("simulate -p feed_stge 30", "did you mean feed_stage?"),
        ("simulate -p n_stages 60.5", "whole number"),
        ("simulate -p n_stages 6 -p n_stages 7", "twice"),
        ("simulate -p beta_Nd_Pr 1,5", "a number"),
        ("simulate -p cases absent.csv", "no file 'absent.csv'"),
        ("advise -p purity nan", "a number"),
        ("fit-cascade -p model hybird", "did you mean hybrid?"),
    ],
)
def test_a_bad_parameter_is_rejected_before_starting(arguments, message, capsys):
    assert cli.main(["run", *arguments.split()]) == 1
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out


def test_a_column_given_as_a_parameter_is_a_constant():
    values = cli.checked("simulate", [("feed_stage", "30"), ("n_stages", "60")])
    assert values == {"n_stages": 60, "constants": "feed_stage=30.0"}


def test_a_failure_is_one_line_and_keeps_earlier_results(tmp_path, capfd):
    (tmp_path / "predictions.csv").write_text("earlier")
    (tmp_path / "t.csv").write_text("Title\nphoto,width\na.jpg,ten\n")
    assert cli.main([*PREDICT[:-1], str(tmp_path / "t.csv"), "--out", str(tmp_path)]) == 1
    assert re.fullmatch("reelib: t.csv, row 3, column width: 'ten' .*\n", capfd.readouterr().err)
    assert sorted(os.listdir(tmp_path)) == ["predictions.csv", "t.csv"]
    assert (tmp_path / "predictions.csv").read_text() == "earlier"


@pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")
def test_an_interrupted_run_keeps_earlier_results(tmp_path):
    (tmp_path / "model.reelib").write_text("earlier")
    command = [BIN / "reelib", "run", "fit-photos", "-p", "folds", "40", "--out", tmp_path]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        assert any("Validating" in line for line in job.stdout)
        job.send_signal(signal.SIGINT)
        error = job.communicate(timeout=60)[1]
    assert job.returncode and error.startswith("reelib: ") and error.count("\n") == 1
    assert (tmp_path / "model.reelib").read_text() == "earlier"


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installed_outside_the_checkout(route, tmp_path):
    def call(*command, cwd=tmp_path):
        subprocess.run(command, cwd=cwd, check=True)

    project, uv = tmp_path / "project", BIN / "uv"
    for folder in ("reelib", "book/jobs"):
        shutil.copytree(ROOT / folder, project / folder, ignore=shutil.ignore_patterns("__py*"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    if route == "wheel":
        call(uv, "build", "--no-build-isolation", "-p", sys.executable, cwd=project)
        [source] = project.glob("dist/*.whl")
    else:
        call("git", "init", "-q", cwd=project)
        call("git", "add", ".", cwd=project)
        call("git", "-c", "user.name=t", "-c", "user.email=t@t", "commit", "-qm", "t", cwd=project)
        source = f"git+{project.as_uri()}"
    call(uv, "venv", "-p", sys.executable, "env")
    # The dependencies are borrowed from this environment, but not its link to the checkout.
    [packages] = tmp_path.glob("env/**/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    call(uv, "pip", "install", "-p", "env", "--no-deps", "--no-build-isolation", source)
    shutil.rmtree(project)
    call(tmp_path / "env" / BIN.name / "reelib", *PREDICT)
    assert "nd_percent_predicted" in (tmp_path / "predict-results/predictions.csv").read_text()
    assert sorted(path.stem for path in packages.glob("reelib/jobs/*.py")) == sorted(cli.JOBS)
