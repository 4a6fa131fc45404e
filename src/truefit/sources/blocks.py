"""A text file of any encoding, packed or not, as blocks of whole rows in UTF-8."""

import gzip
import io
import os
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np

from truefit import limits
from truefit.errors import DataError, LimitError

ALMOST = 0.999  # the most that is done before the last block
_PROBE_BYTES = 1 << 16
_LINES_IN_A_CELL = 1_000  # a quote that stays open for longer is an inch sign, or a mistake
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_DETECTED_LINES = 1_000


class Block(NamedTuple):
    text: bytes
    done: float  # the fraction of the file that ends with it
    by_hand: bool = False  # people may have put a title or a total in it


def count_byte(block: bytes, byte: bytes) -> int:
    """As `bytes.count`, but several times quicker on a large block."""
    letters = np.frombuffer(block, np.uint8)
    tiles = range(0, len(block), 1 << 18)
    return sum(int(np.count_nonzero(letters[start : start + (1 << 18)] == byte[0])) for start in tiles)


def whole_rows(stream: IO[bytes], size: int) -> bytes:
    """About `size` bytes, up to the end of a row: a line end that is not inside quotes."""
    block = stream.read(size)
    if block and not block.endswith(b"\n"):
        rest = stream.readline(limits.LINE_BYTES)
        if len(rest) >= limits.LINE_BYTES:
            raise LimitError(
                f"A line is longer than the limit of {limits.LINE_BYTES >> 20} MB. Is this a table?"
            )
        block += rest
    if b'"' not in block or count_byte(block, b'"') % 2 == 0:
        return block
    lines = [block]
    while len(lines) < _LINES_IN_A_CELL and (line := stream.readline(limits.LINE_BYTES)):
        lines.append(line)
        if line.count(b'"') % 2:
            break
    return b"".join(lines)


def split_block(block: bytes, size: int) -> Iterator[bytes]:
    stream = io.BytesIO(block)
    return iter(lambda: whole_rows(stream, size), b"")


class TextFile:
    def __init__(self, path: str, origin: str, encoding: str | None) -> None:
        self.path, self.origin, self.encoding = path, origin, encoding
        with self._open() as (_, stream):
            probe = stream.read(_PROBE_BYTES)
        # Other files stay undecided while they are ASCII, which all the other encodings agree on.
        if not encoding and (
            probe.startswith((b"\xff\xfe", b"\xfe\xff")) or probe[:64].count(0) > len(probe[:64]) // 4
        ):
            self.encoding = self._detect(probe)
        self._wide = self.encoding is not None and ",\n".encode(self.encoding)[-2:] != b",\n"
        self._old_mac = probe.count(b"\r") > 2 * probe.count(b"\n")

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], Any]]:
        """The file, and its unpacked content."""
        try:
            with open(self.path, "rb") as file:
                yield file, gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{self.origin} is truncated or damaged ({error}). Copy it again.") from None
        except UnicodeError as error:
            place = getattr(error, "start", 0)
            near = getattr(error, "object", b"")[max(0, place - 20) : place + 20]
            raise DataError(
                f"{self.origin} is not valid {self.encoding} near {repr(near)[1:]}. Name its encoding with "
                "--encoding (encoding= in Python), or save it as UTF-8."
            ) from None
        except OSError as error:
            raise DataError(f"Cannot read {self.origin}: {error.strerror}.") from None

    def _detect(self, sample: bytes) -> str:
        import chardet

        encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise DataError(
                f"{self.origin} is not text, a workbook (xlsx, xls, ods) or Parquet. Save it as one of "
                "these, or name its encoding with --encoding (encoding= in Python)."
            )
        return encoding

    def blocks(self, size: int) -> Generator[tuple[bytes, float], None, None]:
        """Each block with the fraction of the file read, which is 1 only for the last."""
        with self._open() as (file, stream):
            length = os.fstat(file.fileno()).st_size
            if self._wide or self._old_mac:
                # Line ends cannot be found in such bytes. Latin-1 carries any bytes through unchanged.
                codecs = (self.encoding or "", "utf-8") if self._wide else ("latin-1", "latin-1")
                stream = io.BufferedReader(_Recoded(stream, *codecs))
            while block := whole_rows(stream, _to_line_end(file, size) if stream is file else size):
                done = min(file.tell() / length, ALMOST) if stream.peek(1) else 1.0
                yield self._in_utf8(block).removeprefix(b"\xef\xbb\xbf"), done

    def _in_utf8(self, block: bytes) -> bytes:
        if self._wide or (self.encoding is None and block.isascii()):
            return block
        if self.encoding is None:
            lines = (line for line in io.BytesIO(block) if not line.isascii())
            self.encoding = self._detect(b"".join(islice(lines, _DETECTED_LINES)).replace(b"\0", b""))
        return block.decode(self.encoding).encode()


class _Recoded(io.RawIOBase):
    """A stream in another encoding, with every line end as \\n."""

    def __init__(self, stream: IO[bytes], source: str, target: str) -> None:
        self._text, self._target = io.TextIOWrapper(stream, source), target
        self._pending = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._pending = self._pending or self._text.read(_PROBE_BYTES).encode(self._target)
        count = min(len(buffer), len(self._pending))
        buffer[:count], self._pending = self._pending[:count], self._pending[count:]
        return count


def _to_line_end(file: IO[bytes], size: int) -> int:
    """How much to read to stop at a line end, which saves copying the block to add its last bytes."""
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(_PROBE_BYTES))
    file.seek(start)
    return size
