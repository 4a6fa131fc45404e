"""A batch of typed rows: what every source gives, and what a design turns into columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

Kind = Literal["number", "label", "time"]
Level = str | int | float | bool
# One column may be wanted in two kinds, as in `y ~ x + C(x)`.
Field = tuple[str, Kind]

MICROSECONDS_PER_DAY = 86_400_000_000


@dataclass(frozen=True)
class Labels:
    """A categorical column. Each batch may have levels of its own."""

    codes: np.ndarray  # integer index into `levels`; -1 where missing
    levels: tuple[Level, ...]  # distinct, in any order; some may be unused
    declared: bool = False  # the user chose this order (a pandas Categorical, a polars Enum)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a source.

    A "number" is a 1-D array of any real dtype and stride, NaN where missing. A "time" is a float64
    array of microseconds since 1970-01-01 UTC, NaN where missing. A "label" is a `Labels`.
    """

    columns: Mapping[Field, np.ndarray | Labels]
    size: int
    # Positions in this batch -> row numbers as the user sees them: the line of a text file or the
    # row of a sheet (from 1, counting the header), else the position in the table (from 0).
    row_numbers: Callable[[np.ndarray], np.ndarray]
    origin: str = ""  # the file's name; empty for data in memory

    def locate(self, position: int) -> str:
        """Where a row stands, for a message."""
        row = f"row {int(self.row_numbers(np.array([position]))[0])}"
        return f"{row} of {self.origin}" if self.origin else row
