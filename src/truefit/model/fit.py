"""`Fit`: the result of `fit` and `fit_xy`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from truefit.errors import OptionError
from truefit.inference.estimate import Estimate
from truefit.model.presentation import FitPresentation
from truefit.model.scales import check_scales
from truefit.solvers.dispatch import resolve


class Fit(FitPresentation):
    """A fitted linear model. It is immutable and holds no rows."""

    @property
    def details(self) -> dict[str, Any]:
        """What the solver adds, by name: such as the chosen "alpha" or "degree", and the "cv" curve."""
        return dict(self.estimate.solution.details)

    @property
    def history(self) -> np.ndarray:
        """The cost of a descent at its start and after each step. Empty for a fit that took no steps."""
        return np.array(self.details.get("history", ()), np.float64)

    def update(self, new_rows: Any, y: Any = None, weights: Any = None, **reading: Any) -> "Fit":
        """The model of the old and new rows together, as a new `Fit`. It reads only the new rows.

        Pass `y` after `fit_xy`, and `weights` if the fit got them as an array.
        """
        old, options = self.estimate, self.options
        needs_rows = {
            "robust standard errors": old.robust is not None,
            "a choice by cross-validation": options.auto_degree or "cv" in old.solution.details,
            "a stochastic solver": options.solver is not None and options.solver.needs_rows,
            "center() or scale() inside other arithmetic": bool(old.design.spec.buried),
            "more columns than rows": not old.has_cross_products,
        }
        for reason, applies in needs_rows.items():
            if applies:
                raise OptionError(
                    f"A model with {reason} cannot be updated: that needs the old rows, which it does not "
                    "keep. Fit all the rows again."
                )
        data = self._open_rows(new_rows, y, weights, **reading)
        check_scales(old, data.source)
        measurement = data.measure(after=old.measurement)
        solution = resolve(measurement, penalty=options.penalty, solver=options.solver)
        return replace(self, estimate=Estimate(measurement, solution, old.frequency))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, atomically. `tf.load` gives it back."""
        from truefit.model.storage import write_model

        write_model(self, path)


def load(path: str | os.PathLike[str]) -> Fit:
    """Open a model that `Fit.save` or `truefit fit --save` wrote."""
    from truefit.model.storage import read_model

    return Fit(*read_model(path))
