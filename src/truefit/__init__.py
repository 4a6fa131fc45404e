"""Linear regression that is right whatever the units, fast, and one line from file to answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from truefit.errors import TruefitError

if TYPE_CHECKING:
    from truefit.api import fit, fit_xy
    from truefit.model.fit import Fit

__version__ = "0.1.0"

# Public names load on first use, so that `import truefit` and `--help` are instant.
_HOMES = {
    "api": ("fit", "fit_xy"),
    "model.fit": ("Fit",),
}

__all__ = ["Fit", "TruefitError", "fit", "fit_xy"]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"truefit.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'truefit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
