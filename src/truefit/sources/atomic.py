"""Writing a file so that it is either whole or as it was before."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from truefit.errors import TruefitError

_ADVICE = {
    errno.ENOENT: "Create its folder first.",
    errno.ENOSPC: "Free some space, or choose another disk.",
    errno.EISDIR: "Name a file in that folder.",
}


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path to write to, with the same suffix, that takes the place of `path` on success.

    A link is followed, and an existing file keeps its permissions. A device or a pipe cannot be
    replaced, so it receives the content once that is complete.
    """
    name = os.path.expanduser(path)
    temporary = None
    try:
        mode = os.stat(name).st_mode if os.path.exists(name) else None
        _refuse_unwritable(name, mode)
        target = Path(os.path.realpath(name))
        # /dev/stdout may lead to a regular file, which the shell holds open and perhaps appends to.
        special = mode is not None and (not stat.S_ISREG(mode) or _names_descriptor(name))
        folder = _scratch_folder() if special else target.parent
        fresh = folder / f".truefit-{os.urandom(6).hex()}{Path(name).suffix}"
        os.close(os.open(fresh, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666 if mode is None else 0o600))
        temporary = fresh
        yield temporary
        if special:
            _pour(temporary, name)
            return
        with open(temporary, "rb+") as written:
            os.fsync(written.fileno())
        if mode is not None:
            temporary.chmod(stat.S_IMODE(mode))
        os.replace(temporary, target)
    except BrokenPipeError:
        raise  # the reader has left, which a command takes as a sign to stop quietly
    except OSError as error:
        raise cannot_write(os.fspath(path), error) from error
    finally:
        if temporary:
            with suppress(OSError):
                temporary.unlink()


def cannot_write(name: str, error: OSError) -> TruefitError:
    advice = _ADVICE.get(error.errno or 0, "Check that it is not open elsewhere, or choose another place.")
    return TruefitError(f"Cannot write {name}: {error.strerror or error}. {advice}")


def _refuse_unwritable(name: str, mode: int | None) -> None:
    """Renaming would get past these, or fail only after all the work."""
    if name.endswith(os.sep) or not name or (mode is not None and stat.S_ISDIR(mode)):
        raise OSError(errno.EISDIR, "it is a folder")
    if mode is not None and not os.access(name, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")


def _names_descriptor(name: str) -> bool:
    return os.path.abspath(name).startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/"))


def _scratch_folder() -> Path:
    import tempfile

    return Path(tempfile.gettempdir())


def _pour(temporary: Path, name: str) -> None:
    with open(temporary, "rb") as content, open(name, "ab") as device:
        while block := content.read(1 << 20):
            device.write(block)
