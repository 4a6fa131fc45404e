"""Ridge on moments: (C + α L) b = c, with L = diag(l2), for many α at the price of few.

Take R with R (C + α₀ L) Rᵀ = I, and α₀ R L Rᵀ = Q diag(μ) Qᵀ. Then for any α
    (C + α L)⁻¹ = Rᵀ Q diag(1 / (1 + (α / α₀ - 1) μ)) Qᵀ R.
Only R meets the ill-conditioning of C, so only R ever needs double-double.
"""

from functools import cached_property

import numpy as np

from truefit.core.factorisation import FLOAT64_CONDITION, factorise
from truefit.core.kernels.expansion import rounding_noise
from truefit.core.kernels.linalg import RESOLUTION, add_into, eliminate, multiply
from truefit.core.problem import Problem
from truefit.solvers.centred import Centred
from truefit.solvers.penalised.cholesky import Cholesky

_REACH = 1e4  # the largest α / α₀: it multiplies the rounding of μ
_CONDITIONED = 10 * FLOAT64_CONDITION  # LAPACK's estimate is in the 1-norm, and so runs high
_REFINABLE_CONDITION = 1e10
_SMALL = 100  # columns whose double-double factorisation takes a millisecond or two


def input_noise(problem: Problem, rows: np.ndarray) -> np.ndarray:
    """How far the rounding of the input may move each of these combinations of basis columns."""
    layout, tally = problem.columns.layout, problem.moments.tally
    return rounding_noise(
        problem.moments.gram, tally.units, tally.rounding, layout.products, layout.tile_columns, rows
    )


def gradient(centred: Centred, slopes: np.ndarray, response: int) -> np.ndarray:
    """c - C b, summed in double-double."""
    weights = np.zeros((1, len(centred.gram)), np.complex128)
    weights[0, : centred.size], weights[0, centred.size + response] = -slopes, 1
    return multiply(centred.gram, weights, True)[: centred.size, 0].real


def _exact_root(centred: Centred, l2: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R, and R's columns in the basis, in double-double.

    Ridge is least squares with an extra row √l2ⱼ eⱼ for each slope. Posed so, elimination strips the
    offsets from raw powers before anything is squared, just as it does without a penalty.
    """
    moments, count = centred.problem.moments, len(chosen)
    size, norms = len(moments.gram), moments.norms
    scales = np.ldexp(1.0, np.frexp(norms)[1])
    gram = np.eye(size + count, dtype=np.complex128)
    gram[:size, :size] = moments.gram * (1 / np.outer(scales, scales))
    working = np.hstack([centred.rows[chosen] * (scales * (norms > 0)), np.diag(np.sqrt(l2))])
    mixing = eliminate(working, count)
    # The rounding of the input can alias a column only if no penalty tells it from the others.
    noise = RESOLUTION * np.abs(working.real).sum(axis=1)
    noise += (l2 == 0) * input_noise(centred.problem, working[:, :size] * (1 / scales))
    found = factorise(gram, working, mixing, noise, count)
    return found.in_model[~found.aliased], found.whitener[:, :size] * (1 / scales)


class Anchor:
    """R, Q and μ for one α₀."""

    def __init__(self, centred: Centred, l2: np.ndarray, chosen: np.ndarray, alpha: float) -> None:
        self.centred, self.l2, self.chosen, self.alpha = centred, l2[chosen], chosen, alpha
        factor = Cholesky.of(centred.gram.real[np.ix_(chosen, chosen)], alpha * self.l2)
        self.condition = factor.condition
        refinable = len(chosen) > _SMALL and factor.condition <= _REFINABLE_CONDITION
        self.exact = not (factor.condition <= _CONDITIONED or refinable)
        if self.exact:
            self.root, self._in_basis = _exact_root(centred, alpha * self.l2, chosen)
            products = multiply(centred.problem.moments.gram, centred.rows[centred.size :], True)
            self._effects = multiply(self._in_basis, products, False).T.copy()
        else:
            self.root = factor.root()
            self._effects = centred.gram.real[centred.size :, chosen] @ self.root.T
        self.effects = self._effects.real  # R c, [response, column]

    @cached_property
    def _penalty_root(self) -> np.ndarray:
        return self.root.real * np.sqrt(self.alpha * self.l2)

    @cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """μ and Q."""
        return np.linalg.eigh(self._penalty_root @ self._penalty_root.T)

    @property
    def reach(self) -> float:
        """The largest α that it serves. The rounding of μ is in proportion to the largest μ, at most 1."""
        return _REACH * self.alpha / max(self.spectrum[0].max(initial=0), 1e-100)

    def shrinkage(self, alpha: float) -> np.ndarray:
        return 1 / (1 + (alpha / self.alpha - 1 if alpha else 0) * self.spectrum[0])

    def whitener(self) -> np.ndarray:
        """Qᵀ R x as combinations of the basis columns, in double-double."""
        rotation = np.ascontiguousarray(self.spectrum[1].T)
        if self.exact:
            return multiply(rotation.astype(np.complex128), self._in_basis, False)
        return multiply((rotation @ self.root).astype(np.complex128), self.centred.rows[self.chosen], False)

    def _apply(self, effects: np.ndarray, alpha: float) -> np.ndarray:
        if alpha != self.alpha:
            rotation = self.spectrum[1]
            effects = rotation @ (effects.real @ rotation * self.shrinkage(alpha))
        slopes = np.zeros((1, self.centred.size), np.complex128)
        slopes[0, self.chosen] = (
            multiply(effects[None].astype(np.complex128), self.root, False)[0]
            if self.exact
            else effects @ self.root
        )
        return slopes

    def slopes(self, alpha: float, response: int) -> np.ndarray:
        """From a float64 R, b is refined by b ← b + (C + α L)⁻¹ (c - (C + α L) b)."""
        slopes = self._apply(self._effects[response], alpha)
        rounds = (alpha == self.alpha or self.condition > _CONDITIONED) + (self.condition > 1e8)
        for _ in range(0 if self.exact else rounds):
            rest = gradient(self.centred, slopes[0], response)[self.chosen]
            rest -= alpha * self.l2 * slopes[0, self.chosen].real
            add_into(slopes, self._apply(self.root @ rest, alpha))
        return slopes[0]

    def freedom(self, alpha: float) -> float:
        if alpha == self.alpha:
            return len(self.root) - float(np.sum(self._penalty_root**2))
        return float((1 - self.spectrum[0]) @ self.shrinkage(alpha))


def _least_alpha(centred: Centred, l2: np.ndarray, chosen: np.ndarray, alpha: float) -> float:
    """The α that stands in for any smaller one, where the penalty alone decides among dependent columns.

    Rounding would decide in place of a tiny α. One with α tr(R L Rᵀ) = 10⁻¹⁵ changes nothing else.
    """
    is_felt = alpha * l2[chosen] >= 1e-16 * centred.gram.real.diagonal()[chosen]
    if is_felt.all() or not (factorisation := centred.problem.factorisation).aliased.any():
        return 0.0
    root = factorisation.root[:, int(centred.problem.columns.intercept) :]
    length = float(np.hypot.reduce((root * np.sqrt(l2)).ravel()))
    return 1e-15 / length / length if length > 1e-150 else 0.0


class MomentRidge:
    """A `RidgeSolver` that serves each α from an anchor a little below it."""

    def __init__(self, centred: Centred, l2: np.ndarray, alphas: np.ndarray, chosen: np.ndarray) -> None:
        self._problem = centred, l2, chosen
        self._last: Anchor | None = None
        self.anchors: dict[float, float] = {}
        low, self._least = -1.0, _least_alpha(*self._problem, float(alphas.min())) if alphas.all() else 0.0
        for alpha in np.sort(np.maximum(alphas, self._least)).tolist():
            self.anchors[alpha] = low = low if alpha <= _REACH * low else alpha

    def anchor(self, alpha: float) -> Anchor:
        if self._last is None or self._last.alpha != self.anchors[alpha]:
            self._last = Anchor(*self._problem, self.anchors[alpha])
        return self._last

    def slopes(self, alpha: float, response: int) -> np.ndarray:
        alpha = max(alpha, self._least)
        return self.anchor(alpha).slopes(alpha, response)

    def freedom(self, alpha: float) -> float:
        alpha = max(alpha, self._least)
        return self.anchor(alpha).freedom(alpha)
