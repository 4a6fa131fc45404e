"""The closed-form solution."""

import numpy as np

from truefit.core.problem import Problem
from truefit.solvers.solution import Solution, user_coefficients


def least_squares(problem: Problem) -> Solution:
    """β = (XᵀWX)⁻¹ XᵀWy, over the columns that are independent of those before them."""
    factorisation, columns = problem.factorisation, problem.columns
    coef = user_coefficients(columns, factorisation.coefficients)
    if factorisation.rank < columns.predictors:
        coef[:, factorisation.aliased] = np.nan
    return Solution("least squares", coef, factorisation.in_basis[columns.predictors :], factorisation.rss)
