"""Numbers as people write them: 1,234.5 or 1.234,5, $12, 7%, (3.5), and the spellings of missing."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

# In a column of numbers or dates, in any letter case.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n", "none", "nil"}
    | {"missing", "-", "--", "–", "—", ".", "..", "?"}
)
# Among categories only these, because None, Nan and - are real answers.
MISSING_LABELS = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
BOOLEANS = {"true": True, "false": False}
OTHER_MARK = {".": ",", ",": "."}

_UNIT = r"%|[A-Z]{0,2}[$¢£¤¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł|Kč"
_DECORATED = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_UNIT})? ?(?P<inner_sign>[-+(]?)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][-+]?[0-9]+)?)"
    rf"(?P<last_sign>[-)]?) ?(?P<after>{_UNIT})?"
)
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_LOOKALIKES = str.maketrans({"−": "-", "–": "-", "’": "'"})
# The commonest case, taken first for speed: a point that cannot be a thousands mark.
_POINTED = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")
_ALL_POINTED = re.compile(rf"(?:{_POINTED.pattern}\n)+")
# A number with a unit of measure, such as 72.5 kg, 20°C or 90 m2. An ordinal is none.
_QUANTITY = re.compile(
    r"[-+−]?[0-9][0-9.,]*\s?(?!(?:st|nd|rd|th)$)((?:(?:sq|cu|fl)\.? )?(?:[^\W\d_]|°)[\w/.°]{0,11})",
    re.IGNORECASE,
)
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


def _digits_with(mark: str) -> re.Pattern[str]:
    # Thousands come in threes, or in India in twos before the last three.
    grouped = rf"[1-9]\d{{0,2}}([{OTHER_MARK[mark]}' ])(?:(?:\d{{3}}\1)*|(?:\d{{2}}\1)*)\d{{3}}"
    return re.compile(rf"(?:{grouped}|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")


_DIGITS = {mark: _digits_with(mark) for mark in OTHER_MARK}
_TO_PLAIN = {mark: str.maketrans(mark, ".", OTHER_MARK[mark] + "' ") for mark in OTHER_MARK}


class Numeral(NamedTuple):
    values: dict[str, float]  # by decimal mark, for each mark that the text can be read with
    unit: str = ""

    @property
    def ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1


def read_numeral(text: str) -> Numeral | None:
    """Every reading of stripped `text` as a number, or None if it has none."""
    if _POINTED.fullmatch(text):
        return Numeral({".": float(text)})
    if not text.isascii():
        # Full-width digits and odd spaces only: NFKC as a whole would read 10² as 102.
        text = "".join(map(_narrow, text)).translate(_LOOKALIKES)
    if _INFINITY.fullmatch(text):
        return Numeral(dict.fromkeys(OTHER_MARK, float(text)))
    bracketed = text.startswith("(") and text.endswith(")")
    parts = _DECORATED.fullmatch(text[1:-1] if bracketed else text)
    if not parts or (parts["before"] and parts["after"]):
        return None
    sign = _SIGNS.get("()" * bracketed + parts["sign"] + parts["inner_sign"] + parts["last_sign"])
    if sign is None:
        return None
    digits = parts["digits"]
    values = {
        mark: sign * float(digits.translate(_TO_PLAIN[mark]))
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(digits)
    }
    return Numeral(values, parts["before"] or parts["after"] or "") if values else None


def are_pointed(values: Sequence[Any]) -> bool:
    """Whether all are text like 2.5, which only a decimal point explains. Quicker than reading each."""
    return set(map(type, values)) == {str} and bool(_ALL_POINTED.fullmatch("\n".join(values) + "\n"))


def unit_of_measure(text: str) -> str | None:
    match = _QUANTITY.fullmatch(text)
    return match and match[1]


def _narrow(letter: str) -> str:
    if letter.isspace():
        return " "
    return unicodedata.normalize("NFKC", letter) if "\uff01" <= letter <= "\uff5e" else letter
