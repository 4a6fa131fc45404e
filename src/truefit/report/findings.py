"""What a careful reader would notice about a fit, in plain words, each with what to do.

A test alone would flag any trifle in a million rows, and a size alone any accident in twenty. So a
finding needs both: a p-value below `RARE`, and an effect large enough to matter.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from truefit.errors import listing
from truefit.report.document import Table
from truefit.report.numbers import counted, p_statement, significant
from truefit.report.summary import Description, alias_notes

RARE = 0.002  # the chance that one check flags clean data


class Finding(NamedTuple):
    title: str
    observation: str
    advice: str


class Checks(NamedTuple):
    """What the rows say of a least-squares fit."""

    tests: Mapping[str, float]  # of the residuals
    inflation: Mapping[str, float]  # the variance inflation factor of each predictor
    influential: Table  # rows by falling Cook's distance
    outlying: Table  # rows by falling size of the studentised residual
    outliers: int  # how many rows are past `outlier_limit`
    numbering: str  # how rows are numbered


def outlier_limit(nobs: int, residual_df: float) -> float:
    """The studentised residual that any of `nobs` normal errors passes with chance `RARE` (Bonferroni)."""
    from scipy.special import stdtrit

    return -float(stdtrit(residual_df - 1, RARE / 2 / nobs)) if residual_df > 1 else math.inf


def findings(model: Description, checks: Checks | None) -> list[Finding]:
    found = list(_of_model(model))
    if checks is not None:
        found += [*_collinearity(checks), *_unusual_rows(model, checks), *_patterns(model, checks.tests)]
    return found


def _of_model(model: Description) -> Iterator[Finding]:
    metrics = model.metrics
    if missing := metrics["rows_missing"]:
        yield Finding(
            "Rows left out",
            f"The fit uses {metrics['nobs']:,} rows, and leaves out {missing:,} for a missing value.",
            "Ask why the values are missing. If those rows differ from the rest, the fit does not speak for "
            "them: fill the values in, or drop the column that has the gaps.",
        )
    if model.aliases:
        yield Finding(
            "Redundant terms",
            " ".join(alias_notes(model.aliases)),
            "The fitted values are unaffected, but the terms that remain also carry the effect of the "
            "redundant ones. Remove from the formula whichever you need least.",
        )
    if model.classical and metrics["df_residual"] <= 0:
        yield Finding(
            "Too few rows",
            "The model has a term for every row, so it would fit any data exactly.",
            "Add rows, or remove terms.",
        )


def _collinearity(checks: Checks) -> Iterator[Finding]:
    high = sorted((pair for pair in checks.inflation.items() if pair[1] > 10), key=lambda pair: -pair[1])
    if high:
        names = listing((f"{name} ({significant(vif, 3)})" for name, vif in high), 6)
        yield Finding(
            "Collinearity",
            f"Some predictors are nearly explained by the others. Variance inflation factors: {names}. This "
            f"makes standard errors up to {significant(math.sqrt(high[0][1]), 2)} times as large.",
            "Predictions are unaffected, but do not read these coefficients one by one. Drop or combine the "
            "overlapping columns, or use a ridge penalty.",
        )


def _unusual_rows(model: Description, checks: Checks) -> Iterator[Finding]:
    nobs, rank = model.metrics["nobs"], model.metrics["rank"]
    limit = outlier_limit(nobs, model.metrics["df_residual"])
    rows, distance, leverage, size = (
        np.abs(checks.influential[name]) for name in ("row", "cooks_distance", "leverage", "studentized")
    )
    # Small samples and the ends of polynomials give large distances by chance, so the row must be odd too.
    remote = leverage > max(0.5, 10 * rank / nobs)
    unusual = (size > limit) | remote & ((size > 2.5) | (leverage > 0.95))
    flagged = np.flatnonzero((distance > 0.5) & unusual)
    if len(flagged):
        names = listing(f"row {rows[i]} (Cook's distance {significant(distance[i], 3)})" for i in flagged)
        yield Finding(
            "Influential rows",
            f"Leaving out one row would move the coefficients markedly: {names}. {checks.numbering}",
            "Check for an error of entry or of units. If the values are right, fit with and without them, "
            "and report both.",
        )
    if (others := checks.outliers - int(np.count_nonzero(size[flagged] > limit))) > 0:
        pairs = zip(checks.outlying["row"], checks.outlying["studentized"], strict=True)
        worst = [
            f"row {r} ({significant(t, 3)})" for r, t in pairs if abs(t) > limit and r not in rows[flagged]
        ]
        yield Finding(
            "Outliers",
            f"Normal errors would not leave {counted(others, 'row')} so far from the fit. The largest "
            f"studentised residuals: {', '.join(worst[:5])}. {checks.numbering}",
            "Check these rows for errors. If they are right, the errors have heavy tails, and prediction "
            "intervals will mislead; a logarithm of the response often helps.",
        )


def _patterns(model: Description, tests: Mapping[str, float]) -> Iterator[Finding]:
    nobs, plain = model.metrics["nobs"], model.metrics["vcov"] == "classical"
    if curved := tests["reset_p"] < RARE and tests["reset_share"] > 0.01:
        yield Finding(
            "Curvature",
            f"The residuals bend with the fitted values: a curve would explain {tests['reset_share']:.0%} of "
            f"what is left (RESET test, {p_statement(tests['reset_p'])}).",
            'Try a higher degree (degree="auto" chooses one), a logarithm, or an interaction.',
        )
    if tests["breusch_pagan_p"] < RARE and tests["breusch_pagan"] > 0.01 * nobs:
        yield Finding(
            "Unequal variance",
            "The residuals spread more widely for some values of the predictors than for others "
            f"(Breusch-Pagan test, {p_statement(tests['breusch_pagan_p'])}).",
            'The standard errors and p-values may be off. Refit with vcov="HC3" (--vcov HC3), give weights, '
            "or model the logarithm of the response."
            if plain
            else "The standard errors shown already allow for this. Prediction intervals do not: for those, "
            "give weights or model the logarithm of the response.",
        )
    # d ≈ 2 (1 - ρ), and for independent errors ρ has standard deviation 1 / √n. A missed curve in sorted
    # rows has the same look.
    correlation = 1 - tests["durbin_watson"] / 2
    if plain and not curved and correlation > max(0.15, 3.1 / math.sqrt(nobs)):
        yield Finding(
            "Neighbouring rows are alike",
            "Each residual resembles the one before it "
            f"(Durbin-Watson {significant(tests['durbin_watson'], 3)}, where 2 means no likeness).",
            "If the rows are in order of time or come in groups, the standard errors are too small: refit "
            "with lags= or cluster=. If they are only sorted by the response, ignore this.",
        )
