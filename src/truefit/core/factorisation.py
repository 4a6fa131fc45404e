"""Solving the normal equations XᵀWX β = XᵀWy by orthogonalising the columns, in order."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from truefit.core.kernels.linalg import (
    RESOLUTION,
    add_into,
    clear_aliased,
    combine_rows,
    is_identity,
    multiply,
    orthogonalise,
)
from truefit.core.threads import single_threaded_blas

# float64 leaves 12 digits of (XᵀX)⁻¹ up to this condition number of the scaled XᵀX.
FLOAT64_CONDITION = 1e4
_LAPACK_SIZE = 160  # below this, double-double takes about a millisecond
_THREADED_SIZE = 2_500  # below this, LAPACK's threads gain little, and lose much if a core is busy


@dataclass(frozen=True, eq=False)
class Factorisation:
    """Each model column and response, less what the independent columns before it explain.

    Row j of the two matrices is the same vector over the data, in two coordinates. For an independent
    column it is the j-th orthonormal column Qⱼ, so that (XᵀWX)⁻¹ = Σⱼ in_model[j]ᵀ in_model[j]. For an
    aliased column or a response it is the residual, whose model coordinates are (-β, 1).
    """

    in_model: np.ndarray  # over the scaled model columns and responses, double-double
    in_basis: np.ndarray  # over the basis columns, double-double
    aliased: np.ndarray  # [column]
    rank: int
    rss: np.ndarray  # [response], scaled

    @property
    def coefficients(self) -> np.ndarray:
        """β, [response, column], for the scaled columns; 0 where aliased."""
        predictors = len(self.aliased)
        return 0.0 - self.in_model[predictors:, :predictors].real

    @property
    def root(self) -> np.ndarray:
        """R, [rank, column], with (XᵀWX)⁻¹ = RᵀR for the scaled columns."""
        predictors = len(self.aliased)
        square = self.in_model[:predictors, :predictors].real
        return square[~self.aliased] if self.rank < predictors else square

    @property
    def whitener(self) -> np.ndarray:
        """The combinations of basis columns, [rank, basis column], that give Q."""
        square = self.in_basis[: len(self.aliased)]
        return square[~self.aliased] if self.rank < len(square) else square


def cross_products(gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A G Aᵀ in double-double: the cross-products of the combinations A z."""
    return multiply(combine_rows(rows, gram), rows, True)


def condition(root: np.ndarray) -> float:
    """‖RᵀR‖₂, by a few power iterations from the largest diagonal entry."""
    if root.size == 0:
        return 1.0
    vector = np.zeros(root.shape[1])
    vector[np.argmax(np.einsum("ij,ij->j", root, root))] = 1
    for _ in range(3):  # einsum, as BLAS would wake threads that then spin against ours
        vector = np.einsum("ij,i->j", root, np.einsum("ij,j->i", root, vector / np.linalg.norm(vector)))
    return float(np.linalg.norm(vector))


def factorise(
    gram: np.ndarray, working: np.ndarray, mixing: np.ndarray, noise: np.ndarray, predictors: int
) -> Factorisation:
    """Orthogonalise the working columns W z = M T z, whose input rounding is `noise`."""
    plain = is_identity(working)
    products = gram if plain else cross_products(gram, working)
    inverse, squares = orthogonalise_quickly(products, predictors, noise)
    in_model = multiply(inverse, mixing, False)
    in_basis = inverse if plain else multiply(inverse, working, False)
    aliased = squares[:predictors] == 0
    if lost := int(np.count_nonzero(aliased)):
        both = np.hstack([in_model, in_basis])
        clear_aliased(both, np.flatnonzero(aliased))
        in_model, in_basis = both[:, : len(mixing)].copy(), both[:, len(mixing) :].copy()
    return Factorisation(in_model, in_basis, aliased, predictors - lost, squares[predictors:])


def orthogonalise_quickly(
    gram: np.ndarray, predictors: int, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`orthogonalise`, by LAPACK where that is faster and loses nothing."""
    found = _orthogonalise_by_lapack(gram, predictors, noise) if predictors > _LAPACK_SIZE else None
    return found or orthogonalise(gram, predictors, noise)


def _orthogonalise_by_lapack(
    gram: np.ndarray, predictors: int, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """`orthogonalise` for many well-conditioned columns; None if they are not that.

    The inverse is float64. β is refined, β ← β + (XᵀX)⁻¹ Xᵀr, with Xᵀr and rᵀr in double-double.
    """
    from scipy.linalg import lapack

    norms = np.sqrt(np.abs(gram.diagonal().real))
    with single_threaded_blas() if predictors < _THREADED_SIZE else nullcontext(), np.errstate(all="ignore"):
        # LAPACK sees the transpose, so its upper triangle is our lower one.
        upper, failed = lapack.dpotrf(gram[:predictors, :predictors].real.copy().T, overwrite_a=True)
        if failed:
            return None
        root = lapack.dtrtri(upper, overwrite_c=True)[0].T
        worst = condition(root * norms[:predictors])
        blur = np.linalg.norm(noise[:predictors] / norms[:predictors])
        if not (worst <= FLOAT64_CONDITION**2 and blur * np.sqrt(worst) < 1):
            return None
        if worst > FLOAT64_CONDITION:
            if 8 * np.count_nonzero(gram.real) > gram.size:
                return None
            root = _orthogonalised_again(root, gram[:predictors, :predictors].copy())
        inverse = np.zeros(gram.shape, np.complex128)
        inverse.real[:predictors, :predictors] = root
        residuals = inverse[predictors:]
        np.fill_diagonal(residuals[:, predictors:], 1)
        add_into(residuals, -gram[predictors:, :predictors].real @ root.T @ root)
        for _ in range(2):
            slopes = combine_rows(residuals, gram)
            rss = multiply(slopes, residuals, True).diagonal().real
            step = slopes[:, :predictors].real @ root.T
            add_into(residuals, -step @ root)
    rss = rss - np.sum(step**2, axis=1)
    floor = RESOLUTION * np.abs(residuals.real) @ norms
    return inverse, np.concatenate([root.diagonal() ** -2, np.where(rss > floor**2, rss, 0.0)])


def _orthogonalised_again(root: np.ndarray, gram: np.ndarray) -> np.ndarray:
    """R ← L⁻¹ R, where L Lᵀ = (R G) Rᵀ. With R G in double-double, R's error falls from u κ to u √κ.

    That product is cheap only if G is mostly zeros, as it is for a factor with many levels.
    """
    from scipy.linalg import blas, lapack

    projected = multiply(root.astype(np.complex128), gram, False).real.copy()
    nearly_identity = blas.dtrmm(1.0, root.T, projected.T, trans_a=True, overwrite_b=True)
    lower = lapack.dpotrf(nearly_identity, lower=True, overwrite_a=True)[0]
    return np.asarray(blas.dtrsm(1.0, lower, root.T, side=True, lower=True, trans_a=True)).T
