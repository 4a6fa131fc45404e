"""The functions that fit a model."""

from typing import Any

from truefit.engine.binding import attach, beside_name, bind_formula, bind_matrix
from truefit.engine.dataset import Dataset
from truefit.engine.opening import open_data, open_xy
from truefit.inference.estimate import Estimate
from truefit.model.fit import Fit
from truefit.solvers.least_squares import least_squares


def fit(
    formula: str,
    data: Any,
    *,
    degree: int = 1,
    interactions: bool = False,
    weights: Any = None,
    frequency: bool = False,
    **reading: Any,
) -> Fit:
    source, names = attach(open_data(data, reading), weights=weights)
    spec = bind_formula(formula, source, degree, interactions, names["weights"])
    return _fit(Dataset(source, spec, frequency).with_learned_constants())


def fit_xy(
    X: Any,
    y: Any,
    *,
    degree: int = 1,
    interactions: bool = False,
    intercept: bool = True,
    weights: Any = None,
    frequency: bool = False,
) -> Fit:
    extras = {"<y>": y} | ({} if weights is None else {beside_name("weights"): weights})
    source, names = open_xy(X, extras, keep_sparse=degree == 1 and not interactions)
    spec = bind_matrix(
        source,
        names,
        ("<y>",),
        degree,
        interactions,
        None if weights is None else beside_name("weights"),
        intercept,
    )
    return _fit(Dataset(source, spec, frequency))


def _fit(data: Dataset) -> Fit:
    measurement = data.measure()
    return Fit(
        Estimate(measurement, least_squares(measurement.problem), data.frequency), {}, data.source.is_pandas
    )
