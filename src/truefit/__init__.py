"""Linear regression that is right whatever the units, fast, and one line from file to answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from truefit.errors import TruefitError

if TYPE_CHECKING:
    from truefit.api import fit, fit_xy
    from truefit.model.comparison import compare
    from truefit.model.fit import Fit, load
    from truefit.model.groups import fit_groups
    from truefit.model.rolling import fit_rolling
    from truefit.solvers.descent import SGD, Adam, GradientDescent, Momentum
    from truefit.solvers.penalised import ElasticNet, Lasso, Ridge
    from truefit.solvers.selection import CrossValidation

__version__ = "0.1.0"

# Public names load on first use, so that `import truefit` and `--help` are instant.
_HOMES = {
    "api": ("fit", "fit_xy"),
    "model.comparison": ("compare",),
    "model.fit": ("Fit", "load"),
    "model.groups": ("fit_groups",),
    "model.rolling": ("fit_rolling",),
    "solvers.descent": ("SGD", "Adam", "GradientDescent", "Momentum"),
    "solvers.penalised": ("ElasticNet", "Lasso", "Ridge"),
    "solvers.selection": ("CrossValidation",),
}

__all__ = [
    "SGD", "Adam", "CrossValidation", "ElasticNet", "Fit", "GradientDescent", "Lasso", "Momentum", "Ridge",
    "TruefitError", "compare", "fit", "fit_groups", "fit_rolling", "fit_xy", "load",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"truefit.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'truefit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
