"""Ridge on the rows: in the dual for few rows, and by conjugate gradients for many."""

import numpy as np

from truefit.errors import ConvergenceError
from truefit.solvers.penalised.row_matrix import RowMatrix

_HEAVY = 1e4
_DUAL_CONDITION = 1e6
_DENSE_ENTRIES = 1 << 22  # a sparse matrix's columns are made dense this many entries at a time


class DualRidge:
    """b = L⁻¹Xᵀ G y, where G = (K + α I)⁻¹, K = X L⁻¹Xᵀ = U diag(λ) Uᵀ and L = diag(l2).

    Columns H that are unpenalised, or so large that they would drown the rest, stay out of K. Their
    slopes minimise (y - H b)ᵀ G (y - H b) + bᵀL b, and y - H b then takes the place of y.
    """

    def __init__(
        self,
        x: RowMatrix,
        y: np.ndarray,
        squares: np.ndarray,
        l2: np.ndarray,
        chosen: np.ndarray,
        least_alpha: float,
        centred: bool,
    ) -> None:
        penalised = chosen[l2[chosen] > 0]
        sizes = np.zeros(len(l2))
        sizes[penalised] = squares[penalised] / l2[penalised]
        ranked = np.sort(sizes[penalised])[-len(x.roots) :]
        light = penalised[sizes[penalised] <= _HEAVY * max(ranked[:1].sum(), least_alpha)]
        self.x, self.heavy, self.l2 = x, np.setdiff1d(chosen, light), l2
        self.inverse_l2 = np.zeros(len(l2))
        self.inverse_l2[light] = 1 / l2[light]
        self.values, self.vectors = _spectrum(x.scaled(np.sqrt(self.inverse_l2)), least_alpha, centred)
        self.y, self.h = y @ self.vectors, x.take(self.heavy).dense() @ self.vectors

    def _solve(self, alpha: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """In U's coordinates: √G, and Q and P such that √G H b = Q Qᵀ √G y and b = P Qᵀ √G y."""
        floor = 1e-20 * self.values[self.values > 0].min(initial=1.0)
        root = 1 / np.sqrt(self.values + max(alpha, floor))
        stacked = np.vstack([(self.h * root).T, np.diag(np.sqrt(self.l2[self.heavy]))])
        norms = np.linalg.norm(stacked, axis=0)
        left, values, right = np.linalg.svd(stacked / norms, full_matrices=False)
        kept = values > 1e-14
        return root, left[: len(root), kept], right[kept].T / values[kept] / norms[:, None]

    def slopes(self, alpha: float, response: int) -> np.ndarray:
        root, basis, mixing = self._solve(alpha)
        effects = (y := root * self.y[response]) @ basis
        dual = root * (y - basis @ effects) * (self.values > 0)
        slopes = self.inverse_l2 * self.x.products(self.vectors @ dual)
        slopes[self.heavy] = mixing @ effects
        return slopes

    def freedom(self, alpha: float) -> float:
        root, basis, _ = self._solve(alpha)
        kept = self.values * root**2
        return float(kept.sum() + (1 - kept) @ np.sum(basis**2, axis=1))

    def leave_one_out(self, alpha: float) -> np.ndarray:
        """(M y)ᵢ / Mᵢᵢ, [response, row], where α M = I - the hat matrix."""
        root, basis, _ = self._solve(alpha)
        whole = self.vectors * root
        part, y = whole @ basis, self.y * root
        return (y @ whole.T - y @ basis @ part.T) / (np.vecdot(whole, whole) - np.vecdot(part, part))


def _spectrum(x: RowMatrix, least_alpha: float, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """λ and U of X Xᵀ, without the direction √w that centring removes."""
    kernel, count = x.outer_gram(), len(x.roots)
    constant = x.roots / np.linalg.norm(x.roots) * centred
    # Made the largest by far, the constant's eigenvalue is easy to tell and drop.
    lift = 2 * np.hypot.reduce(kernel.ravel()) or 1.0
    values, vectors = np.linalg.eigh(kernel + lift * np.outer(constant, constant))
    if values[-1] > _DUAL_CONDITION * (values[0] + least_alpha):
        # Squaring would lose too much, so take the singular values of X, a band of columns at a time.
        upper, step = np.sqrt(lift) * constant[None], max(_DENSE_ENTRIES // count, 1)
        for start in range(0, len(x.pending), step):
            band = x.take(np.arange(start, min(start + step, len(x.pending)))).dense()
            upper = np.linalg.qr(np.vstack([upper, band]), mode="r")
        _, singular, right = np.linalg.svd(upper)
        singular = np.pad(singular * (singular > 1e-14 * singular[0]), (0, count - len(singular)))
        values, vectors = singular[::-1] ** 2, right[::-1].T
    return np.maximum(values[: count - centred], 0), np.ascontiguousarray(vectors[:, : count - centred])


class ConjugateRidge:
    """Conjugate gradients on (XᵀX + α L) b = Xᵀy, preconditioned by the diagonal to remove the units."""

    def __init__(
        self, x: RowMatrix, y: np.ndarray, squares: np.ndarray, l2: np.ndarray, chosen: np.ndarray
    ) -> None:
        self.x, self.y, self.chosen, self.size = x.take(chosen), y, chosen, len(l2)
        self.squares, self.l2 = squares[chosen], l2[chosen]
        self._starts = np.zeros((len(y), len(chosen)))

    def _solve(self, alpha: float, y: np.ndarray, start: np.ndarray, tolerance: float) -> np.ndarray:
        x, l2 = self.x, alpha * self.l2
        diagonal, slopes, residual = self.squares + l2, start.copy(), y - x.combination(start)
        direction, last = np.zeros(len(slopes)), 1.0
        enough = tolerance**2 * np.sum(x.products(y) ** 2 / diagonal)
        for _ in range(20_000):
            pull = x.products(residual) - l2 * slopes
            if (size := pull @ (pull / diagonal)) <= enough:
                return slopes
            direction, last = pull / diagonal + size / last * direction, size
            image = x.combination(direction)
            step = (pull @ direction) / (image @ image + direction @ (l2 * direction))
            slopes += step * direction
            residual -= step * image
        raise ConvergenceError(
            f"Ridge did not converge on these wide data at alpha = {alpha:g}. Raise alpha."
        )

    def slopes(self, alpha: float, response: int) -> np.ndarray:
        slopes = np.zeros(self.size)
        self._starts[response] = self._solve(alpha, self.y[response], self._starts[response], 1e-13)
        slopes[self.chosen] = self._starts[response]
        return slopes

    def freedom(self, alpha: float) -> float:
        """Estimated as the mean of vᵀ(hat matrix) v over a few v of random signs (Hutchinson)."""
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (4, len(self.x.roots)))
        start = np.zeros(len(self.chosen))
        return float(np.mean([v @ self.x.combination(self._solve(alpha, v, start, 1e-4)) for v in probes]))
