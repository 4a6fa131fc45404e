"""Splitting text into rows and cells."""

import csv
import io
import re
from collections.abc import Iterator

from truefit import limits
from truefit.errors import DataError, LimitError
from truefit.sources.dates import read_date
from truefit.sources.layout import HEAD_ROWS, is_value

BLANKS = " "  # as a delimiter: any run of spaces and tabs
_DELIMITERS = ",;\t|"
_SNIFFED_LETTERS = 20_000
_STATED = re.compile(r'"?sep=([,;\t|:])"?\n')  # a first line that Excel understands
_QUOTED = re.compile(r'(?<![^\s,;|])(?:"[^"]*")+')


class OpenQuote(DataError):
    """The text ends inside a quoted cell."""


def find_delimiter(text: str) -> str | None:
    """The delimiter of the table that starts `text`, or None if it has one column."""
    head = "\n".join(text.split("\n", HEAD_ROWS)[:HEAD_ROWS])
    if max(map(head.partition("\n")[0].count, _DELIMITERS)) > 2 * limits.WIDE_COLUMNS:
        raise LimitError(f"The first line has more than {2 * limits.WIDE_COLUMNS:,} cells. Is this a table?")
    if stated := _STATED.match(head):
        return stated[1]
    lines = [line for line in _QUOTED.sub('"text"', head).split("\n") if line.strip()]
    if not lines:
        return None
    common = [mark for mark in _DELIMITERS if 2 * sum(mark in line for line in lines) >= len(lines)]
    if "," in common and "," not in lines[0] and all(map(is_value, " ".join(lines[1:]).split())):
        common.remove(",")  # the commas are inside numbers
    shared = [line for line in lines if any(mark in line for mark in common)]
    # Names and numbers may hold commas, but nothing except a delimiter comes equally often in every line.
    common = [
        mark for mark in common if mark != "," and len({line.count(mark) for line in shared}) == 1
    ] or common
    if len(common) > 1:
        # Importing it takes longer than reading a small file, so it is asked only when there is a choice.
        from clevercsv import Detector

        enough = max(2, _SNIFFED_LETTERS * len(shared) // sum(map(len, shared)))
        dialect = Detector().detect("\n".join(shared[:enough]).replace("\0", ""), delimiters=common)
        return dialect.delimiter if dialect and dialect.delimiter in common else common[-1]
    if common:
        return common[0]
    # Spaces delimit a table with numbers in it, not one column of names or of dates and times.
    one_word = len(lines[0].split()) == 1
    split = [line.split() for line in lines if not (is_value if one_word else read_date)(line.strip())]
    tabular = sum(len(cells) > 1 and any(map(is_value, cells)) for cells in split)
    return BLANKS if tabular and 2 * tabular >= len(lines) else None


def split_rows(text: str, delimiter: str | None, line: int, origin: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of the line that it starts on. Empty rows come as []."""
    lines: Iterator[str] = io.StringIO(text, newline="")
    if delimiter == BLANKS:
        lines = (row.replace("\t", " ").strip() + "\n" for row in lines)
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_BYTES))
    reader = csv.reader(lines, delimiter=delimiter or "\x1f", skipinitialspace=True, strict=True)
    start = line
    try:
        for row in reader:
            # In a table of one column, "" is the only way to write a missing value.
            yield start, row if "".join(row).strip() or (delimiter is None and row == [""]) else []
            start = line + reader.line_num
    except csv.Error as error:
        raise (OpenQuote if "end of data" in str(error) else DataError)(
            f'Cannot read row {start} of {origin} ({error}). The file may be truncated, or a quote (") in '
            "that row is not closed at the end of its cell."
        ) from None
