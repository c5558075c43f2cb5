"""Open pages in Chromium, to photograph them and to find what their reader cannot see."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

PHONE, LAPTOP = 390, 1280
SCREEN_HEIGHT = 900
PICTURE_HEIGHT = 1800

_CUT_OFF = """() => {
  const root = document.querySelector("article") ?? document.body;
  const faults = [];
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  for (const node of root.querySelectorAll("*")) {
    if (!node.checkVisibility() || node.closest("mjx-container, .visually-hidden")) continue;
    const clips = getComputedStyle(node).overflowX !== "visible";
    const hidden = clips && node.clientWidth ? node.scrollWidth - node.clientWidth : 0;
    if (hidden > 2) {
      const text = node.textContent.trim().replace(/\\s+/g, " ").slice(0, 60);
      faults.push(`${hidden} px of ${node.localName}.${node.className} is hidden: ${text}`);
    }
  }
  for (const formula of root.querySelectorAll(".math[data-scale]")) {
    const text = formula.textContent.trim().slice(0, 60);
    if (formula.dataset.scale < 0.6) faults.push(`an equation is too small to read: ${text}`);
  }
  return faults;
}"""


@contextmanager
def chromium() -> Iterator[Browser]:
    """The Chromium or Chrome that is on the PATH."""
    found = [*filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))]
    if not found:
        raise FileNotFoundError("put Chromium or Chrome on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found[0])


def settle(page: Page, width: int) -> None:
    """Give the page this width, and wait until its equations are laid out."""
    page.set_viewport_size({"width": width, "height": SCREEN_HEIGHT})
    page.evaluate("window.MathJax?.startup?.promise")
    page.evaluate("document.fonts.ready.then(() => window.fitEquations?.())")


def cut_off(page: Page) -> list[str]:
    """What is out of sight to the side, with all folded cells opened."""
    page.evaluate("document.querySelectorAll('article details').forEach(it => it.open = true)")
    return page.evaluate(_CUT_OFF)


def photograph(files: list[Path], folder: Path) -> None:
    """Save each page in strips, at both widths, and print what is cut off."""
    folder.mkdir(parents=True, exist_ok=True)
    with chromium() as browser:
        for file in files:
            stem = f"{file.parent.name}-{file.stem}"
            for old in folder.glob(f"{stem}-*.png"):
                old.unlink()
            for width in (LAPTOP, PHONE):
                page = browser.new_page(viewport={"width": width, "height": SCREEN_HEIGHT})
                page.goto(file.absolute().as_uri())
                settle(page, width)
                tops = range(
                    0, page.evaluate("document.documentElement.scrollHeight"), PICTURE_HEIGHT
                )
                for number, top in enumerate(tops, 1):
                    clip = {"x": 0, "y": top, "width": width, "height": PICTURE_HEIGHT}
                    path = folder / f"{stem}-{width}-{number}.png"
                    page.screenshot(path=path, full_page=True, clip=clip)
                print(f"{folder / stem}-{width}-[1-{len(tops)}].png")
                for fault in cut_off(page):
                    print(f"  Cut off: {fault}")
                page.close()
