"""Turning cells into numbers, times or labels."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from math import inf, nan
from numbers import Integral, Real
from typing import Any

import numpy as np

from truefit.formula.batch import Kind, Labels, Level
from truefit.sources.cells import Cells
from truefit.sources.compact_dates import compact_date
from truefit.sources.dates import (
    SHORT_MONTH,
    array_microseconds,
    as_datetime,
    iso_text,
    microseconds,
    read_date,
)
from truefit.sources.evidence import Evidence, Marks, is_absent
from truefit.sources.numerals import BOOLEANS, MISSING, MISSING_LABELS, OTHER_MARK, read_numeral

_SHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,99}")
_ZERO_PADDED = re.compile(r"0[0-9]+")
_NOT_PLAIN = re.compile(r"[^-+0-9.,eE ]")
_PLAIN_TIME = re.compile(r"(?:[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?Z?)?)?", re.ASCII)
_GAPS = MISSING_LABELS | {None}
_DAY = timedelta(days=1)


class BadCell(Exception):
    """A cell that is not what was asked for. The table adds where it stands."""

    position = 0
    value: Any = None


class StrayCell(BadCell):
    """A cell that is no number or date in any notation."""


@dataclass(frozen=True)
class Notation:
    """What is known about a table's way of writing, apart from the column at hand."""

    from_file: bool  # so its text is tidied, and TRUE or 12 are not text
    decimal: str | None
    dayfirst: bool | None
    usual_marks: Callable[[], Marks]  # asked only when needed, since it looks at other columns


class Converter:
    """Converts one column in the same way from batch to batch."""

    def __init__(self, evidence: Evidence, notation: Notation) -> None:
        self.evidence, self.notation = evidence, notation

    @cached_property
    def mark(self) -> str | None:
        """The column's decimal mark, if the user or the column gives it."""
        return self.notation.decimal or self.evidence.mark

    @cached_property
    def unit(self) -> str:
        return self.evidence.unit

    @cached_property
    def written_as_numbers(self) -> bool:
        return self.evidence.kind == "number"

    @cached_property
    def kind(self) -> Kind:
        if self.written_as_numbers and self.notation.from_file and self.evidence.compact.are_dates:
            return "time"
        return self.evidence.kind

    @cached_property
    def dayfirst(self) -> bool | None:
        return self.evidence.dayfirst if self.notation.dayfirst is None else self.notation.dayfirst

    @cached_property
    def plain_mark(self) -> str | None:
        """The mark with which bare digits can be read without a second look, if there is one."""
        if self.unit == "%" or self.evidence.is_boolean:
            return None
        return self.mark or self.notation.usual_marks()[0]

    def convert(self, cells: Cells, kind: Kind) -> np.ndarray | Labels:
        if kind == "label":
            if not self.notation.from_file and _are_levels(cells.values):
                return Labels(cells.codes, tuple(cells.values), cells.ordered)
            return _labels(cells, _each(cells, self.label if self.notation.from_file else _level))
        values: Any = self._plain_numbers(cells.values) if kind == "number" else _plain_times(cells.values)
        if values is None:
            values = _each(cells, self.number if kind == "number" else self.time)
        return np.append(np.asarray(values, np.float64), nan)[cells.codes]

    def _plain_numbers(self, values: Sequence[Any]) -> list[float] | None:
        """A shortcut for text that holds nothing but bare numbers."""
        try:
            if not _GAPS.isdisjoint(values):
                values = ["" if value in _GAPS else value for value in values]
            text = "".join(values)
            mark = self.plain_mark
            if not mark or OTHER_MARK[mark] in text or _NOT_PLAIN.search(text):
                return None
            return [float(value.replace(",", ".") or nan) for value in values]
        except (TypeError, ValueError):
            return None

    def number(self, value: Any) -> float:
        if type(value) is float and self.unit != "%":
            return value
        if isinstance(value, str):
            return self._number_of_text(value.strip())
        if is_absent(value):
            return nan
        if isinstance(value, bool | np.bool_):
            if self.evidence.is_boolean or not self.notation.from_file:
                return float(value)
        elif isinstance(value, timedelta | np.timedelta64):
            return value / _DAY if isinstance(value, timedelta) else float(value / np.timedelta64(1, "D"))
        elif isinstance(value, Real | Decimal):
            self._check_unit("", value != 0)
            try:
                return float(value)
            except OverflowError:
                return -inf if value < 0 else inf
        raise StrayCell("is not a number")

    def _check_unit(self, unit: str, nonzero: bool) -> None:
        if nonzero and unit != self.unit and (unit or self.unit == "%"):
            usual = repr(self.unit) if self.unit else "no such sign"
            raise BadCell(f"differs from the rest of the column, which has {usual}. Use one unit throughout")

    def _number_of_text(self, text: str) -> float:
        numeral = read_numeral(text)
        if numeral is None:
            if text.lower() in MISSING:
                return nan
            if text.lower() in BOOLEANS and self.evidence.is_boolean:
                return float(BOOLEANS[text.lower()])
            _refuse_sheet_error(text)
            raise StrayCell("is not a number")
        values = numeral.values
        self._check_unit(numeral.unit, any(values.values()))
        if self.mark:
            if self.mark in values:
                return values[self.mark]
            raise BadCell(
                f"does not fit the column's decimal mark {self.mark!r}. Correct it, or give the mark "
                "with --decimal (decimal= in Python)"
            )
        if not numeral.ambiguous:
            return next(iter(values.values()))
        written = min(values, key=lambda mark: abs(values[mark]))
        decimal, thousands = self.notation.usual_marks()
        if written in (decimal, thousands):
            return values[written if written == decimal else OTHER_MARK[written]]
        raise BadCell(
            f"is ambiguous: it may mean {values['.']:g} or {values[',']:g}. Give the decimal mark with "
            "--decimal . or --decimal , (decimal= in Python)"
        )

    def time(self, value: Any) -> float:
        moment = self._moment(value)
        return nan if moment is None else microseconds(moment)

    def _moment(self, value: Any) -> datetime | None:
        if not isinstance(value, str):
            return None if is_absent(value) else compact_date(value) or _stored_moment(value)
        text = value.strip()
        moments = read_date(text)
        if not moments:
            if text.lower() in MISSING:
                return None
            if day := compact_date(text):
                return day
            _refuse_sheet_error(text)
            raise StrayCell("is not a date")
        if not self.evidence.is_monthly and SHORT_MONTH.fullmatch(text):
            raise BadCell("is ambiguous: its number may be a day or a year. Write the year with four digits")
        if self.dayfirst in moments:
            return moments[self.dayfirst]
        if self.dayfirst is not None:
            first = "day" if self.dayfirst else "month"
            raise BadCell(f"is not a date with the {first} first, as the column is read. Use one order")
        if len(set(moments.values())) > 1:
            raise BadCell(
                f"is ambiguous: it may mean {moments[True]:%d %B} or {moments[False]:%d %B}. Give the order "
                "of day and month with --dayfirst or --monthfirst (dayfirst=True or False in Python)"
            )
        return next(iter(moments.values()))

    def label(self, value: Any) -> Level | None:
        """A file's cell as a level: the same one, whether the file stores it as text or by type."""
        if not isinstance(value, str):
            return whole_as_int(_level(value))
        text = value.strip().rstrip("\0")
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
        if text in MISSING_LABELS:
            return text if text == "NA" and self.evidence.holds_codes else None
        if _WHOLE.fullmatch(text):
            return int(text)
        _refuse_sheet_error(text)
        if text.lower() in MISSING:
            return text
        try:
            if self.written_as_numbers and not self.unit and not _ZERO_PADDED.fullmatch(text):
                return whole_as_int(_level(self._number_of_text(text)))
            if self.kind == "time" and not SHORT_MONTH.fullmatch(text):
                return _level(self._moment(text))
        except BadCell:
            pass  # any text will do as a category
        return BOOLEANS.get(text.lower(), text)


def _plain_times(values: Sequence[Any]) -> np.ndarray | None:
    """A shortcut for text that holds nothing but ISO dates and times in UTC."""
    try:
        if all(value is None or _PLAIN_TIME.fullmatch(value) for value in values):
            return array_microseconds(
                np.array([(value or "").rstrip("Z") for value in values], "datetime64[us]")
            )
    except (TypeError, ValueError):
        pass
    return None


def _refuse_sheet_error(text: str) -> None:
    if _SHEET_ERROR.fullmatch(text):
        raise BadCell("is a spreadsheet error. Correct its formula, or empty the cell")


def _stored_moment(value: Any) -> datetime:
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, date | time):
        return as_datetime(value)
    raise StrayCell("is not a date")


def _level(value: Any) -> Level | None:
    if type(value) is int:
        return value
    if isinstance(value, str):
        return str(value) or None
    if is_absent(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, date | time | np.datetime64):
        return iso_text(_stored_moment(value))
    if isinstance(value, Real | Decimal) and not isinstance(value, np.timedelta64):
        return int(value) if isinstance(value, Integral) else float(value)
    return str(value)


def whole_as_int(level: Any) -> Any:
    return int(level) if isinstance(level, float) and level.is_integer() and abs(level) <= 2**53 else level


def _each(cells: Cells, convert: Callable[[Any], Any]) -> list[Any]:
    """Every distinct value converted, or the error of the first row that holds a bad one."""
    results: list[Any] = []
    bad = []
    for code, value in enumerate(cells.values):
        try:
            results.append(convert(value))
        except BadCell:
            results.append(None)
            bad.append(code)
    if bad and len(rows := np.flatnonzero(np.isin(cells.codes, bad))):
        value = cells.values[cells.codes[rows[0]]]
        try:
            convert(value)
        except BadCell as error:
            error.position, error.value = int(rows[0]), value
            raise
    return results


def _are_levels(values: Sequence[Any]) -> bool:
    return set(map(type, values)) == {str} and len(set(values) - {""}) == len(values)


def _labels(cells: Cells, levels: list[Level | None]) -> Labels:
    """Cells that came to the same level are merged."""
    index: dict[Level, int] = {}
    recode = [-1 if level is None else index.setdefault(level, len(index)) for level in levels]
    codes = cells.codes if len(index) == len(levels) else np.array([*recode, -1], np.int32).take(cells.codes)
    return Labels(codes, tuple(index), cells.ordered)
