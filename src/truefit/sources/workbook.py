"""A sheet of an xlsx, xls or ods workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from truefit import limits
from truefit.errors import DataError, LimitError, OptionError, listing, suggest
from truefit.sources.grid import Grid, GridTable
from truefit.sources.layout import HEAD_ROWS, find_header, headings_of, is_filled, is_value
from truefit.sources.options import ReadOptions
from truefit.sources.table import fold

_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"[^>/]*>\s*<(?!/)')
_PERCENT_FORMAT = re.compile(rb'numFmtId="(?:9|10)"|formatCode="[^"]*%')


class Workbook(GridTable):
    in_memory = True

    def __init__(self, path: str, origin: str, options: ReadOptions) -> None:
        self.paths, self.origin = [path], origin
        try:
            with open(path, "rb") as file:
                is_ods = _check_size(file, origin)
                self.formats_percentages = _formats_percentages(file)
                file.seek(0)
                book = CalamineWorkbook.from_filelike(file)  # by its content, whatever its extension
            rows, numbers = _filled_rows(_choose_sheet(book, options.sheet, origin, not is_ods), not is_ods)
        except PasswordError:
            raise DataError(f"{origin} is protected by a password. Save a copy without one.") from None
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
            if "Cell limit" in str(error):
                raise _too_many_cells(origin) from None
            raise DataError(
                f"{origin} is damaged, or is not an xlsx, xls or ods workbook ({error}). "
                "Save it again; unpack it if it is a zip archive."
            ) from None
        if not rows:
            raise DataError(f"The sheet in {origin} is empty. It needs a row of names, then rows of data.")
        header = find_header(rows, numbers)
        body = Grid(rows[header + 1 :], numbers[header + 1 :], len(rows[header]))
        super().__init__(headings_of(rows[header]), body, options)


def _too_many_cells(origin: str) -> LimitError:
    return LimitError(
        f"A sheet of {origin} spans more than the limit of {limits.SHEET_CELLS:,} cells. Delete any stray "
        "cell far from the table (Ctrl+End goes to it), or save the sheet as CSV, which may have any size."
    )


def _check_size(file: IO[bytes], origin: str) -> bool:
    """Refuse what would not fit in memory. Returns whether the workbook is an OpenDocument."""
    if file.read(2) != b"PK":
        return False  # xls is not packed, and its sheets are small
    with zipfile.ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > limits.WORKBOOK_BYTES:
            raise LimitError(
                f"{origin} unpacks to {unpacked / 1e6:,.0f} MB, past the limit of "
                f"{limits.WORKBOOK_BYTES / 1e6:,.0f} MB. Save the sheet as CSV, which may have any size."
            )
        for member in archive.infolist():
            if "worksheets/" in member.filename and member.filename.endswith(".xml"):
                if member.flag_bits & 1:
                    raise PasswordError
                with archive.open(member) as sheet:
                    if _spans_too_much(sheet):
                        raise _too_many_cells(origin)
        return "content.xml" in archive.namelist()


def _formats_percentages(file: IO[bytes]) -> bool:
    """Calamine gives no formats. Those of xlsx are easily found; other workbooks may have any."""
    try:
        with zipfile.ZipFile(file) as archive:
            return bool(_PERCENT_FORMAT.search(archive.read("xl/styles.xml")))
    except (KeyError, RuntimeError, zipfile.BadZipFile):
        return True


def _spans_too_much(sheet: IO[bytes]) -> bool:
    text = sheet.read(4096)
    stated = _DIMENSION.search(text)
    if stated and 1 < _column_number(stated[1]) * int(stated[2]) <= limits.SHEET_CELLS:
        return False
    # The stated size also counts cells that hold only formatting, which cost nothing.
    width = height = 0
    while text := text[-4096:] + (more := sheet.read(1 << 22)):
        if cells := _FILLED_CELL.findall(text):
            width = max(width, *map(_column_number, {letters for letters, _ in cells}))
            height = max(height, int(cells[-1][1]))
        if not more or width * height > limits.SHEET_CELLS:
            break
    return width * height > limits.SHEET_CELLS


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _choose_sheet(book: CalamineWorkbook, wanted: str | None, origin: str, merges: bool) -> CalamineSheet:
    """The sheet asked for, or else the only one that holds a table."""

    def load(name: str) -> CalamineSheet:
        sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
        if (sheet.height + 1) * (sheet.width + 1) > limits.SHEET_CELLS:
            raise _too_many_cells(origin)
        return sheet

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        matches = [name for name in names if fold(name) == fold(str(wanted))]
        if not matches:
            raise OptionError(f"There is no sheet {wanted!r} in {origin}. {suggest(wanted, names)}")
        return load(wanted if wanted in matches else matches[0])
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
    if len(visible) == 1:
        return load(visible[0])
    for suits in (_holds_table, lambda sheet: sheet.start is not None):
        found = list(islice(filter(suits, map(load, visible)), 2))
        if len(found) == 1:
            return found[0]
        if found:
            raise DataError(
                f"{origin} has several sheets with data, among {listing(map(repr, visible))}. "
                "Choose one with --sheet NAME (sheet= in Python)."
            )
    raise DataError(f"{origin} is empty. It needs a row of names, then rows of data.")


def _holds_table(sheet: CalamineSheet) -> bool:
    """Unlike a sheet of notes, a table has a number or a date in it."""
    return any(any(map(is_value, row)) for row in sheet.to_python(nrows=HEAD_ROWS))


def _filled_rows(sheet: CalamineSheet, merges: bool) -> tuple[list[list[Any]], list[int]]:
    """The rows that are not empty, and their numbers."""
    if sheet.start is None:
        return [], []
    top, _ = sheet.start
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    for row in rows:
        if CellError in map(type, row):
            row[:] = [cell.value if isinstance(cell, CellError) else cell for cell in row]
    for row_index, column, value in _merged_down(sheet, rows) if merges else ():
        rows[row_index][column] = value
    kept = [index for index, row in enumerate(rows) if any(map(is_filled, row))]
    return [rows[index] for index in kept], [top + index + 1 for index in kept]


def _merged_down(sheet: CalamineSheet, rows: list[list[Any]]) -> Iterator[tuple[int, int, Any]]:
    """A cell merged over several rows shows its value beside each, but stores it in the first only."""
    top, left = sheet.start or (0, 0)
    for (first, column), (last, last_column) in sheet.merged_cell_ranges:
        if column == last_column and 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
            for index in range(first - top + 1, min(last - top + 1, len(rows))):
                yield index, column - left, rows[first - top][column - left]
