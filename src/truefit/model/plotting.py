"""Each kind of plot: what it needs from a model, and drawing it."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from truefit.engine.dataset import Dataset
from truefit.errors import OptionError, check_choice
from truefit.inference.estimate import Estimate
from truefit.inference.tables import coefficient_table
from truefit.model.curves import Overlay, draw_fit, require_rows, response_axis
from truefit.model.survey import Survey, survey
from truefit.report.plots import canvas, models, rows
from truefit.sources import refuse_overwriting

RESIDUAL_KINDS = ("residuals", "qq", "leverage")
ROW_KINDS = ("fit", *RESIDUAL_KINDS)
# The entry of `Solution.details` that each solver's plot shows, and the fits that have it.
SOLVER_KINDS = {
    "loss": ("history", 'a descent solver, such as solver="gd"'),
    "descent": ("iterates", "a descent solver on a model with exactly two coefficients"),
    "cv": ("cv", 'cross-validation: degree="auto", or a penalty without alpha'),
    "path": ("path", "a penalty without alpha, such as penalty=Lasso()"),
}
KINDS = (*ROW_KINDS, "coefficients", *SOLVER_KINDS)


def plot(
    estimate: Estimate,
    open_rows: Callable[[], Dataset] | None,
    kind: str,
    ax: Axes | None,
    path: str | os.PathLike[str] | None,
    overlay: Overlay,
) -> Axes:
    check_choice("kind of plot", kind, KINDS)
    if obstacle := why_not(estimate, kind):
        raise OptionError(obstacle)
    if overlay and kind != "fit":
        raise OptionError('Only the plot of kind "fit" takes an overlay.')
    if ax is not None and not isinstance(ax, Axes):
        raise OptionError(
            f"ax must be matplotlib axes, not a {type(ax).__name__}. To save a plot, use path=."
        )
    if path is not None:
        canvas.image_format(path)
    data = open_rows() if open_rows else None
    if data is not None:
        refuse_overwriting(data.source, path)
    elif kind in ROW_KINDS:
        raise OptionError(f"A model holds no rows, so the {kind} plot needs them: call plot(data).")
    with canvas.drawing_on(ax, on_screen=path is None) as axes:
        if data is None or kind not in ROW_KINDS:
            draw_from_model(axes, estimate, kind)
        elif kind == "fit":
            draw_fit(axes, estimate, data, overlay)
        else:
            draw_from_survey(axes, estimate, kind, survey(estimate, data))
    if path is not None:
        canvas.save(axes, path)
    return axes


def why_not(estimate: Estimate, kind: str) -> str | None:
    """What keeps this model from having this kind of plot."""
    if kind in SOLVER_KINDS and SOLVER_KINDS[kind][0] not in estimate.solution.details:
        return f"The {kind} plot needs a fit by {SOLVER_KINDS[kind][1]}."
    if kind == "leverage" and not estimate.solution.classical:
        return 'Leverage is defined only at the least-squares optimum. Try kind="residuals".'
    if kind in ("qq", "leverage") and not estimate.variance > 0:
        return f"The model fits every row exactly, so the {kind} plot has no residuals to show."
    return None


def draw_from_survey(ax: Axes, estimate: Estimate, kind: str, found: Survey) -> None:
    require_rows([found.residuals])
    if kind == "residuals":
        rows.draw_residuals(ax, response_axis(estimate.design.spec), found.residual_label, found.residuals)
    elif kind == "qq":
        rows.draw_qq(ax, found.quantiles)
    else:
        found.require_own_rows(estimate)
        named = {name: values[:3] for name, values in found.influential.items()}
        rows.draw_leverage(ax, found.leverages, estimate.rank, named)


def draw_from_model(ax: Axes, estimate: Estimate, kind: str) -> None:
    names, first_slope = estimate.design.names, int(estimate.design.spec.intercept)
    details: dict[str, Any] = dict(estimate.solution.details)
    title = estimate.solution.method
    if kind == "coefficients":
        skipped = first_slope if len(names) > 1 else 0
        models.draw_coefficients(ax, {k: v[skipped:] for k, v in coefficient_table(estimate).items()})
    elif kind == "loss":
        models.draw_loss(ax, title, np.asarray(details["history"]), details.get("minimum"))
    elif kind == "descent":
        arrays = (np.asarray(details[name]) for name in ("iterates", "optimum", "curvature"))
        iterates, optimum, curvature = arrays
        models.draw_descent(ax, title, names, iterates, optimum, curvature, details["minimum"])
    elif kind == "cv":
        models.draw_cv(ax, details["cv"], details[next(iter(details["cv"]))])
    else:
        alphas, coef = (np.asarray(details["path"][name]) for name in ("alpha", "coef"))
        models.draw_path(ax, names[first_slope:], alphas, coef, details["alpha"])
