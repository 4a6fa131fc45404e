"""The model's columns written in the shifted basis, and how precisely the basis is known."""

import math
from typing import NamedTuple

import numpy as np

from truefit.core.kernels import dd
from truefit.core.kernels.compiled import kernel

# Text with 15 digits, as spreadsheets write, blurs a column by a few 1e-15 of its spread.
_BLUR = 2e-14


class Expansion(NamedTuple):
    """Each model column is a product of features, and each feature a polynomial in one variable z."""

    # [feature, (tile column of the variable, power of its unit, 1 if a raw power of it)]
    features: np.ndarray
    places: np.ndarray  # [entry, (model column, basis column)]
    factors: np.ndarray  # [entry, factor, (feature, power of z)]; feature -1 pads
    multipliers: np.ndarray  # [entry]


@kernel
def expand(
    expansion: Expansion, units: np.ndarray, polynomials: np.ndarray, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """The entries of T and the exponents e in: model column j = 2^e[j] Σₖ T[j, k] zₖ.

    `polynomials[f, k]` is the coefficient of zᵏ in feature f. Those of raw powers, (z + centre)ᵈ, are
    filled in here.
    """
    features, factors = expansion.features, expansion.factors
    for f in range(len(features)):
        if features[f, 2]:
            centre = units[1, features[f, 0]]
            polynomials[f, 0] = 1.0
            for degree in range(1, features[f, 1] + 1):
                polynomials[f, degree] = 1.0
                for k in range(degree - 1, 0, -1):
                    polynomials[f, k] = dd.add_product(polynomials[f, k - 1], polynomials[f, k], centre)
                polynomials[f, 0] = dd.mul(polynomials[f, 0], centre)
    entries, exponents = np.empty(len(factors), np.complex128), np.empty(columns, np.int64)
    for e in range(len(factors)):
        entries[e], exponent = expansion.multipliers[e], 0
        for t in range(factors.shape[1]):
            f = factors[e, t, 0]
            if f >= 0:
                entries[e] = dd.mul(entries[e], polynomials[f, factors[e, t, 1]])
                exponent += features[f, 1] * (1 - math.frexp(units[0, features[f, 0]])[1])
        exponents[expansion.places[e, 0]] = exponent
    return entries, exponents


@kernel
def scatter(places: np.ndarray, entries: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """The dense matrix that has the sum of the given entries at each place."""
    matrix = np.zeros((rows, columns), np.complex128)
    for e in range(len(entries)):
        matrix[places[e, 0], places[e, 1]] = dd.add(matrix[places[e, 0], places[e, 1]], entries[e])
    return matrix


@kernel
def rounding_noise(
    gram: np.ndarray,
    units: np.ndarray,
    rounding: np.ndarray,
    products: np.ndarray,
    tile_columns: np.ndarray,
    working: np.ndarray,
) -> np.ndarray:
    """How far the rounding of the input may move each row of `working`, as a length.

    A value is known to within `rounding` times its size, which is u (1 + |centre| / rms z) of the
    shifted column. Relative errors add in a product.
    """
    variables = len(rounding)
    relative, noise = np.empty(variables + len(products), np.float64), np.empty(len(working), np.float64)
    for v in range(variables):
        spread = math.sqrt(gram[v, v].real / gram[0, 0].real)
        relative[v] = rounding[v] * (1 + abs(units[1, v]) / spread) if v and spread > 0 else 0.0
    for p in range(len(products)):
        relative[variables + p] = relative[products[p, 0]] + relative[products[p, 1]]
    for j in range(len(working)):
        noise[j] = 0.0
        for k in range(len(gram)):
            if working[j, k].real != 0:
                blur = _BLUR + relative[tile_columns[k]]
                noise[j] += abs(working[j, k].real) * math.sqrt(gram[k, k].real) * blur
    return noise


@kernel
def unscale(coefficients: np.ndarray, exponents: np.ndarray) -> bool:
    """Multiply coefficient [response, j] by 2^(e_response - eⱼ), in place. False if float64 cannot hold one.

    With a single response, any number of rows may stand for it.
    """
    held, predictors = True, coefficients.shape[1]
    for r in range(len(coefficients)):
        for j in range(predictors):
            scaled = coefficients[r, j]
            value = math.ldexp(scaled, exponents[min(predictors + r, len(exponents) - 1)] - exponents[j])
            coefficients[r, j] = value
            held &= scaled == 0 or 1e-305 < abs(value) < np.inf
    return held
