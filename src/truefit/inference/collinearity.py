"""Variance inflation: how much the other columns widen the error of each column and term."""

import numpy as np

from truefit.core.factorisation import cross_products
from truefit.core.kernels.linalg import eliminate, orthogonalise
from truefit.inference.estimate import Estimate
from truefit.inference.hypotheses import orthonormalise, scaled_root
from truefit.inference.tables import Table


def vif_table(estimate: Estimate) -> Table:
    """A row for each column but the intercept and aliased ones. The last three entries are its term's.

    With C the centred cross-products (uncentred without an intercept), the inflation of a set of columns
    is det(C[set]) det(C⁻¹[set]). `adjusted` is gvif^(1 / 2df): the factor by which an interval widens.
    """
    estimate.require_classical("Variance inflation")
    problem, design = estimate.problem, estimate.design
    model_columns, (root, shifts) = problem.columns.dense(), scaled_root(estimate)
    first = [0] * design.spec.intercept

    def log_inflation(columns: list[int]) -> float:
        rows = model_columns[first + columns]
        eliminate(rows, len(rows))  # offsets go, and the determinant stays
        products = cross_products(problem.moments.gram, rows)
        squares = orthogonalise(products, len(rows), np.zeros(len(rows)))[1][len(first) :]
        lengths = orthonormalise(root[columns])[2]
        return max(float(np.sum(np.log(squares) + 2 * (np.log(lengths) + np.log(2) * shifts[columns]))), 0)

    names, terms, logs = [], [], []
    for term, columns in estimate.estimable_terms.items():
        together = log_inflation(columns)
        for column in columns:
            names.append(design.names[column])
            terms.append(term)
            logs.append((log_inflation([column]) if len(columns) > 1 else together, together, len(columns)))
    own, whole, df = np.reshape(logs, (-1, 3)).T
    with np.errstate(over="ignore"):
        vif, gvif, adjusted = np.exp([own, whole, whole / (2 * df)])
    return {
        "column": names,
        "term": terms,
        "vif": vif,
        "gvif": gvif,
        "df": df.astype(int),
        "adjusted": adjusted,
    }
