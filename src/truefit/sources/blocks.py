"""A text file of any encoding, packed or not, as blocks of whole rows in UTF-8."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from truefit.errors import DataError, LimitError

MAX_ROW_BYTES = 64 << 20
_PROBE_BYTES = 1 << 16
_LINES_IN_A_CELL = 1_000  # a quote that stays open for longer is an inch sign, or a mistake
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


def count_byte(block: bytes, byte: bytes) -> int:
    """As `bytes.count`, but several times quicker on a large block."""
    letters = np.frombuffer(block, np.uint8)
    tiles = range(0, len(block), 1 << 18)
    return sum(int(np.count_nonzero(letters[start : start + (1 << 18)] == byte[0])) for start in tiles)


def whole_rows(read: Callable[[int], bytes], readline: Callable[[int], bytes], size: int) -> bytes:
    """About `size` bytes, up to the end of a row: a line end that is not inside quotes."""
    block = read(size)
    if block and not block.endswith(b"\n"):
        rest = readline(MAX_ROW_BYTES)
        if len(rest) >= MAX_ROW_BYTES:
            raise LimitError(f"A line is longer than the limit of {MAX_ROW_BYTES >> 20} MB. Is this a table?")
        block += rest
    if b'"' not in block or count_byte(block, b'"') % 2 == 0:
        return block
    lines = [block]
    while len(lines) < _LINES_IN_A_CELL and (line := readline(MAX_ROW_BYTES)):
        lines.append(line)
        if line.count(b'"') % 2:
            break
    return b"".join(lines)


def split_block(block: bytes, size: int) -> Iterator[bytes]:
    stream = io.BytesIO(block)
    return iter(lambda: whole_rows(stream.read, stream.readline, size), b"")


class TextFile:
    def __init__(self, path: str, origin: str, encoding: str | None) -> None:
        self.path, self.origin, self.encoding = path, origin, encoding
        with self._open() as (_, stream):
            probe = stream.read(_PROBE_BYTES)
        # Other files stay undecided while they are ASCII, which all the other encodings agree on.
        if not encoding and b"\0" in probe[:64]:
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
        except UnicodeError:
            raise self._undecodable("") from None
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

    def _undecodable(self, where: str) -> DataError:
        return DataError(
            f"{self.origin} is not valid {self.encoding}{where}. Name its encoding with --encoding "
            "(encoding= in Python), or save it as UTF-8."
        )

    def blocks(
        self, size: int, line: Callable[[], int] = lambda: 1
    ) -> Generator[tuple[bytes, float], None, None]:
        """Each block with the fraction of the file read, which is 1 only for the last.

        `line` tells the number of the line that the next block starts on, for messages.
        """
        with self._open() as (file, stream):
            length = os.fstat(file.fileno()).st_size
            # Lines cannot be found in such bytes. Latin-1 carries any bytes through unchanged.
            recoded = self._wide or self._old_mac
            text = io.TextIOWrapper(stream, self.encoding if self._wide else "latin-1") if recoded else None
            carrier = "utf-8" if self._wide else "latin-1"
            read = (lambda count: text.read(count).encode(carrier)) if text else stream.read
            readline = (lambda count: text.readline(count).encode(carrier)) if text else stream.readline
            block = whole_rows(read, readline, size)
            while block:
                following = whole_rows(read, readline, _PROBE_BYTES // 16) if text else b""
                is_last = not following if text else not stream.peek(1)
                done = 1.0 if is_last else min(file.tell() / length, 0.999)
                yield (
                    (block if self._wide else self._in_utf8(block, line())).removeprefix(b"\xef\xbb\xbf"),
                    done,
                )
                wanted = _to_line_end(file, size) if stream is file and not text else size
                block = following + whole_rows(read, readline, wanted)

    def _in_utf8(self, block: bytes, line: int) -> bytes:
        if block.isascii():
            return block
        if self.encoding is None and (first := _NOT_ASCII.search(block)):
            start = block.rfind(b"\n", 0, first.start()) + 1
            self.encoding = self._detect(
                block[start : block.find(b"\n", first.start() + _PROBE_BYTES) + 1 or None]
            )
        try:
            return block.decode(self.encoding or "utf-8").encode()
        except UnicodeDecodeError as error:
            line += block.count(b"\n", 0, error.start)
            raise self._undecodable(f" at row {line}") from None


def _to_line_end(file: IO[bytes], size: int) -> int:
    """How much to read to stop at a line end, which saves copying the block to add its last bytes."""
    start = file.tell()
    file.seek(start + size)
    size += len(file.readline(_PROBE_BYTES))
    file.seek(start)
    return size
