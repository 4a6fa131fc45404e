"""Text reads 12% as 12, but a sheet stores its 12% as 0.12. The two must never mix unnoticed."""

from collections.abc import Callable

import numpy as np

from truefit.errors import DataError
from truefit.sources.cells import Cells
from truefit.sources.convert import BadCell
from truefit.sources.table import Table

_LARGEST_FRACTION = 2
_GAP = 5  # sizes that differ by this factor are taken to differ by a hundred


def largest(table: Table, name: str) -> float:
    """The size of the largest number at the start of a column; NaN if it has none."""
    try:
        values = table.typed(table.sample(place := table.place(name)), place, "number")
    except BadCell:
        return np.nan  # reading the column will say what is wrong
    return float(np.fmax.reduce(np.abs(np.asarray(values, np.float64)), initial=np.nan))


def check_scale(table: Table, name: str, usual: Callable[[], float], others: str) -> None:
    """Refuse percentages on another scale than the same column of `others`, whose size is `usual()`."""
    if not table.untyped or not isinstance(table.sample(place := table.place(name)), Cells):
        return
    if table.converter(place).unit == "%":
        if (size := usual()) <= _LARGEST_FRACTION and largest(table, name) > _GAP * size:
            raise DataError(
                f"Column {name!r} of {table.origin} is in percent, so 12% counts as 12, but in {others} it "
                f"reaches only {size:g}, as if 12% were 0.12. Write it in the same way in both."
            )
    elif table.formats_percentages:
        own = largest(table, name)
        if 0 < own <= _LARGEST_FRACTION < (size := usual()) and size > 4 * _GAP * own:
            raise DataError(
                f"Column {name!r} of {table.origin} seems to be formatted in percent, so 12% counts as 0.12, "
                f"but in {others} it reaches {size:g}, as if 12% were 12. Save the sheet as CSV."
            )
