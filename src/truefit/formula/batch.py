"""A batch of typed rows: what every source gives, and what a design turns into columns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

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


class MatrixColumns(Mapping[Field, np.ndarray | Labels]):
    """The columns of a dense or CSR matrix `x`, sliced only on request, and some other columns."""

    def __init__(self, x: Any, names: tuple[str, ...], rest: Mapping[Field, np.ndarray | Labels]) -> None:
        self.x, self.names, self.rest = x, names, rest
        self._index: dict[str, int] = {}

    def __getitem__(self, field: Field) -> np.ndarray | Labels:
        if field in self.rest:
            return self.rest[field]
        self._index = self._index or {name: index for index, name in enumerate(self.names)}
        values = self.x[:, self._index[field[0]]]
        return values if isinstance(values, np.ndarray) else values.toarray().ravel()

    def __iter__(self) -> Iterator[Field]:
        yield from ((name, "number") for name in self.names)
        yield from self.rest

    def __len__(self) -> int:
        return len(self.names) + len(self.rest)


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
