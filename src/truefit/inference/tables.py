"""The plain tables that every summary is rendered from: a row for each term, and the model's metrics."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from truefit.core.kernels.expansion import rounding_noise
from truefit.inference.distributions import f_tail, t_critical, t_tails
from truefit.inference.estimate import Estimate

# Equally long columns by name, each an array or a list.
Table = dict[str, Any]


def concatenate(tables: Sequence[Table]) -> Table:
    """The rows of tables that have the same columns."""
    if len(tables) == 1:
        return tables[0]
    return {
        name: [cell for table in tables for cell in table[name]]
        if isinstance(column, list)
        else np.concatenate([table[name] for table in tables])
        for name, column in tables[0].items()
    }


def coefficient_table(estimate: Estimate, level: float = 0.95) -> Table:
    """t = β / se and β ± t* se. Only the estimates are there for a fit that is not classical."""
    coef, stderr = estimate.solution.coef[0].copy(), estimate.stderr.copy()
    margin = t_critical(level, estimate.test_df) * stderr
    with np.errstate(all="ignore"):  # a perfect fit has errors of zero
        t = coef / stderr
    return {
        "term": list(estimate.design.names),
        "estimate": coef,
        "stderr": stderr,
        "t": t,
        "p": t_tails(t, estimate.test_df),
        "lower": coef - margin,
        "upper": coef + margin,
    }


def metrics(estimate: Estimate) -> dict[str, Any]:
    """The model's figures, as R defines them. F tests every term but the intercept."""
    tally, nobs, df = estimate.measurement.moments.tally, estimate.nobs, estimate.residual_df
    intercept = int(estimate.design.spec.intercept)
    slopes, f = max(estimate.rank - intercept, 0), math.nan
    if estimate.solution.classical and slopes:
        f = estimate.f_statistic(estimate.effects[intercept:], slice(intercept, None))
    loglik, parameters = _log_likelihood(estimate), nobs - df + 1  # R counts sigma too
    unexplained = estimate.rss / total if (total := estimate.explained + estimate.rss) > 0 else math.nan
    return {
        "r2": estimate.r2,
        "adj_r2": 1 - unexplained * (nobs - intercept) / df if df > 0 else math.nan,
        "mse": estimate.mse,
        "rmse": math.sqrt(estimate.rss / estimate.scaled_weight_sum) * estimate.response_unit,
        "sigma": estimate.sigma,
        "rss": estimate.in_squared_units(estimate.rss),
        "f": f,
        "f_df1": slopes,
        "f_df2": estimate.test_df,
        "f_p": float(f_tail(f, slopes, estimate.test_df)),
        "loglik": loglik,
        "aic": 2 * parameters - 2 * loglik,
        "bic": math.log(max(nobs, 1)) * parameters - 2 * loglik,
        "nobs": nobs,
        "rank": estimate.rank,
        "df_residual": df,
        "vcov": "classical" if estimate.robust is None else estimate.robust.name,
        "rows_missing": tally.missing,
        "rows_zero_weight": tally.zero_weight,
    }


def _log_likelihood(estimate: Estimate) -> float:
    """½ Σ log w - n/2 (log(2π rss / n) + 1). Frequencies have no first term."""
    if estimate.rss == 0 or estimate.nobs == 0:
        return math.inf
    n, tally = estimate.nobs, estimate.measurement.moments.tally
    log_variance = math.log(2 * math.pi * estimate.rss / n) + 2 * math.log(estimate.residual_unit)
    weighted = estimate.design.spec.recipe.weights is not None and not estimate.frequency
    return ((tally.log_weight_sum if weighted else 0) - n * (log_variance + 1)) / 2


def aliases(estimate: Estimate) -> dict[str, list[str]]:
    """Each aliased term, and the earlier terms that explain it: none for a column of zeros.

    With xⱼ = Σ cₖ xₖ, leaving xₖ out would miss xⱼ by |cₖ| / √(XᵀX)⁻¹ₖₖ. It counts if that is above the
    rounding of the input.
    """
    aliased = np.flatnonzero(np.isnan(estimate.solution.coef[0]))
    if len(aliased) == 0:
        return {}
    factorisation, moments, names = (
        estimate.problem.factorisation,
        estimate.problem.moments,
        estimate.design.names,
    )
    layout, tally = estimate.problem.columns.layout, moments.tally
    null = factorisation.in_basis[aliased]
    noise = rounding_noise(
        moments.gram, tally.units, tally.rounding, layout.products, layout.tile_columns, null
    )
    root = factorisation.in_model[: len(names), : len(names)].real * ~factorisation.aliased[:, None]
    spreads, found = np.hypot.accumulate(np.abs(root), axis=0), {}
    for j, floor in zip(aliased, noise, strict=True):
        shares = np.abs(factorisation.in_model[j, :j].real) / np.where(
            spreads[j, :j] > 0, spreads[j, :j], np.inf
        )
        needed = shares > min(floor, shares.max(initial=0) / 2)
        found[names[j]] = [names[k] for k in np.flatnonzero(needed)]
    return found
