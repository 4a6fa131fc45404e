"""Several models side by side, as a document."""

import math
from collections.abc import Sequence

import numpy as np

from truefit.report.document import Facts, Grid, Notes, Piece, Table, grid_of
from truefit.report.equation import digits_needed
from truefit.report.numbers import DIGITS, counted, degrees, r_squared, significant
from truefit.report.summary import MOST_TERMS, Description

_METRICS = {
    "rows": ("nobs", degrees),
    "residual df": ("df_residual", degrees),
    "R²": ("r2", r_squared),
    "adjusted R²": ("adj_r2", r_squared),
    "MSE": ("mse", significant),
    "sigma": ("sigma", significant),
    "AIC": ("aic", significant),
    "BIC": ("bic", significant),
}


def comparison(names: Sequence[str], models: Sequence[Description], tests: Table) -> list[Piece]:
    """`tests` has a row for each model, with its F test against the model in "test_against"."""
    columns = [_estimates(model) for model in models]
    terms = list(dict.fromkeys(term for column in columns for term in column))
    rows = [[term, *(column.get(term, "") for column in columns)] for term in terms[:MOST_TERMS]]
    for label, (key, write) in _METRICS.items():
        rows.append([label, *(write(model.metrics[key]) for model in models)])
    rows.append(["covariance", *(model.metrics["vcov"] if model.classical else "-" for model in models)])
    notes = ["Standard errors are in brackets."] * any(model.classical for model in models)
    if len(terms) > MOST_TERMS:
        notes.append(f"Not shown: {counted(len(terms) - MOST_TERMS, 'more term')}.")
    tested = [index for index, against in enumerate(tests["test_against"]) if against is not None]
    if len(tested) < len(models) - 1:
        notes.append("An F test is given only between neighbouring least-squares models that are nested.")
    if len({model.intercept for model in models}) > 1:
        notes.append("Without an intercept R² is uncentred, and cannot be compared with the others.")
    headings = {"model": "model", "against": "test_against", "df": "test_df", "sum of squares": "test_sum_sq"}
    headings |= {"F": "test_f", "p": "test_p"}
    nested = {heading: [tests[key][index] for index in tested] for heading, key in headings.items()}
    return [
        Facts([(name, f"{m.formula}; {m.method}") for name, m in zip(names, models, strict=True)]),
        Grid(["", *names], rows, [False] + [True] * len(names)),
        *([grid_of(nested, {"df": degrees})] if tested else []),
        Notes(notes),
    ]


def _estimates(model: Description) -> dict[str, str]:
    table = model.coefficients
    digits = digits_needed(np.asarray(table["estimate"]), model.leeway) or DIGITS

    def cell(estimate: float, stderr: float) -> str:
        error = "" if math.isnan(stderr) else f" ({significant(stderr, 3)})"
        return "aliased" if math.isnan(estimate) else significant(estimate, digits) + error

    return dict(zip(table["term"], map(cell, table["estimate"], table["stderr"]), strict=True))
