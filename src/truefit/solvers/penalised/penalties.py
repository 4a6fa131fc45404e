"""The penalties that a user can ask for. They hold plain values, as they are saved with a model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from truefit.errors import OptionError, suggest
from truefit.formula.design import Design


def _number(option: str, value: Any, most: float = math.inf) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and 0 <= value <= most):
        wanted = "a finite number, 0 or more" if most == math.inf else f"a number from 0 to {most:g}"
        raise OptionError(f"{option} must be {wanted}, not {value!r}.")
    return float(value)


def _candidates(option: str, value: Any, most: float = math.inf) -> float | tuple[float, ...]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, str) or not isinstance(value, Iterable):
        return _number(option, value, most)
    if not (values := tuple(_number(option, each, most) for each in value)):
        raise OptionError(f"{option} has no values to choose among.")
    return values


@dataclass(frozen=True)
class Penalty:
    """Below, sⱼ is column j's standard deviation (1 without `standardize`) and fⱼ its factor.

    `alpha` is a number, a sequence to choose among by cross-validation, or None for a grid of our own.
    """

    name: ClassVar[str]
    alpha: float | Sequence[float] | None = None
    _: KW_ONLY
    standardize: bool = True
    factors: Mapping[str, float] | None = None  # by term or column name; 0 leaves it unpenalised
    positive: bool = False  # no slope may be negative

    def __post_init__(self) -> None:
        if self.alpha is not None:
            object.__setattr__(self, "alpha", _candidates("alpha", self.alpha))
        for flag in ("standardize", "positive"):
            if not isinstance(value := getattr(self, flag), bool | np.bool_):
                raise OptionError(f"{flag} must be True or False, not {value!r}.")
            object.__setattr__(self, flag, bool(value))
        if self.factors is not None:
            if not isinstance(self.factors, Mapping):
                raise OptionError("factors must map names of terms to numbers, as in {'age': 0}.")
            checked = {str(name): _number(f"The factor of {name!r}", f) for name, f in self.factors.items()}
            object.__setattr__(self, "factors", checked)

    @property
    def l1_share(self) -> float:
        """The share of the penalty that is on |β|."""
        raise NotImplementedError

    @property
    def is_fixed(self) -> bool:
        """Whether nothing is left for cross-validation to choose."""
        return isinstance(self.alpha, float)

    def variants(self) -> Sequence["Penalty"]:
        """The penalties, each with one `l1_share`, that this one stands for."""
        return [self]

    def describe(self, alpha: float) -> str:
        return f"{'non-negative ' * self.positive}{self.name} (alpha = {alpha:.4g})"

    def factors_for(self, design: Design) -> np.ndarray:
        """fⱼ for each slope. A column's own entry overrides that of its term."""
        found = np.ones(len(design.names))
        if self.factors:
            named = {name: [at] for at, name in enumerate(design.names) if at or not design.spec.intercept}
            named |= design.terms
            for name in sorted(self.factors, key=lambda name: name not in design.terms):
                if name not in named:
                    raise OptionError(f"factors names {name!r}, which is not a slope. {suggest(name, named)}")
                found[named[name]] = self.factors[name]
        return found[int(design.spec.intercept) :]


@dataclass(frozen=True)
class Ridge(Penalty):
    """Minimise Σ w r² + α Σ fⱼ (sⱼ βⱼ)²."""

    name: ClassVar[str] = "ridge"

    @property
    def l1_share(self) -> float:
        return 0.0


@dataclass(frozen=True)
class Lasso(Penalty):
    """Minimise Σ w r² / 2Σw + α Σ fⱼ |sⱼ βⱼ|."""

    name: ClassVar[str] = "lasso"

    @property
    def l1_share(self) -> float:
        return 1.0


@dataclass(frozen=True)
class ElasticNet(Penalty):
    """Minimise Σ w r² / 2Σw + α Σ fⱼ (ρ |sⱼ βⱼ| + (1 - ρ) (sⱼ βⱼ)² / 2), where ρ is `l1_ratio`."""

    name: ClassVar[str] = "elastic net"
    l1_ratio: float | Sequence[float] = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "l1_ratio", _candidates("l1_ratio", self.l1_ratio, 1))

    @property
    def l1_share(self) -> float:
        assert isinstance(self.l1_ratio, float)
        return self.l1_ratio

    @property
    def is_fixed(self) -> bool:
        return super().is_fixed and isinstance(self.l1_ratio, float)

    def variants(self) -> Sequence[Penalty]:
        return [replace(self, l1_ratio=float(ratio)) for ratio in np.atleast_1d(self.l1_ratio)]

    def describe(self, alpha: float) -> str:
        return f"{super().describe(alpha)[:-1]}, l1_ratio = {self.l1_share:g})"
