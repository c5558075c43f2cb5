"""The steps behind `make book`, `make look`, `make lab` and `make keep`."""

import argparse
import sys
from pathlib import Path

from tools.book import BUILD, ROOT, lab, notebooks, pages, runs, site

LAB = ROOT / "lab"


def build(options: argparse.Namespace) -> None:
    """Run what is out of date, and render the book."""
    runs.run_all(notebooks(), options.workers)
    print("Rendering the pages", flush=True)
    print(f"The book is at {site.render().relative_to(ROOT)}/index.html")


def look(options: argparse.Namespace) -> None:
    """Photograph pages of the book, run and rendered alone, or reports, at two widths."""
    from tools.book import browser

    files = [Path(name) for name in options.names if name.endswith(".html")]
    names = [_name(name) for name in options.names if not name.endswith(".html")]
    if names:
        parameters = {"quick": True} if options.quick else {}
        runs.run_all([name for name in names if name in notebooks()], 1, **parameters)
        folder = site.preview(names)
        files += [folder / "book" / f"{name}.html" for name in names]
    browser.photograph(files, BUILD / "look")


def copy(_: argparse.Namespace) -> None:
    """Make the copies that JupyterLab opens."""
    for name in lab.refresh(LAB):
        print(f"lab/{name}.ipynb has your work, so it is kept; delete it to get the newer source")


def keep(options: argparse.Namespace) -> None:
    """Write the edits to copies into their sources."""
    for name in options.names:
        lab.keep(LAB, _name(name))


def figure(_: argparse.Namespace) -> None:
    """Save the first page's figure, for the README."""
    runs.run_all(["intro"], 1)
    (ROOT / "data" / "main-result.png").write_bytes(pages.first_figure("intro"))


def _name(path: str) -> str:
    """`cascade/process`, from that or from the path of its source or its copy."""
    return Path(path.removeprefix("book/").removeprefix("lab/")).with_suffix("").as_posix()


if __name__ == "__main__":
    steps = {step.__name__: step for step in (build, look, copy, keep, figure)}
    parser = argparse.ArgumentParser("python -m tools.book", description=__doc__)
    parser.add_argument("step", choices=steps)
    parser.add_argument("names", nargs="*", help="pages, such as cascade/process")
    parser.add_argument("--workers", type=int, default=2, help="notebooks to run at once")
    parser.add_argument("--quick", action="store_true", help="look at a chapter at its small size")
    arguments = parser.parse_intermixed_args()
    try:
        steps[arguments.step](arguments)
    except runs.BuildError as error:
        sys.exit(str(error))
