"""What people look at: a `Fit` as a summary, as JSON, as plots and as a page."""

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from truefit.engine.opening import refuse_unknown
from truefit.errors import check_whole
from truefit.model.description import as_dict, describe
from truefit.model.statistics import FitStatistics
from truefit.report.rendering import Rendered, render
from truefit.report.summary import MOST_TERMS, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class FitPresentation(FitStatistics):
    def summary(
        self, format: str = "text", *, level: float = 0.95, max_terms: int | None = MOST_TERMS
    ) -> Rendered:
        """The model as a string: "text", "markdown", "latex" or "html". `max_terms=None` lists every term."""
        if max_terms is not None:
            check_whole("max_terms", max_terms)
        return render(summary(describe(self.estimate, level), max_terms), format)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return str(self.summary("html"))

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The coefficients, metrics and notes in JSON's own types, with None for NaN and infinity."""
        return as_dict(self.estimate, level)

    def plot(
        self,
        data: Any = None,
        kind: Any = "fit",
        ax: "Axes | None" = None,
        path: str | os.PathLike[str] | None = None,
        y: Any = None,
        weights: Any = None,
        *,
        overlay: Mapping[str, Callable[[dict[str, Any]], Any]] | None = None,
        **reading: Any,
    ) -> "Axes":
        """Draw on `ax` or on new axes, which are returned, and save to `path` (.png, .svg or .pdf) if given.

        The kinds "fit", "residuals", "qq" and "leverage" need `data`; "coefficients", "loss", "descent",
        "cv" and "path" do not. `plot(data, "fit.png")`, `plot("loss")` and `plot(X, y)` are short forms.
        `overlay` adds other predictors to the fit plot: by label, functions of a dict of columns.
        """
        from truefit.model import plotting

        refuse_unknown(reading, ("data", "kind", "ax", "path", "y", "weights", "overlay"))
        if path is None and _is_file_name(ax):
            ax, path = None, ax
        if path is None and _is_file_name(kind):
            kind, path = "fit", kind
        elif y is None and not isinstance(kind, str) and self.estimate.design.spec.recipe.formula is None:
            kind, y = "fit", kind
        if isinstance(data, str) and data in plotting.KINDS and kind == "fit":
            data, kind = None, data
        open_rows = None if data is None else partial(self._open_rows, data, y, weights, **reading)
        return plotting.plot(self.estimate, open_rows, kind, ax, path, overlay or {})

    def report(
        self, data: Any, path: str | os.PathLike[str], y: Any = None, weights: Any = None, **reading: Any
    ) -> None:
        """Write one self-contained HTML page: the equation, tables, plots, and findings in plain words.

        `data` are the rows that the model was fitted to; after `fit_xy`, the pair (X, y).
        """
        from truefit.model.reporting import write_report

        refuse_unknown(reading, ("data", "path", "y", "weights"))
        if _is_file_name(y):  # report(X, y, path)
            path, y = y, path
        write_report(self.estimate, self._open_rows(data, y, weights, **reading), path)


def _is_file_name(value: object) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and "." in value)
