import pytest

import tools.book
from tools.book import lab, runs

CHAPTER = """# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A chapter
#
# The share is {glue:text}`share:.0%` {cite:p}`xu2024`, and the winner is {glue:text}`winner`.
#
# ```{note}
# It is simulated.
#
# All of it.
# ```

# %% tags=["parameters"]
quick = False

# %%
from book import kit

kit.glue(share=0.256, winner="<b>*A*")
"""


@pytest.fixture
def chapter(tmp_path, monkeypatch):
    """A book of one chapter, named `part/one`, which is built in a folder of its own."""
    source = tmp_path / "book" / "part" / "one.py"
    source.parent.mkdir(parents=True)
    source.write_text(CHAPTER, encoding="utf-8")
    monkeypatch.setattr(tools.book, "BOOK", tmp_path / "book")
    monkeypatch.setattr(lab, "BOOK", tmp_path / "book")
    monkeypatch.setattr(runs, "BUILD", tmp_path / "_build")
    return source
