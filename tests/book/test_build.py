import re

import jupytext
import nbformat
import pytest
import yaml

from tools.book import BOOK, ROOT, lab, notebooks, pages, prose, runs, source


def edit(path, old, new):
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")


def test_a_run_fills_the_prose_and_stands_until_the_code_changes(chapter):
    runs.run("part/one", {})
    page = pages.for_the_book("part/one")
    assert "The share is 26% {cite:p}" in page.cells[0].source
    assert "the winner is &lt;b&gt;&#42;A&#42;." in page.cells[0].source
    download = pages.for_jupyterlab("part/one", with_outputs=True).cells[0].source
    assert "The share is 26% (Xu et al., 2024), and" in re.sub("<[^>]*>", "", download)
    files = nbformat.read(runs.run_path("part/one"), 4).metadata.build.files
    assert {"book/kit/computed.py", "book/kit/computed.js", "reelib/plots.py"} <= set(files)

    edit(chapter, "share:.0%", "share:.2f")
    assert runs.is_current("part/one") and not runs.is_current("part/one", {"quick": True})
    assert "The share is 0.26" in pages.for_the_book("part/one").cells[0].source
    edit(chapter, "`winner`", "`loser`")
    with pytest.raises(runs.BuildError, match="quotes 'loser'"):
        pages.for_the_book("part/one")
    edit(chapter, "0.256", "0.3")
    assert not runs.is_current("part/one")


def test_a_warning_fails_the_build(chapter):
    edit(
        chapter, "from book import kit\n\nkit.glue", "import warnings\n\nwarnings.warn('hm')\ndict"
    )
    with pytest.raises(runs.BuildError, match="UserWarning: hm"):
        runs.run("part/one", {})
    assert not runs.is_current("part/one")


def test_work_on_a_copy_is_kept_and_reaches_the_source_only_when_asked(chapter, tmp_path):
    original, copy = chapter.read_text("utf-8"), tmp_path / "lab" / "part" / "one.ipynb"
    lab.refresh(tmp_path / "lab")
    edit(chapter, "# A chapter", "# The chapter")
    assert lab.refresh(tmp_path / "lab") == [] and "The chapter" in copy.read_text("utf-8")
    edit(copy, "quick = False", "quick = True")
    assert lab.refresh(tmp_path / "lab") == [] and "quick = True" in copy.read_text("utf-8")
    assert "quick = False" in chapter.read_text("utf-8")

    lab.keep(tmp_path / "lab", "part/one")
    expected = original.replace("A chapter", "The chapter").replace("False", "True")
    assert chapter.read_text("utf-8") == expected
    edit(chapter, "0.256", "0.3")
    assert lab.refresh(tmp_path / "lab") == ["part/one"]
    with pytest.raises(runs.BuildError, match="has changed since"):
        lab.keep(tmp_path / "lab", "part/one")


def test_no_prose_keeps_a_role_that_jupyterlab_would_show_raw():
    for name in notebooks():
        for cell in jupytext.read(source(name)).cells:
            if cell.cell_type == "markdown":
                plain = prose.for_jupyterlab(cell.source, {}, source(name).parent)
                assert not re.search(r"(?m)\{[\w:-]+\}`|(```|:::)\{|^\([\w-]+\)=", plain), name
                assert prose.for_the_source(plain) == cell.source, name


def test_the_contents_list_every_page():
    contents = yaml.safe_load((ROOT / "_toc.yml").read_text("utf-8"))
    listed = [
        contents["root"],
        *(it["file"] for part in contents["parts"] for it in part["chapters"]),
    ]
    written = [
        path.relative_to(BOOK).with_suffix("").as_posix() for path in BOOK.glob("*/[!_]*.md")
    ]
    assert sorted(listed) == sorted(f"book/{name}" for name in [*notebooks(), *written])
