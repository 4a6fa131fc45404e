"""Choosing a degree or a penalty by cross-validation."""

from truefit.solvers.selection.options import CrossValidation

__all__ = ["CrossValidation"]
