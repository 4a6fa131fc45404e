"""Polars' threads do not survive a fork: in the child, any query would wait for them for ever."""

import os
import sys
from types import ModuleType

from truefit.errors import DataError

_inherited = False


def _note_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def polars_works() -> bool:
    return not _inherited


def usable_polars(task: str) -> ModuleType:
    """The polars module, or an error if `task` would hang in it."""
    if not polars_works():
        raise DataError(
            f"{task} needs polars, which hangs in a process forked from one that has used it. "
            'Start the workers with multiprocessing.get_context("spawn").'
        )
    import polars

    return polars
