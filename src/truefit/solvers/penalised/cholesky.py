"""Cholesky factors in float64, with an estimate of how far they can be trusted."""

from typing import NamedTuple

import numpy as np


class Cholesky(NamedTuple):
    """A = D UᵀU D, where D scales A to a unit diagonal."""

    upper: np.ndarray
    norms: np.ndarray
    condition: float  # of UᵀU; infinite if float64 finds it not positive definite

    @classmethod
    def of(cls, gram: np.ndarray, added: np.ndarray) -> "Cholesky":
        """For A = gram + diag(added)."""
        from scipy.linalg import lapack

        norms = np.sqrt(gram.diagonal() + added)
        scaled = gram / norms
        scaled /= norms[:, None]
        np.fill_diagonal(scaled, 1)
        size = lapack.dlange("1", scaled.T)
        upper, failed = lapack.dpotrf(scaled.T, overwrite_a=True)
        return cls(upper, norms, np.inf if failed else 1 / max(lapack.dpocon(upper, size)[0], 1e-300))

    def solve(self, vector: np.ndarray) -> np.ndarray:
        from scipy.linalg import lapack

        return lapack.dpotrs(self.upper, vector / self.norms)[0] / self.norms

    def root(self) -> np.ndarray:
        """R, with A⁻¹ = RᵀR."""
        from scipy.linalg import lapack

        return lapack.dtrtri(self.upper)[0].T / self.norms
