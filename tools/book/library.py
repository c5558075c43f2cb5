"""The end of the library page: each name that a chapter uses, and that the page has not listed."""

import ast
import inspect
import pkgutil
import re
from itertools import groupby
from typing import Any

from tools.book import BOOK, notebooks, source

_LISTED = re.compile(r"^\.\. auto(?:function|class|data):: ([\w.]+)", re.MULTILINE)


def listed() -> list[str]:
    """The import paths that the page's source names."""
    return _LISTED.findall((BOOK / "reference" / "api.md").read_text("utf-8"))


def used_in(code: str) -> set[str]:
    """The import paths in reelib that this code imports, or reads from a module that it imports."""
    tree, bound = ast.parse(code), {"reelib": "reelib"}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "reelib":
            bound |= {it.asname or it.name: f"{node.module}.{it.name}" for it in node.names}
    modules = {name for name, path in bound.items() if inspect.ismodule(find(path))}
    paths = {path for name, path in bound.items() if name not in modules}
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) in modules:
            paths.add(f"{bound[ast.unparse(node.value)]}.{node.attr}")
    return paths


def find(path: str) -> Any:
    """The object at an import path, or None. A chapter that needs a missing one fails by itself."""
    module, _, name = path.rpartition(".")
    try:
        # A package's function may have the name of one of its modules.
        if module and hasattr(parent := pkgutil.resolve_name(module), name):
            return getattr(parent, name)
        return pkgutil.resolve_name(path)
    except ImportError, AttributeError:
        return None


def the_rest() -> str:
    """MyST for the names that the chapters use beyond those listed, module by module."""
    chapters = [name for name in notebooks() if not name.startswith("jobs/")]
    used = {path for name in chapters for path in used_in(source(name).read_text("utf-8"))}
    shown, rest = [find(path) for path in listed()], []
    for path in sorted(used, key=lambda path: path.rpartition(".")):
        it = find(path)
        if not inspect.ismodule(it) and not any(it is other for other in [None, *shown]):
            rest.append(path)
            shown += [it] if callable(it) else []
    sections = []
    for module, group in groupby(rest, key=lambda path: path.rpartition(".")[0]):
        paths = list(group)
        lines = [f"\n### {module}\n"]
        if constants := [path.rpartition(".")[2] for path in paths if not callable(find(path))]:
            lines.append(f"Constants: {', '.join(f'`{name}`' for name in constants)}.\n")
        lines += [_directive(path) for path in paths if callable(find(path))]
        sections.append("\n".join(lines))
    return "".join(sections)


def _directive(path: str) -> str:
    is_class = inspect.isclass(find(path))
    body = f".. autoclass:: {path}\n   :members:" if is_class else f".. autofunction:: {path}"
    return f"```{{eval-rst}}\n{body}\n```\n"
