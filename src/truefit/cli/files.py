"""Opening a command's input, once its outputs are known to be safe to write."""

import os
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from truefit.cli.arguments import READING_NAMES
from truefit.cli.terminal import progress_bar
from truefit.errors import FormulaError, OptionError
from truefit.formula.parser import parse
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
        with suppress(OSError):
            if (
                "-" in given.files
                and os.path.isfile(target)
                and os.path.samestat(os.fstat(0), os.stat(target))
            ):
                raise OptionError(f"Writing {target} would overwrite the input. Choose another name.")
    with progress_bar() as progress:
        reading = {name: getattr(given, name) for name in READING_NAMES}
        source = open_source(given.files, progress=progress, **reading)
        for path in outputs:
            refuse_overwriting(source, path)
        yield source


def with_names_quoted(formula: str, source: Source) -> str:
    """A formula that cannot be read as it stands, with back-quotes around the headings that it spells out.

    A shell takes back-quotes for its own, so they are awkward to type.
    """
    try:
        parse(formula, tuple(source.names) * ("." in formula))
    except FormulaError:
        awkward = [name for name in source.names if not name.isidentifier() and any(map(str.isalpha, name))]
        if names := "|".join(map(re.escape, sorted(awkward, key=len, reverse=True))):
            spelt = rf"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])({names})(?![\w.])"""
            return re.sub(spelt, lambda found: f"`{found[1]}`" if found[1] else found[0], formula, flags=re.I)
    return formula
