"""Solving neighbouring windows side by side, one in each lane of a vector.

They share their units and working columns. This route takes only windows that are clearly of full rank
and no perfect fit; `solve_stack` judges the rest. A row of the workspace is one double-double for each
window: the high parts, then the low parts.
"""

import math

import numpy as np

from truefit.core.kernels import dd
from truefit.core.kernels.compiled import leaf, routine
from truefit.core.kernels.expansion import rounding_noise
from truefit.core.kernels.simd import LANES, address_of, load, peek_lanes, splat, store
from truefit.solvers.many.solving import MSE, R2, RANK, SIGMA, Answers, Model, representable

PIECE = 64  # windows at a time
Triple = tuple[np.ndarray, np.ndarray, np.ndarray]


@routine
def workspace(predictors: int) -> np.ndarray:
    """A[j, k] is row j n + k and V[j, k] row (n + j) n + k, with n = predictors + 2. The last is spare."""
    return np.zeros((2 * (predictors + 2) ** 2, 2 * PIECE + 8), np.float64)


@leaf
def _fill(work: np.ndarray, row: int, value: complex, count: int) -> None:
    for w in range(0, count, LANES):
        store(work, row, w, splat(value.real))
        store(work, row, PIECE + w, splat(value.imag))


@leaf
def _add_product(work: np.ndarray, row: int, a: int, b: int, count: int) -> None:
    for w in range(0, count, LANES):
        left, right = (
            (load(work, a, w), load(work, a, PIECE + w)),
            (load(work, b, w), load(work, b, PIECE + w)),
        )
        total = dd.add_product((load(work, row, w), load(work, row, PIECE + w)), left, right)
        store(work, row, w, total[0])
        store(work, row, PIECE + w, total[1])


@routine
def _cross_products(
    working: np.ndarray, packed: np.ndarray, starts: np.ndarray, work: np.ndarray, count: int
) -> None:
    """The lower triangle of A = W G Wᵀ. Of its last row, only the ends are needed."""
    n, stride, low = len(working), packed.strides[0], 8 * starts[-1]
    places, lengths = np.empty(working.shape, np.int64), np.zeros(n, np.int64)
    for j in range(n):
        for k in range(working.shape[1]):
            if working[j, k].real != 0:
                places[j, lengths[j]] = k
                lengths[j] += 1
        for i in range(0, j + 1, j if j == n - 1 else 1):
            row = j * n + i
            _fill(work, row, 0j, count)
            for pair in range(lengths[j] * lengths[i]):
                k, m = places[j, pair // lengths[i]], places[i, pair % lengths[i]]
                weight = dd.mul(working[j, k], working[i, m])
                address = address_of(packed, 0, starts[max(k, m)] + min(k, m))
                for w in range(0, count, LANES):
                    at = address + w * stride
                    entry = (peek_lanes(at, stride, np.float64), peek_lanes(at + low, stride, np.float64))
                    if pair or weight != 1:
                        entry = dd.add_product(
                            (load(work, row, w), load(work, row, PIECE + w)), weight, entry
                        )
                    store(work, row, w, entry[0])
                    store(work, row, PIECE + w, entry[1])


@routine
def _noise_bound(
    model: Model, units: np.ndarray, working: np.ndarray, packed: np.ndarray, starts: np.ndarray, count: int
) -> np.ndarray:
    """At least twice the `rounding_noise` of any of the windows, from the extremes of G's diagonal."""
    size, growth = working.shape[1], 1.0
    gram = np.empty((size, size), np.complex128)
    for k in range(size):
        least, most = np.inf, 0.0
        for w in range(count):
            least, most = min(least, packed[w, starts[k] + k]), max(most, packed[w, starts[k] + k])
        gram[k, k] = least if k else most
        growth = max(growth, most / least if least > 1e-250 and most < 1e250 else np.inf)
    noise = rounding_noise(gram, units, model.rounding, model.products, model.tile_columns, working)
    for j in range(len(noise)):
        noise[j] *= 2 * math.sqrt(growth)
    return noise


@leaf
def _eliminate(work: np.ndarray, floors: np.ndarray, last: int, intercept: bool, count: int) -> None:
    """A = L D Lᵀ and V ← L⁻¹ V, in place, leaving D on the diagonal; floors ← at least |L⁻¹| floors.

    The unreduced response is cleared of the intercept only, which leaves the total sum of squares.
    """
    n, factor = last + 2, len(work) - 1
    for i in range(last):
        for j in range(i + 1, n if intercept and i == 0 else n - 1):
            for w in range(0, count, LANES):
                entry = (load(work, j * n + i, w), load(work, j * n + i, PIECE + w))
                pivot = (load(work, i * n + i, w), load(work, i * n + i, PIECE + w))
                ratio = dd.negative(dd.div(entry, pivot))
                store(work, factor, w, ratio[0])
                store(work, factor, PIECE + w, ratio[1])
            for k in range(i + 1 if j <= last else j, j + 1):
                _add_product(work, j * n + k, factor, k * n + i, count)
            for k in range(i + 1 if j <= last else 0):
                _add_product(work, (n + j) * n + k, factor, (n + i) * n + k, count)
            for w in range(count):
                floors[j, w] += abs(work[factor, w]) * floors[i, w]


@routine
def solve_piece(
    model: Model,
    units: np.ndarray,
    columns: Triple,
    packed: np.ndarray,
    starts: np.ndarray,
    work: np.ndarray,
    windows: Triple,
    answers: Answers,
    solved: np.ndarray,
) -> None:
    """With V = L⁻¹ M: the response's row of V is (-β, 1), its D is rss, and (XᵀWX)⁻¹ⱼⱼ = Σᵢ Vᵢⱼ² / Dᵢ."""
    (working, mixing, exponents), (firsts, ends, targets) = columns, windows
    count, last, n = len(solved), model.predictors, model.predictors + 2
    noise = _noise_bound(model, units, working, packed, starts, count)
    if not noise[last] < np.inf:
        return
    floors, spreads = np.empty((n, count), np.float64), np.zeros((last, count), np.float64)
    for j in range(n):
        for w in range(count):
            floors[j, w] = noise[j]
        for k in range(j + 1 if j <= last else 0):
            _fill(work, (n + j) * n + k, mixing[j, k], count)
    _cross_products(working, packed, starts, work, count)
    _eliminate(work, floors, last, model.intercept, count)

    scales, unit = np.empty(last, np.float64), math.ldexp(1.0, exponents[last])
    for i in range(last):
        scales[i] = math.ldexp(1.0, exponents[last] - exponents[i])
        for j in range(i + 1):
            spread, root, pivot = spreads[j], work[(n + i) * n + j], work[i * n + i]
            for w in range(count):
                spread[w] += root[w] * root[w] / pivot[w]
    coef, stderr, figures = answers.coef, answers.stderr, answers.figures
    for w in range(count):
        at, rss = targets[w], complex(work[last * n + last, w], work[last * n + last, PIECE + w])
        tss, df = complex(work[n * n - 1, w], work[n * n - 1, PIECE + w]), ends[w] - firsts[w] - last
        variance, clear = rss.real / df, df > 0 and rss.real > floors[last, w] ** 2
        for j in range(last):
            scaled = 0.0 - work[(n + last) * n + j, w]
            coef[at, j], stderr[at, j] = scaled * scales[j], math.sqrt(variance * spreads[j, w]) * scales[j]
            clear &= work[j * n + j, w] > floors[j, w] ** 2
            clear &= representable(coef[at, j], scaled) and 0 < stderr[at, j] < np.inf
        figures[at, RANK], figures[at, R2] = last, max(dd.add(tss, dd.negative(rss)).real / tss.real, 0.0)
        figures[at, MSE] = rss.real / packed[w, 0] * unit * unit
        figures[at, SIGMA] = math.sqrt(variance / units[0, 0]) * unit
        solved[w] = clear
