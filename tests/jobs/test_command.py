import os
import re
import shutil
import signal
import site
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest

from reelib.jobs import catalogue, console
from reelib.jobs import command as cli

ROOT, BIN = Path(__file__).parents[2], Path(sys.executable).parent
MODELS = ROOT / "tests" / "models"
PREDICT = ["run", "predict", "-p", "model", str(MODELS / "ColorSensor.reelib")]
PREDICT += ["-p", "table", str(MODELS / "photos.csv")]
posix = pytest.mark.skipif(os.name == "nt", reason="sends a POSIX signal")


def test_the_version(capsys):
    assert cli.main(["--version"]) == 0
    assert capsys.readouterr().out == f"reelib {version('reelib')}\n"


def test_the_list_of_jobs_imports_no_model():
    script = "import sys; from reelib.jobs.command import main; main(['run']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {*catalogue.jobs()} <= {*printed} and not {"numba", "sklearn"} & {*printed}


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
    given = cli.checked("simulate", [("feed_stage", "30"), ("n_stages", "60")])
    assert (given.n_stages, given.constants) == (60, "feed_stage=30.0")


def test_a_failure_is_one_line_and_keeps_earlier_results(tmp_path, capfd):
    (tmp_path / "predictions.csv").write_text("earlier")
    (tmp_path / "t.csv").write_text("Title\nphoto,width\na.jpg,ten\n")
    assert cli.main([*PREDICT[:-1], str(tmp_path / "t.csv"), "--out", str(tmp_path)]) == 1
    assert re.fullmatch("reelib: t.csv, row 3, column width: 'ten' .*\n", capfd.readouterr().err)
    assert sorted(os.listdir(tmp_path)) == ["predictions.csv", "t.csv"]
    assert (tmp_path / "predictions.csv").read_text() == "earlier"


def test_a_console_that_cannot_print_chinese(tmp_path):
    command = [BIN / "reelib", "run", "simulate", "--out", tmp_path / "结果"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"") and rb"\u7ed3" in done.stdout
    assert (tmp_path / "结果" / "report.html").exists()


@posix
@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN], ids=["front", "background"])
def test_an_interrupted_run_keeps_earlier_results(inherited, tmp_path):
    (tmp_path / "model.reelib").write_text("earlier")
    command = [BIN / "reelib", "run", "fit-photos", "-p", "folds", "40", "--out", tmp_path]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, inherited),
    ) as job:
        assert any("Validating" in line for line in job.stdout)
        job.send_signal(signal.SIGINT)
        error = job.communicate(timeout=60)[1]
    assert job.returncode and error.startswith("reelib: ") and error.count("\n") == 1
    assert (tmp_path / "model.reelib").read_text() == "earlier"


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_that_a_library_swallows_or_renames_still_stops_the_job(number):
    with pytest.raises(KeyboardInterrupt), console.attached():
        with suppress(KeyboardInterrupt):
            signal.raise_signal(number)
        try:
            for _ in range(3000):
                time.sleep(0.01)
        except KeyboardInterrupt:
            raise ImportError("as a half-loaded extension reports it") from None
        pytest.fail("the job ran on")


@posix
def test_an_interrupt_while_the_results_are_put_in_place_is_too_late():
    before, steps = signal.getsignal(signal.SIGINT), []
    with console.attached():
        console.point_of_no_return()
        signal.raise_signal(signal.SIGINT)
        steps.append("finished")
    assert steps and signal.getsignal(signal.SIGINT) is before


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
    installed = tmp_path / "env" / BIN.name / "reelib"
    subprocess.run(
        [installed, *PREDICT], cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}, check=True
    )
    assert "nd_percent_predicted" in (tmp_path / "predict-results/predictions.csv").read_text()
    assert (
        sorted(path.stem for path in packages.glob("reelib/jobs/notebooks/*.py"))
        == catalogue.jobs()
    )
