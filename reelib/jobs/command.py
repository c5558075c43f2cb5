"""The command line: `reelib run` checks a job's parameters, then runs its notebook."""

import argparse
import os
import sys
import textwrap
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from reelib.jobs import catalogue, console
from reelib.jobs.parameters import JobParameters

INTERRUPTED = 130  # the shell's status for Ctrl-C: 128 + SIGINT
LONGEST_MESSAGE = 600
LINE_WIDTH = 100
_USAGE = "usage: reelib run {job} [-p NAME VALUE ...] [--out DIR]\n"
_EXAMPLE = "\nWith no files, a job runs on an example."


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and give its exit status."""
    options = _parser().parse_intermixed_args(arguments)
    try:
        with console.attached():
            if options.version:
                console.tell(f"reelib {version('reelib')}")
            elif not options.job:
                console.tell(list_jobs())
            elif options.help:
                console.tell(describe(options.job))
            else:
                out = [("out", options.out)] if options.out else []
                folder = run(checked(options.job, [*options.p, *out]))
                console.tell(f"Results: {folder / 'report.html'}")
    except KeyboardInterrupt:
        console.write("reelib: interrupted", sys.stderr)
        return INTERRUPTED
    except Exception as error:
        if options.traceback:
            raise
        console.write(f"reelib: {_one_line(error)}", sys.stderr)
        return 1
    return 0


def list_jobs() -> str:
    """The jobs, with their parameters' names."""
    lines = [_USAGE.format(job="JOB")]
    for job in catalogue.jobs():
        lines.append(f"{job:13}{catalogue.title(job)}")
        lines.append(_hanging(" " * 15, ", ".join(catalogue.parameter_names(job))))
    return "\n".join([*lines, f"{_EXAMPLE} `reelib run JOB --help` explains the parameters."])


def describe(job: str) -> str:
    """One job, with each parameter explained."""
    declarations = catalogue.parameters(job).declarations()
    lines = [_USAGE.format(job=job), f"{catalogue.title(job)}\n"]
    margin = max(map(len, declarations)) + 2
    for name, declared in declarations.items():
        text = f"{declared.kind}: {declared.help}"
        text += f" (default: {declared.default})" if declared.default else ""
        text += " (needed with your own files)" if declared.needed else ""
        lines.append(_hanging(f"  {name:{margin}}", text))
    if "constants" in declarations:
        lines.append("\nA column that never changes can be a parameter, as in -p feed_stage 30.")
    return "\n".join([*lines, _EXAMPLE])


def checked(job: str, pairs: Iterable[Sequence[str]]) -> JobParameters:
    """A job's parameters, from the command line's pairs of name and text."""
    values: dict[str, str] = {}
    for name, text in pairs:
        if name in values and name != "constants":
            raise ValueError(f"the parameter {name} is given twice")
        values[name] = f"{values[name]}, {text}" if name in values else text
    return catalogue.parameters(job).from_values(values, "command")


def run(given: JobParameters) -> Path:
    """Run a job, and give the folder of its results."""
    from reelib.jobs import results, runner

    folder = results.choose_folder(given)
    console.tell(f"Running {given.job}")
    os.environ["TQDM_DISABLE"] = "1"
    stated = {name: getattr(given, name) for name in given.declarations() if given.is_stated(name)}
    # With absolute paths, the notebook that is kept can be run again from anywhere.
    runner.run(given.job, stated | {"out": str(folder.absolute())})
    return folder


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("reelib", add_help=False)
    parser.add_argument("command", nargs="?", choices=["run"])
    parser.add_argument("job", nargs="?")
    parser.add_argument("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    parser.add_argument("--out", metavar="DIR")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--traceback", action="store_true")
    return parser


def _hanging(start: str, text: str) -> str:
    return textwrap.fill(text, LINE_WIDTH, initial_indent=start, subsequent_indent=" " * len(start))


def _one_line(error: Exception) -> str:
    message = textwrap.shorten(str(error), LONGEST_MESSAGE)
    if isinstance(error, ValueError | OSError):
        return message
    if isinstance(error, MemoryError):
        return "the job ran out of memory; split its input"
    return f"{type(error).__name__}: {message}. Add --traceback to see where."
