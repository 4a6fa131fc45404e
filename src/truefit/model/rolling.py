"""`fit_rolling`: one model for the window that ends at each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from truefit.engine.opening import refuse_unknown
from truefit.errors import OptionError, check_whole
from truefit.inference.tables import Table
from truefit.model.groups import bind_by, json_ready, keyed
from truefit.model.tables import as_frame
from truefit.report.document import Facts, Notes, grid_of
from truefit.report.numbers import counted
from truefit.report.rendering import Rendered, render
from truefit.solvers.many.solving import R2, RANK, SIGMA
from truefit.solvers.many.windows import Rolled, roll_windows


@dataclass(frozen=True, eq=False, repr=False)
class RollingFits:
    """A least-squares fit at each row of the data, in their order; NaN until the window is full.

    The arrays are read-only, as they are too large to copy at each use.
    """

    _rolled: Rolled
    window: int | str
    by: list[str]
    is_pandas: bool = False

    def __post_init__(self) -> None:
        for array in (*self._rolled.answers, self._rolled.nobs):
            array.flags.writeable = False

    @property
    def terms(self) -> list[str]:
        return list(self._rolled.design.names)

    @property
    def coef(self) -> np.ndarray:
        """[row, term], in the user's units; NaN where the window cannot estimate the term."""
        return self._rolled.answers.coef

    @property
    def stderr(self) -> np.ndarray:
        return self._rolled.answers.stderr

    @property
    def nobs(self) -> np.ndarray:
        """The usable rows in each window."""
        return self._rolled.nobs

    @property
    def rank(self) -> np.ndarray:
        """The independent columns in each window; 0 where there is no fit."""
        return np.nan_to_num(self._rolled.answers.figures[:, RANK]).astype(np.int64)

    @property
    def r2(self) -> np.ndarray:
        return self._rolled.answers.figures[:, R2]

    @property
    def sigma(self) -> np.ndarray:
        return self._rolled.answers.figures[:, SIGMA]

    def plain_table(self, rows: slice = slice(None)) -> Table:
        """`table` as a dict of columns."""
        table = {"row": self._rolled.row_numbers}
        for name, matrix in (("coef", self.coef), ("stderr", self.stderr)):
            table |= {f"{name}[{term}]": column for term, column in zip(self.terms, matrix.T, strict=True)}
        table |= {"nobs": self.nobs, "r2": self.r2, "sigma": self.sigma}
        return keyed(self.by, self._rolled.keys, rows, {name: v[rows].copy() for name, v in table.items()})

    def table(self) -> Any:
        """A row for each row: the `by` columns, row, each coef[term] and stderr[term], nobs, r2, sigma."""
        return as_frame(self.plain_table(), self.is_pandas)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, with None for NaN. The lists after `terms` have an entry for each row."""
        names = ("window", "by", "terms", "coef", "stderr", "nobs", "rank", "r2", "sigma")
        return json_ready({name: getattr(self, name) for name in names})

    def summary(self, format: str = "text", *, most: int | None = 10) -> Rendered:
        """The last `most` rows of the table; all of them with `most=None`."""
        rank, window = self.rank, self.window if isinstance(self.window, str) else counted(self.window, "row")
        facts = [
            ("Model", str(self._rolled.design.spec.recipe.formula)),
            ("Window", window + f", by {', '.join(self.by)}" * bool(self.by)),
            ("Rows", f"{len(self):,}, of which {np.count_nonzero(rank):,} have a fit"),
        ]
        aliased = int(np.count_nonzero((rank > 0) & (rank < len(self.terms))))
        notes = [f"{counted(aliased, 'window')} with aliased terms, which are left blank."] * (aliased > 0)
        first = 0 if most is None else max(len(self) - most, 0)
        notes += [f"Only the last {counted(len(self) - first, 'row')} are shown."] * (first > 0)
        return render([Facts(facts), grid_of(self.plain_table(slice(first, None))), Notes(notes)], format)

    def __len__(self) -> int:
        return len(self.nobs)

    def __repr__(self) -> str:
        return str(self.summary())


def fit_rolling(
    formula: str,
    data: Any,
    *,
    window: int | Literal["expanding"],
    by: str | Sequence[str] | None = None,
    min_rows: int | None = None,
    degree: int = 1,
    interactions: bool = False,
    weights: Any = None,
    **reading: Any,
) -> RollingFits:
    """Fit `formula` to the last `window` rows at each row, or to all rows so far with "expanding".

    Each window gets what `fit` gives on its rows, so an incomplete row takes up a place but is not used.
    With `by`, windows run within each group. With `min_rows`, a window is fitted whenever it has that
    many usable rows, full or not. The other arguments are those of `fit`.
    """
    refuse_unknown(reading, ("window", "by", "min_rows", "degree", "interactions", "weights"))
    if isinstance(window, str) and window != "expanding":
        raise OptionError(f'window must be a number of rows or "expanding", not {window!r}.')
    if not isinstance(window, str):
        check_whole("window", window)
    length = None if isinstance(window, str) else int(window)
    if min_rows is not None:
        check_whole("min_rows", min_rows)
        if length is not None and min_rows > length:
            raise OptionError(f"min_rows is {min_rows:,}, but a window has only {length:,} rows. Lower it.")
    dataset, columns = bind_by(
        formula, data, () if by is None else by, degree, interactions, weights, reading
    )
    rolled = roll_windows(dataset, columns, length, min_rows)
    return RollingFits(rolled, length or "expanding", list(columns), dataset.source.is_pandas)
