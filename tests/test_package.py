"""The package as a whole: which way its imports run, its names, its wheel and its dependencies."""

import ast
import importlib
import inspect
import pydoc
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
STUBS = sorted(ROOT.glob("reelib/**/__init__.pyi"))
# A part may import only from itself and from lower layers. The shared modules are at 0 with `io`.
LAYERS = {"book": 4, "tools": 4, "jobs": 3, "papers": 2, "virtual": 2, "cascade": 1, "photo": 1}
# Needed at run time, though no line imports them.
NOT_IMPORTED = {
    "ipykernel": "the kernel in which a job's notebook runs",
    "papermill": "runs a job's notebook with a user's parameters",
}


def imports(path):
    """Every module or name that a file imports, at any depth, in full."""
    package = path.relative_to(ROOT).parent.parts
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            module = ".".join(filter(None, [*base, node.module]))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def part_of(dotted):
    first, second, *_ = [*dotted.split("."), ""]
    return second if first == "reelib" else first


def normalised(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def distributions_imported(*patterns):
    """For each outside module that these files import, the distributions that provide it."""
    providers = packages_distributions()
    files = [path for pattern in patterns for path in ROOT.glob(pattern)]
    modules = {name.split(".")[0] for path in files for name in imports(path)}
    outside = modules - set(sys.stdlib_module_names) - {"reelib"}
    return {name: {normalised(found) for found in providers.get(name, [name])} for name in outside}


def test_imports_run_one_way():
    wrong = []
    for path in ROOT.glob("reelib/**/*.py"):
        if path.name.startswith("_from_"):  # exports a name that lives in a higher layer
            continue
        importer = path.relative_to(ROOT).with_suffix("").parts[1]
        for name in imports(path):
            imported = part_of(name)
            upward = imported in LAYERS and LAYERS[imported] >= LAYERS.get(importer, 0)
            if upward and imported != importer:
                wrong.append(f"{path.relative_to(ROOT)} imports {name}")
    assert not wrong


def modules_after(code):
    script = f"import sys; {code}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_the_bare_package_leads_to_its_parts_and_loads_nothing_heavy():
    loaded = modules_after("import reelib; dir(reelib.cascade), dir(reelib.photo)")
    assert not {"numpy", "tensorflow"} & set(loaded)


def test_the_halves_are_apart_and_need_no_tensorflow_to_import():
    cascade = modules_after("from reelib.cascade import *")
    photo = modules_after("from reelib.photo import *")
    assert not {"reelib.photo", "tensorflow"} & set(cascade)
    assert not {"reelib.cascade", "tensorflow"} & set(photo)


@pytest.mark.parametrize("stub", STUBS, ids=lambda stub: stub.parent.name)
def test_each_public_name_completes_and_has_help(stub):
    from IPython.core.completer import Completer

    package = importlib.import_module(".".join(stub.relative_to(ROOT).parent.parts))
    names = {name.rpartition(".")[2] for name in imports(stub)}
    completions = Completer({"package": package}).attr_matches("package.")
    page = pydoc.render_doc(package, renderer=pydoc.plaintext)
    assert names
    for name in names:
        assert f"package.{name}" in completions
        assert name in page and pydoc.getdoc(getattr(package, name))
        if inspect.isfunction(function := getattr(package, name)):
            inspect.signature(function)  # fails on a type that only a type checker imports


def test_the_wheel_holds_what_type_checkers_and_lazy_imports_read(tmp_path):
    from hatchling.builders.wheel import WheelBuilder

    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    wanted = {"reelib/py.typed", *(stub.relative_to(ROOT).as_posix() for stub in STUBS)}
    assert wanted <= set(zipfile.ZipFile(wheel).namelist())


def test_every_dependency_is_used():
    imported = distributions_imported("reelib/**/*.py", "book/jobs/*.py")
    used = set().union(*imported.values(), imported, NOT_IMPORTED)
    # The same library has two names, by platform.
    declared = {normalised(line).removesuffix("-cpu") for line in PROJECT["dependencies"]}
    assert declared - used == set()


def test_every_import_is_a_dependency():
    extras = PROJECT["optional-dependencies"]
    lines = [*PROJECT["dependencies"], *extras["book"], "distributed"]  # of dask[distributed]
    declared = {normalised(line) for line in lines}
    imported = distributions_imported("reelib/**/*.py", "book/jobs/*.py")
    assert [module for module, providers in imported.items() if not providers & declared] == []
