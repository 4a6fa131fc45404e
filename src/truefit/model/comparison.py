"""`compare`: several models side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from truefit.errors import OptionError
from truefit.inference.comparison import compare_models
from truefit.inference.tables import Table
from truefit.model.base import FitBase
from truefit.model.description import describe
from truefit.model.tables import as_frame
from truefit.report.comparison import comparison
from truefit.report.rendering import Rendered, render


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Models of the same rows, with an F test between each pair of neighbours that are nested."""

    fits: tuple[FitBase, ...]
    _table: Table

    def summary(self, format: str = "text") -> Rendered:
        """The table as a string: "text", "markdown", "latex" or "html"."""
        models = [describe(fit.estimate) for fit in self.fits]
        return render(comparison(self._table["model"], models, self._table), format)

    def to_frame(self) -> Any:
        """A row for each model: its name, its metrics, and its test against the model before it."""
        return as_frame(self._table, self.fits[0].is_pandas)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return str(self.summary("html"))


def compare(*fits: FitBase, names: Sequence[str] | None = None) -> Comparison:
    """Set models side by side. They must have been fitted to the same rows."""
    if len(fits) == 1 and isinstance(fits[0], list | tuple):
        fits = tuple(fits[0])
    if len(fits) < 2 or not all(isinstance(fit, FitBase) for fit in fits):
        raise OptionError("compare takes two or more fitted models, as in compare(small, large).")
    labels = [f"model {i + 1}" for i in range(len(fits))] if names is None else list(map(str, names))
    if isinstance(names, str) or not len(labels) == len(set(labels)) == len(fits):
        raise OptionError(f"names must be a list of {len(fits)} different names, one for each model.")
    table = {"model": labels, **compare_models([fit.estimate for fit in fits])}
    table["test_against"] = [labels[index] if index >= 0 else None for index in table["test_against"]]
    return Comparison(fits, table)
