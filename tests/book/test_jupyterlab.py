"""What `make lab` opens, used in JupyterLab itself. `make check-pages` runs these."""

import os
import re
import secrets
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from reelib.jobs import catalogue
from tools.book import browser, lab, runs

pytestmark = pytest.mark.pages
PATIENCE = 90_000  # milliseconds


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    copies = tmp_path_factory.mktemp("lab")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "is_current", lambda name: False)  # as before the first build
        lab.refresh(copies)
    return copies


@pytest.fixture(scope="module")
def open_notebook(folder, tmp_path_factory):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    home = tmp_path_factory.mktemp("home")
    command = [sys.executable, "-m", "jupyterlab", folder, "--no-browser", "--allow-root"]
    command += [f"--port={port}", "--ip=127.0.0.1", f"--IdentityProvider.token={token}"]
    # With these, it asks no outside server for updates or extensions.
    command += ["--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    log = (home / "log").open("w")
    server = subprocess.Popen(command, env=os.environ | {"HOME": str(home)}, stderr=log)
    try:
        while "is running at" not in (home / "log").read_text():
            with pytest.raises(subprocess.TimeoutExpired):
                server.wait(0.2)
        with browser.chromium() as chromium:

            def open_notebook(name):
                page = chromium.new_page(viewport={"width": 1280, "height": 900})
                page.set_default_timeout(PATIENCE)
                page.goto(f"http://127.0.0.1:{port}/lab/tree/{name}.ipynb?token={token}&reset")
                page.get_by_text("| Idle").wait_for()
                return page

            yield open_notebook
    finally:
        server.terminate()
        server.wait()
        log.close()


def run_all(page):
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()


def fill_in(page, **values):
    """Retype the first cell, with these values in place of the defaults."""
    editor = page.locator(".jp-CodeCell .cm-content").first
    editor.scroll_into_view_if_needed()
    names = catalogue.parameter_names("simulate")
    editor.fill("\n".join(f"{n} = {v!r}" for n, v in (dict.fromkeys(names, "") | values).items()))


def test_the_prose_gets_its_numbers_from_run_all(open_notebook):
    page = open_notebook("cascade/process")
    opening = page.locator(".jp-MarkdownCell .jp-RenderedMarkdown").first
    expect(opening).to_contain_text("…")
    run_all(page)
    page.get_by_text("| Busy").wait_for()
    page.get_by_text("| Idle").wait_for()
    values = page.locator("span[title^='Computed: ']")
    expect(values.filter(has_text="…")).to_have_count(0, timeout=PATIENCE)
    assert re.search(r"\d", values.first.text_content())
    assert not re.search(
        "{glue|{cite", " ".join(page.locator(".jp-RenderedMarkdown").all_text_contents())
    )


def test_a_job_refuses_in_one_line_then_ends_with_its_answer(open_notebook, folder):
    tracked = catalogue.source("simulate").read_bytes()
    page = open_notebook("jobs/simulate")
    error = page.locator("[data-mime-type$='jupyter.stderr'], [data-mime-type$='jupyter.error']")
    for values, message in [({"cases": "absent.csv"}, "no file"), ({"n_stage": 5}, "n_stages?")]:
        fill_in(page, **values)
        run_all(page)
        expect(error).to_contain_text(message, timeout=PATIENCE)
        expect(error).to_be_in_viewport()
        assert len(error.inner_text().strip().splitlines()) == 1

    fill_in(page, n_stages=44, out="mine")
    run_all(page)
    link = page.get_by_role("link", name="Open the report")
    expect(link).to_be_in_viewport(timeout=PATIENCE)
    expect(page.locator("p.answer")).to_contain_text("44 ideal stages")
    page.keyboard.press("Control+s")
    page.get_by_text("Saving completed").wait_for()
    link.click()
    page.locator(".lm-TabBar-tab", has_text="report.html").wait_for()
    assert "n_stages = 44" in (folder / "jobs" / "simulate.ipynb").read_text("utf-8")
    assert catalogue.source("simulate").read_bytes() == tracked
