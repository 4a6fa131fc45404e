"""Drop-in replacements for scikit-learn's linear regressors. docs/sklearn.md lists the differences."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from truefit.errors import MissingExtraError

if find_spec("sklearn") is None:
    raise MissingExtraError.of("truefit.sklearn", "sklearn")

if TYPE_CHECKING:
    from truefit.sklearn.elastic_net import ElasticNet, Lasso
    from truefit.sklearn.elastic_net_cv import ElasticNetCV, LassoCV
    from truefit.sklearn.least_squares import LinearRegression
    from truefit.sklearn.ridge import Ridge
    from truefit.sklearn.ridge_cv import RidgeCV
    from truefit.sklearn.sgd import SGDRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
]
_MODULES = {
    "ElasticNet": "elastic_net",
    "ElasticNetCV": "elastic_net_cv",
    "Lasso": "elastic_net",
    "LassoCV": "elastic_net_cv",
    "LinearRegression": "least_squares",
    "Ridge": "ridge",
    "RidgeCV": "ridge_cv",
    "SGDRegressor": "sgd",
}


def __getattr__(name: str) -> Any:
    """Each estimator is imported on demand, so that none pays for the solvers of the others."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
