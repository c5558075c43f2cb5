"""The terminal while the command runs a job: what is printed there, and what Ctrl-C does."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TextIO

# How often an interrupt is raised again, should a library's callback or destructor swallow it.
RETRY_SECONDS = 0.5


@dataclass
class _Terminal:
    stream: TextIO
    is_interrupted: bool = False
    is_stoppable: bool = True


_terminal: _Terminal | None = None


def write(text: str, stream: TextIO) -> None:
    """Print a line. What the console's code page lacks is escaped; a closed pipe is no failure."""
    encoding = stream.encoding or "utf-8"
    with suppress(BrokenPipeError):
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def tell(text: str) -> None:
    """Print a line if the command is running the job. A notebook has its own outputs."""
    if _terminal:
        write(text, _terminal.stream)


@contextmanager
def attached() -> Iterator[None]:
    """Run a job for the command line.

    Ctrl-C or SIGTERM ends the block with a KeyboardInterrupt, whatever a library turns it into.
    What compiled libraries and worker processes log to the standard error is dropped.
    """
    global _terminal
    terminal = _terminal = _Terminal(sys.stdout)

    def interrupt(number: int, _: object) -> None:
        if terminal.is_stoppable:
            terminal.is_interrupted = True
            retry = threading.Timer(RETRY_SECONDS, raise_again, [number])
            retry.daemon = True
            retry.start()
            raise KeyboardInterrupt

    def raise_again(number: int) -> None:
        if terminal.is_stoppable:
            signal.raise_signal(number)

    with ExitStack() as undo:
        undo.enter_context(_without_standard_error())
        # A process started in a shell's background inherits an ignored SIGINT, so it is set here.
        for number in (signal.SIGINT, signal.SIGTERM):
            undo.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        except Exception:
            if not terminal.is_interrupted:
                raise
        finally:
            terminal.is_stoppable = False
            _terminal = None
    if terminal.is_interrupted:
        raise KeyboardInterrupt


def point_of_no_return() -> None:
    """From here the run finishes, so that its files are never half the old and half the new."""
    if _terminal:
        _terminal.is_stoppable = False
        if _terminal.is_interrupted:
            raise KeyboardInterrupt


@contextmanager
def _without_standard_error() -> Iterator[None]:
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
