import os
import shutil
import subprocess
import sys

import pytest

from reelib.cascade import kernels

CALLEE = "from kernels import compiled\n@compiled\ndef inner():\n    return {}\n"
CALLER = """from kernels import compiled
from kernels.callee import inner
@compiled
def outer():
    return inner()
print(outer(), sum(outer.stats.cache_hits.values()))
"""


@pytest.fixture
def package(tmp_path):
    folder = tmp_path / "kernels"
    folder.mkdir()
    shutil.copy(kernels.__file__, folder)
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


def answer_and_cache_hits(package, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | variables
    command = [sys.executable, "-B", "-m", "kernels.caller"]
    return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).split()


def test_the_cache_holds_until_any_kernel_is_edited(package):
    assert answer_and_cache_hits(package) == ["1", "0"]
    assert answer_and_cache_hits(package) == ["1", "1"]
    (package / "callee.py").write_text(CALLEE.format(2))
    assert answer_and_cache_hits(package) == ["2", "0"]


def test_kernels_run_where_nothing_can_be_written(package):
    # A file in a folder's place stops even root from writing there.
    blocked = package / "__pycache__"
    blocked.touch()
    found = answer_and_cache_hits(package, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert found == ["1", "0"]


def test_a_cache_that_names_a_renamed_type_is_started_afresh(package):
    (package / "caller.py").write_text(
        "from kernels import compiled\nfrom kernels.callee import Pair\n"
        "first = compiled(lambda pair: pair.a)\nprint(first(Pair(1, 2)))"
    )
    for name in ("Before", "After"):
        source = f"from collections import namedtuple\nPair = {name} = namedtuple('{name}', 'a b')"
        (package / "callee.py").write_text(source)
        assert answer_and_cache_hits(package) == ["1"]
