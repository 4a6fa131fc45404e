"""Opening a command's input, once its outputs are known to be safe to write."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from truefit.cli.arguments import READING_NAMES
from truefit.cli.terminal import announce_compiling, progress_bar
from truefit.errors import OptionError
from truefit.sources import Source, open_source, refuse_overwriting


@contextmanager
def opened(given: Namespace, outputs: Sequence[str | None]) -> Iterator[Source]:
    """The source, with a progress bar. A bad output path is refused now, not after a long fit."""
    targets = [os.path.realpath(os.path.expanduser(path)) for path in outputs if path is not None]
    for target in targets:
        if targets.count(target) > 1:
            raise OptionError(f"{target} is named twice, so one file would replace the other.")
        if not os.path.isdir(folder := os.path.dirname(target)):
            raise OptionError(f"Cannot write {target}: there is no folder {folder}. Make it first.")
    announce_compiling()
    with progress_bar() as progress:
        reading = {name: getattr(given, name) for name in READING_NAMES}
        source = open_source(given.files, progress=progress, **reading)
        for path in outputs:
            refuse_overwriting(source, path)
        yield source
