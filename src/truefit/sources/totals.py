"""Telling a total or average row from a row of data that happens to carry such a word."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from truefit.sources.layout import is_value

_TOTAL = (
    "totals?|totaal|totale|totalt|sous-total|sum|summe|gesamt|gesamtsumme|zwischensumme|insgesamt"
    "|ergebnis|gesamtergebnis|somme|suma|итого|合计|合計"
)
# A part of each of those words. With few literals and no case folding, a search runs five times as fast.
TOTAL_STEMS = (
    "ota[la]|OTA[LA]|(?:[sS]uma?|[sS][ou]mme|SUMA?|S[OU]MME)(?:[^a-zA-Z]|$)"
    "|samt|SAMT|bnis|BNIS|того|ТОГО|合[计計]"
)
_AVERAGE = "averages?|avg|mean|median|mittelwert|durchschnitt|moyenne|media|promedio"
_STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    r"min(?:imum)?": np.min,
    r"max(?:imum)?": np.max,
    r"range": np.ptp,
    r"count|n": len,
    r"var(?:iance)?": np.var,
    r"s\.?d|st(?:an)?d?\.? ?(?:dev)?|standard deviation": np.std,
}
_LABEL = re.compile(
    rf"\s*(?:(?P<certain>(?:grand |sub[- ]?)totals?)|(?P<total>(?:.{{1,30}} )?(?:{_TOTAL})(?: .{{1,30}})?)"
    rf"|(?:overall )?(?:{_AVERAGE})(?: \(.*\))?)\s*[:.]?\s*",
    re.IGNORECASE,
)
_WORD = re.compile(f"{_TOTAL}|{_AVERAGE}")
_COMPANION = re.compile(
    r"\s*(?:$|min|max|s\.?d\b|st\.? ?d|standard |var|count\b|n$|source|note)", re.IGNORECASE
)
_LAST_ROWS = 8  # how far from the end a summary may start


def is_summary_label(cell: Any) -> bool:
    return isinstance(cell, str) and bool(_LABEL.fullmatch(cell))


class Totals:
    """Follows the wanted columns of numbers from batch to batch, to know what their totals would be."""

    def __init__(self) -> None:
        self._sums: dict[int, float] = {}
        self._counts: Counter[int] = Counter()

    def add(self, numbers: Mapping[int, np.ndarray]) -> None:
        for place, values in numbers.items():
            total = values.sum()
            if np.isnan(total):
                values = _known(values)
                total = values.sum()
            self._sums[place] = self._sums.get(place, 0.0) + total
            self._counts[place] += len(values)

    def find(
        self, columns: Sequence[Sequence[Any]], numbers: Mapping[int, np.ndarray], at_end: bool
    ) -> tuple[int, int] | None:
        """The position and column of the label of a summary row, among rows that are not yet added."""
        for place, cells in enumerate(columns):
            rows = _labelled_rows(cells)
            if (row := self.find_total({row: cells[row] for row in rows}, numbers)) is not None:
                return row, place
            # A word that recurs in its column is a category, such as a rating of Average.
            seen = Counter(cells[row] for row in rows)
            last = [row for row in rows if at_end and seen[cells[row]] == 1 and _ends_table(cells, row)]
            for row in last:
                if self._stands_apart(row, last[0], columns, place, numbers):
                    return row, place
            if at_end and (row := self._other_statistic(cells, numbers)) is not None:
                return row, place
        return self._unlabelled(columns, numbers, at_end)

    def find_total(self, labels: Mapping[int, str], numbers: Mapping[int, np.ndarray]) -> int | None:
        """The position of a total or subtotal, given one column's summary labels by their positions."""
        for row, label in labels.items():
            if _group(label, "certain"):
                return row
        totals = [row for row, label in labels.items() if _group(label, "total")]
        sums = list(self._sum_rows(totals, numbers))
        return sums[0] if sums and 2 * len(sums) >= len(totals) else None

    def _other_statistic(self, cells: Sequence[Any], numbers: Mapping[int, np.ndarray]) -> int | None:
        """The first of some last rows like Min, Max or SD. Max is also a name, so its figures must agree."""
        row = len(cells)
        while row > 3 and _statistic(cells[row - 1]):
            row -= 1
        if row == len(cells) or cells[row] in cells[:row] or not (statistic := _statistic(cells[row])):
            return None
        signs = []
        for place, values in numbers.items():
            data, shown = _known(values[:row]), values[row]
            if len(data) < 2 or np.isnan(shown):
                continue
            if not self._counts[place]:
                signs.append(_agrees(statistic, data, shown))
            elif statistic is len:
                signs.append(shown == self._counts[place] + len(data))
            elif statistic in (np.min, np.max):  # earlier rows are gone, but can only be more extreme
                signs.append(statistic(np.append(data, shown)) == shown)
        return row if signs and all(signs) else None

    def _above(self, place: int, values: np.ndarray, row: int) -> tuple[float, int]:
        """The sum and the count of a column's values above `row`."""
        known = _known(values[:row])
        return self._sums.get(place, 0.0) + known.sum(), self._counts[place] + len(known)

    def _sum_rows(self, rows: list[int], numbers: Mapping[int, np.ndarray]) -> Iterator[int]:
        """Those of `rows` that add up the rows since the one before, or the rows until the next."""
        for before, row, after in zip([-1, *rows], rows, [*rows[1:], None], strict=False):
            columns = {place: values for place, values in numbers.items() if abs(values[row]) > 0}
            counts = []  # of the rows that each matching column adds up
            for place, values in columns.items():
                above = self._above(place, values, row) if before == -1 else _run(values[before + 1 : row])
                runs = (above, _run(values[row + 1 : after]))
                counts += [count for total, count in runs if count > 1 and _rounds_to(total, values[row])][:1]
            # 1 + 2 = 3 in one column is chance.
            if counts and (
                len(counts) == len(columns) or (min(counts) > 4 and 2 * len(counts) >= len(columns))
            ):
                yield row

    def _stands_apart(
        self,
        row: int,
        end: int,
        columns: Sequence[Sequence[Any]],
        label: int,
        numbers: Mapping[int, np.ndarray],
    ) -> bool:
        """Whether a labelled row near the end is unlike the data, which stop at `end`."""
        if end + max(self._counts.values(), default=0) < 3:
            return False
        if end >= 3 and any(cells[row] == "" and "" not in cells[:end] for cells in columns):
            return True
        is_total = _group(columns[label][row], "total")
        signs = []
        for place, values in numbers.items():
            total, count = self._above(place, values, end)
            if count and not np.isnan(values[row]):
                data = _known(values[:end])
                if is_total and len(data) and abs(values[row]) > 2 * np.abs(data).max():
                    return True  # a total that is out of date, or that also counts subtotals
                middles = [total / count, *([np.median(data)] if len(data) else [])]
                signs.append(any(_rounds_to(figure, values[row]) for figure in [total, *middles]))
        return 2 * sum(signs) > len(signs)

    def _unlabelled(
        self, columns: Sequence[Sequence[Any]], numbers: Mapping[int, np.ndarray], at_end: bool
    ) -> tuple[int, int] | None:
        """A row that sums or averages the rows above it in every column is a summary in any language."""
        if len(numbers) < 2:
            return None
        size = len(columns[0])
        rows, figures, record = np.arange(size), {}, np.zeros(size, bool)
        for place, values in numbers.items():
            known = ~np.isnan(values)
            filled = np.where(known, values, 0)
            totals = self._sums.get(place, 0.0) + np.cumsum(filled) - filled
            counts = self._counts[place] + np.cumsum(known) - known
            figures[place] = np.array([totals, totals / counts])
            near = (np.abs(figures[place] - values) <= 0.5 + 1e-9 * np.abs(values)).any(axis=0)
            rows = rows[near[rows] & (counts[rows] >= 5)]
            record[1:] |= np.abs(filled[1:]) > np.maximum.accumulate(np.abs(filled))[:-1]
        # A total is larger than all above it; an average is looked for only at the end.
        for row in rows[record[rows] | (rows >= size - _LAST_ROWS * at_end)].tolist():
            if _is_summary(row, at_end and row == size - 1, columns, numbers, figures):
                return row, next(iter(numbers))
        return None


def _is_summary(
    row: int,
    last: bool,
    columns: Sequence[Sequence[Any]],
    numbers: Mapping[int, np.ndarray],
    figures: Mapping[int, np.ndarray],
) -> bool:
    """Whether each number of a row is the sum or the mean in `figures`, and hardly by chance."""
    ratios = []  # of each sum to the largest value in it
    exact = sharp = True
    for place, values in numbers.items():
        (total, mean), shown = figures[place][:, row], values[row]
        above = _known(values[:row])
        most = np.abs(above).max(initial=0)
        if abs(shown) > most > 0 and _rounds_to(total, shown):
            ratios.append(abs(total) / most)
        elif not _rounds_to(mean, shown):
            return False
        exact &= abs(total - shown) <= 1e-9 * abs(shown)
        seen = np.unique(np.append(above, shown))
        sharp &= len(seen) > 4 and shown not in above and 100 * _rounding(shown) < np.ptp(seen)
    if last and len(ratios) == len(numbers) and (exact or max(ratios) > 3):
        return True
    # Doses such as 0, 5, 10, 15, 20, 50 add up by chance, and so does a response in proportion to them.
    labels = (cells for place, cells in enumerate(columns) if place not in numbers)
    return bool(sharp) and (
        max(ratios, default=0) > 4 or any(_is_odd_one_out(cells, row) for cells in labels)
    )


def _is_odd_one_out(cells: Sequence[Any], row: int) -> bool:
    """Whether a cell is the first gap in its column, or a new word in a column of recurring ones."""
    cell, above = cells[row], set(cells[:row])
    return row >= 5 and cell not in above and (cell == "" or (2 * len(above) <= row and not is_value(cell)))


def _labelled_rows(cells: Sequence[Any]) -> list[int]:
    texts = {cell for cell in set(cells) if isinstance(cell, str) and not cell[-1:].isdigit()}
    labels = {text for text in texts if _WORD.search(text.lower()) and is_summary_label(text)}
    return [row for row, cell in enumerate(cells) if cell in labels] if labels else []


def _ends_table(cells: Sequence[Any], row: int) -> bool:
    """Whether only other statistics, or a note, come after `row`."""
    after = cells[row + 1 : row + 1 + _LAST_ROWS]
    return len(after) < _LAST_ROWS and all(
        is_summary_label(cell) or _COMPANION.match(str(cell)) for cell in after
    )


def _agrees(statistic: Callable[..., Any], data: np.ndarray, shown: float) -> bool:
    if statistic not in (np.std, np.var):
        return _rounds_to(statistic(data), shown)
    # A spread may be the sample's or the population's. One like 2 would agree by chance.
    return 20 * _rounding(shown) < shown and any(
        _rounds_to(statistic(data, ddof=lost), shown) for lost in (0, 1)
    )


def _statistic(label: Any) -> Callable[[np.ndarray], Any] | None:
    text = str(label).strip(" :.").lower()
    return next((find for pattern, find in _STATISTICS.items() if re.fullmatch(pattern, text)), None)


def _group(label: str, name: str) -> bool:
    match = _LABEL.fullmatch(label)
    return bool(match and match[name])


def _known(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _run(values: np.ndarray) -> tuple[float, int]:
    return np.nansum(values), int(np.count_nonzero(~np.isnan(values)))


def _rounding(shown: float) -> float:
    """Half a unit in the last decimal that `shown` has."""
    decimals = next((places for places in range(9) if round(shown, places) == shown), 9)
    return 0.5 * 10.0**-decimals + 1e-9 * abs(shown)


def _rounds_to(exact: float, shown: float) -> bool:
    return bool(abs(exact - shown) <= _rounding(shown) < np.inf)
