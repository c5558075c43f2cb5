import os
import warnings
import zipfile
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from reelib.display import recording
from reelib.jobs import parameters
from reelib.jobs.report import Report
from tests.jobs.running import words


@dataclass(frozen=True, kw_only=True)
class First(parameters.JobParameters):
    job = "first"
    writes = {"model.reelib": "The model.", "advice.csv": "The advice."}

    table: str = parameters.file("a table")
    purity: float = parameters.fraction("of both products", 0.999)


class Second(First):
    job = "second"


def finish(given, **files):
    report = Report(given)
    report.answer("Done.")
    report.finish({name.replace("_", "."): text for name, text in files.items()})
    return (report.folder / "report.html").read_text("utf-8")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_job_replaces_its_own_results_and_no_other_s(tmp_path):
    finish(First(out=tmp_path), model_reelib="old", advice_csv="old")
    earlier = contents(tmp_path)
    with pytest.raises(ValueError, match="holds the results of 'first'; choose another"):
        Report(Second(out=tmp_path))
    assert contents(tmp_path) == earlier
    finish(First(out=tmp_path), model_reelib="new")
    assert contents(tmp_path).keys() == {"model.reelib", "report.html"}
    assert contents(tmp_path)["model.reelib"] == b"new"


def test_a_model_with_no_report_is_not_replaced(tmp_path):
    zipfile.ZipFile(tmp_path / "model.reelib", "w").close()
    with pytest.raises(ValueError, match="a model with no report"):
        Report(First(out=tmp_path))


def test_an_input_is_not_replaced(tmp_path):
    (tmp_path / "advice.csv").touch()
    with pytest.raises(ValueError, match="overwrite its input"):
        Report(First(table=tmp_path / "advice.csv", out=tmp_path))


def test_a_result_that_cannot_be_written_leaves_all_the_earlier_ones(tmp_path):
    finish(First(out=tmp_path), model_reelib="old", advice_csv="old")
    earlier = contents(tmp_path)
    with pytest.raises((ValueError, TypeError)):
        finish(First(out=tmp_path, purity=0.9), advice_csv="new", model_reelib=object())
    assert contents(tmp_path) == earlier


def test_a_folder_that_cannot_be_written_is_refused_before_the_work(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="is a file"):
        Report(First(out=tmp_path / "file" / "results"))

    def refuse(**_):  # file modes do not bind root, as whom tests may run
        raise PermissionError(13, os.strerror(13))

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    with pytest.raises(ValueError, match="cannot be written in .*: Permission denied"):
        Report(First(out=tmp_path / "new" / "results"))


def test_the_report_lists_its_settings_and_files(tmp_path):
    (tmp_path / "today.csv").touch()
    page = finish(First(table=tmp_path / "today.csv", out=tmp_path / "out"), advice_csv="")
    assert "table = today.csv a table purity = 0.999 (default) of both products" in words(page)
    assert "advice.csv The advice." in words(page) and "model.reelib" not in page
    assert str(tmp_path) not in page


def test_cells_run_again_repeat_nothing_and_text_stays_text(tmp_path):
    report = Report(First(out=tmp_path))
    for attempt in ("first", "second"):
        with report.noting_warnings():
            warnings.warn("Look <here>.", stacklevel=1)
        report.section("<i>Products")
        report.table(pd.DataFrame({"<b>": ["<script>", attempt]}), "<u>")
        plt.plot([1, len(attempt)])
        report.figure("A line.", '"><script>')
        report.gallery([(np.zeros((4, 4, 3), np.uint8), ["<script>.jpg"])], "Photos.")
        report.answer("<em>")
        report.finish({})
    page = (tmp_path / "report.html").read_text("utf-8")
    assert [words(page).count(text) for text in ("Look <here>.", "<i>Products", "A line.")] == [
        1
    ] * 3
    assert "second |" in words(page) and "first |" not in words(page)
    assert not [tag for tag in ("<script", "<b>", "<i>", "<u>", "<em>", "<here>") if tag in page]


def test_a_huge_table_is_cut_and_says_so(tmp_path):
    report = Report(First(out=tmp_path))
    report.table(pd.DataFrame(np.ones((100, 577))), "Wide.")
    report.finish({})
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<td") == 20 * 18 and "20 of 100 rows" in page and "18 of 577 columns" in page


@pytest.mark.parametrize(
    ("out", "link"), [("my results", "my%20results/report.html"), ("../away", "data:")]
)
def test_the_notebook_ends_with_the_answer_and_a_link(tmp_path, monkeypatch, out, link):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    outputs = []
    with recording(outputs):
        finish(First(out=out))
    [shown] = [output["data"]["text/html"] for output in outputs]
    assert "Done." in shown and f'href="{link}' in shown
