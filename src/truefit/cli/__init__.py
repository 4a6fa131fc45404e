"""The `truefit` command. Results go to standard output; notes, progress and errors to standard error."""

import gc
import io
import os
import signal
import sys
from importlib import import_module

from truefit.cli.arguments import parse
from truefit.errors import TruefitError

# Imported only when they run, so that --help loads nothing heavy.
_MODULES = {"fit": "fitting", "predict": "predicting", "compare": "comparing"}


def main() -> None:
    # Importing numba makes half a million objects that all stay alive, so collecting them is wasted time.
    gc.set_threshold(500_000)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # it was closed before the start
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    # Leaving by an exception removes a half-written file.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        run()
    finally:
        gc.freeze()


def run() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    try:
        try:
            name, given = parse(sys.argv[1:])
            import_module("truefit.cli.terminal").announce_compiling()
            import_module(f"truefit.cli.{_MODULES[name]}").run(given)
        finally:
            sys.stdout.flush()
    except TruefitError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory for this model. Use fewer terms or levels.")
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python retries the flush at exit
        if isinstance(error, BrokenPipeError):
            sys.exit(141)
        _fail(f"Cannot write {error.filename or 'the output'}: {error.strerror or error}.")
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)


def _fail(message: str) -> None:
    from truefit.cli.terminal import note

    note(f"Error: {message}")
    sys.exit(1)
