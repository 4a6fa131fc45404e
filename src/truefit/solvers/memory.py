"""The limit on holding many matrices of cross-products at once: for groups, windows or folds."""

from truefit import limits
from truefit.errors import LimitError


def _bytes(matrices: int, columns: int) -> int:
    return 16 * matrices * columns**2


def fits_in_memory(matrices: int, columns: int) -> bool:
    return _bytes(matrices, columns) <= limits.STACK_BYTES


def check_memory(
    matrices: int, columns: int, what: str, advice: str = "fit a part of the data at a time"
) -> None:
    if not fits_in_memory(matrices, columns):
        raise LimitError(
            f"{what} of {columns:,} columns, counting every level and lower-order term, need "
            f"{_bytes(matrices, columns) / 2**30:,.1f} GiB; the limit is {limits.STACK_BYTES >> 30} GiB. "
            f"Use fewer terms or levels, or {advice}."
        )
