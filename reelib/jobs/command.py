"""`reelib run`: check a job's parameters, then run its notebook through papermill."""

import argparse
import ast
import difflib
import math
import os
import re
import signal
import subprocess
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reelib.io import columns
from reelib.io.files import new_folder, replacing, split_sheet

JOBS = ["simulate", "fit-cascade", "fit-photos", "recalibrate", "predict", "advise"]
_PARAMETER = re.compile(r"^(\w+): (\w+) = (.+?)  # (?:\[(.+?)\] )?(.+)$", re.M)


class Parameter(NamedTuple):
    """A line of a job's parameters cell. Its comment may start with [file] or [one|other]."""

    type: str
    default: str
    rule: str
    help: str


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and give its exit status."""
    parser = argparse.ArgumentParser("reelib", description="Run a job on your own files.")
    parser.add_argument("command", nargs="?", choices=["run"])
    parser.add_argument("job", nargs="?", help="leave it out to list the jobs")
    parser.add_argument("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    parser.add_argument("--out", metavar="DIR", help="folder for the results (default: a new one)")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    options = parser.parse_intermixed_args([a for a in arguments if a not in ("-h", "--help")])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if options.job and options.job not in JOBS:
            raise ValueError(f"there is no job {options.job}{_nearest(options.job, JOBS)}")
        if not options.job or {"-h", "--help"} & set(arguments):
            print(describe(options.job))
            return 0
        values = checked(options.job, options.p)
        out = Path(options.out or values.get("out") or new_folder(f"{options.job}-results"))
        run(options.job, values, out)
    except (ValueError, OSError) as error:
        print(f"reelib: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("reelib: interrupted", file=sys.stderr)
        return 130
    print(f"Results: {out / 'report.html'}")
    return 0


def source(job: str) -> Path:
    """A job's notebook: inside the package when installed, and in the book in a checkout."""
    package = Path(__file__).parent
    folder = package / "notebooks"
    if not folder.is_dir():
        folder = package.parents[1] / "book" / "jobs"
    return folder / f"{job}.py"


def parameters(job: str) -> dict[str, Parameter]:
    """Read a job's parameters from its notebook."""
    cell = source(job).read_text("utf-8").split('# %% tags=["parameters"]')[1].split("# %%")[0]
    return {name: Parameter(*rest) for name, *rest in _PARAMETER.findall(cell)}


def describe(job: str | None = None) -> str:
    """The jobs with their parameters' names, or one job with each parameter explained."""
    lines = [f"usage: reelib run {job or 'JOB'} [-p NAME VALUE ...] [--out DIR]", ""]
    for name in [job] if job else JOBS:
        title = re.findall("^# # (.+)", source(name).read_text("utf-8"), re.M)[0]
        lines.append(f"{name:13}{title}")
        if not job:
            lines.append(textwrap.indent(textwrap.fill(", ".join(parameters(name)), 80), " " * 15))
    for name, it in parameters(job).items() if job else ():
        default = f" (default: {value})" if (value := ast.literal_eval(it.default)) else ""
        lines.append(f"  {name:16}{it.rule or it.type}: {it.help}{default}")
    more = "" if job else " `reelib run JOB --help` explains the parameters."
    return "\n".join([*lines, "", f"With no files, a job runs on an example.{more}"])


def checked(job: str, pairs: Iterable[Sequence[str]]) -> dict[str, Any]:
    """Type the parameters. A column's name, such as feed_stage, joins the job's `constants`."""
    declared, values, constants = parameters(job), dict[str, Any](), []
    for name, text in pairs:
        if name in values:
            raise ValueError(f"the parameter {name} is given twice")
        if name in declared and name != "constants":
            values[name] = _typed(name, text, declared[name])
        elif "constants" in declared and name == "constants":
            constants.append(text)
        elif "constants" in declared and columns.is_operating(columns.known(name)):
            constants.append(f"{name}={_typed(name, text, Parameter('float', '', '', ''))}")
        else:
            also = columns.PAPER + columns.METERS if "constants" in declared else []
            raise ValueError(f"{job} has no parameter {name}{_nearest(name, declared, also)}")
    return values | ({"constants": ", ".join(constants)} if constants else {})


def run(job: str, values: dict[str, Any], out: Path) -> None:
    """Execute a job in this interpreter, whatever kernels are registered, and keep its notebook."""
    if not (nearest := next(p for p in (out, *out.absolute().parents) if p.exists())).is_dir():
        raise ValueError(f"the results need a folder, and {nearest} is a file")
    print(f"Running {job}", flush=True)
    # jsonschema takes a second to load this optional grammar, which no notebook needs.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    import jupytext
    import nbformat
    import papermill
    from jupyter_client import AsyncKernelManager
    from jupyter_client.kernelspec import KernelSpec
    from nbclient.exceptions import DeadKernelError

    class ThisPython(AsyncKernelManager):
        kernel_spec = KernelSpec(  # type: ignore[assignment]
            argv=[sys.executable, "-P", "-m", "ipykernel", "-f", "{connection_file}"]
        )

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            # What libraries log there is also kept in the notebook.
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            env = os.environ | {"REELIB_PROGRESS": "1", "TQDM_DISABLE": "1"}
            await super().start_kernel(**options | quiet | {"env": env})

    try:
        notebook = papermill.execute_notebook(
            jupytext.read(source(job), fmt="py:percent"),
            None,
            values | {"out": str(out.absolute())},
            progress_bar=False,
            stdout_file=sys.stdout,
            kernel_manager_class=ThisPython,
            shutdown_kernel="immediate",
        )
    except papermill.PapermillExecutionError as error:
        kind = "" if re.search("Value|OS|File|Permission", error.ename) else f"{error.ename}: "
        raise ValueError(kind + textwrap.shorten(error.evalue, 600)) from error
    except DeadKernelError as error:
        raise ValueError("the job was stopped, or ran out of memory") from error
    if any(cell.metadata.papermill.status != "completed" for cell in notebook.cells):
        raise KeyboardInterrupt  # papermill swallows it
    with replacing(out / f"{job}.ipynb") as draft:
        nbformat.write(notebook, draft)


def _typed(name: str, text: str, parameter: Parameter) -> Any:
    if parameter.rule == "file":
        if not split_sheet(path := os.path.expanduser(text))[0].is_file():
            raise ValueError(f"{name}: there is no file '{text}'")
        return str(Path(path).absolute())
    if parameter.rule:
        if text.lower() not in (choices := parameter.rule.split("|")):
            raise ValueError(f"{name} cannot be {text}{_nearest(text.lower(), choices)}")
        return text.lower()
    if parameter.type == "str":
        return text
    whole = parameter.type == "int"
    pattern = r"\d+" if whole else r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
    if not re.fullmatch(pattern, text.strip()) or math.isinf(float(text)):
        wanted = "a whole number, such as 60" if whole else "a number, such as 0.5"
        raise ValueError(f"{name} is '{text}'; give {wanted}, that is not negative")
    return int(text) if whole else float(text)


def _nearest(name: str, names: Iterable[str], also: Sequence[str] = ()) -> str:
    close = difflib.get_close_matches(name, [*names, *also], n=1, cutoff=0.5)
    return (f"; did you mean {close[0]}?" if close else ".") + f" Choose from {', '.join(names)}."
