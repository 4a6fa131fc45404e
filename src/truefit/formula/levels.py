"""The levels of a factor: finding, ordering, joining and matching them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from truefit.errors import DataError, suggest
from truefit.formula.batch import Labels, Level
from truefit.formula.parts import Factor


def spelling(level: Level) -> str:
    """What levels are matched by, so that 4, 4.0 and "4" from different files are one level."""
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


@dataclass(frozen=True)
class Levels:
    """Levels in model order: the baseline comes first."""

    values: tuple[Level, ...]
    declared: bool = False  # the order was given with the data, so it is not sorted

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def arranged(cls, factor: Factor, values: Iterable[Level], declared: bool) -> "Levels":
        distinct: dict[str, Level] = {}
        for value in values:
            distinct.setdefault(spelling(value), value)
        ordered = _in_order(factor, distinct.values(), declared)
        if factor.baseline is not None:
            baseline = spelling(factor.baseline)
            ordered.sort(key=lambda level: spelling(level) != baseline)
        return cls(tuple(ordered), declared)

    def join(self, other: "Levels", factor: Factor) -> "Levels":
        # A declared order is best known by the side that lists more of it.
        values = self.values + other.values if len(self) >= len(other) else other.values + self.values
        return Levels.arranged(factor, values, self.declared or other.declared)

    def listed(self, factor: Factor) -> list[int]:
        """The positions of the levels in their own order, which a chosen baseline does not change."""
        return [
            at for at in self.positions(_in_order(factor, self.values, self.declared)).tolist() if at >= 0
        ]

    def positions(self, values: Iterable[Level]) -> np.ndarray:
        """Where each of `values` stands here; -1 if it does not."""
        index = {spelling(level): position for position, level in enumerate(self.values)}
        return np.array([index.get(spelling(value), -1) for value in values], np.int32)


def _in_order(factor: Factor, values: Iterable[Level], declared: bool) -> list[Level]:
    if factor.levels is not None:
        return list(factor.levels)
    return list(values) if declared else sorted(values, key=lambda level: (isinstance(level, str), level))


def present(labels: Labels) -> list[Level]:
    """The levels that some row has. A short list is returned whole: unused levels are dropped later."""
    if len(labels.levels) <= 256:
        return list(labels.levels)
    seen = np.zeros(len(labels.levels) + 1, bool)
    seen[labels.codes] = True
    return [labels.levels[index] for index in np.flatnonzero(seen[:-1])]


def refuse_identifier(factor: Factor, levels: int, rows: int) -> None:
    """A level for nearly every row makes any model look perfect."""
    if not factor.explicit and rows >= 8 and levels >= 0.8 * rows:
        raise DataError(
            f"Column {factor.name!r} has {levels:,} different values in {rows:,} rows, so it looks like an "
            f"identifier and would fit any data. Leave it out (with '.', add '- {factor.name}'), or write "
            f"C({factor.name}) if these really are categories."
        )


def check_baseline(factor: Factor, levels: Levels) -> None:
    if factor.baseline is not None and levels.positions([factor.baseline])[0] < 0:
        raise DataError(
            f"No row used has the baseline {factor.baseline!r} of {factor.name}. "
            f"{suggest(factor.baseline, levels.values)}"
        )
