"""Open every page of the built book in Chromium, with no network."""

import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import sync_playwright

pytestmark = pytest.mark.pages

ROOT = Path(__file__).parents[1]
SITE = ROOT / "_build" / "html"
SOURCES = [path for path in (ROOT / "book").rglob("*") if path.suffix in (".py", ".md")]
PAGES = sorted(
    path.relative_to(ROOT).with_suffix(".html").as_posix()
    for path in SOURCES
    if path.parent.name != "kit" and not path.name.startswith("_")
)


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
def browser():
    found = [*filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))]
    assert found, "put Chromium or Chrome on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found[0])


@pytest.fixture
def page(browser, site):
    """A phone-sized page, which fails the test on a console error or an outside request."""
    page, faults = browser.new_page(viewport={"width": 390, "height": 800}), []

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
    if page.locator(".math").count():
        page.evaluate("MathJax.startup.promise")
    assert page.locator(".math:not(:has(mjx-container)), mjx-merror").count() == 0
    images = "[...document.images].filter(image => !image.naturalWidth || image.alt.length < 20"
    assert page.evaluate(images + " || image.alt.endsWith('.png')).map(image => image.src)") == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator(".output.stderr, .output.text_plain, .output.traceback").count() == 0
    assert "{glue" not in page.locator("article").first.inner_text()
    links = set(page.evaluate("[...document.links].map(link => link.href)"))
    for link in (urlsplit(link) for link in links if link.startswith(site)):
        target = SITE / unquote(link.path).lstrip("/")
        assert target.exists()
        if link.fragment:
            assert f'id="{unquote(link.fragment)}"' in target.read_text(encoding="utf-8")
    if (ROOT / name).with_suffix(".py").exists():
        assert any(link.endswith(Path(name).stem + ".ipynb") for link in links)


def test_search_finds_a_chapter(page, site):
    page.goto(site + "search.html?q=Murphree")
    page.locator("ul.search a[href*='hybrid.html']").first.wait_for()
