"""The slopes at each of a series of alphas, each started from the last."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from truefit.errors import ConvergenceError
from truefit.solvers.penalised.active_set import finish
from truefit.solvers.penalised.coordinate import descend_on_gram, duality_gap, sweep_rows
from truefit.solvers.penalised.on_moments import OnMoments
from truefit.solvers.penalised.on_rows import OnRows
from truefit.solvers.penalised.penalties import Penalty
from truefit.solvers.penalised.system import Quadratic, RidgeSolver, System

_GRAM_COLUMNS = 2_000  # the largest working set whose cross-products are formed
_SWEEP_OVERHEAD = 20_000  # of a sweep on the rows, in stored entries
_CRUSHING = 1e200  # a scaled penalty that leaves nothing of a slope, and still does not overflow


class Stopping(NamedTuple):
    tol: float = 1e-11  # the duality gap to reach, as a share of the objective
    max_iter: int = 100_000  # sweeps of coordinate descent and steps of the exact finish, together
    exact: bool = True  # finish on the active set even if the gap is small already
    strict: bool = True  # running out of iterations is a ConvergenceError


EXACT = Stopping()
FOR_SCORES = Stopping(exact=False)


class Step(NamedTuple):
    """The optimum at one alpha."""

    slopes: np.ndarray  # scaled: see `System.to_user_units`
    iterations: int = 0
    # The duality gap of Σ w r² / 2 + penalty, scaled. For scikit-learn's `dual_gap_`, divide it by
    # `System.weight` and apply `System.squares_to_user_units`.
    gap: float = 0.0
    converged: bool = True
    ridge: RidgeSolver | None = None  # what solved it, if the problem was linear


def path(
    system: System,
    penalty: Penalty,
    alphas: Sequence[float] | np.ndarray,
    response: int = 0,
    start: np.ndarray | None = None,
    stopping: Stopping = EXACT,
) -> Iterator[Step]:
    """A step for each of `alphas`, which stand in for the penalty's own. Falling order is quickest.

    `start` holds slopes in the user's units.
    """
    (l1, l2), varies = system.strengths(penalty, response), system.squares > 0
    alphas, slopes = np.asarray(alphas, np.float64), np.zeros(len(l1))
    if start is not None:
        slopes = (
            np.maximum(system.from_user_units(start, response), 0 if penalty.positive else -np.inf) * varies
        )
    quadratic = system.quadratic(response) if isinstance(system, OnMoments) else None
    is_empty, is_linear, ridge = not varies.any(), not l1.any(), None
    for alpha in alphas.tolist():
        with np.errstate(over="ignore"):
            terms = np.minimum(alpha * l1, _CRUSHING), np.minimum(alpha * l2, _CRUSHING), penalty.positive
        if is_empty:
            step = Step(slopes)
        elif (is_linear or alpha == 0) and not penalty.positive:
            # With no penalty left, the shape of a ridge still decides among equally good slopes.
            shape = l2 if is_linear else (l1 / l1.max()) ** 2
            ridge = ridge or system.ridge(shape, alphas if is_linear else np.zeros(1), np.flatnonzero(varies))
            step = Step(ridge.slopes(alpha, response), ridge=ridge)
        elif quadratic is not None:
            step = _minimise(quadratic, *terms, slopes, stopping)
        else:
            assert isinstance(system, OnRows)
            step = _by_working_sets(system, response, *terms, slopes, stopping)
        if stopping.strict and not step.converged:
            raise ConvergenceError(
                f"The {penalty.describe(alpha)} did not reach its optimum in {step.iterations:,} iterations. "
                "Raise alpha, or use an elastic net with a lower l1_ratio."
            )
        slopes = step.slopes
        yield step


def _minimise(
    quadratic: Quadratic,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    start: np.ndarray,
    stopping: Stopping,
) -> Step:
    """Coordinate descent for about as long as the exact finish would take, and then that."""
    gram, products, total = quadratic[:3]
    patience = 40 + 200_000 // (len(l1) + 8) ** 2 if quadratic.columns is None or not l2.all() else 4
    slopes, patience = start.real.copy(), min(patience, stopping.max_iter)
    sweeps, gap, converged = descend_on_gram(
        gram, products, total, l1, l2, positive, slopes, stopping.tol, patience
    )
    if (converged and not stopping.exact) or sweeps == stopping.max_iter:
        return Step(slopes, sweeps, gap, converged)
    most = min(stopping.max_iter - sweeps, 100 + 20 * len(l1))
    slopes, steps, finished = finish(quadratic, l1, l2, positive, slopes, most)
    pull, squares = quadratic.gradient(slopes).copy(), gram.diagonal().copy()
    gap = duality_gap(slopes.real.copy(), pull, squares, products, total, l1, l2, positive)[0]
    return Step(slopes, sweeps + steps * (not converged), gap, converged or finished)


def _by_working_sets(
    system: OnRows,
    response: int,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    start: np.ndarray,
    stopping: Stopping,
) -> Step:
    """Solve for the slopes in use and those that most want to be, until no other slope wants to move."""
    squares = system.squares
    products, total = system.products[response], float(system.totals[response])
    slopes, norms = start.real.copy(), np.sqrt(np.where(squares > 0, squares, np.inf))
    chosen, iterations, solved = np.empty(0, np.int64), 0, False
    while True:
        pull = system.gradient(slopes, response)
        gap, objective = duality_gap(slopes, pull, squares, products, total, l1, l2, positive)
        excess = np.where(squares > 0, ((pull if positive else np.abs(pull)) - l1) / norms, -np.inf)
        excess[chosen] = np.minimum(excess[chosen], 0)
        wanting = int(np.count_nonzero(excess > 1e-14 * np.sqrt(total)))
        if (solved and not wanting) or iterations >= stopping.max_iter:
            return Step(slopes, iterations, gap, (solved and not wanting) or gap <= stopping.tol * objective)
        used = int(np.count_nonzero(slopes))
        room = max(used, 100)
        size = min(used + min(wanting + 20, room), int(np.count_nonzero(squares)))
        excess[slopes != 0] = np.inf
        chosen = np.sort(np.argpartition(-excess, size - 1)[:size])
        limited = stopping._replace(max_iter=stopping.max_iter - iterations)
        # While many slopes still want to move, a rough solution is enough to show which.
        if rough := wanting > room // 4 and gap > 1e-4 * objective:
            limited = limited._replace(tol=0.03 * gap / objective, exact=False)
        step = _on_working_set(system, response, chosen, l1, l2, positive, slopes, limited)
        slopes[chosen], solved = step.slopes.real, not rough
        iterations += max(step.iterations, 1)
        if not step.converged:
            return Step(slopes, iterations, max(gap, step.gap), False)


def _on_working_set(
    system: OnRows,
    response: int,
    chosen: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    start: np.ndarray,
    stopping: Stopping,
) -> Step:
    """Sweep sparse rows for as long as one factorisation would take; then go on with cross-products."""
    terms, step, size = (l1[chosen], l2[chosen], positive), Step(start[chosen]), len(chosen)
    if size > _GRAM_COLUMNS:
        return _on_rows(system, response, chosen, *terms, step.slopes, stopping)
    if not system.x.is_dense:
        entries = int(np.diff(system.x.stored.indptr)[chosen].sum()) + system.count + _SWEEP_OVERHEAD
        sweeps = min(size**2 * (size + 4_000) // (100 * entries), stopping.max_iter)
        if sweeps > 20:
            step = _on_rows(system, response, chosen, *terms, step.slopes, stopping._replace(max_iter=sweeps))
            if (step.converged and not stopping.exact) or step.iterations == stopping.max_iter:
                return step
    rest = stopping._replace(max_iter=stopping.max_iter - step.iterations)
    found = _minimise(system.quadratic(response, chosen), *terms, step.slopes, rest)
    return found._replace(iterations=found.iterations + step.iterations)


def _on_rows(
    system: OnRows,
    response: int,
    chosen: np.ndarray,
    l1: np.ndarray,
    l2: np.ndarray,
    positive: bool,
    slopes: np.ndarray,
    stopping: Stopping,
) -> Step:
    """Coordinate descent with no cross-products. Every few sweeps, it leaps to the combination of the last
    iterates whose changes cancel best (Anderson), if that lowers the objective."""
    from scipy.sparse import csr_array

    x, y, squares = system.x.take(chosen), system.y[response], system.squares[chosen]
    products, total = system.products[response, chosen], float(system.totals[response])
    stored = csr_array(x.stored)
    csr = stored.indptr.astype(np.int64), stored.indices.astype(np.int64), stored.data

    def assess(candidate: np.ndarray) -> tuple[float, float]:
        pull = x.products(y - x.combination(candidate))
        return duality_gap(candidate, pull, squares, products, total, l1, l2, positive)

    sweeps = 0
    while True:
        iterates = [slopes]
        for _ in range(min(6, stopping.max_iter - sweeps)):
            slopes, sweeps = slopes.copy(), sweeps + 1
            residual = y - x.combination(slopes)
            sweep_rows(csr, x.pending, system.weight, squares, l1, l2, positive, slopes, residual)
            iterates.append(slopes)
        gap, objective = assess(slopes)
        if gap <= stopping.tol * objective or sweeps >= stopping.max_iter:
            return Step(slopes, sweeps, gap, gap <= stopping.tol * objective)
        changes = np.diff(iterates, axis=0) * np.sqrt(squares)
        shares = np.linalg.lstsq((changes[:-1] - changes[-1]).T, -changes[-1])[0]
        leap = slopes + shares @ (np.array(iterates[1:-1]) - slopes)
        leap *= leap * slopes > 0
        if assess(leap)[1] <= objective:
            slopes = leap
