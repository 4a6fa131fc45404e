"""Telling dates written as 20240131 or 202401 from the serial numbers, weeks and quarters that look alike."""

import re
from contextlib import suppress
from datetime import datetime

_COMPACT = re.compile(r"((?:1[789]|20)\d\d)(\d\d)(\d\d)?(?:\.0)?", re.ASCII)
_LEEWAY = 3  # other numbers that may come before the first date, and not end the search
_DATES_PER_TYPO = 5


def compact_date(value: object) -> datetime | None:
    """The day or month that a number would stand for."""
    if match := _COMPACT.fullmatch(str(value)):
        with suppress(ValueError):
            return datetime(int(match[1]), int(match[2]), int(match[3] or 1))
    return None


class CompactDates:
    """A tally over the distinct numbers of a column."""

    def __init__(self) -> None:
        self.days: set[datetime] = set()
        self.months: set[datetime] = set()
        self.others = 0

    def add(self, value: object) -> None:
        if self.others <= len(self.days) + len(self.months) + _LEEWAY and (moment := compact_date(value)):
            (self.days if len(str(value).removesuffix(".0")) == len("YYYYMMDD") else self.months).add(moment)
        else:
            self.others += 1

    def update(self, other: "CompactDates") -> None:
        self.days |= other.days
        self.months |= other.months
        self.others += other.others

    @property
    def _follow_the_calendar(self) -> bool:
        """Whether they skip from month to month, or from year to year with a December among them."""
        if self.days:
            return len({(day.year, day.month) for day in self.days}) > 1
        years, months = ({getattr(month, part) for month in self.months} for part in ("year", "month"))
        return len(self.months) > 2 and len(years) > 1 and 12 in months

    @property
    def are_dates(self) -> bool:
        """Once the calendar shows, a few other numbers are typos, and will be reported as such."""
        if self._follow_the_calendar:
            return len(self.days) + len(self.months) >= _DATES_PER_TYPO * self.others
        return bool(self.days) and not self.others

    @property
    def in_doubt(self) -> bool:
        return bool(self.days or self.months) and not self.others and not self._follow_the_calendar
