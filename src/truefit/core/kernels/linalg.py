"""Small dense linear algebra in double-double."""

import numpy as np

from truefit.core.kernels import dd
from truefit.core.kernels.compiled import kernel, leaf

# A residual norm below this share of the norms that cancelled in it is rounding in G itself.
RESOLUTION = 1e-15


@leaf
def _subtract_row(
    target: np.ndarray, t: int, factor: complex, source: np.ndarray, s: int, start: int, stop: int
) -> None:
    """target[t, start:stop] -= factor * source[s, start:stop]."""
    left, right, minus = target[t, start:stop], source[s, start:stop], dd.negative(factor)
    for k in range(len(left)):
        left[k] = dd.add_product(left[k], minus, right[k])


@kernel
def add_into(total: np.ndarray, part: np.ndarray) -> None:
    """total += part, for the leading rows and columns that `part` has."""
    for j in range(part.shape[0]):
        for k in range(part.shape[1]):
            total[j, k] = dd.add(total[j, k], part[j, k])


@kernel
def mirror(matrix: np.ndarray) -> None:
    """Copy the lower triangle to the upper one, in bands that suit the cache."""
    for band in range(0, len(matrix), 16):
        for k in range(min(band + 16, len(matrix))):
            for j in range(max(band, k + 1), min(band + 16, len(matrix))):
                matrix[k, j] = matrix[j, k]


@kernel
def multiply(a: np.ndarray, b: np.ndarray, transpose_b: bool) -> np.ndarray:
    """a b or a bᵀ, at a cost proportional to the non-zero entries of b."""
    places, count = np.empty(b.size, np.int64), 0
    for j in range(b.shape[0]):
        for k in range(b.shape[1]):
            if b[j, k].real != 0:
                places[count] = j << 32 | k
                count += 1
    product = np.zeros((len(a), b.shape[0] if transpose_b else b.shape[1]), np.complex128)
    for band in range(0, len(a), 4):  # several rows at once, as each row's sums wait on one another
        for entry in range(count):
            j, k = places[entry] >> 32, places[entry] & 0xFFFFFFFF
            inner, outer = (k, j) if transpose_b else (j, k)
            for r in range(band, min(band + 4, len(a))):
                if a[r, inner].real != 0:
                    product[r, outer] = dd.add_product(product[r, outer], a[r, inner], b[j, k])
    return product


@kernel
def combine_rows(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a b, at a cost proportional to the non-zero entries of a."""
    product = np.zeros((len(a), b.shape[1]), np.complex128)
    for r in range(len(a)):
        for j in range(len(b)):
            if a[r, j].real != 0:
                _subtract_row(product, r, dd.negative(a[r, j]), b, j, 0, b.shape[1])
    return product


@kernel
def eliminate(columns: np.ndarray, predictors: int) -> np.ndarray:
    """Reduce each row of `columns`, in place, by the predictor rows above it. Returns M: new = M old.

    This is Gaussian elimination with partial pivoting. It strips from x³ = (z + c)³ the lower powers
    that the model already has, leaving z³, so offsets never reach the normal equations.
    """
    size, width = columns.shape
    mixing, pivots = np.zeros((size, size), np.complex128), np.empty(size, np.int64)
    for j in range(size):
        mixing[j, j] = 1.0
        for i in range(min(j, predictors)):
            pivot = pivots[i]
            if pivot < 0 or columns[j, pivot].real == 0:
                continue
            factor = dd.div(columns[j, pivot], columns[i, pivot])
            _subtract_row(mixing, j, factor, mixing, i, 0, i + 1)
            for k in range(width):
                if columns[i, k].real != 0:
                    rest = dd.add_product(columns[j, k], dd.negative(factor), columns[i, k])
                    columns[j, k] = rest if abs(rest.real) > 1e-29 * abs(columns[j, k].real) else 0.0
        pivots[j], largest = -1, 0.0
        for k in range(width):
            if abs(columns[j, k].real) > largest:
                pivots[j], largest = k, abs(columns[j, k].real)
    return mixing


@kernel
def orthogonalise(gram: np.ndarray, predictors: int, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cholesky, G = UᵀU, and V = U⁻ᵀ: row j of V combines the columns into the j-th orthonormal one.

    Predictor j is aliased if what the earlier ones leave of it is no more than Σᵢ |vᵢ| noise[i]. Its
    row of V, like that of a response, is then the unscaled residual (-β, 1). Returns V and the
    squared length of each residual, which is 0 if aliased or within its own rounding error.
    """
    size = len(gram)
    upper, inverse = np.zeros((size, size), np.complex128), np.zeros((size, size), np.complex128)
    work, squares = np.zeros((1, size), np.complex128), np.empty(size, np.float64)
    for j in range(size):
        for k in range(j + 1):
            work[0, k] = gram[j, k]
        inverse[j, j] = 1.0
        for i in range(min(j, predictors)):
            if squares[i] > 0 and work[0, i].real != 0:
                upper[i, j] = dd.mul(work[0, i], inverse[i, i])
                _subtract_row(work, 0, upper[i, j], upper, i, i + 1, j + 1)
                _subtract_row(inverse, j, upper[i, j], inverse, i, 0, i + 1)
        floor = 0.0
        for i in range(j + 1):
            unit = noise[i] if j < predictors else RESOLUTION * np.sqrt(abs(gram[i, i].real))
            floor += abs(inverse[j, i].real) * unit
        squares[j] = work[0, j].real if work[0, j].real > floor * floor else 0.0
        if j < predictors and squares[j] > 0:
            upper[j, j] = dd.sqrt(work[0, j])
            shrink = dd.div(1.0, upper[j, j])
            for i in range(j + 1):
                inverse[j, i] = dd.mul(inverse[j, i], shrink)
    return inverse, squares


@kernel
def clear_aliased(rows: np.ndarray, aliased: np.ndarray) -> None:
    """Subtract null vectors, the rows listed in `aliased`, until no other row uses an aliased column."""
    for j in aliased:
        for r in range(j + 1, len(rows)):
            if rows[r, j].real != 0:
                _subtract_row(rows, r, rows[r, j], rows, j, 0, rows.shape[1])


@kernel
def is_identity(matrix: np.ndarray) -> bool:
    same = matrix.shape[0] == matrix.shape[1]
    for j in range(len(matrix) if same else 0):
        for k in range(len(matrix)):
            same &= (matrix[j, k].real == (j == k)) & (matrix[j, k].imag == 0)
    return same
