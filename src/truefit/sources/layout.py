"""Finding the header among the first rows of a text file or a sheet."""

import unicodedata
from collections.abc import Sequence
from typing import Any

from truefit.sources.convert import whole_as_int
from truefit.sources.dates import read_date
from truefit.sources.numerals import MISSING, read_numeral

Row = Sequence[Any]
HEAD_ROWS = 100  # the header is looked for in this many rows


def is_filled(cell: Any) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def is_value(cell: Any) -> bool:
    """A number or a date, as a name seldom is."""
    return not isinstance(cell, str) or bool(read_numeral(cell.strip()) or read_date(cell.strip()))


def find_header(rows: Sequence[Row], numbers: Sequence[int]) -> int:
    """The index of the header among non-empty `rows`, whose row numbers are `numbers`.

    Titles, export details and group names stand above it, and fill fewer cells than it does.
    """
    filled = [sum(map(is_filled, row)) for row in rows[:HEAD_ROWS]]
    later = sorted(filled[len(filled) // 2 :])
    usual = later[(len(later) - 1) // 2]
    # The header may leave a column of row names unnamed.
    margin = min(next(place for place, cell in enumerate(row) if is_filled(cell)) for row in rows[:HEAD_ROWS])
    candidates: list[tuple[int, ...]] = []
    for index, (row, count) in enumerate(zip(rows, filled, strict=False)):
        first = str(next(filter(is_filled, row))).strip()
        has_values = any(
            is_value(cell) or (is_filled(cell) and cell.strip().lower() in MISSING) for cell in row
        )
        is_note = first.endswith(":") or first.startswith(("#", "sep="))
        if candidates and has_values and count >= usual and not is_note:
            break
        count += not is_filled(row[margin])
        if 2 * count > usual:
            after_gap = index > 0 and numbers[index] > numbers[index - 1] + 1
            candidates.append((not has_values, min(count, usual), not is_note, after_gap, -index))
    else:
        # With no row of values to mark where the data begin, a later row is no better than the first.
        return next((-rank[-1] for rank in candidates if rank[1] == usual), 0)
    return -max(candidates)[-1]


def headings_of(header: Row) -> list[str]:
    """Names without padding or line breaks. A year in a sheet is 2024, not 2024.0."""
    names = [" ".join(unicodedata.normalize("NFC", str(whole_as_int(cell))).split()) for cell in header]
    if not names[0].startswith("# of "):
        names[0] = names[0].removeprefix("# ")  # as numpy.savetxt writes a header
    return names
