"""Centring the columns of wide data. A matrix here is [column, row], and each row is times its √w."""

from typing import Any, NamedTuple

import numpy as np

from truefit.core.threads import parallel_map

_BAND = 1 << 17  # entries that stay in the cache


class Centring(NamedTuple):
    matrix: Any
    means: np.ndarray
    squares: np.ndarray  # Σ w (x - mean)²
    pending: np.ndarray  # what is still to be subtracted: the centred column is matrix[j] - pending[j] √w


def centre(matrix: Any, roots: np.ndarray, subtract: bool) -> Centring:
    """The means and spreads of the columns, and the columns less their means if `subtract`.

    A dense matrix is changed in place. A sparse one stays sparse: only a column that is mostly
    filled, and so could have a mean that dwarfs its spread, is centred outright.
    """
    weight, count = roots @ roots, matrix.shape[0]
    means, squares = np.empty(count), np.empty(count)
    if isinstance(matrix, np.ndarray):
        step, unweighted = max(_BAND // len(roots), 1), (roots == 1).all()

        @np.errstate(all="ignore")  # each thread has its own state; the caller checks for overflow
        def centre_band(start: int) -> None:
            band = slice(start, start + step)
            means[band] = np.vecdot(columns := matrix[band], roots) / weight
            shifts = means[band, None] if unweighted else means[band, None] * roots
            centred = np.subtract(columns, shifts, out=columns if subtract else None)
            squares[band] = np.vecdot(centred, centred)

        parallel_map(centre_band, range(0, count, step))
        return Centring(matrix, means, squares, np.zeros(count))

    from scipy.sparse import csr_array

    means, owners = matrix @ roots / weight, np.repeat(np.arange(count), np.diff(matrix.indptr))
    stored = roots[matrix.indices]
    filled = np.bincount(owners, stored**2, count)
    empty = np.where(np.diff(matrix.indptr) == len(roots), 0, np.maximum(weight - filled, 0))
    squares = np.bincount(owners, (matrix.data - means[owners] * stored) ** 2, count) + empty * means**2
    outright = means * (filled > weight / 2) * subtract
    if outright.any():
        matrix = matrix - csr_array(outright[:, None]) @ csr_array(roots[None])
    return Centring(matrix, means, squares, (means - outright) * subtract)
