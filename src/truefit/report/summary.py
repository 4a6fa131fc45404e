"""The summary of one model, as a document."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from truefit.errors import listing
from truefit.report.document import Facts, Figures, Grid, Notes, Piece, Table, grid_of
from truefit.report.equation import digits_needed, equation
from truefit.report.numbers import DIGITS, counted, degrees, p_statement, r_squared, significant

MOST_TERMS = 100
_EQUATION_TERMS = 12
_MOST_ALIASES = 8


class Description(NamedTuple):
    """All that is told of a model without its rows."""

    formula: str
    response: str
    intercept: bool
    method: str
    weights: str | None
    classical: bool  # errors and p-values apply
    level: float  # of the confidence limits
    coefficients: Table
    leeway: np.ndarray  # see `digits_needed`
    metrics: Mapping[str, Any]
    aliases: Mapping[str, Sequence[str]]
    baselines: Mapping[str, str]  # by factor
    times: Sequence[str]  # the columns that are dates
    notes: Sequence[str]  # from the solver
    lookalikes: Sequence[Sequence[str]] = ()  # levels that differ only in case or spacing


def summary(model: Description, most_terms: int | None = MOST_TERMS) -> list[Piece]:
    coef = np.asarray(model.coefficients["estimate"])
    digits = digits_needed(coef, model.leeway)
    shown, omissions = _shown_terms(coef, most_terms)
    notes = [*omissions, *model.notes, *alias_notes(model.aliases), *_notes(model)]
    if digits is None:
        notes.append(
            "The terms cancel so heavily that no printed coefficients give the fitted values. Use predict, "
            "which is exact, or poly() or center() in the formula."
        )
    return [
        _facts(model, digits),
        _coefficients(model, shown, digits or DIGITS),
        *_figures(model),
        Notes(notes),
    ]


def rows_statement(metrics: Mapping[str, Any]) -> str:
    causes = ((metrics["rows_missing"], "a missing value"), (metrics["rows_zero_weight"], "weight zero"))
    left_out = [f"{count:,} left out for {cause}" for count, cause in causes if count]
    return ", ".join([f"{metrics['nobs']:,} used", *left_out])


def alias_notes(aliases: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for term, causes in list(aliases.items())[:_MOST_ALIASES]:
        reason = f"it is explained by {listing(causes, 6)}" if causes else "it is zero in every row used"
        yield f"The term {term} is aliased and has no coefficient: {reason}."
    if len(aliases) > _MOST_ALIASES:
        yield f"Also aliased: {listing(list(aliases)[_MOST_ALIASES:], 6)}."


def _facts(model: Description, digits: int | None) -> Facts:
    terms, coef = list(model.coefficients["term"]), np.asarray(model.coefficients["estimate"])
    pairs = [("Formula", model.formula)]
    if digits and np.count_nonzero(np.nan_to_num(coef)) <= _EQUATION_TERMS:
        pairs.append(("Equation", equation(model.response, terms, coef, model.intercept, digits)))
    pairs.append(("Method", model.method))
    if model.weights:
        pairs.append(("Weights", model.weights))
    if model.classical:
        pairs.append(("Covariance", model.metrics["vcov"]))
    return Facts([*pairs, ("Rows", rows_statement(model.metrics))])


def _shown_terms(coef: np.ndarray, most: int | None) -> tuple[np.ndarray, list[str]]:
    """The rows of the table, and what to say of the others. Zeros are the first to go."""
    if most is None or len(coef) <= most:
        return np.arange(len(coef)), []
    nonzero, notes = np.flatnonzero(coef != 0), []
    if len(nonzero) < len(coef):
        notes.append(f"Not shown: {counted(len(coef) - len(nonzero), 'term')} with a coefficient of zero.")
    if len(nonzero) > most:
        more = counted(len(nonzero) - most, "more term")
        notes.append(f"Not shown: {more}. They are all in coefficients() and in --json.")
    return nonzero[:most], notes


def _coefficients(model: Description, shown: np.ndarray, digits: int) -> Grid:
    table = model.coefficients
    headings = {"estimate": "estimate"}
    limits = {side: f"{side} {100 * model.level:g}%" for side in ("lower", "upper")}
    if model.classical and model.metrics["df_residual"] > 0:
        headings |= {"stderr": "stderr", "t": "t", "p": "p"} | limits
    columns = {heading: np.asarray(table[name])[shown] for name, heading in headings.items()}
    precise = partial(significant, digits=digits)
    formats = {"estimate": lambda value: "aliased" if math.isnan(value) else precise(value)}
    if np.any(np.asarray(table["stderr"]) < 1e-4 * np.abs(table["estimate"])):  # or both limits look alike
        formats |= dict.fromkeys(limits.values(), partial(significant, digits=max(digits, DIGITS + 3)))
    return grid_of({"term": [table["term"][index] for index in shown], **columns}, formats)


def _figures(model: Description) -> list[Piece]:
    metrics, kind = model.metrics, "" if model.intercept else " (uncentred)"
    figures = [
        (f"R²{kind}", "r2", r_squared(metrics["r2"])),
        ("adjusted R²", "adj_r2", r_squared(metrics["adj_r2"])),
        ("MSE", "mse", significant(metrics["mse"])),
        ("sigma", "sigma", f"{significant(metrics['sigma'])} on {degrees(metrics['df_residual'])} df"),
    ]
    if model.classical:
        test = f"on {metrics['f_df1']:,} and {degrees(metrics['f_df2'])} df ({p_statement(metrics['f_p'])})"
        figures += [
            ("F", "f", f"{significant(metrics['f'])} {test}"),
            ("log-likelihood", "loglik", significant(metrics["loglik"])),
            ("AIC", "aic", significant(metrics["aic"])),
            ("BIC", "bic", significant(metrics["bic"])),
        ]
    return [Figures([(label, text) for label, key, text in figures if math.isfinite(metrics[key])])]


def _notes(model: Description) -> Iterator[str]:
    metrics = model.metrics
    if model.baselines:
        levels = listing(f"{factor} = {level}" for factor, level in model.baselines.items())
        yield f"Levels marked T. are compared with the baseline: {levels}."
    if model.lookalikes:
        sets = listing((" and ".join(map(repr, levels)) for levels in model.lookalikes), 4)
        yield f"These count as separate categories, but differ only in case or spacing: {sets}."
    if model.times:
        yield f"Time in {listing(model.times)} is counted in days from 1970-01-01, so slopes are per day."
    if not model.classical:
        yield "No standard errors or p-values are shown: they hold only at the least-squares optimum."
    elif metrics["df_residual"] <= 0:
        yield "The model has a term for every row, so it fits them exactly and its errors are unknown."
    elif math.isnan(metrics["r2"]):
        yield "The response is constant, so there is nothing for R² to measure."
    elif metrics["r2"] == 1:
        yield "The fit is perfect to within rounding, so its errors and p-values say little."
