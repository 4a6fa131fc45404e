"""What the command tells the person at the terminal while it works."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from truefit.report.document import harmless

_QUIET_SECONDS = 0.5  # a job that ends sooner gets no bar


def note(message: str) -> None:
    print("\n".join(map(harmless, message.split("\n"))), file=sys.stderr, flush=True)


def announce_compiling() -> None:
    """Say so, once, if numba has to compile a kernel that is not in its cache."""
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, started: Any) -> None:
            if not self.said and started.data["dispatcher"].py_func.__module__.startswith("truefit"):
                self.said = True
                note("Compiling for this machine. It takes about 10 seconds, and happens only once.")

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


@contextmanager
def progress_bar() -> Iterator[Any]:
    """A `progress` callback that draws a bar, or None if standard error is not a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    started = time.monotonic()
    bars: list[tuple[Any, Any]] = []

    def show(fraction: float | None, rows: int) -> None:
        if not bars:
            if fraction == 1 or time.monotonic() - started < _QUIET_SECONDS:
                return
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bars.append((stack.enter_context(bar), bar.add_task("", total=None if fraction is None else 1)))
        bar, task = bars[0]
        bar.update(task, completed=fraction or 0, description=f"Reading: {rows:,} rows")

    with ExitStack() as stack:
        yield show
