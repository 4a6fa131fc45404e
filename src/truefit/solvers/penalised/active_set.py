"""The exact finish. Once the signs s of the non-zero slopes A are known, the optimum is linear:

    (C + diag(l2))_AA b_A = c_A - l1_A s_A.

Newton steps solve this, each cut short where a slope would change sign and so leaves A. At the
solution, the slopes whose gradient exceeds their l1 join A. The objective falls all the way, and
unlike coordinate descent, no more slowly when the columns are nearly alike.
"""

from collections.abc import Callable

import numpy as np

from truefit.core.kernels.linalg import add_into, multiply, orthogonalise
from truefit.solvers.penalised.cholesky import Cholesky
from truefit.solvers.penalised.system import Quadratic

_TRUSTED_CONDITION = 1e9
_SMALL = 64

Solve = Callable[[np.ndarray], np.ndarray]


def _inverse(quadratic: Quadratic, active: np.ndarray, l2: np.ndarray, insist: bool) -> tuple[Solve, bool]:
    """v ↦ (C + diag(l2))_AA⁻¹ v, and whether float64 was enough. If not, `insist` asks for double-double.

    A trace of damping makes dependent columns harmless: the step along their null vector is then long,
    and ends where one of them leaves.
    """
    if quadratic.columns is not None and l2.all():
        # Woodbury: (L + XᵀX)⁻¹ = L⁻¹ - L⁻¹Xᵀ (I + X L⁻¹Xᵀ)⁻¹ X L⁻¹, whose inverse is only rows x rows.
        scaled, roots = quadratic.columns[active], np.sqrt(l2)
        scaled /= roots[:, None]
        if np.trace(kernel := scaled.T @ scaled) < _TRUSTED_CONDITION:
            inner = Cholesky.of(kernel, np.ones(len(kernel)))
            return lambda vector: vector / l2 - scaled @ inner.solve((vector / roots) @ scaled) / roots, True
    gram, damping = quadratic.gram.take(active, 0).take(active, 1), 1e-14
    while (factor := Cholesky.of(gram, l2 + damping * gram.diagonal())).condition == np.inf:
        damping *= 30
    trusted = factor.condition <= _TRUSTED_CONDITION
    if trusted or quadratic.exact is None or not insist:
        return factor.solve, trusted
    exact = quadratic.exact[np.ix_(active, active)]
    add_into(exact, np.diag(l2 + 1e-28 * gram.diagonal()))
    root = orthogonalise(exact, len(active), np.zeros(len(active)))[0]

    def solve(vector: np.ndarray) -> np.ndarray:
        return multiply(multiply(vector[None].astype(np.complex128), root, True), root, False)[0].real

    return solve, False


def _walk(
    slopes: np.ndarray, step: np.ndarray, signs: np.ndarray, solve: Solve | None
) -> tuple[np.ndarray, list[int]]:
    """As much of `step` as keeps the signs, and the slopes that it brings to zero.

    With `solve`, it goes on towards the optimum without them, at one back-substitution each.
    """
    moved, dropped = np.zeros(len(step)), []
    removed = np.empty((0, len(step)))  # rows u, such that the inverse is now the first one less Σ u uᵀ
    while len(crossing := np.flatnonzero(signs * (slopes + moved + step) < 0)):
        shares = -(slopes + moved)[crossing] / step[crossing]
        first, share = int(crossing[shares.argmin()]), max(shares.min(), 0.0)
        moved += share * step
        dropped.append(first)
        if solve is None:
            return moved, dropped
        column = solve(np.eye(1, len(step), first)[0]) - removed[:, first] @ removed
        removed = np.vstack([removed, column / np.sqrt(column[first])])
        step = (1 - share) * (step - column * (step[first] / column[first]))
        signs = signs.copy()
        signs[first] = 0
    return moved + step, dropped


def finish(
    quadratic: Quadratic, l1: np.ndarray, l2: np.ndarray, positive: bool, start: np.ndarray, most: int
) -> tuple[np.ndarray, int, bool]:
    """The optimum in double-double, the factorisations that it took, and whether `most` were enough."""
    squares = quadratic.gram.diagonal()
    norms, free = np.sqrt(squares), (l1 == 0) & (squares > 0) & (not positive)
    slack = 1e-12 * l1 + (1e-14 if quadratic.exact is None else 1e-22) * norms * np.sqrt(quadratic.total)
    slopes, signs = start.astype(np.complex128), np.sign(start.real) * ~free
    seen, insist, is_singular = set(), False, False
    for steps in range(1, most + 1):
        active, dropped, trusted = np.flatnonzero(free | (signs != 0)), list[int](), True
        insist |= len(active) <= _SMALL
        if len(active):
            solve, trusted = _inverse(quadratic, active, l2[active], insist)
        last, is_singular = np.inf, is_singular or not trusted
        while True:
            pull = quadratic.gradient(slopes) - l2 * slopes.real
            if not len(active):
                break
            rest, current = (pull - l1 * signs)[active], slopes[None, active].copy()
            step = solve(rest)
            size = float(np.linalg.norm(step * norms[active]))
            if not size < last / 2:
                break
            moved, dropped = _walk(current[0].real, step, signs[active], solve if trusted else None)
            add_into(current, moved[None])
            slopes[active], last = current[0], size
            if dropped or size <= 1e-15 * np.linalg.norm(slopes.real * norms):
                break
        if dropped:
            slopes[active[dropped]] = signs[active[dropped]] = 0
            insist = False
        elif not (trusted or insist or quadratic.exact is None):
            insist = True
        else:
            excess = (pull if positive else np.abs(pull)) - l1 - slack
            joining = np.flatnonzero((excess > 0) & (signs == 0) & ~free & (squares > 0))
            # The objective falls from one set of signs to the next, so only rounding can bring one back.
            if not len(joining) or signs.tobytes() in seen:
                return slopes, steps, True
            seen.add(signs.tobytes())
            if is_singular:  # any more could only leave again, at a factorisation each
                joining = joining[[np.argmax(excess[joining] / norms[joining])]]
            signs[joining] = np.sign(pull[joining])
    return slopes, most, False
