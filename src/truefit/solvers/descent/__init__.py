"""Minimising C(θ) = 1/(2 Σw) Σ w (xθ - y)² by steps down its gradient."""

from truefit.solvers.descent.loop import descend
from truefit.solvers.descent.rules import SGD, SOLVERS, Adam, GradientDescent, Momentum, Rule

__all__ = ["SGD", "SOLVERS", "Adam", "GradientDescent", "Momentum", "Rule", "descend"]
