import subprocess
import sys


def modules_after(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_importing_the_package_loads_nothing_heavy():
    assert not {"numpy", "tensorflow"} & set(modules_after("import reelib"))


def test_the_halves_are_apart_and_need_no_tensorflow_to_import():
    cascade = modules_after("from reelib.cascade import *")
    photo = modules_after("from reelib.photo import *")
    assert not {"reelib.photo", "tensorflow"} & set(cascade)
    assert not {"reelib.cascade", "tensorflow"} & set(photo)
