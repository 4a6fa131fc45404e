"""Writing frames as CSV, TSV, xlsx or Parquet, one frame in memory at a time."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from truefit.errors import LimitError, OptionError
from truefit.sources.atomic import cannot_write, write_atomically
from truefit.sources.numerals import MISSING_LABELS

SHEET_ROWS, SHEET_COLUMNS, CELL_LETTERS = 1_048_576, 16_384, 32_767
_TYPES = (pl.Int64(), pl.Float64(), pl.Date(), pl.Datetime("us"))  # that text may stand for, narrowest first
_FORMULA_START = r"^\s*[=+\-@]|^[\t\r]"
# Signed numbers, amounts and a lone dash start like formulas, but can do no harm.
_HARMLESS = r"^\s*(?:-+|[-+]\p{Sc}?[\d.,' \xa0]+(?:[eE][-+]?\d+)? ?[%\p{Sc}]?|-(?i:inf|infinity|nan))\s*$"


@dataclass(frozen=True)
class Style:
    """What is known about the input, whose cells are written back as they stand."""

    untyped: bool = False  # its text may be numbers or dates
    semicolons: bool = False
    decimal_comma: bool = False


def table_format(destination: str | os.PathLike[str]) -> str:
    suffix = Path(destination).suffix.lower()
    if suffix not in (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ""):
        raise OptionError(
            f"Cannot write {os.fspath(destination)}: end its name in .csv, .tsv, .xlsx or .parquet."
        )
    return suffix


def write_frames(
    frames: Iterable[pl.DataFrame], destination: str | os.PathLike[str] | None, style: Style
) -> None:
    """Write at least one frame, all with the same column names, in the format of the extension."""
    if destination is None:
        _print(_delimited(frames, style, tabs=False))
        return
    suffix = table_format(destination)
    with write_atomically(destination) as path:
        if suffix == ".xlsx":
            _write_xlsx(frames, path, style)
        elif suffix == ".parquet":
            _write_parquet(frames, path, style)
        else:
            with open(path, "w", encoding="utf-8", newline="") as file:
                file.writelines(_delimited(frames, style, tabs=suffix == ".tsv"))


def _print(texts: Iterable[str]) -> None:
    try:
        sys.stdout.flush()
        for text in texts:
            if hasattr(sys.stdout, "buffer"):  # UTF-8 whatever the locale, as in a file
                sys.stdout.buffer.write(text.encode())
            else:
                sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise cannot_write("to standard output", error) from error


def _flat(series: pl.Series) -> pl.Series:
    """A column in a type that a cell can hold."""
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object, pl.Duration):
        return pl.Series(
            series.name, [None if cell is None else str(cell) for cell in series.to_list()], pl.String
        )
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def _defused(series: pl.Series) -> pl.Series:
    """A spreadsheet shows text after an apostrophe as it is, where it would run it as a formula."""
    if series.dtype != pl.String:
        return series
    risky = series.str.contains(_FORMULA_START)
    if risky.any():
        risky &= ~series.str.contains(_HARMLESS)
    return ("'" + series).zip_with(risky, series).alias(series.name) if risky.any() else series


def _delimited(frames: Iterable[pl.DataFrame], style: Style, tabs: bool) -> Iterator[str]:
    separator = "\t" if tabs else ";" if style.semicolons else ","
    for number, frame in enumerate(frames):
        if number == 0:
            names = _defused(pl.Series(frame.columns, dtype=pl.String))
            yield pl.DataFrame([[name] for name in names]).write_csv(
                separator=separator, include_header=False
            )
        safe = pl.DataFrame([_defused(_flat(series)) for series in frame])
        yield safe.write_csv(separator=separator, include_header=False, decimal_comma=style.decimal_comma)


def _typed(text: pl.Series, kind: pl.DataType, style: Style) -> pl.Series:
    """Text as one of `_TYPES`, with null wherever that would lose something."""
    cell = pl.first().str.strip_chars()
    if kind.is_numeric():
        # Not 007 or 12E3, and not a whole number with more digits than a float keeps.
        whole, mark = r"(?:0|[1-9]\d{0,14})", "," if style.decimal_comma else r"\."
        number = rf"(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]\d\d?)?"
        pattern = f"-?{whole if kind.is_integer() else number}"
        value = (cell.str.replace(",", ".", literal=True) if style.decimal_comma else cell).cast(
            kind, strict=False
        )
    elif kind == pl.Date:
        pattern, value = r"\d{4}-\d\d-\d\d", cell.str.to_date("%F", strict=False)
    else:
        pattern = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?"
        value = cell.str.replace("T", " ").str.to_datetime("%F %T%.f", time_unit="us", strict=False)
    return text.to_frame().select(pl.when(cell.str.contains(f"^{pattern}$")).then(value)).to_series()


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path, style: Style) -> None:
    """A column's type is known only after its last row, so the frames wait on disk until then."""
    with tempfile.TemporaryDirectory(prefix=".truefit-", dir=path.parent) as folder:
        parts: list[Path] = []
        outlines = []
        fitting: dict[str, list[pl.DataType]] = {}  # the types that suit all of a column's text so far
        for frame in frames:
            frame = frame.with_columns(_flat(series) for series in frame if series.dtype == pl.Object)
            for text in frame.select(pl.col(pl.String)) if style.untyped else ():
                if len(filled := text.filter(~text.is_in(list(MISSING_LABELS)))):
                    kinds = fitting.get(text.name, _TYPES)
                    fitting[text.name] = [
                        kind for kind in kinds if not _typed(filled, kind, style).has_nulls()
                    ]
            parts.append(Path(folder, str(len(parts))))
            outlines.append(frame.clear())
            frame.write_ipc(parts[-1])
        chosen = {name: kinds[0] for name, kinds in fitting.items() if kinds}

        def typed_parts(*_: object) -> Iterator[pl.DataFrame]:
            for part in parts:
                stored = pl.read_ipc(part.read_bytes()).cast(schema)
                yield stored.with_columns(_typed(stored[name], kind, style) for name, kind in chosen.items())

        try:
            schema = pl.concat(outlines, how="vertical_relaxed").schema
            register_io_source(typed_parts, schema={**schema, **chosen}).sink_parquet(path)
        except pl.exceptions.PolarsError as error:
            raise OSError(str(error).partition("\n")[0]) from error


class _Exact(float):
    """XlsxWriter formats numbers with 16 digits, and a float may need 17."""

    def __format__(self, specification: str) -> str:
        return float.__repr__(self)


def _sheet_cells(series: pl.Series, style: Style) -> list[Any]:
    series = series if series.dtype == pl.Object else _flat(series)
    if isinstance(series.dtype, pl.Datetime) and series.dtype.time_zone:
        series = series.dt.to_string("iso:strict")  # a sheet has no time zones
    cells = series.to_list()
    # Beside 007, the code 123 is text too.
    if style.untyped and series.dtype == pl.String and not series.str.contains(r"^\s*0\d+\s*$").any():
        for typed in (_typed(series, kind, style) for kind in _TYPES):
            if typed.null_count() < len(typed):
                cells = [old if new is None else new for old, new in zip(cells, typed.to_list(), strict=True)]
    return cells


def _write_xlsx(frames: Iterable[pl.DataFrame], path: Path, style: Style) -> None:
    import xlsxwriter

    with tempfile.TemporaryDirectory(prefix="truefit-") as folder:
        book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet = book.add_worksheet()
        formats = {
            kind: book.add_format({"num_format": pattern})
            for kind, pattern in ((date, "yyyy-mm-dd"), (datetime, "yyyy-mm-dd hh:mm:ss"), (time, "hh:mm:ss"))
        }

        def write_row(row: int, cells: Iterable[Any]) -> None:
            for column, cell in enumerate(cells):
                if cell is None:
                    continue
                if isinstance(cell, bool):
                    sheet.write_boolean(row, column, cell)
                elif type(cell) in formats and getattr(cell, "year", 1900) >= 1900:
                    sheet.write_datetime(row, column, cell, formats[type(cell)])
                elif _is_sheet_number(cell):
                    sheet.write_number(row, column, _Exact(cell))
                elif sheet.write_string(row, column, str(cell)):
                    raise _past_sheet_limit(f"{CELL_LETTERS:,} letters in a cell")

        row = 0
        try:
            for frame in frames:
                if max(row, 1) + frame.height > SHEET_ROWS or frame.width > SHEET_COLUMNS:
                    raise _past_sheet_limit(f"{SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns")
                if row == 0:
                    sheet.set_column(0, frame.width - 1, 18)  # a date in a narrow column shows as ####
                    write_row(0, frame.columns)
                    row = 1
                for part in frame.iter_slices(10_000):
                    for cells in zip(*(_sheet_cells(series, style) for series in part), strict=True):
                        write_row(row, cells)
                        row += 1
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            sheet.row_data_fh.close()


def _is_sheet_number(cell: Any) -> bool:
    return (
        abs(cell) <= 2**53 if isinstance(cell, int) else isinstance(cell, float | Decimal) and isfinite(cell)
    )


def _past_sheet_limit(limit: str) -> LimitError:
    return LimitError(f"An xlsx sheet holds at most {limit}. Write to .csv or .parquet instead.")
