"""Exact leave-one-out ridge without refitting: row i's error is rᵢ / (1 - hᵢᵢ), h being the hat matrix."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from truefit import limits
from truefit.core.block import Block
from truefit.core.threads import single_threaded_blas
from truefit.engine.dataset import Dataset
from truefit.errors import LimitError
from truefit.formula.encoding import encode
from truefit.solvers.penalised.on_moments import OnMoments
from truefit.solvers.penalised.on_rows import OnRows
from truefit.solvers.penalised.penalties import Ridge
from truefit.solvers.penalised.ridge import Anchor
from truefit.solvers.penalised.system import System
from truefit.solvers.penalised.wide import read_rows

_TILE_ROWS = 1024


def leave_one_out(
    system: System, data: Dataset, penalty: Ridge, alphas: Sequence[float] | np.ndarray
) -> np.ndarray:
    """√wᵢ (yᵢ - its prediction from the other rows), [alpha, response, row in use], in the user's units.

    `system` is that of `data`. The columns keep the standardisation of all the rows.
    """
    alphas = np.asarray(alphas, np.float64)
    if isinstance(system, OnMoments) and system.count <= len(system.squares) + 1 and not data.spec.learns:
        # The fit all but interpolates, so 1 - h would cancel. The dual needs no subtraction.
        return leave_one_out(read_rows(data)[0], data, penalty, alphas)
    l2, chosen = system.strengths(penalty)[1], np.flatnonzero(system.squares)
    if isinstance(system, OnRows):
        if system.count > limits.COLUMNS:
            raise LimitError(
                f"Leave-one-out needs at most {limits.COLUMNS:,} rows or columns. Use k folds instead."
            )
        dual = system.dual(l2, alphas, chosen)
        errors = np.array([dual.leave_one_out(alpha) for alpha in alphas])
    else:
        assert isinstance(system, OnMoments)
        errors = np.empty((len(alphas), len(system.totals), system.count))
        blocks = [encode(batch, system.measurement.design) for batch in data.batches()]
        waiting = np.argsort(alphas)
        while len(waiting):  # each anchor takes a pass over the rows
            anchor = Anchor(system.centred, l2, chosen, alphas[waiting[0]]) if len(chosen) else None
            served = np.count_nonzero(alphas[waiting] <= (anchor.reach if anchor else np.inf))
            places, waiting = waiting[:served], waiting[served:]
            errors[places] = _errors(system, anchor, alphas[places], blocks)
    exponents = np.array([system.exponents(response)[1] for response in range(len(system.totals))])
    errors *= np.ldexp(1 / np.sqrt(system.measurement.moments.tally.weight_unit), exponents)[:, None]
    return errors


def _errors(system: OnMoments, anchor: Anchor | None, alphas: np.ndarray, blocks: list[Block]) -> np.ndarray:
    """With u = Qᵀ R x and d the anchor's shrinkage:  hᵢᵢ = wᵢ / Σw + Σ d u²,  rᵢ = yᵢ - Σ d u Qᵀ R c."""
    centred, responses = system.centred, len(system.totals)
    units, size = system.measurement.moments.tally.units, centred.rows.shape[1]
    whitener, shrinkage, effects = centred.rows[:0], np.empty((len(alphas), 0)), np.empty((responses, 0))
    if anchor is not None:
        whitener, effects = anchor.whitener(), anchor.effects @ anchor.spectrum[1]
        shrinkage = np.array([anchor.shrinkage(alpha) for alpha in alphas])
    wanted = np.vstack([np.eye(1, size), centred.rows[centred.size :], whitener])
    rounded, slopes = wanted.real.copy(), (shrinkage[:, None] * effects).reshape(len(alphas) * responses, -1)
    exact = anchor is not None and anchor.exact

    def of_run(block: Block, start: int, stop: int) -> list[np.ndarray]:
        found = []
        for at in range(start, stop, _TILE_ROWS):
            run = at, min(at + _TILE_ROWS, stop)
            if exact or size > block.width:
                values = block.combine(units, wanted, exact, run)
            else:
                values = rounded @ block.columns(units, run)[0]
            if not (used := values[0] > 0).all():
                values = values[:, used]
            roots, y, u = values[0], values[1 : 1 + responses], values[1 + responses :]
            residuals = y - (slopes @ u).reshape(len(alphas), *y.shape)
            leverages = roots**2 * (system.intercept / system.weight) + shrinkage @ np.square(u, out=u)
            with np.errstate(divide="ignore", invalid="ignore"):
                found.append(residuals / (1 - leverages)[:, None])
        return found

    with single_threaded_blas():
        runs = [run for block in blocks for run in block.map_runs(partial(of_run, block), size**2)]
    return np.concatenate([part for run in runs for part in run], axis=2)
