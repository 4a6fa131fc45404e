"""`RowMatrix`: centred columns over the rows, dense or sparse, behind one set of products."""

from typing import Any, NamedTuple

import numpy as np


class RowMatrix(NamedTuple):
    """X, whose column j is stored[j] - pending[j] √w. Leaving the mean pending keeps a column sparse."""

    stored: Any  # [column, row], dense or CSR
    pending: np.ndarray
    roots: np.ndarray  # √w

    @property
    def is_dense(self) -> bool:
        return isinstance(self.stored, np.ndarray)

    def take(self, chosen: np.ndarray) -> "RowMatrix":
        return RowMatrix(self.stored[chosen], self.pending[chosen], self.roots)

    def scaled(self, factors: np.ndarray) -> "RowMatrix":
        stored = self.stored * factors[:, None]
        return RowMatrix(stored if self.is_dense else stored.tocsr(), self.pending * factors, self.roots)

    def dense(self) -> np.ndarray:
        """Xᵀ."""
        return _dense(self.stored) - np.outer(self.pending, self.roots)

    def products(self, vector: np.ndarray) -> np.ndarray:
        """Xᵀ v."""
        return self.stored @ vector - self.pending * (self.roots @ vector)

    def combination(self, slopes: np.ndarray) -> np.ndarray:
        """X b."""
        if self.is_dense and 4 * len(used := np.flatnonzero(slopes)) < len(slopes):
            total = slopes[used] @ self.stored[used]
        else:
            total = self.stored.T @ np.ascontiguousarray(slopes)
        return total - (self.pending @ slopes) * self.roots

    def gram(self, other: "RowMatrix") -> np.ndarray:
        """Xᵀ times the other's X, where each `pending` holds the means of these very rows."""
        gram = _dense(self.stored @ other.stored.T)
        if self.pending.any():
            gram -= np.outer(self.pending, other.pending * (self.roots @ self.roots))
        return gram

    def outer_gram(self) -> np.ndarray:
        """X Xᵀ."""
        half = np.outer(
            self.stored.T @ self.pending - self.pending @ self.pending / 2 * self.roots, self.roots
        )
        return _dense(self.stored.T @ self.stored) - half - half.T


def _dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else np.ascontiguousarray(matrix.toarray())
