"""Sandwich covariances. In orthonormal coordinates the bread is I, and the meat sums the scores qᵢeᵢ."""

from functools import partial
from typing import Any

import numpy as np

from truefit.engine.binding import beside_name
from truefit.engine.dataset import Dataset
from truefit.errors import OptionError, check_choice, check_whole
from truefit.formula.batch import Batch
from truefit.inference.autocorrelation import newey_west_meat
from truefit.inference.clusters import cluster_meat
from truefit.inference.estimate import Estimate, Robust
from truefit.inference.whitened import Run, Whitened

_NAMES = {name.casefold(): name for name in ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")}
_NAMES["newey-west"] = "HAC"


def _canonical(vcov: Any) -> Any:
    return _NAMES.get(vcov.casefold(), vcov) if isinstance(vcov, str) else vcov


def check_covariance(vcov: str | None, cluster: Any, lags: int | None) -> bool:
    """Refuse options that make no sense. Returns whether they ask for a second pass over the rows."""
    vcov = _canonical(vcov)
    if vcov is not None:
        check_choice("vcov", vcov, _NAMES.values())
    if lags is not None:
        check_whole("lags", lags, 0)
    if cluster is not None and (lags is not None or vcov == "HAC"):
        raise OptionError("Use either cluster or Newey-West (lags): clusters already allow for any lag.")
    if (cluster is not None or lags is not None) and vcov not in (None, "HC0", "HC1", "HAC"):
        raise OptionError(
            f"vcov={vcov!r} cannot be used with {'lags' if cluster is None else 'cluster'}. Leave vcov out, "
            "or choose HC1 (with the correction for degrees of freedom) or HC0 (without)."
        )
    return cluster is not None or lags is not None or vcov not in (None, "classical")


def robust_covariance(
    estimate: Estimate, dataset: Dataset, vcov: str | None, cluster: str | None, lags: int | None
) -> Robust | None:
    """The sandwich that the options ask for, from one more pass; None for the classical covariance."""
    if not check_covariance(vcov, cluster, lags):
        return None
    estimate.require_classical("Robust standard errors")
    vcov, n, df = _canonical(vcov), estimate.nobs, estimate.residual_df
    correction = 1 / df if df > 0 else np.nan
    if cluster is not None:
        meat, count = cluster_meat(estimate, dataset, cluster)
        meat *= count / (count - 1) * (1 if vcov == "HC0" else (n - 1) * correction)
        by = "" if cluster == beside_name("cluster") else f" by {cluster}"
        name, df = f"clustered{by} ({count:,} clusters{', HC0' * (vcov == 'HC0')})", min(count - 1, df)
    elif lags is not None or vcov == "HAC":
        # Newey and West's rule of thumb.
        lags = min(int(4 * (n / 100) ** (2 / 9)), n - 1) if lags is None else int(lags)
        if lags >= n:
            raise OptionError(f"lags must be less than the {n:,} rows used, not {lags:,}.")
        meat = newey_west_meat(estimate, dataset, lags) * (n * correction if vcov == "HC1" else 1)
        name = f"Newey-West ({lags:,} lag{'s' * (lags != 1)}{', HC1' * (vcov == 'HC1')})"
    else:
        meat, exact_rows = dataset.scan(partial(_batch_meat, estimate, vcov), _add)
        meat *= n * correction if vcov == "HC1" else 1
        name = vcov + f" (classical variance for {exact_rows:,} of the rows, with leverage 1)" * (
            exact_rows > 0
        )
    if df <= 0 or estimate.rss == 0:  # the residuals are only rounding
        meat = np.full_like(meat, estimate.variance)
    return Robust(name, meat, df)


def _batch_meat(estimate: Estimate, vcov: str, batch: Batch, _position: int) -> tuple[np.ndarray, int]:
    """Σ qᵢqᵢᵀ eᵢ² / (1 - hᵢ)ᵏ, with k = 1 for HC2, 2 for HC3, else 0; and the rows that have hᵢ = 1.

    The residual of such a row says nothing about its variance, so s² stands in. That changes only the
    errors of the coefficients that rest on the row.
    """

    def step(run: Run) -> tuple[np.ndarray, int]:
        scale, exact_rows = run.e, 0
        if estimate.frequency:
            scale /= np.sqrt(run.counts)
        if vcov in ("HC2", "HC3"):
            scale /= run.slack() if vcov == "HC3" else np.sqrt(run.slack())
            if exact_rows := int(np.count_nonzero(exact := np.isnan(scale))):
                scale[exact] = np.sqrt(estimate.variance)
        scores = np.multiply(run.q, scale, out=run.q)
        return scores @ scores.T, exact_rows

    return Whitened(estimate, batch).fold(step, _add)


def _add(a: tuple[np.ndarray, int], b: tuple[np.ndarray, int]) -> tuple[np.ndarray, int]:
    return a[0] + b[0], a[1] + b[1]


def covariance_matrix(estimate: Estimate) -> np.ndarray:
    """cov β = s² RᵀR, or Rᵀ meat R, in the user's units; NaN in the row and column of an aliased term."""
    estimate.require_classical("The covariance")
    factorisation = estimate.problem.factorisation
    shifts = np.frexp(np.abs(factorisation.root).max(axis=0, initial=0))[1]
    root = np.ldexp(factorisation.root, -shifts)
    scaled = root.T @ estimate.spread(root)
    exponents = estimate.problem.columns.exponents
    shifts = shifts + exponents[-1] - exponents[: len(shifts)]
    with np.errstate(over="ignore", under="ignore"):
        matrix = np.ldexp((scaled + scaled.T) / 2, shifts + shifts[:, None])
    matrix[factorisation.aliased] = matrix[:, factorisation.aliased] = np.nan
    return matrix
