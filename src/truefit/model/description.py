"""Gathering what is told of a model without its rows: for the summary, and as plain JSON values."""

import math
from typing import Any

import numpy as np

from truefit.engine.binding import beside_name
from truefit.formula.design import Design
from truefit.formula.spec import Spec
from truefit.inference.estimate import Estimate
from truefit.inference.tables import aliases, coefficient_table, metrics
from truefit.report.summary import Description
from truefit.sources.table import fold


def response_name(spec: Spec) -> str:
    return "y" if spec.recipe.formula is None else spec.responses[0].name


def formula_of(spec: Spec) -> str:
    """The formula with the options that add to it. For a matrix, one that says the same."""
    recipe = spec.recipe
    text = recipe.formula or f"y ~ {'0 + ' * (not spec.intercept)}{_sum_of(recipe.others)}"
    options = [f"degree {recipe.degree}"] * (recipe.degree > 1) + ["with interactions"] * recipe.interactions
    return ", ".join([" ".join(text.strip().splitlines()), *options])


def _sum_of(names: tuple[str, ...]) -> str:
    return " + ".join(names if len(names) <= 8 else (*names[:3], "...", names[-1])) or "1"


def describe(estimate: Estimate, level: float = 0.95) -> Description:
    design, solution = estimate.design, estimate.solution
    spec = design.spec
    coded = [column for column in design.columns if column.cell]
    baselines = {
        factor.name: str(levels.values[0])
        for factor, levels in zip(spec.factors, design.levels, strict=True)
        if any(f"{factor.name}[T." in column.name for column in coded)
    }
    weights = "an array" if spec.recipe.weights == beside_name("weights") else spec.recipe.weights
    if weights and estimate.frequency:
        weights += f", as frequencies of {estimate.measurement.moments.tally.used:,} rows"
    return Description(
        formula_of(spec),
        response_name(spec),
        spec.intercept,
        solution.method,
        weights,
        solution.classical,
        level,
        coefficient_table(estimate, level),
        _leeway(estimate),
        metrics(estimate),
        aliases(estimate),
        baselines,
        [name for name, kind in spec.fields if kind == "time"],
        solution.notes,
        _lookalikes(design),
    )


def _lookalikes(design: Design) -> list[list[str]]:
    """The sets of a factor's levels that differ only in case or spacing, and so may be one category."""
    alike: dict[tuple[int, str], list[str]] = {}
    for number, levels in enumerate(design.levels):
        for level in levels.values:
            if isinstance(level, str):
                alike.setdefault((number, fold(level)), []).append(level)
    return [levels for levels in alike.values() if len(levels) > 1]


def _leeway(estimate: Estimate) -> np.ndarray:
    """δ / ‖xⱼ‖, where δ is a thousandth of the response's spread, or less if the fit is very close."""
    columns = estimate.problem.columns
    if not estimate.has_cross_products:
        return np.full(columns.predictors, np.inf)
    rows, basis = columns.places.T
    sizes = np.abs(columns.entries.real) * estimate.measurement.moments.norms[basis]
    lengths = np.bincount(rows, sizes, len(columns.exponents))
    spread = math.sqrt(max(estimate.explained + estimate.rss, 0)) or lengths[-1]
    tolerated = min(max(1e-2 * math.sqrt(estimate.rss), 1e-6 * spread), 1e-3 * spread)
    with np.errstate(all="ignore"):
        return columns.to_user_units(tolerated / lengths[: columns.predictors])[0]


def as_dict(estimate: Estimate, level: float) -> dict[str, Any]:
    model = describe(estimate, level)
    table, details = dict(model.coefficients), estimate.solution.details
    return plain(
        {"formula": estimate.design.spec.recipe.formula, "response": model.response}
        | {"terms": table.pop("term"), "coef": table.pop("estimate"), **table, "level": level}
        | {**model.metrics, "vcov": model.metrics["vcov"] if model.classical else None}
        | {"method": model.method, "degree": estimate.design.spec.recipe.degree, "weights": model.weights}
        | {"aliases": model.aliases, "baselines": model.baselines, "notes": model.notes}
        | {name: value for name, value in details.items() if np.isscalar(value) and name not in model.metrics}
    )


def plain(value: Any) -> Any:
    """`value` in JSON's own types, with None for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
