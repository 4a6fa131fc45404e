"""What a column's cells say about its kind, its decimal mark, its unit and its order of day and month."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, time, timedelta
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from truefit.formula.batch import Kind
from truefit.sources.cells import Cells, RawColumn
from truefit.sources.compact_dates import CompactDates, compact_date
from truefit.sources.dates import SHORT_MONTH, read_date
from truefit.sources.numerals import BOOLEANS, MISSING, OTHER_MARK, are_pointed, read_numeral, unit_of_measure

# The marks that may be taken for a decimal mark, and for a thousands mark, in a number like 1.234.
Marks = tuple[str | None, str | None]

_SAMPLED_VALUES = 128
_QUANTITIES = 8  # up to so many amounts like 5 mg may well be meant as categories
_CODES = 31  # likewise for these, such as class 7A, the 1990s, a 30Y bond or 9am
_CODE = re.compile(r"[0-9]+(?:[a-z]| ?[ap]m)", re.IGNORECASE)
_PATIENCE = 5_000  # after so many numbers like 1.234, none that settles the mark is likely to come
# Text that starts with a word is no number or date, unless the word is a month, a weekday or a currency.
_MAY_BE_VALUE = re.compile(
    r"[\W\d]|inf|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|[a-z]{3,6}day|tues|thur|[^\W\d]{1,3}(?:[^\w]|\d)"
)


def is_absent(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA."""
    if value is None:
        return True
    differs = value != value
    return bool(differs) if isinstance(differs, bool | np.bool_) else True


class Evidence:
    """A tally over the distinct cells seen so far."""

    def __init__(self) -> None:
        self.cells: dict[str, int] = {}  # by sort: number, time, boolean, text
        self.distinct: dict[str, int] = {}
        self.marks: list[str] = []  # one for each number that only this decimal mark can explain
        self.doubtful_marks: list[str] = []  # one for each number like 1.234
        self.units: list[str] = []
        self.dayfirsts: list[bool] = []  # one for each date that only this order can explain
        self.doubtful_dates = 0
        self.short_months: set[tuple[str, ...]] = set()  # the parts of each date like Jan-25
        self.compact = CompactDates()
        self.quantities: dict[str, str] = {}  # the unit of each text like 5 kg
        self.texts: list[str] = []
        self.says_none = False  # missing among numbers, but otherwise a category

    def study(self, cells: RawColumn) -> None:
        """Learn from a spread of `cells`, and from more of them while that leaves a doubt."""
        if not isinstance(cells, Cells):
            return
        step = len(cells.values) // _SAMPLED_VALUES + 1
        sorts = self._sort_all(cells.values[::step])
        counts: Sequence[int] = [1] * len(sorts)
        if len(set(sorts) - {None}) > 1:
            counts = np.bincount(cells.codes.astype(np.intp) + 1, minlength=len(cells.values) + 1)[
                1::step
            ].tolist()
        for sort, count in zip(sorts, counts, strict=True):
            if sort:
                self.cells[sort] = self.cells.get(sort, 0) + count
                self.distinct[sort] = self.distinct.get(sort, 0) + 1
        for start in range(0, len(cells.values) if step > 1 else 0, _SAMPLED_VALUES):
            if not self.in_doubt:
                break
            for value in cells.values[start : start + _SAMPLED_VALUES]:
                self._sort(value)

    def _sort_all(self, values: Sequence[Any]) -> list[str | None]:
        if not are_pointed(values) or compact_date(values[0]):
            return [self._sort(value) for value in values]
        self.units += [""] * len(values)
        self.marks += ["."] * len(values)
        self.compact.others += len(values)
        return ["number"] * len(values)

    def _sort(self, value: Any) -> str | None:
        if isinstance(value, str):
            return self._sort_text(value.strip())
        if is_absent(value):
            return None
        if isinstance(value, bool | np.bool_):
            return "boolean"
        if isinstance(value, date | time | np.datetime64):
            return "time"
        if not isinstance(value, Number | timedelta):
            return "text"
        self.units.append("")
        self.compact.add(value)
        return "number"

    def _sort_text(self, text: str) -> str | None:
        lowered = text.lower()
        if lowered in MISSING:
            self.says_none |= lowered == "none"
            return None
        if not _MAY_BE_VALUE.match(lowered):
            self.texts.append(text)
            return "boolean" if lowered in BOOLEANS else "text"
        if numeral := read_numeral(text):
            self.units.append(numeral.unit)
            self.compact.add(text)
            if len(numeral.values) == 1:
                self.marks.extend(numeral.values)
            elif numeral.ambiguous:
                self.doubtful_marks.append(min(numeral.values, key=lambda mark: abs(numeral.values[mark])))
            return "number"
        if not (moments := read_date(text)):
            if unit := unit_of_measure(text):
                self.quantities[text] = unit
            return "text"
        if short := SHORT_MONTH.fullmatch(lowered):
            self.short_months.add(short.groups())
        if len(moments) == 1:
            self.dayfirsts.extend(moments)
        self.doubtful_dates += len(set(moments.values())) > 1
        return "time"

    @property
    def kind(self) -> Kind:
        """Number or time if half of the cells are, so that the rest show up as errors."""
        if self.says_none and not self.cells:
            return "label"
        kinds: tuple[Kind, ...] = ("number", "time")
        for kind in kinds:
            if 2 * self.cells.get(kind, 0) >= sum(self.cells.values()):
                return kind
            # One text, such as <0.01, may fill most of a column of measurements.
            if 2 * self.distinct.get(kind, 0) > sum(self.distinct.values()):
                return kind
        return "number" if self.holds_quantities else "label"

    @property
    def holds_quantities(self) -> bool:
        """Whether these are measurements with their unit, which would each get a coefficient as labels."""
        units = Counter(unit.casefold() for unit in self.quantities.values())
        if all(map(_CODE.fullmatch, self.quantities)):
            count, enough = max(units.values(), default=0), _CODES
        else:
            count, enough = sum(count for _, count in units.most_common(2)), _QUANTITIES
        return count > enough and 2 * count > sum(self.distinct.values())

    @property
    def is_boolean(self) -> bool:
        return 2 * self.cells.get("boolean", 0) > sum(self.cells.values())

    @property
    def holds_codes(self) -> bool:
        """Whether NA would stand among the likes of EU and APAC, and so be North America or Namibia."""
        return len(self.texts) > 1 and all(map(str.isupper, self.texts)) and 2 in map(len, self.texts)

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the column proves it. One typo may not turn every 1.234 into 1234."""
        mark = _commonest(self.marks)
        if mark and self.marks.count(mark) >= self.doubtful_marks.count(OTHER_MARK[mark]):
            return mark
        return None

    @property
    def unit(self) -> str:
        """The currency or percent sign. Some amounts may go without theirs, as 0 often does."""
        if 2 * self.units.count("%") < len(self.units):
            return _commonest(unit for unit in self.units if unit not in ("", "%")) or ""
        return "%" if self.units else ""

    @property
    def dayfirst(self) -> bool | None:
        return _commonest(self.dayfirsts)

    @cached_property
    def is_monthly(self) -> bool:
        """Whether Jan-25 is a month. A series of days would have more numbers than months."""
        months, numbers = ({parts[side] for parts in self.short_months} for side in (0, 1))
        return len(numbers) <= len(months)

    @property
    def in_doubt(self) -> bool:
        """Whether more rows might settle what these leave open."""
        open_dates = (self.doubtful_dates > 0 and not self.dayfirsts) or self.compact.in_doubt
        return not self.cells or open_dates or (not self.marks and 0 < len(self.doubtful_marks) < _PATIENCE)


def usual_marks(columns: Iterable[RawColumn], implied: str | None) -> Marks:
    """What the other columns of a file say about 1.234, given the decimal mark that its format implies."""
    proved: set[str | None] = set()
    for cells in columns:
        evidence = Evidence()
        evidence.study(cells)
        if evidence.kind == "number":
            if implied in evidence.marks:
                proved = {implied}
                break
            proved.add(evidence.mark)
    marks = [mark for mark in proved if mark]
    if len(marks) == 1 and implied in (None, marks[0]):
        return marks[0], OTHER_MARK[marks[0]]
    return None if marks else implied, None


def _commonest(votes: Iterable[Any]) -> Any:
    return next((vote for vote, _ in Counter(votes).most_common(1)), None)
