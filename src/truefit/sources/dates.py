"""Dates and times as people write them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

import numpy as np

_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, 9)
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+(?:Z|[-+][\d:]+)?)?")
_CLOCK = re.compile(
    r"(?:^|,? |T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[AP]M)?"
    r" ?(?:(?P<offset>[-+]\d\d(?::?\d\d)?)|Z|UTC|GMT)?$",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(
    r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? +", re.IGNORECASE
)
_YEAR = r"(?P<year>\d{4}|\d\d)"
# `first` and `second` are the day and the month, in an order that the text does not give.
_CALENDARS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)",
        r"(?P<month>\d\d)/(?P<year>(?:19|20)\d\d)",
        rf"(?P<first>\d\d?)([-/])(?P<second>\d\d?)\2{_YEAR}",
        # Dotted dates put the day first. With a short year they need two digits each, unlike versions.
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- /]?(?P<month>[a-z]+)[.,]?[- /]?{_YEAR}",
        rf"(?P<month>[a-z]+)\.?[- ](?P<day>\d\d?)(?:st|nd|rd|th)?,?[- ]{_YEAR}",
        r"(?P<month>[a-z]+)\.?[- ](?P<year>\d{4})",
    )
]
# Spreadsheets write a month as Jan-25, but a day without its year looks the same.
SHORT_MONTH = re.compile(r"(?P<month>[A-Za-z]{3,4})-(?P<year>\d\d)")
_CALENDARS.append(SHORT_MONTH)


def read_date(text: str) -> dict[bool, datetime]:
    """Every reading of stripped `text` as a moment, keyed by whether it takes the day to come first."""
    text = _WEEKDAY.sub("", text)
    try:
        if _ISO.fullmatch(text):
            moment = datetime.fromisoformat(text)
            return {True: moment, False: moment}
        clock = _CLOCK.search(text)
        hour = _time_of(clock) if clock else time()
    except ValueError:
        return {}
    calendar = text[: clock.start()] if clock else text
    days = dict.fromkeys((True, False), _EPOCH.date()) if clock and not calendar else _days_of(calendar)
    return {dayfirst: datetime.combine(day, hour) for dayfirst, day in days.items()}


def _time_of(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"].upper() == "PM")
    return time.fromisoformat(f"{hour:02}{clock['rest']}{clock['offset'] or ''}")


def _days_of(text: str) -> dict[bool, date]:
    match = next(filter(None, (calendar.fullmatch(text) for calendar in _CALENDARS)), None)
    if not match:
        return {}
    parts = match.groupdict()
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # as POSIX has it
    days = {}
    for dayfirst, day_key, month_key in ((True, "first", "second"), (False, "second", "first")):
        day, month = parts.get(day_key, parts.get("day", "1")), parts.get(month_key) or parts["month"]
        with suppress(ValueError):
            days[dayfirst] = date(year, _MONTHS.get(month.lower()) or int(month), int(day))
    return days


def as_datetime(moment: date | time) -> datetime:
    """A date at its midnight, or a time of day on 1970-01-01."""
    if isinstance(moment, datetime):
        return moment
    return datetime.combine(_EPOCH, moment) if isinstance(moment, time) else datetime.combine(moment, time())


def microseconds(moment: datetime) -> int:
    """Since 1970 in UTC. A moment without a zone is taken as UTC, never as the machine's local time."""
    return (moment - (_EPOCH if moment.utcoffset() is None else _EPOCH_UTC)) // _MICROSECOND


def array_microseconds(moments: np.ndarray) -> np.ndarray:
    """The same for datetime64, as floats with NaN for NaT."""
    return (moments.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "us")


def iso_text(moment: datetime) -> str:
    """The same text for the same moment, however it was stored."""
    text = str(np.datetime64(microseconds(moment), "us")).removesuffix(".000000")
    return text.removesuffix("T00:00:00").removeprefix("1970-01-01T")
