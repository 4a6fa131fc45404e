"""Polars' threads do not survive a fork: in the child, any query would wait for them for ever."""

import os
import re
import sys
from types import ModuleType

from truefit.errors import DataError

_POOL_THREAD = re.compile(r"polars-\d|async-executor|tokio")
_FORKED_WITHOUT_EXEC = 0x40  # among a Linux process's flags


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _thread_names() -> list[str]:
    tasks = os.listdir("/proc/self/task") if os.path.isdir("/proc/self/task") else []
    return [_read(f"/proc/self/task/{task}/comm") for task in tasks]


def _has_threads() -> bool:
    """Whether polars has started its threads. Only Linux tells; elsewhere, assume so once it is imported."""
    if "polars" not in sys.modules:
        return False
    names = _thread_names()
    return not names or any(map(_POOL_THREAD.match, names))


def _forked_with_polars() -> bool:
    """For a child that imports truefit only after the fork. Polars starts one thread on import."""
    status = _read("/proc/self/stat").rpartition(")")[2].split() if "polars" in sys.modules else []
    if not status or not int(status[6]) & _FORKED_WITHOUT_EXEC:
        return False
    return not any(name.startswith("polars") for name in _thread_names())


_inherited = _forked_with_polars()
_started = False


def _before_fork() -> None:
    global _started
    _started = _inherited or _has_threads()


def _in_child() -> None:
    global _inherited
    _inherited = _started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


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
