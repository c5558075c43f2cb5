"""Open every page of the built book in Chromium, with no network."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from reelib.jobs import catalogue, runner
from tools.book import BOOK, BUILD, ROOT, browser, notebooks

pytestmark = pytest.mark.pages

SITE = BUILD / "html"
WRITTEN = [path.relative_to(BOOK).with_suffix("").as_posix() for path in BOOK.glob("*/[!_]*.md")]
PAGES = sorted(f"book/{name}.html" for name in [*notebooks(), *WRITTEN])


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=SITE)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as launched:
        yield launched


@pytest.fixture
def page(chromium, site):
    """A phone-sized page, which fails the test on a console error or an outside request."""
    page, faults = chromium.new_page(viewport={"width": 390, "height": 800}), []

    def block(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    page.route(lambda url: not url.startswith(site), block)
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    yield page
    page.close()
    assert faults == []


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_whole(page, site, name):
    assert page.goto(site + name).ok
    for width in (browser.LAPTOP, browser.PHONE):
        browser.settle(page, width)
        assert browser.cut_off(page) == [], f"at {width} px"
    assert page.locator(".math:not(:has(mjx-container)), mjx-merror").count() == 0
    images = "[...document.images].filter(image => !image.naturalWidth || image.alt.length < 20"
    assert page.evaluate(images + " || image.alt.endsWith('.png')).map(image => image.src)") == []
    assert page.locator(".output.stderr, .output.text_plain, .output.traceback").count() == 0
    assert "{glue" not in page.locator("article").first.inner_text()
    links = set(page.evaluate("[...document.links].map(link => link.href)"))
    for link in (urlsplit(link) for link in links if link.startswith(site)):
        target = SITE / unquote(link.path).lstrip("/")
        assert target.exists()
        if link.fragment:
            assert f'id="{unquote(link.fragment)}"' in target.read_text(encoding="utf-8")
    if (ROOT / name).with_suffix(".py").exists():
        [download] = [link for link in links if link.endswith(f"/{Path(name).stem}.ipynb")]
        assert not re.search(r"{glue|{cite|>…</span>", page.request.get(download).text())


def test_what_is_cut_off_is_found(page):
    wide = "<table><tr>" + "<td>0.00000289</td>" * 20
    page.set_content(f'<article><div style="overflow-x: auto">{wide}</table></div></article>')
    assert "is hidden: 0.00000289" in browser.cut_off(page)[0]


@pytest.mark.parametrize("job", catalogue.jobs())
def test_a_report_fits(page, job, tmp_path):
    page.set_content((runner.run(job, {"out": str(tmp_path)}) / "report.html").read_text("utf-8"))
    for width in (browser.LAPTOP, browser.PHONE):
        browser.settle(page, width)
        assert browser.cut_off(page) == [], f"at {width} px"


def test_the_library_page_keeps_trailing_underscores(page, site):
    page.goto(site + "book/reference/api.html")
    text = page.locator("article").first.inner_text()
    assert "suspects_" in text and "betas_" in text and "\\_" not in text


def test_a_term_links_to_its_meaning(page, site):
    page.goto(site + "book/jobs/simulate.html")
    page.locator("a.term", has_text="front").click()
    assert "few stages" in page.locator("tr:target").inner_text()


def test_search_finds_a_chapter(page, site):
    page.goto(site + "search.html?q=Murphree")
    page.locator("ul.search a[href*='hybrid.html']").first.wait_for()
