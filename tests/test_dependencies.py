import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
# An installed job's notebook is run with these, though reelib never imports them.
FOR_NOTEBOOKS = {"papermill", "ipykernel"}


def required(lines):
    found = [Requirement(line) for line in lines]
    return {canonicalize_name(it.name) for it in found if not it.marker or it.marker.evaluate()}


def test_each_dependency_is_imported_and_each_import_is_declared():
    modules = set()
    for path in (ROOT / "reelib").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                modules |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module.split(".")[0])
    providers = packages_distributions()
    outside = modules - sys.stdlib_module_names - {"reelib"}
    imported = {name: {*map(canonicalize_name, providers[name])} for name in outside}
    always = required(PROJECT["dependencies"])
    optional = required(sum(PROJECT["optional-dependencies"].values(), []))
    assert always - FOR_NOTEBOOKS - set().union(*imported.values()) == set()
    assert [name for name, sources in imported.items() if not sources & (always | optional)] == []
