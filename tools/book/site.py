"""Render the book with jupyter-book, from a copy of its sources with the executed notebooks."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import nbformat
import yaml

from reelib.display.tables import table_styles
from tools.book import BOOK, BUILD, ROOT, library, notebooks, pages
from tools.book.runs import BuildError


def render() -> Path:
    """Render every page, and give the folder of the site. A warning is an error."""
    staged = _stage(BUILD / "src", notebooks())
    _complete_the_library_page(staged)
    shutil.copy(ROOT / "_toc.yml", staged)
    site = _build(staged, BUILD, ["--warningiserror", "--keep-going"])
    _write_downloads(site, notebooks())
    return site


def preview(names: Sequence[str]) -> Path:
    """Render a few pages alone. Their links to the others lead nowhere."""
    among_notebooks = [name for name in names if name in notebooks()]
    staged = _stage(BUILD / "preview" / "src", among_notebooks)
    if "reference/api" in names:
        _complete_the_library_page(staged)
    first, *rest = dict.fromkeys([*names, "reference/glossary", "reference/bibliography"])
    chapters = [{"file": f"book/{name}"} for name in rest]
    contents = {"format": "jb-book", "root": f"book/{first}", "chapters": chapters}
    (staged / "_toc.yml").write_text(yaml.safe_dump(contents), "utf-8")
    settings = yaml.safe_load((staged / "_config.yml").read_text("utf-8"))
    settings["sphinx"]["config"]["suppress_warnings"] = ["myst.xref_missing"]
    (staged / "_config.yml").write_text(yaml.safe_dump(settings), "utf-8")
    site = _build(staged, BUILD / "preview", [])
    _write_downloads(site, among_notebooks)
    return site


def _stage(folder: Path, names: Sequence[str]) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    left_out = shutil.ignore_patterns("*.py", "*.ipynb", "kit", "__pycache__", ".*", "*-results*")
    shutil.copytree(BOOK, folder / "book", ignore=left_out)
    (folder / "book" / "_static" / "tables.css").write_text(table_styles(), "utf-8")
    shutil.copy(Path(__file__).with_name("sphinx_extension.py"), folder / "book_extension.py")
    shutil.copy(ROOT / "_config.yml", folder)
    for name in names:
        nbformat.write(pages.for_the_book(name), folder / "book" / f"{name}.ipynb")
    return folder


def _complete_the_library_page(folder: Path) -> None:
    with (folder / "book" / "reference" / "api.md").open("a", encoding="utf-8") as page:
        page.write(library.the_rest())


def _build(staged: Path, folder: Path, options: Sequence[str]) -> Path:
    """Render afresh, since Sphinx does not repeat the warnings of a page that it has cached."""
    output = staged / "_build"
    command = [Path(sys.executable).with_name("jupyter-book"), "build", staged, "--quiet", *options]
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
        raise BuildError("the pages were not rendered; a path in _build/src stands for the source")
    shutil.rmtree(folder / "html", ignore_errors=True)
    return (output / "html").rename(folder / "html")


def _write_downloads(site: Path, names: Sequence[str]) -> None:
    """A page's download button gives the notebook as JupyterLab can show it."""
    for name in names:
        target = site / "_sources" / "book" / f"{name}.ipynb"
        nbformat.write(pages.for_jupyterlab(name, with_outputs=True), target)
