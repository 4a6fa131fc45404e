"""The update rules that a user chooses from, with their settings. They are saved with a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from truefit.errors import OptionError, check_choice, check_whole

SCHEDULES = ("adaptive", "constant", "inverse", "sqrt")


@dataclass(frozen=True)
class Rule:
    """What all rules share.

    step: γ. By default it comes from the curvature.
    iterations: exactly this many steps, or epochs for a stochastic rule. By default, until convergence.
    start: "zeros", "random", or a coefficient for each term, in the user's units. By default zeros, but
        for the intercept of a standardised run, which starts at the mean response.
    standardize: descend on centred, scaled columns. The result is in the user's units either way.
    seed: for a random start and for shuffling.
    tolerance: stop once the cost is within this share of its minimum, even before `iterations`.
    """

    step: float | None = None
    iterations: int | None = None
    start: str | Sequence[float] | None = None
    standardize: bool = True
    seed: int = 0
    tolerance: float | None = None

    title: ClassVar[str]
    needs_rows: ClassVar[bool] = False
    # Shares of the least cost: a default run goes on to `aim` above it, and never returns beyond `promise`.
    aim: ClassVar[float] = 1e-18
    promise: ClassVar[float] = 1e-6

    def __post_init__(self) -> None:
        self._check_positive("step", optional=True)
        self._check_positive("tolerance", optional=True)
        self._check_whole("iterations", 1, optional=True)
        self._check_whole("seed", 0)
        self._check_flag("standardize")
        if isinstance(self.start, str):
            check_choice("start", self.start, ("zeros", "random"))
        elif self.start is not None:
            try:
                values = np.atleast_1d(np.asarray(self.start, np.float64))
            except (TypeError, ValueError):
                values = np.array([math.inf])
            if values.ndim != 1 or np.isinf(values).any():
                raise OptionError(
                    f'start must be "zeros", "random" or a finite number for each term, not {self.start!r}.'
                )
            self._set("start", tuple(values.tolist()))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_positive(self, name: str, optional: bool = False) -> None:
        if (value := getattr(self, name)) is None and optional:
            return
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
            raise OptionError(f"{name} must be a positive number, not {value!r}.")
        self._set(name, float(value))

    def _check_share(self, name: str, optional: bool = False) -> None:
        if (value := getattr(self, name)) is None and optional:
            return
        if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1:
            raise OptionError(f"{name} must be at least 0 and less than 1, not {value!r}.")
        self._set(name, float(value))

    def _check_whole(self, name: str, least: int, optional: bool = False) -> None:
        if (value := getattr(self, name)) is None and optional:
            return
        check_whole(name, value, least)
        self._set(name, int(value))

    def _check_flag(self, name: str) -> None:
        if not isinstance(value := getattr(self, name), bool | np.bool_):
            raise OptionError(f"{name} must be True or False, not {value!r}.")
        self._set(name, bool(value))


@dataclass(frozen=True)
class GradientDescent(Rule):
    """θ ← θ - γ ∇C, with γ = `step`: by default 1/λmax, and stable below 2/λmax."""

    title: ClassVar[str] = "gradient descent"


@dataclass(frozen=True)
class Momentum(Rule):
    """Polyak's heavy ball: v ← β v - γ ∇C, θ ← θ + v, with γ = `step` and β = `momentum`.

    By default γ = 1/λmax and β = (1 - √(γ λmin))², which damps the slowest direction critically.
    """

    momentum: float | None = None

    title: ClassVar[str] = "gradient descent with momentum"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_share("momentum", optional=True)


@dataclass(frozen=True)
class Stochastic(Rule):
    """A rule that steps on g, the gradient of a few rows. One iteration is an epoch: a pass over all rows.

    batch_size: rows a step. By default 1 for SGD, and a 64th of the rows for Adam.
    schedule: the step in epoch e = 1, 2, ...: "constant" is γ, "inverse" γ/e and "sqrt" γ/√e. "adaptive"
        undoes an epoch that raised the cost and halves the step. It is the default, unless both `step`
        and `iterations` are given; then "constant" is.
    shuffle: visit the rows in a new random order each epoch.
    """

    batch_size: int | None = None
    schedule: str | None = None
    shuffle: bool = True

    needs_rows: ClassVar[bool] = True
    aim: ClassVar[float] = 1e-3
    promise: ClassVar[float] = 1e-2

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_whole("batch_size", 1, optional=True)
        self._check_flag("shuffle")
        if self.schedule is not None:
            check_choice("schedule", self.schedule, SCHEDULES)


@dataclass(frozen=True)
class SGD(Stochastic):
    """θ ← θ - γ g, where g is the mean of w (xθ - y) x over a batch, and w has mean 1."""

    title: ClassVar[str] = "stochastic gradient descent"


@dataclass(frozen=True)
class Adam(Stochastic):
    """Kingma and Ba's rule, with γ = `step`, β₁ = `beta1`, β₂ = `beta2` and ε = `epsilon`. In step t:

    m ← β₁ m + (1 - β₁) g,   v ← β₂ v + (1 - β₂) g²,   θ ← θ - γ m/(1 - β₁ᵗ) / (√(v/(1 - β₂ᵗ)) + ε).
    """

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    title: ClassVar[str] = "Adam"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_share("beta1")
        self._check_share("beta2")
        self._check_positive("epsilon")


SOLVERS: dict[str, type[Rule]] = {"gd": GradientDescent, "momentum": Momentum, "sgd": SGD, "adam": Adam}
