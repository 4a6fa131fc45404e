"""Opening a file by what it holds, whatever its extension says."""

import atexit
import os
import re
import stat
import sys
from contextlib import suppress
from functools import partial
from typing import IO

from truefit.errors import DataError, OptionError, suggest
from truefit.sources.chain import Opener
from truefit.sources.forks import usable_polars
from truefit.sources.options import ReadOptions
from truefit.sources.table import Table

_URL = re.compile(r"[a-z][a-z0-9+]+://?", re.IGNORECASE)
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def locate(name: str, options: ReadOptions) -> tuple[str, Opener]:
    """The absolute path of a file that can be read many times, and the way to open it."""
    origin = "standard input" if name == "-" else name
    if name == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise DataError("Nothing is piped to standard input. Pipe a table in, or name a file.")
    try:
        path = _spool(sys.stdin.buffer) if name == "-" else os.path.abspath(os.path.expanduser(name))
        if not stat.S_ISREG(os.stat(path).st_mode):
            with open(path, "rb") as pipe:
                path = _spool(pipe)
    except (FileNotFoundError, NotADirectoryError):
        raise DataError(_not_found(name)) from None
    except IsADirectoryError:
        raise DataError(f"{name} is a folder. Name the files in it.") from None
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {origin[:200]!r}: {getattr(error, 'strerror', error)}.") from None
    return path, partial(_open_file, path, origin, options)


def _not_found(name: str) -> str:
    if _URL.match(name):
        return f"{name} is a URL, and truefit reads only local files. Download it first."
    folder, file = os.path.split(name)
    with suppress(OSError):
        hint = suggest(file, os.listdir(folder or "."))
        if hint.startswith("Did you mean"):
            return f"The file {name!r} was not found. {hint}"
    return f"The file {name!r} was not found. Check its name and folder."


def _spool(pipe: IO[bytes]) -> str:
    """A pipe can be read only once, and some fits need a second pass."""
    import shutil
    import tempfile

    descriptor, path = tempfile.mkstemp(prefix="truefit-")
    atexit.register(_remove, path, os.getpid())
    with open(descriptor, "wb") as spool:
        shutil.copyfileobj(pipe, spool, 1 << 20)
    return path


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            os.remove(path)


def _open_file(path: str, origin: str, options: ReadOptions) -> Table:
    try:
        with open(path, "rb") as file:
            start = file.read(5)
    except OSError as error:
        raise DataError(f"Cannot read {origin}: {error.strerror}.") from None
    if start.startswith(_WORKBOOK_STARTS):
        from truefit.sources.workbook import Workbook

        return Workbook(path, origin, options)
    if options.sheet is not None:
        raise OptionError(
            f"{origin} is not a workbook, so it has no sheet {options.sheet!r}. Leave that out."
        )
    if start.startswith(b"PAR1") and start[4:] not in (b",", b";", b"\t"):
        usable_polars("Reading Parquet")
        from truefit.sources.columnar import Parquet

        return Parquet(path, origin, options)
    from truefit.sources.delimited import DelimitedText

    return DelimitedText(path, origin, options)
