"""Describing arrays to the kernels by address, stride and dtype, without copying them."""

import numpy as np

from truefit.core.kernels.gathering import DTYPE_CODES

# Half a unit in the last place; float64 gets a whole one, as it is often the result of a short sum.
_ROUNDING = {"e": 2.0**-11, "f": 2.0**-24}


def rounding_of(array: np.ndarray) -> float:
    """The relative precision of an array's values."""
    return _ROUNDING.get(array.dtype.char, 2.0**-52)


def is_readable(array: np.ndarray) -> bool:
    return array.dtype in DTYPE_CODES


def readable(array: np.ndarray) -> np.ndarray:
    """The array itself if the kernels read its dtype, else a float64 copy."""
    return array if is_readable(array) else array.astype(np.float64)


def describe(array: np.ndarray) -> tuple[int, int, int]:
    """A row of a reader's table, for a readable array's first column."""
    return array.ctypes.data, array.strides[0], DTYPE_CODES[array.dtype]
