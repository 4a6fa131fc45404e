"""The functions that fit a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from truefit.engine.binding import attach, beside_name, bind_formula, bind_matrix, check_formula
from truefit.engine.dataset import Dataset
from truefit.engine.opening import open_data, open_xy, refuse_unknown
from truefit.errors import OptionError, check_choice, suggest
from truefit.inference.estimate import Estimate
from truefit.model.fit import Fit
from truefit.model.options import DEFAULTS, Options, make
from truefit.solvers.dispatch import solve

if TYPE_CHECKING:
    from truefit.solvers.descent import Rule
    from truefit.solvers.penalised import Penalty
    from truefit.solvers.selection import CrossValidation


def fit(
    formula: str,
    data: Any,
    *,
    degree: int | Literal["auto"] = 1,
    interactions: bool = False,
    weights: Any = None,
    frequency: bool = False,
    vcov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    solver: "str | Rule | None" = None,
    penalty: "str | Penalty | None" = None,
    cv: "int | CrossValidation | None" = None,
    **reading: Any,
) -> Fit:
    """Fit a formula, such as "log(pay) ~ years + rank * field", to a file or a table.

    data: a path; a pandas, polars, Arrow or Dask table; a dict of columns; a list or iterator of those.
    degree: give each numeric predictor its powers up to this, or choose it by cross-validation.
    interactions: add the products of the numeric predictors.
    weights: a column's name or an array. They are precisions, or with `frequency` counts of rows.
    vcov, cluster, lags: robust ("HC0" to "HC3"), clustered or Newey-West standard errors.
    solver: "gd", "momentum", "sgd", "adam" or an instance of their classes; by default the closed form.
    penalty: `Ridge`, `Lasso` or `ElasticNet`.
    cv: the number of folds, or a `CrossValidation`, for whatever is chosen that way.
    reading: sheet, decimal, encoding, delimiter, dayfirst, progress, and a Dask scheduler.
    """
    check_formula(formula)
    refuse_unknown(reading, tuple(fit.__kwdefaults__ or ()))
    options, folds = _options(degree, solver, penalty), _cross_validation(cv)
    source, named = attach(open_data(data, reading), weights=weights, cluster=cluster)
    groups = source.resolve(folds.groups) if folds and isinstance(folds.groups, str) else None
    spec = bind_formula(
        formula, source, _degree(degree), interactions, named["weights"], (named["cluster"], groups)
    )
    return fit_dataset(Dataset(source, spec, frequency), options, folds, vcov, named["cluster"], lags)


def fit_xy(
    X: Any,
    y: Any,
    *,
    degree: int | Literal["auto"] = 1,
    interactions: bool = False,
    intercept: bool = True,
    names: Sequence[str] | None = None,
    weights: Any = None,
    frequency: bool = False,
    vcov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    solver: "str | Rule | None" = None,
    penalty: "str | Penalty | None" = None,
    cv: "int | CrossValidation | None" = None,
    **unknown: Any,
) -> Fit:
    """Fit y to the columns of X: an array, a SciPy sparse matrix, a table or a Dask collection.

    An array's columns are called `names`: by default x0, x1, ..., or x if it is 1-D. `weights` and
    `cluster` are arrays. The other options are those of `fit`.
    """
    for name in unknown:
        raise OptionError(f"Unknown option {name!r}. {suggest(name, fit_xy.__kwdefaults__ or ())}")
    options, folds = _options(degree, solver, penalty), _cross_validation(cv)
    given = None if names is None else tuple(map(str, names))
    response = _response_name(y, given or getattr(X, "columns", X if isinstance(X, dict) else ()))
    extras, weights_name, cluster_name = {response: y}, None, None
    if weights is not None:
        extras[weights_name := beside_name("weights")] = weights
    if cluster is not None:
        extras[cluster_name := beside_name("cluster")] = cluster
    source, columns = open_xy(X, extras, given, keep_sparse=degree == 1 and not interactions)
    if folds and isinstance(folds.groups, str):
        columns = tuple(name for name in columns if name != source.resolve(folds.groups))
    spec = bind_matrix(source, columns, (response,), _degree(degree), interactions, weights_name, intercept)
    return fit_dataset(Dataset(source, spec, frequency), options, folds, vcov, cluster_name, lags)


def fit_dataset(
    data: Dataset,
    options: Options = DEFAULTS,
    cv: "CrossValidation | None" = None,
    vcov: str | None = None,
    cluster: str | None = None,
    lags: int | None = None,
) -> Fit:
    """What `fit` and `fit_xy` do once the data are open and the formula is bound."""
    if data.frequency and data.spec.recipe.weights is None:
        raise OptionError("The frequency option says what the weights mean, so it needs weights too.")
    robust = not (vcov is cluster is lags is None)
    if robust:
        from truefit.inference.covariance import check_covariance, robust_covariance

        if robust := check_covariance(vcov, cluster, lags):
            data.require_second_pass(f"vcov={vcov!r}" if vcov else "cluster" if cluster else "lags")
    data = data.with_learned_constants()
    measurement, solution = solve(
        data, auto_degree=options.auto_degree, penalty=options.penalty, solver=options.solver, cv=cv
    )
    estimate = Estimate(measurement, solution, bool(data.frequency))
    if robust:
        rows = replace(data, spec=measurement.design.spec)
        estimate = replace(estimate, robust=robust_covariance(estimate, rows, vcov, cluster, lags))
    return Fit(estimate, options, data.source.is_pandas)


def _options(degree: Any, solver: Any, penalty: Any) -> Options:
    if isinstance(degree, str):
        check_choice("degree", degree, ["auto"])
    elif solver is penalty is None:
        return DEFAULTS
    return Options(make("solver", solver), make("penalty", penalty), isinstance(degree, str))


def _degree(degree: int | str) -> int:
    return 1 if isinstance(degree, str) else degree


def _cross_validation(cv: Any) -> "CrossValidation | None":
    if cv is None:
        return None
    from truefit.solvers.selection import CrossValidation

    return cv if isinstance(cv, CrossValidation) else CrossValidation(folds=cv)


def _response_name(y: Any, taken: Any) -> str:
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name and hasattr(y, "to_frame") else "y"
    return beside_name(name) if name == "x" or name[1:].isdigit() or name in taken else name
